//! The error that costs one row.

freshet_model::reason! {
    /// A value that its column cannot hold. Its record is rejected, and the others go on.
    pub struct Misfit from freshet_config::InvalidValue;
}
