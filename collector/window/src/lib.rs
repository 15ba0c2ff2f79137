//! Handlers over Arrow record batches: windows, aggregates and thresholds, for Kapacitor's UDFs and for processors.

mod bytes;
pub mod columns;
mod group;
pub mod groups;
pub mod points;
pub mod snapshot;
mod handler;

pub use group::Group;
pub use handler::{Flush, HandlerError, RecordBatchHandler};
