use freshet_model::{Data, Outcome};
use freshet_processors::{ATTRIBUTES, RESOURCE};
use serde_json::{Value, json};

use crate::{assert_refused, attributes, logs, metrics, resource, run, traces};

fn after(action: &str, given: Value) -> Value {
    attributes(run(ATTRIBUTES, &format!("actions: [{{{action}}}]"), logs(given)).data())
}

#[test]
fn insert_update_and_upsert_differ_in_whether_the_key_may_exist() {
    let put = |verb| {
        after(
            &format!("action: {verb}, key: k, value: 2"),
            json!([{}, {"k": 1}]),
        )
    };
    assert_eq!(put("insert"), json!([{"k": 2}, {"k": 1}]));
    assert_eq!(put("update"), json!([{}, {"k": 2}]));
    assert_eq!(put("UPSERT"), json!([{"k": 2}, {"k": 2}]));
}

#[test]
fn a_value_keeps_its_type_and_may_come_from_another_attribute() {
    let put = |source| {
        after(
            &format!("action: upsert, key: k, {source}"),
            json!([{}, {"a": true}]),
        )
    };
    assert_eq!(
        put("from_attribute: a"),
        json!([{}, {"a": true, "k": true}])
    );
    assert_eq!(
        put("from_attribute: a, default_value: '1'"),
        json!([{"k": "1"}, {"a": true, "k": true}])
    );
    assert_eq!(
        put("value: [1.5, {b: false}]")[0],
        json!({"k": [1.5, {"b": false}]})
    );
}

#[test]
fn delete_takes_a_key_and_a_pattern_with_ascii_classes() {
    let given = json!([{"a": 1, "ab": 1, "x1y": 1, "x٣": 1}]);
    assert_eq!(
        after(r"action: delete, key: a, pattern: 'x\d'", given),
        json!([{"ab": 1, "x٣": 1}])
    );
}

#[test]
fn patterns_are_read_as_go_reads_them() {
    let given = json!([{"É": 1, "/{id}": 1, "ж": 1, "a": 1}]);
    assert_eq!(
        after(
            r"action: delete, pattern: '(?i)é|/{id}|\p{Cyrillic}'",
            given
        ),
        json!([{"a": 1}])
    );
}

#[test]
fn every_copy_of_a_repeated_key_is_redacted() {
    for action in ["action: delete", "action: hash", "action: update, value: x"] {
        let Data::Logs(mut groups) = logs(json!([{"k": "secret"}])) else {
            unreachable!()
        };
        groups[0].scope_logs[0].log_records[0]
            .attributes
            .extend_from_within(..);
        let edited = run(
            ATTRIBUTES,
            &format!("actions: [{{key: k, {action}}}]"),
            Data::Logs(groups),
        );
        assert!(
            !format!("{:?}", edited.data()).contains("secret"),
            "{action}"
        );
    }
}

#[test]
fn hashes_are_sha256_of_the_bytes_that_go_hashes() {
    let hashed = after(
        "action: hash, pattern: '^[a-e]'",
        json!([{"a": "abc", "b": true, "c": 123, "d": 1.5, "e": [1], "f": 1}]),
    );
    let expected = json!({
        "a": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        "b": "4bf5122f344554c53bde2ebb8cd2b7e3d1600ad631c385a5d7cce23c7785459a",
        "c": "4f319987a786107dc63b2b70115b3734cb9880b099b70c463c5e1b05521ab764",
        "d": "e163f8cb0f7067a7fc78ca859a77f849aea3214f38fb75b884e4a16be725c905",
        "e": "080a9ed428559ef602668b4c00f114f1a11c3f6b02a435f0bdc154578e4d7f22",
        "f": 1,
    });
    assert_eq!(hashed[0], expected);
}

#[test]
fn extract_writes_every_group_of_a_match() {
    let action = r"action: extract, key: k, pattern: '^/(?P<k>\w+)(?:/(?P<id>\d+))?'";
    let extracted = after(
        action,
        json!([{"k": "/cart/7"}, {"k": "/cart"}, {"k": "no"}, {"k": 1}]),
    );
    assert_eq!(
        extracted,
        json!([{"k": "cart", "id": "7"}, {"k": "cart", "id": ""}, {"k": "no"}, {"k": 1}])
    );
}

#[test]
fn convert_leaves_what_it_cannot_convert() {
    let to = |kind| {
        let given = json!([{"k": "12"}, {"k": -2.5}, {"k": true}, {"k": "1e999"}, {"k": [1]}]);
        let converted = after(
            &format!("action: convert, key: k, converted_type: {kind}"),
            given,
        );
        Value::from_iter(
            converted
                .as_array()
                .unwrap()
                .iter()
                .map(|record| record["k"].clone()),
        )
    };
    assert_eq!(to("int"), json!([12, -2, 1, "1e999", [1]]));
    assert_eq!(to("string"), json!(["12", "-2.5", "true", "1e999", "[1]"]));
    let doubles = to("double");
    assert_eq!(
        [0, 1, 2, 3].map(|at| doubles[at].as_f64()),
        [Some(12.0), Some(-2.5), Some(1.0), None]
    );
}

