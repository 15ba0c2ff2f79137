//! The exporter's settings.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_config::{ConfigError, GoDuration, InvalidValue, Secret, Settings};
use freshet_net::ClientTls;
use freshet_table::{MetricsTables, Table};
use serde::Deserialize;

use crate::endpoint::{Endpoint, HostAddress, Params};
use crate::frames::Codec;
use crate::sql;

/// Parameters of the Go driver that have no meaning here.
const DRIVER_PARAMS: &[&str] = &[
    "block_buffer_size",
    "client_info_product",
    "compress_level",
    "conn_max_lifetime",
    "connection_open_strategy",
    "debug",
    "dial_timeout",
    "max_compression_buffer",
    "max_idle_conns",
    "max_open_conns",
    "read_timeout",
];

/// Server settings on which a confirmed, once-only insert depends.
pub(crate) const INSERT_SETTINGS: [(&str, &str); 4] = [
    ("async_insert", "0"),
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
    ("insert_deduplicate", "1"),
    // The older name of `distributed_foreground_insert`, which all versions know.
    ("insert_distributed_sync", "1"),
];

/// Those that only HTTP needs.
pub(crate) const HTTP_INSERT_SETTINGS: [(&str, &str); 2] = [
    // A column that has changed its type must not be given values that were made for the old one.
    ("input_format_native_allow_types_conversion", "0"),
    ("wait_end_of_query", "1"),
];

/// Parameters that would undo those settings, or garble the exchange.
const RESERVED_PARAMS: &[&str] = &[
    "decompress",
    "deduplicate_insert",
    "default_format",
    "distributed_foreground_insert",
    "insert_deduplication_token",
    "query",
    "send_logs_level",
    "wait_for_async_insert",
];

/// Checked settings.
pub(crate) struct Config {
    pub hosts: Vec<HostAddress>,
    pub username: String,
    pub password: Secret,
    pub database: String,
    pub server_settings: Params,
    pub tls: ClientTls,
    pub codec: Codec,
    pub table_names: BTreeMap<Table, String>,
    pub create_schema: bool,
    pub ttl: Duration,
    pub cluster_name: String,
    pub table_engine: Engine,
    pub database_engine: Engine,
    pub json: bool,
    pub on_expired: OnExpired,
    pub allow_delete_with_ttl: bool,
}

/// What to do with rows that the table's TTL would remove at once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnExpired {
    #[default]
    Fail,
    Skip,
}

