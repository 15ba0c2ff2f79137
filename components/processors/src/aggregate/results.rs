//! Turning closed windows into OTLP.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampNanosecondType, UInt32Type};
use arrow_array::{ArrayRef, RecordBatch};
use freshet_model::otlp::number_data_point::Value;
use freshet_model::otlp::{
    AggregationTemporality, Gauge, Metric, NumberDataPoint, ResourceMetrics, Sum, metric,
};
use freshet_window::aggregate::WINDOW_START;
use freshet_window::{HandlerError, columns};

use super::config::{CUMULATIVE, DELTA, Rules};
use crate::hosting::{Kind, Place, Series};

/// One metric of the output.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stream<'a> {
    name: &'a str,
    /// Set for a gauge.
    function: Option<&'a str>,
    unit: &'a str,
    description: &'a str,
    kind: Kind,
}

type Streams<'a> = BTreeMap<Stream<'a>, Vec<NumberDataPoint>>;

pub(super) fn metrics(
    closed: &[RecordBatch],
    rules: &Rules,
) -> Result<Vec<ResourceMetrics>, HandlerError> {
    let mut places = BTreeMap::new();
    let gathered = closed
        .iter()
        .try_for_each(|batch| gather(batch, rules, &mut places));
    let resources = places
        .into_iter()
        .map(|(place, streams)| place.holding(streams.into_iter().map(metric).collect()));
    gathered
        .and_then(|()| resources.collect())
        .ok_or_else(|| HandlerError::new("the state of a window is damaged"))
}

fn gather<'a>(
    batch: &'a RecordBatch,
    rules: &'a Rules,
    places: &mut BTreeMap<Place<'a>, Streams<'a>>,
) -> Option<()> {
    let timestamps = |name| {
        batch
            .column_by_name(name)?
            .as_primitive_opt::<TimestampNanosecondType>()
    };
    let times = timestamps(columns::TIME)?;
    let starts = timestamps(WINDOW_START)?;
    let groups = batch
        .column_by_name(columns::GROUP)?
        .as_dictionary_opt::<UInt32Type>()?;
    let keys = groups.values().as_binary_opt::<i32>()?;
    let descriptions = batch
        .column_by_name(columns::NAME)?
        .as_string_opt::<i32>()?;
    let results = rules
        .functions
        .iter()
        .map(|name| (name.as_str(), true))
        .chain([(DELTA, false), (CUMULATIVE, false)]);
    for (result, is_function) in results {
        let Some(column) = batch.column_by_name(&columns::field(result)) else {
            continue;
        };
        for row in (0..batch.num_rows()).filter(|row| column.is_valid(*row)) {
            let Series {
                place,
                name,
                unit,
                kind,
                mut point,
            } = Series::read(keys.value(groups.key(row)?))?;
            if matches!(kind, Kind::Cumulative { .. }) {
                point.time_unix_nano = times.value(row).cast_unsigned();
            } else {
                point.start_time_unix_nano = starts.value(row).cast_unsigned();
                point.time_unix_nano = point.start_time_unix_nano + rules.period;
            }
            point.value = number(column, row);
            let stream = Stream {
                name,
                function: is_function.then_some(result),
                unit,
                description: descriptions.value(row),
                kind,
            };
            places
                .entry(place)
                .or_default()
                .entry(stream)
                .or_default()
                .push(point);
        }
    }
    Some(())
}

fn number(column: &ArrayRef, row: usize) -> Option<Value> {
    let whole = column
        .as_primitive_opt::<Int64Type>()
        .map(|wholes| Value::AsInt(wholes.value(row)));
    whole.or_else(|| {
        Some(Value::AsDouble(
            column.as_primitive_opt::<Float64Type>()?.value(row),
        ))
    })
}

fn metric((stream, data_points): (Stream, Vec<NumberDataPoint>)) -> Metric {
    let sum = |temporality: AggregationTemporality, is_monotonic, data_points| {
        metric::Data::Sum(Sum {
            data_points,
            aggregation_temporality: temporality.into(),
            is_monotonic,
        })
    };
    Metric {
        name: stream.function.map_or_else(
            || stream.name.to_owned(),
            |function| format!("{}.{function}", stream.name),
        ),
        description: stream.description.to_owned(),
        unit: if stream.function == Some("count") {
            "{point}"
        } else {
            stream.unit
        }
        .to_owned(),
        data: Some(match stream.kind {
            Kind::Gauge => metric::Data::Gauge(Gauge { data_points }),
            Kind::Delta { monotonic } => sum(AggregationTemporality::Delta, monotonic, data_points),
            Kind::Cumulative { monotonic } => {
                sum(AggregationTemporality::Cumulative, monotonic, data_points)
            }
        }),
        ..Metric::default()
    }
}
