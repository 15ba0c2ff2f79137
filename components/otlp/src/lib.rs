//! OTLP over gRPC and HTTP, in and out.

mod receiver;

pub use receiver::OTLP_RECEIVER;
