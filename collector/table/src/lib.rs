//! What Freshet's database exporters share: the standard telemetry tables, how values are rendered, and the search
//! for rows that a database refuses.
//!
//! An exporter matches a [`Table`] against the columns that its database reports ([`Table::bind`]), walks the data with
//! [`for_each_row`], and encodes each [`Value`] for the type that it found.

mod column;
mod convert;
mod descriptors;
mod incomplete;
mod isolation;
mod names;
mod own;
pub mod render;
mod row;
mod standard;
mod table;
mod value;
mod warnings;

pub use column::{Column, Kind};
pub use convert::{ColumnType, Typed};
pub use descriptors::{is_descriptor_shortage, zone_named};
pub use incomplete::{AbsentColumns, Incomplete};
pub use isolation::Isolation;
pub use names::MetricsTables;
pub use own::{
    Attempt, Columns, Database, Fitted, Fitter, NamePattern, OwnTableSettings, OwnTables, Refusal, Schema,
    Stored, Tabulated, cell_of,
};
pub use row::{Row, for_each_row};
pub use table::Table;
pub use value::{List, Value, flattened_keys};
pub use warnings::Warnings;
