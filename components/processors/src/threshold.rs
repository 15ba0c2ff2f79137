//! The `threshold` processor: gives each point of a metric an alert level that adapts to its
//! series.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Float64Array, Int64Array};
use async_trait::async_trait;
use freshet_config::{ConfigError, GoDuration, Settings};
use freshet_model::otlp::number_data_point::Value;
use freshet_model::otlp::{Gauge, Metric, NumberDataPoint, ResourceMetrics, metric};
use freshet_model::{Batch, Data, Signal};
use freshet_runtime::{
    Counters, Event, Flush, Processor, ProcessorContext, ProcessorFactory, ProcessorState,
    StartError, StateError,
};
use freshet_window::groups::Limits;
use freshet_window::threshold::{Levels, Threshold};
use freshet_window::{HandlerError, RecordBatchHandler, columns};
use serde::Deserialize;
use tokio::time::Instant;

use crate::hosting::{Frame, Key, Selection, Ticker, as_double, reading};

/// The `threshold` processor.
pub const THRESHOLD: ProcessorFactory =
    ProcessorFactory::new("threshold", &[Signal::Metrics], build).example(
        "{metrics: [queue.length], default_level: 30, increase_scale_factor: 2, \
             increase_after: 5s}",
    );

const WITHOUT_LEVEL: Event =
    Event::warning("threshold_points_without_level", "points without a level");
const LATE: Event = Event::loss(
    "threshold_late_points",
    "points that were given the level of a later time",
)
.advice("replay the whole range at once, with --restart into an empty table");

/// The handler's fields. The index finds a row's point again, as rows without a level do not come
/// back.
const VALUE: &str = "value";
const LEVEL: &str = "level";
const INDEX: &str = "index";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    default_level: f64,
    increase_scale_factor: f64,
    increase_after: GoDuration,
    decrease_trigger_factor: Option<f64>,
    decrease_scale_factor: Option<f64>,
    #[serde(default)]
    decrease_after: GoDuration,
    min_level: Option<f64>,
    max_level: Option<f64>,
    suffix: Option<String>,
    expire_after: Option<GoDuration>,
    max_series: Option<NonZeroUsize>,
}

fn build(mut settings: Settings) -> Result<Box<dyn Processor>, ConfigError> {
    let selection = Selection::take(&mut settings)?;
    let config: Config = settings.parse()?;
    let suffix = config.suffix.unwrap_or_else(|| ".level".to_owned());
    let faults = [
        (
            selection.is_everything(),
            "",
            "set metrics or metric_pattern",
        ),
        (suffix.is_empty(), "suffix", "cannot be empty"),
        (
            config.expire_after.is_some_and(|expiry| expiry.0.is_zero()),
            "expire_after",
            "must be above zero",
        ),
        (
            config.decrease_trigger_factor.is_some() != config.decrease_scale_factor.is_some(),
            "",
            "set both decrease_trigger_factor and decrease_scale_factor, or neither",
        ),
    ];
    if let Some((_, key, why)) = faults.into_iter().find(|fault| fault.0) {
        return Err(settings.error(key, why));
    }
    let mut levels = Levels::new(
        config.default_level,
        config.increase_scale_factor,
        config.increase_after.0,
    );
    levels.decrease_trigger_factor = config.decrease_trigger_factor.unwrap_or_default();
    levels.decrease_scale_factor = config.decrease_scale_factor.unwrap_or_default();
    levels.decrease_after = config.decrease_after.0;
    levels.min_level = config.min_level.unwrap_or(levels.min_level);
    levels.max_level = config.max_level.unwrap_or(levels.max_level);
    let mut limits = Limits::default();
    limits.idle = config.expire_after.map_or(limits.idle, |expiry| expiry.0);
    limits.max_groups = config
        .max_series
        .map_or(limits.max_groups, NonZeroUsize::get);
    let handler = Threshold::new(VALUE, LEVEL, levels, limits)
        .map_err(|why| settings.error("", why.to_string()))?;
    let ticker = Ticker::new(Duration::from_secs(10));
    Ok(Box::new(Thresholds {
        selection,
        suffix,
        handler,
        ticker,
        counters: Counters::default(),
    }))
}

struct Thresholds {
    selection: Selection,
    suffix: String,
    handler: Threshold,
    ticker: Ticker,
    counters: Counters,
}

