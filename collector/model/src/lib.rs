//! Freshet's data model: what moves through a pipeline, and how its source hears what became of it.

mod batch;
mod budget;
mod data;
mod origin;
pub mod otlp;
mod receipt;
mod size;
mod split;

pub use batch::{Batch, Payload};
pub use budget::{Budget, Reservation};
pub use data::{Data, Signal, point_count};
pub use origin::{JobId, Origin, Token};
pub use receipt::{Outcome, PendingSettlement, Receipt, Settlement};
