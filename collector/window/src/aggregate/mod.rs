//! Reducing many rows of a group to one.

mod accumulator;
mod batch;
mod clock;
mod function;
mod labels;
mod output;
mod plan;
mod sketch;
mod timeline;
mod windowed;
mod windowing;

#[cfg(test)]
pub(crate) mod tests;

pub use batch::Aggregate;
pub use function::{Aggregation, Function, TimeRule};
pub use windowed::{SOURCE, WINDOW_START, WindowedAggregate};
pub use windowing::Windowing;
