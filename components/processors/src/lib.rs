//! Freshet's processors that need no outside system.

mod batch;
mod memory_limiter;

pub use batch::BATCH;
pub use memory_limiter::MEMORY_LIMITER;
