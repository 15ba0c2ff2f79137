//! What replaces dbatcher: a receiver for its clients.

mod import;
mod receiver;
mod log_file;
mod resend;

pub use import::{ImportError, Imported, import_config};
pub use receiver::DBATCHER;
pub use resend::Resend;
