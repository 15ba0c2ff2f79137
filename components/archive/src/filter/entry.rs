//! A log record, a span or a data point, by the fields that a person looks for.

use freshet_model::view::{self, Any, Attributes, Kind, Record};
use freshet_model::wire::Fields;

const ERROR: i32 = 17;
const STATUS_ERROR: i32 = 2;

/// What a record of any signal says. A field that its signal lacks is empty.
#[non_exhaustive]
pub struct Entry<'a> {
    /// A log record's body, or the name of a span or a metric.
    pub body: Any<'a>,
    /// A span's status message, or a log record's event name.
    pub remark: &'a [u8],
    /// As OTLP numbers it. A span that has failed is an error.
    pub severity: i32,
    /// As the record spells it.
    pub severity_text: &'a [u8],
    /// Its trace.
    pub trace_id: &'a [u8],
    /// Its own span, or the one that it was logged in.
    pub span_id: &'a [u8],
    /// A span's parent.
    pub parent_span_id: &'a [u8],
    /// When a span has ended.
    pub end: u64,
    /// A point's value, or how many values it sums up.
    pub value: Any<'a>,
    /// Its own attributes.
    pub attributes: Attributes<'a>,
    /// Its resource's.
    pub resource: Attributes<'a>,
    span: Option<view::Span<'a>>,
}

impl<'a> Entry<'a> {
    /// What `record` says.
    pub fn of(record: &Record<'a>) -> Self {
        let blank = Self {
            body: Any::Text(record.metric.name),
            remark: &[],
            severity: 0,
            severity_text: &[],
            trace_id: &[],
            span_id: &[],
            parent_span_id: &[],
            end: 0,
            value: Any::Empty,
            attributes: Attributes::default(),
            resource: record.group.resource_attributes,
            span: None,
        };
        let bytes = record.bytes;
        let attributes = match record.kind {
            Kind::Log => return blank.with_log(view::Log::new(bytes)),
            Kind::Span => return blank.with_span(view::Span::new(bytes)),
            Kind::Gauge | Kind::Sum => view::NumberPoint::new(bytes).attributes(),
            Kind::Histogram => view::HistogramPoint::new(bytes).attributes(),
            Kind::ExponentialHistogram => view::ExponentialPoint::new(bytes).attributes(),
            Kind::Summary => view::SummaryPoint::new(bytes).attributes(),
        };
        Self {
            attributes,
            value: value_of(record),
            ..blank
        }
    }

    fn with_log(self, log: view::Log<'a>) -> Self {
        let severity_text = log.severity_text();
        let by_word = || freshet_formats::severity_number(str::from_utf8(severity_text).ok()?);
        Self {
            body: log.body(),
            remark: log.event_name(),
            severity: match log.severity_number() {
                0 => by_word().unwrap_or_default().into(),
                number => number,
            },
            severity_text,
            trace_id: log.trace_id(),
            span_id: log.span_id(),
            attributes: log.attributes(),
            ..self
        }
    }

    fn with_span(self, span: view::Span<'a>) -> Self {
        let status = span.status();
        Self {
            body: Any::Text(span.name()),
            remark: status.message(),
            severity: if status.code() == STATUS_ERROR {
                ERROR
            } else {
                0
            },
            trace_id: span.trace_id(),
            span_id: span.span_id(),
            parent_span_id: span.parent_span_id(),
            end: span.end_time_unix_nano(),
            attributes: span.attributes(),
            span: Some(span),
            ..self
        }
    }

    /// Its resource's `service.name`.
    pub fn service(&self) -> Any<'a> {
        self.resource.get("service.name")
    }

    /// Its own attributes, and those of its events, each of whose names counts as one.
    pub(crate) fn own_attributes(&self) -> impl Iterator<Item = (&'a [u8], Any<'a>)> + use<'a> {
        let events = self.span.into_iter().flat_map(|span| span.events());
        let of_events = events.map(view::Event::new).flat_map(|event| {
            let name = (&b"event"[..], Any::Text(event.name()));
            std::iter::once(name).chain(event.attributes())
        });
        self.attributes.chain(of_events)
    }

    /// Those, and its resource's.
    pub fn all_attributes(&self) -> impl Iterator<Item = (&'a [u8], Any<'a>)> + use<'a> {
        self.own_attributes().chain(self.resource)
    }

    /// The values of the attributes that are called `key`, or that its dots lead to.
    pub fn values_of(&self, key: &str) -> impl Iterator<Item = Any<'a>> {
        let body = match self.body {
            Any::Map(members) => members,
            _ => Attributes::default(),
        };
        let all = self.all_attributes().chain(body);
        all.filter_map(|(name, value)| value_at(key.as_bytes(), name, value))
    }
}

fn value_at<'a>(path: &[u8], name: &[u8], value: Any<'a>) -> Option<Any<'a>> {
    match (path.strip_prefix(name)?, value) {
        ([], _) => Some(value),
        ([b'.', rest @ ..], Any::Map(mut members)) => {
            members.find_map(|(name, value)| value_at(rest, name, value))
        }
        _ => None,
    }
}

fn value_of(point: &Record<'_>) -> Any<'static> {
    let is_number = matches!(point.kind, Kind::Gauge | Kind::Sum);
    let found = Fields(point.bytes).find_map(|field| match (field.number, is_number) {
        (4, true) => Some(Any::Double(f64::from_bits(field.bits))),
        (4, false) | (6, true) => Some(Any::Int(field.bits.cast_signed())),
        _ => None,
    });
    found.unwrap_or(if is_number { Any::Empty } else { Any::Int(0) })
}
