//! A series as the bytes of a group, from which its output can be rebuilt.
//!
//! The bytes are a row of parts, each behind its length. Snapshots hold them, so their form must
//! never change.

use freshet_model::otlp::metric::Data;
use freshet_model::otlp::{
    AggregationTemporality, InstrumentationScope, KeyValue, Metric, NumberDataPoint, Resource,
    ResourceMetrics, ScopeMetrics,
};
use prost::Message;
use prost::encoding::{message, string};

const RESOURCE_ATTRIBUTES: u32 = 1;
const SCOPE_NAME: u32 = 1;
const SCOPE_VERSION: u32 = 2;
const SCOPE_ATTRIBUTES: u32 = 3;
const POINT_ATTRIBUTES: u32 = 7;

/// What a metric's numbers mean.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Gauge,
    Delta { monotonic: bool },
    Cumulative { monotonic: bool },
}

impl Kind {
    /// A kind is stored as its place here.
    const ALL: [Self; 5] = [
        Self::Gauge,
        Self::Delta { monotonic: false },
        Self::Delta { monotonic: true },
        Self::Cumulative { monotonic: false },
        Self::Cumulative { monotonic: true },
    ];

    /// `None` for anything but a gauge, or a sum that states its temporality.
    pub fn of(metric: &Metric) -> Option<(Self, &[NumberDataPoint])> {
        match metric.data.as_ref()? {
            Data::Gauge(gauge) => Some((Self::Gauge, &gauge.data_points)),
            Data::Sum(sum) => match sum.aggregation_temporality() {
                AggregationTemporality::Delta => Some((
                    Self::Delta {
                        monotonic: sum.is_monotonic,
                    },
                    &sum.data_points,
                )),
                AggregationTemporality::Cumulative => Some((
                    Self::Cumulative {
                        monotonic: sum.is_monotonic,
                    },
                    &sum.data_points,
                )),
                AggregationTemporality::Unspecified => None,
            },
            _ => None,
        }
    }
}

/// Writes keys part by part. The parts that points share are written once, and nothing is allocated
/// for a point.
#[derive(Default)]
pub(crate) struct Key {
    pub bytes: Vec<u8>,
    /// Where the scope's parts end, and where the metric's do.
    scope_end: usize,
    metric_end: usize,
    order: Vec<usize>,
}

impl Key {
    /// With `kept`, only those of the resource's attributes are part of the key, and its schema URL
    /// is not.
    pub fn scope(
        &mut self,
        resource: &ResourceMetrics,
        scoped: &ScopeMetrics,
        kept: Option<&[String]>,
    ) {
        self.bytes.clear();
        let attributes = resource
            .resource
            .as_ref()
            .map_or(&[][..], |resource| &resource.attributes);
        self.part(|key| key.attributes(RESOURCE_ATTRIBUTES, attributes, kept));
        self.part(|key| {
            key.bytes.extend(if kept.is_none() {
                resource.schema_url.as_bytes()
            } else {
                &[]
            })
        });
        self.part(|key| {
            let unnamed = InstrumentationScope::default();
            let scope = scoped.scope.as_ref().unwrap_or(&unnamed);
            string::encode(SCOPE_NAME, &scope.name, &mut key.bytes);
            string::encode(SCOPE_VERSION, &scope.version, &mut key.bytes);
            key.attributes(SCOPE_ATTRIBUTES, &scope.attributes, None);
        });
        self.part(|key| key.bytes.extend(scoped.schema_url.as_bytes()));
        self.scope_end = self.bytes.len();
    }

    pub fn metric(&mut self, metric: &Metric, kind: Kind) {
        self.bytes.truncate(self.scope_end);
        self.part(|key| key.bytes.extend(metric.name.as_bytes()));
        self.part(|key| key.bytes.extend(metric.unit.as_bytes()));
        self.part(|key| {
            key.bytes
                .push(Kind::ALL.iter().take_while(|other| **other != kind).count() as u8)
        });
        self.metric_end = self.bytes.len();
    }

    /// Returns the whole key.
    pub fn point(
        &mut self,
        attributes: &[KeyValue],
        kept: Option<&[String]>,
        start_time: u64,
    ) -> &[u8] {
        self.bytes.truncate(self.metric_end);
        self.part(|key| {
            key.attributes(POINT_ATTRIBUTES, attributes, kept);
            NumberDataPoint {
                start_time_unix_nano: start_time,
                ..NumberDataPoint::default()
            }
            .encode_raw(&mut key.bytes);
        });
        &self.bytes
    }

    /// The parts that name the resource.
    pub fn resource(&self) -> &[u8] {
        take_part(&mut self.bytes.as_slice()).unwrap_or_default()
    }

    fn part(&mut self, write: impl FnOnce(&mut Self)) {
        self.bytes.extend([0; 4]);
        let start = self.bytes.len();
        write(self);
        let length = (self.bytes.len() - start) as u32;
        self.bytes[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }

    /// In the order of their names, so that the order in which they came makes no difference.
    fn attributes(&mut self, tag: u32, attributes: &[KeyValue], kept: Option<&[String]>) {
        self.order.clear();
        self.order.extend(
            (0..attributes.len())
                .filter(|at| kept.is_none_or(|kept| kept.contains(&attributes[*at].key))),
        );
        self.order
            .sort_unstable_by_key(|at| (&attributes[*at].key, *at));
        self.order
            .iter()
            .for_each(|at| message::encode(tag, &attributes[*at], &mut self.bytes));
    }
}

fn take_part<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let part;
    (part, *bytes) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some(part)
}

/// A key, read back.
pub(crate) struct Series<'a> {
    pub place: Place<'a>,
    pub name: &'a str,
    pub unit: &'a str,
    pub kind: Kind,
    /// Has the attributes, and a cumulative sum's start time.
    pub point: NumberDataPoint,
}

/// A resource and a scope, each followed by its schema URL.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place<'a>([&'a [u8]; 4]);

impl<'a> Series<'a> {
    pub fn read(mut key: &'a [u8]) -> Option<Self> {
        let mut next = || take_part(&mut key);
        Some(Self {
            place: Place([next()?, next()?, next()?, next()?]),
            name: str::from_utf8(next()?).ok()?,
            unit: str::from_utf8(next()?).ok()?,
            kind: *Kind::ALL.get(usize::from(*next()?.first()?))?,
            point: NumberDataPoint::decode(next()?).ok()?,
        })
    }
}

impl Place<'_> {
    pub fn holding(&self, metrics: Vec<Metric>) -> Option<ResourceMetrics> {
        let [resource, resource_url, scope, scope_url] = self.0;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let scope = Some(InstrumentationScope::decode(scope).ok()?);
        Some(ResourceMetrics {
            resource: Some(Resource::decode(resource).ok()?),
            scope_metrics: vec![ScopeMetrics {
                scope,
                metrics,
                schema_url: text(scope_url),
            }],
            schema_url: text(resource_url),
        })
    }
}
