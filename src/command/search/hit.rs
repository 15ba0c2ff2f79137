//! From a record that has matched to what is shown of it.

use freshet_archive::{Entry, Filter};
use freshet_model::view::{Any, Record};
use freshet_model::{Content, Signal, escape, text};

use super::paint::{self, Colour, Paint};

const LEVELS: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];

/// What is made of the matches.
#[derive(Clone, PartialEq)]
pub enum Shape {
    Line,
    Json,
    Otlp,
    CountBy(String),
    Histogram,
    Waterfall,
    TraceId,
}

pub struct Hit {
    pub time: u64,
    /// Its line, or the value that it is counted under.
    pub text: String,
    /// For a waterfall.
    pub place: Option<Box<Place>>,
}

/// Where a record belongs in its trace.
pub struct Place {
    pub trace_id: String,
    /// Empty for a log record.
    pub span_id: Vec<u8>,
    /// The span that it is drawn under.
    pub parent_id: Vec<u8>,
    /// `None` for a log record.
    pub end: Option<u64>,
    pub severity: i32,
    pub service: String,
}

impl Hit {
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.text.len()
    }
}

pub struct Presenter {
    pub shape: Shape,
    pub filter: Filter,
    pub paint: Paint,
}

impl Presenter {
    pub fn hits(&self, content: &Content) -> Vec<Hit> {
        let records = freshet_codec::encoded(content);
        let mut hits = Vec::with_capacity(records.records());
        records.for_each(|record| hits.push(self.hit(record, records.signal())));
        if self.shape == Shape::Otlp {
            for (hit, single) in hits.iter_mut().zip(records.divide(Some)) {
                let json = text::written(|out| freshet_codec::encode_json(&single.decode(), out));
                hit.text = escape::line(json).to_string();
            }
        }
        hits
    }

    fn hit(&self, record: &Record<'_>, signal: Signal) -> Hit {
        let entry = Entry::of(record);
        let time = record.time();
        let text = match &self.shape {
            Shape::Line => self.line(time, &entry, signal),
            Shape::Json => flat_json(time, &entry, signal),
            Shape::CountBy(field) => value_of(field, &entry, signal),
            Shape::TraceId => hex(entry.trace_id),
            Shape::Waterfall if signal == Signal::Logs => {
                format!("{} {}", level(&entry, signal), message(&entry))
            }
            Shape::Waterfall => message(&entry),
            Shape::Otlp | Shape::Histogram => String::new(),
        };
        let place = (self.shape == Shape::Waterfall).then(|| Box::new(place(&entry, signal)));
        Hit { time, text, place }
    }

    fn line(&self, time: u64, entry: &Entry<'_>, signal: Signal) -> String {
        let paint = self.paint;
        let mut parts = vec![
            paint.with(Colour::Dim, paint::moment(time, 3)),
            paint.with(
                paint::of_severity(entry.severity),
                format_args!("{:<5}", level(entry, signal)),
            ),
            paint.with(Colour::Cyan, shown(entry.service())),
            self.marked(&message(entry)),
        ];
        match signal {
            Signal::Traces => parts.push(paint::length(entry.end.saturating_sub(time))),
            Signal::Metrics => parts.push(shown(entry.value)),
            _ => {}
        }
        // A point is nothing without its own attributes, and neither is a record without a body.
        let is_bare = signal == Signal::Metrics || matches!(entry.body, Any::Empty);
        let own = if is_bare { entry.attributes.count() } else { 0 };
        for (number, (key, value)) in entry.all_attributes().enumerate() {
            if key != b"service.name" && (number < own || self.filter.concerns(key, value)) {
                let key = paint.with(Colour::Blue, shown(Any::Text(key)));
                parts.push(format!("{key}={}", self.marked(&shown(value))));
            }
        }
        if !entry.trace_id.is_empty() {
            parts.push(paint.with(Colour::Dim, format_args!("trace={}", hex(entry.trace_id))));
        }
        parts.join(" ")
    }

    fn marked(&self, text: &str) -> String {
        let mut marked = String::new();
        let mut done = 0;
        for found in self.filter.occurrences(text) {
            marked += &text[done..found.start];
            done = found.end;
            marked += &self.paint.with(Colour::Marked, &text[found]);
        }
        marked + &text[done..]
    }
}

