//! The `filelog` receiver: follows log files through rotation, and stores how far each has been delivered.

mod config;
mod container;
mod courier;
mod entries;
mod file;
mod framing;
mod identity;
mod listing;
mod offsets;
mod patterns;
mod receiver;
mod records;
mod tailer;
#[cfg(test)]
mod tests;
mod text;

pub use receiver::{FILE_LOG, FILELOG};
