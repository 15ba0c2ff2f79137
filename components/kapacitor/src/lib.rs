//! A server for Kapacitor's user-defined functions (UDFs), over handlers of Arrow record batches.

mod built_in;
mod connection;
mod frame;
mod held;
mod messages;
mod node;
mod options;
mod output;
mod point;
mod server;
mod session;
mod udf;

pub use built_in::built_in;
pub use options::{FromArgument, Options, Property, ValueType};
pub use server::Server;
pub use udf::Udf;
