//! Editors that convert, copy and scale metrics.

use std::borrow::Cow;

use freshet_model::otlp::metric::Data;
use freshet_model::otlp::{
    AggregationTemporality, Gauge, Metric, NumberDataPoint, Sum, SummaryDataPoint, exemplar,
    number_data_point,
};
use number_data_point::Value::{AsDouble, AsInt};

use super::{Body, Editor, Function};
use crate::Context;
use crate::arguments::Arguments;
use crate::error::{Compiled, Ran, RunError};
use crate::value::{Exact, Value, entry};

/// Each becomes a point with a copy of the attributes.
const MAX_QUANTILES: usize = 1000;

const fn of_metric(
    signature: &'static str,
    summary: &'static str,
    build: fn(&mut Arguments) -> Compiled<Editor>,
) -> Function {
    Function::new(signature, summary, Body::Editor(build)).only_in(&[Context::Metric])
}

pub(super) const FUNCTIONS: &[Function] = &[
    of_metric(
        "convert_sum_to_gauge()",
        "Makes a sum a gauge, and leaves other types alone.",
        sum_to_gauge,
    ),
    of_metric(
        "convert_gauge_to_sum(string_agg_temp, monotonic)",
        "Makes a gauge a `\"delta\"` or `\"cumulative\"` sum, and leaves other types alone.",
        gauge_to_sum,
    ),
    of_metric(
        "extract_count_metric(monotonic, suffix?)",
        "Adds a sum, named with `_count`, of the counts of a histogram or summary. Other types \
         are an error.",
        |arguments| extract(arguments, Total::Count),
    ),
    of_metric(
        "extract_sum_metric(monotonic, suffix?)",
        "The same for its sums, named with `_sum`.",
        |arguments| extract(arguments, Total::Sum),
    ),
    of_metric(
        "convert_summary_count_val_to_sum(string_agg_temp, monotonic, suffix?)",
        "Adds the count of a summary's point to a new sum, named with `_count`.",
        |arguments| summary_to_sum(arguments, Total::Count),
    )
    .only_in(&[Context::DataPoint]),
    of_metric(
        "convert_summary_sum_val_to_sum(string_agg_temp, monotonic, suffix?)",
        "The same for its sum, named with `_sum`.",
        |arguments| summary_to_sum(arguments, Total::Sum),
    )
    .only_in(&[Context::DataPoint]),
    of_metric(
        "convert_summary_quantile_val_to_gauge(attribute_key?, suffix?)",
        "Adds a gauge, named with `.quantiles`, with a point for each quantile of a summary and \
         the attribute `quantile`.",
        quantiles_to_gauge,
    ),
    of_metric(
        "copy_metric(name?, description?, unit?)",
        "Adds a copy. The statements run on that too, so this one needs a `where` that excludes \
         it.",
        copy,
    ),
    of_metric(
        "scale_metric(multiplier, unit?)",
        "Multiplies the values of a gauge, sum, histogram or summary. Ints stay ints if the \
         multiplier is whole, and else become floats.",
        scale,
    ),
];

/// An editor that changes the item's metric, and may give another to add.
fn editor(
    edit: impl Fn(&mut Metric) -> Ran<Option<Metric>> + Send + Sync + 'static,
) -> Compiled<Editor> {
    Ok(Box::new(move |_, item| {
        match item.metric_mut().map(&edit).transpose()?.flatten() {
            Some(new) => item.add_metric(new),
            None => Ok(()),
        }
    }))
}

/// The sum without points that the first two arguments describe.
fn empty_sum(arguments: &Arguments) -> Compiled<Sum> {
    let temporalities = [
        ("delta", AggregationTemporality::Delta),
        ("cumulative", AggregationTemporality::Cumulative),
    ];
    Ok(Sum {
        aggregation_temporality: arguments.one_of(0, &temporalities)?.into(),
        is_monotonic: arguments.literal(1)?.unwrap_or_default(),
        data_points: Vec::new(),
    })
}

fn derived(source: &Metric, suffix: &str, data: Data) -> Metric {
    Metric {
        name: format!("{}{suffix}", source.name),
        description: source.description.clone(),
        unit: source.unit.clone(),
        data: Some(data),
        ..Metric::default()
    }
}

/// A number at the time, and with the attributes, of a point of any type.
macro_rules! number_at {
    ($point:expr, $value:expr) => {
        NumberDataPoint {
            attributes: $point.attributes.clone(),
            start_time_unix_nano: $point.start_time_unix_nano,
            time_unix_nano: $point.time_unix_nano,
            value: Some($value),
            ..NumberDataPoint::default()
        }
    };
}

