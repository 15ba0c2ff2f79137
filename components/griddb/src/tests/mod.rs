mod script;
mod settings;

use std::sync::Arc;

use freshet_model::{Cell, Data, JobId, Origin, Rows, Shape, Signal, Token};
use freshet_runtime::{Replay, Report, Usage};
use jiff::Timestamp;
use serde_json::{Value, json};

use self::script::{Script, info, logs, otlp};

fn series() -> Value {
    info(
        "TIME_SERIES",
        true,
        "at TIMESTAMP, Author STRING, n INTEGER",
    )
}

fn rejected(report: &Report) -> Vec<usize> {
    report
        .rejected
        .iter()
        .map(|rejection| rejection.record)
        .collect()
}

/// Records from Fluentd, whose time needs no column.
fn events(mut records: Value) -> Data {
    for fields in records.as_array_mut().unwrap() {
        fields
            .as_array_mut()
            .unwrap()
            .extend([json!("fluent.tag"), json!("t")]);
    }
    logs(records)
}

fn metrics(metrics: Value) -> Data {
    otlp(&json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]}))
}

#[tokio::test]
async fn records_with_different_fields_share_a_request_in_order() {
    let script = Script::start("container: c", series()).await;
    let data = logs(json!([
        ["n", "10", "AUTHOR", "a", "at", "2018-09-20T14:08:21.5+02:00", "fluent.tag", "t"],
        ["author", "b", "extra", 1],
        ["other", 1, "_", "text"],
        ["n", 3_000_000_000_u64],
        ["_", {"kvlistValue": {"values": [{"key": "n", "value": {"intValue": 7}}]}}],
    ]));
    // Two have no row. Of the other two, a field or the time's last digits have no place.
    let report = script.send(&data, None).await;
    assert_eq!(
        (rejected(&report), report.stored_in_part.len()),
        (vec![2, 3, 1, 4], 2)
    );
    let body = r#"[["2018-09-20T12:08:21.500Z","a",10],["2018-09-20T05:08:19.123Z","b",null],["2018-09-20T05:08:19.123Z",null,7]]"#;
    assert_eq!(script.bodies(), [body]);
    script.send(&logs(json!([["n", 1]])), None).await;
    assert_eq!(
        script.summary(),
        [
            "Rows that overwrote another with the same key in GridDB: 2",
            "c",
            "Values left out for want of a column in GridDB: 1",
            "\"extra\" in c"
        ]
    );
}

