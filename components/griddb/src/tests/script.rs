//! Runs the exporter against a loopback server that gives scripted answers.

use std::sync::{Arc, Mutex};

use freshet_config::Settings;
use freshet_model::{Data, Origin};
use freshet_runtime::{AnyExporter, AnySink, Counters, Report, Section, Transfer, Usage};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::GRIDDB;

#[derive(Default)]
pub struct State {
    /// The description of every container, or null while none exists.
    pub info: Value,
    /// The status and message for the next puts, last first.
    pub refusals: Vec<(u16, &'static str)>,
    /// The path after the database's, and the body.
    pub puts: Vec<(String, String)>,
}

pub struct Script {
    pub exporter: Box<dyn AnyExporter>,
    sink: AnySink,
    counters: Counters,
    pub state: Arc<Mutex<State>>,
}

/// `columns` is like `at TIMESTAMP NANOSECOND, n LONG`.
pub fn info(kind: &str, rowkey: bool, columns: &str) -> Value {
    let columns = columns.split(", ").map(|column| {
        let words = Vec::from_iter(column.split(' '));
        json!({"name": words[0], "type": words[1], "timePrecision": words.get(2), "index": []})
    });
    json!({"container_name": "c", "container_type": kind, "rowkey": rowkey, "columns": Value::from_iter(columns)})
}

impl Script {
    pub async fn start(settings: &str, info: Value) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let yaml = format!(
            "{{host: 'http://{address}/', cluster: k, username: u, password: p, {settings}}}"
        );
        let exporter = (GRIDDB.build)(Settings::from_yaml("griddb", &yaml).unwrap()).unwrap();
        let state = Arc::new(Mutex::new(State {
            info,
            ..State::default()
        }));
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                serve(BufReader::new(stream), &shared).await;
            }
        });
        let usage = Usage::default();
        let sink = exporter.open_any(&usage).await.unwrap();
        Self {
            exporter,
            sink,
            counters: usage.counters,
            state,
        }
    }

    pub async fn send(&self, data: &Data, origin: Option<&Origin>) -> Report {
        self.sink.export(data, origin).await.unwrap()
    }

    pub async fn begin(&self, data: &Data) -> Transfer {
        self.sink
            .begin(data, None, std::time::Duration::MAX)
            .await
            .unwrap()
    }

    /// The summary's lines without their advice.
    pub fn summary(&self) -> Vec<String> {
        let mut section = Section::new("griddb", "");
        self.counters.add_to(&mut section);
        section
            .details
            .iter()
            .map(|line| line.split("; ").next().unwrap().trim().to_owned())
            .collect()
    }

    pub fn bodies(&self) -> Vec<String> {
        self.state
            .lock()
            .unwrap()
            .puts
            .iter()
            .map(|(_, body)| body.clone())
            .collect()
    }

    /// Each row that was sent, by the names of its columns.
    pub fn rows(&self) -> Vec<Value> {
        let columns = self.state.lock().unwrap().info["columns"]
            .as_array()
            .unwrap()
            .clone();
        let rows = self
            .bodies()
            .into_iter()
            .flat_map(|body| serde_json::from_str::<Vec<Vec<Value>>>(&body).unwrap());
        rows.map(|row| {
            columns
                .iter()
                .map(|column| column["name"].as_str().unwrap())
                .zip(row)
                .collect()
        })
        .collect()
    }
}

async fn serve(mut stream: BufReader<TcpStream>, state: &Mutex<State>) {
    let mut head = String::new();
    while stream.read_line(&mut head).await.unwrap() > 2 {}
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).await.unwrap();
    let path = head
        .split(' ')
        .nth(1)
        .unwrap()
        .strip_prefix("/griddb/v2/k/dbs/public/")
        .unwrap();
    let (status, answer) = state
        .lock()
        .unwrap()
        .answer(path, String::from_utf8(body).unwrap());
    stream
        .write_all(format!("HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{answer}").as_bytes())
        .await
        .unwrap();
}

impl State {
    fn answer(&mut self, path: &str, body: String) -> (u16, Value) {
        let error = |(status, message)| (status, json!({"errorCode": 0, "errorMessage": message}));
        match path {
            "checkConnection" => (200, Value::Null),
            "containers" => {
                self.info = serde_json::from_str(&body).unwrap();
                (201, Value::Null)
            }
            _ if self.info.is_null() => error((404, "Container not existed")),
            _ if path.ends_with("/info") => (200, self.info.clone()),
            _ => {
                let count = serde_json::from_str::<Vec<Value>>(&body).unwrap().len();
                self.puts.push((path.to_owned(), body));
                self.refusals
                    .pop()
                    .map_or((200, json!({"count": count})), error)
            }
        }
    }
}

pub fn otlp(request: &Value) -> Data {
    freshet_codec::decode_json(request.to_string().as_bytes(), &Default::default())
        .unwrap()
        .remove(0)
}

/// Each record is its fields in order. The one named `_` is its body.
pub fn logs(records: Value) -> Data {
    let any = |value: &Value| match value {
        Value::String(_) => json!({"stringValue": value}),
        Value::Number(_) => json!({"intValue": value}),
        _ => value.clone(),
    };
    let records = records.as_array().unwrap().iter().map(|fields| {
        let (body, fields): (Vec<_>, Vec<_>) = fields.as_array().unwrap().chunks(2).partition(|field| field[0] == "_");
        let attributes = Value::from_iter(fields.iter().map(|field| json!({"key": field[0], "value": any(&field[1])})));
        json!({"timeUnixNano": "1537420099123456789", "attributes": attributes, "body": body.first().map(|body| any(&body[1]))})
    });
    otlp(&json!({"resourceLogs": [{"scopeLogs": [{"logRecords": Value::from_iter(records)}]}]}))
}
