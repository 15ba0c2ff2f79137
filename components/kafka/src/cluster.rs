//! The settings that the receiver and the exporter share, and their translation for librdkafka.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use freshet_config::{ConfigError, GoDuration, InvalidValue, Secret, Settings};
use freshet_model::Signal;
use freshet_net::ClientTls;
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use serde::Deserialize;

const GO_ONLY: [&str; 8] = [
    "auth.sasl.version",
    "metadata.full",
    "metadata.retry",
    "profiles",
    "protocol_version",
    "resolve_canonical_bootstrap_servers_only",
    "tls.reload_interval",
    "use_leader_epoch",
];
const MECHANISMS: &str = "the mechanisms are PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512";
const UNSUPPORTED: [(&str, &str); 6] = [
    ("auth.kerberos", MECHANISMS),
    (
        "auth.plain_text",
        "write auth.sasl, with the mechanism PLAIN",
    ),
    ("auth.sasl.aws_msk", MECHANISMS),
    ("auth.sasl.oauthbearer_token_source", MECHANISMS),
    ("tls.cipher_suites", "OpenSSL's configuration decides"),
    ("tls.curve_preferences", "OpenSSL's configuration decides"),
];
const MAX_TOPIC_LENGTH: usize = 249;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sasl {
    mechanism: String,
    username: String,
    password: Secret,
}

/// How to reach the brokers, and how a client is to behave.
pub struct Cluster {
    /// Separated by commas.
    pub brokers: String,
    tls: Option<ClientTls>,
    /// It holds the password, so it is never printed.
    properties: ClientConfig,
}

impl Cluster {
    /// Takes the shared keys out of `settings`.
    pub fn read(settings: &mut Settings) -> Result<Self, ConfigError> {
        // Even an empty block asks for encryption.
        let has_tls = settings.contains("tls");
        if settings.contains("auth.tls") {
            return Err(settings.error("auth.tls", "not supported: write tls beside auth"));
        }
        settings.ignore_go_only(&GO_ONLY);
        UNSUPPORTED
            .iter()
            .try_for_each(|(key, why)| settings.refuse(key, why))?;
        let tls: ClientTls = settings.take("tls")?.unwrap_or_default();
        check_tls(&tls).map_err(|why| settings.error("tls", why))?;
        let tls = (has_tls && !tls.is_insecure()).then_some(tls);

        let mut cluster = Self {
            brokers: read_brokers(settings)?,
            tls,
            properties: ClientConfig::new(),
        };
        cluster
            .properties
            .set_log_level(RDKafkaLogLevel::Warning)
            .set("bootstrap.servers", &cluster.brokers);
        // Otherwise a broker could ask the client to push metrics to it.
        cluster.set("enable.metrics.push", false);
        cluster.set("socket.keepalive.enable", true);
        cluster.text(settings, "client_id", "client.id", "otel-collector")?;
        cluster.text(settings, "rack_id", "client.rack", "")?;
        cluster.duration(
            settings,
            "conn_idle_timeout",
            "connections.max.idle.ms",
            Duration::from_secs(540),
        )?;
        let dial = Duration::from_secs(10);
        let refresh = Duration::from_secs(30);
        cluster.duration(
            settings,
            "dial_timeout",
            "socket.connection.setup.timeout.ms",
            dial,
        )?;
        cluster.duration(
            settings,
            "metadata.refresh_interval",
            "topic.metadata.refresh.interval.ms",
            refresh,
        )?;

        let sasl: Option<Sasl> = settings.take("auth.sasl")?;
        let protocol = match (sasl.is_some(), cluster.tls.is_some()) {
            (false, false) => "plaintext",
            (false, true) => "ssl",
            (true, false) => "sasl_plaintext",
            (true, true) => "sasl_ssl",
        };
        cluster.set("security.protocol", protocol);
        if let Some(Sasl {
            mechanism,
            username,
            password,
        }) = sasl
        {
            if !["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].contains(&mechanism.as_str()) {
                return Err(settings.error(
                    "auth.sasl.mechanism",
                    format!("not supported: {MECHANISMS}"),
                ));
            }
            if username.is_empty() || password.expose().is_empty() {
                return Err(settings.error(
                    "auth.sasl",
                    "the username and the password must not be empty",
                ));
            }
            cluster.set("sasl.mechanism", mechanism);
            cluster.set_for(settings, "auth.sasl.username", "sasl.username", username)?;
            cluster.set_for(
                settings,
                "auth.sasl.password",
                "sasl.password",
                password.expose(),
            )?;
        }
        Ok(cluster)
    }

    /// Sets a `property` of librdkafka to a value of our own choosing.
    pub fn set(&mut self, property: &str, value: impl ToString) {
        self.properties.set(property, value.to_string());
    }

    /// Sets it to the user's value for `key`, which librdkafka checks.
    pub fn set_for(
        &mut self,
        settings: &Settings,
        key: &str,
        property: &str,
        value: impl ToString,
    ) -> Result<(), ConfigError> {
        let checked = ClientConfig::new()
            .set(property, value.to_string())
            .create_native_config();
        checked.map_err(|error| settings.error(key, describe(&error)))?;
        self.set(property, value);
        Ok(())
    }

