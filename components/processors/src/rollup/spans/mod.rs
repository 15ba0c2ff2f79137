//! The `spanmetrics` connector: calls, their durations and their events, from spans.

mod config;

use std::sync::Arc;

use freshet_codec::encoded;
use freshet_model::view::{Any, Attributes, Event, Group, Span};
use freshet_model::{Batch, Signal, put};
use freshet_runtime::{Connector, ConnectorFactory, Processor};

use self::config::Dimension;
use super::cell::{Bucketing, Cell};
use super::table::Tally;
use super::{Measure, Rollup, Rules};

/// The `spanmetrics` connector.
pub const SPANMETRICS: ConnectorFactory = ConnectorFactory::new(
    "spanmetrics",
    &[Signal::Traces, Signal::Metrics],
    |settings| config::read(settings).map(|connector| Arc::new(connector) as _),
)
.aliases(&["span_metrics"])
.example("{}");

const KINDS: [&str; 6] = [
    "SPAN_KIND_UNSPECIFIED",
    "SPAN_KIND_INTERNAL",
    "SPAN_KIND_SERVER",
    "SPAN_KIND_CLIENT",
    "SPAN_KIND_PRODUCER",
    "SPAN_KIND_CONSUMER",
];
const STATUSES: [&str; 3] = ["STATUS_CODE_UNSET", "STATUS_CODE_OK", "STATUS_CODE_ERROR"];
/// The specification's name for a service that has none.
const UNKNOWN_SERVICE: &[u8] = b"unknown_service";
/// A sampler's threshold has so many bits.
const THRESHOLD_BITS: u32 = 56;

struct SpanMetrics {
    rules: Rules,
    spans: Spans,
}

impl Connector for SpanMetrics {
    fn connects(&self, from: Signal, to: Signal) -> bool {
        (from, to) == (Signal::Traces, Signal::Metrics)
    }

    fn processor(&self, _: Signal) -> Option<Box<dyn Processor>> {
        Some(Rollup::boxed(self.spans.clone(), self.rules.clone()))
    }
}

#[derive(Clone)]
struct Spans {
    /// Whether series have the service, and the span's name, kind and status.
    standard: [bool; 4],
    dimensions: Vec<Dimension>,
    /// The scopes whose name and version are dimensions.
    scopes: Vec<String>,
    names_sampling_method: bool,
    /// The attributes that tell resources apart. Empty for all.
    resource_keys: Vec<String>,
    /// In the order of their numbers.
    groups: Vec<SeriesGroup>,
    nanos_per_unit: f64,
    max_exemplars: usize,
}

#[derive(Clone)]
struct SeriesGroup {
    counts_events: bool,
    dimensions: Vec<Dimension>,
    bucketing: Bucketing,
}

impl Measure for Spans {
    fn measure(&mut self, batch: &mut Batch, tally: &mut Tally<'_>) {
        let mut current_scope = 0;
        let mut resource = 0;
        let mut key = Vec::new();
        let mut shared_bytes = 0;
        encoded(batch.content()).for_each(|record| {
            if std::mem::replace(&mut current_scope, record.group.number) != current_scope {
                resource = self.resource_of(record.group, tally);
                self.begin_key(record.group, &mut key);
                shared_bytes = key.len();
            }
            key.truncate(shared_bytes);
            self.count(
                &Span::new(record.bytes),
                record.group,
                resource,
                &mut key,
                tally,
            );
        });
    }

    fn reads_records(&self) -> bool {
        false
    }
}

impl Spans {
    fn resource_of(&self, group: &Group<'_>, tally: &mut Tally<'_>) -> usize {
        let mut key = Vec::new();
        group.resource_attributes.for_each_by_key(|name, value| {
            if self.resource_keys.is_empty()
                || self.resource_keys.iter().any(|key| key.as_bytes() == name)
            {
                put::attribute(1, name, value, &mut key);
            }
        });
        tally.resource(&key, || group.encoded_resource.to_vec())
    }

    /// The part of a series' key that all spans of one scope share.
    fn begin_key(&self, group: &Group<'_>, key: &mut Vec<u8>) {
        key.clear();
        key.push(0);
        if self.standard[0] {
            let service = match group.resource_attributes.get("service.name") {
                Any::Empty => Any::Text(UNKNOWN_SERVICE),
                service => service,
            };
            put::attribute(1, "service.name", service, key);
        }
        let scope = group.scope;
        if self
            .scopes
            .iter()
            .any(|name| name.as_bytes() == scope.name())
        {
            put::text_attribute(1, "span.instrumentation.scope.name", scope.name(), key);
            if !scope.version().is_empty() {
                put::text_attribute(
                    1,
                    "span.instrumentation.scope.version",
                    scope.version(),
                    key,
                );
            }
        }
    }

