//! What `print-config` shows.

use serde_yaml::Value;

use crate::*;

fn shown(entry: &str) -> Value {
    load(&format!("receivers:\n  archive:\n    {entry}"))
        .unwrap()
        .redacted()["receivers"]["archive"]
        .clone()
}

#[test]
fn secrets_are_hidden_wherever_they_stand() {
    let (_file, path) = file_of("hunter2");
    for entry in [
        "password: hunter2",
        "security: {shared_key: hunter2}",
        "dsn: 'user:hunter2://x@tcp(db)/'",
        "password: '${yaml:hunter2: x}'",
        "{password:hunter2}",
        "auth: {bearer_token: hunter2}",
        "secret_access_key: hunter2",
        "tls: {key_pem: hunter2}",
        "connection_params: {Password: hunter2}",
        "headers: {X-Tenant: hunter2}",
        "headers: [{name: X-Tenant, value: hunter2}]",
        "endpoints: ['https://user:hunter2@db:8443']",
        "endpoint: tcp://user:a@b/c?d#hunter2@db1:9000,db2:9000",
        "endpoint: http://db?user=u&password=a@hunter2&compress=1",
        "dsn: user:hunter2@tcp(db:3306)/otel",
        "dsn: Server=db;Pwd=hunter2",
        "endpoint: http://db?sig=hunter2",
        "endpoint: db:4318/?hunter2",
        "note: https://db/?a=1&key=hunter2#x",
        "endpoint: clickhouse://u:12/hunter2?x=y@db/otel",
        "dsn: user@tcp(db)/otel?x=hunter2",
        "password: '${env:FRESHET_UNSET:-hunter2}'",
        "password: $hunter2",
        "password: $${env:hunter2}",
        "password: {hunter2}",
        "endpoint: '${env:FRESHET_UNSET:-http://db?key=hunter2}'",
        "endpoint: 'http://u:${env:FRESHET_UNSET:-hunter2}@db'",
        &format!("note: ${{file:{path}}}"),
        &format!("note: before ${{file:{path}}} after"),
    ] {
        let text = serde_yaml::to_string(&shown(entry)).unwrap();
        assert!(!text.contains("hunter2"), "{entry} is shown as {text}");
    }
}

#[test]
fn everything_else_is_shown_as_written() {
    let plain = "{port: 9000, ratio: 0.5, on: true, list: [a], url: 'http://db/x', regex: '(?i)a=b$$', mail: a@b.example, none: null}";
    assert_eq!(shown(plain), serde_yaml::from_str::<Value>(plain).unwrap());
    assert_eq!(shown("s3_bucket: 1e5")["s3_bucket"], "1e5");
    assert_eq!(
        shown("url: http://u:p@db/?password=p&a=b")["url"],
        "http://[REDACTED]@db/?password=[REDACTED]&a=[REDACTED]"
    );
}

#[test]
fn references_are_shown_in_place_of_their_values() {
    with_environment(&[("X", "hunter2"), ("MAP", "{a: hunter2}")], || {
        let written = "{note: '${env:X}', map: '${env:MAP}', unset: '${env:UNSET}', password: '${X}', \
                       directory: '${env:DIR:-./state}', headers: {authorization: 'Bearer ${env:X}'}, \
                       endpoint: 'http://ann:${env:X}@db/${env:X}?key=${env:X}'}";
        assert_eq!(
            shown(written),
            serde_yaml::from_str::<Value>(written).unwrap()
        );
        assert_eq!(shown("password: $X")["password"], "${env:X}");
    });
}

#[test]
fn a_printed_config_is_refused_until_what_it_hides_is_put_back() {
    for entry in [
        "password: a",
        "endpoint: http://db?tls=true",
        "urls: ['http://u:p@db']",
        "headers: {x-team: a}",
    ] {
        let printed = load(&format!("receivers:\n  archive:\n    {entry}"))
            .unwrap()
            .redacted();
        assert_fails(
            load(&serde_yaml::to_string(&printed).unwrap()),
            "is how a printed config hides it",
        );
    }
    load(r#"receivers: {archive: {statement: 'set(body, "[REDACTED]")', value: '[REDACTED]'}}"#)
        .unwrap();
}

#[test]
fn an_error_quotes_the_reference_and_not_its_value() {
    with_environment(&[("X", "hunter2")], || {
        let settings = settings("{list: ['a ${env:X}'], other: b}");
        let message = |key| settings.error(key, "no hunter2\n  a hunt\n  ^").to_string();
        assert_eq!(message("list.0"), "c::list::0: no ${env:X}");
        assert!(message("other").ends_with('^'));
    });
}
