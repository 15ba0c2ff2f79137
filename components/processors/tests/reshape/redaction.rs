//! What `transform` does with live records that it fails to redact.

use freshet_config::Settings;
use freshet_model::{Batch, Budget, Data, Receipt, SetAside};
use freshet_processors::TRANSFORM;
use serde_json::json;

use crate::{attributes, logs, metrics, outline, traces};

const CARD: i64 = 4_111_111_111_111_111;

fn run_live(yaml: &str, data: Data) -> (Data, Option<SetAside>) {
    let mut processor = Settings::from_yaml("transform", yaml)
        .and_then(TRANSFORM.build)
        .unwrap();
    let mut out = Vec::new();
    processor.process(
        Batch::new(data, Budget::new(1).overdraw(1), Receipt::new().0),
        &mut out,
    );
    let mut all = out[0].take_set_aside();
    let set_aside = all.pop();
    assert!(all.is_empty());
    (out[0].data().clone(), set_aside)
}

/// `@` stands for the attribute `card`.
fn one_statement(statement: &str) -> String {
    format!(
        "log_statements: ['{}']",
        statement.replace('@', r#"log.attributes["card"]"#)
    )
}

#[test]
fn only_the_record_that_keeps_its_secret_is_set_aside() {
    for statement in [
        "set(@, SHA256(@))",
        r#"set(log.attributes["id"], Concat(["v1", MD5(@)], ":"))"#,
        r#"replace_pattern(@, "\\d{12}", "")"#,
        r#"replace_match(@, "4*", "")"#,
        r#"replace_all_patterns(log.attributes, "value", "\\d{16}", "")"#,
        "set(@, Substring(@, 12, 4))",
        "set(@, Substring(@, 0, 6))",
        r#"set(@, "[Redacted]") where HasPrefix(@, "4")"#,
        r#"set(@, nil) where HasPrefix(@, "4")"#,
        r#"delete_key(log.attributes, "card") where HasPrefix(@, "4")"#,
    ] {
        let given = json!([{"card": CARD.to_string()}, {"card": CARD}, {"other": 1}]);
        let (passed, set_aside) = run_live(&one_statement(statement), logs(given));
        let set_aside = set_aside.unwrap_or_else(|| panic!("{statement}"));
        assert_eq!(
            attributes(&set_aside.data),
            json!([{"card": CARD}]),
            "{statement}"
        );
        assert_eq!(
            (passed.records(), &attributes(&passed)[1]),
            (2, &json!({"other": 1})),
            "{statement}"
        );
        assert!(
            set_aside
                .reason
                .starts_with("transform::log_statements::0: "),
            "{}",
            set_aside.reason
        );
        assert!(!set_aside.reason.contains("4111"), "{}", set_aside.reason);
    }
}

#[test]
fn a_failure_that_leaves_no_secret_sets_nothing_aside() {
    for statement in [
        "set(@, Int(@))",
        "set(@, ParseJSON(@))",
        "set(@, Substring(@, 0, 100))",
        r#"set(@, "prod") where Int(@) > 0"#,
        r#"delete_key(log.body, "password")"#,
        r#"delete_key(log.attributes, "password") where Int(@) > 0"#,
        r#"replace_all_patterns(log.body, "key", "_", ".")"#,
    ] {
        let given = logs(json!([{"card": "none"}]));
        let (passed, set_aside) = run_live(&one_statement(statement), given.clone());
        assert!(passed == given && set_aside.is_none(), "{statement}");
    }
}

#[test]
fn a_stated_mode_is_obeyed() {
    let statement = r#"'replace_all_patterns(log.attributes, "value", "\\d{16}", "x")'"#;
    for yaml in [
        format!("{{error_mode: ignore, log_statements: [{statement}]}}"),
        format!("log_statements: [{{error_mode: silent, statements: [{statement}]}}]"),
    ] {
        let (passed, set_aside) =
            run_live(&yaml, logs(json!([{"a": CARD, "b": CARD.to_string()}])));
        assert_eq!(attributes(&passed), json!([{"a": CARD, "b": "x"}]));
        assert!(set_aside.is_none());
    }
}

#[test]
fn records_are_set_aside_as_they_came_by_any_group() {
    let yaml = r#"
log_statements:
  - statements: ['set(log.attributes["seen"], true)', 'set(log.attributes["a"], MD5(log.attributes["a"]))']
  - conditions: ['Len(log.attributes["b"]) > 0', 'log.body == "3"']
    statements: ['set(log.attributes["b"], "***")']
"#;
    let (passed, set_aside) = run_live(
        yaml,
        logs(json!([{"a": 1}, {"b": "x"}, {"a": "x", "b": 2}, {"b": 3}])),
    );
    assert_eq!(
        attributes(&passed),
        json!([{"b": "***", "seen": true}, {"b": "***", "seen": true}])
    );
    assert_eq!(
        attributes(&set_aside.unwrap().data),
        json!([{"a": 1}, {"a": "x", "b": 2}])
    );
}

#[test]
fn a_resource_or_a_scope_takes_its_records_with_it() {
    for path in [r#"resource.attributes["n"]"#, r#"scope.attributes["n"]"#] {
        let yaml = format!("log_statements: ['set({path}, 1)', 'set({path}, SHA256({path}))']");
        let given = logs(json!([{}, {}]));
        let (passed, set_aside) = run_live(&yaml, given.clone());
        assert_eq!(passed, Data::Logs(Vec::new()));
        assert_eq!(set_aside.unwrap().data, given);
    }
}

#[test]
fn an_event_takes_its_span_with_it() {
    let yaml = "trace_statements: ['set(spanevent.name, SHA256(spanevent.time_unix_nano))']";
    let (passed, set_aside) = run_live(yaml, traces());
    assert_eq!(outline(&passed), ["ping"]);
    assert_eq!(outline(&set_aside.unwrap().data), ["pay retry exception"]);
}

#[test]
fn added_metrics_do_not_shift_which_points_are_set_aside() {
    let yaml = r#"
metric_statements:
  - statements: ['copy_metric(name="copy") where metric.name == "up"']
  - statements: ['set(datapoint.attributes["h"], MD5(datapoint.value_int)) where datapoint.value_int == 2']
"#;
    let mut given = metrics();
    given.append(metrics());
    let (passed, set_aside) = run_live(yaml, given.clone());
    assert_eq!(
        outline(&passed),
        ["up 1", "sent 1", "copy 1", "up 1", "sent 1", "copy 1"]
    );
    assert_eq!(
        set_aside.unwrap().data,
        given.select(|point| point % 3 == 2)
    );
}
