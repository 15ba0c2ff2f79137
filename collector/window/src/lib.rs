//! Handlers over Arrow record batches: windows, aggregates and thresholds, for Kapacitor's UDFs and
//! for processors.

pub mod aggregate;
mod bytes;
pub mod columns;
mod derivative;
mod group;
mod grouping;
pub mod groups;
mod handler;
mod join;
mod passed_over;
mod pipeline;
pub mod points;
mod select;
pub mod snapshot;
mod stateless;
pub mod threshold;
mod window;

pub use derivative::{Derivative, DerivativeCase};
pub use group::Group;
pub use grouping::{GroupBy, GroupDispatch};
pub use handler::{Flush, HandlerError, RecordBatchHandler};
pub use join::Join;
pub use passed_over::{LATE, TOO_MANY_GROUPS};
pub use pipeline::Pipeline;
pub use stateless::{Defaults, Filter, Log, Map, Sort};
pub use window::{Length, Window};
