//! For the same input, both collectors make the same tables and leave the same rows, in their own
//! tables and in each other's.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::input::{Request, Varied};
use crate::support::clickhouse::Database;
use crate::writers::{write_with_freshet, write_with_go};

/// Each table, and the column that holds a record's number.
const TABLES: [(&str, &str); 7] = [
    ("otel_logs", "EventName"),
    ("otel_traces", "SpanName"),
    ("otel_metrics_gauge", "MetricName"),
    ("otel_metrics_sum", "MetricName"),
    ("otel_metrics_histogram", "MetricName"),
    ("otel_metrics_exponential_histogram", "MetricName"),
    ("otel_metrics_summary", "MetricName"),
];
const LOOKUP: &str = "otel_traces_trace_id_ts";

/// Text by a description of where it was found.
type Facts = BTreeMap<String, String>;

/// Go's metric tables hold seconds and Freshet's nanoseconds, so these are compared to the second.
fn is_metric_time(table: &str, column: &str) -> bool {
    table.starts_with("otel_metrics") && column.ends_with("TimeUnix")
}

/// A time, or an array of times, without the nine digits after each point.
fn without_fractions(times: &str) -> String {
    let mut parts = times.split('.');
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |whole, part| whole + &part[9..])
}

/// Every cell of every table, computed columns included, in the engine's own exact spelling.
fn cells(database: &Database, records: usize) -> Facts {
    let mut cells = Facts::new();
    for (table, number) in TABLES {
        let text = database.query(&format!(
            "SELECT {number} AS number, * FROM {table} \
             SETTINGS asterisk_include_materialized_columns = 1 FORMAT TSVWithNames"
        ));
        let rows = Vec::from_iter(
            text.split('\n')
                .map(|line| Vec::from_iter(line.split('\t'))),
        );
        assert_eq!(rows.len() - 1, records, "{table}");
        for row in &rows[1..] {
            let named = rows[0]
                .iter()
                .zip(row)
                .filter(|(column, _)| **column != "TimestampTime");
            for (column, cell) in named {
                let place = format!("{table}.{column} of {}", row[0]);
                let cell = if is_metric_time(table, column) {
                    without_fractions(cell)
                } else {
                    cell.to_string()
                };
                cells.insert(place, cell);
            }
        }
    }
    // The lookup table has a row for each trace and insert, and the two cut their inserts
    // differently.
    let spans = database.query(&format!(
        "SELECT TraceId, min(Start), max(End) FROM {LOOKUP} GROUP BY 1 ORDER BY 1"
    ));
    cells.insert(LOOKUP.to_owned(), spans);
    cells
}

/// The tables, with their engines, sort keys and TTLs, and their columns in order, with types and
/// defaults. The precision of a metric's times is left out.
fn schema(database: &Database) -> Facts {
    let tables = database.query(
        "SELECT name, engine, sorting_key, extract(engine_full, ' TTL (.*) SETTINGS') FROM system.tables \
         WHERE database = currentDatabase()",
    );
    let columns = database.query(
        "SELECT concat(table, '.', name), row_number() OVER (PARTITION BY table ORDER BY position), \
         if(endsWith(name, 'TimeUnix'), replaceOne(type, 'DateTime64(9)', 'DateTime'), type), \
         default_kind, default_expression FROM system.columns \
         WHERE database = currentDatabase() AND name != 'TimestampTime'",
    );
    let facts = tables
        .lines()
        .chain(columns.lines())
        .map(|line| line.split_once('\t').unwrap());
    facts
        .map(|(name, rest)| (name.to_owned(), rest.to_owned()))
        .collect()
}

/// Two texts, each from shortly before their first difference.
fn contrast(texts: [Option<&String>; 2]) -> String {
    let [expected, found] = texts.map(|text| text.map_or("(absent)", String::as_str));
    let common = expected
        .chars()
        .zip(found.chars())
        .take_while(|(left, right)| left == right)
        .count();
    let excerpt =
        |text: &str| String::from_iter(text.chars().skip(common.saturating_sub(40)).take(120));
    format!(
        "\n  expected {:?}\n  found    {:?}",
        excerpt(expected),
        excerpt(found)
    )
}

