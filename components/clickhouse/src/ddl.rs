//! The statements that create the database and its tables.

use freshet_model::Signal;
use freshet_table::{Column, Kind, Table};

use crate::config::{Config, Engine};
use crate::sql::identifier;

/// How many inserts a table remembers.
pub(crate) const DEDUPLICATION_WINDOW: u32 = 100_000;
/// Replicated tables also forget by age, by default after as little as an hour.
pub(crate) const DEDUPLICATION_SECONDS: u32 = 30 * 86_400;

/// Resource attributes that the logs table also holds as columns of their own, under the names that
/// readers expect.
const MATERIALIZED_ATTRIBUTES: [&str; 8] = [
    "k8s.cluster.name",
    "k8s.container.name",
    "k8s.deployment.name",
    "k8s.namespace.name",
    "k8s.node.name",
    "k8s.pod.name",
    "k8s.pod.uid",
    "deployment.environment.name",
];

pub(crate) fn database(config: &Config) -> String {
    let engine = match config.database_engine.name.as_str() {
        "" => String::new(),
        _ => format!(" ENGINE = {}", engine(&config.database_engine)),
    };
    format!(
        "CREATE DATABASE IF NOT EXISTS {}{}{engine}",
        identifier(&config.database),
        config.on_cluster()
    )
}

/// The name of the table that maps trace ids to times.
pub(crate) fn lookup_name(traces: &str) -> String {
    format!("{traces}_trace_id_ts")
}

/// The name and statement of everything that belongs to `table`, in the order of creation.
pub(crate) fn objects(config: &Config, table: Table) -> Vec<(String, String)> {
    let name = &config.table_names[&table];
    let mut objects = vec![(name.clone(), standard_table(config, table, name))];
    if table == Table::Traces {
        let lookup = lookup_name(name);
        let view = format!("{lookup}_mv");
        let elements = [
            "TraceId String CODEC(ZSTD(1))",
            "Start DateTime CODEC(Delta, ZSTD(1))",
            "End DateTime CODEC(Delta, ZSTD(1))",
            TRACE_ID_LOOKUP_INDEX,
        ];
        let create_lookup = create_table(
            config,
            &lookup,
            &elements.map(String::from),
            "Start",
            "TraceId, Start",
        );
        let create_view = format!(
            "CREATE MATERIALIZED VIEW IF NOT EXISTS {}{} TO {} AS SELECT TraceId, min(Timestamp) \
             AS Start, max(Timestamp) AS End FROM {} WHERE TraceId != '' GROUP BY TraceId",
            config.qualified(&view),
            config.tables_on_cluster(),
            config.qualified(&lookup),
            config.qualified(name),
        );
        objects.extend([(lookup, create_lookup), (view, create_view)]);
    }
    objects
}

const TRACE_ID_INDEX: &str = "INDEX idx_trace_id TraceId TYPE bloom_filter(0.001) GRANULARITY 1";
const TRACE_ID_LOOKUP_INDEX: &str =
    "INDEX idx_trace_id TraceId TYPE bloom_filter(0.01) GRANULARITY 1";

