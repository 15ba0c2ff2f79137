//! The connection to ClickHouse.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use clickhouse::{Client, Compression, RowOwned, RowRead};
use freshet_model::Token;
use freshet_net::HttpClient;

use crate::body::Codec;
use crate::config::{Config, INSERT_SETTINGS};
use crate::failure::{Cause, Failure};
use crate::statement::Statement;

/// The configured hosts. One is used until it cannot be reached, then the next.
pub(crate) struct Server {
    hosts: Vec<(String, Client)>,
    current: AtomicUsize,
}

impl Server {
    pub fn new(config: &Config) -> Result<Self, String> {
        let http = HttpClient::pool(&config.tls, config.urls.iter().any(|url| url.starts_with("https:")))?;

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
