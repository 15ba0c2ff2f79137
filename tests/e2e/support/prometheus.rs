//! A real Prometheus, its `promtool`, and a real node exporter.

use std::io::Write;
use std::net::SocketAddr;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::metrics::{SECOND, get};
use super::server::Server;
use super::{eventually, project_path};

const PROGRAMS: &str = "prometheus/usr/bin";
const ANYWHERE: &str = "--web.listen-address=127.0.0.1:0";
const ANNOUNCEMENT: &str = "\"Listening on\" address=127.0.0.1:";

/// It takes remote write, and stops when it is dropped.
pub struct Prometheus {
    pub address: SocketAddr,
    _server: Server,
    _config: NamedTempFile,
}

impl Prometheus {
    pub fn new() -> Self {
        Self::start(json!({}), true)
    }

    /// With `native_histograms`, it asks its targets for protobuf.
    pub fn start(config: Value, native_histograms: bool) -> Self {
        let mut file = NamedTempFile::new().unwrap();
        write!(file, "{config}").unwrap();
        let config = format!("--config.file={}", file.path().display());
        let features = format!(
            "--enable-feature=exemplar-storage{}",
            if native_histograms {
                ",native-histograms"
            } else {
                ""
            }
        );
        let arguments = [
            ANYWHERE,
            &config,
            &features,
            "--web.enable-remote-write-receiver",
            "--storage.tsdb.path=data",
            "--storage.tsdb.retention.time=100y",
        ];
        let server = Server::start(&format!("{PROGRAMS}/prometheus"), &arguments, &[]);
        let address = ([127, 0, 0, 1], server.port(ANNOUNCEMENT)).into();
        assert!(eventually(
            || get(address, "/-/ready", "*/*").contains("is Ready")
        ));
        Self {
            address,
            _server: server,
            _config: file,
        }
    }

    pub fn write_url(&self) -> String {
        format!("http://{}/api/v1/write", self.address)
    }

    /// The `data` of an answer of its API.
    #[track_caller]
    pub fn ask(&self, endpoint: &str, parameters: &[(&str, &str)]) -> Value {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(parameters)
            .finish();
        let answer: Value = serde_json::from_str(&get(
            self.address,
            &format!("/api/v1/{endpoint}?{query}"),
            "*/*",
        ))
        .unwrap();
        assert_eq!(answer["status"], "success", "{answer}");
        answer["data"].clone()
    }

    /// The values of an instant query, at `nanos` or else now.
    #[track_caller]
    pub fn values(&self, query: &str, nanos: Option<u64>) -> Vec<f64> {
        let time = nanos
            .map(|nanos| (nanos / SECOND).to_string())
            .unwrap_or_default();
        let answer = self.ask("query", &[("query", query), ("time", &time)]);
        let value = |series: &Value| series["value"][1].as_str().unwrap().parse().unwrap();
        answer["result"]
            .as_array()
            .unwrap()
            .iter()
            .map(value)
            .collect()
    }
}

/// What `promtool check metrics` has against `text`. Empty if nothing.
pub fn promtool_findings(text: &str) -> String {
    let mut command = Command::new(project_path(".servers").join(PROGRAMS).join("promtool"));
    command
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command
        .spawn()
        .expect("promtool is missing: run scripts/servers");
    child
        .stdin
        .take()
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.success(), output.stderr.is_empty());
    String::from_utf8(output.stderr).unwrap()
}

/// One that reads only the kernel's own files.
pub fn node_exporter() -> (Server, SocketAddr) {
    let arguments = [
        ANYWHERE,
        "--collector.disable-defaults",
        "--collector.cpu",
        "--collector.meminfo",
        "--collector.uname",
    ];
    let server = Server::start(
        &format!("{PROGRAMS}/prometheus-node-exporter"),
        &arguments,
        &[],
    );
    let address = ([127, 0, 0, 1], server.port(ANNOUNCEMENT)).into();
    (server, address)
}
