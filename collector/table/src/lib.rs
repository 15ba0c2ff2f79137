//! What Freshet's database exporters share. A database implements [`Database`], and [`Tables`]
//! makes it a sink for the standard telemetry tables and for users' own.

mod absent;
mod column;
mod compare;
mod convert;
mod database;
mod descriptors;
mod isolation;
mod misfit;
mod names;
mod own;
pub mod render;
mod row;
mod standard;
mod table;
mod tables;
mod value;
mod warnings;

pub use absent::AbsentColumns;
pub use column::{Column, Kind};
pub use compare::{
    Field, Images, MOST_SHOWN_CHARS, ReadColumn, Reader, Times, check_standard_match,
    compare_standard,
};
pub use convert::{ColumnType, Typed};
pub use database::{Database, MaybeReader, Schema, StandardTable, Unreadable};
pub use descriptors::{client_error, is_descriptor_shortage, zone_named};
pub use isolation::Isolation;
pub use misfit::Misfit;
pub use names::{MetricsTables, with_prefixed_tables};
pub use own::{Columns, Fitted, Fitter, NamePattern, OwnTableSettings, Tabulated, cell_of};
pub use row::{Row, for_each_row, with_row};
pub use table::Table;
pub use tables::{Insert, Tables};
pub use value::{List, Value, flattened_keys};
pub use warnings::Warnings;
