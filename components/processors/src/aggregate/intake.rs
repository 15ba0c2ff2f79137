//! Moving points out of OTLP and into the handler.

use std::sync::Arc;

use arrow_array::builder::{Float64Builder, Int64Builder, StringBuilder, UInt64Builder};
use arrow_array::{ArrayRef, RecordBatch};
use freshet_model::otlp::ResourceMetrics;
use freshet_model::otlp::number_data_point::Value;
use freshet_model::point_count;
use freshet_window::aggregate::{SOURCE, WindowedAggregate};
use freshet_window::{HandlerError, RecordBatchHandler, columns};
use twox_hash::XxHash64;

use super::config::{CUMULATIVE, DELTA, GAUGE, Rules};
use crate::hosting::{Frame, Key, Kind, reading};

#[derive(Default)]
struct Columns {
    frame: Frame,
    /// Each row's number among the records of the data.
    records: Vec<usize>,
    sources: UInt64Builder,
    descriptions: StringBuilder,
    /// The gauge, delta and cumulative fields, each as integers and as doubles.
    fields: [(Int64Builder, Float64Builder); 3],
}

impl Columns {
    fn push_value(&mut self, field: usize, value: Value) {
        for (index, (wholes, reals)) in self.fields.iter_mut().enumerate() {
            let (whole, real) = match value {
                _ if index != field => (None, None),
                Value::AsInt(whole) => (Some(whole), None),
                Value::AsDouble(real) => (None, Some(real)),
            };
            wholes.append_option(whole);
            reals.append_option(real);
        }
    }

    fn hand_to(
        &mut self,
        handler: &mut WindowedAggregate,
        fed: &mut Fed,
    ) -> Result<(), HandlerError> {
        fed.closed.extend(handler.handle(self.finish()?)?);
        fed.passed_over.extend(
            handler
                .passed_over_rows()
                .iter()
                .map(|row| self.records[*row]),
        );
        self.records.clear();
        Ok(())
    }

    fn finish(&mut self) -> Result<Vec<RecordBatch>, HandlerError> {
        let mut arrays: Vec<(String, ArrayRef)> = vec![
            (SOURCE.into(), Arc::new(self.sources.finish())),
            // A description is no part of a series' identity. As the measurement, a group's first
            // one is kept.
            (columns::NAME.into(), Arc::new(self.descriptions.finish())),
        ];
        for (name, (wholes, reals)) in [GAUGE, DELTA, CUMULATIVE].into_iter().zip(&mut self.fields)
        {
            arrays.push((columns::field(name), Arc::new(wholes.finish())));
            arrays.push((columns::field(name), Arc::new(reals.finish())));
        }
        self.frame.finish(arrays)
    }
}

/// What came of some data.
#[derive(Default)]
pub(super) struct Fed {
    /// The windows that closed.
    pub closed: Vec<RecordBatch>,
    /// The numbers, in order, of the records that no window counts although they have a value.
    pub passed_over: Vec<usize>,
    /// How many have no usable value or time.
    pub unusable: u64,
}

/// Hands every selected point to `handler`.
pub(super) fn feed(
    data: &[ResourceMetrics],
    rules: &Rules,
    handler: &mut WindowedAggregate,
) -> Result<Fed, HandlerError> {
    let mut columns = Columns::default();
    let mut fed = Fed::default();
    let mut records = 0;
    let mut series = Key::default();
    let mut merged = Key::default();
    let group_by = rules.group_by.as_deref();
    for (resource, scoped) in data.iter().flat_map(|resource| {
        resource
            .scope_metrics
            .iter()
            .map(move |scoped| (resource, scoped))
    }) {
        series.scope(resource, scoped, None);
        if group_by.is_some() {
            merged.scope(resource, scoped, group_by);
        }
        let host = XxHash64::oneshot(0, series.resource()) << 32;
        for metric in &scoped.metrics {
            let first_record = records;
            records += point_count(metric);
            let Some((kind, points)) = rules.selection.select(metric) else {
                continue;
            };
            series.metric(metric, kind);
            if group_by.is_some() {
                merged.metric(metric, kind);
            }
            for (record, point) in (first_record..).zip(points) {
                let Some((time, value)) = reading(point) else {
                    fed.unusable += 1;
                    continue;
                };
                let (field, time, start_time, group_by) = match kind {
                    Kind::Gauge => (0, time, 0, group_by),
                    // A delta's time is the end of what it counts, so one on a boundary belongs to
                    // the window before.
                    Kind::Delta { .. } => (1, time - 1, 0, group_by),
                    // Running totals with different starts cannot be combined, within a series or
                    // across several.
                    Kind::Cumulative { .. } => (2, time, point.start_time_unix_nano, None),
                };
                let own = series.point(&point.attributes, None, start_time);
                columns
                    .sources
                    .append_value(host | XxHash64::oneshot(0, own) >> 32);
                columns.frame.push(
                    time,
                    if group_by.is_some() {
                        merged.point(&point.attributes, group_by, 0)
                    } else {
                        own
                    },
                );
                columns.descriptions.append_value(&metric.description);
                columns.records.push(record);
                columns.push_value(field, value);
                if columns.frame.is_full() {
                    columns.hand_to(handler, &mut fed)?;
                }
            }
        }
    }
    columns.hand_to(handler, &mut fed)?;
    Ok(fed)
}

/// Leaves only the metrics that pass unchanged.
pub(super) fn remove_selected(data: &mut Vec<ResourceMetrics>, rules: &Rules) {
    data.retain_mut(|resource| {
        resource.scope_metrics.retain_mut(|scoped| {
            scoped
                .metrics
                .retain(|metric| rules.selection.select(metric).is_none());
            !scoped.metrics.is_empty()
        });
        !resource.scope_metrics.is_empty()
    });
}
