//! The Go collector, receiving OTLP over HTTP.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::input::Request;
use crate::support::http::client;
use crate::support::job::Job;
use crate::support::process::{Output, Running};
use crate::support::project_path;

/// A running Go collector, in the same closed environment as `freshet`.
pub struct Peer {
    running: Running,
    _job: Job,
    startup_log: String,
}

impl Peer {
    /// `config` gives the exporters, and any processors. The pipeline of each signal has all of
    /// them, in the order of their names, unless `config` also has `service.pipelines` that say
    /// otherwise.
    #[track_caller]
    pub fn start(config: Value) -> Self {
        Self::start_with(config, &[])
    }

    /// The same, with further arguments.
    #[track_caller]
    pub fn start_with(config: Value, args: &[&str]) -> Self {
        let job = job(config);
        let mut running =
            job.start_program(&program(), &[&["--config", "config.yaml"], args].concat());
        running.wait_until("the peer is ready", |output| {
            output.contains("Everything is ready")
        });
        let startup_log = running.output().stderr;
        Self {
            running,
            _job: job,
            startup_log,
        }
    }

    /// Where its receiver listens for `http`, or for `grpc` if `config` turned that on.
    pub fn address(&self, protocol: &str) -> String {
        let announcement = format!("Starting {} server", protocol.to_uppercase());
        let line = self
            .startup_log
            .lines()
            .find(|line| line.contains(&announcement))
            .unwrap();
        serde_json::from_str::<Value>(line).unwrap()["endpoint"]
            .as_str()
            .unwrap()
            .into()
    }

    /// What the peer has against `config`, if anything.
    pub fn validate(config: Value) -> Result<(), String> {
        let output = job(config)
            .start_program(&program(), &["validate", "--config", "config.yaml"])
            .wait();
        if output.code == Some(0) {
            Ok(())
        } else {
            Err(output.stderr)
        }
    }

    /// Sends a request, and returns the peer's answer if that is a refusal.
    pub fn try_send(&self, request: &Request) -> Result<(), String> {
        let mut response = client()
            .post(format!(
                "http://{}/v1/{}",
                self.address("http"),
                request.signal
            ))
            .content_type("application/json")
            .send(&request.json)
            .map_err(|error| error.to_string())?;
        let answer = response.body_mut().read_to_string().unwrap();
        if response.status().is_success() {
            Ok(())
        } else {
            Err(answer)
        }
    }

    #[track_caller]
    pub fn send(&self, requests: &[Request]) {
        for request in requests {
            assert_eq!(self.try_send(request), Ok(()), "{}", request.signal);
        }
    }

    /// Waits until its exporters have flushed and it has ended.
    #[track_caller]
    pub fn stop(self) -> Output {
        let output = self.running.stop();
        output.exits(0);
        output
    }
}

pub fn program() -> PathBuf {
    let program = project_path("target/bench/peer");
    assert!(
        program.exists(),
        "{} is missing: run scripts/peer",
        program.display()
    );
    program
}

fn job(config: Value) -> Job {
    let ids = |section: &str| {
        Vec::from_iter(
            config[section]
                .as_object()
                .into_iter()
                .flat_map(|ids| ids.keys()),
        )
    };
    let pipeline = json!({"receivers": ["otlp"], "processors": ids("processors"), "exporters": ids("exporters")});
    let mut job = Job::empty();
    job.config(json!({
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": "127.0.0.1:0"}}}},
        "service": {
            "pipelines": {"logs": pipeline, "metrics": pipeline, "traces": pipeline},
            "telemetry": {"metrics": {"level": "none"}, "logs": {"encoding": "json"}},
        },
    }));
    job.config(config);
    job
}
