//! Databases on the ClickHouse engine, or on the server that `FRESHET_TEST_CLICKHOUSE` names.

use std::env;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

use super::http::client;
use super::proxy::Proxy;
use super::server::Server;
use super::tap::Tap;
use super::{project_path, unique_name};

struct ClickHouse {
    _engine: Option<Server>,
    /// Host and port of the HTTP interface.
    address: String,
    native_port: u16,
    user: String,
    password: String,
}

static CLICKHOUSE: LazyLock<ClickHouse> = LazyLock::new(|| {
    let (engine, url) = match env::var("FRESHET_TEST_CLICKHOUSE") {
        Ok(url) => (None, url),
        Err(_) => {
            let script = project_path("scripts/clickhouse-http");
            let args = [script.to_str().unwrap(), "--port", "0", "--data", "data"];
            let engine = Server::start("venv/bin/python", &args, &[("TZ", "UTC")]);
            let url = format!(
                "http://127.0.0.1:{}",
                engine.port("listening on 127.0.0.1:")
            );
            (Some(engine), url)
        }
    };
    let url = Url::parse(&url).ok().filter(|url| url.scheme() == "http");
    let url = url.expect("FRESHET_TEST_CLICKHOUSE must look like http://USER:PASSWORD@HOST:8123");
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    ClickHouse {
        native_port: engine
            .as_ref()
            .map_or(9000, |engine| engine.port("native protocol on 127.0.0.1:")),
        _engine: engine,
        address: format!(
            "{}:{}",
            url.host_str().unwrap(),
            url.port_or_known_default().unwrap()
        ),
        user: if url.username().is_empty() {
            "default".to_owned()
        } else {
            decode(url.username())
        },
        password: decode(url.password().unwrap_or_default()),
    }
});

fn execute(database: &str, sql: &str) -> Result<String, String> {
    let mut response = client()
        .post(format!("http://{}/", CLICKHOUSE.address))
        .query("database", database)
        .query("output_format_json_quote_64bit_integers", "0")
        .header("X-ClickHouse-User", &CLICKHOUSE.user)
        .header("X-ClickHouse-Key", &CLICKHOUSE.password)
        .send(sql)
        .map_err(|error| error.to_string())?;
    let text = response
        .body_mut()
        .read_to_string()
        .map_err(|error| error.to_string())?;
    if response.status().is_success() {
        Ok(text)
    } else {
        Err(text)
    }
}

/// A new, empty database, dropped with this value. Statements name its tables without qualifying
/// them.
pub struct Database {
    pub name: String,
}

impl Database {
    pub fn new() -> Self {
        let name = unique_name();
        execute("default", &format!("CREATE DATABASE {name}")).unwrap();
        Self { name }
    }

    /// Settings for a `clickhouse` exporter that writes here.
    pub fn exporter(&self) -> Value {
        json!({
            "endpoint": format!("http://{}", CLICKHOUSE.address), "database": self.name,
            "username": CLICKHOUSE.user, "password": CLICKHOUSE.password,
            // The engine runs one statement at a time for all tests.
            "timeout": "100s",
        })
    }

    /// The same by the native protocol, through a proxy.
    pub fn by_native_protocol(&self) -> (Proxy, Value) {
        let (host, _) = CLICKHOUSE.address.rsplit_once(':').unwrap();
        let proxy = Proxy::to(&format!("{host}:{}", CLICKHOUSE.native_port));
        let settings = self.exporter_through(proxy.url().replace("http", "tcp"));
        (proxy, settings)
    }

    /// A proxy in front of the server, and settings for an exporter that writes here through it.
    pub fn behind_proxy(&self) -> (Proxy, Value) {
        let proxy = Proxy::to(&CLICKHOUSE.address);
        let settings = self.exporter_through(proxy.url());
        (proxy, settings)
    }

    /// The same with a tap.
    pub fn behind_tap(&self) -> (Tap, Value) {
        let tap = Tap::to(&CLICKHOUSE.address);
        let settings = self.exporter_through(tap.url());
        (tap, settings)
    }

    fn exporter_through(&self, url: String) -> Value {
        let mut settings = self.exporter();
        settings["endpoint"] = url.into();
        settings
    }

    /// Runs a statement, and returns its tab-separated result without the last newline.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        match execute(&self.name, sql) {
            Ok(text) => text.strip_suffix('\n').unwrap_or(&text).to_owned(),
            Err(error) => panic!("{sql}\n{error}"),
        }
    }

    /// Runs a query, and returns an array with an object for each row.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Value {
        let text = self.query(&format!("{sql} FORMAT JSONEachRow"));
        text.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .collect()
    }

    /// The `seq` attribute of every stored log record, sorted, with repeats.
    #[track_caller]
    pub fn seqs(&self) -> Vec<u64> {
        let text =
            self.query("SELECT toUInt64(LogAttributes['seq']) AS seq FROM otel_logs ORDER BY seq");
        text.lines().map(|line| line.parse().unwrap()).collect()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Err(error) = execute(
            "default",
            &format!("DROP DATABASE IF EXISTS {} SYNC", self.name),
        ) {
            eprintln!("database {} was left behind: {error}", self.name);
        }
    }
}