fn standard_table(config: &Config, table: Table, name: &str) -> String {
    let is_metric = table.signal() == Signal::Metrics;
    let json = config.json && !is_metric;
    let columns = || {
        table
            .columns()
            .filter(|column| json || column.kind != Kind::Keys)
    };
    let mut elements: Vec<_> = columns().map(|column| definition(column, json)).collect();

    if table == Table::Logs {
        // Grafana's older schema filters on this column, and its newer one does not mind it.
        elements.push(
            "TimestampTime DateTime DEFAULT toDateTime(Timestamp) CODEC(Delta, ZSTD(1))".to_owned(),
        );
        elements.extend(MATERIALIZED_ATTRIBUTES.iter().filter(|_| !json).map(|key| {
            format!(
                "`__otel_materialized_{key}` LowCardinality(String) MATERIALIZED \
                 ResourceAttributes['{key}'] CODEC(ZSTD(1))"
            )
        }));
    }
    for &Column { name, kind, .. } in columns().filter(|column| !column.repeated) {
        let indexed = match kind {
            Kind::Attributes if !json => {
                vec![
                    ("_key", format!("mapKeys({name})")),
                    ("_value", format!("mapValues({name})")),
                ]
            }
            Kind::Keys => vec![("", name.to_owned())],
            _ => continue,
        };
        elements.extend(indexed.iter().map(|(suffix, expression)| {
            format!("INDEX idx_{name}{suffix} {expression} TYPE bloom_filter(0.01) GRANULARITY 1")
        }));
    }
    let (indexes, order): (&[&str], _) = match table {
        Table::Logs => (
            &[
                TRACE_ID_INDEX,
                "INDEX idx_lower_body lower(Body) TYPE tokenbf_v1(32768, 3, 0) GRANULARITY 8",
                "INDEX idx_timestamp_time TimestampTime TYPE minmax GRANULARITY 1",
            ],
            "toStartOfFiveMinutes(Timestamp), ServiceName, Timestamp",
        ),
        Table::Traces => (
            &[
                TRACE_ID_INDEX,
                "INDEX idx_duration Duration TYPE minmax GRANULARITY 1",
            ],
            if json {
                "ServiceName, SpanName, toDateTime(Timestamp), Timestamp"
            } else {
                "ServiceName, SpanName, toDateTime(Timestamp)"
            },
        ),
        _ => (
            &["INDEX idx_time TimeUnix TYPE minmax GRANULARITY 1"],
            "ServiceName, MetricName, toStartOfHour(TimeUnix), cityHash64(Attributes), TimeUnix",
        ),
    };
    elements.extend(indexes.iter().copied().map(String::from));
    create_table(config, name, &elements, table.time_column(), order)
}

fn definition(column: &Column, json: bool) -> String {
    let element = match column.kind {
        Kind::Text => "String",
        Kind::Label => "LowCardinality(String)",
        Kind::UInt8 => "UInt8",
        Kind::UInt32 => "UInt32",
        Kind::UInt64 => "UInt64",
        Kind::Int32 => "Int32",
        Kind::Float => "Float64",
        Kind::Bool => "Bool",
        Kind::Time => "DateTime64(9)",
        Kind::Attributes if json => "JSON",
        Kind::Attributes => "Map(LowCardinality(String), String)",
        Kind::Keys => "Array(LowCardinality(String))",
    };
    let name = identifier(column.name);
    match (column.repeated, column.kind) {
        (true, _) => format!("{name} Array({element}) CODEC(ZSTD(1))"),
        (false, Kind::Time) => format!("{name} {element} CODEC(Delta, ZSTD(1))"),
        (false, _) => format!("{name} {element} CODEC(ZSTD(1))"),
    }
}

/// Partitions are UTC days whatever the server's zone, because inserts are cut by UTC day.
fn create_table(
    config: &Config,
    name: &str,
    elements: &[String],
    time: &str,
    order: &str,
) -> String {
    // Both kinds, since ClickHouse Cloud turns a plain engine into a replicated one.
    let window = format!(
        "non_replicated_deduplication_window = {DEDUPLICATION_WINDOW}, \
         replicated_deduplication_window = {DEDUPLICATION_WINDOW}, \
         replicated_deduplication_window_seconds = {DEDUPLICATION_SECONDS}"
    );
    format!(
        "CREATE TABLE IF NOT EXISTS {}{} ({}) ENGINE = {} PARTITION BY toDate({time}, 'UTC') \
         ORDER BY ({order}){} SETTINGS index_granularity = 8192, ttl_only_drop_parts = 1, {window}",
        config.qualified(name),
        config.tables_on_cluster(),
        elements.join(", "),
        engine(&config.table_engine),
        ttl(config.ttl.as_secs(), time),
    )
}

/// The engine keeps its tokens in ClickHouse Keeper.
pub(crate) fn is_replicated(engine: &str) -> bool {
    engine.starts_with("Replicated") || engine.starts_with("Shared")
}

fn engine(Engine { name, params }: &Engine) -> String {
    match (name.as_str(), params.as_str()) {
        ("", _) => "MergeTree".to_owned(),
        (_, "") => name.clone(),
        _ => format!("{name}({params})"),
    }
}

fn ttl(seconds: u64, time: &str) -> String {
    if seconds == 0 {
        return String::new();
    }
    let units = [("Day", 86_400), ("Hour", 3600), ("Minute", 60)];
    let (unit, length) = units
        .into_iter()
        .find(|(_, length)| seconds.is_multiple_of(*length))
        .unwrap_or(("Second", 1));
    format!(
        " TTL toDateTime({time}) + toInterval{unit}({})",
        seconds / length
    )
}
