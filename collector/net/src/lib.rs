//! What components that dial or listen have in common: TLS settings, listeners and HTTP serving.

mod client_tls;
mod tls;

pub use client_tls::ClientTls;
