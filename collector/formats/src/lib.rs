//! What log shippers and cloud services write, told from its bytes and mapped to OTLP.
//!
//! An object's records and their order depend only on its bytes, its [`Naming`] and the
//! [`Options`]. A replay's progress counts records by that order, so a change to how lines are cut
//! or grouped needs a new version of the checkpoint.

mod colours;
mod detect;
mod format;
mod json;
mod lines;
mod mapping;
mod options;
pub mod parquet;
mod prefilter;
mod protobuf;
mod reader;
mod record;
mod severity;
mod times;

pub use crate::severity::number_of as severity_number;
pub use format::{Format, UnknownFormat};
pub use options::{Expectation, Naming, Options};
pub use prefilter::{Need, Prefilter};
pub use reader::{Found, ObjectReader, Part};
pub use times::check_time_format;
