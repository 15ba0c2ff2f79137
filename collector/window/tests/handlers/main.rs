//! The handlers, through the crate's public interface.

#![allow(clippy::unwrap_used)]

mod derivative;
mod points;
mod properties;
mod stateless;
mod support;
mod window;
