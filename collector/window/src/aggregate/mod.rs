//! Reducing many rows of a group to one.

mod accumulator;
mod batch;
mod clock;
mod function;
pub(crate) mod input;
mod output;
mod sketch;
mod timeline;
mod windowed;

#[cfg(test)]
pub(crate) mod tests;

pub use batch::Aggregate;
pub use function::{Aggregation, Function, TimeRule};
pub use windowed::{SOURCE, WINDOW_START, WindowedAggregate, Windowing};
