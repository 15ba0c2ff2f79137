//! The exporter against real database files.
#![allow(clippy::unwrap_used)]

use std::path::PathBuf;
use std::time::Duration;

use freshet_config::Settings;
use freshet_model::otlp::{
    AnyValue, Exemplar, Gauge, Histogram, HistogramDataPoint, KeyValue, LogRecord, Metric,
    NumberDataPoint, Resource, ResourceLogs, ResourceMetrics, ResourceSpans, ScopeLogs,
    ScopeMetrics, ScopeSpans, Span, any_value, metric, number_data_point, span,
};
use freshet_model::{Cell, Data, JobId, Origin, Rows, Shape, Signal, Token};
use freshet_runtime::{AnySink, ExportError, Usage};
use rusqlite::Connection;
use tempfile::TempDir;

const TIME: u64 = 1_736_952_900_000_000_007;

struct File {
    path: PathBuf,
    _directory: TempDir,
}

impl File {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        Self {
            path: directory.path().join("new folder/it's.db"),
            _directory: directory,
        }
    }

    async fn open(&self) -> Result<AnySink, ExportError> {
        self.open_with("", &Signal::OTLP).await
    }

    async fn open_with(&self, keys: &str, signals: &[Signal]) -> Result<AnySink, ExportError> {
        let settings =
            Settings::from_yaml("sqlite", &format!("{{path: {:?}, {keys}}}", self.path)).unwrap();
        let mut usage = Usage::default();
        usage.signals = signals.into();
        (freshet_sqlite::SQLITE.build)(settings)
            .unwrap()
            .open_any(&usage)
            .await
    }

    fn connect(&self) -> Connection {
        Connection::open(&self.path).unwrap()
    }

    /// Each row's columns, joined by bars.
    fn select(&self, columns: &str, table: &str) -> Vec<String> {
        let connection = self.connect();
        let mut query = connection
            .prepare(&format!("SELECT concat_ws('|', {columns}) FROM {table}"))
            .unwrap();
        query
            .query_map([], |row| row.get(0))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    }
}

async fn send(sink: &AnySink, data: &Data, origin: Option<&Origin>) -> Vec<usize> {
    let report = sink.export(data, origin).await.unwrap();
    report
        .rejected
        .iter()
        .map(|rejection| rejection.record)
        .collect()
}

fn text(text: &str) -> Option<AnyValue> {
    Some(AnyValue {
        value: Some(any_value::Value::StringValue(text.into())),
    })
}

fn pair(key: &str, value: &str) -> KeyValue {
    KeyValue {
        key: key.into(),
        value: text(value),
        ..Default::default()
    }
}

fn service_logs(service: &str, bodies: &[&str]) -> ResourceLogs {
    let record = |body| LogRecord {
        observed_time_unix_nano: TIME,
        body: text(body),
        ..Default::default()
    };
    ResourceLogs {
        resource: Some(Resource {
            attributes: vec![pair("z", "1"), pair("service.name", service)],
            ..Default::default()
        }),
        scope_logs: vec![ScopeLogs {
            log_records: bodies.iter().copied().map(record).collect(),
            ..Default::default()
        }],
        ..Default::default()
    }
}

fn logs(bodies: &[&str]) -> Data {
    Data::Logs(vec![service_logs("cart", bodies)])
}

fn unit(job: u128, unit: u64) -> Origin {
    Origin::new(JobId::from_u128(job), unit, Token::default())
}

