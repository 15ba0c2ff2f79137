//! Writing a table's points as OTLP metrics.

use freshet_model::otlp::AggregationTemporality;
use freshet_model::put;
use freshet_model::wire::{Fields, put_delimited};
use prost::Message;

use super::cell::Bucketing;
use super::table::{Point, Table, group_of};

const POINTS_PER_REQUEST: usize = 4096;

/// The metrics that a connector makes. It is stored beside the counts, so that they can still be
/// written after the settings have changed.
#[derive(Clone, Message)]
pub(super) struct Layout {
    #[prost(string, tag = "1")]
    pub scope: String,
    #[prost(bool, tag = "2")]
    pub is_cumulative: bool,
    #[prost(message, repeated, tag = "3")]
    pub outputs: Vec<Output>,
}

#[derive(Clone, Message)]
pub(super) struct Output {
    /// The series that it is made from. Metrics with the same attributes share theirs.
    #[prost(uint32, tag = "1")]
    pub group: u32,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub description: String,
    #[prost(string, tag = "4")]
    pub unit: String,
    /// `None` for a counter.
    #[prost(message, optional, tag = "5")]
    pub histogram: Option<Bucketing>,
}

/// The numbers of the fields that differ between the types of metric.
struct Numbers {
    data: u64,
    attributes: u64,
    exemplars: u64,
}

impl Layout {
    /// Requests that hold the `points` in their order. With an `instance`, each names it.
    pub fn write(&self, table: &Table, points: &[Point], instance: Option<&str>) -> Vec<Vec<u8>> {
        let request = |points: &[Point]| {
            let mut out = Vec::new();
            for points in points.chunk_by(|point, next| point.resource == next.resource) {
                put::message(1, &mut out, |out| {
                    put_delimited(1, &[table.resource_message(&points[0])], out);
                    put::message(2, out, |out| self.put_scope(table, points, instance, out));
                });
            }
            out
        };
        points.chunks(POINTS_PER_REQUEST).map(request).collect()
    }

    fn put_scope(
        &self,
        table: &Table,
        points: &[Point],
        instance: Option<&str>,
        out: &mut Vec<u8>,
    ) {
        put::message(1, out, |out| put::text(1, &self.scope, out));
        let temporality = match self.is_cumulative {
            true => AggregationTemporality::Cumulative,
            false => AggregationTemporality::Delta,
        };
        for output in &self.outputs {
            let is_own = |point: &&Point| group_of(table.key(point)) == output.group as usize;
            if !points.iter().any(|point| is_own(&point)) {
                continue;
            }
            put::message(2, out, |out| {
                put::text(1, &output.name, out);
                put::text(2, &output.description, out);
                put::text(3, &output.unit, out);
                put::message(output.numbers().data, out, |out| {
                    for point in points.iter().filter(is_own) {
                        put::message(1, out, |out| {
                            output.put_point(point, table.key(point), instance, out)
                        });
                    }
                    put::varint(2, temporality as u64, out);
                    if output.histogram.is_none() {
                        put::varint(3, true.into(), out);
                    }
                });
            });
        }
    }
}

impl Output {
    fn numbers(&self) -> Numbers {
        match &self.histogram {
            None => Numbers {
                data: 7,
                attributes: 7,
                exemplars: 5,
            },
            Some(Bucketing { exponential: 0, .. }) => Numbers {
                data: 9,
                attributes: 9,
                exemplars: 8,
            },
            Some(_) => Numbers {
                data: 10,
                attributes: 1,
                exemplars: 11,
            },
        }
    }

    fn put_point(&self, point: &Point, key: &[u8], instance: Option<&str>, out: &mut Vec<u8>) {
        let numbers = self.numbers();
        let cell = &point.cell;
        for attribute in Fields(key.get(1..).unwrap_or_default()).filter_map(|field| field.bytes) {
            put_delimited(numbers.attributes, &[attribute], out);
        }
        if let Some(instance) = instance {
            put::text_attribute(numbers.attributes, "collector.instance.id", instance, out);
        }
        put::fixed(2, point.start, out);
        put::fixed(3, point.time, out);
        match &self.histogram {
            None if point.counter_is_zero => put::fixed(6, 0, out),
            None => put::fixed(6, cell.count.min(i64::MAX.cast_unsigned()), out),
            Some(Bucketing {
                exponential: 0,
                bounds,
            }) => {
                put::fixed(4, cell.count, out);
                put::double(5, cell.sum, out);
                let counts =
                    (0..=bounds.len()).map(|bucket| cell.buckets.get(bucket).copied().unwrap_or(0));
                put::message(6, out, |out| out.extend(counts.flat_map(u64::to_le_bytes)));
                put::message(7, out, |out| {
                    out.extend(bounds.iter().flat_map(|bound| bound.to_le_bytes()))
                });
            }
            Some(_) => {
                let mut histogram = cell.exponential.clone().unwrap_or_default();
                histogram.sum = Some(cell.sum);
                // The finest scale is only where a histogram begins.
                if histogram.count == histogram.zero_count {
                    histogram.scale = 0;
                }
                histogram.encode_raw(out);
            }
        }
        for exemplar in &cell.exemplars {
            put_delimited(numbers.exemplars, &[exemplar], out);
        }
    }
}
