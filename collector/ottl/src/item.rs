//! What a statement runs on: one item of telemetry, and those that it lies inside.

use std::ops::Range;

use freshet_model::log_time;
use freshet_model::otlp::{
    AnyValue, InstrumentationScope, KeyValue, LogRecord, Metric, Resource, Span, metric, span,
};

use crate::error::{Ran, RunError};

/// One resource, scope, record or part of a record, with its ancestors and its cache.
pub struct Item<'a> {
    pub(crate) resource: &'a mut Resource,
    pub(crate) resource_schema_url: &'a mut String,
    pub(crate) scope: Option<(&'a mut InstrumentationScope, &'a mut String)>,
    pub(crate) record: Record<'a>,
    pub(crate) cache: Vec<KeyValue>,
    pub(crate) records: Range<usize>,
}

pub(crate) enum Record<'a> {
    None,
    Log(&'a mut LogRecord),
    /// With the index of an event, in that context.
    Span(&'a mut Span, Option<usize>),
    /// With the index of a data point, in that context.
    Metric {
        metric: &'a mut Metric,
        point: Option<usize>,
        added: &'a mut Added,
    },
}

/// Added metrics are visited too, so a statement that copies without a condition would never end.
pub(crate) const MAX_DESCENDANTS: usize = 32;

/// The metrics that statements have made from the one being visited.
pub(crate) struct Added {
    pub metrics: Vec<Metric>,
    /// How many more may descend from the same original.
    pub room: usize,
}

/// Gives each part as an option under two names, so that the table of fields can treat them all
/// alike.
macro_rules! parts {
    ($($read:ident $write:ident: $part:ty = $pattern:pat => $shared:expr, $exclusive:expr;)*) => {
        impl Item<'_> {$(
            #[inline]
            pub(crate) fn $read(&self) -> Option<&$part> {
                match self { $pattern => $shared, #[allow(unreachable_patterns)] _ => None }
            }

            #[inline]
            pub(crate) fn $write(&mut self) -> Option<&mut $part> {
                match self { $pattern => $exclusive, #[allow(unreachable_patterns)] _ => None }
            }
        )*}
    };
}

parts! {
    resource resource_mut: Resource = Item { resource, .. } => Some(resource), Some(resource);
    resource_url resource_url_mut: String = Item { resource_schema_url: url, .. } => Some(url), Some(url);
    cache cache_mut: Vec<KeyValue> = Item { cache, .. } => Some(cache), Some(cache);
    scope scope_mut: InstrumentationScope = Item { scope: Some((scope, _)), .. } => Some(scope), Some(scope);
    scope_url scope_url_mut: String = Item { scope: Some((_, url)), .. } => Some(url), Some(url);
    log log_mut: LogRecord = Item { record: Record::Log(log), .. } => Some(log), Some(log);
    span span_mut: Span = Item { record: Record::Span(span, _), .. } => Some(span), Some(span);
    event event_mut: span::Event = Item { record: Record::Span(span, Some(index)), .. }
        => span.events.get(*index), span.events.get_mut(*index);
    metric metric_mut: Metric = Item { record: Record::Metric { metric, .. }, .. } => Some(metric), Some(metric);
}

impl Item<'_> {
    /// The numbers of the log records, spans or data points that it is, holds or belongs to,
    /// counted as they were met.
    pub fn records(&self) -> Range<usize> {
        self.records.clone()
    }

    /// The attribute `key` of the log record, span or data point, or else of its resource.
    pub fn attribute(&self, key: &str) -> Option<&AnyValue> {
        let own = self
            .span()
            .map_or(self.own_attributes(), |span| &span.attributes);
        let mut all = own.iter().chain(self.resource_attributes());
        all.find(|attribute| attribute.key == key)?.value.as_ref()
    }

    /// Those of the log record, span, span event or data point.
    pub fn own_attributes(&self) -> &[KeyValue] {
        self.attributes_and_time().unwrap_or_default().0
    }

    /// Those of its scope.
    pub fn scope_attributes(&self) -> &[KeyValue] {
        self.scope().map_or(&[], |scope| &scope.attributes)
    }

    /// Those of its resource.
    pub fn resource_attributes(&self) -> &[KeyValue] {
        &self.resource.attributes
    }

    /// When it happened: a span's end, and for a metric its first point's time. 0 if it does not say.
    pub fn time(&self) -> u64 {
        self.attributes_and_time().unwrap_or_default().1
    }

    fn attributes_and_time(&self) -> Option<(&[KeyValue], u64)> {
        macro_rules! of_point {
            ($metric:ident, $index:ident, $($kind:ident)|+) => {
                match $metric.data.as_ref()? {
                    $(metric::Data::$kind(data) => {
                        let point = data.data_points.get($index.unwrap_or(0))?;
                        (if $index.is_some() { &point.attributes[..] } else { &[] }, point.time_unix_nano)
                    })+
                }
            };
        }
        Some(match &self.record {
            Record::Log(log) => (&log.attributes, log_time(log)),
            Record::Span(span, None) => (
                &span.attributes,
                span.end_time_unix_nano.max(span.start_time_unix_nano),
            ),
            Record::Span(..) => (&self.event()?.attributes, self.event()?.time_unix_nano),
            Record::Metric { metric, point, .. } => {
                of_point!(
                    metric,
                    point,
                    Gauge | Sum | Histogram | ExponentialHistogram | Summary
                )
            }
            Record::None => return None,
        })
    }

    /// The index of the span event or the data point.
    pub(crate) fn index(&self) -> Option<usize> {
        match self.record {
            Record::Span(_, index) | Record::Metric { point: index, .. } => index,
            Record::None | Record::Log(_) => None,
        }
    }

    /// Adds a metric to the end of the scope, where it is visited in its turn.
    pub(crate) fn add_metric(&mut self, new: Metric) -> Ran {
        if let Record::Metric { added, .. } = &mut self.record {
            added.room = added.room.checked_sub(1).ok_or_else(|| {
                RunError::new(format_args!(
                    "more than {MAX_DESCENDANTS} metrics were made from one; add a where that \
                     excludes the new ones"
                ))
            })?;
            added.metrics.push(new);
        }
        Ok(())
    }

    /// Those added since the visit to this metric began.
    pub(crate) fn added_metrics(&mut self) -> &mut [Metric] {
        if let Record::Metric { added, .. } = &mut self.record {
            &mut added.metrics
        } else {
            &mut []
        }
    }
}