fn place(entry: &Entry<'_>, signal: Signal) -> Place {
    let is_span = signal == Signal::Traces;
    let (span_id, parent_id) = match is_span {
        true => (entry.span_id, entry.parent_span_id),
        false => (&[][..], entry.span_id),
    };
    Place {
        trace_id: hex(entry.trace_id),
        span_id: span_id.to_vec(),
        parent_id: parent_id.to_vec(),
        end: is_span.then_some(entry.end),
        severity: entry.severity,
        service: shown(entry.service()),
    }
}

fn plain(value: Any<'_>) -> String {
    text::written(|out| text::otlp_text(value, out))
}

/// On one line, and safe for a terminal.
fn shown(value: Any<'_>) -> String {
    match value {
        Any::Empty => "-".to_owned(),
        value => escape::line(plain(value).trim_end()).to_string(),
    }
}

fn hex(id: &[u8]) -> String {
    text::written(|out| text::hex(id, out))
}

fn message(entry: &Entry<'_>) -> String {
    match (entry.body, entry.remark) {
        (body, []) => shown(body),
        (Any::Empty, remark) => shown(Any::Text(remark)),
        (body, remark) => format!("{}: {}", shown(body), shown(Any::Text(remark))),
    }
}

fn severity(entry: &Entry<'_>) -> String {
    let by_number = usize::try_from(entry.severity.saturating_sub(1))
        .ok()
        .and_then(|number| LEVELS.get(number / 4));
    by_number.map_or_else(
        || plain(Any::Text(entry.severity_text)),
        |level| (*level).to_owned(),
    )
}

/// Its severity, or else what kind of record it is.
fn level(entry: &Entry<'_>, signal: Signal) -> String {
    match (severity(entry), signal) {
        (word, _) if !word.is_empty() => escape::line(word).to_string(),
        (_, Signal::Traces) => "span".to_owned(),
        (_, Signal::Metrics) => "point".to_owned(),
        _ => "log".to_owned(),
    }
}

fn value_of(field: &str, entry: &Entry<'_>, signal: Signal) -> String {
    match field {
        "service" => plain(entry.service()),
        "severity" => severity(entry),
        "signal" => signal.name().to_owned(),
        "body" | "name" => plain(entry.body),
        "trace" | "trace_id" => hex(entry.trace_id),
        key => entry.values_of(key).next().map(plain).unwrap_or_default(),
    }
}

fn flat_json(time: u64, entry: &Entry<'_>, signal: Signal) -> String {
    let moment = paint::moment(time, 9);
    let severity = severity(entry);
    let [trace_id, span_id, parent_id] =
        [entry.trace_id, entry.span_id, entry.parent_span_id].map(hex);
    let is_span = signal == Signal::Traces;
    let duration = Any::Double(entry.end.saturating_sub(time) as f64 / 1e6);
    let fields = [
        ("time", Any::Text(moment.as_bytes())),
        ("signal", Any::Text(signal.name().as_bytes())),
        ("severity", Any::Text(severity.as_bytes())),
        ("service", entry.service()),
        (
            if signal == Signal::Logs {
                "body"
            } else {
                "name"
            },
            entry.body,
        ),
        (
            if is_span {
                "status_message"
            } else {
                "event_name"
            },
            Any::Text(entry.remark),
        ),
        ("duration_ms", if is_span { duration } else { Any::Empty }),
        ("value", entry.value),
        ("trace_id", Any::Text(trace_id.as_bytes())),
        ("span_id", Any::Text(span_id.as_bytes())),
        ("parent_span_id", Any::Text(parent_id.as_bytes())),
        ("attributes", Any::Map(entry.attributes)),
        ("resource", Any::Map(entry.resource)),
    ];
    let json = text::written(|out| {
        out.push(b'{');
        for (name, value) in fields {
            if !matches!(value, Any::Empty | Any::Text([])) {
                text::json_string(name.as_bytes(), out);
                out.push(b':');
                text::otlp_json(value, out);
                out.push(b',');
            }
        }
        text::close(b'}', out);
    });
    escape::line(json).to_string()
}
