//! Tests that run the built binary against real servers. `docs/development.md` describes the harness.

// Clippy exempts `#[test]` functions, but not the harness around them.
#![allow(clippy::unwrap_used)]

mod admin;
mod aggregate;
mod awss3;
mod budget;
mod cases;
mod clickhouse_exporter;
mod clickhouse_own_tables;
mod command_line;
mod dbatcher_delivery;
mod dbatcher_import;
mod dbatcher_receiver;
mod dbatcher_types;
mod dead_letters;
mod demo;
mod deploy;
mod derive;
mod docs;
mod exact_values;
mod exactly_once;
mod examples;
mod faults;
mod filelog;
mod filelog_gaps;
mod finding;
mod fluent_receiver;
mod fluentd_examples;
mod fluentd_import;
mod formats;
mod full_circle;
mod griddb_conformance;
mod griddb_exporter;
mod griddb_failures;
mod journal;
#[cfg(feature = "kafka")]
mod kafka_exporter;
#[cfg(feature = "kafka")]
mod kafka_receiver;
#[cfg(feature = "kafka")]
mod kafka_settings;
mod leaks;
mod limits;
mod live_kills;
mod malformed;
mod mysql_exporter;
mod otlp_exporter;
mod otlp_receiver;
mod otlp_sdk;
mod overload;
mod pending;
mod persistent_queue;
mod plan;
mod polling;
mod record_time;
mod redaction;
mod rehydrate;
mod released;
mod reload;
mod reshape;
mod resume;
mod routing;
mod s3;
mod s3_services;
mod selection;
mod shards;
mod standard_tables;
mod stateful;
mod storage;
mod support;
mod udf;
mod values;
mod weaknesses;
