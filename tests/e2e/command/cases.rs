//! `freshet test`.

use serde_json::json;

use crate::support::job::Job;
use crate::support::process::Output;

fn test(cases: &str) -> Output {
    let mut job = Job::replay(std::path::Path::new("no-such-archive"));
    let transform = json!({
        "log_statements": [r#"delete_key(log.attributes, "password")"#],
        "metric_statements": ["scale_metric(2.0)"],
        "trace_statements": [r#"set(span.name, resource.attributes["service.name"])"#],
    });
    job.processor("transform", transform)
        .write("cases.yaml", cases);
    job.run_with(&["test", "--config", "config.yaml", "cases.yaml"])
}

#[test]
fn cases_of_each_signal_pass() {
    let cases = "\u{feff}pipeline: logs
cases:
  - name: a log
    input: [{body: {a: [1, 1.5, null]}, time: '2024-03-01T14:00:00+01:00', attributes: {password: x}}]
    expect: [{body: {a: [1, 1.5, null]}, time: 2024-03-01T13:00:00Z, attributes: {}}]
  - name: a point
    pipeline: metrics
    input: [{metric: {name: m, type: sum, is_monotonic: true}, value: 1.5}]
    expect: [{metric: {name: m, type: sum, is_monotonic: true}, value: 3.0}]
  - name: a span
    pipeline: traces
    input: [{name: x, kind: SPAN_KIND_SERVER, resource: {service.name: auth}}]
    expect: [{name: auth, kind: 2}]";
    test(cases).exits(0).prints("3 passed, 0 failed");
}

#[test]
fn a_failure_shows_what_differs() {
    let cases =
        "{pipeline: logs, cases: [{name: wrong, input: [{attributes: {n: 1, password: x}}, {body: extra}],
        expect: [{attributes: {n: 1.0, password: x}}]}]}";
    let output = test(cases);
    output
        .exits(3)
        .prints("FAIL wrong")
        .prints(r#"- record 1, attributes["password"]: "x""#);
    output
        .prints(r#"+ record 1, attributes["n"]: 1"#)
        .prints(r#"+ record 2: {"body":"extra""#);
}

#[test]
fn a_misspelt_field_is_an_error_and_no_pass() {
    let cases = "{pipeline: logs, cases: [{name: typo, input: [{body: a}], expect: [{bdoy: b}]}]}";
    test(cases)
        .exits(1)
        .says(r#"case "typo": expect: record 1: unknown field "bdoy""#);
}

#[test]
fn a_value_that_would_arrive_as_another_is_an_error() {
    for (record, why) in [
        (
            "{body: .nan}",
            "cases[0].input[0].body: a number must be finite",
        ),
        (
            "{attributes: {id: 18446744073709551615}}",
            "too large for an int",
        ),
        ("{span_id: 1234567890123456}", "put it in quotes"),
        ("{time: '1969-12-31T23:59:59Z'}", "from 1970"),
    ] {
        test(&format!(
            "{{pipeline: logs, cases: [{{name: a, input: [{record}], expect: []}}]}}"
        ))
        .exits(1)
        .says(why);
    }
}
