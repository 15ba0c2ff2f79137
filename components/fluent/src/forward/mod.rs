//! The Forward protocol as bytes: where a message ends, what it says, and the log records that it
//! becomes.

mod events;
mod framing;
mod groups;
mod json;
mod message;
pub mod msgpack;
mod resync;
#[cfg(test)]
mod tests;
mod times;
mod values;

pub use events::{Events, Mapping};
pub use framing::{Encoding, Framer};
pub use message::Message;

/// Why a message was not taken.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadMessage {
    #[error("the data ends inside the value at byte {0}")]
    Truncated(usize),
    #[error("byte {0} is 0xc1, which MessagePack never uses")]
    Reserved(usize),
    #[error(
        "it is larger than {0} bytes; raise max_message_size, or have the sender make smaller \
         chunks"
    )]
    TooLarge(usize),
    #[error(
        "decoded, it takes over {0} bytes; raise max_message_size, or have the sender make \
         smaller chunks"
    )]
    TooCostly(usize),
    #[error(
        "decoded, it takes more memory than memory_limiter leaves it; raise that limit, or have \
         the sender make smaller chunks"
    )]
    NeedsMemory,
    #[error("{0}")]
    Invalid(String),
}

impl BadMessage {
    fn invalid(why: impl Into<String>) -> Self {
        Self::Invalid(why.into())
    }
}
