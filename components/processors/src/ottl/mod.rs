//! The processors that run OTTL.

mod errors;
mod filter;
mod groups;
mod loader;
mod quarantine;
mod transform;

use freshet_model::Batch;

pub(crate) use self::errors::{ErrorMode, Guarded};
pub use self::filter::FILTER;
pub use self::transform::TRANSFORM;

const NO_PROFILES: &str = "Freshet has no profiles pipelines";

/// Passes the batch on, or rejects it whole: half-edited data may still hold what should have been redacted.
fn conclude(batch: Batch, outcome: Result<(), String>, out: &mut Vec<Batch>) {
    match outcome {
        Ok(()) => out.push(batch),
        Err(reason) => batch.into_parts().1.rejected(reason),
    }
}
