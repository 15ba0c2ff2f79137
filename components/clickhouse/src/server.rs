//! The connection to ClickHouse: which host is used, and by which protocol.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use clickhouse::{RowOwned, RowRead};
use freshet_model::Token;
use freshet_runtime::{ExportError, StartError, timed};
use serde::de::IgnoredAny;
use tokio::sync::OnceCell;

use crate::config::{Config, INSERT_SETTINGS};
use crate::endpoint::HostAddress;
use crate::http::WebClient;
use crate::json;
use crate::statement::Statement;
use crate::tcp::{NativeClient, Settings};

/// A firewall may leave a port silent.
const HTTP_PATIENCE: Duration = Duration::from_secs(2);

/// The configured hosts. One is used until it cannot be reached, then the next.
pub(crate) struct Hosts {
    hosts: Vec<Host>,
    current: AtomicUsize,
    /// Older servers refuse the setting that says so, so it is sent only where it is needed.
    insists_on_tokens: AtomicBool,
}

enum Host {
    Http(WebClient),
    Native(NativeClient),
    /// A native address on the usual port. It is reached over HTTP if that works, which is noted.
    Either(WebClient, NativeClient, OnceCell<bool>),
}

enum Route<'a> {
    Http(&'a WebClient),
    Native(&'a NativeClient),
}

impl Host {
    fn new(address: &HostAddress, config: &Arc<Config>) -> Result<Self, StartError> {
        let web = |url| WebClient::new(url, config);
        let native = |address| NativeClient::new(address, config);
        Ok(match address {
            HostAddress::Http(url) => Self::Http(web(url)?),
            HostAddress::Native(address) => Self::Native(native(address)?),
            HostAddress::Either(url, address) => {
                Self::Either(web(url)?, native(address)?, OnceCell::new())
            }
        })
    }

    async fn route(&self) -> Result<Route<'_>, ExportError> {
        Ok(match self {
            Self::Http(web) => Route::Http(web),
            Self::Native(native) => Route::Native(native),
            Self::Either(web, native, uses_http) => {
                if *uses_http
                    .get_or_try_init(|| http_works(web, native))
                    .await?
                {
                    Route::Http(web)
                } else {
                    Route::Native(native)
                }
            }
        })
    }
}

/// An error if neither protocol does.
async fn http_works(web: &WebClient, native: &NativeClient) -> Result<bool, ExportError> {
    // A server that is too old for our inserts over HTTP does not know this setting.
    let settings = [("insert_deduplication_token", "")];
    let Err(over_http) = timed(HTTP_PATIENCE, web.select::<u8>("SELECT 1", &settings)).await else {
        return Ok(true);
    };
    match native.is_old().await {
        Ok(_) => Ok(false),
        Err(ExportError::Unavailable(why)) if over_http.may_pass() => {
            Err(ExportError::Unavailable(format!("{why}; {over_http}")))
        }
        Err(ExportError::Unavailable(_)) => Err(over_http),
        Err(error) => Err(error),
    }
}

impl Hosts {
    pub fn new(config: &Arc<Config>) -> Result<Self, StartError> {
        let hosts = config
            .hosts
            .iter()
            .map(|address| Host::new(address, config));
        Ok(Self {
            hosts: hosts.collect::<Result<_, _>>()?,
            current: AtomicUsize::new(0),
            insists_on_tokens: AtomicBool::new(false),
        })
    }

    pub fn insist_on_tokens(&self) {
        self.insists_on_tokens.store(true, Ordering::Relaxed);
    }

    /// See [`NativeClient::is_old`]. No such server is reached over HTTP.
    pub async fn is_old(&self) -> Result<bool, ExportError> {
        self.call(|route| async move {
            match route {
                Route::Http(_) => Ok(false),
                Route::Native(native) => native.is_old().await,
            }
        })
        .await
    }

    pub async fn execute(&self, statement: &str) -> Result<(), ExportError> {
        self.execute_with(statement, &[]).await
    }

    pub async fn execute_with(
        &self,
        statement: &str,
        settings: &Settings<'_>,
    ) -> Result<(), ExportError> {
        self.call(|route| async move {
            match route {
                Route::Http(web) => web.execute(statement, settings).await,
                Route::Native(native) => native
                    .query::<IgnoredAny>(statement, settings)
                    .await
                    .map(drop),
            }
        })
        .await
    }

    pub async fn select<T: RowOwned + RowRead>(&self, text: &str) -> Result<Vec<T>, ExportError> {
        self.select_with(text, &[]).await
    }

    pub async fn select_with<T: RowOwned + RowRead>(
        &self,
        text: &str,
        settings: &Settings<'_>,
    ) -> Result<Vec<T>, ExportError> {
        self.call(|route| async move {
            match route {
                Route::Http(web) => web.select(text, settings).await,
                Route::Native(native) => native.query(text, settings).await,
            }
        })
        .await
    }

    /// Returns once the server has stored the rows, or has recognised the token.
    pub async fn insert(
        &self,
        statement: &Statement,
        token: Token,
        block: Bytes,
    ) -> Result<(), ExportError> {
        let token = token.to_string();
        let mut settings = INSERT_SETTINGS.to_vec();
        settings.push(("insert_deduplication_token", &token));
        if self.insists_on_tokens.load(Ordering::Relaxed) {
            settings.push(("deduplicate_insert", "enable"));
        }
        if statement.has_json {
            settings.extend(json::SETTINGS);
        }
        self.call(|route| async move {
            match route {
                Route::Http(web) => web.insert(statement, &settings, block).await,
                Route::Native(native) => native.insert(statement, &settings, block).await,
            }
        })
        .await
    }

    async fn call<'a, T, F>(
        &'a self,
        request: impl FnOnce(Route<'a>) -> F,
    ) -> Result<T, ExportError>
    where
        F: Future<Output = Result<T, ExportError>>,
    {
        let index = self.current.load(Ordering::Relaxed);
        let result = match self.hosts[index].route().await {
            Ok(route) => request(route).await,
            Err(error) => Err(error),
        };
        if matches!(result, Err(ExportError::Unavailable(_))) {
            self.current
                .store((index + 1) % self.hosts.len(), Ordering::Relaxed);
        }
        result
    }
}
