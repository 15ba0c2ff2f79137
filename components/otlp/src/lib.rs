//! OTLP over gRPC and HTTP, in and out.

mod exporter;
mod receiver;

pub use exporter::{OTLP_EXPORTER, OTLP_GRPC_EXPORTER, OTLP_HTTP_EXPORTER, OTLPHTTP_EXPORTER};
pub use receiver::OTLP_RECEIVER;
