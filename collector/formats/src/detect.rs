//! Telling an object's format from its first bytes, once it is decompressed.

use memchr::memmem;

use crate::json::{Tape, Value};
use crate::mapping::{self, aws, text};
use crate::times::Clock;
use crate::{Format, Naming, Options};

/// So much of an object decides its format.
pub(crate) const HEAD_BYTES: usize = 64 << 10;
/// And so many of its lines.
const HEAD_LINES: usize = 50;

const OTLP_KEYS: [&str; 6] = [
    "\"resourceLogs\"",
    "\"resourceMetrics\"",
    "\"resourceSpans\"",
    "\"resource_logs\"",
    "\"resource_metrics\"",
    "\"resource_spans\"",
];

/// The first bytes of formats that cannot be read, and what to call those.
const UNREADABLE: [(&[u8], &str); 7] = [
    (b"ORC\x0A", "ORC"),
    (b"Obj\x01", "Avro"),
    (b"PK\x03\x04", "a zip archive"),
    (b"\xFD7zXZ\0", "compressed with xz"),
    (b"BZh91AY", "compressed with bzip2"),
    (b"\x89LZO", "compressed with LZO"),
    (b"\x04\x22\x4D\x18", "compressed with LZ4"),
];

/// What `head` is, if that is a format that cannot be read.
pub(crate) fn unreadable(head: &[u8]) -> Option<&'static str> {
    if head.get(257..262) == Some(b"ustar") && !is_text(&head[..257]) {
        return Some("a tar archive");
    }
    let mut known = UNREADABLE.iter();
    known.find_map(|(magic, name)| head.starts_with(magic).then_some(*name))
}

/// Protobuf has control characters among its first bytes, and other binary data has many.
pub(crate) fn is_text(head: &[u8]) -> bool {
    let is_control = |byte: &&u8| **byte < b' ' && !matches!(byte, b'\t' | b'\n' | b'\r' | 0x1B);
    let start = &head[..head.len().min(1024)];
    let end = start
        .iter()
        .rposition(|byte| *byte != 0)
        .map_or(start.len(), |last| last + 1);
    let controls = |length: usize| start[..end.min(length)].iter().filter(is_control).count();
    controls(64) == 0 && controls(end) * 20 <= end
}

/// Whether a document in `head` has one of OTLP's keys at its top.
pub(crate) fn is_otlp_json(head: &[u8]) -> bool {
    memmem::find_iter(head, b"\"resource").any(|at| {
        if !OTLP_KEYS
            .iter()
            .any(|key| head[at..].starts_with(key.as_bytes()))
        {
            return false;
        }
        let start = memmem::rfind(&head[..at], b"\n{").unwrap_or_default();
        let before = &head[start..at];
        let count = |brace| memchr::memchr_iter(brace, before).count();
        let begins_document = before.trim_ascii_start().starts_with(b"{");
        (begins_document || start == 0) && count(b'{') == count(b'}') + 1 && !is_in_text(before)
    })
}

/// Whether a line of a log quotes the document that `before` ends in.
fn is_in_text(before: &[u8]) -> bool {
    let document = memchr::memrchr(b'{', before).unwrap_or_default();
    let line = before[..document].rsplit(|byte| *byte == b'\n').next();
    let line = String::from_utf8_lossy(line.unwrap_or_default());
    !line.starts_with('{') && Clock::UTC.find(&line).is_some()
}

fn first_lines(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.lines()
        .filter(|line| !line.trim().is_empty())
        .take(HEAD_LINES)
}

/// Whether it begins as JSON records do, or most of its lines do.
pub(crate) fn is_json(head: &str) -> bool {
    let is_object = |text: &str| {
        let inside = text.trim_start().strip_prefix('{');
        inside.is_some_and(|inside| inside.trim_start().starts_with(['"', '}']))
    };
    let items = head.trim_start().strip_prefix('[').unwrap_or_default();
    let objects = first_lines(head).filter(|line| is_object(line)).count();
    is_object(head)
        || is_object(items)
        || items.trim() == "]"
        || 2 * objects >= first_lines(head).count().max(1)
}

