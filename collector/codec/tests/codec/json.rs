use freshet_model::Signal;

use crate::{LOGS, METRICS, TRACES, as_json, assert_refused, decode, log_with, one};

pub fn metric_with(members: &str) -> String {
    format!(
        r#"{{"resourceMetrics":[{{"resource":{{}},"scopeMetrics":[{{"scope":{{}},"metrics":[{{{members}}}]}}]}}]}}"#
    )
}

#[test]
fn gos_own_form_is_written_back_unchanged() {
    let histogram = metric_with(concat!(
        r#""name":"h","histogram":{"dataPoints":[{"count":"3","sum":0,"bucketCounts":["0","3"],"#,
        r#""explicitBounds":[1,0.25,1e+21,1e-7,100000000000000000000],"min":"-Infinity","max":"NaN"}],"#,
        r#""aggregationTemporality":1}"#,
    ));
    let values = log_with(concat!(
        r#""body":{},"attributes":[{"value":{"arrayValue":{}}},{"key":"a","value":{"kvlistValue":{}}},"#,
        r#"{"key":"a","value":{"intValue":"0"}},{"key":"<é>\n\u0001\"\\","value":{"bytesValue":""}}]"#,
    ));
    for json in [LOGS, TRACES, METRICS, &histogram, &values] {
        assert_eq!(as_json(&one(json)), json);
    }
}

