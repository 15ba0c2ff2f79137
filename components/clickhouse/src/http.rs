//! ClickHouse's HTTP interface.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use clickhouse::query::Query;
use clickhouse::{Client, Compression, RowOwned, RowRead};
use freshet_net::HttpClient;
use freshet_runtime::{ExportError, StartError};

use crate::config::{Config, HTTP_INSERT_SETTINGS};
use crate::failure::classify;
use crate::frames::Codec;
use crate::statement::Statement;
use crate::tcp::Settings;

/// One host.
pub(crate) struct WebClient {
    client: Client,
    /// Its address as messages show it.
    origin: String,
    config: Arc<Config>,
}

impl WebClient {
    pub fn new(url: &str, config: &Arc<Config>) -> Result<Self, StartError> {
        let is_encrypted = url.starts_with("https:");
        let http = HttpClient::pool(&config.tls, is_encrypted, freshet_net::Route::Direct)?;

        // Inserts arrive here already compressed, and answers are small.
        let mut client = Client::with_http_client(http)
            .with_url(url)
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
        Ok(Self {
            client,
            origin: origin(url),
            config: config.clone(),
        })
    }

    pub async fn execute(&self, text: &str, settings: &Settings<'_>) -> Result<(), ExportError> {
        let query = self
            .query(text, settings)
            .with_setting("wait_end_of_query", "1");
        query.execute().await.map_err(|error| self.classify(&error))
    }

    pub async fn select<T: RowOwned + RowRead>(
        &self,
        text: &str,
        settings: &Settings<'_>,
    ) -> Result<Vec<T>, ExportError> {
        self.query(text, settings)
            .fetch_all()
            .await
            .map_err(|error| self.classify(&error))
    }

    pub async fn insert(
        &self,
        statement: &Statement,
        settings: &Settings<'_>,
        block: Bytes,
    ) -> Result<(), ExportError> {
        let compression = (statement.codec != Codec::None).then_some(("decompress", "1"));
        let mut insert = self.client.insert_formatted_with(&statement.text);
        for (name, value) in settings
            .iter()
            .chain(&HTTP_INSERT_SETTINGS)
            .chain(&compression)
        {
            insert = insert.with_setting(*name, *value);
        }
        let sent = insert.send(block).await;
        // The server's answer says more than a failure to send does.
        insert
            .end()
            .await
            .and(sent)
            .map_err(|error| self.classify(&error))
    }

    fn query(&self, text: &str, settings: &Settings<'_>) -> Query {
        let with = |query: Query, (name, value): &(&str, &str)| query.with_setting(*name, *value);
        settings.iter().fold(self.client.query_raw(text), with)
    }

    fn classify(&self, error: &clickhouse::error::Error) -> ExportError {
        classify(&self.origin, error, &self.config.secrets())
    }
}

/// The URL without its path, which comes from a parameter and may hold a proxy's token.
fn origin(url: &str) -> String {
    let end = url
        .match_indices('/')
        .nth(2)
        .map_or(url.len(), |(at, _)| at + 1);
    url[..end].to_owned()
}
