//! What any processor that runs a record batch handler needs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::builder::{ArrayBuilder, BinaryBuilder, TimestampNanosecondBuilder};
use arrow_array::{ArrayRef, DictionaryArray, RecordBatch, UInt32Array};
use freshet_config::{ConfigError, Settings};
use freshet_model::otlp::number_data_point::Value;
use freshet_model::otlp::{Metric, NumberDataPoint};
use freshet_window::{HandlerError, columns};
use regex::Regex;
use tokio::time::Instant;

use super::series::Kind;

const NO_RECORDED_VALUE: u32 = 1;
const FULL_ROWS: usize = 4096;
const FULL_BYTES: usize = 1 << 20;

/// The settings `metrics` and `metric_pattern`.
pub(crate) struct Selection {
    names: Vec<String>,
    pattern: Option<Regex>,
}

impl Selection {
    pub fn take(settings: &mut Settings) -> Result<Self, ConfigError> {
        let names = settings.take("metrics")?.unwrap_or_default();
        let pattern = settings.take::<String>("metric_pattern")?.map(|pattern| Regex::new(&pattern));
        Ok(Self {
            names,
            pattern: pattern.transpose().map_err(|why| settings.error("metric_pattern", why.to_string()))?,
        })
    }

    pub fn is_everything(&self) -> bool {
        self.names.is_empty() && self.pattern.is_none()
    }

    pub fn select<'a>(&self, metric: &'a Metric) -> Option<(Kind, &'a [NumberDataPoint])> {
        let matches = |pattern: &Regex| pattern.is_match(&metric.name);
        Kind::of(metric).filter(|_| {
            self.is_everything()
                || self.names.contains(&metric.name)
                || self.pattern.as_ref().is_some_and(matches)
        })
    }
}

/// A point's time and value, if it has both and the value is finite.
pub(crate) fn reading(point: &NumberDataPoint) -> Option<(i64, Value)> {
    let time = i64::try_from(point.time_unix_nano).ok().filter(|time| *time > 0)?;
    let value = point.value.filter(|_| point.flags & NO_RECORDED_VALUE == 0)?;
    as_double(value).is_finite().then_some((time, value))
}

pub(crate) fn as_double(value: Value) -> f64 {
    match value {
        Value::AsInt(whole) => whole as f64,
        Value::AsDouble(real) => real,
    }
}

/// The time and group columns of a record batch.
#[derive(Default)]
pub(crate) struct Frame {
    times: TimestampNanosecondBuilder,
    groups: BinaryBuilder,
}

impl Frame {
    pub fn push(&mut self, time: i64, group: &[u8]) {
        self.times.append_value(time);
        self.groups.append_value(group);
    }

    /// Small batches stay in the processor's cache, however large the unit.
    pub fn is_full(&self) -> bool {
        self.times.len() >= FULL_ROWS || self.groups.values_slice().len() >= FULL_BYTES
    }

    /// Each row has its own entry in the dictionary, so that only the handler looks a group up.
    pub fn finish(&mut self, others: Vec<(String, ArrayRef)>) -> Result<Vec<RecordBatch>, HandlerError> {
        let (numbers, times) =
            (UInt32Array::from_iter_values(0..self.times.len() as u32), self.times.finish());
        let groups = DictionaryArray::try_new(numbers, Arc::new(self.groups.finish()))?;
        let own: [(String, ArrayRef); 2] =
            [(columns::TIME.into(), Arc::new(times)), (columns::GROUP.into(), Arc::new(groups))];
        Ok(vec![RecordBatch::try_from_iter(own.into_iter().chain(others))?])
    }
}

/// Ticks that begin with the first live batch. A replay has none, so its output depends on its data alone.
pub(crate) struct Ticker {
    interval: Duration,
    pub next: Option<Instant>,
}

impl Ticker {
    pub fn new(interval: Duration) -> Self {
        Self { interval, next: None }
    }

    pub fn start(&mut self) {
        self.next.get_or_insert_with(|| Instant::now() + self.interval);
    }

    /// A tick that was held up counts as one interval: while the pipeline was blocked, no point could come.
    pub fn tick(&mut self) -> freshet_window::Flush {
        self.next = Some(Instant::now() + self.interval);
        freshet_window::Flush::Tick(self.interval)
    }
}

/// Counts the points that were passed over. Warns at the first for each reason, and gives the totals at the end.
pub(crate) struct Tally {
    what: &'static str,
    totals: BTreeMap<&'static str, u64>,
}

impl Tally {
    pub fn new(what: &'static str) -> Self {
        Self { what, totals: BTreeMap::new() }
    }

    /// Takes the totals so far, and says whether any has risen.
    pub fn update(&mut self, totals: impl IntoIterator<Item = (&'static str, u64)>) -> bool {
        let mut has_risen = false;
        for (reason, total) in totals.into_iter().filter(|(_, total)| *total > 0) {
            let before = self.totals.insert(reason, total);
            if before.is_none() {
                tracing::warn!("{} ({reason}); the total is logged when the run ends", self.what);
            }
            has_risen |= before != Some(total);
        }
        has_risen
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.totals.iter().for_each(|(reason, total)| tracing::warn!("{} ({reason}): {total}", self.what));
    }
}
