//! The Web API's requests, and what its answers mean.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use freshet_net::{HttpClient, SendError};
use freshet_runtime::ExportError;
use freshet_table::client_error;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use hyper::{Method, Request};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::Config;
use crate::container::Container;

/// Above what the Web API answers by default.
const MAX_ANSWER_BYTES: usize = 32 << 20;
const MAX_QUOTED_CHARS: usize = 300;

/// Every container name given to it has passed [`crate::name::check`].
pub(crate) struct Api {
    config: Arc<Config>,
    client: OnceLock<HttpClient>,
}

/// Why a request did not succeed.
#[derive(Debug)]
pub(crate) enum Failure {
    /// There is no such container.
    Missing(String),
    /// A container of that name exists.
    Exists(String),
    /// The request's content was refused.
    Content(String),
    Other(ExportError),
}

impl Failure {
    /// For a request that holds no rows, and so cannot have stored any or be their fault.
    pub fn without_rows(self) -> ExportError {
        match self {
            Self::Missing(text) | Self::Exists(text) | Self::Content(text) => {
                ExportError::Table(text)
            }
            Self::Other(ExportError::Unclear(text)) => ExportError::Unavailable(text),
            Self::Other(refusal) => refusal,
        }
    }

    /// By the status first: the Web API can mix up the messages of concurrent requests.
    pub fn of(status: u16, body: &[u8], place: &str) -> Self {
        let error = serde_json::from_slice::<Value>(body).unwrap_or_default();
        let message = error["errorMessage"].as_str();
        // A gateway's page is not quoted, as it may repeat the request's headers.
        let detail = message.map_or_else(
            || "not an answer of the Web API".to_owned(),
            |message| {
                format!(
                    "code {}: {}",
                    error["errorCode"],
                    message.chars().take(MAX_QUOTED_CHARS).collect::<String>()
                )
            },
        );
        let text = format!("{place}: status {status}, {detail}");
        match (status, message) {
            (400, Some("Cluster not found in repository")) => Self::Other(ExportError::Fatal(text)),
            // Rows always have a value for each column that is known, so the columns are not as
            // known.
            (400, Some("Row data is invalid")) => Self::Other(ExportError::Table(text)),
            (400, Some(_)) | (413, _) => Self::Content(text),
            // Not an outage, despite its status.
            (500, Some(message)) if message.contains("composite row key") => Self::Content(text),
            (404, Some(_)) => Self::Missing(text),
            (409, _) => Self::Exists(text),
            (408 | 429, _) => Self::Other(ExportError::Unavailable(text)),
            (500.., _) => Self::Other(ExportError::Unclear(text)),
            _ => Self::Other(ExportError::Fatal(text)),
        }
    }
}

impl Api {
    pub fn new(config: Arc<Config>) -> Self {
        Self {
            config,
            client: OnceLock::new(),
        }
    }

    pub async fn check_connection(&self) -> Result<(), ExportError> {
        let answer = self
            .call(Method::GET, "checkConnection", Bytes::new())
            .await;
        answer.map(drop).map_err(Failure::without_rows)
    }

    pub async fn info(&self, name: &str) -> Result<Container, Failure> {
        let answer = self
            .call(
                Method::GET,
                &format!("containers/{name}/info"),
                Bytes::new(),
            )
            .await?;
        Container::from_info(&answer).map_err(|why| {
            Failure::Content(format!("the description of {name} cannot be read: {why}"))
        })
    }

    /// It is as well if another writer was first.
    pub async fn create(&self, name: &str, layout: &Container) -> Result<(), ExportError> {
        match self
            .call(Method::POST, "containers", layout.creation(name).into())
            .await
        {
            Ok(_) => tracing::info!("created the GridDB container {name}"),
            Err(Failure::Exists(_)) => {}
            Err(Failure::Content(why)) => {
                return Err(ExportError::Table(format!(
                    "{name} cannot be created: {why}"
                )));
            }
            Err(failure) => return Err(failure.without_rows()),
        }
        Ok(())
    }

    pub async fn put(&self, name: &str, json: Bytes, rows: usize) -> Result<(), Failure> {
        let answer = self
            .call(Method::PUT, &format!("containers/{name}/rows"), json)
            .await?;
        // A gateway's sign-in page also comes with status 200.
        if serde_json::from_slice::<Value>(&answer).is_ok_and(|answer| answer["count"] == rows) {
            return Ok(());
        }
        let base = &self.config.base;
        Err(Failure::Other(ExportError::Unclear(format!(
            "GridDB at {base} did not confirm the {rows} rows for {name}"
        ))))
    }

    /// The rows that meet a TQL condition.
    pub async fn select(&self, name: &str, condition: &str) -> Result<Vec<Vec<Value>>, Failure> {
        #[derive(Deserialize)]
        struct Found {
            results: Vec<Vec<Value>>,
        }
        let query = json!([{"name": name, "stmt": format!("select * where {condition}")}]);
        let answer = self
            .call(Method::POST, "tql", query.to_string().into())
            .await?;
        let [found]: [Found; 1] = serde_json::from_slice(&answer).map_err(|_| {
            Failure::Content(format!("the answer to a query on {name} cannot be read"))
        })?;
        Ok(found.results)
    }

    fn client(&self) -> Result<&HttpClient, String> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = HttpClient::new(
            &self.config.tls,
            self.config.base.starts_with("https:"),
            freshet_net::Route::Direct,
        )?;
        Ok(self.client.get_or_init(|| client))
    }

    async fn call(&self, method: Method, path: &str, body: Bytes) -> Result<Bytes, Failure> {
        let url = format!("{}/{path}", self.config.base);
        let place = format!("GridDB at {url}");
        let fatal = |why: String| Failure::Other(ExportError::Fatal(format!("{place}: {why}")));
        let request = Request::builder()
            .method(method)
            .uri(&url)
            .header(AUTHORIZATION, &self.config.authorization)
            .header(CONTENT_TYPE, "application/json; charset=UTF-8")
            .header(USER_AGENT, concat!("freshet/", env!("CARGO_PKG_VERSION")))
            .body(body)
            .map_err(|why| fatal(why.to_string()))?;
        let client = self
            .client()
            .map_err(|why| Failure::Other(client_error(format!("{place}: {why}"))))?;
        match client.send(request, MAX_ANSWER_BYTES).await {
            Ok(answer) if answer.status().is_success() => Ok(answer.into_body()),
            Ok(answer) => Err(Failure::of(answer.status().as_u16(), answer.body(), &place)),
            Err(SendError::Unsent(why)) if why.contains("invalid peer certificate") => {
                Err(fatal(why))
            }
            Err(SendError::Unsent(why)) => Err(Failure::Other(ExportError::Unavailable(format!(
                "{place}: {why}"
            )))),
            Err(why) => Err(Failure::Other(ExportError::Unclear(format!(
                "{place}: {why}"
            )))),
        }
    }
}
