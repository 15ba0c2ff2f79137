//! ClickHouse's native protocol.

mod connection;
mod packets;
mod results;

use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use freshet_runtime::{ExportError, StartError};
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use self::connection::{Connection, Failure};
pub(crate) use self::packets::Settings;
use crate::config::Config;
use crate::endpoint::NativeAddress;
use crate::failure::{Kind, explain, kind_of_answer};
use crate::statement::Statement;

/// One host, and the connections to it that are idle.
pub(crate) struct NativeClient {
    address: NativeAddress,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    config: Arc<Config>,
    idle: Mutex<Vec<Connection>>,
}

impl NativeClient {
    pub fn new(address: &NativeAddress, config: &Arc<Config>) -> Result<Self, StartError> {
        let mut tls = None;
        if address.is_secure {
            let dialled = ServerName::try_from(address.bare_host().to_owned());
            let dialled = dialled.map_err(|_| format!("{} is not a host name", address.host))?;
            let name = config.tls.server_name()?.unwrap_or(dialled);
            tls = Some((Arc::new(config.tls.load(true)?).into(), name));
        }
        Ok(Self {
            address: address.clone(),
            tls,
            config: config.clone(),
            idle: Mutex::default(),
        })
    }

    /// Whether the server is from before tokens, and before it could hash rows.
    pub async fn is_old(&self) -> Result<bool, ExportError> {
        let connection = self.connection().await?;
        let is_old = connection.is_old();
        self.finish(connection, Ok(is_old))
    }

    /// Runs any statement but an insert, and returns its rows.
    pub async fn query<T: DeserializeOwned>(
        &self,
        text: &str,
        settings: &Settings<'_>,
    ) -> Result<Vec<T>, ExportError> {
        let mut connection = self.connection().await?;
        let outcome = connection.query(text, settings).await;
        self.finish(connection, outcome)
    }

    pub async fn insert(
        &self,
        statement: &Statement,
        settings: &Settings<'_>,
        block: Bytes,
    ) -> Result<(), ExportError> {
        let mut connection = self.connection().await?;
        let outcome = connection.insert(statement, settings, &block).await;
        self.finish(connection, outcome)
    }

    /// A connection that has just answered. One that the server has closed meanwhile would
    /// otherwise leave an insert in doubt.
    async fn connection(&self) -> Result<Connection, ExportError> {
        let take_idle = || {
            self.idle
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .pop()
        };
        while let Some(mut connection) = take_idle() {
            if connection.ping().await.is_ok() {
                return Ok(connection);
            }
        }
        self.connect()
            .await
            .map_err(|failure| self.explain(failure, ExportError::Unavailable))
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        let stream = TcpStream::connect((self.address.bare_host(), self.address.port)).await?;
        stream.set_nodelay(true)?;
        let stream: Box<dyn freshet_net::Stream> = match &self.tls {
            Some((connector, name)) => Box::new(connector.connect(name.clone(), stream).await?),
            None => Box::new(stream),
        };
        Connection::open(stream, &self.config).await
    }

    /// After a failure, or if the call is cancelled, the connection is in the middle of something
    /// and is closed.
    fn finish<T>(
        &self,
        connection: Connection,
        outcome: Result<T, Failure>,
    ) -> Result<T, ExportError> {
        let value = outcome.map_err(|failure| self.explain(failure, ExportError::Unclear))?;
        self.idle
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(connection);
        Ok(value)
    }

    fn explain(&self, failure: Failure, kind_if_broken: Kind) -> ExportError {
        let text = failure.to_string();
        let kind = match failure {
            Failure::Exception(_) => kind_of_answer(&text),
            Failure::Changed(_) => ExportError::Table,
            Failure::Unusable(_) => ExportError::Fatal,
            Failure::Broken(_) if text.contains("invalid peer certificate") => ExportError::Fatal,
            Failure::Broken(_) => kind_if_broken,
        };
        explain(kind, &self.address.url(), text, &self.config.secrets())
    }
}
