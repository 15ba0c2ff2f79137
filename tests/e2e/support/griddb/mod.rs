//! A GridDB Web API: the stand-in, or the real one that `FRESHET_TEST_GRIDDB` names.
//!
//! Either lies behind a front that records requests and injects faults. Through the front, every
//! test has an empty database `public` in `defaultCluster`, with the login `admin`, `admin`.

mod cells;
mod stand_in;
mod upstream;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use self::upstream::Upstream;
use super::http::{Request, Response, serve};

/// The path of the database.
pub const BASE: &str = "/griddb/v2/defaultCluster/dbs/public";
/// The `Authorization` header for `admin`, `admin`.
pub const ADMIN: &str = "Basic YWRtaW46YWRtaW4=";
pub const JSON: &str = "application/json";

/// A request as it reached the front.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    /// As it was sent, not decoded.
    pub target: String,
    pub authorization: String,
    pub content_type: String,
    pub body: String,
    /// What the client was answered. `None` if it got no answer.
    pub status: Option<u16>,
}

impl Call {
    /// The container that this request puts rows into.
    pub fn puts_into(&self) -> Option<&str> {
        let container = self
            .target
            .strip_prefix(BASE)?
            .strip_prefix("/containers/")?
            .strip_suffix("/rows");
        container.filter(|_| self.method == "PUT")
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    fn of(request: &Request) -> Self {
        let header = |name| request.headers.get(name).cloned().unwrap_or_default();
        Self {
            method: request.method.clone(),
            target: request.head.split(' ').nth(1).unwrap().to_owned(),
            authorization: header("authorization"),
            content_type: header("content-type"),
            body: String::from_utf8(request.body.clone()).unwrap(),
            status: None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// Hang up without passing the request on.
    HangUp,
    /// Pass the request on, and hang up.
    LoseAnswer,
    /// Answer with this status and body, without passing the request on.
    Answer(u16, String),
}

impl Fault {
    /// An error as the Web API words it.
    pub fn error(status: u16, code: u32, message: &str) -> Self {
        Self::Answer(status, error_body(code, message))
    }
}

fn error_body(code: u32, message: &str) -> String {
    json!({"version": "v2", "errorCode": code, "errorMessage": message}).to_string()
}

type Rule = Box<dyn FnMut(&Call) -> Option<Fault> + Send>;

struct Front {
    upstream: Upstream,
    rule: Mutex<Rule>,
    calls: Mutex<Vec<Call>>,
}

impl Front {
    fn answer(&self, mut call: Call) -> Option<Response> {
        let fault = self.rule.lock().unwrap()(&call);
        let answer = match fault {
            None => Some(self.upstream.ask(&call)),
            Some(Fault::Answer(status, body)) => Some((status, body)),
            Some(Fault::HangUp) => None,
            Some(Fault::LoseAnswer) => {
                self.upstream.ask(&call);
                None
            }
        };
        call.status = answer.as_ref().map(|(status, _)| *status);
        self.calls.lock().unwrap().push(call);
        answer.map(|(status, body)| Response::new(status, body))
    }
}

pub struct GridDb {
    pub address: SocketAddr,
    front: Arc<Front>,
}

impl GridDb {
    /// An address that speaks TLS, as GridDB Cloud does, and its certificate.
    pub fn behind_tls(&self) -> (SocketAddr, String) {
        super::tls::before(self.address)
    }

    pub fn new() -> Self {
        let rule: Rule = Box::new(|_| None);
        let front = Arc::new(Front {
            upstream: Upstream::new(),
            rule: rule.into(),
            calls: Mutex::default(),
        });
        let shared = Arc::clone(&front);
        Self {
            address: serve(move |request| shared.answer(Call::of(request))),
            front,
        }
    }

    /// The `host` setting, with the final slash that the plugin's users write.
    pub fn host(&self) -> String {
        format!("http://{}/", self.address)
    }

    /// The settings of an exporter that writes to `container`.
    pub fn exporter(&self, container: &str) -> Value {
        json!({
            "host": self.host(), "cluster": "defaultCluster", "database": "public",
            "container": container, "username": "admin", "password": "admin",
        })
    }

    /// Creates a time series. `columns` is like `"at TIMESTAMP, n LONG"`.
    #[track_caller]
    pub fn time_series(&self, name: &str, columns: &str) -> &Self {
        self.create(layout(name, "TIME_SERIES", true, columns))
    }

    /// Creates a collection without a key. A timestamp may be like `"at TIMESTAMP NANOSECOND"`.
    #[track_caller]
    pub fn collection(&self, name: &str, columns: &str) -> &Self {
        self.create(layout(name, "COLLECTION", false, columns))
    }

    /// Creates a collection whose first column is its key.
    #[track_caller]
    pub fn keyed_collection(&self, name: &str, columns: &str) -> &Self {
        self.create(layout(name, "COLLECTION", true, columns))
    }

    #[track_caller]
    fn create(&self, layout: Value) -> &Self {
        assert_eq!(self.ask("POST", "/containers", layout), (201, Value::Null));
        self
    }

    /// An array of the stored rows: those of a time series by time, others in no promised order.
    #[track_caller]
    pub fn rows(&self, container: &str) -> Value {
        // A plain fetch fails on a name with a dot.
        let (status, mut answer) = self.ask(
            "POST",
            "/tql",
            json!([{"name": container, "stmt": "select *"}]),
        );
        assert_eq!(status, 200, "{container}: {answer}");
        answer[0]["results"].take()
    }

    /// Asks for `path` below the database. The request is not recorded, and meets no fault.
    pub fn ask(&self, method: &str, path: &str, body: impl ToString) -> (u16, Value) {
        self.send(&call(method, path, body))
    }

    /// The same for any request. An answer that is not JSON is null.
    pub fn send(&self, call: &Call) -> (u16, Value) {
        let (status, body) = self.front.upstream.ask(call);
        (status, serde_json::from_str(&body).unwrap_or_default())
    }

    /// Every request that the front has dealt with, in order.
    pub fn calls(&self) -> Vec<Call> {
        self.front.calls.lock().unwrap().clone()
    }

    /// The container and the body of every put that was answered with 200, in order.
    pub fn puts(&self) -> Vec<(String, Value)> {
        let accepted = self
            .calls()
            .into_iter()
            .filter(|call| call.status == Some(200));
        accepted
            .filter_map(|call| Some((call.puts_into()?.to_owned(), call.json())))
            .collect()
    }

    /// How many requests got an error or no answer.
    pub fn failures(&self) -> usize {
        self.calls()
            .iter()
            .filter(|call| call.status.is_none_or(|status| status >= 400))
            .count()
    }

    /// From now on `rule` says what befalls each request.
    pub fn inject(&self, rule: impl FnMut(&Call) -> Option<Fault> + Send + 'static) {
        *self.front.rule.lock().unwrap() = Box::new(rule);
    }

    /// The next puts meet these faults, one each.
    pub fn spoil_puts(&self, faults: impl IntoIterator<Item = Fault>) {
        let mut faults = Vec::from_iter(faults).into_iter();
        self.inject(move |call| call.puts_into().and_then(|_| faults.next()));
    }

    /// Hangs up on every request.
    pub fn go_down(&self) {
        self.inject(|_| Some(Fault::HangUp));
    }

    pub fn heal(&self) {
        self.inject(|_| None);
    }
}

impl Drop for GridDb {
    fn drop(&mut self) {
        self.front.upstream.drop_containers();
    }
}

/// A well-formed request for `path` below the database.
pub fn call(method: &str, path: &str, body: impl ToString) -> Call {
    Call {
        method: method.to_owned(),
        target: format!("{BASE}{path}"),
        authorization: ADMIN.to_owned(),
        content_type: JSON.to_owned(),
        body: body.to_string(),
        status: None,
    }
}

/// The body that creates a container.
pub fn layout(name: &str, container_type: &str, rowkey: bool, columns: &str) -> Value {
    let column = |text: &str| {
        let keys = ["name", "type", "timePrecision"];
        Value::from_iter(keys.into_iter().zip(text.split_whitespace()))
    };
    let columns = Value::from_iter(columns.split(',').map(column));
    json!({"container_name": name, "container_type": container_type, "rowkey": rowkey, "columns": columns})
}
