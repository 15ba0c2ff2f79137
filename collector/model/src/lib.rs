//! Freshet's data model: what moves through a pipeline, and how its source hears what became of it.

mod batch;
mod budget;
mod client;
mod content;
mod credit;
mod data;
mod encoded;
pub mod escape;
mod names;
mod origin;
pub mod otlp;
mod payload;
pub mod put;
mod reason;
mod receipt;
mod rows;
mod size;
mod split;
pub mod text;
pub mod totals;
mod trail;
pub mod view;
pub mod wire;

pub use batch::{Batch, DropWatch, SetAside};
pub use budget::{Budget, Reservation};
pub use client::Client;
pub use content::{Content, Form};
pub use credit::{Credit, Minute, RowCount, TableMinute, minute_of, times_of};
pub use data::{Data, Signal, find_attribute, log_time, point_count};
pub use encoded::{Encoded, Path};
pub use names::{NameError, TableName, join_names, split_names};
pub use origin::{JobId, Origin, Token};
pub use payload::Payload;
pub use receipt::{Fault, Footprint, Outcome, PendingSettlement, Receipt, Settlement};
pub use rows::{Cell, Rows, Shape};
pub use trail::{SettledBefore, Trail};