    /// Moves the text under `key` to `property`.
    pub fn text(
        &mut self,
        settings: &mut Settings,
        key: &str,
        property: &str,
        default: &str,
    ) -> Result<(), ConfigError> {
        let text: Option<String> = settings.take(key)?;
        self.set_for(settings, key, property, text.as_deref().unwrap_or(default))
    }

    /// Moves the number under `key` to `property`, and returns it.
    pub fn number(
        &mut self,
        settings: &mut Settings,
        key: &str,
        property: &str,
        default: i32,
    ) -> Result<i32, ConfigError> {
        let number = settings.take(key)?.unwrap_or(default);
        self.set_for(settings, key, property, number)
            .map(|()| number)
    }

    /// Moves the duration under `key` to `property`, in milliseconds, and returns it.
    pub fn duration(
        &mut self,
        settings: &mut Settings,
        key: &str,
        property: &str,
        default: Duration,
    ) -> Result<Duration, ConfigError> {
        let duration = settings
            .take(key)?
            .map_or(default, |GoDuration(duration)| duration);
        // librdkafka would wrap a larger number round.
        let milliseconds = i32::try_from(duration.as_millis()).unwrap_or(i32::MAX);
        self.set_for(settings, key, property, milliseconds)
            .map(|()| duration)
    }

    /// Reads the certificates, and gives all that a client is made from.
    pub fn load(&self) -> Result<ClientConfig, InvalidValue> {
        let mut properties = self.properties.clone();
        let Some(tls) = &self.tls else {
            return Ok(properties);
        };
        if tls.insecure_skip_verify {
            properties.set("enable.ssl.certificate.verification", "false");
            properties.set("ssl.endpoint.identification.algorithm", "none");
        } else {
            let roots = tls.root_certificates()?;
            if roots.is_empty() {
                return Err(
                    "tls: this system has no certificate authorities; set tls.ca_file".into(),
                );
            }
            properties.set(
                "ssl.ca.pem",
                String::from_iter(roots.iter().map(|root| certificate_pem(root))),
            );
        }
        if let Some([chain, key]) = tls.identity_pem()? {
            properties.set("ssl.certificate.pem", String::from_utf8_lossy(&chain));
            properties.set("ssl.key.pem", String::from_utf8_lossy(&key));
        }
        Ok(properties)
    }
}

fn read_brokers(settings: &mut Settings) -> Result<String, ConfigError> {
    let brokers: Vec<String> = settings
        .take("brokers")?
        .unwrap_or_else(|| vec!["localhost:9092".to_owned()]);
    let brokers = brokers.join(",");
    // librdkafka would take a scheme for a security protocol, and skip an address that it cannot
    // parse.
    let is_address = |broker: &str| {
        let (host, port) = match broker.rsplit_once(':') {
            Some((host, port)) if !broker.ends_with(']') => (host, port),
            _ => (broker, "9092"),
        };
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-:[]%".contains(letter);
        !host.is_empty() && host.chars().all(is_plain) && port.parse::<u16>().is_ok()
    };
    if !brokers.split(',').map(str::trim).all(is_address) {
        return Err(settings.error(
            "brokers",
            "expected one or more of host:port, without a scheme",
        ));
    }
    Ok(brokers)
}

fn check_tls(tls: &ClientTls) -> Result<(), InvalidValue> {
    tls.check()?;
    if tls.server_name()?.is_some() {
        return Err(
            "server_name_override is not supported: each broker must bear its own name".into(),
        );
    }
    if tls.limits_versions() {
        return Err("min_version and max_version must allow both 1.2 and 1.3".into());
    }
    Ok(())
}

fn certificate_pem(der: &[u8]) -> String {
    let lines = String::from_iter(
        der.chunks(48)
            .map(|line| BASE64_STANDARD.encode(line) + "\n"),
    );
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

/// The error's text, without the value of a property, which may be a secret.
pub fn describe(error: &KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, why, ..) => why.trim().to_owned(),
        KafkaError::Nul(_) => "it must not hold a NUL character".to_owned(),
        other => other.to_string(),
    }
}

/// The Collector's topic for `signal`.
pub fn default_topic(signal: Signal) -> String {
    format!(
        "otlp_{}",
        if signal == Signal::Traces {
            "spans"
        } else {
            signal.name()
        }
    )
}

/// Checks a topic's name by Kafka's rules.
pub fn check_topic(name: &str) -> Result<(), InvalidValue> {
    let is_legal = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    if matches!(name, "" | "." | "..")
        || name.len() > MAX_TOPIC_LENGTH
        || !name.chars().all(is_legal)
    {
        return Err(format!(
            "a topic's name is 1 to {MAX_TOPIC_LENGTH} letters, digits, `.`, `_` and `-`"
        )
        .into());
    }
    Ok(())
}
