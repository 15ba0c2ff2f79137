//! Freshet's ClickHouse exporter.
