//! Freshet's processors that need no outside system.

mod aggregate;
mod attributes;
mod batch;
mod derive;
mod emitted;
mod forward;
mod hosting;
mod memory_limiter;
mod ottl;
mod resource_detection;
mod routing;
mod telemetry;
mod threshold;

pub use aggregate::AGGREGATE;
pub use attributes::{ATTRIBUTES, RESOURCE};
pub use batch::BATCH;
pub use derive::DERIVE;
pub use forward::FORWARD;
pub use memory_limiter::MEMORY_LIMITER;
pub use ottl::{FILTER, TRANSFORM};
pub use resource_detection::RESOURCEDETECTION;
pub use routing::ROUTING;
pub use threshold::THRESHOLD;