#[tokio::test]
async fn a_time_alone_is_not_a_match() {
    let script = Script::start(
        "container: c",
        info(
            "TIME_SERIES",
            true,
            "time TIMESTAMP, tag STRING, message STRING",
        ),
    )
    .await;
    let report = script
        .send(
            &logs(json!([
                ["col2", "a", "fluent.tag", "t"],
                ["_", "hello", "fluent.tag", "t"]
            ])),
            None,
        )
        .await;
    assert_eq!(rejected(&report), [0]);
    assert_eq!(
        script.bodies(),
        [r#"[["2018-09-20T05:08:19.123Z","t","hello"]]"#]
    );
}

#[tokio::test]
async fn values_take_the_form_of_their_columns() {
    let columns = "a TIMESTAMP, b TIMESTAMP MICROSECOND, c TIMESTAMP NANOSECOND, d FLOAT, e BOOL, f BLOB, g TIMESTAMP_ARRAY, h DOUBLE";
    let mapping = r#"a: log.time, b: log.time, c: log.time, d: '"9.813"', e: '1', f: log.body, g: '["2020-01-02"]', h: '0'"#;
    let script = Script::start(
        &format!("container: c, columns: {{{mapping}}}"),
        info("COLLECTION", false, columns),
    )
    .await;
    script.send(&logs(json!([["_", "hi"]])), None).await;
    let times = r#""2018-09-20T05:08:19.123Z","2018-09-20T05:08:19.123456Z","2018-09-20T05:08:19.123456789Z""#;
    assert_eq!(
        script.bodies(),
        [format!(
            r#"[[{times},9.813,true,"aGk=",["2020-01-02T00:00:00.000Z"],0.0]]"#
        )]
    );
}

#[tokio::test]
async fn what_griddb_cannot_hold_is_rejected() {
    let script = Script::start(
        "container: c",
        info("COLLECTION", false, "s STRING, d DOUBLE, a LONG_ARRAY"),
    )
    .await;
    let array = |length| json!({"arrayValue": {"values": vec![json!({"intValue": 1}); length]}});
    let data = events(json!([
        ["s", "x".repeat(31_744), "d", {"doubleValue": "NaN"}, "a", array(4000)],
        ["s", "x".repeat(31_745)],
        ["s", "a\0b"],
        ["d", {"doubleValue": "Infinity"}],
        ["a", array(4001)],
    ]));
    assert_eq!(rejected(&script.send(&data, None).await), [1, 2, 3, 4]);
    assert_eq!(script.rows()[0]["d"], "NaN");
}

#[tokio::test]
async fn by_position_the_body_returns_to_its_place() {
    let script = Script::start("container: c, field_order: position", series()).await;
    let data = logs(json!([
        [
            "fluent.tag",
            "t",
            "x",
            1,
            "z",
            "2",
            "_",
            "text",
            "fluent.body",
            "1:message"
        ],
        ["fluent.tag", "t", "x", 1, "z", "2", "_", "3"],
        ["x", 1, "y", "a"],
    ]));
    let report = script.send(&data, None).await;
    assert_eq!(rejected(&report), [1, 2]);
    assert!(report.rejected[0].reason.contains("keep_field_order"));
    assert_eq!(
        script.bodies(),
        [r#"[["1970-01-01T00:00:01.000Z","text",2]]"#]
    );
}

#[tokio::test]
async fn a_generated_name_is_one_segment_or_is_rejected() {
    let script = Script::start("container: '%{tag}'", info("COLLECTION", false, "n LONG")).await;
    let tags = [
        "..", "a/b", "a?x", "a%2Fb", "é", "", "rows", "a.b", "a_b", "A_B",
    ];
    let data = logs(
        tags.iter()
            .map(|tag| json!(["fluent.tag", tag, "n", 1]))
            .collect(),
    );
    assert_eq!(
        script.exporter.any_lanes(&data).unwrap()[5..],
        ["", "rows", "a.b", "a_b", "a_b"].map(Arc::from)
    );
    assert_eq!(
        rejected(&script.send(&data, None).await),
        [0, 1, 2, 3, 4, 5]
    );
    let paths = Vec::from_iter(
        script
            .state
            .lock()
            .unwrap()
            .puts
            .iter()
            .map(|(path, _)| path.clone()),
    );
    assert_eq!(
        paths,
        [
            "containers/rows/rows",
            "containers/a.b/rows",
            "containers/a_b/rows"
        ]
    );
    assert_eq!(
        script.summary(),
        [
            "Names that share a container, because GridDB ignores case: 1",
            "a_b = A_B"
        ]
    );
}

#[tokio::test]
async fn rows_name_their_container_and_columns() {
    let script = Script::start("", info("COLLECTION", false, "a LONG, b LONG")).await;
    let groups = ["b", "a", "nowhere"].map(|column| {
        let mut rows = Rows::new(Shape::new("t".parse().unwrap(), vec![column.to_owned()]).into());
        rows.push([Cell::Int(1)]).unwrap();
        rows
    });
    assert_eq!(
        rejected(&script.send(&Data::Rows(groups.into()), None).await),
        [2]
    );
    assert_eq!(script.bodies(), ["[[null,1],[1,null]]"]);
}

#[tokio::test]
async fn a_replayed_record_keeps_its_key_and_no_other_has_it() {
    let script = Script::start("container: c, create_container: true", Value::Null).await;
    let data = logs(json!([
        ["time", "soon", "freshet_id", "x", "_", "a"],
        ["time", "soon", "freshet_id", "x", "_", "a"]
    ]));
    let origin = |unit| Some(Origin::new(JobId::nil(), unit, Token::default()));
    for origin in [origin(1), origin(1), origin(2), None, None] {
        script.send(&data, origin.as_ref()).await;
    }
    let rows = script.rows();
    assert_eq!(rows[..2], rows[2..4]);
    assert_eq!(
        std::collections::HashSet::<_>::from_iter(rows.iter().map(|row| &row["freshet_id"])).len(),
        8
    );
    assert_eq!(rows[0]["time"], "2018-09-20T05:08:19.123456789Z");
    assert_eq!(rows[0]["attributes"], r#"{"time":"soon","freshet_id":"x"}"#);
    assert_eq!(rows[0]["body"], "a");
    assert!(script.summary().is_empty());

    let mut usage = Usage::default();
    usage.signals = vec![Signal::Metrics];
    assert!(
        script
            .exporter
            .open_any(&usage)
            .await
            .err()
            .unwrap()
            .to_string()
            .contains("for each signal")
    );
}

#[tokio::test]
async fn the_default_layouts_keep_points_and_spans() {
    let script = Script::start("container: c, create_container: true", Value::Null).await;
    let data = metrics(json!([
        {"name": "g", "gauge": {"dataPoints": [{"asDouble": "Infinity"}, {"asInt": "9007199254740993"}]}},
        {"name": "h", "histogram": {"dataPoints": [{"count": 3, "sum": 1.5, "bucketCounts": [1, 2], "explicitBounds": [0.5]}]}},
        {"name": "s", "summary": {"dataPoints": [{"count": "18446744073709551615"}]}},
    ]));
    assert_eq!(rejected(&script.send(&data, None).await), [3]);
    let rows = script.rows();
    assert_eq!(
        (&rows[0]["value"], &rows[0]["details"]),
        (&Value::Null, &json!(r#"{"value":"Infinity"}"#))
    );
    assert_eq!(rows[1]["int_value"], 9_007_199_254_740_993_i64);
    assert_eq!(
        (&rows[2]["metric_type"], &rows[2]["sum"]),
        (&json!("histogram"), &json!(1.5))
    );
    assert_eq!(
        rows[2]["details"],
        r#"{"explicit_bounds":[0.5],"bucket_counts":[1,2]}"#
    );

    let script = Script::start("container: c, create_container: true", Value::Null).await;
    let span = json!({"name": "get", "kind": 2, "spanId": "00000000000000ff", "startTimeUnixNano": 5, "endTimeUnixNano": 12, "events": [{"name": "e"}]});
    script
        .send(
            &otlp(&json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})),
            None,
        )
        .await;
    let row = &script.rows()[0];
    let found = Value::from_iter(
        ["name", "kind", "span_id", "duration", "events"].map(|column| row[column].clone()),
    );
    assert_eq!(
        found,
        json!(["get", "Server", "00000000000000ff", 7, r#"[{"name":"e"}]"#])
    );
}

#[tokio::test]
async fn a_missing_container_rejects_live_rows_and_keeps_telemetry() {
    let script = Script::start("container: c", Value::Null).await;
    let mut rows = Rows::new(Shape::new("c".parse().unwrap(), vec!["n".to_owned()]).into());
    rows.push([Cell::Int(1)]).unwrap();
    assert_eq!(
        rejected(&script.send(&Data::Rows(vec![rows]), None).await),
        [0]
    );

    let mut request = script.begin(&events(json!([["n", 1]]))).await;
    assert!(
        request
            .run()
            .await
            .unwrap_err()
            .to_string()
            .contains("Container not existed")
    );
    script.state.lock().unwrap().info = info("COLLECTION", false, "n LONG");
    request.run().await.unwrap();
    assert!(request.into_report().rejected.is_empty());
    assert_eq!(script.bodies(), ["[[1]]"]);
}

#[tokio::test]
async fn declared_columns_are_not_looked_up() {
    let schema =
        "schema: {key_columns: 2, columns: [{name: a, type: long}, {name: b, type: STRING}]}";
    let script = Script::start(&format!("container: c, {schema}"), json!("unreadable")).await;
    let data = events(json!([
        ["a", 1, "b", 1],
        ["a", 1, "b", 2],
        ["a", 1, "b", 2],
        ["a", 1]
    ]));
    assert_eq!(rejected(&script.send(&data, None).await), [3]);
    assert_eq!(
        script.summary(),
        [
            "Rows that overwrote another with the same key in GridDB: 1",
            "c"
        ]
    );
}

#[tokio::test]
async fn a_refused_request_is_halved() {
    let script = Script::start("container: c", info("COLLECTION", false, "n LONG")).await;
    script.state.lock().unwrap().refusals = vec![(400, "Too many rows data"); 2];
    assert_eq!(
        rejected(
            &script
                .send(&events(json!([["n", 1], ["n", 2]])), None)
                .await
        ),
        [0]
    );
    assert_eq!(script.bodies(), ["[[1],[2]]", "[[1]]", "[[2]]"]);
}

#[tokio::test]
async fn rows_are_encoded_anew_for_a_changed_container() {
    let script = Script::start("container: c", info("COLLECTION", false, "n LONG")).await;
    let data = events(json!([["n", 1]]));
    script.send(&data, None).await;
    script.state.lock().unwrap().info = info("COLLECTION", false, "n BOOL");
    script.state.lock().unwrap().refusals =
        vec![(400, "The specified data cannot be converted to BOOL type.")];
    assert!(script.send(&data, None).await.rejected.is_empty());
    assert_eq!(script.bodies(), ["[[1]]", "[[1]]", "[[true]]"]);
}

#[tokio::test]
async fn other_failures_keep_the_rows() {
    for (refusal, rowkey, retryable, maybe_twice) in [
        ((500, "timed out"), false, true, 1),
        ((500, "timed out"), true, true, 0),
        ((200, "no count"), false, true, 1),
        ((429, "slow down"), false, true, 0),
        ((401, "who?"), false, false, 0),
        ((403, "no"), false, false, 0),
        ((400, "Cluster not found in repository"), false, false, 0),
    ] {
        let script = Script::start("container: c", info("COLLECTION", rowkey, "n LONG")).await;
        script.state.lock().unwrap().refusals = vec![refusal];
        let mut request = script.begin(&logs(json!([["n", 1]]))).await;
        let error = request.run().await.unwrap_err();
        assert_eq!(error.may_pass(), retryable, "{refusal:?}");
        request.run().await.unwrap();
        assert_eq!(
            request.into_report().maybe_twice,
            maybe_twice,
            "{refusal:?}"
        );
        assert_eq!(script.bodies(), ["[[1]]", "[[1]]"]);
    }
}

#[tokio::test]
async fn an_archive_is_not_deleted_for_rows_that_can_be_overwritten() {
    let mut usage = Usage::default();
    let mut replay = Replay::new(Timestamp::MIN..Timestamp::MAX);
    replay.deletes_source = true;
    usage.signals = vec![Signal::Logs];
    usage.replays = vec![replay];
    let error = Script::start("container: c", series())
        .await
        .exporter
        .open_any(&usage)
        .await
        .err()
        .unwrap();
    assert!(error.to_string().contains("delete_on_read"), "{error}");
    Script::start("container: c, create_container: true", Value::Null)
        .await
        .exporter
        .open_any(&usage)
        .await
        .unwrap();
}
