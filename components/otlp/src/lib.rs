//! OTLP over gRPC and HTTP, in and out.

mod exporter;
mod receiver;
mod wire;

pub use exporter::{OTLP_GRPC_EXPORTER, OTLP_HTTP_EXPORTER};
pub use receiver::OTLP_RECEIVER;