#[test]
fn other_spellings_of_a_value_are_read() {
    for (given, canonical) in [
        (
            r#""intValue":-9223372036854775808"#,
            r#""intValue":"-9223372036854775808""#,
        ),
        (
            r#""intValue":9007199254740993"#,
            r#""intValue":"9007199254740993""#,
        ),
        (r#""doubleValue":"1.50""#, r#""doubleValue":1.5"#),
        (r#""doubleValue":1E3"#, r#""doubleValue":1000"#),
        (r#""doubleValue":"inf""#, r#""doubleValue":"Infinity""#),
        (r#""bytesValue":"-_8""#, r#""bytesValue":"+/8=""#),
        (r#""bytesValue":"+\/8=""#, r#""bytesValue":"+/8=""#),
        (r#""stringValue":null"#, r#""stringValue":"""#),
        (r#""intValue":null"#, ""),
        (r#""intValue":"1","stringValue":null"#, r#""intValue":"1""#),
        (
            r#""intValue":"1","boolValue":false"#,
            r#""boolValue":false"#,
        ),
        (r#""array_value":{"values":null}"#, r#""arrayValue":{}"#),
        (
            r#""\u0073tringValue":"\ud83d\ude00\u00E9\b\f""#,
            r#""stringValue":"😀é\u0008\u000c""#,
        ),
        (
            r#""stringValue":"\ud83d \ude00\ud83d\u0041""#,
            "\"stringValue\":\"\u{fffd} \u{fffd}\u{fffd}A\"",
        ),
    ] {
        let body = |value| log_with(&format!(r#""body":{{{value}}}"#));
        assert_eq!(as_json(&one(body(given))), body(canonical), "{given}");
    }
}

#[test]
fn other_spellings_of_a_record_are_read() {
    let ids =
        r#""body":{},"traceId":"5b8efff798038103d269b633813fc60c","spanId":"eee19b7ec3c1b174""#;
    for (given, canonical) in [
        (
            r#""time_unix_nano":18446744073709551615"#,
            r#""timeUnixNano":"18446744073709551615","body":{}"#,
        ),
        (
            r#""severityNumber":"SEVERITY_NUMBER_INFO2""#,
            r#""severityNumber":10,"body":{}"#,
        ),
        (
            r#""severityNumber":99,"flags":"1","flags":2"#,
            r#""severityNumber":99,"body":{},"flags":2"#,
        ),
        (
            r#""traceId":"5B8EFFF798038103D269B633813FC60C","spanId":"EEE19B7EC3C1B174""#,
            ids,
        ),
        (
            r#""traceId":"W47/95gDgQPSabYzgT/GDA==","spanId":"7uGbfsPBsXQ=""#,
            ids,
        ),
        (
            r#""traceId":"","spanId":"0000000000000000""#,
            r#""body":{}"#,
        ),
        (
            r#""timeUnixNano":null,"severityNumber":null,"body":null,"attributes":null,"spanId":null"#,
            r#""body":{}"#,
        ),
        (
            r#""later":{"a":[1.5e3,true,null,"}"]},"eventName":"e""#,
            r#""body":{},"eventName":"e""#,
        ),
        (
            r#""attributes":[{"key":"a"}],"attributes":[{"key":"b"}]"#,
            r#""body":{},"attributes":[{"key":"a","value":{}},{"key":"b","value":{}}]"#,
        ),
    ] {
        assert_eq!(
            as_json(&one(log_with(given))),
            log_with(canonical),
            "{given}"
        );
    }
}

#[test]
fn enumerations_are_read_by_name() {
    let sum = |temporality| {
        metric_with(&format!(
            r#""sum":{{"aggregationTemporality":{temporality}}}"#
        ))
    };
    assert_eq!(
        one(sum(r#""AGGREGATION_TEMPORALITY_CUMULATIVE""#)),
        one(sum("2"))
    );
    let span = |members| TRACES.replace(r#""status":{}"#, members);
    assert_eq!(
        one(span(
            r#""kind":"SPAN_KIND_CLIENT","status":{"code":"STATUS_CODE_ERROR"}"#
        )),
        one(span(r#""kind":3,"status":{"code":2}"#))
    );
}

#[test]
fn old_names_are_read() {
    for json in [LOGS, TRACES, METRICS] {
        assert_eq!(
            one(json.replace("scope", "instrumentationLibrary")),
            one(json)
        );
    }
    assert_eq!(
        one(LOGS.replace("scopeLogs", "deprecated_scope_logs")),
        one(LOGS)
    );
    let both = LOGS.replace(
        r#""scopeLogs""#,
        r#""instrumentationLibraryLogs":[{"logs":[{}]}],"scopeLogs""#,
    );
    assert_eq!(one(both), one(LOGS));
    assert_refused(
        metric_with(r#""intSum":{"dataPoints":[{}]}"#),
        None,
        "removed before OTLP 1.0",
    );
}

#[test]
fn invalid_utf8_is_replaced_and_offsets_stay_true() {
    let spoil = |json: &str| {
        json.bytes()
            .map(|byte| if byte == b'h' { 0xE2 } else { byte })
            .collect::<Vec<_>>()
    };
    assert_eq!(one(spoil(LOGS)), one(LOGS.replace('h', "\u{fffd}")));
    assert_refused(
        spoil(&format!("{LOGS}x")),
        None,
        &format!("at byte {} ", LOGS.len()),
    );
}

#[test]
fn bad_values_are_refused() {
    for (members, cause) in [
        (r#""timeUnixNano":1.0"#, "unsigned 64-bit integer"),
        (r#""timeUnixNano":"-1""#, "unsigned 64-bit integer"),
        (r#""timeUnixNano":"""#, "unsigned 64-bit integer"),
        (
            r#""timeUnixNano":"18446744073709551616""#,
            "unsigned 64-bit integer",
        ),
        (
            r#""flags":4294967296,"eventName":"long enough for the fast path""#,
            "unsigned 32-bit integer",
        ),
        (r#""severityNumber":"LOUD""#, "SEVERITY_NUMBER_INFO"),
        (r#""traceId":"eee19b7ec3c1b174""#, "32 hex digits"),
        (r#""traceId":"5b8efff798038103d269b6""#, "32 hex digits"),
        (r#""spanId":"eee19b7ec3c1b17g""#, "16 hex digits"),
        (r#""body":"text""#, "expected an object"),
        (r#""body":{"boolValue":"true"}"#, "true or false"),
        (r#""body":{"bytesValue":"?"}"#, "base64"),
        (r#""body":{"stringValue":"\x"}"#, "an escape"),
        (r#""body":{},"#, "expected a string"),
    ] {
        assert_refused(log_with(members), None, cause);
    }
}

#[test]
fn an_error_gives_the_document_line_byte_and_field() {
    let input = format!("{LOGS}\n\n{}", log_with(r#"},{"flags":true"#));
    let place = format!(
        "at byte {} (line 3, JSON document 2)",
        input.find("true").unwrap()
    );
    assert_refused(
        &input,
        None,
        &format!("{place}, in resourceLogs[0].scopeLogs[0].logRecords[1].flags"),
    );
}

#[test]
fn json_that_is_not_otlp_is_refused_but_an_empty_request_is_not() {
    assert_refused(
        r#"{"message":"hi"}"#,
        Some(Signal::Logs),
        r#"not OTLP: found an object with the key "message""#,
    );
    assert_refused(format!("{LOGS}\n{{\"date\":1}}"), None, "line 2");
    assert_refused(format!("[{LOGS}]"), None, "expected an object");
    for empty in [
        "{}",
        " { }\r\n{}",
        r#"{"resourceLogs":[],"later":1}"#,
        r#"{"resourceSpans":null}"#,
    ] {
        assert_eq!(decode(empty, None), []);
    }
}