#[track_caller]
fn assert_same(what: &str, expected: &Facts, found: &Facts) {
    let places = BTreeSet::from_iter(expected.keys().chain(found.keys()));
    let differing = places
        .into_iter()
        .filter(|place| expected.get(*place) != found.get(*place));
    let report = Vec::from_iter(differing.map(|place| {
        format!(
            "{place}{}",
            contrast([expected.get(place), found.get(place)])
        )
    }));
    assert!(
        report.is_empty(),
        "{what}: {} differ\n{}",
        report.len(),
        report[..report.len().min(20)].join("\n")
    );
}

fn compare(input: &Varied, settings: &Value) {
    let requests = input.requests();
    let records = input.records();
    let gos = Database::new();
    let ours = Database::new();
    write_with_go(&gos, settings, &requests);
    write_with_freshet(&ours, settings, &requests).exits(0);
    let expected = cells(&gos, records);
    assert_same("Freshet's rows", &expected, &cells(&ours, records));
    assert_same("Freshet's tables", &schema(&gos), &schema(&ours));

    for database in [&gos, &ours] {
        for table in TABLES.map(|(table, _)| table).into_iter().chain([LOOKUP]) {
            database.query(&format!("TRUNCATE TABLE {table}"));
        }
    }
    write_with_freshet(&gos, settings, &requests)
        .exits(0)
        .never_says("will not be stored");
    assert_same(
        "Freshet's rows in Go's tables",
        &expected,
        &cells(&gos, records),
    );
    write_with_go(&ours, settings, &requests);
    assert_same(
        "Go's rows in Freshet's tables",
        &expected,
        &cells(&ours, records),
    );
}

#[test]
fn with_map_columns() {
    compare(&Varied::all(), &json!({}));
}

#[test]
fn with_json_columns() {
    compare(&Varied::for_json_columns(), &json!({"json": true}));
}

#[test]
fn by_the_native_protocol() {
    let input = Varied::all();
    let [over_http, gos, ours] = [(); 3].map(|()| Database::new());
    write_with_go(&over_http, &json!({}), &input.requests());
    let expected = cells(&over_http, input.records());
    // That the Go driver accepts the stand-in shows that it speaks the real protocol.
    let (_proxy, native) = gos.by_native_protocol();
    write_with_go(&gos, &native, &input.requests());
    assert_same("Go's rows", &expected, &cells(&gos, input.records()));
    let (_proxy, native) = ours.by_native_protocol();
    write_with_freshet(&ours, &native, &input.requests()).exits(0);
    assert_same("Freshet's rows", &expected, &cells(&ours, input.records()));
}

#[test]
fn the_same_settings_make_the_same_tables() {
    let settings = json!({
        "logs_table_name": "l", "traces_table_name": "t", "profiles_table_name": "p",
        "metrics_table_name": "without_effect", "metrics_tables": {"sum": {"name": "s"}},
        "table_engine": {"params": "without_effect"}, "database_engine": {"name": "Atomic"},
        "ttl": "480000h", "create_schema": true, "cluster_name": "", "compress": "zstd",
        "connection_params": {"dial_timeout": "100s"},
    });
    let gos = Database::new();
    let ours = Database::new();
    for database in [&gos, &ours] {
        database.query(&format!("DROP DATABASE {} SYNC", database.name));
    }
    write_with_go(&gos, &settings, &[]);
    let request = Request::of("logs", json!([]));
    write_with_freshet(&ours, &settings, &[request])
        .exits(0)
        .says("metrics_table_name");
    let expected = schema(&gos);
    assert!(
        ["l", "t_trace_id_ts", "s", "otel_metrics_gauge"]
            .iter()
            .all(|name| expected.contains_key(*name))
    );
    assert_same("Freshet's tables", &expected, &schema(&ours));
}
