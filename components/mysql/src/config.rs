//! The exporter's settings.

use std::collections::BTreeMap;

use freshet_config::{ConfigError, InvalidValue, Secret, Settings};
use freshet_model::Signal;
use freshet_net::ClientTls;
use freshet_table::{MetricsTables, Table};
use serde::Deserialize;

use crate::dsn::{Address, Dsn, TlsMode};

const DEFAULT_CONNECTIONS: u16 = 4;

/// Checked settings.
pub(crate) struct Config {
    /// With the keys that override its parts applied.
    pub dsn: Dsn,
    /// `None` for a connection in the clear.
    pub tls: Option<ClientTls>,
    pub max_connections: usize,
    pub on_duplicate: Option<OnDuplicate>,
    pub create_schema: bool,
    pub table_names: BTreeMap<Table, String>,
}

/// What becomes of a row whose unique key the table already holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnDuplicate {
    /// It is delivered if the stored row is the same, and otherwise rejected.
    Compare,
    Ignore,
    Update,
    Error,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    endpoint: Secret,
    dsn: Secret,
    username: String,
    password: Secret,
    database: String,
    max_connections: Option<u16>,
    on_duplicate: Option<OnDuplicate>,
    create_schema: Option<bool>,
    logs_table_name: String,
    traces_table_name: String,
    metrics_tables: MetricsTables,
}

impl Config {
    /// Only dbatcher's rows are dropped by default, as that tool documents.
    pub fn on_duplicate(&self, signal: Signal) -> OnDuplicate {
        let default = if signal == Signal::Rows {
            OnDuplicate::Ignore
        } else {
            OnDuplicate::Compare
        };
        self.on_duplicate.unwrap_or(default)
    }

    pub fn read(mut settings: Settings) -> Result<Self, ConfigError> {
        // The driver takes its certificate only once.
        let tls = ClientTls::take(&mut settings.clone())?;
        settings.ignore_go_only(&["tls.reload_interval"]);
        settings.discard(&["tls"]);
        let written: Written = settings.parse()?;
        let table_names = written
            .metrics_tables
            .with(&written.logs_table_name, &written.traces_table_name);
        let (key, dsn) = match (written.endpoint.expose(), written.dsn.expose()) {
            ("", "") => (
                "endpoint",
                Err("give a URL such as mysql://localhost:3306/otel, or a dsn".into()),
            ),
            (url, "") => ("endpoint", Dsn::from_url(url)),
            ("", text) => ("dsn", Dsn::from_go(text)),
            _ => ("dsn", Err("give either endpoint or dsn".into())),
        };
        let mut dsn = dsn.map_err(|why| settings.error(key, why))?;
        if !dsn.ignored.is_empty() {
            tracing::warn!(
                "mysql: these parameters of the {key} have no effect: {}",
                dsn.ignored.join(", ")
            );
        }
        for (part, given) in [
            (&mut dsn.username, written.username),
            (&mut dsn.database, written.database),
        ] {
            if !given.is_empty() {
                *part = given;
            }
        }
        if !written.password.expose().is_empty() {
            dsn.password = written.password;
        }
        let tls = encryption(&dsn, tls).map_err(|why| settings.error("tls", why))?;
        let max_connections = match written.max_connections.unwrap_or(DEFAULT_CONNECTIONS) {
            0 => u16::MAX,
            most => most,
        };
        Ok(Self {
            dsn,
            tls,
            max_connections: max_connections.into(),
            on_duplicate: written.on_duplicate,
            create_schema: written.create_schema.unwrap_or(true),
            table_names,
        })
    }
}

/// A `tls` block turns TLS on unless it says `insecure`. If it contradicts the parameter, neither
/// is guessed to win.
fn encryption(dsn: &Dsn, block: Option<ClientTls>) -> Result<Option<ClientTls>, InvalidValue> {
    let mut tls = match (dsn.tls, block) {
        (None | Some(TlsMode::Off), None) => return Ok(None),
        (None | Some(TlsMode::Off), Some(block)) if block.is_insecure() => return Ok(None),
        (Some(TlsMode::Named), None) => {
            return Err(
                "the parameter tls must be true, false, skip-verify or preferred, or have a tls \
                 block"
                    .into(),
            );
        }
        (Some(mode), Some(block))
            if block.is_insecure() || matches!(mode, TlsMode::Off | TlsMode::Preferred) =>
        {
            return Err("this block and the parameter tls disagree; remove one".into());
        }
        (_, block) => block.unwrap_or_default(),
    };
    if matches!(dsn.address, Address::Socket(_)) {
        return Err("TLS cannot be used on a Unix socket".into());
    }
    tls.insecure_skip_verify |= matches!(dsn.tls, Some(TlsMode::SkipVerify | TlsMode::Preferred));
    tls.check()?;
    if tls.limits_versions() {
        return Err(
            "min_version and max_version must allow both 1.2 and 1.3; limit them on the server"
                .into(),
        );
    }
    Ok(Some(tls))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(yaml: &str) -> Result<Config, String> {
        Config::read(Settings::from_yaml("exporters.mysql", yaml).unwrap())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn keys_override_the_connection_string() {
        let Config { dsn, .. } = read("{dsn: 'a:b@/c', password: x, database: y}").unwrap();
        assert_eq!(
            [&dsn.username, dsn.password.expose(), &dsn.database],
            ["a", "x", "y"]
        );
    }

    #[test]
    fn each_table_takes_its_own_name() {
        let names = read("{dsn: /, traces_table_name: t, metrics_tables: {summary: {name: s}}}")
            .unwrap()
            .table_names;
        assert_eq!(
            [Table::Logs, Table::Traces, Table::Summary].map(|table| &*names[&table]),
            ["otel_logs", "t", "s"]
        );
    }

    #[test]
    fn tls_is_never_dropped_without_a_word() {
        let unchecked = |yaml| read(yaml).unwrap().tls.map(|tls| tls.insecure_skip_verify);
        assert_eq!(unchecked("{dsn: /}"), None);
        assert_eq!(unchecked("{dsn: /, tls: {insecure: true}}"), None);
        assert_eq!(unchecked("{dsn: /, tls: {insecure: false}}"), Some(false));
        assert_eq!(unchecked("{dsn: /, tls: {}}"), Some(false));
        assert_eq!(
            unchecked("{dsn: /, tls: {reload_interval: 1h}}"),
            Some(false)
        );
        assert_eq!(unchecked("{dsn: '/?tls=true'}"), Some(false));
        assert_eq!(unchecked("{dsn: '/?tls=skip-verify'}"), Some(true));
        for (yaml, why) in [
            ("{dsn: '/?tls=custom'}", "have a tls block"),
            ("{dsn: '/?tls=true', tls: {insecure: true}}", "disagree"),
            ("{dsn: '/?tls=false', tls: {ca_file: ca.pem}}", "disagree"),
            ("{dsn: 'unix(/s)/?tls=true'}", "Unix socket"),
            ("{dsn: /, tls: {min_version: '1.3'}}", "on the server"),
            ("{dsn: /, tls: {cipher_suites: [x]}}", "not supported"),
        ] {
            assert!(read(yaml).err().unwrap().contains(why), "{yaml}");
        }
    }
}
