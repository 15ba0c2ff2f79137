//! Borrowed views of telemetry, through which it is read without being decoded.
//!
//! Text is given as bytes. It is valid UTF-8, but checking that again would cost more than reading
//! it.

mod messages;
mod values;
mod walk;

pub use messages::{
    Buckets, Event, Exemplar, ExponentialPoint, HistogramPoint, Link, Log, NumberPoint, Quantile,
    Scope, Span, Status, SummaryPoint, ZigZag,
};
pub use values::{Any, Attributes, Values};
pub(crate) use walk::walk;
pub use walk::{Group, Kind, Metric, Record};
