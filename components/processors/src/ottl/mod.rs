//! The processors that run OTTL.

mod errors;
mod filter;
mod groups;
mod loader;
mod older_filter;
mod quarantine;
mod transform;

pub(crate) use self::errors::{ErrorMode, Guarded};
pub use self::filter::FILTER;
pub use self::transform::TRANSFORM;

const NO_PROFILES: &str = "Freshet has no profiles pipelines";
