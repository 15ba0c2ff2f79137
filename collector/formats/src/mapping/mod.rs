//! From a block of lines to records. Each format's mapping has a file.
//!
//! A mapping gives the fields that it knows their places in OTLP, and keeps every other as an
//! attribute. It returns `None` for a record that is not of its format.

pub(crate) mod aws;
mod azure;
pub(crate) mod generic;
mod google_cloud;
mod http;
pub(crate) mod text;
pub(crate) mod traces;

use std::borrow::Cow;
use std::sync::Arc;

use freshet_codec::{DecodeError, in_form};
use freshet_model::otlp::ResourceMetrics;
use freshet_model::{Content, Data, Form};

use crate::json::{Kind, Tape, Value};
use crate::record::Logs;
use crate::times::Clock;
use crate::{Format, Found, Naming, Options, detect};

/// Marks a record whose body is a line that did not fit its format.
const UNPARSED: &str = "freshet.unparsed";
/// Fewer may be a part of a message.
const RUN_OF_ZEROS: &str = "\0\0\0\0";

/// How the blocks of one object are read.
pub(crate) struct Mapping {
    pub format: Format,
    options: Arc<Options>,
    naming: Naming,
    /// Of a flow log.
    columns: Vec<aws::vpc_flow::Column>,
    /// See [`Clock::leading_words`].
    leading_words: usize,
}

/// The records of a block.
#[derive(Default)]
struct Output {
    logs: Logs,
    metrics: Vec<ResourceMetrics>,
    found: Found,
}

impl Mapping {
    /// `head` is the start of the object.
    pub fn new(format: Format, options: Arc<Options>, naming: Naming, head: &str) -> Self {
        let columns = match format {
            Format::VpcFlow => aws::vpc_flow::columns(head.lines().next().unwrap_or_default()),
            _ => Vec::new(),
        };
        Self {
            leading_words: Clock::of(&options, &naming).leading_words(head),
            format,
            options,
            naming,
            columns,
        }
    }

    pub fn decode(&self, block: &[u8], form: Form) -> Found {
        let mut out = Output::default();
        out.found.format = self.format;
        if let Some(name) = aws::scope_format(self.format) {
            out.logs.scope.add("encoding.format", name);
        }
        let text = text_of(block, self.format, &mut out.found);
        let clock = Clock::of(&self.options, &self.naming).looking_past(self.leading_words);
        if self.format.joins_lines() {
            text::read_joined(&text, self.format, &clock, &self.naming, &mut out.logs);
        } else {
            self.read_lines(&text, &clock, &mut out);
        }
        out.found.untimed = out.logs.untimed;
        let metrics = (!out.metrics.is_empty()).then(|| Data::Metrics(out.metrics).into());
        let logs = out.logs.finish().map(Content::from);
        let contents = logs.into_iter().chain(metrics).chain(out.found.contents);
        out.found.contents = contents.map(|content| in_form(content, form)).collect();
        out.found
    }

    fn read_lines(&self, text: &str, clock: &Clock<'_>, out: &mut Output) {
        let mut tape = Tape::default();
        let tag = self.naming.fluent_bit_tag();
        for line in text.lines() {
            // Files that were joined may each have brought a byte-order mark.
            let line = line.trim_start_matches('\u{FEFF}');
            if line.trim_ascii_start().is_empty() || aws::is_probe(line) {
                continue;
            }
            let logs = &mut out.logs;
            let outcome = match self.format {
                Format::Elb => aws::elb::read(line, logs),
                Format::S3Access => aws::s3_access::read(line, logs),
                Format::VpcFlow => aws::vpc_flow::read(line, &self.columns, logs),
                Format::Fluentd => text::read_fluentd(line, &mut tape, clock, &self.options, logs),
                _ => self.read_json(line, tag, &mut tape, clock, out),
            };
            if outcome.is_none() {
                out.found.unparsed += 1;
                let record = &mut out.logs.record;
                record.clear();
                record.set_body(line);
                record.attributes.add(UNPARSED, true);
                record.observed_time = clock.find(line).unwrap_or_default();
                // It is counted as unparsed, and not again.
                let untimed = out.logs.untimed;
                out.logs.push();
                out.logs.untimed = untimed;
            }
        }
    }

    fn read_json<'a>(
        &self,
        line: &'a str,
        tag: Option<&str>,
        tape: &mut Tape<'a>,
        clock: &Clock<'_>,
        out: &mut Output,
    ) -> Option<()> {
        let records = tape.parse(line)?.flat_map(records_in);
        if !records.clone().all(|record| record.kind() == Kind::Object) {
            return None;
        }
        for record in records {
            if self.format != Format::Json && self.read_known(record, out).is_some() {
                continue;
            }
            out.logs.record.clear();
            if let Some(tag) = tag {
                out.logs.record.attributes.add(text::FLUENT_TAG, tag);
            }
            generic::read(record, clock, &self.options, &mut out.logs.record);
            out.logs.push();
        }
        Some(())
    }

    fn read_known(&self, record: Value<'_>, out: &mut Output) -> Option<()> {
        let logs = &mut out.logs;
        let outcome = match detect::known_writer(record)? {
            Format::CloudWatch => aws::cloudwatch::read(record, logs),
            Format::CloudTrail => aws::cloudtrail::read(record, logs),
            Format::Waf => aws::waf::read(record, logs),
            Format::MetricStream => aws::metric_stream::read(record, &mut out.metrics),
            Format::GoogleCloud => google_cloud::read(record, logs),
            Format::Azure => azure::read(record, logs),
            _ => traces::read(record, &mut out.found),
        };
        outcome.or_else(|| {
            record.give_back();
            None
        })
    }
}

/// The records that a value stands for: the items of an array, wrapped or not, or else itself.
pub(crate) fn records_in(value: Value<'_>) -> impl Iterator<Item = Value<'_>> + Clone {
    let mut members = value.members();
    let list = match members.next() {
        Some((key, inside))
            if matches!(&*key, "Records" | "records") && members.next().is_none() =>
        {
            inside
        }
        _ => value,
    };
    list.items()
        .chain((list.kind() != Kind::Array).then_some(value))
}

/// Writes each byte that is no UTF-8 as `filelog` does, as in `\xFF`.
fn with_escaped_bytes(block: &[u8], format: Format) -> String {
    let is_in_json = format.is_json() || format == Format::Fluentd;
    let backslash = if is_in_json { r"\\" } else { r"\" };
    let mut text = String::with_capacity(block.len());
    for chunk in block.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(
            chunk
                .invalid()
                .iter()
                .map(|byte| format!("{backslash}x{byte:02X}")),
        );
    }
    text
}

/// Zeros stand where a write was lost, and are no part of any line.
fn text_of<'a>(block: &'a [u8], format: Format, found: &mut Found) -> Cow<'a, str> {
    let text = simdutf8::basic::from_utf8(block)
        .map_or_else(|_| with_escaped_bytes(block, format).into(), Cow::Borrowed);
    found.is_repaired = matches!(text, Cow::Owned(_));
    if memchr::memmem::find(block, RUN_OF_ZEROS.as_bytes()).is_none() {
        return text;
    }
    found.is_repaired = true;
    if text.trim_end_matches('\0').contains(RUN_OF_ZEROS) {
        found.unreadable = Some(DecodeError::new(
            "damaged: found a run of zero bytes between its lines",
        ));
    }
    let parts = text.split(RUN_OF_ZEROS).map(|part| part.trim_matches('\0'));
    Vec::from_iter(parts.filter(|part| !part.is_empty()))
        .join("\n")
        .into()
}
