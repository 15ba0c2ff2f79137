//! What each database stores.

mod clickhouse_exporter;
mod clickhouse_native;
mod clickhouse_own_tables;
mod column_values;
mod exact_values;
mod exactly_once;
mod griddb_conformance;
mod griddb_exporter;
mod griddb_failures;
mod mysql_exporter;
mod standard_tables;
