//! From MinIO into ClickHouse, every value arrives as the OpenTelemetry exporter would store it.

use serde_json::{Value, json};

use crate::support::clickhouse::Database;
use crate::support::fixtures::{each_once, make_archive};
use crate::support::job::Job;
use crate::support::minio::Bucket;
use crate::support::project_path;

const SOLD: &str = "a1b2c3d4e5f60718293a4b5c6d7e8f90";
const FAILED: &str = "0f1e2d3c4b5a69788796a5b4c3d2e1f0";

fn rehydrate_testdata() -> Database {
    let bucket = Bucket::new();
    let database = Database::new();
    bucket.upload(&project_path("testdata/archive"));
    (Job::replay(&bucket)
        .exporter("clickhouse", database.exporter())
        .run())
    .exits(0)
    .prints("awss3rehydration: read 7 objects")
    .prints("delivered 8 log records, 6 metric points, 5 spans");
    database
}

/// The given columns of each row, as an array of arrays. Times come out in UTC.
fn select(database: &Database, columns: &str, rest: &str) -> Value {
    let text = database.query(&format!(
        "SELECT {columns} FROM {rest} SETTINGS session_timezone = 'UTC' FORMAT JSONCompactEachRow"
    ));
    text.lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect()
}

fn resource(service: &str) -> Value {
    json!({"host.name": "web-1", "service.name": service})
}

