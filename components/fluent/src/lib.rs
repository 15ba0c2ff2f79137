//! Fluentd: a receiver for its Forward protocol, and the import of its configuration.

mod forward;
mod import;
mod receiver;

pub use import::import_config;
pub use receiver::FLUENTFORWARD;

const DEFAULT_PORT: u16 = 24224;
