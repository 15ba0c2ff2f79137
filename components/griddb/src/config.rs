//! The exporter's settings.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use freshet_config::{ConfigError, GoDuration, InvalidValue, Secret, Settings};
use freshet_model::otlp::AnyValue;
use freshet_net::ClientTls;
use freshet_runtime::Buffer;
use freshet_table::{Columns, NamePattern};
use hyper::header::HeaderValue;
use serde::Deserialize;
use url::Url;

use crate::container::{Container, Declared};
use crate::name;

const DEFAULT_CHUNK_RECORDS: usize = 10_000;
const DEFAULT_FLUSH_INTERVAL: Duration = Duration::from_secs(60);
/// What a server with the default block size holds.
pub(crate) const DEFAULT_STRING_BYTES: usize = 31 * 1024;
pub(crate) const DEFAULT_ARRAY_LENGTH: usize = 4000;

/// Checked settings.
pub(crate) struct Config {
    /// The database's URL, with no slash at its end.
    pub base: String,
    pub authorization: HeaderValue,
    pub tls: ClientTls,
    pub container: Option<NamePattern>,
    pub columns: Option<Columns>,
    pub field_order: FieldOrder,
    pub schema: Option<Container>,
    pub create_container: bool,
    pub max_string_bytes: usize,
    pub max_array_length: usize,
    /// Tells apart the settings that decide what is stored where.
    pub label: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FieldOrder {
    #[default]
    Name,
    Position,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    url: Option<Secret>,
    host: Option<Secret>,
    cluster: Option<String>,
    database: Option<String>,
    container: Option<String>,
    username: String,
    password: Secret,
    #[serde(default)]
    columns: BTreeMap<String, String>,
    #[serde(default)]
    field_order: FieldOrder,
    schema: Option<Declared>,
    #[serde(default)]
    create_container: bool,
    max_string_bytes: Option<NonZeroUsize>,
    max_array_length: Option<NonZeroUsize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenBuffer {
    chunk_limit_records: Option<NonZeroUsize>,
    flush_interval: Option<Interval>,
}

/// A duration, or Fluentd's bare number of seconds.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Interval(Duration);

impl TryFrom<String> for Interval {
    type Error = serde::de::value::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = if text.parse::<f64>().is_ok() {
            text + "s"
        } else {
            text
        };
        match GoDuration::deserialize(serde::de::value::StringDeserializer::new(text))? {
            GoDuration(Duration::ZERO) => Err(serde::de::Error::custom("must be above 0")),
            GoDuration(duration) => Ok(Self(duration)),
        }
    }
}

pub(crate) fn take_buffer(settings: &mut Settings) -> Result<Option<Buffer>, ConfigError> {
    Ok(settings.take("buffer")?.map(
        |WrittenBuffer {
             chunk_limit_records,
             flush_interval,
         }| {
            Buffer::new(
                chunk_limit_records.map_or(DEFAULT_CHUNK_RECORDS, NonZeroUsize::get),
                flush_interval.map_or(DEFAULT_FLUSH_INTERVAL, |interval| interval.0),
            )
        },
    ))
}

/// A mistake, with the key that it is about.
type Mistake = (&'static str, String);

impl Config {
    pub fn read(mut settings: Settings) -> Result<Self, ConfigError> {
        let tls = ClientTls::take(&mut settings)?.unwrap_or_default();
        Self::check(settings.parse()?, tls).map_err(|(key, why)| settings.error(key, why))
    }

    fn check(written: Written, tls: ClientTls) -> Result<Self, Mistake> {
        let base = written.base()?;
        tls.check().map_err(|why| ("tls", why.0))?;
        if tls.is_wanted() && !base.starts_with("https:") {
            return Err((
                "tls",
                "certificates are given, but the address does not start with https://".into(),
            ));
        }
        let mapped = !written.columns.is_empty();
        let positional = written.field_order == FieldOrder::Position;
        if mapped && positional {
            return Err((
                "field_order",
                "columns are always matched by name; remove one of the two".into(),
            ));
        }
        let schema = written
            .schema
            .as_ref()
            .map(Declared::check)
            .transpose()
            .map_err(|why| ("schema", why.0))?;
        match &schema {
            None if written.create_container && (mapped || positional) => {
                let why = "the default layouts do not suit columns or field_order: position; give \
                           the layout in schema";
                return Err(("create_container", why.into()));
            }
            Some(schema) if written.create_container && schema.key_columns > 1 => {
                return Err((
                    "create_container",
                    "the Web API cannot create a composite key".into(),
                ));
            }
            _ => {}
        }
        Ok(Self {
            label: format!(
                "{base} {:?} {:?} {positional}",
                written.container, written.columns
            ),
            base,
            authorization: written.authorization()?,
            container: written
                .container
                .as_deref()
                .map(pattern)
                .transpose()
                .map_err(|why| ("container", why.0))?,
            columns: mapped.then(|| Columns::new(&written.columns)),
            field_order: written.field_order,
            schema,
            create_container: written.create_container,
            max_string_bytes: written
                .max_string_bytes
                .map_or(DEFAULT_STRING_BYTES, NonZeroUsize::get),
            max_array_length: written
                .max_array_length
                .map_or(DEFAULT_ARRAY_LENGTH, NonZeroUsize::get),
            tls,
        })
    }
}

impl Written {
    fn base(&self) -> Result<String, Mistake> {
        match (&self.url, &self.host) {
            (Some(url), None) if self.cluster.is_none() && self.database.is_none() => {
                let base = address(url).map_err(|why| ("url", why.0))?;
                match Vec::from_iter(base.rsplit('/'))[..] {
                    [_, "dbs", _, "v2", "griddb", ..] => Ok(base),
                    _ => Err((
                        "url",
                        "expected https://HOST/griddb/v2/CLUSTER/dbs/DATABASE".into(),
                    )),
                }
            }
            (Some(_), _) => Err((
                "url",
                "it holds the host, cluster and database; remove those keys".into(),
            )),
            (None, Some(host)) => {
                let host = address(host).map_err(|why| ("host", why.0))?;
                if host.contains("/griddb/v2") {
                    return Err((
                        "host",
                        "leave out /griddb/v2, or give the database's whole URL as url".into(),
                    ));
                }
                let cluster = self
                    .cluster
                    .as_deref()
                    .ok_or(("cluster", "required with host".to_owned()))?;
                let database = self.database.as_deref().unwrap_or("public");
                name::check(cluster).map_err(|why| ("cluster", why.to_owned()))?;
                name::check(database).map_err(|why| ("database", why.to_owned()))?;
                Ok(format!("{host}/griddb/v2/{cluster}/dbs/{database}"))
            }
            (None, None) => Err((
                "host",
                "required, as in http://localhost:8081, unless url is set".into(),
            )),
        }
    }

    fn authorization(&self) -> Result<HeaderValue, Mistake> {
        if self.username.is_empty() || self.username.contains(':') {
            return Err(("username", "it cannot be empty or hold a colon".into()));
        }
        let credentials = STANDARD.encode(format!("{}:{}", self.username, self.password.expose()));
        let mut header = HeaderValue::try_from(format!("Basic {credentials}"))
            .map_err(|why| ("password", why.to_string()))?;
        header.set_sensitive(true);
        Ok(header)
    }
}

/// What it returns holds no secret.
fn address(text: &Secret) -> Result<String, InvalidValue> {
    let url = Url::parse(text.expose())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("expected a URL that starts with http:// or https://")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("give the credentials as username and password".into());
    } else if url.query().is_some() || url.fragment().is_some() {
        return Err("it cannot have a ? or # part".into());
    }
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

fn pattern(text: &str) -> Result<NamePattern, InvalidValue> {
    if text.contains("${") || text.contains("%{tag[") {
        return Err("write %{tag} for the Fluentd tag, or %{KEY} for an attribute".into());
    }
    let pattern = NamePattern::new(&text.replace("%{tag}", "%{fluent.tag}"))?;
    let sample = AnyValue {
        value: Some(freshet_model::otlp::any_value::Value::BoolValue(true)),
    };
    name::check(&pattern.fill(|_| Some(&sample))?)?;
    Ok(pattern)
}
