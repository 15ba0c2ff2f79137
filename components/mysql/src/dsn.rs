//! Connection strings: a URL, or the Go driver's DSN. Errors quote no value, as any may be part of
//! a password.

use std::fmt;

use freshet_config::{InvalidValue, Secret};
use percent_encoding::percent_decode_str;
use url::{Url, form_urlencoded};

const DEFAULT_PORT: u16 = 3306;
const DSN_FORM: &str = "expected user:password@tcp(host:port)/database?name=value, with any / in \
                        a value written as %2F";
const URL_FORM: &str = "expected mysql://user:password@host:port/database, with @ / ? and # in a \
                        password percent-encoded";

/// Parameters of the Go driver that affect only reading, or how it goes about its work.
const HARMLESS: &[&str] = &[
    "allowAllFiles",
    "checkConnLiveness",
    "clientFoundRows",
    "collation",
    "columnsWithAlias",
    "compress",
    "connectionAttributes",
    "interpolateParams",
    "loc",
    "multiStatements",
    "parseTime",
    "readTimeout",
    "rejectReadOnly",
    "timeTruncate",
    "timeout",
    "writeTimeout",
];

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Address {
    Tcp(String, u16),
    Socket(String),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Socket(path) => f.write_str(path),
        }
    }
}

/// The values of the parameter `tls`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum TlsMode {
    Off,
    /// Unchecked, and only if the server offers it.
    Preferred,
    SkipVerify,
    Verify,
    /// Settings that a Go program registered under a name. The `tls` block stands for them.
    Named,
}

pub(crate) struct Dsn {
    pub address: Address,
    pub username: String,
    pub password: Secret,
    pub database: String,
    pub tls: Option<TlsMode>,
    pub time_zone: Option<String>,
    pub max_packet: Option<usize>,
    pub allows_cleartext_password: bool,
    /// The names of parameters that have no effect.
    pub ignored: Vec<String>,
}

impl Dsn {
    /// Reads `[user[:password]@][protocol[(address)]]/[database][?parameters]`.
    pub fn from_go(text: &str) -> Result<Self, InvalidValue> {
        if text.starts_with("mysql://") {
            return Err("a URL goes in endpoint".into());
        }
        // A password may hold anything, so the last of each separator counts.
        let (server, path) = text.trim().rsplit_once('/').ok_or(DSN_FORM)?;
        let (account, place) = server.rsplit_once('@').unwrap_or(("", server));
        let (username, password) = account.split_once(':').unwrap_or((account, ""));
        let (database, query) = path.split_once('?').unwrap_or((path, ""));
        let (protocol, address) = match place.split_once('(') {
            Some((protocol, rest)) => (protocol, rest.strip_suffix(')').ok_or(DSN_FORM)?),
            None => (place, ""),
        };
        let address = match (protocol, address) {
            _ if path.contains("@tcp(") || path.contains("@unix(") => {
                return Err(DSN_FORM.to_owned().into());
            }
            ("" | "tcp" | "tcp4" | "tcp6", address) => tcp_address(address).ok_or(DSN_FORM)?,
            ("unix", "") => Address::Socket("/tmp/mysql.sock".to_owned()),
            ("unix", path) => Address::Socket(path.to_owned()),
            _ => return Err(DSN_FORM.to_owned().into()),
        };
        Self::new(
            address,
            username.to_owned(),
            password.to_owned(),
            decoded(database)?,
            query,
        )
    }

    pub fn from_url(text: &str) -> Result<Self, InvalidValue> {
        let url = Url::parse(text)
            .ok()
            .filter(|url| url.scheme() == "mysql" && url.fragment().is_none());
        // An @ after the host means that a password was cut short and taken for something else.
        let url = url
            .filter(|url| !url[url::Position::BeforePath..].contains('@'))
            .ok_or(URL_FORM)?;
        let host = url.host_str().ok_or(URL_FORM)?.trim_matches(['[', ']']);
        Self::new(
            Address::Tcp(host.to_owned(), url.port().unwrap_or(DEFAULT_PORT)),
            decoded(url.username())?,
            decoded(url.password().unwrap_or_default())?,
            decoded(url.path().trim_matches('/'))?,
            url.query().unwrap_or_default(),
        )
    }

