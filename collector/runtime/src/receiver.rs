//! What a receiver supplies.

/// A source of data.
pub trait Receiver: Send {}
