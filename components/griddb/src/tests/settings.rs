use std::time::Duration;

use freshet_config::Settings;

use crate::GRIDDB;
use crate::config::Config;

const HOST: &str = "host: 'http://localhost:8081', cluster: k";

fn settings(keys: &str) -> Result<Settings, freshet_config::ConfigError> {
    Settings::from_yaml("griddb", &format!("{{username: u, password: p, {keys}}}"))
}

#[test]
fn the_clouds_url_is_taken_whole() {
    let url = "https://localhost:444/griddb/v2/gs_cluster1/dbs/Ab1";
    assert_eq!(
        Config::read(settings(&format!("url: '{url}/'")).unwrap())
            .unwrap()
            .base,
        url
    );
}

#[test]
fn a_bare_interval_is_seconds() {
    for (buffer, records, millis) in [
        ("flush_interval: 10", 10_000, 10_000),
        ("flush_interval: 0.5", 10_000, 500),
        ("flush_interval: 2m", 10_000, 120_000),
        ("chunk_limit_records: 3", 3, 60_000),
    ] {
        let defaults = (GRIDDB.build)(settings(&format!("{HOST}, buffer: {{{buffer}}}")).unwrap())
            .unwrap()
            .any_defaults();
        let buffer = defaults.buffer.unwrap();
        assert_eq!(
            (buffer.max_records, buffer.flush_interval),
            (records, Duration::from_millis(millis))
        );
    }
}

#[test]
fn mistakes_are_explained() {
    let error = |keys: &str| {
        settings(keys)
            .and_then(GRIDDB.build)
            .err()
            .unwrap()
            .to_string()
    };
    for (keys, advice) in [
        ("container: '${tag}'", "%{tag}"),
        ("container: 'a_${tag[0]}'", "%{tag}"),
        ("container: '$${tag}'", "%{tag}"),
        ("container: 'a/%{tag}'", "only ASCII letters"),
        ("database: ..", "only dots"),
        ("url: 'http://localhost'", "remove those keys"),
        ("tls: {ca_file: ca.pem}", "https://"),
        ("tls: {cipher_suites: [x]}", "not supported"),
        ("buffer: {flush_interval: 0}", "above 0"),
        ("columns: {a: log.body}, create_container: true", "schema"),
        (
            "schema: {columns: [{name: a, type: TEXT}]}",
            "unknown type TEXT",
        ),
        (
            "schema: {type: TIME_SERIES, columns: [{name: a, type: TIMESTAMP, precision: MICROSECOND}]}",
            "COLLECTION",
        ),
    ] {
        let error = error(&format!("{HOST}, {keys}"));
        assert!(error.contains(advice), "{keys}: {error}");
    }
    let error = error("host: 'http://u:hunter2@localhost', cluster: k");
    assert!(
        error.contains("username and password") && !error.contains("hunter2"),
        "{error}"
    );
}
