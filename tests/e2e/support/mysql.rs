//! Databases on MariaDB, or on the server that `FRESHET_TEST_MYSQL` names.

use std::env;
use std::sync::{Arc, LazyLock};

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder, Row};
use serde_json::{Value, json};

use super::proxy::Proxy;
use super::server::Server;
use super::{free_address, project_path, unique_name};

struct MySql {
    _process: Option<Server>,
    options: Opts,
}

static SHARED: LazyLock<Arc<MySql>> = LazyLock::new(|| match env::var("FRESHET_TEST_MYSQL") {
    Ok(url) => {
        let options = Opts::from_url(&url);
        let options =
            options.expect("FRESHET_TEST_MYSQL must look like mysql://USER:PASSWORD@HOST:3306");
        Arc::new(MySql {
            _process: None,
            options,
        })
    }
    Err(_) => MySql::start(&[]),
});

impl MySql {
    fn start(options: &[&str]) -> Arc<Self> {
        // MariaDB takes port 0 for its default, so a free one is found for it.
        let port = free_address().port().to_string();
        let script = project_path("scripts/mariadb-server");
        let args = [&[port.as_str()], options].concat();
        let process = Server::start(script.to_str().unwrap(), &args, &[("TZ", "UTC")]);
        let url = format!("mysql://root@127.0.0.1:{}", process.port("  port: "));
        Arc::new(Self {
            _process: Some(process),
            options: Opts::from_url(&url).unwrap(),
        })
    }

    fn execute(&self, database: Option<&str>, sql: &str) -> mysql_async::Result<Vec<Row>> {
        let options = OptsBuilder::from_opts(self.options.clone())
            .db_name(database)
            .prefer_socket(false);
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(async {
                let mut connection =
                    Conn::new(options.init(vec!["SET time_zone = '+00:00'"])).await?;
                let mut results = connection.query_iter(sql).await?;
                let mut rows = Vec::new();
                while !results.is_empty() {
                    rows.extend(results.collect::<Row>().await?);
                }
                results.drop_result().await?;
                connection.disconnect().await?;
                Ok(rows)
            })
    }
}

/// A new, empty database, dropped with this value. Statements name its tables without qualifying
/// them.
pub struct Database {
    pub name: String,
    server: Arc<MySql>,
}

impl Database {
    pub fn new() -> Self {
        Self::on(SHARED.clone())
    }

    /// One on a MariaDB of its own, which is started with these options.
    pub fn on_new_server(options: &[&str]) -> Self {
        Self::on(MySql::start(options))
    }

    fn on(server: Arc<MySql>) -> Self {
        // Also the name of a user, which has 32 characters at most.
        let name = unique_name()[..32].to_owned();
        server
            .execute(None, &format!("CREATE DATABASE {name}"))
            .unwrap();
        Self { name, server }
    }

    /// The server's host and port.
    pub fn address(&self) -> String {
        format!(
            "{}:{}",
            self.server.options.ip_or_hostname(),
            self.server.options.tcp_port()
        )
    }

    /// Settings for a `mysql` exporter that writes here.
    pub fn exporter(&self) -> Value {
        self.exporter_through(self.address())
    }

    /// The same for an exporter that connects to `address`.
    pub fn exporter_through(&self, address: impl std::fmt::Display) -> Value {
        let options = &self.server.options;
        json!({
            "endpoint": format!("mysql://{address}"), "database": self.name, "timeout": "100s",
            "username": options.user().unwrap_or_default(), "password": options.pass().unwrap_or_default(),
        })
    }

    /// A connection string for this database, as the Go driver takes it.
    pub fn dsn(&self) -> String {
        let options = &self.server.options;
        let user = options.user().unwrap_or_default();
        let password = options.pass().unwrap_or_default();
        format!("{user}:{password}@tcp({})/{}", self.address(), self.name)
    }

    /// A proxy in front of the server, and settings for an exporter that writes here through it.
    pub fn behind_proxy(&self) -> (Proxy, Value) {
        let proxy = Proxy::to(&self.address());
        let settings = self.exporter_through(proxy.address());
        (proxy, settings)
    }

    /// Runs statements in UTC. Returns a line for each row, with tabs between its cells and `NULL`
    /// for a null.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        let rows = match self.server.execute(Some(&self.name), sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql}\n{error}"),
        };
        let cell = |value| match value {
            mysql_async::Value::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            other => other.as_sql(true),
        };
        let line = |row: Row| Vec::from_iter(row.unwrap().into_iter().map(cell)).join("\t");
        Vec::from_iter(rows.into_iter().map(line)).join("\n")
    }

    /// The numbers that a query of one column returns.
    #[track_caller]
    pub fn numbers(&self, sql: &str) -> Vec<u64> {
        self.query(sql)
            .lines()
            .map(|line| line.trim_matches('"').parse().unwrap())
            .collect()
    }

    /// The `seq` attribute of every stored log record, sorted, with repeats.
    #[track_caller]
    pub fn seqs(&self) -> Vec<u64> {
        let mut seqs = self.numbers("SELECT JSON_EXTRACT(LogAttributes, '$.seq') FROM otel_logs");
        seqs.sort_unstable();
        seqs
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let sql = format!(
            "DROP USER IF EXISTS {0}; DROP DATABASE IF EXISTS {0}",
            self.name
        );
        if let Err(error) = self.server.execute(None, &sql) {
            eprintln!("database {} was left behind: {error}", self.name);
        }
    }
}
