//! Handlers over Arrow record batches: windows, aggregates and thresholds, for Kapacitor's UDFs and for processors.

pub mod aggregate;
mod bytes;
pub mod columns;
mod group;
pub mod groups;
pub mod points;
pub mod snapshot;
pub mod threshold;
mod handler;
mod derivative;
mod grouping;
mod join;
mod pipeline;
mod stateless;
mod tally;
mod window;

pub use group::Group;
pub use derivative::{Derivative, DerivativeCase};
pub use grouping::{GroupBy, GroupDispatch};
pub use join::Join;
pub use pipeline::Pipeline;
pub use stateless::{Defaults, Filter, Log, Map, Sort};
pub use window::{Length, Window};
pub use handler::{Flush, HandlerError, RecordBatchHandler};