#[tokio::test]
async fn logs_keep_their_own_resource() {
    let file = File::new();
    let exporter = file.open().await.unwrap();
    send(
        &exporter,
        &Data::Logs(vec![
            service_logs("a", &["1", "'; --"]),
            service_logs("b", &["3"]),
        ]),
        None,
    )
    .await;
    assert_eq!(
        file.select("ServiceName, Body", "otel_logs"),
        ["a|1", "a|'; --", "b|3"]
    );
    assert_eq!(
        file.select(
            "Timestamp, ResourceAttributes, date(Timestamp)",
            "otel_logs"
        )[2],
        r#"2025-01-15 14:55:00.000000007|{"service.name":"b","z":"1"}|2025-01-15"#
    );
    assert!(
        exporter.summary()[0].contains(r#"it'\''s.db' 'SELECT Timestamp"#),
        "{:?}",
        exporter.summary()
    );
}

#[tokio::test]
async fn spans_hold_their_events_as_json() {
    let file = File::new();
    let event = span::Event {
        time_unix_nano: TIME,
        attributes: vec![pair("k", "v")],
        ..Default::default()
    };
    let start_time_unix_nano = TIME;
    let end_time_unix_nano = TIME + 5;
    let span = Span {
        kind: 2,
        events: vec![event],
        start_time_unix_nano,
        end_time_unix_nano,
        ..Default::default()
    };
    let scope_spans = vec![ScopeSpans {
        spans: vec![span],
        ..Default::default()
    }];
    let data = Data::Traces(vec![ResourceSpans {
        scope_spans,
        ..Default::default()
    }]);
    send(&file.open().await.unwrap(), &data, None).await;
    assert_eq!(
        file.select(
            r#"SpanKind, Duration, "Events.Timestamp", "Events.Attributes", "Links.SpanId""#,
            "otel_traces"
        ),
        [r#"Server|5|["2025-01-15 14:55:00.000000007"]|[{"k":"v"}]|[]"#]
    );
}

#[tokio::test]
async fn a_count_past_63_bits_is_rejected_and_nan_is_kept() {
    let file = File::new();
    let value = Some(number_data_point::Value::AsDouble(f64::NAN));
    let point = NumberDataPoint {
        value,
        exemplars: vec![Exemplar::default()],
        ..Default::default()
    };
    let counted = |count| HistogramDataPoint {
        count,
        bucket_counts: vec![count],
        ..Default::default()
    };
    let metrics = [
        metric::Data::Gauge(Gauge {
            data_points: vec![point],
        }),
        metric::Data::Histogram(Histogram {
            data_points: [1, u64::MAX, 3].map(counted).into(),
            ..Default::default()
        }),
    ];
    let metrics = metrics
        .map(|data| Metric {
            data: Some(data),
            ..Default::default()
        })
        .into();
    let scope_metrics = vec![ScopeMetrics {
        metrics,
        ..Default::default()
    }];
    let data = Data::Metrics(vec![ResourceMetrics {
        scope_metrics,
        ..Default::default()
    }]);
    assert_eq!(send(&file.open().await.unwrap(), &data, None).await, [2]);
    assert_eq!(
        file.select(r#"Value, "Exemplars.SpanId""#, "otel_metrics_gauge"),
        [r#"NaN|["0000000000000000"]"#]
    );
    assert_eq!(
        file.select("Count, BucketCounts", "otel_metrics_histogram"),
        ["1|[1]", "3|[3]"]
    );
}

#[tokio::test]
async fn a_resent_unit_adds_nothing_and_reports_the_same_refusals() {
    let file = File::new();
    let exporter = file.open().await.unwrap();
    file.connect()
        .execute_batch("CREATE UNIQUE INDEX only_once ON otel_logs (Body)")
        .unwrap();
    let data = logs(&["a", "a", "b"]);
    assert_eq!(send(&exporter, &data, Some(&unit(1, 0))).await, [1]);
    exporter.shutdown().await;

    file.connect()
        .execute_batch("DROP INDEX only_once")
        .unwrap();
    let exporter = file.open().await.unwrap();
    assert_eq!(send(&exporter, &data, Some(&unit(1, 0))).await, [1]);
    assert_eq!(file.select("Body", "otel_logs"), ["a", "b"]);
    send(&exporter, &data, Some(&unit(2, 0))).await;
    assert_eq!(file.select("count(*)", "otel_logs"), ["5"]);
}

#[tokio::test]
async fn the_ledger_forgets_only_finished_units_of_the_same_job() {
    let file = File::new();
    let exporter = file.open().await.unwrap();
    let mut latest = unit(1, 2);
    latest.lowest_unfinished = 1;
    for origin in [unit(2, 0), unit(1, 0), unit(1, 1), latest] {
        send(&exporter, &logs(&["a"]), Some(&origin)).await;
    }
    assert_eq!(
        file.select("ltrim(hex(job), '0'), unit", "freshet_ledger ORDER BY 1"),
        ["1|1", "1|2", "2|0"]
    );
}

#[tokio::test]
async fn a_write_of_live_data_that_times_out_is_stored_once() {
    let file = File::new();
    let exporter = file.open().await.unwrap();
    let other_writer = file.connect();
    other_writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut transfer = exporter
        .begin(&logs(&["a"]), None, Duration::from_millis(1))
        .await
        .unwrap();
    assert!(transfer.run().await.unwrap_err().may_pass());
    other_writer.execute_batch("COMMIT").unwrap();
    while let Err(error) = transfer.run().await {
        assert!(error.may_pass(), "{error}");
    }
    exporter.shutdown().await;
    assert_eq!(file.select("Body", "otel_logs"), ["a"]);
}

#[tokio::test]
async fn files_that_cannot_be_used_are_fatal_and_say_why() {
    for (change, expected) in [
        ("UPDATE freshet_format SET version = 2", "format 2"),
        (
            "ALTER TABLE otel_logs DROP COLUMN Body",
            "lacks the standard columns Body",
        ),
    ] {
        let file = File::new();
        file.open().await.unwrap().shutdown().await;
        file.connect().execute_batch(change).unwrap();
        assert!(
            matches!(file.open().await, Err(ExportError::Fatal(why)) if why.contains(expected)),
            "{change}"
        );
    }
    let file = File::new();
    file.open().await.unwrap().shutdown().await;
    std::fs::write(&file.path, "notes, not a database\n".repeat(50)).unwrap();
    assert!(
        matches!(file.open().await, Err(ExportError::Fatal(why)) if why.contains("not a database"))
    );
}

#[tokio::test]
async fn a_users_table_takes_its_columns_once_and_refuses_only_the_bad_row() {
    let file = File::new();
    std::fs::create_dir_all(file.path.parent().unwrap()).unwrap();
    let table = r#"CREATE TABLE "my logs" (service TEXT, line TEXT CHECK (line <> 'bad'), n INTEGER DEFAULT 7)"#;
    file.connect().execute_batch(table).unwrap();
    let keys = r#"table: my logs, columns: {service: 'resource.attributes["service.name"]', line: log.body}"#;
    let data = logs(&["a", "bad", "'; --"]);
    for _ in 0..2 {
        let exporter = file.open_with(keys, &[Signal::Logs]).await.unwrap();
        assert_eq!(send(&exporter, &data, Some(&unit(1, 0))).await, [1]);
        exporter.shutdown().await;
    }
    assert_eq!(
        file.select("service, line, n", r#""my logs""#),
        ["cart|a|7", "cart|'; --|7"]
    );
    assert!(
        file.select("name", "sqlite_schema WHERE name LIKE 'otel%'")
            .is_empty()
    );

    let missing = file
        .open_with("table: nowhere, columns: {line: log.body}", &[Signal::Logs])
        .await;
    assert!(missing.err().unwrap().to_string().contains("nowhere"));
}

#[tokio::test]
async fn rows_go_to_the_table_that_they_name() {
    let file = File::new();
    let exporter = file.open_with("", &[Signal::Rows]).await.unwrap();
    file.connect()
        .execute_batch("CREATE TABLE visits (n INTEGER NOT NULL, at REAL, who TEXT)")
        .unwrap();
    let columns = ["n", "at", "who"].map(String::from).into();
    let mut rows = Rows::new(Shape::new("visits".parse().unwrap(), columns).into());
    rows.push([Cell::Int(i64::MAX), Cell::Int(2), Cell::Int(3)])
        .unwrap();
    rows.push([Cell::Null, Cell::Int(2), Cell::Int(3)]).unwrap();
    assert_eq!(send(&exporter, &Data::Rows(vec![rows]), None).await, [1]);
    assert_eq!(
        file.select("n, at, who", "visits"),
        ["9223372036854775807|2.0|3"]
    );
}

#[tokio::test]
async fn a_numeric_column_keeps_an_integer_that_a_float_would_round() {
    let file = File::new();
    let exporter = file.open_with("", &[Signal::Rows]).await.unwrap();
    file.connect()
        .execute_batch("CREATE TABLE ids (n NUMERIC)")
        .unwrap();
    let mut rows = Rows::new(Shape::new("ids".parse().unwrap(), vec!["n".into()]).into());
    rows.push([Cell::Int(9_007_199_254_740_993)]).unwrap();
    assert!(
        send(&exporter, &Data::Rows(vec![rows]), None)
            .await
            .is_empty()
    );
    assert_eq!(file.select("n", "ids"), ["9007199254740993"]);
}

#[tokio::test]
async fn a_column_that_is_named_in_two_cases_rejects_the_row() {
    let file = File::new();
    let exporter = file.open_with("", &[Signal::Rows]).await.unwrap();
    file.connect()
        .execute_batch("CREATE TABLE ids (n INTEGER)")
        .unwrap();
    let columns = ["n", "N"].map(String::from).into();
    let mut rows = Rows::new(Shape::new("ids".parse().unwrap(), columns).into());
    rows.push([Cell::Int(1), Cell::Int(2)]).unwrap();
    assert_eq!(send(&exporter, &Data::Rows(vec![rows]), None).await, [0]);
    assert!(file.select("n", "ids").is_empty());
}
