//! OTLP/JSON.

mod decode;
mod encode;
mod reader;
mod salvage;
mod scalars;
mod stacks;
mod transcode;

use std::borrow::Cow;

use freshet_model::Data;

pub use encode::encode_json;

use crate::error::{Fault, Parsed, Step};
use crate::limits::Allowance;
use crate::schema::{ResourceLogs, ResourceMetrics, ResourceSpans};
use crate::{DecodeError, Salvaged};
pub use reader::literal_length;
pub(crate) use reader::{Reader, excerpt};
use salvage::{Salvage, Salvager};
use stacks::Stacked;
pub(crate) use transcode::transcode;

pub(crate) const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Where a run of zeros begins, which a crash leaves in place of data. Fewer than four could be
/// inside a string, where a careless writer has left them.
pub(crate) fn find_lost_write(text: &[u8]) -> Option<usize> {
    memchr::memchr_iter(0, text).find(|zero| text[*zero..].starts_with(&[0; 4]))
}

/// Decodes one or more documents into at most one `Data` for each signal, in signal order.
pub(crate) fn decode(bytes: &[u8], allowance: &mut Allowance) -> Result<Vec<Data>, DecodeError> {
    let text = as_text(bytes);
    let mut reader = Reader::new(&text, *allowance);
    let data = read_strictly(bytes, &mut reader)?;
    *allowance = reader.allowance;
    allowance.finish_request(bytes.len());
    Ok(data)
}

/// As [`decode`], except that a malformed field costs only itself.
pub(crate) fn decode_lenient(
    bytes: &[u8],
    allowance: &mut Allowance,
) -> Result<Salvaged<Vec<Data>>, DecodeError> {
    let text = as_text(bytes);
    let mut reader = Reader::new(&text, *allowance);
    let exact = match text {
        Cow::Borrowed(_) => read_strictly(bytes, &mut reader)
            .ok()
            .filter(|_| reader.repair.is_none()),
        Cow::Owned(_) => None,
    };
    let salvaged = match exact {
        Some(data) => Salvaged::intact(data),
        None => {
            reader = Reader::new(&text, *allowance);
            read_leniently(bytes, &mut reader)?
        }
    };
    *allowance = reader.allowance;
    allowance.finish_request(bytes.len());
    Ok(salvaged)
}

/// Checking the whole input at once is far quicker than checking each string. No repair touches an
/// ASCII byte, so the structure is unchanged.
fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    match simdutf8::basic::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => String::from_utf8_lossy(bytes),
    }
}

fn read_strictly(bytes: &[u8], reader: &mut Reader<'_>) -> Result<Vec<Data>, DecodeError> {
    require_document(reader)?;
    let mut requests = Requests::default();
    let mut document = 0;
    while reader.next_document() {
        document += 1;
        requests
            .read(reader, None)
            .map_err(|fault| locate(&fault, bytes, document))?;
    }
    Ok(requests.into_data())
}

fn read_leniently(
    bytes: &[u8],
    reader: &mut Reader<'_>,
) -> Result<Salvaged<Vec<Data>>, DecodeError> {
    require_document(reader)?;
    let mut salvager = Salvager::new(bytes);
    let mut requests = Requests::default();
    let mut document = 0;
    let mut sound_documents = 0;
    while reader.next_document() {
        document += 1;
        if let Err(fault) = requests.read(reader, Some(&mut salvager)) {
            return Err(locate(&fault.under(&salvager.log.path), bytes, document));
        }
        if salvager.log.fields == 0 {
            sound_documents = document;
        }
    }
    let damage = salvager
        .log
        .finish(|first| locate(first, bytes, sound_documents + 1));
    Ok(Salvaged {
        data: requests.into_data(),
        damage,
    })
}

fn require_document(reader: &mut Reader<'_>) -> Result<(), DecodeError> {
    if reader.next_document() {
        Ok(())
    } else {
        Err(DecodeError::new("the input is empty"))
    }
}

fn locate(fault: &Fault, bytes: &[u8], document: usize) -> DecodeError {
    let offset = offset_before_repair(bytes, fault.offset);
    let line = memchr::memchr_iter(b'\n', &bytes[..offset]).count() + 1;
    fault.at(format_args!(
        "byte {offset} (line {line}, JSON document {document})"
    ))
}

fn offset_before_repair(original: &[u8], mut repaired_offset: usize) -> usize {
    let mut offset = 0;
    for chunk in original.utf8_chunks() {
        if repaired_offset <= chunk.valid().len() {
            return offset + repaired_offset;
        }
        offset += chunk.valid().len() + chunk.invalid().len();
        repaired_offset =
            repaired_offset.saturating_sub(chunk.valid().len() + '\u{fffd}'.len_utf8());
    }
    offset
}

#[derive(Default)]
struct Requests {
    logs: Vec<ResourceLogs>,
    metrics: Vec<ResourceMetrics>,
    spans: Vec<ResourceSpans>,
}

impl Requests {
    /// Reads one document: strictly, unless there is a `salvager`.
    fn read(&mut self, reader: &mut Reader<'_>, mut salvager: Option<&mut Salvager<'_>>) -> Parsed {
        let start = reader.position();
        let mut first = true;
        let mut is_otlp = false;
        let mut stranger = None;
        while let Some(key) = reader.next_key(&mut first)? {
            let salvager = salvager.as_deref_mut();
            match &*key {
                "resourceLogs" => groups("resourceLogs", &mut self.logs, reader, salvager)?,
                "resourceMetrics" => {
                    groups("resourceMetrics", &mut self.metrics, reader, salvager)?
                }
                "resourceSpans" => groups("resourceSpans", &mut self.spans, reader, salvager)?,
                _ => {
                    stranger.get_or_insert(key);
                    reader.skip_value()?;
                    continue;
                }
            }
            is_otlp = true;
        }
        match stranger {
            Some(key) if !is_otlp => {
                let key = reader::excerpt(&key);
                let wanted = "resourceLogs, resourceMetrics or resourceSpans";
                Err(Fault::new(
                    format!("not OTLP: found an object with the key {key} and no {wanted}"),
                    start,
                ))
            }
            _ => Ok(()),
        }
    }

    fn into_data(self) -> Vec<Data> {
        let all = [
            Data::Logs(self.logs),
            Data::Metrics(self.metrics),
            Data::Traces(self.spans),
        ];
        all.into_iter()
            .filter(|data| *data != Data::empty(data.signal()))
            .collect()
    }
}

fn groups<K: Salvage<Value = K> + Stacked>(
    name: &'static str,
    list: &mut Vec<K>,
    reader: &mut Reader<'_>,
    salvager: Option<&mut Salvager<'_>>,
) -> Parsed {
    let Some(salvager) = salvager else {
        return decode::repeated::<K>(list, reader).map_err(|fault| fault.in_field(name));
    };
    salvager.log.path.push(Step::Field(name));
    salvage::repeated::<K>(list, reader, salvager)?;
    salvager.log.path.pop();
    Ok(())
}
