//! The `filelog` receiver: follows log files through rotation, and stores how far each has been
//! delivered.

mod adoption;
mod config;
mod container;
mod content;
mod entries;
mod file;
mod framing;
mod identity;
mod listing;
mod losses;
mod names;
mod offsets;
mod operators;
mod patterns;
mod reading;
mod receiver;
mod recognition;
mod records;
mod scan;
mod sender;
mod tailer;
#[cfg(test)]
mod tests;
mod text;
mod turns;
mod unpack;

pub use receiver::FILELOG;
