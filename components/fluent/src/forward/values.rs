//! MessagePack values as OTLP values.

use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::{AnyValue, ArrayValue, KeyValue, KeyValueList};
use freshet_model::text;

use super::msgpack::{DECIMAL_EXTENSION, Head, Reader};
use super::{BadMessage, times};

/// Arrays and maps below this depth stay encoded.
pub const MAX_DEPTH: usize = 64;
/// A declared length is believed up to here. A longer list grows as its items turn up.
pub const MAX_PRESIZED: usize = 256;

/// Reads values, and counts the memory that they take.
pub struct Values<'a> {
    pub reader: Reader<'a>,
    spent: usize,
    allowance: usize,
    /// Something was kept in another form than it came in, for this reason.
    pub flaw: Option<&'static str>,
}

impl<'a> Values<'a> {
    pub fn new(bytes: &'a [u8], allowance: usize) -> Self {
        Self {
            reader: Reader::new(bytes),
            spent: 0,
            allowance,
            flaw: None,
        }
    }

    /// Counts the items of lists, the only things that can be far larger decoded than encoded.
    #[inline]
    pub fn spend(&mut self, bytes: usize) -> Result<(), BadMessage> {
        self.spent += bytes;
        if self.spent > self.allowance {
            Err(BadMessage::TooCostly(self.allowance))
        } else {
            Ok(())
        }
    }

    /// Fluentd sends most text as bin, so a bin is binary only if it could not be text.
    #[inline]
    pub fn value(&mut self, depth: usize) -> Result<AnyValue, BadMessage> {
        let is_bin = self.reader.is_at_bin();
        match self.reader.text() {
            Some(bytes) if is_bin && bytes.iter().any(is_foreign_to_text) => {
                Ok(any(Value::BytesValue(bytes.to_vec())))
            }
            Some(bytes) => Ok(text_or_bytes(bytes)),
            None => self.other_than_text(depth),
        }
    }

    /// As [`Self::value`], for a log line, which is text whatever control characters it has.
    #[inline]
    pub fn line(&mut self) -> Result<AnyValue, BadMessage> {
        match self.reader.text() {
            Some(bytes) => Ok(text_or_bytes(bytes)),
            None => self.other_than_text(0),
        }
    }

    fn other_than_text(&mut self, depth: usize) -> Result<AnyValue, BadMessage> {
        let mut start = self.reader;
        Ok(any(match self.reader.head()? {
            Head::Nil => return Ok(AnyValue::default()),
            Head::Bool(flag) => Value::BoolValue(flag),
            Head::Int(number) => Value::IntValue(number),
            Head::Huge(number) => Value::StringValue(number.to_string()),
            Head::Float(number) => Value::DoubleValue(number),
            Head::Text(_) => return Err(BadMessage::Truncated(start.position)),
            Head::Ext(length) => match extension_text(self.reader.take(length)?) {
                Some(text) => Value::StringValue(text),
                None => Value::BytesValue(start.skip()?.to_vec()),
            },
            Head::Array(_) | Head::Map(_) if depth >= MAX_DEPTH => {
                self.flaw = Some("a value that is nested too deep is kept as MessagePack bytes");
                self.reader = start;
                Value::BytesValue(self.reader.skip()?.to_vec())
            }
            Head::Array(length) => Value::ArrayValue(ArrayValue {
                values: self.list(length, |this| this.value(depth + 1))?,
            }),
            Head::Map(length) => {
                let field = |this: &mut Self| Ok(attribute(this.key()?, this.value(depth + 1)?));
                Value::KvlistValue(KeyValueList {
                    values: self.list(length, field)?,
                })
            }
        }))
    }

    fn list<T>(
        &mut self,
        length: usize,
        item: impl Fn(&mut Self) -> Result<T, BadMessage>,
    ) -> Result<Vec<T>, BadMessage> {
        let mut items = Vec::with_capacity(length.min(MAX_PRESIZED));
        for _ in 0..length {
            self.spend(size_of::<T>())?;
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A key that is no string becomes its text.
    #[inline]
    pub fn key(&mut self) -> Result<String, BadMessage> {
        match self.reader.text() {
            Some(bytes) => Ok(escaped(bytes)),
            // A map in a key stays encoded: as text within text, its escapes would double at each
            // level.
            None => Ok(text::of(Some(&self.other_than_text(MAX_DEPTH)?)).into_owned()),
        }
    }
}

#[inline]
pub fn any(value: Value) -> AnyValue {
    AnyValue { value: Some(value) }
}

#[inline]
pub fn attribute(key: String, value: AnyValue) -> KeyValue {
    KeyValue {
        key,
        value: Some(value),
        ..KeyValue::default()
    }
}

/// For what has to be a string. Bytes that are not UTF-8 are written as `\xff`.
#[inline]
pub fn escaped(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => text.to_owned(),
        Err(_) => bytes
            .utf8_chunks()
            .map(|part| format!("{}{}", part.valid(), part.invalid().escape_ascii()))
            .collect(),
    }
}

#[inline]
fn text_or_bytes(bytes: &[u8]) -> AnyValue {
    any(match simdutf8::basic::from_utf8(bytes) {
        Ok(text) => Value::StringValue(text.to_owned()),
        Err(_) => Value::BytesValue(bytes.to_vec()),
    })
}

/// A control character other than white space and the escape that begins a colour.
fn is_foreign_to_text(byte: &u8) -> bool {
    *byte < b' ' && !byte.is_ascii_whitespace() && *byte != 0x1b
}

/// The text of an extension that holds an instant or a number.
fn extension_text(extension: &[u8]) -> Option<String> {
    match extension {
        [DECIMAL_EXTENSION, digits @ ..] => str::from_utf8(digits).ok().map(str::to_owned),
        _ => Some(
            jiff::Timestamp::from_nanosecond(times::instant(extension)?)
                .ok()?
                .to_string(),
        ),
    }
}
