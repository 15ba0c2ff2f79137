//! The receiver's settings.

use std::num::NonZero;

use freshet_config::{ConfigError, Settings};
use freshet_net::{Endpoint, ServerTls};
use freshet_runtime::IntakeSettings;
use serde::Deserialize;

use super::handshake::Security;

const DEFAULT_MAX_CONNECTIONS: NonZero<usize> = NonZero::new(4096).expect("above 0");

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    pub endpoint: Endpoint,
    #[serde(skip)]
    pub tls: Option<ServerTls>,
    #[serde(skip)]
    pub intake: IntakeSettings,
    pub security: Option<Security>,
    pub keep_field_order: bool,
    pub max_message_size: usize,
    pub max_connections: NonZero<usize>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            endpoint: Endpoint::localhost(crate::DEFAULT_PORT),
            tls: None,
            intake: IntakeSettings::default(),
            security: None,
            keep_field_order: false,
            max_message_size: 64 << 20,
            max_connections: DEFAULT_MAX_CONNECTIONS,
        }
    }
}

impl Config {
    pub fn read(mut settings: Settings) -> Result<Self, ConfigError> {
        let tls = ServerTls::take(&mut settings, "tls")?;
        let intake = IntakeSettings::take_without_senders(&mut settings)?;
        let config = Self {
            tls,
            intake,
            ..settings.parse()?
        };
        if !(1..=1 << 30).contains(&config.max_message_size) {
            return Err(settings.error("max_message_size", "it must be from 1 to 1073741824"));
        }
        if config
            .security
            .as_ref()
            .is_some_and(|security| security.shared_key.expose().is_empty())
        {
            return Err(settings.error("security.shared_key", "it must not be empty"));
        }
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(yaml: &str) -> Result<Config, String> {
        Config::read(Settings::from_yaml("fluentforward", yaml).unwrap())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn by_default_it_is_local() {
        assert_eq!(read("{}").unwrap().endpoint.to_string(), "localhost:24224");
    }

    #[test]
    fn mistakes_are_named() {
        for (yaml, expected) in [
            ("max_message_size: 0", "max_message_size: it must be from 1"),
            ("security: {shared_key: ''}", "shared_key"),
            ("security: {shared_key: null}", "shared_key"),
            ("security: {self_hostname: a}", "shared_key"),
            (
                "security: {shared_key: a, users: [{username: b}]}",
                "password",
            ),
            ("tls: {cert_file: a.pem}", "key_file"),
        ] {
            assert!(
                read(yaml).is_err_and(|error| error.contains(expected)),
                "{yaml}"
            );
        }
    }
}