impl Thresholds {
    fn add_levels(&mut self, data: &mut [ResourceMetrics]) -> Result<(), HandlerError> {
        let mut key = Key::default();
        for resource in data {
            for place in 0..resource.scope_metrics.len() {
                let scoped = &resource.scope_metrics[place];
                let mut added = Vec::new();
                key.scope(resource, scoped, None);
                for metric in &scoped.metrics {
                    let Some((kind, points)) = self.selection.select(metric) else {
                        continue;
                    };
                    key.metric(metric, kind);
                    let data_points = self.levels(&mut key, points)?;
                    added.extend((!data_points.is_empty()).then(|| Metric {
                        name: format!("{}{}", metric.name, self.suffix),
                        unit: metric.unit.clone(),
                        data: Some(metric::Data::Gauge(Gauge { data_points })),
                        ..Metric::default()
                    }));
                }
                resource.scope_metrics[place].metrics.append(&mut added);
            }
        }
        Ok(())
    }

    fn levels(
        &mut self,
        key: &mut Key,
        points: &[NumberDataPoint],
    ) -> Result<Vec<NumberDataPoint>, HandlerError> {
        let mut readings = points
            .iter()
            .zip(0..)
            .filter_map(|(point, index)| Some((point, index, reading(point)?)))
            .peekable();
        let mut levels = Vec::new();
        while readings.peek().is_some() {
            let mut frame = Frame::default();
            let mut values = Vec::new();
            let mut indices = Vec::<i64>::new();
            while let Some((point, index, (time, value))) = readings.next_if(|_| !frame.is_full()) {
                frame.push(time, key.point(&point.attributes, None, 0));
                values.push(as_double(value));
                indices.push(index);
            }
            let rows = frame.finish(vec![
                (columns::field(VALUE), Arc::new(Float64Array::from(values))),
                (columns::field(INDEX), Arc::new(Int64Array::from(indices))),
            ])?;
            for batch in self.handler.handle(rows)? {
                let indices = batch[&columns::field(INDEX)]
                    .as_primitive::<Int64Type>()
                    .values();
                let values = batch[&columns::field(LEVEL)]
                    .as_primitive::<Float64Type>()
                    .values();
                levels.extend(
                    indices
                        .iter()
                        .map(|index| &points[*index as usize])
                        .zip(values)
                        .map(|(point, level)| NumberDataPoint {
                            attributes: point.attributes.clone(),
                            time_unix_nano: point.time_unix_nano,
                            value: Some(Value::AsDouble(*level)),
                            ..NumberDataPoint::default()
                        }),
                );
            }
        }
        Ok(levels)
    }
}

#[async_trait]
impl Processor for Thresholds {
    async fn start(&mut self, context: &ProcessorContext) -> Result<(), StartError> {
        self.counters = context.counters.clone();
        let disorders = context
            .replays
            .iter()
            .map(|replay| replay.disorder.unwrap_or(Duration::MAX));
        if let Some(disorder) = disorders.max().filter(|_| !context.live) {
            self.handler.count_late_rows(disorder);
        }
        Ok(())
    }

    fn process(&mut self, mut batch: Batch, out: &mut Vec<Batch>) {
        if batch.origin().is_none() {
            self.ticker.start();
        }
        if let Data::Metrics(data) = batch.data_mut()
            && let Err(error) = self.add_levels(data)
        {
            return batch.failed(format!("threshold: {error}"));
        }
        for (reason, total) in self.handler.passed_over() {
            self.counters
                .raise_to(&WITHOUT_LEVEL.because(reason), total);
        }
        self.counters.raise_to(&LATE, self.handler.late_rows());
        out.push(batch);
    }

    fn next_tick(&self) -> Option<Instant> {
        self.ticker.next
    }

    fn flush(&mut self, reason: Flush, _: &mut Vec<Batch>) {
        if reason == Flush::Tick
            && let Err(error) = self.handler.flush(self.ticker.tick())
        {
            tracing::error!("threshold: {error}");
        }
    }

    fn state(&mut self) -> Option<&mut dyn ProcessorState> {
        Some(self)
    }
}

impl ProcessorState for Thresholds {
    fn snapshot(&self) -> Vec<u8> {
        self.handler
            .snapshot()
            .expect("levels can be written to memory")
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), StateError> {
        self.handler
            .restore(snapshot)
            .map_err(|error| error.to_string().into())
    }
}
