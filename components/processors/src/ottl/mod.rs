//! The processors that run OTTL.

mod errors;
mod filter;
mod groups;
mod loader;
mod transform;

use freshet_model::Batch;
use freshet_ottl::{Condition, Item};

pub(crate) use self::errors::{ErrorMode, Guarded};
pub use self::filter::FILTER;
pub use self::transform::TRANSFORM;

const NO_PROFILES: &str = "Freshet has no profiles pipelines";

fn any_holds(conditions: &[Guarded<Condition>], item: &Item<'_>) -> Result<bool, String> {
    for condition in conditions {
        if condition.run(|condition| condition.holds(item))? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Passes the batch on, or rejects it whole: half-edited data may still hold what should have been redacted.
fn conclude(batch: Batch, outcome: Result<(), String>, out: &mut Vec<Batch>) {
    match outcome {
        Ok(()) => out.push(batch),
        Err(reason) => batch.into_parts().1.rejected(reason),
    }
}
