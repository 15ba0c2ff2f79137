//! Writing series in Prometheus's protobuf format, the only one with native histograms.

use freshet_model::otlp::Exemplar;
use freshet_model::put;
use freshet_model::wire::put_with_length;

use super::store::{Series, Store, Value, exemplar_within};
use crate::NANOS_PER_MILLI;
use crate::names::Type;
use crate::native::{self, Numbers};
use crate::translation::{cumulative_buckets, exemplar_labels, exemplar_value};

const NATIVE: Numbers = Numbers {
    schema: 5,
    zero_threshold: 6,
    zero_count: 7,
    negative: 9,
    positive: 12,
};
const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// A `MetricFamily` for each name, after its length.
pub(super) fn write(store: &Store, has_timestamps: bool, out: &mut Vec<u8>) {
    for (name, family) in &store.families {
        // The number of its type, and of the field that holds such a value.
        let (type_number, field) = match family.kind {
            Type::Counter => (0, 3),
            Type::Gauge | Type::Unknown => (1, 2),
            Type::Summary => (2, 4),
            Type::Histogram => (4, 7),
        };
        put_with_length(out, |out| {
            put::text(1, name, out);
            put::text(2, &family.help, out);
            put::varint(3, type_number, out);
            for (labels, series) in &family.series {
                put::message(4, out, |out| {
                    out.extend_from_slice(labels);
                    put::message(field, out, |out| put_value(series, family.kind, out));
                    if has_timestamps {
                        put::varint(6, series.time / NANOS_PER_MILLI, out);
                    }
                });
            }
        });
    }
}

fn put_value(series: &Series, kind: Type, out: &mut Vec<u8>) {
    let mut put_totals = |count, sum| {
        put::varint(1, count, out);
        put::double(2, sum, out);
    };
    match &series.value {
        Value::Number(value, exemplar) => {
            put::double(1, *value, out);
            put_exemplar(
                2,
                exemplar.as_deref().filter(|_| kind == Type::Counter),
                out,
            );
        }
        Value::Histogram(point) => {
            put_totals(point.count, point.sum.unwrap_or(0.0));
            let mut lower = f64::NEG_INFINITY;
            for (bound, count) in cumulative_buckets(point).chain([(f64::INFINITY, point.count)]) {
                put::message(3, out, |out| {
                    put::varint(1, count, out);
                    put::double(2, bound, out);
                    put_exemplar(
                        3,
                        exemplar_within(
                            &point.exemplars,
                            std::mem::replace(&mut lower, bound),
                            bound,
                        ),
                        out,
                    );
                });
            }
        }
        Value::Exponential(point) => {
            put_totals(point.count, point.sum.unwrap_or(0.0));
            if !native::is_too_coarse(point) {
                native::put_buckets(point, &NATIVE, out);
            }
        }
        Value::Summary(point) => {
            put_totals(point.count, point.sum);
            for at in &point.quantile_values {
                put::message(3, out, |out| {
                    put::double(1, at.quantile, out);
                    put::double(2, at.value, out);
                });
            }
        }
    }
}

fn put_exemplar(number: u64, exemplar: Option<&Exemplar>, out: &mut Vec<u8>) {
    let Some(exemplar) = exemplar else { return };
    put::message(number, out, |out| {
        out.extend(exemplar_labels(exemplar, false));
        put::double(2, exemplar_value(exemplar), out);
        put::message(3, out, |out| {
            put::varint(1, exemplar.time_unix_nano / NANOS_PER_SECOND, out);
            put::varint(2, exemplar.time_unix_nano % NANOS_PER_SECOND, out);
        });
    });
}