/// Whether JSON can be cut at its line ends, which is faster than following its brackets.
pub(crate) fn has_record_on_each_line(head: &str) -> bool {
    let (whole_lines, _) = head.rsplit_once('\n').unwrap_or_default();
    let is_record = |line: &str| line.starts_with("{\"") && line.trim_end().ends_with('}');
    first_lines(whole_lines).take(3).any(is_record) && !head.trim_start().starts_with('[')
}

/// The format of the first JSON record in `lines` that shows one.
pub(crate) fn json_format(lines: &str, clock: &Clock<'_>, options: &Options) -> Option<Format> {
    let mut tape = Tape::default();
    first_lines(lines).find_map(|line| {
        let record = mapping::records_in(tape.parse(line)?.next()?).next()?;
        let has_time = || mapping::generic::has_time(record, clock, options);
        known_writer(record).or_else(|| has_time().then_some(Format::Json))
    })
}

/// The format whose own fields `record` has.
pub(crate) fn known_writer(record: Value<'_>) -> Option<Format> {
    const SIGNS: [(Format, &[&str]); 12] = [
        (Format::CloudWatch, &["messageType", "logEvents"]),
        (
            Format::MetricStream,
            &["metric_stream_name", "metric_name", "value"],
        ),
        (
            Format::CloudTrail,
            &["eventVersion", "eventTime", "eventSource"],
        ),
        (Format::Waf, &["webaclId", "httpRequest"]),
        (Format::GoogleCloud, &["logName", "insertId"]),
        (Format::GoogleCloud, &["logName", "resource.type"]),
        (Format::Azure, &["time", "resourceId", "operationName"]),
        (Format::Azure, &["time", "resourceId", "category"]),
        (Format::TraceDownload, &["batches"]),
        (Format::TraceDownload, &["trace.resourceSpans"]),
        (Format::TraceDownload, &["result.resourceSpans"]),
        (Format::TraceDownload, &["result.resource_spans"]),
    ];
    let has_all = |paths: &[&str]| paths.iter().all(|path| record.get(path).is_some());
    let (format, _) = SIGNS.into_iter().find(|(_, paths)| has_all(paths))?;
    (format != Format::TraceDownload || mapping::traces::spans_in(record).is_some())
        .then_some(format)
}

/// Whether it is the JSON that Jaeger's own pages save, which is no OTLP.
pub(crate) fn is_jaeger_json(head: &str) -> bool {
    let start = String::from_iter(head.split_whitespace().flat_map(str::chars).take(20));
    start.starts_with("{\"data\":[{\"traceID\"")
}

/// The format of the first line of text that shows one.
pub(crate) fn text_format(head: &str, clock: &Clock<'_>, naming: &Naming) -> Option<Format> {
    let lines = first_lines(head);
    if lines.clone().next().is_some_and(aws::vpc_flow::is_header) {
        return Some(Format::VpcFlow);
    }
    let known = lines.clone().find_map(|line| {
        let signs = [
            (Format::Elb, aws::elb::fits(line) || aws::is_probe(line)),
            (Format::S3Access, aws::s3_access::fits(line)),
            (Format::Fluentd, text::is_fluentd(line)),
        ];
        signs
            .into_iter()
            .find_map(|(format, fits)| fits.then_some(format))
    });
    let by_name = if naming.file_name().starts_with("ls.s3.") {
        Format::Logstash
    } else if naming.exported_stream().is_some() {
        Format::CloudWatchExport
    } else {
        Format::Text
    };
    let mut timed = lines.filter_map(|line| clock.find(line));
    match by_name {
        Format::Text => known.or(timed.next().map(|_| Format::Text)),
        _ => Some(by_name),
    }
}
