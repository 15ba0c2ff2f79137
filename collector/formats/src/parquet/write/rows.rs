//! The columns of each table, as they are filled from a record.

use freshet_model::text;
use freshet_model::view::{
    Any, Attributes, Buckets, ExponentialPoint, Group, HistogramPoint, Kind, Log, NumberPoint,
    Quantile, Record, Span, SummaryPoint,
};
use freshet_model::wire::{Fields, Repeated, put_delimited, put_varint, take_varint};

use super::columns::{Cell, Columns, Finished, Type};
use super::json::Json;
use crate::parquet::metric_field;

/// The fields of a message that are numbers, by their own number.
pub(super) struct Numbers([Option<u64>; 17]);

impl Numbers {
    pub fn of(message: &[u8]) -> Self {
        let mut numbers = [None; _];
        for field in Fields(message).filter(|field| field.bytes.is_none()) {
            if let Some(number) = numbers.get_mut(field.number as usize) {
                *number = Some(field.bits);
            }
        }
        Self(numbers)
    }

    pub fn get(&self, field: usize) -> Option<u64> {
        self.0[field]
    }

    pub fn bits(&self, field: usize) -> u64 {
        self.0[field].unwrap_or_default()
    }
}

/// The rows of one table.
pub(super) struct Rows {
    columns: Columns,
    shared: Shared,
    /// The columns so far do not hold all of the row's record.
    is_inexact: bool,
}

