//! From `--into` to exporters. No error repeats the URL, which may hold a password.

use freshet_config::InvalidValue;
use freshet_model::{Signal, escape};
use freshet_runtime::{ExporterFactory, Registry, TargetUrl};
use serde_json::{Value, json};

const FORMS: &str = "expected clickhouse://…, mysql://…, griddb://…, sqlite:PATH, parquet:DIR, prometheus://…, an OTLP endpoint (http://…, \
                     https://…, grpc://…, grpcs://…), a bucket (s3://…, gs://…, az://…), kafka://…, file:PATH, or - for standard output";

/// The id of the exporter that a search brings with it.
pub const SEARCH_EXPORTER: &str = "results";

pub struct Target {
    /// For people, without secrets.
    pub name: String,
    /// For each signal of OTLP, in order, its exporter's id and settings.
    exporters: Vec<(String, Value)>,
    /// Those that it takes.
    pub signals: &'static [Signal],
    pub last_processor: Option<&'static str>,
}

impl Target {
    /// Stands in where a plan names no target.
    pub fn nowhere() -> Self {
        let exporters = vec![("debug".to_owned(), json!({})); Signal::OTLP.len()];
        Self {
            name: "nowhere".to_owned(),
            exporters,
            signals: &Signal::OTLP,
            last_processor: None,
        }
    }

    /// That of a search.
    pub fn results() -> Self {
        let exporters = vec![(SEARCH_EXPORTER.to_owned(), json!({})); Signal::OTLP.len()];
        Self {
            exporters,
            ..Self::nowhere()
        }
    }

    pub fn parse(text: &str, table_prefix: Option<&str>) -> Result<Self, InvalidValue> {
        let registry = freshet::component::built_in();
        let prefix = table_prefix.unwrap_or_default();
        if !prefix
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            return Err("--table-prefix takes letters, digits and _".into());
        }
        let mut target = Self {
            exporters: Vec::new(),
            ..Self::nowhere()
        };
        for signal in Signal::OTLP {
            let url = TargetUrl {
                text: text.trim(),
                signal,
                table_prefix: prefix,
            };
            let (factory, found) = read(&registry, &url).map_err(|why| format!("--into: {why}"))?;
            let kind = factory.name;
            target.signals = factory.signals;
            target.last_processor = found.last_processor;
            if table_prefix.is_some() && !found.has_tables {
                return Err("--table-prefix needs a target that is a database; for files, choose another folder".into());
            }
            let id = if found.is_per_signal {
                format!("{kind}/{signal}")
            } else {
                kind.to_owned()
            };
            target.name = escape::line(&found.name).to_string();
            target.exporters.push((id, found.settings));
        }
        Ok(target)
    }

    /// The id and the settings of the exporter for `signal`.
    pub fn exporter(&self, signal: Signal) -> (String, Value) {
        self.exporters[signal as usize].clone()
    }
}

/// Asks each type of exporter whether the URL is its own.
fn read<'a>(
    registry: &'a Registry,
    url: &TargetUrl<'_>,
) -> Result<(&'a ExporterFactory, freshet_runtime::Target), InvalidValue> {
    for factory in &registry.exporters {
        if let Some(read_url) = factory.read_url
            && let Some(target) = read_url(url)?
        {
            return Ok((factory, target));
        }
    }
    let scheme = url
        .text
        .split(':')
        .next()
        .unwrap_or_default()
        .to_lowercase();
    match registry
        .left_out
        .iter()
        .find(|left_out| left_out.schemes.contains(&scheme.as_str()))
    {
        Some(left_out) => Err(format!("{scheme}: {}", left_out.advice()).into()),
        None => Err(FORMS.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exporter(text: &str) -> (String, Value) {
        Target::parse(text, None).unwrap().exporter(Signal::Logs)
    }

    #[test]
    fn each_form_names_its_exporter_and_address() {
        for (text, id, url) in [
            ("clickhouse://db", "clickhouse", "http://db:8123"),
            (
                "ClickHouse://db:18123/otel/",
                "clickhouse",
                "http://db:18123/otel",
            ),
            ("clickhouse://db/default", "clickhouse", "http://db:8123"),
            (
                "clickhouse://db:9000/otel",
                "clickhouse",
                "clickhouse://db:9000/otel",
            ),
            ("clickhouse://db:8443", "clickhouse", "https://db:8443"),
            ("clickhouses://[::1]", "clickhouse", "https://[::1]:8443"),
            (
                "clickhouse://db?password=a@b",
                "clickhouse",
                "http://db:8123?password=a@b",
            ),
            (
                "mysql://db/otel?tls=true",
                "mysql",
                "mysql://db:3306/otel?tls=true",
            ),
            (
                "griddb://a:b@db/main",
                "griddb/logs",
                "http://db:8081/griddb/v2/main/dbs/public",
            ),
            (
                "griddbs://a:b@db/griddb/v2/main/dbs/x",
                "griddb/logs",
                "https://db:443/griddb/v2/main/dbs/x",
            ),
            (
                "http://gateway:4318/v1/logs",
                "otlp_http",
                "http://gateway:4318",
            ),
            ("http://gateway:4317", "otlp_grpc", "http://gateway:4317"),
            ("grpcs://gateway", "otlp_grpc", "https://gateway:4317"),
        ] {
            let (found, settings) = exporter(text);
            assert_eq!(
                (
                    &*found,
                    settings
                        .get("url")
                        .unwrap_or(&settings["endpoint"])
                        .as_str()
                ),
                (id, Some(url))
            );
        }
    }

    #[test]
    fn a_password_may_hold_anything_and_is_never_shown() {
        for (written, meant) in [
            ("p@s/s?w#d:1", "p@s/s?w#d:1"),
            ("a%40b", "a@b"),
            ("%24{env:PW}", "$${env:PW}"),
            ("$HOME$$", "$$HOME$$$$"),
            ("${env:PW}", "${env:PW}"),
        ] {
            let target =
                Target::parse(&format!("mysql://${{env:U}}:{written}@db/otel"), None).unwrap();
            assert_eq!(
                (
                    &target.exporters[0].1["username"],
                    &target.exporters[0].1["password"]
                ),
                (&json!("${env:U}"), &json!(meant))
            );
            assert_eq!(target.name, "mysql://db/otel");
        }
        for text in [
            "postgres://u:hunter2@db",
            "mysql://u:hunter2/db",
            "mysql://u:hunter2?a=b@db",
            "clickhouse://u:12/hunter2?a=b@db/otel",
            "clickhouse://u:a@hunter2?a=b@db/otel",
            "http://u:hunter2@db",
            "hunter2",
        ] {
            assert!(
                !Target::parse(text, None)
                    .err()
                    .unwrap()
                    .0
                    .contains("hunter2"),
                "{text}"
            );
        }
    }
}
