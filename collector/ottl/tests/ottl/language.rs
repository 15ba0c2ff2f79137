//! Literals, operators and context inference.

use freshet_ottl::{Context, infer_context};
use serde_json::json;

use crate::{attributes_after, evaluate, logs, verdicts};

fn holds(condition: &str) -> Result<bool, String> {
    let record =
        json!({"timeUnixNano": "5", "observedTimeUnixNano": "7", "body": {"stringValue": "hi"}});
    verdicts(&mut logs(json!([record])), Context::Log, condition).map(|verdicts| verdicts[0])
}

#[test]
fn literals_and_arithmetic() {
    for (expression, expected) in [
        ("nil", json!(null)),
        ("[.5, 1., 1.0e3, -2, +3]", json!([0.5, 1.0, 1000.0, -2, 3])),
        ("0x01fF", json!("0x01ff")),
        (r#""a\"\\\n\u00e9\x41é""#, json!("a\"\\\néAé")),
        (
            r#"{"a": [1, {"b": nil}], "c": flags, "c": flags + 1,}"#,
            json!({"a": [1, {"b": null}], "c": 1}),
        ),
        (
            "[SEVERITY_NUMBER_WARN2, SPAN_KIND_CLIENT, METRIC_DATA_TYPE_SUMMARY]",
            json!([14, 3, 5]),
        ),
        ("[7 / 2, -7 / 2, 7 / 2.0]", json!([3, -3, 3.5])),
        (
            "[1 + 2 * 3, (1 + 2) * 3, 8 - 2 - 1, 8 / 2 / 2, 1 - -1, -(1 + 1)]",
            json!([7, 9, 5, 2, 2, -2]),
        ),
        ("\r\n\t1\r\n", json!(1)),
    ] {
        assert_eq!(evaluate(expression), Ok(expected), "{expression}");
    }
}

#[test]
fn true_conditions() {
    for condition in [
        "1 == 1.0 and 1 < 1.5 and 2 >= 2 and 9007199254740993 > 9007199254740992",
        r#""a" < "b" and "Z" < "a" and 0x01 < 0x0100 and false < true"#,
        r#"nil == nil and nil <= nil and attributes["n"] != 5 and attributes["a"]["b"] == nil"#,
        r#""200" != 200 and [1] != [1.0] and {"a": 1, "b": [2]} == {"b": [2], "a": 1}"#,
        "true or false and false",
        "not 1 == 2",
        "not (true and false) and (1 + 1) * 2 == 4",
        "true or 1 / 0 == 1",
        "not (false and 1 / 0 == 1)",
        "time < observed_time and time + (observed_time - time) == observed_time",
        "observed_time - (observed_time - time) == time and time - time < observed_time - time",
        "IsString(body) and not IsString(flags)",
    ] {
        assert_eq!(holds(condition), Ok(true), "{condition}");
    }
}

#[test]
fn values_that_cannot_be_compared_are_neither_equal_nor_ordered() {
    for (left, right) in [
        ("nil", "1"),
        ("\"1\"", "1"),
        ("[1]", "[2]"),
        ("trace_id", "nil"),
        ("time", "5"),
    ] {
        for operator in ["==", "!=", "<", "<=", ">", ">="] {
            let condition = format!("{left} {operator} {right}");
            assert_eq!(holds(&condition), Ok(operator == "!="), "{condition}");
        }
    }
}

#[test]
fn run_time_errors_name_types_and_no_values() {
    for (condition, expected) in [
        ("1.0 / 0 == 1", "division by zero"),
        (r#"attributes["n"] + 1 == 1"#, "cannot add nil and an int"),
        ("body * 2 == 1", "cannot multiply a string and an int"),
        (r#"log.body["k"] == nil"#, "a string cannot be indexed"),
        (
            "attributes[0] == nil",
            "expected a string as a map's key but got an int",
        ),
    ] {
        assert_eq!(holds(condition), Err(expected.to_owned()));
    }
}

#[test]
fn arguments_go_by_position_or_name() {
    let after = attributes_after(&[r#"set(value = 1, target = attributes["a"])"#]);
    assert_eq!(after, Ok(json!({"a": 1})));
}

#[test]
fn the_context_is_the_deepest_that_is_needed() {
    for (text, expected) in [
        (r#"set(attributes["a"], 1)"#, None),
        (
            r#"set(resource.attributes["a"], 1)"#,
            Some(Context::Resource),
        ),
        (
            r#"set(resource.attributes["a"], instrumentation_scope.name)"#,
            Some(Context::Scope),
        ),
        (
            r#"set(resource.attributes[log.body], 1)"#,
            Some(Context::Log),
        ),
        (
            r#"set(span.name, "") where spanevent.name == """#,
            Some(Context::SpanEvent),
        ),
        (
            r#"set(metric.name, {"a": [-datapoint.count]})"#,
            Some(Context::DataPoint),
        ),
        (r#"scope.name == "" and IsRootSpan()"#, Some(Context::Span)),
        (
            r#"resource.attributes["a"] == METRIC_DATA_TYPE_SUM"#,
            Some(Context::Metric),
        ),
        (
            r#"convert_summary_sum_val_to_sum("delta", true) where metric.name == """#,
            Some(Context::DataPoint),
        ),
    ] {
        assert_eq!(infer_context(text).unwrap(), expected, "{text}");
    }
}