/// The cells of one resource and scope.
#[derive(Default)]
struct Shared {
    group: usize,
    cells: Vec<(&'static str, Type, Cell)>,
    is_inexact: bool,
}

impl Rows {
    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            columns: Columns::with_capacity(bytes),
            shared: Shared::default(),
            is_inexact: false,
        }
    }

    pub fn add(&mut self, record: &Record<'_>, time: u64) {
        if self.shared.group != record.group.number {
            self.share(record.group);
        }
        self.is_inexact = self.shared.is_inexact;
        let numbers = Numbers::of(record.bytes);
        match record.kind {
            Kind::Log => self.log(&Log::new(record.bytes), &numbers, time),
            Kind::Span => self.span(&Span::new(record.bytes), &numbers),
            _ => self.point(record, &numbers),
        }
        for (name, kind, cell) in &self.shared.cells {
            self.columns.add(name, *kind, *cell);
        }
        let whole = match self.is_inexact {
            true => self.columns.store(|out| put_request(record, out)),
            false => Cell::Null,
        };
        self.columns.add("otlp", Type::Binary, whole);
        self.columns.end_row();
    }

    pub fn finish(self) -> Finished {
        self.columns.finish()
    }

    fn share(&mut self, group: &Group<'_>) {
        let has_more_than_attributes = Fields(group.encoded_resource)
            .any(|field| field.number != 1 && (field.bits != 0 || field.bytes.is_some()));
        self.is_inexact = has_more_than_attributes || group.scope.dropped_attributes_count() != 0;
        let attribute = |key| match group.resource_attributes.get(key) {
            Any::Text(text) => text,
            _ => b"",
        };
        let labels = [
            ("service_name", attribute("service.name")),
            ("service_namespace", attribute("service.namespace")),
            ("service_instance_id", attribute("service.instance.id")),
            ("resource_schema_url", group.resource_schema_url),
            ("scope_name", group.scope.name()),
            ("scope_version", group.scope.version()),
            ("scope_schema_url", group.scope_schema_url),
        ];
        let maps = [
            ("resource_attributes", group.resource_attributes),
            ("scope_attributes", group.scope.attributes()),
        ];
        let mut cells = Vec::new();
        for (name, text) in labels {
            cells.push((
                name,
                Type::Label,
                self.columns.store(|out| out.extend(text)),
            ));
        }
        for (name, attributes) in maps {
            cells.push((
                name,
                Type::Text,
                self.store_json(|json| json.attributes(attributes)),
            ));
        }
        self.shared = Shared {
            group: group.number,
            cells,
            is_inexact: self.is_inexact,
        };
    }

    fn log(&mut self, log: &Log<'_>, numbers: &Numbers, time: u64) {
        // Queries go by this column, so a record that was only observed has that time in it.
        self.time("time_unix_nano", time, "time_nanos", numbers.bits(1));
        let observed = numbers.bits(11);
        self.time(
            "observed_time_unix_nano",
            observed,
            "observed_time_nanos",
            observed,
        );
        self.id("trace_id", log.trace_id());
        self.id("span_id", log.span_id());
        self.number("severity_number", Type::Int32, numbers.bits(2));
        self.text("severity_text", Type::Label, log.severity_text());
        self.text("event_name", Type::Label, log.event_name());
        let body = log.body();
        let is_json = !matches!(body, Any::Text(_) | Any::Empty);
        let cell = match body {
            Any::Text([]) => Cell::Stored {
                start: 0,
                length: 0,
            },
            Any::Text(text) => self.columns.store(|out| out.extend(text)),
            Any::Empty => Cell::Null,
            other => self.store_json(|json| json.value(other, 0)),
        };
        self.columns.add("body", Type::Text, cell);
        self.number("body_is_json", Type::Bool, is_json.into());
        self.attributes("log_attributes", log.attributes());
        self.number("dropped_attributes_count", Type::Int32, numbers.bits(7));
        self.number("flags", Type::Int32, numbers.bits(8));
    }

    fn span(&mut self, span: &Span<'_>, numbers: &Numbers) {
        let start = span.start_time_unix_nano();
        let end = Some(span.end_time_unix_nano()).filter(|end| *end != 0);
        let status = span.status();
        self.time("start_time_unix_nano", start, "start_time_nanos", start);
        self.optional(
            "duration_time_unix_nano",
            Type::Int64,
            end.map(|end| end.wrapping_sub(start)),
        );
        self.id("trace_id", span.trace_id());
        self.id("span_id", span.span_id());
        self.id("parent_span_id", span.parent_span_id());
        self.text("trace_state", Type::Text, span.trace_state());
        self.text("name", Type::Label, span.name());
        self.number("kind", Type::Int32, numbers.bits(6));
        self.number("status_code", Type::Int32, status.code() as u64);
        self.text("status_status_message", Type::Text, status.message());
        self.attributes("span_attributes", span.attributes());
        self.json("events_json", |json| json.events(span.events()));
        self.json("links_json", |json| json.links(span.links()));
        self.number("dropped_attributes_count", Type::Int32, numbers.bits(10));
        self.number("dropped_events_count", Type::Int32, numbers.bits(12));
        self.number("dropped_links_count", Type::Int32, numbers.bits(14));
        self.number("flags", Type::Int32, numbers.bits(16));
    }

    fn point(&mut self, record: &Record<'_>, numbers: &Numbers) {
        let metric = record.metric;
        let start = numbers.bits(2);
        let time = numbers.bits(3);
        self.is_inexact |= metric.metadata.len() > 0;
        self.time("time_unix_nano", time, "time_nanos", time);
        self.time("start_time_unix_nano", start, "start_time_nanos", start);
        self.text("name", Type::Label, metric.name);
        self.text("description", Type::Text, metric.description);
        self.text("unit", Type::Label, metric.unit);
        match record.kind {
            Kind::Histogram => self.histogram(&HistogramPoint::new(record.bytes), numbers),
            Kind::ExponentialHistogram => {
                self.exponential(&ExponentialPoint::new(record.bytes), numbers)
            }
            Kind::Summary => self.summary(&SummaryPoint::new(record.bytes), numbers),
            _ => {
                let point = NumberPoint::new(record.bytes);
                self.optional("int_value", Type::Int64, numbers.get(6));
                self.optional("double_value", Type::Double, numbers.get(4));
                self.details(point.attributes(), point.flags(), Some(point.exemplars()));
            }
        }
        if !matches!(record.kind, Kind::Gauge | Kind::Summary) {
            self.number(
                "aggregation_temporality",
                Type::Int32,
                metric.aggregation_temporality as u64,
            );
        }
        if record.kind == Kind::Sum {
            self.number("is_monotonic", Type::Bool, metric.is_monotonic.into());
        }
    }

    fn histogram(&mut self, point: &HistogramPoint<'_>, numbers: &Numbers) {
        self.number("count", Type::Int64, point.count());
        self.optional("sum", Type::Double, numbers.get(5));
        self.optional("min", Type::Double, numbers.get(11));
        self.optional("max", Type::Double, numbers.get(12));
        self.text("bucket_counts", Type::Int64List, point.bucket_counts());
        self.text("explicit_bounds", Type::DoubleList, point.explicit_bounds());
        self.details(point.attributes(), point.flags(), Some(point.exemplars()));
    }

    fn exponential(&mut self, point: &ExponentialPoint<'_>, numbers: &Numbers) {
        self.number("count", Type::Int64, point.count());
        self.optional("sum", Type::Double, numbers.get(5));
        self.optional("min", Type::Double, numbers.get(12));
        self.optional("max", Type::Double, numbers.get(13));
        self.number("scale", Type::Int32, point.scale().0 as u64);
        self.number("zero_count", Type::Int64, point.zero_count());
        self.number("zero_threshold", Type::Double, numbers.bits(14));
        for (offset, counts, buckets) in [
            (
                "positive_offset",
                "positive_bucket_counts",
                point.positive(),
            ),
            (
                "negative_offset",
                "negative_bucket_counts",
                point.negative(),
            ),
        ] {
            let buckets = Buckets::new(buckets);
            let mut packed = buckets.bucket_counts();
            self.number(offset, Type::Int32, buckets.offset().0 as u64);
            self.list(
                counts,
                Type::Int64List,
                std::iter::from_fn(|| take_varint(&mut packed)),
            );
        }
        self.details(point.attributes(), point.flags(), Some(point.exemplars()));
    }

    fn summary(&mut self, point: &SummaryPoint<'_>, numbers: &Numbers) {
        let quantiles = || point.quantile_values().map(Quantile::new);
        self.number("count", Type::Int64, point.count());
        self.number("sum", Type::Double, numbers.bits(5));
        self.list(
            "quantiles",
            Type::DoubleList,
            quantiles().map(|at| at.quantile().to_bits()),
        );
        self.list(
            "quantile_values",
            Type::DoubleList,
            quantiles().map(|at| at.value().to_bits()),
        );
        self.details(point.attributes(), point.flags(), None);
    }

    fn details(&mut self, attributes: Attributes<'_>, flags: u32, exemplars: Option<Repeated<'_>>) {
        self.attributes("metric_attributes", attributes);
        self.number("flags", Type::Int32, flags.into());
        if let Some(exemplars) = exemplars {
            self.json("exemplars_json", |json| json.exemplars(exemplars));
        }
    }

    /// A time for queries, and the exact one beside it.
    fn time(&mut self, name: &'static str, shown: u64, exact_name: &'static str, exact: u64) {
        self.optional(name, Type::Timestamp, (shown != 0).then_some(shown / 1000));
        self.optional(exact_name, Type::Nanos, (exact != 0).then_some(exact));
    }

    fn number(&mut self, name: &'static str, kind: Type, bits: u64) {
        self.columns.add(name, kind, Cell::Bits(bits));
    }

    fn optional(&mut self, name: &'static str, kind: Type, bits: Option<u64>) {
        self.columns
            .add(name, kind, bits.map_or(Cell::Null, Cell::Bits));
    }

    fn text(&mut self, name: &'static str, kind: Type, text: &[u8]) {
        let cell = self.columns.store(|out| out.extend_from_slice(text));
        self.columns.add(name, kind, cell);
    }

    fn id(&mut self, name: &'static str, id: &[u8]) {
        let cell = self.columns.store(|out| text::hex(id, out));
        self.columns.add(name, Type::Id, cell);
    }

    fn list(&mut self, name: &'static str, kind: Type, numbers: impl Iterator<Item = u64>) {
        let cell = self
            .columns
            .store(|out| out.extend(numbers.flat_map(u64::to_le_bytes)));
        self.columns.add(name, kind, cell);
    }

    fn attributes(&mut self, name: &'static str, attributes: Attributes<'_>) {
        self.json(name, |json| json.attributes(attributes));
    }

    fn json(&mut self, name: &'static str, write: impl FnOnce(&mut Json<'_>)) {
        let cell = self.store_json(write);
        self.columns.add(name, Type::Text, cell);
    }

    fn store_json(&mut self, write: impl FnOnce(&mut Json<'_>)) -> Cell {
        let is_inexact = &mut self.is_inexact;
        self.columns
            .store(|out| write(&mut Json { out, is_inexact }))
    }
}