    fn new(
        address: Address,
        username: String,
        password: String,
        database: String,
        query: &str,
    ) -> Result<Self, InvalidValue> {
        let mut dsn = Self {
            address,
            username,
            password: password.into(),
            database,
            tls: None,
            time_zone: None,
            max_packet: None,
            allows_cleartext_password: false,
            ignored: Vec::new(),
        };
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            dsn.set(&name, &value)
                .map_err(|why| format!("the parameter {name} {why}"))?;
        }
        Ok(dsn)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let flag = match value {
            "1" | "true" | "TRUE" | "True" => Some(true),
            "0" | "false" | "FALSE" | "False" => Some(false),
            _ => None,
        };
        match (name, flag) {
            ("tls", Some(true)) => self.tls = Some(TlsMode::Verify),
            ("tls", Some(false)) => self.tls = Some(TlsMode::Off),
            ("tls", None) if value.eq_ignore_ascii_case("skip-verify") => {
                self.tls = Some(TlsMode::SkipVerify)
            }
            ("tls", None) if value.eq_ignore_ascii_case("preferred") => {
                self.tls = Some(TlsMode::Preferred)
            }
            ("tls", None) => self.tls = Some(TlsMode::Named),
            ("charset", _) if value.to_lowercase().starts_with("utf8") => {}
            ("charset", _) => {
                return Err("must be utf8mb4 or utf8: the server converts to each column's own");
            }
            // An offset's plus reads as a space unless it was encoded.
            ("time_zone", _) => {
                self.time_zone = Some(value.trim_matches(['\'', '"']).replace(' ', "+"))
            }
            ("maxAllowedPacket", _) => match value.parse() {
                Ok(0) => self.max_packet = None,
                Ok(bytes @ 1024..) => self.max_packet = Some(bytes),
                _ => return Err("must be 0, or a number of bytes from 1024"),
            },
            ("allowCleartextPasswords", Some(allowed)) => self.allows_cleartext_password = allowed,
            ("allowNativePasswords" | "autocommit", Some(true)) => {}
            ("allowOldPasswords" | "allowFallbackToPlaintext", Some(false)) => {}
            _ if HARMLESS.contains(&name) => self.ignored.push(name.to_owned()),
            _ => {
                return Err(
                    "is not supported, and could change the data or the security; remove it",
                );
            }
        }
        Ok(())
    }
}

fn tcp_address(text: &str) -> Option<Address> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (host, port.parse().ok()?)
        }
        _ => (text, DEFAULT_PORT),
    };
    let host = if host.is_empty() {
        "127.0.0.1"
    } else {
        host.trim_matches(['[', ']'])
    };
    Some(Address::Tcp(host.to_owned(), port))
}

fn decoded(text: &str) -> Result<String, InvalidValue> {
    let text = percent_decode_str(text).decode_utf8();
    text.map(Into::into)
        .map_err(|_| "a percent-encoded part of it is not UTF-8".into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parts(dsn: Result<Dsn, InvalidValue>) -> String {
        let dsn = dsn.unwrap();
        format!(
            "{}|{}|{}|{}",
            dsn.username,
            dsn.password.expose(),
            dsn.address,
            dsn.database
        )
    }

    #[test]
    fn every_form_of_dsn_is_read() {
        for (text, expected) in [
            (
                "user:password@tcp(hostname)/db_name?charset=utf8mb4,utf8",
                "user|password|hostname:3306|db_name",
            ),
            ("/", "||127.0.0.1:3306|"),
            ("u@/d%2Fb\n", "u||127.0.0.1:3306|d/b"),
            ("u:p%40@tcp(:3307)/d", "u|p%40|127.0.0.1:3307|d"),
            ("u:p@tcp([::1]:1)/d", "u|p|[::1]:1|d"),
            ("u:p@tcp(::1)/d", "u|p|[::1]:3306|d"),
            ("u:a@b:c/d@unix(/run/my.sock)/d", "u|a@b:c/d|/run/my.sock|d"),
        ] {
            assert_eq!(parts(Dsn::from_go(text)), expected, "{text}");
        }
    }

    #[test]
    fn urls_are_decoded() {
        assert_eq!(
            parts(Dsn::from_url("mysql://u:a%2Fb@[::1]:7/d")),
            "u|a/b|[::1]:7|d"
        );
        assert_eq!(parts(Dsn::from_url("mysql://host")), "||host:3306|");
    }

    #[test]
    fn parameters_are_honoured_ignored_or_refused() {
        let query = "tls=skip-verify&time_zone='+03:00'&maxAllowedPacket=4096&loc=Asia%2FTokyo&\
                     parseTime=true";
        let dsn = Dsn::from_go(&format!("/d?{query}")).unwrap();
        assert_eq!(
            (dsn.tls, dsn.max_packet),
            (Some(TlsMode::SkipVerify), Some(4096))
        );
        assert_eq!(dsn.time_zone.unwrap(), "+03:00");
        assert_eq!(dsn.ignored, ["loc", "parseTime"]);
        for name in [
            "charset",
            "sql_mode",
            "allowOldPasswords",
            "serverPubKey",
            "maxAllowedPacket",
        ] {
            let error = Dsn::from_go(&format!("/d?{name}=1")).err().unwrap();
            assert!(
                error.0.starts_with(&format!("the parameter {name} ")),
                "{error}"
            );
        }
    }

    #[test]
    fn errors_hold_no_password() {
        for text in [
            "u:secret@tcp(h)",
            "u:a/secret@tcp(h)",
            "u:secret@h/d",
            "u:@/?secret@tcp(h)",
            "u:secret@tcp(h:x)/",
        ] {
            assert_eq!(Dsn::from_go(text).err().unwrap().0, DSN_FORM, "{text}");
        }
        for text in [
            "mysql://u:1/secret@h/d",
            "mysql://u:1?secret@h",
            "mysql://u:1#secret@h",
            "u:secret@h",
        ] {
            assert_eq!(Dsn::from_url(text).err().unwrap().0, URL_FORM, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_password_may_hold_anything(password in "[a@:/?()&=%# é]{0,12}") {
            let dsn = Dsn::from_go(&format!("u:{password}@tcp(h:1)/d?tls=true"));
            prop_assert_eq!(parts(Ok(dsn?)), format!("u|{password}|h:1|d"));
        }
    }
}