impl OnExpired {
    /// What applies to the rows of `origin`.
    pub fn for_rows_of(self, origin: &freshet_model::Origin) -> Self {
        if origin.is_reread { Self::Skip } else { self }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Engine {
    pub name: String,
    /// SQL, by definition.
    pub params: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    endpoint: Secret,
    username: String,
    password: Secret,
    database: String,
    connection_params: Params,
    compress: String,
    create_schema: Option<bool>,
    ttl: GoDuration,
    logs_table_name: String,
    traces_table_name: String,
    metrics_tables: MetricsTables,
    cluster_name: String,
    table_engine: Engine,
    database_engine: Engine,
    json: bool,
    on_expired: OnExpired,
    allow_delete_with_ttl: bool,
}

impl Config {
    pub fn read(mut settings: Settings) -> Result<Self, ConfigError> {
        // The Go exporter accepts `metrics_table_name`, but its defaults for `metrics_tables`
        // always win.
        settings.ignore_go_only(&["async_insert", "metrics_table_name", "profiles_table_name"]);
        settings.refuse("auth", "give username and password instead")?;
        let mut tls = ClientTls::take(&mut settings)?.unwrap_or_default();
        let written: Written = settings.parse()?;
        let table_names = written
            .metrics_tables
            .with(&written.logs_table_name, &written.traces_table_name);

        let bad_endpoint = |why| settings.error("endpoint", why);
        let mut endpoint = Endpoint::parse(written.endpoint.expose()).map_err(bad_endpoint)?;
        endpoint.params.extend(written.connection_params);
        tls.insecure_skip_verify |= endpoint.take_flag("skip_verify");
        tls.server_name_override = endpoint
            .take("tls_server_name")
            .or(tls.server_name_override);
        let hosts = endpoint.take_hosts(tls.is_wanted()).map_err(bad_endpoint)?;
        tls.check().map_err(|why| settings.error("tls", why))?;

        let compress = endpoint.take("compress").unwrap_or(written.compress);
        let codec = codec(&compress).map_err(|why| settings.error("compress", why))?;
        let username = first_set([
            Some(written.username),
            endpoint.take("username"),
            endpoint.take("user"),
        ]);
        let password = first_set([
            Some(written.password.expose().to_owned()),
            endpoint.take("password"),
        ]);
        let database = Some(written.database).filter(|name| name != "default");
        let database = first_set([database, endpoint.take("database")]);
        // Such a name rules out Basic authentication, and ClickHouse's own headers take less.
        if username.as_ref().is_some_and(|name| name.contains(':')) {
            for (key, text) in [("username", &username), ("password", &password)] {
                if text
                    .as_ref()
                    .is_some_and(|text| text.contains(char::is_control) || text.trim() != text)
                {
                    let why = "beside a colon in the username, HTTP cannot carry a line break, \
                               another control character, or a space at either end";
                    return Err(settings.error(key, why));
                }
            }
        }
        for (key, engine) in [
            ("table_engine", &written.table_engine),
            ("database_engine", &written.database_engine),
        ] {
            if !engine.name.chars().all(|c| c.is_ascii_alphanumeric()) {
                return Err(settings.error(
                    key,
                    "name takes only an engine's name; its arguments go in params",
                ));
            }
        }
        if written.ttl.0.subsec_nanos() != 0 {
            return Err(settings.error("ttl", "expected a whole number of seconds"));
        }

        Ok(Self {
            hosts,
            username: username.unwrap_or_else(|| "default".to_owned()),
            password: password.unwrap_or_default().into(),
            database: database.unwrap_or_else(|| "default".to_owned()),
            server_settings: server_settings(endpoint.params).map_err(bad_endpoint)?,
            tls,
            codec,
            table_names,
            create_schema: written.create_schema.unwrap_or(true),
            ttl: written.ttl.0,
            cluster_name: written.cluster_name,
            table_engine: written.table_engine,
            database_engine: written.database_engine,
            json: written.json,
            on_expired: written.on_expired,
            allow_delete_with_ttl: written.allow_delete_with_ttl,
        })
    }

    /// The password and the values of the endpoint's parameters, which a server may repeat in an
    /// error.
    pub fn secrets(&self) -> Vec<String> {
        let password = self.password.expose().to_owned();
        self.server_settings
            .values()
            .cloned()
            .chain([password])
            .collect()
    }

    /// A table of the configured database, quoted.
    pub fn qualified(&self, table: &str) -> String {
        sql::qualified(&self.database, table)
    }

    /// The clause that makes a statement run on the configured cluster.
    pub fn on_cluster(&self) -> String {
        match self.cluster_name.as_str() {
            "" => String::new(),
            name => format!(" ON CLUSTER {}", sql::identifier(name)),
        }
    }

    /// The same for a statement about a table. A `Replicated` database spreads those itself, and
    /// refuses the clause.
    pub fn tables_on_cluster(&self) -> String {
        let is_replicated = self.database_engine.name == "Replicated" && self.database != "default";
        if is_replicated {
            String::new()
        } else {
            self.on_cluster()
        }
    }
}

fn first_set(candidates: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    candidates
        .into_iter()
        .flatten()
        .find(|text| !text.is_empty())
}

fn codec(name: &str) -> Result<Codec, &'static str> {
    match name {
        "" | "lz4" | "lz4hc" | "true" | "1" => Ok(Codec::Lz4),
        "none" | "false" | "0" => Ok(Codec::None),
        "zstd" => Ok(Codec::Zstd),
        "gzip" | "deflate" | "br" => {
            tracing::info!("clickhouse: compressing with zstd in place of {name}");
            Ok(Codec::Zstd)
        }
        _ => Err("expected lz4, zstd, none, gzip, deflate or br"),
    }
}

/// The parameters that go to the server.
fn server_settings(mut params: Params) -> Result<Params, InvalidValue> {
    if params.contains_key("http_proxy") {
        return Err("the http_proxy parameter is not supported".into());
    }
    let ours = DRIVER_PARAMS.iter().chain(RESERVED_PARAMS).chain(
        INSERT_SETTINGS
            .iter()
            .chain(&HTTP_INSERT_SETTINGS)
            .map(|(name, _)| name),
    );
    let ignored: Vec<&str> = ours
        .copied()
        .filter(|name| params.remove(*name).is_some())
        .collect();
    if !ignored.is_empty() {
        tracing::warn!(
            "clickhouse: ignoring the connection parameters {}",
            ignored.join(", ")
        );
    }
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(yaml: &str) -> Result<Config, String> {
        Config::read(Settings::from_yaml("exporters.clickhouse", yaml).unwrap())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn endpoints_on_the_usual_ports_are_tried_over_http() {
        for (endpoint, urls) in [
            ("tcp://db:9000?dial_timeout=10s", "http://db:8123/"),
            ("clickhouse://db", "http://db:8123/"),
            (
                "tcp://a:9000,[::1]:9000/otel",
                "http://a:8123/ http://[::1]:8123/",
            ),
            ("clickhouse://db:9440?secure=true", "https://db:8443/"),
            ("tcp://db?secure", "https://db:8443/"),
            ("tcp://db:19000", "tcp://db:19000"),
            ("https://db", "https://db/"),
            (
                "http://db:18123?http_path=/proxy/ch",
                "http://db:18123/proxy/ch",
            ),
        ] {
            assert_eq!(
                read(&format!("endpoint: '{endpoint}'"))
                    .unwrap()
                    .hosts
                    .iter()
                    .map(HostAddress::url)
                    .collect::<Vec<_>>()
                    .join(" "),
                urls,
                "{endpoint}"
            );
        }
    }

    #[test]
    fn keys_and_the_endpoint_override_each_other_as_in_go() {
        let endpoint = "endpoint: 'http://u%40x:p%2Fq@db:8123/otel?compress=zstd&max_threads=1&async_insert=1'";
        let config = read(&format!("{endpoint}\ndatabase: default\ncompress: none")).unwrap();
        assert_eq!(
            (
                &*config.username,
                config.password.expose(),
                &*config.database
            ),
            ("u@x", "p/q", "otel")
        );
        assert_eq!(config.codec, Codec::Zstd);
        assert_eq!(
            config.server_settings,
            Params::from([("max_threads".into(), "1".into())])
        );

        let keys = "username: a\npassword: 123\ndatabase: c\nconnection_params: {max_threads: 2}";
        let config = read(&format!("{endpoint}\n{keys}")).unwrap();
        assert_eq!(
            (
                &*config.username,
                config.password.expose(),
                &*config.database
            ),
            ("a", "123", "c")
        );
        assert_eq!(config.server_settings["max_threads"], "2");
    }

    #[test]
    fn only_metrics_tables_renames_a_metric_table() {
        let config = read(
            "{endpoint: 'http://db', metrics_table_name: m, metrics_tables: {sum: {name: s}}}",
        )
        .unwrap();
        let names =
            [Table::Logs, Table::Gauge, Table::Sum].map(|table| &*config.table_names[&table]);
        assert_eq!(names, ["otel_logs", "otel_metrics_gauge", "s"]);
    }

    #[test]
    fn a_replicated_database_is_created_on_the_cluster_and_its_tables_are_not() {
        for (engine, tables_on_cluster) in [("Replicated", false), ("Atomic", true)] {
            let keys = format!("database: d, cluster_name: c, database_engine: {{name: {engine}}}");
            let config = read(&format!("{{endpoint: 'http://db', {keys}}}")).unwrap();
            assert!(
                crate::ddl::database(&config)
                    .ends_with(&format!("ON CLUSTER `c` ENGINE = {engine}"))
            );
            for (_, statement) in crate::ddl::objects(&config, Table::Traces) {
                assert_eq!(
                    statement.contains("ON CLUSTER"),
                    tables_on_cluster,
                    "{statement}"
                );
            }
        }
    }

    #[test]
    fn mistakes_are_explained_without_the_password() {
        for (yaml, expected) in [
            ("database: x", "required"),
            ("endpoint: 'u:hunter2@db:8123'", "http://"),
            ("endpoint: 'http://u:hunter2/x@db'", "percent-encode"),
            ("endpoint: 'http://u:hunter2#@db'", "percent-encode"),
            ("endpoint: 'http://u:1?hunter2@db'", "percent-encode"),
            ("endpoint: 'http://db?secure=true'", "https://"),
            (
                "{endpoint: 'http://db', tls: {ca_file: ca.pem}}",
                "https://",
            ),
            ("{endpoint: 'https://db', tls: {cert_file: c.pem}}", "key"),
            (
                "{endpoint: 'http://db', username: 'a:b', password: \"hunter2\\n\"}",
                "line break",
            ),
            (
                "{endpoint: 'http://db', auth: {authenticator: x}}",
                "not supported",
            ),
            (
                "{endpoint: 'http://db', table_engine: {name: 'Log; DROP'}}",
                "params",
            ),
            ("{endpoint: 'http://db', compress: snappy}", "lz4"),
        ] {
            let error = read(yaml).err().unwrap();
            assert!(
                error.contains(expected) && !error.contains("hunter2"),
                "{yaml}: {error}"
            );
        }
    }
}
