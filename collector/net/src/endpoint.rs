//! Where to listen.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::Deserialize;

const SYNTAX: &str = "expected host:port, :port for every interface, [::1]:port, or unix:///path";

/// An address to listen on, as the `endpoint` key spells it.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub enum Endpoint {
    /// A TCP port.
    Tcp {
        /// A name or an address, without brackets. Empty for every interface.
        host: String,
        /// With 0 the system picks one.
        port: u16,
    },
    /// A Unix socket.
    Unix(PathBuf),
}

impl Endpoint {
    /// `port`, for this machine alone.
    pub fn localhost(port: u16) -> Self {
        Self::Tcp {
            host: "localhost".to_owned(),
            port,
        }
    }
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if let Some(path) = text.strip_prefix("unix://") {
            return if path.is_empty() {
                Err(SYNTAX)
            } else {
                Ok(Self::Unix(path.into()))
            };
        }
        if text.contains("://") {
            return Err("an address to listen on has no scheme; write host:port");
        }
        let (host, port) = text.rsplit_once(':').ok_or(SYNTAX)?;
        let host = match host
            .strip_prefix('[')
            .and_then(|host| host.strip_suffix(']'))
        {
            Some(bracketed) => bracketed,
            None if !host.contains(':') => host,
            None => return Err(SYNTAX),
        };
        if host.contains(['[', ']', '/', '@', ' ']) {
            return Err(SYNTAX);
        }
        let port = port_number(port).ok_or("the port must be a number from 0 to 65535")?;
        Ok(Self::Tcp {
            host: host.to_owned(),
            port,
        })
    }
}

/// As in Go, no port means any, and the web's two have names.
fn port_number(text: &str) -> Option<u16> {
    match text {
        "" => Some(0),
        "http" => Some(80),
        "https" => Some(443),
        digits => digits.parse().ok(),
    }
}

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => write!(f, "unix://{}", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_shown_as_it_was_written() {
        for text in [
            ":8124",
            "localhost:0",
            "127.0.0.1:65535",
            "[::1]:80",
            "unix:///run/a.sock",
            "unix://a",
        ] {
            assert_eq!(text.parse::<Endpoint>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn gos_rarer_spellings_are_read() {
        for (text, meant) in [
            ("localhost:", "localhost:0"),
            (":http", ":80"),
            ("[db]:1", "db:1"),
            ("[fe80::1%eth0]:1", "[fe80::1%eth0]:1"),
        ] {
            assert_eq!(text.parse::<Endpoint>().unwrap().to_string(), meant);
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (text, advice) in [
            ("8124", "host:port"),
            ("::1:80", "[::1]:port"),
            ("[db:80", "[::1]:port"),
            ("unix://", "unix:///path"),
            ("http://localhost:80", "no scheme"),
            ("localhost:65536", "0 to 65535"),
        ] {
            assert!(
                text.parse::<Endpoint>().unwrap_err().contains(advice),
                "{text}"
            );
        }
    }
}
