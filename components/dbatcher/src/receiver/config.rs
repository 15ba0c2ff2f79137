//! The receiver's settings.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use freshet_config::{ConfigError, Settings};
use freshet_net::{Endpoint, ServerTls};
use freshet_runtime::{Auth, IntakeSettings};
use serde::Deserialize;

use super::allowed_tables::AllowedTables;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    pub endpoint: Endpoint,
    #[serde(skip)]
    pub tls: Option<ServerTls>,
    pub auth: Option<Auth>,
    #[serde(skip)]
    pub allowed_tables: AllowedTables,
    #[serde(skip)]
    pub intake: IntakeSettings,
    pub max_request_body_size: usize,
    pub max_open_tables: usize,
    pub max_connections: Option<NonZero<usize>>,
    pub error_log: ErrorLogConfig,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ErrorLogConfig {
    /// Empty for no log.
    pub path: PathBuf,
    pub pretty_print: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            endpoint: Endpoint::localhost(8124),
            tls: None,
            auth: None,
            allowed_tables: AllowedTables::default(),
            intake: IntakeSettings::default(),
            max_request_body_size: 8 << 20,
            max_open_tables: 1024,
            max_connections: None,
            error_log: ErrorLogConfig::default(),
        }
    }
}

impl Default for ErrorLogConfig {
    fn default() -> Self {
        Self {
            path: "freshet-errors.log".into(),
            pretty_print: false,
        }
    }
}

impl ErrorLogConfig {
    pub fn path(&self) -> Option<&Path> {
        Some(self.path.as_path()).filter(|path| !path.as_os_str().is_empty())
    }
}

impl Config {
    pub fn read(mut settings: Settings) -> Result<Self, ConfigError> {
        let tls = ServerTls::take(&mut settings, "tls")?;
        let allowed_tables = AllowedTables::new(settings.take("allowed_tables")?)
            .map_err(|why| settings.error("allowed_tables", why))?;
        let intake = IntakeSettings::take(&mut settings)?;
        let config = Self {
            tls,
            allowed_tables,
            intake,
            ..settings.parse()?
        };
        for (key, limit) in [
            ("max_request_body_size", config.max_request_body_size),
            ("max_open_tables", config.max_open_tables),
        ] {
            if limit == 0 {
                return Err(settings.error(key, "it must be above 0"));
            }
        }
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(yaml: &str) -> Result<Config, String> {
        Config::read(Settings::from_yaml("dbatcher", yaml).unwrap())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn by_default_it_is_local_and_keeps_an_error_log() {
        let config = read("{}").unwrap();
        assert_eq!(config.endpoint.to_string(), "localhost:8124");
        assert_eq!(config.error_log.path, PathBuf::from("freshet-errors.log"));
        assert!(config.allowed_tables.allow(&"any.table".parse().unwrap()));
    }

    #[test]
    fn mistakes_are_named() {
        for (yaml, expected) in [
            ("allowed_tables: []", "allowed_tables: an empty list"),
            ("allowed_tables: [a, 'b.']", "entry 2"),
            ("max_open_tables: 0", "max_open_tables: it must be above 0"),
            ("endpoint: 'http://a:1'", "no scheme"),
            ("tls: {cert_file: a.pem}", "key_file"),
            ("error_log: {pretty: true}", "pretty_print"),
        ] {
            let error = read(yaml).err().unwrap();
            assert!(error.contains(expected), "{error}");
        }
    }
}
