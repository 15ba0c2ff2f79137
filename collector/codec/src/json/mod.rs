//! OTLP/JSON.

mod decode;
mod encode;
mod reader;
mod scalars;
mod stacks;

use freshet_model::Data;

pub use encode::encode_json;

use crate::DecodeError;
use crate::error::{Fault, Parsed};
use crate::limits::Allowance;
use crate::schema::{ResourceLogs, ResourceMetrics, ResourceSpans};
use decode::repeated;
pub(crate) use reader::{Reader, excerpt};

pub(crate) const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Decodes one or more documents into at most one `Data` for each signal, in signal order.
pub(crate) fn decode(bytes: &[u8], allowance: &mut Allowance) -> Result<Vec<Data>, DecodeError> {
    // Checking the whole input at once is far quicker than checking each string. No repair touches an ASCII byte, so
    // the structure is unchanged.
    let repaired;
    let text = match simdutf8::basic::from_utf8(bytes) {
        Ok(text) => text,
        Err(_) => {
            repaired = String::from_utf8_lossy(bytes);
            &repaired
        }
    };
    let mut reader = Reader::new(text, *allowance);
    let mut requests = Requests::default();
    let mut documents = 0;
    while reader.next_document() {
        documents += 1;
        requests.read(&mut reader).map_err(|fault| {
            let offset = offset_before_repair(bytes, fault.offset);
            let line = memchr::memchr_iter(b'\n', &bytes[..offset]).count() + 1;
            fault.at(format_args!("byte {offset} (line {line}, JSON document {documents})"))
        })?;
    }
    if documents == 0 {
        return Err(DecodeError::new("the input is empty"));
    }
    *allowance = reader.allowance;
    allowance.finish_request(bytes.len());
    Ok(requests.into_data())
}

fn offset_before_repair(original: &[u8], mut repaired_offset: usize) -> usize {
    let mut offset = 0;
    for chunk in original.utf8_chunks() {
        if repaired_offset <= chunk.valid().len() {
            return offset + repaired_offset;
        }
        offset += chunk.valid().len() + chunk.invalid().len();
        repaired_offset = repaired_offset.saturating_sub(chunk.valid().len() + '\u{fffd}'.len_utf8());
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
    fn read(&mut self, reader: &mut Reader<'_>) -> Parsed {
        let start = reader.position();
        let (mut first, mut is_otlp, mut stranger) = (true, false, None);
        while let Some(key) = reader.next_key(&mut first)? {
            let (name, outcome) = match &*key {
                "resourceLogs" => ("resourceLogs", repeated::<ResourceLogs>(&mut self.logs, reader)),
                "resourceMetrics" => {
                    ("resourceMetrics", repeated::<ResourceMetrics>(&mut self.metrics, reader))
                }
                "resourceSpans" => ("resourceSpans", repeated::<ResourceSpans>(&mut self.spans, reader)),
                _ => {
                    stranger.get_or_insert(key);
                    reader.skip_value()?;
                    continue;
                }
            };
            outcome.map_err(|fault| fault.in_field(name))?;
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
        let all = [Data::Logs(self.logs), Data::Metrics(self.metrics), Data::Traces(self.spans)];
        all.into_iter().filter(|data| *data != Data::empty(data.signal())).collect()
    }
}
