use freshet_model::Outcome;
use freshet_processors::TRANSFORM;
use serde_json::json;

use crate::{assert_refused, attributes, logs, metrics, outline, resource, run, traces};

#[test]
fn each_signal_gets_its_own_statements() {
    let yaml = r#"
log_statements: ['set(log.attributes["from"], resource.attributes["service.name"]) where log.body == "1"']
trace_statements: ['set(spanevent.name, span.name)']
metric_statements: ['set(datapoint.attributes["n"], datapoint.value_int * 10)']
"#;
    let edited = run(TRANSFORM, yaml, logs(json!([{}, {}])));
    assert_eq!(attributes(edited.data()), json!([{}, {"from": "shop"}]));
    assert_eq!(
        (edited.settlement.outcome, edited.settlement.dropped),
        (Outcome::Delivered, false)
    );
    assert_eq!(
        outline(run(TRANSFORM, yaml, traces()).data()),
        ["ping", "pay pay pay"]
    );
    assert_eq!(
        attributes(run(TRANSFORM, yaml, metrics()).data()),
        json!([{"n": 10}, {"n": 10}, {"n": 20}])
    );
}

#[test]
fn the_innermost_context_of_a_group_decides_how_often_it_runs() {
    let count = r#"'set(resource.attributes["n"], resource.attributes["n"] + 1)'"#;
    for (rest, times) in [
        ("", 1),
        (", conditions: ['log.body != nil']", 3),
        (", context: log", 3),
    ] {
        let start = r#"{statements: ['set(resource.attributes["n"], 0)']}"#;
        let yaml = format!("log_statements: [{start}, {{statements: [{count}]{rest}}}]");
        assert_eq!(
            resource(run(TRANSFORM, &yaml, logs(json!([{}, {}, {}]))).data())["n"],
            times,
            "{rest}"
        );
    }
}

#[test]
fn any_condition_admits_an_item_and_the_cache_is_fresh_for_each_item_and_group() {
    let yaml = r#"
log_statements:
  - context: log
    conditions: ['body == "0"', 'body == "2"']
    statements:
      - set(attributes["stale"], true) where cache["x"] != nil
      - set(cache["x"], body)
      - set(body, "no longer admitted")
      - set(attributes["x"], cache["x"])
  - statements: ['set(log.attributes["stale"], true) where log.cache["x"] != nil']
"#;
    let edited = run(TRANSFORM, yaml, logs(json!([{}, {}, {}])));
    assert_eq!(
        attributes(edited.data()),
        json!([{"x": "0"}, {}, {"x": "2"}])
    );
}

#[test]
fn a_failing_statement_is_skipped_or_rejects_the_batch() {
    let statements = r#"statements: ['set(log.attributes["n"], log.attributes["n"] + 1)', 'set(log.attributes["seen"], true)']"#;
    let with = |outer: &str, inner: &str| {
        let yaml = format!("{{{outer} log_statements: [{{{inner} {statements}}}]}}");
        run(TRANSFORM, &yaml, logs(json!([{"n": "secret"}, {"n": 1}])))
    };
    let silent = "error_mode: silent,";
    let propagate = "error_mode: propagate,";
    for skipped in [with("", ""), with(silent, ""), with(propagate, silent)] {
        assert_eq!(
            attributes(skipped.data()),
            json!([{"n": "secret", "seen": true}, {"n": 2, "seen": true}])
        );
    }
    for rejected in [with(propagate, ""), with(silent, propagate)] {
        assert!(rejected.passed_on.is_none());
        assert_eq!(rejected.settlement.outcome, Outcome::Rejected);
        let reason = rejected.settlement.reason;
        assert!(
            reason.starts_with("transform::log_statements::0::statements::0: "),
            "{reason}"
        );
        assert!(!reason.contains("secret"), "{reason}");
    }
}

#[test]
fn removing_events_is_noted() {
    let edited = run(
        TRANSFORM,
        "trace_statements: ['set(span.events, nil)']",
        traces(),
    );
    assert_eq!(outline(edited.data()), ["ping", "pay"]);
    assert!(edited.settlement.dropped);
}

#[test]
fn mistakes_name_their_place() {
    let cases = [
        (
            "log_statements: ['set(log.body, 1)', 'set(log.bdy, 1)']",
            "log_statements::1: unknown path log.bdy; did you mean log.body?\n  set(log.bdy, 1)\n      ^^^^^^^",
        ),
        (
            "log_statements: ['set(lg.body, 1)']",
            "log_statements::0: unknown path lg.body",
        ),
        (
            "log_statements: ['set(attributes, resource.attributes)']",
            "log_statements::0: cannot infer the context; give this",
        ),
        (
            "log_statements: ['set(body, 1)']",
            "log_statements::0: cannot infer the context",
        ),
        (
            "log_statements: ['set(span.name, 1)']",
            "log_statements::0: logs have no span context",
        ),
        (
            "log_statements: [{context: span}]",
            "log_statements::0::context: logs have no span context",
        ),
        (
            "metric_statements: [{context: exemplar}]",
            "metric_statements::0::context: unsupported context",
        ),
        (
            "log_statements: [{conditions: ['log.body'], statements: ['set(log.body, 1)']}]",
            "log_statements::0::conditions::0: expected a condition",
        ),
        (
            "log_statements: [{statement: []}]",
            "log_statements::0::statement: unknown key; did you mean",
        ),
        (
            "log_statements: ['set(log.body, 1)', {statements: []}]",
            "log_statements::1: flat entries and groups",
        ),
        (
            "log_statements:\n- set(log.body, \"a: b\")",
            "log_statements::0: YAML reads this as a map",
        ),
        (
            "log_statements:\n-\n",
            "log_statements::0: the entry is empty",
        ),
        (
            "log_statements: 'set(log.body, 1)'",
            "log_statements: expected a list",
        ),
        (
            "log_statements: [{shared_cache: true}]",
            "log_statements::0::shared_cache: not supported",
        ),
        (
            "log_statement: []",
            "log_statement: unknown key; did you mean `log_statements`?",
        ),
        ("error_mode: ignored", "error_mode: unknown value"),
        ("flatten_data: true", "flatten_data: not supported"),
    ];
    assert_refused(TRANSFORM, &cases);
}
