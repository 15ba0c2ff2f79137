//! Kafka: a receiver that commits what was delivered, and an exporter that waits for the brokers.
