//! A message's envelope: its tag, its options, and its entries still encoded.

use std::borrow::Cow;
use std::io::Read;

use bytes::Bytes;

use super::msgpack::{Head, Reader};
use super::values::escaped;
use super::{BadMessage, Encoding, json};
use freshet_codec::Compression;

/// Of a tag, which is copied into every record, and of a chunk's id, which is held until the ack.
const MAX_NAME_BYTES: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    /// A time and a record, in no array of their own.
    Single,
    /// Entries back to back.
    Plain,
    Gzip,
    Zstd,
}

#[derive(Debug)]
pub struct Message {
    pub tag: String,
    /// The answer that the sender waits for, which names the chunk.
    pub ack: Option<Vec<u8>>,
    /// Whether the same id with the same entries can only be the same chunk again.
    pub has_unique_id: bool,
    /// Still encoded. Fluent Bit puts it among the options when it sends each event as a message.
    pub(super) metadata: Option<Bytes>,
    pub(super) layout: Layout,
    entries: Bytes,
}

#[derive(Default)]
struct Options<'a> {
    /// Still encoded, to be echoed byte for byte.
    chunk: Option<&'a [u8]>,
    compressed: Option<&'a [u8]>,
    metadata: Option<&'a [u8]>,
    /// It has the option `fluent_signal`.
    is_from_fluent_bit: bool,
}

impl Message {
    /// Reads one whole value of the stream. `None` for a heartbeat.
    pub fn parse(frame: Bytes, encoding: Encoding) -> Result<Option<Self>, BadMessage> {
        let frame = if encoding == Encoding::Json {
            json::to_msgpack(&frame)?.into()
        } else {
            frame
        };
        let mut reader = Reader::new(&frame);
        let length = match reader.head()? {
            Head::Nil => return Ok(None),
            Head::Array(length @ 2..) => length,
            _ => {
                return Err(BadMessage::invalid(
                    "it is not an array of a tag and events",
                ));
            }
        };
        let tag = escaped(name("tag", reader.text())?);
        let start = reader.position;
        let (entries, layout, used) = match reader.peek()? {
            Head::Text(_) => (reader.text().unwrap_or_default(), None, 2),
            Head::Array(_) if !has_time_with_metadata(reader) => {
                let mut list = Reader::new(reader.skip()?);
                list.head()?;
                (list.rest(), Some(Layout::Plain), 2)
            }
            _ if length == 2 => return Err(BadMessage::invalid("it has a time and no record")),
            _ => {
                reader.skip()?;
                reader.skip()?;
                (&frame[start..reader.position], Some(Layout::Single), 3)
            }
        };
        let options = if length > used {
            Options::read(reader)?
        } else {
            Options::default()
        };
        let layout = match (layout, options.compressed) {
            (Some(layout), _) => layout,
            (None, None | Some(b"text")) => Layout::Plain,
            (None, Some(b"gzip")) => Layout::Gzip,
            (None, Some(b"zstd")) => Layout::Zstd,
            _ => {
                return Err(BadMessage::invalid(
                    "the option `compressed` is not gzip, zstd or text",
                ));
            }
        };
        let ack = options
            .chunk
            .map(|chunk| ack(chunk, encoding))
            .transpose()?;
        let metadata = options.metadata.filter(|_| layout == Layout::Single);
        Ok(Some(Self {
            tag,
            ack,
            has_unique_id: options.has_unique_id(),
            metadata: metadata.map(|metadata| frame.slice_ref(metadata)),
            layout,
            entries: frame.slice_ref(entries),
        }))
    }

    pub fn is_compressed(&self) -> bool {
        matches!(self.layout, Layout::Gzip | Layout::Zstd)
    }

    /// About how many bytes the entries take once expanded. Never a bound.
    pub fn size_hint(&self) -> usize {
        if self.is_compressed() {
            freshet_codec::expanded_size_hint(&self.entries)
        } else {
            self.entries.len()
        }
    }

