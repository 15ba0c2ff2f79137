//! What components that dial or listen have in common: TLS settings, listeners and HTTP serving.

mod client;
mod client_tls;
mod endpoint;
mod http;
mod listener;
mod server_tls;
mod socket;
mod tls;

pub use client::{HttpClient, SendError};
pub use client_tls::ClientTls;
pub use endpoint::Endpoint;
pub use http::{BodyError, HttpOptions, HttpTimeouts, WholeBody, reserve_for_request};
pub use listener::{Connection, Listener};
pub use server_tls::ServerTls;
pub use socket::Stream;
