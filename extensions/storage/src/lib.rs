//! The `file_storage` extension: durable key-value storage and queues in a local directory.
//!
//! The entries live in sled, which when damaged may open empty or rolled back without a word. So
//! every commit also syncs a small seal beside it, and the store opens only if its entries match
//! that seal.

mod config;
mod copy;
mod directory;
mod engine;
mod error;
mod extension;
mod queue;
mod recovery;
mod seal;
mod store;
mod worker;

pub use copy::read_copy;
pub use directory::is_in_use;
pub use extension::{FILE_STORAGE, state_storage};
pub use queue::idle_queues;
