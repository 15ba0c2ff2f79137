//! From `--into` to exporters. No error repeats the URL, which may hold a password.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use freshet_config::import::literal;
use freshet_model::text::METRIC_TYPES;
use freshet_model::{Signal, escape};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::config::path_value;

const FORMS: &str = "expected clickhouse://…, mysql://…, griddb://…, sqlite:PATH, an OTLP endpoint (http://…, \
                     https://…, grpc://…, grpcs://…), or - for standard output";

pub struct Target {
    /// The exporter's type.
    pub kind: &'static str,
    /// For people, without secrets.
    pub name: String,
    settings: Value,
    table_prefix: String,
}

/// A URL, taken apart by hand so that a password may hold any character, or be a `${env:NAME}`.
struct Address<'a> {
    scheme: String,
    user: Option<&'a str>,
    password: Option<&'a str>,
    host: &'a str,
    /// Empty, or with its first slash.
    path: &'a str,
    /// Empty, or with its question mark.
    query: &'a str,
}

impl Target {
    /// Stands in where a plan names no target.
    pub fn nowhere() -> Self {
        Self::new("debug", "nowhere", json!({}))
    }

    pub fn parse(text: &str, table_prefix: Option<&str>) -> Result<Self, String> {
        let target = match text.trim() {
            // A reader such as `less` may take any time.
            "-" => Self::new(
                "file",
                "standard output",
                json!({"path": "-", "record_per_line": true, "timeout": 0}),
            ),
            text => match text.strip_prefix("sqlite:") {
                Some(path) => Self::sqlite(path.strip_prefix("//").unwrap_or(path)),
                None => Address::parse(text).and_then(Self::server),
            }
            .map_err(|why| format!("--into: {why}"))?,
        };
        match table_prefix {
            None => Ok(target),
            Some(_) if !["clickhouse", "griddb", "mysql", "sqlite"].contains(&target.kind) => {
                Err("--table-prefix needs a target that has tables".to_owned())
            }
            Some(prefix) if !prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') => {
                Err("--table-prefix takes letters, digits and _".to_owned())
            }
            Some(prefix) => Ok(Self { table_prefix: prefix.to_owned(), ..target }),
        }
    }

    /// The id and the settings of the exporter for `signal`.
    pub fn exporter(&self, signal: Signal) -> (String, Value) {
        let (mut settings, prefix) = (self.settings.clone(), &self.table_prefix);
        if self.kind == "griddb" {
            settings["container"] = format!("{prefix}otel_{signal}").into();
            return (format!("griddb/{signal}"), settings);
        }
        if !prefix.is_empty() {
            settings["logs_table_name"] = format!("{prefix}otel_logs").into();
            settings["traces_table_name"] = format!("{prefix}otel_traces").into();
            for kind in METRIC_TYPES {
                settings["metrics_tables"][kind]["name"] = format!("{prefix}otel_metrics_{kind}").into();
            }
        }
        (self.kind.to_owned(), settings)
    }

    fn new(kind: &'static str, name: impl Display, settings: Value) -> Self {
        Self { kind, name: escape::line(name).to_string(), settings, table_prefix: String::new() }
    }

    fn sqlite(path: &str) -> Result<Self, String> {
        if ["", ":memory:"].contains(&path) {
            return Err("sqlite: needs the name of a file, as in sqlite:replay.db".to_owned());
        }
        // A shell leaves a ~ after the colon as it is.
        let path = match path.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => path.into(),
        };
        let path = real_path(&std::path::absolute(path).map_err(|error| error.to_string())?);
        Ok(Self::new("sqlite", format!("sqlite:{}", path.display()), json!({"path": path_value(&path)?})))
    }

    fn server(address: Address) -> Result<Self, String> {
        let Address { host, path, query, .. } = address;
        // Both spellings are one database, and so must share their progress.
        let path = if address.scheme.starts_with("clickhouse") && path == "/default" { "" } else { path };
        let port = address.port();
        let is_secure = address.scheme.ends_with('s') || query.contains("secure=true");
        let web = if is_secure || matches!(port, Some(443 | 8443)) { "https" } else { "http" };
        let with_port =
            |default: u16| if port.is_some() { host.to_owned() } else { format!("{host}:{default}") };
        let (kind, key, url) = match (&*address.scheme, port) {
            // The exporter knows the HTTP ports that go with the native ones.
            ("clickhouse" | "clickhouses", Some(9000 | 9440))
                if address.scheme == "clickhouse" || port == Some(9440) =>
            {
                ("clickhouse", "endpoint", format!("clickhouse://{host}{path}{query}"))
            }
            ("clickhouse" | "clickhouses", _) => {
                let host = with_port(if is_secure { 8443 } else { 8123 });
                ("clickhouse", "endpoint", format!("{web}://{host}{path}{query}"))
            }
            ("mysql" | "mariadb", _) if path.is_empty() => {
                return Err("name a database, as in mysql://USER:PASSWORD@HOST:3306/DATABASE".to_owned());
            }
            ("mysql" | "mariadb", _) => {
                ("mysql", "endpoint", format!("mysql://{}{path}{query}", with_port(3306)))
            }
            ("griddb" | "griddbs", _) => {
                let (cluster, database) = match path.split('/').skip(1).collect::<Vec<_>>()[..] {
                    [cluster] if query.is_empty() => (cluster, "public"),
                    [cluster, database] | ["griddb", "v2", cluster, "dbs", database]
                        if !cluster.is_empty() && query.is_empty() =>
                    {
                        (cluster, database)
                    }
                    _ => return Err("expected griddb://USER:PASSWORD@HOST:PORT/CLUSTER/DATABASE".to_owned()),
                };
                let host = with_port(if is_secure { 443 } else { 8081 });
                ("griddb", "url", format!("{web}://{host}/griddb/v2/{cluster}/dbs/{database}"))
            }
            ("http" | "https", Some(8123)) => {
                return Err(
                    "an http:// target takes OTLP, and 8123 is ClickHouse's port; write clickhouse://"
                        .to_owned(),
                );
            }
            ("grpc" | "grpcs" | "otlp", _) | ("http" | "https", Some(4317)) => {
                ("otlp_grpc", "endpoint", format!("{web}://{}", with_port(4317)))
            }
            ("http" | "https", _) => {
                let signal_path = |signal| path.strip_suffix(&format!("/v1/{signal}"));
                let base = Signal::OTLP.into_iter().find_map(signal_path).unwrap_or(path);
                ("otlp_http", "endpoint", format!("{}://{host}{base}{query}", address.scheme))
            }
            _ => return Err(FORMS.to_owned()),
        };
        let mut settings = json!({key: literal::<Value>(&url)});
        if kind.starts_with("otlp") && address.user.or(address.password).is_some() {
            return Err(format!(
                "give an OTLP server's credentials as --set exporters.{kind}.headers.authorization=…"
            ));
        }
        for (key, text) in [("username", address.user), ("password", address.password)] {
            settings[key] = text.map(credential).transpose()?.into();
        }
        if kind == "griddb" {
            settings["create_container"] = true.into();
        }
        // Some OTLP services take their token in the path.
        let shown_path = if kind.starts_with("otlp") { "" } else { path };
        Ok(Self::new(kind, format!("{}://{host}{shown_path}", address.scheme), settings))
    }
}

