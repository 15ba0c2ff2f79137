//! One connection: its options, its session and its queries.

use freshet_net::ClientTls;
use freshet_runtime::{ExportError, StartError};
use mysql_async::prelude::Queryable;
use mysql_async::{
    ClientIdentity, Conn, DriverError, Error, Opts, OptsBuilder, Row, SslOpts, Value,
};

use crate::config::Config;
use crate::dsn::{Address, TlsMode};
use crate::failure::refusal;

/// Strict, so that the server refuses what it would otherwise clip. The short `wait_timeout` makes
/// it end a transaction whose client has vanished, and with it the lock that a retry waits for.
const SESSION: &str = "SET NAMES utf8mb4, autocommit = 1, completion_type = 0, wait_timeout = 60, \
                       sql_mode = IF(FIND_IN_SET('NO_AUTO_VALUE_ON_ZERO', @@sql_mode), \
                       'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES', 'STRICT_ALL_TABLES')";
/// A statement's packet also holds a command byte, and must stay below the limit.
const PACKET_OVERHEAD: usize = 16;

pub(crate) struct Connection {
    pub driver: Conn,
    /// The most bytes in a statement.
    pub max_statement: usize,
}

impl Connection {
    pub async fn open(options: &Opts, config: &Config) -> Result<Self, ExportError> {
        let driver = match Conn::new(options.clone()).await {
            Err(Error::Driver(DriverError::NoClientSslFlagFromServer))
                if config.dsn.tls == Some(TlsMode::Preferred) =>
            {
                Conn::new(OptsBuilder::from_opts(options.clone()).ssl_opts(None)).await
            }
            other => other,
        };
        let mut connection = Self {
            driver: driver.map_err(refusal)?,
            max_statement: 0,
        };
        connection.run(SESSION).await?;
        // MySQL wants a privilege for this. Without it, an insert of many duplicates only takes
        // longer.
        match connection.run("SET max_error_count = 65535").await {
            Ok(()) | Err(ExportError::Table(_)) => {}
            Err(other) => return Err(other),
        }
        let [limit] = connection.row("SELECT @@max_allowed_packet").await?;
        let limit = number::<usize>(&limit)?.min(config.dsn.max_packet.unwrap_or(usize::MAX));
        connection.max_statement = limit.saturating_sub(PACKET_OVERHEAD);
        Ok(connection)
    }

    /// Runs one statement.
    pub async fn run(&mut self, sql: &str) -> Result<(), ExportError> {
        self.driver.query_drop(sql).await.map_err(refusal)
    }

    /// The first `N` cells of each row, as text. A null is empty.
    pub async fn rows<const N: usize>(
        &mut self,
        sql: &str,
    ) -> Result<Vec<[String; N]>, ExportError> {
        let rows: Vec<Row> = self.driver.query(sql).await.map_err(refusal)?;
        let cell = |row: &Row, index| match row.as_ref(index) {
            Some(Value::Bytes(bytes)) => String::from_utf8_lossy(bytes).into_owned(),
            _ => String::new(),
        };
        Ok(rows
            .iter()
            .map(|row| std::array::from_fn(|index| cell(row, index)))
            .collect())
    }

    /// The same for a query that always gives one row.
    pub async fn row<const N: usize>(&mut self, sql: &str) -> Result<[String; N], ExportError> {
        self.rows(sql)
            .await?
            .pop()
            .ok_or_else(|| ExportError::Unavailable("a query got no answer".to_owned()))
    }
}

pub(crate) fn number<T: std::str::FromStr>(text: &str) -> Result<T, ExportError> {
    text.parse().map_err(|_| {
        ExportError::Fatal(format!("it answered {text:?} where a number was expected"))
    })
}

/// No database is chosen, because it may not exist yet. Statements name theirs.
pub(crate) fn options(config: &Config) -> Result<Opts, StartError> {
    let dsn = &config.dsn;
    let builder = match &dsn.address {
        Address::Tcp(host, port) => OptsBuilder::default().ip_or_hostname(host).tcp_port(*port),
        Address::Socket(path) => OptsBuilder::default().socket(Some(path)),
    };
    let builder = builder
        .user(Some(&dsn.username))
        .pass(Some(dsn.password.expose()))
        // Otherwise the driver moves to a local socket of the name that the server gives, which may
        // be another's.
        .prefer_socket(false)
        .enable_cleartext_plugin(dsn.allows_cleartext_password)
        .ssl_opts(config.tls.as_ref().map(tls_options).transpose()?);
    Ok(builder.into())
}

fn tls_options(tls: &ClientTls) -> Result<SslOpts, StartError> {
    let roots = tls
        .root_certificates()?
        .into_iter()
        .map(|certificate| certificate.to_vec().into());
    let identity = tls
        .identity_pem()?
        .map(|[chain, key]| ClientIdentity::new(chain.into(), key.into()));
    Ok(SslOpts::default()
        .with_root_certs(roots.collect())
        // The driver wants some root even when it checks nothing.
        .with_disable_built_in_roots(!tls.insecure_skip_verify)
        .with_danger_accept_invalid_certs(tls.insecure_skip_verify)
        .with_danger_tls_hostname_override(
            tls.server_name_override
                .clone()
                .filter(|name| !name.is_empty()),
        )
        .with_client_identity(identity))
}
