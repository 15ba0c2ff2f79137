//! Lines of text, and the lines of Fluentd, Logstash and CloudWatch's export tasks.

use super::generic;
use crate::colours::without_colours;
use crate::json::{Kind, Tape};
use crate::record::{List, Logs};
use crate::times::Clock;
use crate::{Format, Naming, Options, severity};

/// The name that the `fluentforward` receiver gives it too.
pub(super) const FLUENT_TAG: &str = "fluent.tag";
/// A record takes no further line once it has so many bytes.
const MOST_JOINED_BYTES: usize = 1 << 20;

/// Reads records that begin on a line with a time, and take in the lines without one that follow,
/// such as those of a stack trace.
pub(super) fn read_joined(
    text: &str,
    format: Format,
    clock: &Clock<'_>,
    naming: &Naming,
    logs: &mut Logs,
) {
    let time_of = |line: &str| match format {
        Format::Text => clock.find(line),
        _ => clock.iso(line).map(|(time, _)| time),
    };
    let stream = naming
        .exported_stream()
        .filter(|_| format == Format::CloudWatchExport);
    let mut start = 0;
    let mut end = 0;
    let mut time = None;
    for line in text.split_inclusive('\n') {
        let next_time = time_of(line);
        if next_time.is_some() || time.is_none() || end - start > MOST_JOINED_BYTES {
            read_record(&text[start..end], time, format, stream, logs);
            start = end;
            time = next_time;
        }
        end += line.len();
    }
    read_record(&text[start..end], time, format, stream, logs);
}

fn read_record(
    lines: &str,
    time: Option<u64>,
    format: Format,
    stream: Option<&str>,
    logs: &mut Logs,
) {
    let mut body = lines.trim_end_matches(['\n', '\r']);
    if body.trim_ascii().is_empty() {
        return;
    }
    let record = &mut logs.record;
    record.time = time.unwrap_or_default();
    if format != Format::Text
        && let Some((_, rest)) = Clock::UTC.iso(body)
    {
        body = rest.strip_prefix(' ').unwrap_or(rest);
    }
    if format == Format::Logstash
        && let Some((host, message)) = body.split_once(' ').filter(|_| time.is_some())
    {
        // A host that is an object is written as JSON, and a missing one as its placeholder.
        if host != "%{host}" && !host.starts_with('{') {
            record.resource.add("host.name", host);
        }
        body = if host.starts_with('{') { body } else { message };
    }
    if let Some(stream) = stream {
        record.resource.add("cloud.provider", "aws");
        record.resource.add("aws.log.stream.names", List([stream]));
    }
    if let Some((word, number)) = severity::find(&without_colours(body)) {
        record.set_severity(word, number);
    }
    match body.contains("\r\n") {
        true => record.set_body(&*body.replace("\r\n", "\n")),
        false => record.set_body(body),
    }
    logs.push();
}

fn fluentd_parts<'a>(line: &'a str, clock: &Clock<'_>) -> Option<(u64, &'a str, &'a str)> {
    let (time, rest) = line.split_once('\t')?;
    let (tag, record) = rest.split_once('\t')?;
    record
        .starts_with('{')
        .then_some((clock.read(time)?, tag, record))
}

pub(crate) fn is_fluentd(line: &str) -> bool {
    fluentd_parts(line, &Clock::UTC).is_some()
}

pub(super) fn read_fluentd<'a>(
    line: &'a str,
    tape: &mut Tape<'a>,
    clock: &Clock<'_>,
    options: &Options,
    logs: &mut Logs,
) -> Option<()> {
    let (time, tag, json) =
        fluentd_parts(line, clock).or_else(|| fluentd_parts(line, &Clock::UTC))?;
    let mut values = tape.parse(json)?;
    let record = values
        .next()
        .filter(|record| record.kind() == Kind::Object)?;
    values.next().is_none().then_some(())?;
    // A time in the record has the fraction that the line's lacks.
    logs.record.time = time;
    logs.record.attributes.add(FLUENT_TAG, tag);
    generic::read(record, clock, options, &mut logs.record);
    logs.push();
    Some(())
}
