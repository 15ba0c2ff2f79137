//! Tests that run the built binary against real servers. `docs/development.md` describes the harness.

// Clippy exempts `#[test]` functions, but not the harness around them.
#![allow(clippy::unwrap_used)]

mod clickhouse_exporter;
mod command_line;
mod examples;
mod finding;
mod formats;
mod polling;
mod resume;
mod s3;
mod support;
mod values;
mod weaknesses;
