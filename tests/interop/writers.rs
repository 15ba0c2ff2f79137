//! The two collectors, each with a `clickhouse` exporter of the same settings.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::input::Request;
use crate::peer::Peer;
use crate::support::clickhouse::Database;
use crate::support::fixtures::{key, write_file};
use crate::support::job::Job;
use crate::support::process::Output;

/// `settings`, pointed at `database`. Without a queue or retries, Go's answer tells how the insert
/// went.
fn exporter(database: &Database, settings: &Value) -> Value {
    let mut exporter = database.exporter();
    exporter
        .as_object_mut()
        .unwrap()
        .extend(settings.as_object().unwrap().clone());
    exporter["async_insert"] = false.into();
    exporter["sending_queue"] = json!({"enabled": false});
    exporter["retry_on_failure"] = json!({"enabled": false});
    exporter
}

pub fn start_go(database: &Database, settings: &Value) -> Peer {
    Peer::start(json!({"exporters": {"clickhouse": exporter(database, settings)}}))
}

#[track_caller]
pub fn write_with_go(database: &Database, settings: &Value, requests: &[Request]) {
    let peer = start_go(database, settings);
    peer.send(requests);
    peer.stop();
}

pub fn write_with_freshet(database: &Database, settings: &Value, requests: &[Request]) -> Output {
    let archive = TempDir::new().unwrap();
    for (number, Request { signal, json }) in requests.iter().enumerate() {
        write_file(
            &archive
                .path()
                .join(key("13:00", &format!("{signal}_{number}.json"))),
            json,
        );
    }
    Job::replay(archive.path())
        .exporter("clickhouse", exporter(database, settings))
        .run()
}