    /// The entries, from every gzip member or zstd frame.
    pub(super) fn expanded(&self, limit: usize) -> Result<Cow<'_, [u8]>, BadMessage> {
        if !self.is_compressed() || self.entries.is_empty() {
            return Ok(Cow::Borrowed(&self.entries));
        }
        let packed = &self.entries[..];
        let most = limit as u64 + 1;
        let mut expanded = Vec::new();
        let format = if self.layout == Layout::Gzip {
            Compression::Gzip
        } else {
            Compression::Zstd
        };
        let read = format
            .decoder(packed)
            .and_then(|entries| entries.take(most).read_to_end(&mut expanded));
        match read {
            Ok(length) if length > limit => Err(BadMessage::TooLarge(limit)),
            Ok(_) => Ok(Cow::Owned(expanded)),
            Err(error) => Err(BadMessage::invalid(format!(
                "its compressed entries are damaged: {error}"
            ))),
        }
    }
}

/// Tells Message mode's `[time, metadata]` from Forward mode's list of entries.
fn has_time_with_metadata(mut reader: Reader<'_>) -> bool {
    reader.head() == Ok(Head::Array(2))
        && matches!(
            reader.peek(),
            Ok(Head::Int(_) | Head::Huge(_) | Head::Float(_) | Head::Ext(_))
        )
        && reader.skip().is_ok()
        && matches!(reader.head(), Ok(Head::Map(_)))
}

fn name<'a>(what: &str, text: Option<&'a [u8]>) -> Result<&'a [u8], BadMessage> {
    text.filter(|text| text.len() <= MAX_NAME_BYTES)
        .ok_or_else(|| {
            BadMessage::invalid(format!(
                "its {what} is not a string of at most {MAX_NAME_BYTES} bytes"
            ))
        })
}

fn ack(chunk: &[u8], encoding: Encoding) -> Result<Vec<u8>, BadMessage> {
    let id = name("chunk id", Reader::new(chunk).text())?;
    Ok(match encoding {
        Encoding::MessagePack => [b"\x81\xa3ack", chunk].concat(),
        Encoding::Json => serde_json::json!({"ack": escaped(id)})
            .to_string()
            .into_bytes(),
    })
}

impl<'a> Options<'a> {
    fn read(mut reader: Reader<'a>) -> Result<Self, BadMessage> {
        let mut options = Self::default();
        let length = match reader.head()? {
            Head::Nil => 0,
            Head::Map(length) => length,
            _ => return Err(BadMessage::invalid("its options are not a map")),
        };
        for _ in 0..length {
            let key = Reader::new(reader.skip()?).text();
            let mut value = Reader::new(reader.skip()?);
            match (key.unwrap_or_default(), value.peek()?) {
                (_, Head::Nil) => {}
                (b"chunk", _) => options.chunk = Some(value.rest()),
                (b"compressed", _) => options.compressed = Some(value.text().unwrap_or_default()),
                (b"fluent_signal", Head::Int(1..)) => {
                    return Err(BadMessage::invalid(
                        "it holds Fluent Bit's metrics or traces, and only logs are read",
                    ));
                }
                (b"fluent_signal", _) => options.is_from_fluent_bit = true,
                (b"metadata", Head::Map(1..)) => options.metadata = Some(value.rest()),
                _ => {}
            }
        }
        Ok(options)
    }

    /// Fluent Bit's id is a hash of the content, so equal events share one. Its older releases do
    /// not name themselves, and are known by an id of 32 hex digits, where other senders use
    /// base64.
    fn has_unique_id(&self) -> bool {
        let Some(id) = self.chunk.and_then(|chunk| Reader::new(chunk).text()) else {
            return false;
        };
        let looks_like_hash = id.len() >= 32 && id.iter().all(u8::is_ascii_hexdigit);
        !self.is_from_fluent_bit && !looks_like_hash
    }
}
