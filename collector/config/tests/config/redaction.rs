//! What `print-config` shows.

use serde_yaml::Value;

use crate::*;

fn shown(entry: &str) -> Value {
    load(&format!("receivers:\n  archive:\n    {entry}")).unwrap().redacted()["receivers"]["archive"].clone()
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
        &format!("note: ${{file:{path}}}"),
        &format!("note: before ${{file:{path}}} after"),
    ] {
        let text = serde_yaml::to_string(&shown(entry)).unwrap();
        assert!(!text.contains("hunter2"), "{entry} is shown as {text}");
    }
}

#[test]
fn everything_else_is_shown_as_written() {
    let plain = "{port: 9000, ratio: 0.5, on: true, list: [a], url: 'http://db/x?a=b', mail: a@b.example, none: null}";
    assert_eq!(shown(plain), serde_yaml::from_str::<Value>(plain).unwrap());
    assert_eq!(shown("s3_bucket: 1e5")["s3_bucket"], "1e5");
    assert_eq!(
        shown("url: http://u:p@db/?password=p&a=b")["url"],
        "http://[REDACTED]@db/?password=[REDACTED]&a=b"
    );
}
