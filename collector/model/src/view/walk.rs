//! Visiting the records of protobuf requests, each with what it shares with its neighbours.

use super::messages::{MetricData, MetricMessage, ResourceGroup, ScopeGroup};
use super::{Attributes, Scope};
use crate::Signal;
use crate::wire::{Fields, Message, Repeated};

/// Which message a record is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are OTLP's")]
pub enum Kind {
    Log,
    Span,
    Gauge,
    Sum,
    Histogram,
    ExponentialHistogram,
    Summary,
}

impl Kind {
    /// The number of the field that has such a record's attributes.
    pub fn attributes_field(self) -> u64 {
        match self {
            Self::Log => 6,
            Self::Span | Self::Histogram => 9,
            Self::Gauge | Self::Sum | Self::Summary => 7,
            Self::ExponentialHistogram => 1,
        }
    }

    /// The type of the points in this field of a `Metric`.
    pub(crate) fn of_metric_field(number: u64) -> Option<Self> {
        Some(match number {
            5 => Self::Gauge,
            7 => Self::Sum,
            9 => Self::Histogram,
            10 => Self::ExponentialHistogram,
            11 => Self::Summary,
            _ => return None,
        })
    }
}

/// What the records of one scope share.
#[derive(Debug)]
pub struct Group<'a> {
    /// Counts the scopes, from 1.
    pub number: usize,
    /// The whole `Resource`.
    pub encoded_resource: &'a [u8],
    /// The whole `InstrumentationScope`.
    pub encoded_scope: &'a [u8],
    /// The resource's attributes.
    pub resource_attributes: Attributes<'a>,
    /// The resource's schema.
    pub resource_schema_url: &'a [u8],
    /// The scope.
    pub scope: Scope<'a>,
    /// The scope's schema.
    pub scope_schema_url: &'a [u8],
    /// The size of all that.
    pub bytes: usize,
}

/// What the points of one metric share. It is empty for other records.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "the names are OTLP's")]
pub struct Metric<'a> {
    pub name: &'a [u8],
    pub description: &'a [u8],
    pub unit: &'a [u8],
    pub aggregation_temporality: i32,
    pub is_monotonic: bool,
    pub metadata: Repeated<'a>,
}

/// A log record, a span or a data point.
#[derive(Debug, Clone, Copy)]
pub struct Record<'a> {
    /// Its number in document order.
    pub number: usize,
    /// Which message `bytes` are.
    pub kind: Kind,
    /// Its message.
    pub bytes: &'a [u8],
    /// Its resource and scope.
    pub group: &'a Group<'a>,
    /// Its metric.
    pub metric: &'a Metric<'a>,
}

impl<'a> Record<'a> {
    /// Its own attributes.
    #[inline]
    pub fn attributes(&self) -> Attributes<'a> {
        Attributes::Encoded(
            Message::new(self.bytes).repeated(self.kind.attributes_field() as usize),
        )
    }

    /// A span's start, a point's time, or a log record's time or else when it was observed. 0 if
    /// it has none.
    #[inline]
    pub fn time(&self) -> u64 {
        let field = |number| {
            let found = Fields(self.bytes).find(|field| field.number == number);
            found.map_or(0, |field| field.bits)
        };
        match self.kind {
            Kind::Log => match field(1) {
                0 => field(11),
                time => time,
            },
            Kind::Span => field(7),
            _ => field(3),
        }
    }

    /// The size of what a table repeats beside it.
    #[inline]
    pub fn shared_bytes(&self) -> usize {
        let metric = self.metric;
        self.group.bytes + metric.name.len() + metric.description.len() + metric.unit.len()
    }
}

/// Visits every record of `requests` in document order, until `visit` returns an error.
pub(crate) fn walk<'a, E>(
    signal: Signal,
    requests: impl Iterator<Item = &'a [u8]>,
    mut visit: impl FnMut(&Record<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let mut number = 0;
    let mut visit_all = |kind, group: &Group<'_>, metric: &Metric<'_>, records: Repeated<'_>| {
        for bytes in records {
            visit(&Record {
                number,
                kind,
                bytes,
                group,
                metric,
            })?;
            number += 1;
        }
        Ok(())
    };
    for_each_scope(requests, |group, scope| match signal {
        Signal::Logs => visit_all(Kind::Log, group, &Metric::default(), scope.members()),
        Signal::Traces => visit_all(Kind::Span, group, &Metric::default(), scope.members()),
        _ => {
            let mut metrics = scope.members().filter_map(read_metric);
            metrics.try_for_each(|(kind, metric, points)| visit_all(kind, group, &metric, points))
        }
    })
}

fn for_each_scope<'a, E>(
    requests: impl Iterator<Item = &'a [u8]>,
    mut visit: impl FnMut(&Group<'a>, &ScopeGroup<'a>) -> Result<(), E>,
) -> Result<(), E> {
    let mut number = 0;
    for resource_bytes in requests.flat_map(Fields).filter_map(|field| field.bytes) {
        prefetch(resource_bytes);
        let resource = ResourceGroup::new(resource_bytes);
        let resource_attributes = resource.resource().attributes();
        let resource_size = resource.encoded_resource().len() + resource.schema_url().len();
        for scope in resource.scopes().map(ScopeGroup::new) {
            number += 1;
            let group = Group {
                number,
                encoded_resource: resource.encoded_resource(),
                encoded_scope: scope.encoded_scope(),
                resource_attributes,
                resource_schema_url: resource.schema_url(),
                scope: scope.scope(),
                scope_schema_url: scope.schema_url(),
                bytes: resource_size + scope.encoded_scope().len() + scope.schema_url().len(),
            };
            visit(&group, &scope)?;
        }
    }
    Ok(())
}

/// Brings `bytes` into the processor's cache. A walk learns where a record is only from the one
/// before, and so would wait for memory at each. These reads do not wait for each other.
fn prefetch(bytes: &[u8]) {
    const CACHE_LINE: usize = 64;
    let lines = bytes.as_chunks::<CACHE_LINE>().0;
    std::hint::black_box(lines.iter().fold(0, |all, line| all | line[0]));
}

/// Its kind, what its points share, and its points. `None` if it has no type.
fn read_metric(bytes: &[u8]) -> Option<(Kind, Metric<'_>, Repeated<'_>)> {
    let message = MetricMessage::new(bytes);
    let types = [
        (Kind::Gauge, message.gauge()),
        (Kind::Sum, message.sum()),
        (Kind::Histogram, message.histogram()),
        (Kind::ExponentialHistogram, message.exponential_histogram()),
        (Kind::Summary, message.summary()),
    ];
    let (kind, data) = types
        .into_iter()
        .find_map(|(kind, mut data)| Some((kind, MetricData::new(data.next()?))))?;
    let metric = Metric {
        name: message.name(),
        description: message.description(),
        unit: message.unit(),
        aggregation_temporality: data.aggregation_temporality(),
        is_monotonic: data.is_monotonic(),
        metadata: message.metadata(),
    };
    Some((kind, metric, data.data_points()))
}