fn sum_to_gauge(_: &mut Arguments) -> Compiled<Editor> {
    editor(|metric| {
        if let Some(Data::Sum(sum)) = &mut metric.data {
            metric.data = Some(Data::Gauge(Gauge {
                data_points: std::mem::take(&mut sum.data_points),
            }));
        }
        Ok(None)
    })
}

fn gauge_to_sum(arguments: &mut Arguments) -> Compiled<Editor> {
    let sum = empty_sum(arguments)?;
    editor(move |metric| {
        if let Some(Data::Gauge(gauge)) = &mut metric.data {
            metric.data = Some(Data::Sum(Sum {
                data_points: std::mem::take(&mut gauge.data_points),
                ..sum
            }));
        }
        Ok(None)
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Total {
    Count,
    Sum,
}

impl Total {
    fn suffix(self) -> &'static str {
        if self == Self::Count {
            "_count"
        } else {
            "_sum"
        }
    }

    fn of(self, count: u64, sum: impl Into<Option<f64>>) -> Option<number_data_point::Value> {
        match self {
            Self::Count => Some(i64::try_from(count).map_or(AsDouble(count as f64), AsInt)),
            Self::Sum => sum.into().map(AsDouble),
        }
    }
}

fn extract(arguments: &mut Arguments, total: Total) -> Compiled<Editor> {
    let is_monotonic = arguments.literal(0)?.unwrap_or_default();
    let suffix = arguments.literal_text(1, total.suffix())?;
    editor(move |metric| {
        macro_rules! totals {
            ($data:ident) => {
                $data
                    .data_points
                    .iter()
                    .filter_map(|at| Some(number_at!(at, total.of(at.count, at.sum)?)))
                    .collect()
            };
        }
        let (aggregation_temporality, data_points): (_, Vec<_>) = match &metric.data {
            Some(Data::Histogram(data)) => (data.aggregation_temporality, totals!(data)),
            Some(Data::ExponentialHistogram(data)) => (data.aggregation_temporality, totals!(data)),
            Some(Data::Summary(data)) => (AggregationTemporality::Cumulative.into(), totals!(data)),
            _ => {
                return Err(RunError::new(
                    "expected a histogram, an exponential histogram or a summary",
                ));
            }
        };
        if aggregation_temporality == i32::from(AggregationTemporality::Unspecified) {
            return Err(RunError::new(
                "the histogram has no aggregation temporality",
            ));
        }
        if data_points.is_empty() {
            return Ok(None);
        }
        let mut new = derived(
            metric,
            &suffix,
            Data::Sum(Sum {
                data_points,
                aggregation_temporality,
                is_monotonic,
            }),
        );
        if total == Total::Count {
            new.unit = "1".to_owned();
        }
        Ok(Some(new))
    })
}

/// Go adds a whole metric for each point, so that n points are each counted n times. Here each is
/// added once.
fn summary_to_sum(arguments: &mut Arguments, total: Total) -> Compiled<Editor> {
    let sum = empty_sum(arguments)?;
    let suffix = arguments.literal_text(2, total.suffix())?;
    Ok(Box::new(move |_, item| {
        let (Some(metric), Some(index)) = (item.metric(), item.index()) else {
            return Ok(());
        };
        let Some(Data::Summary(summary)) = &metric.data else {
            return Ok(());
        };
        let at = &summary.data_points[index];
        let mut data_points = Vec::from_iter(
            total
                .of(at.count, at.sum)
                .map(|value| number_at!(at, value)),
        );
        let mut new = derived(metric, &suffix, Data::Sum(sum.clone()));
        let begun = item
            .added_metrics()
            .iter()
            .position(|added| added.name == new.name);
        let destination = begun.map_or(&mut new, |at| &mut item.added_metrics()[at]);
        if let Some(Data::Sum(sum)) = &mut destination.data {
            sum.data_points.append(&mut data_points);
        }
        if begun.is_some() {
            Ok(())
        } else {
            item.add_metric(new)
        }
    }))
}

fn quantile_points(at: &SummaryDataPoint, key: &str, points: &mut Vec<NumberDataPoint>) -> Ran {
    if at.quantile_values.len() > MAX_QUANTILES {
        return Err(RunError::new(format_args!(
            "a point has more than {MAX_QUANTILES} quantiles"
        )));
    }
    for quantile in &at.quantile_values {
        let mut point = number_at!(at, AsDouble(quantile.value));
        *entry(&mut point.attributes, key) = Value::Float(quantile.quantile).into_any()?;
        points.push(point);
    }
    Ok(())
}

fn quantiles_to_gauge(arguments: &mut Arguments) -> Compiled<Editor> {
    let key = arguments.literal_text(0, "quantile")?;
    let suffix = arguments.literal_text(1, ".quantiles")?;
    editor(move |metric| {
        let Some(Data::Summary(summary)) = &metric.data else {
            return Ok(None);
        };
        let mut data_points = Vec::new();
        summary
            .data_points
            .iter()
            .try_for_each(|at| quantile_points(at, &key, &mut data_points))?;
        Ok(Some(derived(
            metric,
            &suffix,
            Data::Gauge(Gauge { data_points }),
        )))
    })
}

fn copy(_: &mut Arguments) -> Compiled<Editor> {
    Ok(Box::new(|arguments, item| {
        let Some(mut copy) = item.metric().cloned() else {
            return Ok(());
        };
        for (index, field) in [&mut copy.name, &mut copy.description, &mut copy.unit]
            .into_iter()
            .enumerate()
        {
            if let Some(text) = arguments.on(item).optional::<Cow<'_, str>>(index)? {
                *field = text.into_owned();
            }
        }
        item.add_metric(copy)
    }))
}

fn scale(arguments: &mut Arguments) -> Compiled<Editor> {
    let factor = match arguments.literal(0)?.unwrap_or_default() {
        Value::Int(whole) => whole as f64,
        other => f64::from_value(other).map_err(|error| arguments.mistake(0, error))?,
    };
    Ok(Box::new(move |arguments, item| {
        let unit = arguments
            .on(item)
            .optional::<Cow<'_, str>>(1)?
            .map(Cow::into_owned);
        let Some(metric) = item.metric_mut() else {
            return Ok(());
        };
        // Scaled in a copy, so that an overflow leaves no metric half in one unit and half in
        // another.
        let mut data = metric.data.clone();
        scale_data(data.as_mut(), factor)?;
        metric.data = data;
        if let Some(unit) = unit {
            metric.unit = unit;
        }
        Ok(())
    }))
}

fn scale_int(number: i64, factor: f64) -> Ran<number_data_point::Value> {
    if factor.fract() != 0.0 {
        return Ok(AsDouble(number as f64 * factor));
    }
    let product = i128::from(number)
        .checked_mul(factor as i128)
        .and_then(|product| i64::try_from(product).ok());
    product
        .map(AsInt)
        .ok_or_else(|| RunError::new("a scaled value does not fit in 64 bits"))
}

fn scale_data(data: Option<&mut Data>, factor: f64) -> Ran {
    let float = |number: &mut f64| *number *= factor;
    match data {
        Some(Data::Gauge(Gauge { data_points }) | Data::Sum(Sum { data_points, .. })) => {
            for value in data_points.iter_mut().flat_map(|point| &mut point.value) {
                match value {
                    AsInt(number) => *value = scale_int(*number, factor)?,
                    AsDouble(number) => float(number),
                }
            }
        }
        Some(Data::Histogram(histogram)) => {
            for point in &mut histogram.data_points {
                let totals = [&mut point.sum, &mut point.min, &mut point.max]
                    .into_iter()
                    .flatten();
                totals.chain(&mut point.explicit_bounds).for_each(float);
                for value in point
                    .exemplars
                    .iter_mut()
                    .flat_map(|exemplar| &mut exemplar.value)
                {
                    match value {
                        exemplar::Value::AsInt(number) => {
                            *value = match scale_int(*number, factor)? {
                                AsInt(scaled) => exemplar::Value::AsInt(scaled),
                                AsDouble(scaled) => exemplar::Value::AsDouble(scaled),
                            }
                        }
                        exemplar::Value::AsDouble(number) => float(number),
                    }
                }
            }
        }
        Some(Data::Summary(summary)) => {
            for point in &mut summary.data_points {
                float(&mut point.sum);
                point
                    .quantile_values
                    .iter_mut()
                    .for_each(|quantile| float(&mut quantile.value));
            }
        }
        Some(Data::ExponentialHistogram(_)) | None => {
            return Err(RunError::new(
                "only a gauge, a sum, a histogram or a summary can be scaled",
            ));
        }
    }
    Ok(())
}