#[test]
fn a_number_that_the_new_type_cannot_hold_stays_as_it_is() {
    let given = json!([{"k": 9_007_199_254_740_993_i64}, {"k": "9007199254740993"}]);
    assert_eq!(
        after(
            "action: convert, key: k, converted_type: double",
            given.clone()
        ),
        given
    );
    let given = json!([{"k": 1e30}, {"k": "9223372036854775808"}]);
    assert_eq!(
        after(
            "action: convert, key: k, converted_type: int",
            given.clone()
        ),
        given
    );
    let inserted = after(
        "action: insert, key: k, value: 18446744073709551615",
        json!([{}]),
    );
    assert_eq!(inserted, json!([{"k": "18446744073709551615"}]));
}

const MARK: &str = "[{action: insert, key: marked, value: true}]";

#[test]
fn include_and_exclude_select_records() {
    let some_logs = || logs(json!([{"n": 1}, {"n": "1"}, {}]));
    let cases = [
        (
            "include: {match_type: strict, attributes: [{key: n, value: 1}]}",
            some_logs(),
            "x--",
        ),
        (
            "include: {match_type: regexp, attributes: [{key: n, value: '^1'}]}",
            some_logs(),
            "xx-",
        ),
        (
            "include: {attributes: [{key: n}]}, exclude: {match_type: strict, log_bodies: [0, 2]}",
            some_logs(),
            "-x-",
        ),
        (
            "include: {log_severity_number: {min: 9, match_undefined: true}}",
            some_logs(),
            "x-x",
        ),
        (
            "include: {match_type: regexp, log_severity_texts: [.]}",
            some_logs(),
            "---",
        ),
        (
            "exclude: {match_type: strict, libraries: [{name: lib, version: 1.0}]}",
            some_logs(),
            "---",
        ),
        (
            "exclude: {match_type: strict, libraries: [{name: lib, version: 2.0}]}",
            some_logs(),
            "xxx",
        ),
        (
            "include: {match_type: regexp, services: [^sh], span_names: [ay]}",
            traces(),
            "-x",
        ),
        (
            "include: {match_type: strict, services: [sh]}",
            traces(),
            "--",
        ),
        (
            "include: {match_type: strict, span_kinds: [SPAN_KIND_SERVER]}",
            traces(),
            "x-",
        ),
        (
            "exclude: {match_type: strict, metric_names: [up]}",
            metrics(),
            "-xx",
        ),
        (
            "include: {match_type: strict, resources: [{key: service.name, value: shop}]}",
            metrics(),
            "xxx",
        ),
    ];
    for (selection, data, expected) in cases {
        let edited = attributes(
            run(
                ATTRIBUTES,
                &format!("{{actions: {MARK}, {selection}}}"),
                data,
            )
            .data(),
        );
        let marks = edited
            .as_array()
            .unwrap()
            .iter()
            .map(|record| if record["marked"] == true { 'x' } else { '-' });
        assert_eq!(String::from_iter(marks), expected, "{selection}");
    }
}

#[test]
fn a_selection_for_another_signal_lets_nothing_through() {
    let yaml = format!("{{actions: {MARK}, include: {{match_type: strict, services: [shop]}}}}");
    let failed = run(ATTRIBUTES, &yaml, logs(json!([{}])));
    assert!(failed.passed_on.is_none());
    assert_eq!(failed.settlement.outcome, Outcome::Failed);
    assert_eq!(
        failed.settlement.reason,
        "attributes::include::services: cannot be used in a logs pipeline"
    );
}

#[test]
fn the_resource_processor_edits_resources_in_order() {
    let yaml = "attributes: [{action: insert, key: app, from_attribute: service.name}, {action: delete, key: service.name}]";
    for data in [logs(json!([{"service.name": 1}])), metrics(), traces()] {
        let edited = run(RESOURCE, yaml, data.clone());
        assert_eq!(resource(edited.data()), json!({"app": "shop"}));
        assert_eq!(attributes(edited.data()), attributes(&data));
    }
}

#[test]
fn mistakes_name_their_place() {
    let cases = [
        ("", "actions: required"),
        ("actions: []", "actions: needs at least one"),
        (
            "actions: [{action: upsrt}]",
            "actions::0::action: unknown value",
        ),
        (
            "actions: [{action: insert, value: 1}]",
            "actions::0::key: required",
        ),
        (
            "actions: [{action: insert, key: k}]",
            "actions::0::value: required",
        ),
        (
            "actions: [{action: insert, key: k, value: 1, from_attribute: a}]",
            "actions::0::from_attribute: cannot",
        ),
        (
            "actions: [{action: insert, key: k, from_context: auth.subject}]",
            "actions::0::from_context: not supported",
        ),
        (
            "actions: [{action: delete, pattern: ''}]",
            "actions::0::key: required",
        ),
        (
            "actions: [{action: delete, key: k, value: 1}]",
            "actions::0::value: this action has no use",
        ),
        (
            "actions: [{action: hash, pattern: '('}]",
            "actions::0::pattern: invalid regex",
        ),
        (
            "actions: [{action: extract, key: k, pattern: '(a)'}]",
            "actions::0::pattern: needs a group",
        ),
        (
            "actions: [{action: convert, key: k}]",
            "actions::0::converted_type: required",
        ),
        (
            "{actions: [{action: hash, key: k}], include: {services: [a]}}",
            "include::match_type: required",
        ),
        (
            "{actions: [{action: hash, key: k}], exclude: {match_type: strict}}",
            "exclude: needs something",
        ),
    ];
    assert_refused(ATTRIBUTES, &cases);
    assert_refused(
        RESOURCE,
        &[(
            "attributes: [{action: hash}]",
            "attributes::0::key: required",
        )],
    );
}
