use freshet_model::Outcome;
use freshet_processors::FILTER;
use serde_json::json;

use crate::{assert_refused, attributes, logs, metrics, outline, run, traces};

#[test]
fn every_form_drops_what_any_condition_is_true_of() {
    for yaml in [
        r#"log_conditions: ['log.body == "0"', 'log.attributes["n"] > 2']"#,
        r#"log_conditions: [{context: log, conditions: ['body == "0"']}, {conditions: ['log.attributes["n"] > 2']}]"#,
        r#"logs: {log_record: ['body == "0"', 'log.attributes["n"] > 2']}"#,
    ] {
        let filtered = run(FILTER, yaml, logs(json!([{"n": 1}, {"n": 2}, {"n": 3}])));
        assert_eq!(attributes(filtered.data()), json!([{"n": 2}]), "{yaml}");
        assert_eq!(filtered.settlement.dropped_records.first(), Some(&0));
        let untouched = run(FILTER, yaml, traces());
        assert_eq!(
            (untouched.data(), untouched.settlement.dropped_records.len()),
            (&traces(), 0)
        );
    }
}

#[test]
fn a_span_outlives_its_events_but_a_metric_not_its_points() {
    let yaml = "{traces: {spanevent: ['true']}, metrics: {datapoint: ['value_int == 1']}}";
    let filtered = run(FILTER, yaml, traces());
    assert_eq!(outline(filtered.data()), ["ping", "pay"]);
    assert!(!filtered.settlement.dropped_records.is_empty());
    assert_eq!(outline(run(FILTER, yaml, metrics()).data()), ["sent 1"]);
}

#[test]
fn outer_contexts_go_first_and_an_emptied_batch_is_passed_on() {
    let yaml = r#"
error_mode: propagate
log_conditions: ['log.body + 1 == 2', 'resource.attributes["service.name"] == "shop"']
"#;
    let filtered = run(FILTER, yaml, logs(json!([{}])));
    assert_eq!(filtered.data().records(), 0);
    assert_eq!(
        (
            filtered.settlement.outcome,
            filtered.settlement.dropped_records
        ),
        (Outcome::Delivered, vec![0])
    );
}

#[test]
fn a_failing_condition_is_false_or_rejects_the_batch() {
    let with = |mode| {
        let yaml = format!(
            r#"{{error_mode: {mode}, logs: {{log_record: ['body + 1 == 2', 'body == "1"']}}}}"#
        );
        run(FILTER, &yaml, logs(json!([{"n": 0}, {"n": 1}])))
    };
    assert_eq!(attributes(with("ignore").data()), json!([{"n": 0}]));
    let rejected = with("propagate").settlement;
    assert_eq!(rejected.outcome, Outcome::Rejected);
    assert!(
        rejected.reason.starts_with("filter::logs::log_record::0: "),
        "{rejected:?}"
    );
}

#[test]
fn verdicts_are_in_the_token_only_when_they_may_vary() {
    let token = |condition: &str, records| {
        run(
            FILTER,
            &format!("log_conditions: ['{condition}']"),
            logs(records),
        )
        .passed_on
        .unwrap()
        .1
    };
    let first = json!([{"n": 1}, {"n": 2}]);
    let second = json!([{"n": 2}, {"n": 1}]);
    let steady = r#"log.attributes["n"] == 1"#;
    assert_eq!(token(steady, first.clone()), token(steady, second.clone()));
    let varying = format!("{steady} and log.time < Now()");
    assert_eq!(
        token(&varying, first.clone()),
        token(&varying, first.clone())
    );
    assert_ne!(token(&varying, first), token(&varying, second));
}

#[test]
fn mistakes_name_their_place() {
    let cases = [
        (
            "logs: {log_record: ['true', 'bdy == 1']}",
            "logs::log_record::1: unknown path bdy",
        ),
        (
            "logs: {log_records: ['true']}",
            "logs::log_records: unknown key; did you mean `log_record`?",
        ),
        (
            "log_conditions: ['body == 1']",
            "log_conditions::0: cannot infer the context",
        ),
        (
            "trace_conditions: [{conditions: ['log.body == 1']}]",
            "trace_conditions::0::conditions::0: traces have no",
        ),
        (
            "{logs: {resource: ['true']}, log_conditions: []}",
            "logs::resource: cannot be used together",
        ),
        (
            "metrics: {include: {match_type: expr, expressions: [a]}}",
            "metrics::include",
        ),
        (
            "log_conditions: [{statements: []}]",
            "log_conditions::0::statements: a filter has only",
        ),
        (
            "spans: {exclude: {services: [shop]}}",
            "spans::exclude::match_type: required",
        ),
    ];
    assert_refused(FILTER, &cases);
}
