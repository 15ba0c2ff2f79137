//! The names of components and pipelines.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};

use crate::ConfigError;

const MAX_KIND_CHARS: usize = 63;
const MAX_NAME_CHARS: usize = 1024;

/// `type` or `type/name`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ComponentId(String);

impl ComponentId {
    /// The type: the part before any `/`.
    pub fn kind(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(kind, _)| kind)
    }
}

impl FromStr for ComponentId {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let (kind, name) = text
            .split_once('/')
            .map_or((text, None), |(kind, name)| (kind, Some(name.trim())));
        let kind = kind.trim();
        let well_formed = kind.starts_with(|c: char| c.is_ascii_alphabetic())
            && kind.len() <= MAX_KIND_CHARS
            && kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !well_formed {
            let why = format!(
                "expected `type` or `type/name`, where the type is up to {MAX_KIND_CHARS} \
                 letters, digits and `_`, starting with a letter"
            );
            return Err(ConfigError::new("", why));
        }
        let Some(name) = name else {
            return Ok(Self(kind.to_owned()));
        };
        let forbidden = |c: char| c.is_whitespace() || c.is_control() || "$+<=>^`|~".contains(c);
        if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) || name.contains(forbidden) {
            let why = format!(
                "the name after `/` is 1 to {MAX_NAME_CHARS} characters, with no spaces or symbols"
            );
            return Err(ConfigError::new("", why));
        }
        Ok(Self(format!("{kind}/{name}")))
    }
}

impl<'de> Deserialize<'de> for ComponentId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(de::Error::custom)
    }
}

impl fmt::Display for ComponentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
