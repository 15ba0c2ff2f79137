//! Rows as JSON: an array of arrays, in which numbers keep every digit.

pub mod error_log;
mod read;
mod write;

pub use read::{RowsError, decode_rows};
pub use write::write_cell;
pub(crate) use write::write_table;