impl<'a> Address<'a> {
    fn parse(text: &'a str) -> Result<Self, String> {
        let (scheme, rest) = text.split_once("://").ok_or(FORMS)?;
        let (before_query, query) = rest.split_once('?').unwrap_or((rest, ""));
        let to_last_at = Self::divided(scheme, rest, rest.rfind('@'));
        let has_at_in_a_value = query.split_once('@').is_some_and(|(start, _)| start.contains('='));
        if !has_at_in_a_value {
            return to_last_at;
        }
        // That @ is a parameter's, or else it ends a password that holds `?` and `=`.
        let Ok(address) = Self::divided(scheme, rest, before_query.rfind('@')) else { return to_last_at };
        let may_have_password = before_query.contains(':') && !address.scheme.starts_with("http");
        let is_credential =
            |parameter: &str| parameter.starts_with("user") || parameter.starts_with("password=");
        if may_have_password
            && !query.split('&').filter(|parameter| parameter.contains('@')).all(is_credential)
        {
            // A wrong guess would show a part of the password as the host, and send the rest there.
            return Err(
                "it can be read in two ways; write ? in a password as %3F, and @ in a parameter as %40"
                    .to_owned(),
            );
        }
        Ok(address)
    }

    /// `rest` follows the scheme, and its credentials end `at` this index.
    fn divided(scheme: &str, rest: &'a str, at: Option<usize>) -> Result<Self, String> {
        let (credentials, rest) = at.map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
        // The colon in `${env:NAME}` does not end the user's name.
        let reference_end = credentials.find('}').filter(|_| starts_reference(credentials)).unwrap_or(0);
        let colon = credentials[reference_end..].find(':').map(|colon| reference_end + colon);
        let user = Some(&credentials[..colon.unwrap_or(credentials.len())]).filter(|user| !user.is_empty());
        let password = colon.map(|colon| &credentials[colon + 1..]);
        let (rest, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let address = Self {
            scheme: scheme.to_lowercase(),
            user,
            password,
            host,
            path: path.trim_end_matches('/'),
            query,
        };
        if host.is_empty() || (host.contains(':') && !host.ends_with(']') && address.port().is_none()) {
            return Err("expected HOST or HOST:PORT after the :// and any USER:PASSWORD@".to_owned());
        }
        Ok(address)
    }

    fn port(&self) -> Option<u16> {
        self.host.rsplit_once(':')?.1.parse().ok()
    }
}

fn starts_reference(text: &str) -> bool {
    text.starts_with("${env:") || text.starts_with("${file:")
}

/// A reference is left for the config to expand. Anything else is text.
fn credential(text: &str) -> Result<Value, String> {
    if starts_reference(text) && text.ends_with('}') {
        return Ok(text.into());
    }
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(literal(&decoded.map_err(|_| "a % in the user or password must be written %25")?))
}

/// `path` without links, as far as it exists. Progress belongs to the file, however it was reached.
fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((folder, name)) => real_path(folder).join(name),
        None => path.to_owned(),
    })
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
            ("ClickHouse://db:18123/otel/", "clickhouse", "http://db:18123/otel"),
            ("clickhouse://db/default", "clickhouse", "http://db:8123"),
            ("clickhouse://db:9000/otel", "clickhouse", "clickhouse://db:9000/otel"),
            ("clickhouse://db:8443", "clickhouse", "https://db:8443"),
            ("clickhouses://[::1]", "clickhouse", "https://[::1]:8443"),
            ("clickhouse://db?password=a@b", "clickhouse", "http://db:8123?password=a@b"),
            ("mysql://db/otel?tls=true", "mysql", "mysql://db:3306/otel?tls=true"),
            ("griddb://a:b@db/main", "griddb/logs", "http://db:8081/griddb/v2/main/dbs/public"),
            ("griddbs://a:b@db/griddb/v2/main/dbs/x", "griddb/logs", "https://db:443/griddb/v2/main/dbs/x"),
            ("http://gateway:4318/v1/logs", "otlp_http", "http://gateway:4318"),
            ("http://gateway:4317", "otlp_grpc", "http://gateway:4317"),
            ("grpcs://gateway", "otlp_grpc", "https://gateway:4317"),
        ] {
            let (found, settings) = exporter(text);
            assert_eq!(
                (&*found, settings.get("url").unwrap_or(&settings["endpoint"]).as_str()),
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
            let target = Target::parse(&format!("mysql://${{env:U}}:{written}@db/otel"), None).unwrap();
            assert_eq!(
                (&target.settings["username"], &target.settings["password"]),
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
            assert!(!Target::parse(text, None).err().unwrap().contains("hunter2"), "{text}");
        }
    }
}
