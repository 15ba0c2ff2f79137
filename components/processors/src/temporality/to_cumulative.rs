//! The `deltatocumulative` processor.

use std::time::Duration;

use freshet_config::{ConfigError, GoDuration, Settings};
use freshet_model::Signal;
use freshet_model::otlp::{AggregationTemporality, Metric};
use freshet_model::totals::Total;
use freshet_runtime::{Processor, ProcessorFactory};
use serde::Deserialize;

use super::streams::{DEFAULT_MAX_STREAMS, Streams};
use super::{Conversion, Kept};

/// The `deltatocumulative` processor.
pub const DELTA_TO_CUMULATIVE: ProcessorFactory =
    ProcessorFactory::new("deltatocumulative", &[Signal::Metrics], build)
        .aliases(&["delta_to_cumulative"])
        .example("{}");

/// Prometheus keeps milliseconds, and takes one value for each.
const LEAST_STEP_NANOS: u64 = 1_000_000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    max_stale: Option<GoDuration>,
    max_streams: usize,
}

fn build(settings: Settings) -> Result<Box<dyn Processor>, ConfigError> {
    let Config {
        max_stale,
        max_streams,
    } = settings.parse()?;
    let max_stale = max_stale.map_or(Duration::from_mins(5), |given| given.0);
    if max_stale.is_zero() {
        return Err(settings.error("max_stale", "must be above 0"));
    }
    let max_streams = if max_streams == 0 {
        DEFAULT_MAX_STREAMS
    } else {
        max_streams
    };
    Ok(super::boxed(
        ToCumulative,
        Streams::new(max_streams, max_stale),
    ))
}

struct ToCumulative;

impl Conversion for ToCumulative {
    const FROM: AggregationTemporality = AggregationTemporality::Delta;
    const TO: AggregationTemporality = AggregationTemporality::Cumulative;

    fn takes(&self, _: &Metric) -> bool {
        true
    }

    fn tells_starts_apart(&self) -> bool {
        false
    }

    fn convert<P: Total>(
        &self,
        point: &mut P,
        kept: &mut Option<Kept<P>>,
        _: u64,
    ) -> Result<(), &'static str> {
        let [last_start, last_time] = point.times().map(|time| *time);
        if let Some(kept) = kept {
            // Without a start, two deltas of one instant cannot be told from one that came twice.
            if last_start != 0 && (kept.last_start, kept.last_time) == (last_start, last_time) {
                return Err("it repeats the one before");
            }
            let [total_start, total_time] = kept.point.times().map(|time| *time);
            let is_added = point.add(&kept.point);
            let [start, time] = point.times();
            // A delta that comes late still counts, and a total's times must rise.
            *time = last_time.max(total_time.saturating_add(LEAST_STEP_NANOS));
            if is_added {
                *start = total_start;
            }
        }
        *kept = Some(Kept {
            point: point.clone(),
            last_start,
            last_time,
        });
        Ok(())
    }
}