    #[inline]
    fn count(
        &self,
        span: &Span<'_>,
        group: &Group<'_>,
        resource: usize,
        key: &mut Vec<u8>,
        tally: &mut Tally<'_>,
    ) {
        let name_of = |names: &[&'static str], number: i32| {
            names.get(number as usize).unwrap_or(&names[0]).as_bytes()
        };
        let standard = [
            ("span.name", span.name()),
            ("span.kind", name_of(&KINDS, span.kind())),
            ("status.code", name_of(&STATUSES, span.status().code())),
        ];
        for ((name, value), _) in standard
            .into_iter()
            .zip(&self.standard[1..])
            .filter(|(_, is_used)| **is_used)
        {
            put::text_attribute(1, name, value, key);
        }
        let weight = sampling_weight(span);
        if self.names_sampling_method {
            put::text_attribute(
                1,
                "sampling.method",
                weight.map_or("counted", |_| "extrapolated"),
                key,
            );
        }
        let own = [span.attributes(), group.resource_attributes];
        put_dimensions(&self.dimensions, &own, key);

        let end = span.end_time_unix_nano();
        let time = end.max(span.start_time_unix_nano());
        let duration = end.saturating_sub(span.start_time_unix_nano()) as f64 / self.nanos_per_unit;
        let common_bytes = key.len();
        for (number, series) in (0..).zip(&self.groups) {
            let mut observe = |sources: &[Attributes<'_>]| {
                key[0] = number;
                key.truncate(common_bytes);
                put_dimensions(&series.dimensions, sources, key);
                let cell = tally.cell(resource, key, time);
                cell.observe(duration, weight.unwrap_or(1), &series.bucketing);
                self.add_exemplar(span, time, duration, cell);
            };
            if series.counts_events {
                span.events()
                    .for_each(|event| observe(&[Event::new(event).attributes(), own[0], own[1]]));
            } else {
                observe(&own);
            }
        }
    }

    fn add_exemplar(&self, span: &Span<'_>, time: u64, duration: f64, cell: &mut Cell) {
        if cell.exemplars.len() < self.max_exemplars
            && span.trace_id().iter().any(|byte| *byte != 0)
        {
            let exemplar = cell.exemplars.push_mut(Vec::new());
            put::fixed(2, time, exemplar);
            put::double(3, duration, exemplar);
            put::text(4, span.span_id(), exemplar);
            put::text(5, span.trace_id(), exemplar);
        }
    }
}

/// Each has the value in the first of `sources` that has one, or else its default.
#[inline]
fn put_dimensions(dimensions: &[Dimension], sources: &[Attributes<'_>], key: &mut Vec<u8>) {
    for Dimension { name, default } in dimensions {
        let mut values = sources.iter().map(|attributes| attributes.get(name));
        let found = values.find(|value| !matches!(value, Any::Empty));
        if let Some(value) = found.or(default.as_ref().map(|text| Any::Text(text.as_bytes()))) {
            put::attribute(1, name, value, key);
        }
    }
}

/// How many spans this one stands for, if a sampler has noted its threshold in the trace state.
///
/// A fraction is rounded up or down by the span's id, so that sums are right on average.
fn sampling_weight(span: &Span<'_>) -> Option<u64> {
    let state = str::from_utf8(span.trace_state())
        .ok()
        .filter(|state| !state.is_empty())?;
    let ours = state
        .split(',')
        .find_map(|member| member.trim().strip_prefix("ot="))?;
    let digits = ours.split(';').find_map(|part| part.strip_prefix("th:"))?;
    let missing_bits = THRESHOLD_BITS.checked_sub(4 * u32::try_from(digits.len()).ok()?)?;
    let threshold = u64::from_str_radix(digits, 16).ok()? << missing_bits;
    let all = 1_u64 << THRESHOLD_BITS;
    let weight = all as f64 / (all - threshold) as f64;
    let chance = span
        .span_id()
        .first_chunk()
        .map_or(0, |bytes| u16::from_be_bytes(*bytes));
    Some((weight + f64::from(chance) / 65_536.0) as u64)
}
