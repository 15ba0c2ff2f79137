//! The five UDFs of the SDP library, with its names, properties and defaults.

mod aggregate;
mod derivative;
mod level;
mod window;

use std::time::Duration;

use freshet_window::groups::Limits;

use crate::Udf;

/// The UDFs that `freshet udf` serves.
pub fn built_in() -> Vec<Udf> {
    vec![
        aggregate::stream(),
        aggregate::batch(),
        window::udf(),
        level::udf(),
        derivative::udf(),
    ]
}

/// For a handler on a timer. The tick that follows a group's rows at once already counts as one
/// interval of silence.
fn limits(emit_timeout: Duration) -> Limits {
    let mut limits = Limits::default();
    limits.idle += emit_timeout;
    limits
}
