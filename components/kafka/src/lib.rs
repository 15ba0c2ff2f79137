//! Kafka: a receiver that commits what was delivered, and an exporter that waits for the brokers.

mod cluster;
mod exporter;
mod health;
mod receiver;

pub use exporter::KAFKA_EXPORTER;
pub use receiver::KAFKA_RECEIVER;
