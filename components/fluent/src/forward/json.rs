//! A JSON message, rewritten as MessagePack so that one decoder serves both.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::Refusal;
use super::msgpack::{FALSE, NIL, TRUE, write_text};

/// The space between two messages becomes a heartbeat.
pub fn to_msgpack(json: &[u8]) -> Result<Vec<u8>, Refusal> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json).trim_ascii();
    if json.is_empty() {
        return Ok(vec![NIL]);
    }
    let (mut parser, mut out) = (serde_json::Deserializer::from_slice(json), Vec::new());
    let parsed = Rewriter(&mut out).deserialize(&mut parser).and_then(|()| parser.end());
    parsed.map(|()| out).map_err(|error| Refusal::invalid(format!("invalid JSON: {error}")))
}

struct Rewriter<'a>(&'a mut Vec<u8>);

impl Rewriter<'_> {
    fn scalar<E>(self, marker: u8, bytes: &[u8]) -> Result<(), E> {
        self.0.push(marker);
        self.0.extend(bytes);
        Ok(())
    }

    /// Writes members for as long as `member` finds one, then their number in front.
    fn members<E>(
        self,
        marker: u8,
        mut member: impl FnMut(&mut Vec<u8>) -> Result<bool, E>,
    ) -> Result<(), E> {
        self.0.extend([marker, 0, 0, 0, 0]);
        let (start, mut count) = (self.0.len(), 0_u32);
        while member(self.0)? {
            count += 1;
        }
        self.0[start - 4..start].copy_from_slice(&count.to_be_bytes());
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Rewriter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Rewriter<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.scalar(NIL, &[])
    }

    fn visit_bool<E>(self, flag: bool) -> Result<(), E> {
        self.scalar(if flag { TRUE } else { FALSE }, &[])
    }

    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        self.scalar(0xd3, &number.to_be_bytes())
    }

    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        self.scalar(0xcf, &number.to_be_bytes())
    }

    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        self.scalar(0xcb, &number.to_be_bytes())
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        write_text(text, self.0);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.members(0xdd, |out| Ok(items.next_element_seed(Rewriter(out))?.is_some()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        self.members(0xdf, |out| match fields.next_key_seed(Rewriter(out))? {
            Some(()) => fields.next_value_seed(Rewriter(out)).map(|()| true),
            None => Ok(false),
        })
    }
}
