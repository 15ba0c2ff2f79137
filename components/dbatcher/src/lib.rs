//! What replaces dbatcher: a receiver for its clients, the import of its configuration, and
//! resending logged rows.

mod import;
mod log_file;
mod receiver;
mod resend;

pub use import::import_config;
pub use receiver::DBATCHER;
pub use resend::Resend;
