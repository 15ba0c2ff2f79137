//! The connection to ClickHouse.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use clickhouse::query::Query;
use clickhouse::{Client, Compression, RowOwned, RowRead};
use freshet_model::Token;
use freshet_net::HttpClient;
use freshet_runtime::{ExportError, StartError};

use crate::body::Codec;
use crate::config::{Config, INSERT_SETTINGS};
use crate::failure::classify;
use crate::json;
use crate::statement::Statement;

/// The configured hosts. One is used until it cannot be reached, then the next.
pub(crate) struct Hosts {
    /// Each with its address as messages show it.
    hosts: Vec<(String, Client)>,
    /// The password and the values of the endpoint's parameters, which a server may repeat in an
    /// error.
    secrets: Vec<String>,
    current: AtomicUsize,
    /// Older servers refuse the setting that says so, so it is sent only where it is needed.
    insists_on_tokens: AtomicBool,
}

impl Hosts {
    pub fn new(config: &Config) -> Result<Self, StartError> {
        let is_encrypted = config.urls.iter().any(|url| url.starts_with("https:"));
        let http = HttpClient::pool(&config.tls, is_encrypted)?;

        // Inserts arrive here already compressed, and answers are small.
        let mut client = Client::with_http_client(http)
            .with_compression(Compression::None)
            .with_product_info("freshet", env!("CARGO_PKG_VERSION"));
        let password = config.password.expose();
        client = if is_encrypted && password.is_empty() && config.tls.identity_pem()?.is_some() {
            // The server looks at the certificate only when it is told to.
            let client = client.with_header("X-ClickHouse-SSL-Certificate-Auth", "on");
            client.with_user(&config.username)
        } else if config.username.contains(':') {
            // Basic authentication carries any character but a colon in the name. The settings were
            // checked for that.
            client.with_user(&config.username).with_password(password)
        } else {
            let credentials = STANDARD.encode(format!("{}:{password}", config.username));
            client.with_header("Authorization", format!("Basic {credentials}"))
        };
        for (name, value) in &config.server_settings {
            client.set_setting(name, value);
        }
        let hosts = config
            .urls
            .iter()
            .map(|url| (origin(url), client.clone().with_url(url)))
            .collect();
        let mut secrets = Vec::from_iter(config.server_settings.values().cloned());
        secrets.push(password.to_owned());
        Ok(Self {
            hosts,
            secrets,
            current: AtomicUsize::new(0),
            insists_on_tokens: AtomicBool::new(false),
        })
    }

    pub fn insist_on_tokens(&self) {
        self.insists_on_tokens.store(true, Ordering::Relaxed);
    }

    pub async fn execute(&self, statement: &str) -> Result<(), ExportError> {
        self.execute_with(statement, &[]).await
    }

    pub async fn execute_with(
        &self,
        statement: &str,
        settings: &[(&str, &str)],
    ) -> Result<(), ExportError> {
        self.call(|client| {
            query(client, statement, settings)
                .with_setting("wait_end_of_query", "1")
                .execute()
        })
        .await
    }

    pub async fn select<T: RowOwned + RowRead>(&self, text: &str) -> Result<Vec<T>, ExportError> {
        self.select_with(text, &[]).await
    }

    pub async fn select_with<T: RowOwned + RowRead>(
        &self,
        text: &str,
        settings: &[(&str, &str)],
    ) -> Result<Vec<T>, ExportError> {
        self.call(|client| query(client, text, settings).fetch_all())
            .await
    }

    /// Returns once the server has stored the rows, or has recognised the token.
    pub async fn insert(
        &self,
        statement: &Statement,
        token: Token,
        body: Bytes,
    ) -> Result<(), ExportError> {
        self.call(|client| async move {
            let insists = self.insists_on_tokens.load(Ordering::Relaxed);
            let settings = INSERT_SETTINGS
                .into_iter()
                .chain(insists.then_some(("deduplicate_insert", "enable")))
                .chain((statement.codec != Codec::None).then_some(("decompress", "1")))
                .chain(json::SETTINGS.into_iter().filter(|_| statement.has_json));
            let insert = client.insert_formatted_with(&statement.text);
            let mut insert = settings
                .fold(insert, |insert, (name, value)| {
                    insert.with_setting(name, value)
                })
                .with_setting("insert_deduplication_token", token.to_string());
            let sent = insert.send(body).await;
            // The server's answer says more than a failure to send does.
            insert.end().await.and(sent)
        })
        .await
    }

    async fn call<'a, T, F>(
        &'a self,
        request: impl FnOnce(&'a Client) -> F,
    ) -> Result<T, ExportError>
    where
        F: Future<Output = clickhouse::error::Result<T>>,
    {
        let index = self.current.load(Ordering::Relaxed);
        let (url, client) = &self.hosts[index];
        let result = request(client)
            .await
            .map_err(|error| classify(url, &error, &self.secrets));
        if matches!(result, Err(ExportError::Unavailable(_))) {
            self.current
                .store((index + 1) % self.hosts.len(), Ordering::Relaxed);
        }
        result
    }
}

fn query(client: &Client, text: &str, settings: &[(&str, &str)]) -> Query {
    let with = |query: Query, (name, value): &(&str, &str)| query.with_setting(*name, *value);
    settings.iter().fold(client.query_raw(text), with)
}

/// The URL without its path, which comes from a parameter and may hold a proxy's token.
fn origin(url: &str) -> String {
    let end = url
        .match_indices('/')
        .nth(2)
        .map_or(url.len(), |(at, _)| at + 1);
    url[..end].to_owned()
}
