//! The connection to ClickHouse.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use clickhouse::{Client, Compression, RowOwned, RowRead};
use freshet_model::Token;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;

use crate::body::Codec;
use crate::config::{Config, INSERT_SETTINGS};
use crate::failure::{Cause, Failure};
use crate::statement::Statement;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TCP_KEEPALIVE: Duration = Duration::from_secs(60);
/// Shorter than the three seconds after which older servers close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);

/// The configured hosts. One is used until it cannot be reached, then the next.
pub(crate) struct Server {
    hosts: Vec<(String, Client)>,
    current: AtomicUsize,
}

impl Server {
    pub fn new(config: &Config) -> Result<Self, String> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let tls = config.tls.load(config.urls.iter().any(|url| url.starts_with("https:")))?;
        let mut connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = config.tls.server_name()? {
            connector = connector.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(connector.enable_http1().wrap_connector(tcp));

        // Inserts arrive here already compressed, and answers are small.
        let mut client = Client::with_http_client(http)
            .with_compression(Compression::None)
            .with_product_info("freshet", env!("CARGO_PKG_VERSION"))
            .with_user(&config.username)
            .with_password(config.password.expose());
        for (name, value) in &config.server_settings {
            client.set_setting(name, value);
        }
        let hosts = config.urls.iter().map(|url| (url.clone(), client.clone().with_url(url))).collect();
        Ok(Self { hosts, current: AtomicUsize::new(0) })
    }

    pub async fn execute(&self, statement: &str) -> Result<(), Failure> {
        self.call(|client| client.query_raw(statement).with_setting("wait_end_of_query", "1").execute()).await
    }

    pub async fn select<T: RowOwned + RowRead>(&self, query: &str) -> Result<Vec<T>, Failure> {
        self.call(|client| client.query_raw(query).fetch_all()).await
    }

    /// Returns once the server has stored the rows, or has recognised the token.
    pub async fn insert(&self, statement: &Statement, token: Token, body: Bytes) -> Result<(), Failure> {
        self.call(|client| async move {
            let settings = INSERT_SETTINGS
                .into_iter()
                .chain((statement.codec != Codec::None).then_some(("decompress", "1")))
                .chain(statement.has_json.then_some(("input_format_binary_read_json_as_string", "1")));
            let insert = client.insert_formatted_with(&statement.text);
            let mut insert = settings
                .fold(insert, |insert, (name, value)| insert.with_setting(name, value))
                .with_setting("insert_deduplication_token", token.to_string());
            let sent = insert.send(body).await;
            // The server's answer says more than a failure to send does.
            insert.end().await.and(sent)
        })
        .await
    }

    async fn call<'a, T, F>(&'a self, request: impl FnOnce(&'a Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = clickhouse::error::Result<T>>,
    {
        let index = self.current.load(Ordering::Relaxed);
        let (url, client) = &self.hosts[index];
        let result = request(client).await.map_err(|error| Failure::new(url, &error));
        if result.as_ref().is_err_and(|failure| failure.cause == Cause::Unreachable) {
            self.current.store((index + 1) % self.hosts.len(), Ordering::Relaxed);
        }
        result
    }
}
