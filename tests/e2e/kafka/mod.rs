//! Kafka, with a real broker.

mod exporter;
mod receiver;
mod settings;
