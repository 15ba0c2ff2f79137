//! Headers in settings, which the Go collector takes as a map or as a list of `name` and `value`.

use std::fmt;

use freshet_config::{InvalidValue, Secret};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};

/// The value of a `headers` key.
#[derive(Default)]
pub struct Headers(pub Vec<Header>);

/// One of [`Headers`].
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header {
    /// Its name.
    pub name: String,
    /// Its value, which may be a credential.
    #[serde(default)]
    pub value: Secret,
}

impl Headers {
    /// The headers to send, each marked as sensitive.
    pub fn into_map(self) -> Result<HeaderMap, InvalidValue> {
        let mut headers = HeaderMap::new();
        for (number, Header { name, value }) in (1..).zip(self.0) {
            let name = HeaderName::try_from(name)
                .map_err(|_| format!("entry {number}: it is not a header's name"))?;
            let mut value = HeaderValue::from_str(value.expose().trim()).map_err(|_| {
                format!("{name}: a header cannot hold a line break or a control character")
            })?;
            value.set_sensitive(true);
            if headers
                .try_insert(&name, value)
                .map_err(|error| error.to_string())?
                .is_some()
            {
                return Err(format!("{name} is given twice").into());
            }
        }
        Ok(headers)
    }
}

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Headers {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map, or a list of name and value")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry()? {
            self.0.push(Header { name, value });
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(header) = list.next_element()? {
            self.0.push(header);
        }
        Ok(self)
    }
}