/// Appends a request that holds `record` alone.
fn put_request(record: &Record<'_>, out: &mut Vec<u8>) {
    let group = record.group;
    let mut scope = Vec::new();
    put_delimited(1, &[group.encoded_scope], &mut scope);
    match record.kind {
        Kind::Log | Kind::Span => put_delimited(2, &[record.bytes], &mut scope),
        _ => put_delimited(2, &[&metric_of(record)], &mut scope),
    }
    put_delimited(3, &[group.scope_schema_url], &mut scope);
    let mut resource = Vec::new();
    put_delimited(1, &[group.encoded_resource], &mut resource);
    put_delimited(2, &[&scope], &mut resource);
    put_delimited(3, &[group.resource_schema_url], &mut resource);
    put_delimited(1, &[&resource], out);
}

fn metric_of(point: &Record<'_>) -> Vec<u8> {
    let metric = point.metric;
    let mut data = Vec::new();
    put_delimited(1, &[point.bytes], &mut data);
    for (field, value) in [
        (2, metric.aggregation_temporality as u64),
        (3, metric.is_monotonic.into()),
    ] {
        if value != 0 {
            data.push(field << 3);
            put_varint(value, &mut data);
        }
    }
    let mut message = Vec::new();
    put_delimited(1, &[metric.name], &mut message);
    put_delimited(2, &[metric.description], &mut message);
    put_delimited(3, &[metric.unit], &mut message);
    put_delimited(metric_field(point.kind), &[&data], &mut message);
    for entry in metric.metadata {
        put_delimited(12, &[entry], &mut message);
    }
    message
}
