//! A collector with a `dbatcher` receiver, and a client for it.

use std::net::{SocketAddr, TcpStream};

use serde_json::{Value, json};

use super::free_address;
use super::http::client;
use super::job::Job;
use super::process::{Output, Running};

/// Waits for the rows to be stored.
pub const SYNC: &str = "sync=1";
/// Limits that leave rows waiting until the collector stops.
pub const HELD: &str = "timeout_ms=600000&max_rows=1000000";

/// A job that sends every row to each of `exporters`, and logs those that fail in `error.log`.
pub fn job(exporters: Value) -> Job {
    let ids = Vec::from_iter(exporters.as_object().unwrap().keys().cloned());
    let mut job = Job::empty();
    job.config(json!({
        "receivers": {"dbatcher": {"endpoint": "${env:LISTEN}", "error_log": {"path": "error.log"}}},
        "exporters": exporters,
        "service": {"pipelines": {"rows": {"receivers": ["dbatcher"], "exporters": ids}}},
    }));
    job
}

/// The entries of the job's error log.
pub fn logged(job: &Job) -> Vec<Value> {
    let text = std::fs::read_to_string(job.path("error.log")).unwrap();
    serde_json::Deserializer::from_str(&text)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

/// A collector that is listening.
pub struct Batcher {
    pub running: Running,
    address: SocketAddr,
}

impl Batcher {
    #[track_caller]
    pub fn start(job: &mut Job) -> Self {
        let address = free_address();
        Self::once_listening(job.env("LISTEN", &address.to_string()).start(), address)
    }

    #[track_caller]
    pub fn once_listening(mut running: Running, address: SocketAddr) -> Self {
        running.wait_until("it listens", |_| TcpStream::connect(address).is_ok());
        Self { running, address }
    }

    /// Posts `body` with exactly this query, and returns the answer's status and body.
    pub fn post_raw(&self, query: &str, body: &str) -> (u16, String) {
        let mut answer = client()
            .post(format!("http://{}/?{query}", self.address))
            .send(body)
            .unwrap();
        (
            answer.status().as_u16(),
            answer.body_mut().read_to_string().unwrap(),
        )
    }

    /// `batching` is the rest of the query, such as [`SYNC`].
    pub fn post(
        &self,
        table: &str,
        fields: &str,
        batching: &str,
        rows: impl ToString,
    ) -> (u16, String) {
        let mut query = url::form_urlencoded::Serializer::new(batching.to_owned());
        query
            .append_pair("table", table)
            .append_pair("fields", fields);
        self.post_raw(&query.finish(), &rows.to_string())
    }

    /// The same for rows that must be accepted.
    #[track_caller]
    pub fn send(&self, table: &str, fields: &str, batching: &str, rows: impl ToString) {
        assert_eq!(
            self.post(table, fields, batching, rows),
            (200, String::new()),
            "{table}: {fields}"
        );
    }

    #[track_caller]
    pub fn stop(self) -> Output {
        self.running.stop()
    }
}