#[test]
fn logs() {
    let database = rehydrate_testdata();
    let order =
        json!({"gift": "true", "items": r#"["tea","cup"]"#, "order.id": "1041", "total": "59.9"});
    let refreshed = r#"{"entries":512,"event":"cache refreshed"}"#;
    let columns = "toUnixTimestamp64Nano(Timestamp) - 1709298000000000000, \
                   ServiceName, SeverityText, SeverityNumber, Body, LogAttributes";
    assert_eq!(
        select(&database, columns, "otel_logs ORDER BY Timestamp"),
        json!([
            [5_123_456_789_u64, "checkout", "INFO", 9, "order placed", order],
            [20_000_000_000_u64, "checkout", "INFO", 9, "Zahlung bestätigt ✓", {}],
            [40_000_000_000_u64, "checkout", "DEBUG", 5, refreshed, {}],
            [65_000_000_000_u64, "payment", "WARN", 13, "card gateway is slow", {"latency.ms": "2900"}],
            [73_000_000_000_u64, "payment", "ERROR", 17, "card gateway timed out", {"order.id": "1042"}],
            [90_000_000_000_u64, "payment", "ERROR", 17, "circuit opened\n\tat Gateway.charge", {}],
            [125_000_000_000_u64, "payment", "INFO", 9, "circuit closed", {}],
            [130_000_000_000_u64, "checkout", "INFO", 9, "order placed", {"order.id": "1042"}],
        ])
    );
    assert_eq!(
        select(
            &database,
            "TraceId, SpanId, TraceFlags, ResourceAttributes, ScopeName, ScopeVersion",
            "otel_logs WHERE TraceId != '' ORDER BY Timestamp"
        ),
        json!([
            [
                SOLD,
                "1111111111111111",
                1,
                resource("checkout"),
                "shop",
                "1.4.0"
            ],
            [
                FAILED,
                "5555555555555555",
                0,
                resource("payment"),
                "shop",
                "1.4.0"
            ],
        ])
    );
}

#[test]
fn traces() {
    let database = rehydrate_testdata();
    let id = |digit: &str| digit.repeat(16);
    let columns =
        "TraceId, SpanId, ParentSpanId, ServiceName, SpanName, SpanKind, Duration, StatusCode";
    assert_eq!(
        select(&database, columns, "otel_traces ORDER BY Timestamp"),
        json!([
            [
                SOLD,
                id("1"),
                "",
                "checkout",
                "POST /orders",
                "Server",
                120_000_000,
                "Ok"
            ],
            [
                SOLD,
                id("2"),
                id("1"),
                "checkout",
                "reserve stock",
                "Internal",
                15_000_000,
                "Unset"
            ],
            [
                SOLD,
                id("3"),
                id("1"),
                "checkout",
                "charge card",
                "Client",
                80_000_000,
                "Unset"
            ],
            [
                FAILED,
                id("4"),
                "",
                "checkout",
                "POST /orders",
                "Server",
                3_050_000_000_u64,
                "Error"
            ],
            [
                FAILED,
                id("5"),
                id("4"),
                "payment",
                "charge card",
                "Client",
                3_000_000_000_u64,
                "Error"
            ],
        ])
    );
    let of_span = |digit, columns| {
        select(
            &database,
            columns,
            &format!("otel_traces WHERE SpanId = '{}'", id(digit)),
        )
    };
    assert_eq!(
        of_span(
            "1",
            "SpanAttributes, ResourceAttributes, ScopeName, ScopeVersion"
        ),
        json!([[{"http.response.status_code": "201"}, resource("checkout"), "shop", "1.4.0"]])
    );
    assert_eq!(
        of_span("5", "Timestamp, TraceState, StatusMessage"),
        json!([[
            "2024-03-01 13:01:10.020000000",
            "shop=retry",
            "gateway timed out"
        ]])
    );
    assert_eq!(
        of_span("5", "Events.Timestamp, Events.Name, Events.Attributes"),
        json!([[["2024-03-01 13:01:13.000000000"], ["exception"], [{"exception.type": "Timeout"}]]])
    );
    assert_eq!(
        of_span(
            "5",
            "Links.TraceId, Links.SpanId, Links.TraceState, Links.Attributes"
        ),
        json!([[[SOLD], [id("3")], [""], [{"reason": "same card"}]]])
    );
    assert_eq!(
        select(
            &database,
            "TraceId, toDateTime(min(Start))",
            "otel_traces_trace_id_ts GROUP BY 1 ORDER BY 2"
        ),
        json!([
            [SOLD, "2024-03-01 13:00:05"],
            [FAILED, "2024-03-01 13:01:10"]
        ])
    );
}

#[test]
fn all_five_metric_types() {
    let database = rehydrate_testdata();
    let of = |kind, columns| {
        select(
            &database,
            columns,
            &format!("otel_metrics_{kind} ORDER BY toString(Attributes)"),
        )
    };
    assert_eq!(
        of("gauge", "MetricName, MetricUnit, Attributes, Value"),
        json!([
            ["queue.depth", "{message}", {"queue": "email"}, 7],
            ["queue.depth", "{message}", {"queue": "orders"}, 2.5],
        ])
    );
    assert_eq!(
        of(
            "sum",
            "MetricName, Attributes, Value, AggregationTemporality, IsMonotonic"
        ),
        json!([["orders.placed", {"region": "eu"}, 1041, 2, true]])
    );
    assert_eq!(
        of(
            "sum",
            "Exemplars.Value, Exemplars.TraceId, Exemplars.SpanId"
        ),
        json!([[[1], [SOLD], ["1111111111111111"]]])
    );
    assert_eq!(
        of(
            "histogram",
            "MetricName, Count, Sum, Min, Max, BucketCounts, ExplicitBounds, AggregationTemporality"
        ),
        json!([["charge.duration", 6, 7.25, 0.05, 3, [1, 3, 2], [0.1, 1], 1]])
    );
    assert_eq!(
        of(
            "exponential_histogram",
            "MetricName, Count, Sum, Min, Max, Scale, ZeroCount, PositiveOffset, PositiveBucketCounts, \
             NegativeBucketCounts, AggregationTemporality"
        ),
        json!([["gateway.wait", 6, 7.25, 0.05, 3, 2, 1, -3, [2, 0, 3], [], 2]])
    );
    assert_eq!(
        of(
            "summary",
            "MetricName, Count, Sum, ValueAtQuantiles.Quantile, ValueAtQuantiles.Value"
        ),
        json!([["gc.pause", 6, 7.25, [0.5, 0.99], [0.4, 3]]])
    );

    let shared = "ServiceName, ResourceAttributes, ScopeName, toDateTime(StartTimeUnix), toDateTime(TimeUnix)";
    for (kind, service, time) in [
        ("gauge", "checkout", "2024-03-01 13:00:30"),
        ("sum", "checkout", "2024-03-01 13:00:30"),
        ("histogram", "payment", "2024-03-01 13:01:30"),
        ("exponential_histogram", "payment", "2024-03-01 13:01:30"),
        ("summary", "payment", "2024-03-01 13:01:30"),
    ] {
        let expected = json!([
            service,
            resource(service),
            "shop",
            "2024-03-01 13:00:00",
            time
        ]);
        assert_eq!(of(kind, shared)[0], expected, "{kind}");
    }
}

#[test]
fn a_generated_archive_arrives_complete_whether_units_cut_or_group_its_objects() {
    let bucket = Bucket::new();
    bucket.upload(make_archive(&["--objects", "12", "--records", "1000"]).path());
    for unit_records in [700, 5000] {
        let database = Database::new();
        let mut job = Job::replay(&bucket);
        job.receiver(json!({"unit_records": unit_records}))
            .exporter("clickhouse", database.exporter());
        job.run().exits(0).prints("read 12 objects");
        assert_eq!(
            database.seqs(),
            each_once(0..12_000),
            "units of {unit_records}"
        );
    }
}
