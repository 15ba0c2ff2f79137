//! OTLP protobuf.

mod decode;
mod encode;
mod reader;

use freshet_model::{Data, Signal};

use crate::DecodeError;
use crate::error::Parsed;
use crate::limits::Allowance;
use crate::schema::{ResourceLogs, ResourceMetrics, ResourceSpans};
use decode::{FromProtobuf, repeated};
use reader::Reader;

/// Every signal's request has one field, with this number.
const GROUPS: u8 = 1;
/// That field's tag, and so the first byte of a request. It is also a newline.
pub(crate) const FIRST_BYTE: u8 = GROUPS << 3 | reader::DELIMITED;

/// Appends `data` to `out` as one OTLP protobuf request.
///
/// # Panics
///
/// If the data is rows.
pub fn encode_protobuf(data: &Data, out: &mut Vec<u8>) {
    match data {
        Data::Logs(groups) => encode::repeated::<ResourceLogs>(GROUPS.into(), groups, out),
        Data::Metrics(groups) => encode::repeated::<ResourceMetrics>(GROUPS.into(), groups, out),
        Data::Traces(groups) => encode::repeated::<ResourceSpans>(GROUPS.into(), groups, out),
        _ => panic!("OTLP has no message for {}", data.signal()),
    }
}

/// Whether `bytes` are a whole number of fields, of which the first is a request's.
pub(crate) fn has_request_outline(bytes: &[u8], allowance: Allowance) -> bool {
    let mut reader = Reader::new(bytes, allowance);
    bytes.first() == Some(&FIRST_BYTE) && matches!(reader.next_tag(), Ok(Some(tag)) if reader.count(tag).1)
}

/// Decodes one request.
///
/// Nothing in the bytes names their signal. Read as the wrong one they nearly always fail, on a wire type or an id's
/// length; otherwise the result is hollow. In both cases the other signals are tried, to say what the bytes are.
pub(crate) fn decode(bytes: &[u8], signal: Signal, allowance: &mut Allowance) -> Result<Data, DecodeError> {
    let fresh = Reader::new(bytes, *allowance);
    let mut reader = fresh.clone();
    let other_signal = || {
        let fits = |other| request(&mut fresh.clone(), other).is_ok_and(|data| !is_hollow(&data));
        let other = Signal::OTLP.into_iter().find(|&other| other != signal && fits(other))?;
        Some(format!("the protobuf holds {other}, not {signal}"))
    };
    let data = request(&mut reader, signal).map_err(|fault| {
        let context = other_signal().unwrap_or_else(|| format!("not valid OTLP protobuf {signal}"));
        fault.at(format_args!("byte {}", fault.offset)).within(context)
    })?;
    if is_hollow(&data) {
        if let Some(mismatch) = other_signal() {
            return Err(DecodeError::new(mismatch));
        }
        if reader.met_unknown_field && data.records() == 0 {
            let noun = signal.records_noun();
            return Err(DecodeError::new(format!("not OTLP: the protobuf has unknown fields and no {noun}")));
        }
    }
    *allowance = reader.allowance;
    allowance.finish_request(bytes.len());
    Ok(data)
}

fn request(reader: &mut Reader<'_>, signal: Signal) -> Parsed<Data> {
    match signal {
        Signal::Logs => groups::<ResourceLogs>("resourceLogs", reader).map(Data::Logs),
        Signal::Metrics => groups::<ResourceMetrics>("resourceMetrics", reader).map(Data::Metrics),
        Signal::Traces => groups::<ResourceSpans>("resourceSpans", reader).map(Data::Traces),
        _ => Err(crate::error::Fault::new(format!("OTLP has no message for {signal}"), 0)),
    }
}

fn groups<K: FromProtobuf>(name: &'static str, reader: &mut Reader<'_>) -> Parsed<Vec<K::Value>> {
    let mut groups = Vec::new();
    while let Some(tag) = reader.next_tag()? {
        if tag.number() == u64::from(GROUPS) {
            repeated::<K>(&mut groups, tag, reader).map_err(|fault| fault.in_field(name))?;
        } else {
            reader.skip_unknown(tag)?;
        }
    }
    Ok(groups)
}

/// Whether no record has any of the fields that real records have, and that another signal's cannot imitate.
fn is_hollow(data: &Data) -> bool {
    match data {
        Data::Logs(groups) => {
            let mut records =
                groups.iter().flat_map(|group| &group.scope_logs).flat_map(|scope| &scope.log_records);
            records.all(|record| {
                let has_body = record.body.as_ref().is_some_and(|body| body.value.is_some());
                record.time_unix_nano == 0 && record.observed_time_unix_nano == 0 && !has_body
            })
        }
        Data::Traces(groups) => {
            let mut spans = groups.iter().flat_map(|group| &group.scope_spans).flat_map(|scope| &scope.spans);
            spans.all(|span| span.start_time_unix_nano == 0 && span.end_time_unix_nano == 0)
        }
        _ => data.records() == 0,
    }
}
