//! From `--into URL` to an exporter's settings. No error repeats the URL, which may hold a
//! password.

use freshet_config::InvalidValue;
use freshet_config::import::literal;
use freshet_model::Signal;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

/// Reads a URL, or gives `None` if that is for another exporter.
pub type UrlReader = fn(&TargetUrl<'_>) -> Result<Option<Target>, InvalidValue>;

/// What the user has asked for.
pub struct TargetUrl<'a> {
    /// The value of `--into`, trimmed.
    pub text: &'a str,
    /// The signal that the settings are for.
    pub signal: Signal,
    /// What to put before the names of tables. It may be empty.
    pub table_prefix: &'a str,
}

impl<'a> TargetUrl<'a> {
    /// Its parts, if it has one of `schemes`.
    pub fn address(&self, schemes: &[&str]) -> Result<Option<Address<'a>>, InvalidValue> {
        let parts = self.text.split_once("://");
        let ours = parts.filter(|(scheme, _)| schemes.contains(&scheme.to_lowercase().as_str()));
        ours.map(|(scheme, rest)| Address::parse(scheme, rest))
            .transpose()
    }
}

/// The exporter that a URL stands for.
#[non_exhaustive]
pub struct Target {
    /// For people, without secrets.
    pub name: String,
    /// Its settings. A null value is left out.
    pub settings: Value,
    /// It has tables, and so heeds the prefix.
    pub has_tables: bool,
    /// Each signal has an exporter of its own.
    pub is_per_signal: bool,
    /// The type of a processor that must come last before it.
    pub last_processor: Option<&'static str>,
}

impl Target {
    /// A target without tables.
    pub fn new(name: String, settings: Value) -> Self {
        Self {
            name,
            settings,
            has_tables: false,
            is_per_signal: false,
            last_processor: None,
        }
    }
}

/// A URL, taken apart by hand so that a password may hold any character, or be a `${env:NAME}`.
pub struct Address<'a> {
    /// In lower case.
    pub scheme: String,
    /// With its port, if it has one.
    pub host: &'a str,
    /// Empty, or with its first slash.
    pub path: &'a str,
    /// Empty, or with its question mark.
    pub query: &'a str,
    user: Option<&'a str>,
    password: Option<&'a str>,
}

impl<'a> Address<'a> {
    fn parse(scheme: &str, rest: &'a str) -> Result<Self, InvalidValue> {
        let (before_query, query) = rest.split_once('?').unwrap_or((rest, ""));
        let to_last_at = Self::divided(scheme, rest, rest.rfind('@'));
        let has_at_in_a_value = query
            .split_once('@')
            .is_some_and(|(start, _)| start.contains('='));
        if !has_at_in_a_value {
            return to_last_at;
        }
        // That @ is a parameter's, or else it ends a password that holds `?` and `=`.
        let Ok(address) = Self::divided(scheme, rest, before_query.rfind('@')) else {
            return to_last_at;
        };
        let may_have_password = before_query.contains(':') && !address.scheme.starts_with("http");
        let is_credential =
            |parameter: &str| parameter.starts_with("user") || parameter.starts_with("password=");
        if may_have_password
            && !query
                .split('&')
                .filter(|parameter| parameter.contains('@'))
                .all(is_credential)
        {
            // A wrong guess would show a part of the password as the host, and send the rest there.
            return Err(
                "it can be read in two ways; write ? in a password as %3F, and @ in a parameter \
                 as %40"
                    .into(),
            );
        }
        Ok(address)
    }

    /// `rest` follows the scheme, and its credentials end `at` this index.
    fn divided(scheme: &str, rest: &'a str, at: Option<usize>) -> Result<Self, InvalidValue> {
        let (credentials, rest) = at.map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
        // The colon in `${env:NAME}` does not end the user's name.
        let reference_end = credentials
            .find('}')
            .filter(|_| starts_reference(credentials))
            .unwrap_or(0);
        let colon = credentials[reference_end..]
            .find(':')
            .map(|colon| reference_end + colon);
        let user = Some(&credentials[..colon.unwrap_or(credentials.len())])
            .filter(|user| !user.is_empty());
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
        if host.is_empty()
            || (host.contains(':') && !host.ends_with(']') && address.port().is_none())
        {
            return Err("expected HOST or HOST:PORT after the :// and any USER:PASSWORD@".into());
        }
        Ok(address)
    }

    /// The port, if one is given.
    pub fn port(&self) -> Option<u16> {
        self.host.rsplit_once(':')?.1.parse().ok()
    }

    /// `HOST:PORT`, with `default` if no port is given.
    pub fn host_and_port(&self, default: u16) -> String {
        match self.port() {
            Some(_) => self.host.to_owned(),
            None => format!("{}:{default}", self.host),
        }
    }

    /// Whether its scheme or its query asks for TLS.
    pub fn is_secure(&self) -> bool {
        self.scheme.ends_with('s') || self.query.contains("secure=true")
    }

    /// `http` or `https`, as it asks for or its port suggests.
    pub fn web_scheme(&self) -> &'static str {
        if self.is_secure() || matches!(self.port(), Some(443 | 8443)) {
            "https"
        } else {
            "http"
        }
    }

    /// Whether it names a user or a password.
    pub fn has_credentials(&self) -> bool {
        self.user.or(self.password).is_some()
    }

    /// The exporter that has `url` under `key`, and the credentials as `username` and `password`.
    ///
    /// It is shown to people with `shown_path`.
    pub fn target(&self, key: &str, url: &str, shown_path: &str) -> Result<Target, InvalidValue> {
        let settings = json!({
            key: literal::<Value>(url),
            "username": self.user.map(credential).transpose()?,
            "password": self.password.map(credential).transpose()?,
        });
        Ok(Target::new(
            format!("{}://{}{shown_path}", self.scheme, self.host),
            settings,
        ))
    }
}

fn starts_reference(text: &str) -> bool {
    text.starts_with("${env:") || text.starts_with("${file:")
}

/// A reference is left for the config to expand. Anything else is text.
fn credential(text: &str) -> Result<Value, InvalidValue> {
    if starts_reference(text) && text.ends_with('}') {
        return Ok(text.into());
    }
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(literal(&decoded.map_err(
        |_| "a % in the user or password must be written %25",
    )?))
}
