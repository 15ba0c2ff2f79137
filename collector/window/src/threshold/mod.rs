//! An alert level that follows a value which stays above it, or far below it.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, RecordBatch};
use prost::Message;

use crate::groups::{Groups, Limits};
use crate::passed_over::TOO_MANY_GROUPS;
use crate::points::{Field, Keys, Value};
use crate::select;
use crate::{Flush, HandlerError, RecordBatchHandler, columns, snapshot};

const KIND: &str = "threshold";
const VERSION: u32 = 1;
const SECOND: i64 = 1_000_000_000;

/// How a level moves. Times count in whole seconds if both waits are whole seconds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Levels {
    /// Each group's first level.
    pub default_level: f64,
    /// What the level is multiplied by when values stay above it.
    pub increase_scale_factor: f64,
    /// They must stay there for longer than this.
    pub increase_after: Duration,
    /// A value is low when it is under the level times this. While this and the next are 0, the
    /// level never falls.
    pub decrease_trigger_factor: f64,
    /// What the level is multiplied by when values stay low.
    pub decrease_scale_factor: f64,
    /// They must stay low for longer than this.
    pub decrease_after: Duration,
    /// No decrease goes below this. 0 by default.
    pub min_level: f64,
    /// No increase goes above this. No limit by default.
    pub max_level: f64,
}

impl Levels {
    /// A level that only rises.
    pub fn new(default_level: f64, increase_scale_factor: f64, increase_after: Duration) -> Self {
        Self {
            default_level,
            increase_scale_factor,
            increase_after,
            decrease_trigger_factor: 0.0,
            decrease_scale_factor: 0.0,
            decrease_after: Duration::ZERO,
            min_level: 0.0,
            max_level: f64::MAX,
        }
    }

    fn has_lasted(&self, since: i64, now: i64, wait: Duration) -> bool {
        let is_coarse =
            self.increase_after.subsec_nanos() == 0 && self.decrease_after.subsec_nanos() == 0;
        let cut = |time: i64| {
            i128::from(time)
                - i128::from(if is_coarse {
                    time.rem_euclid(SECOND)
                } else {
                    0
                })
        };
        cut(now) - cut(since) > wait.as_nanos().cast_signed()
    }
}

/// One group's state. At most one of `high_since` and `low_since` is set.
#[derive(Clone, Message)]
struct Machine {
    #[prost(double, tag = "1")]
    level: f64,
    #[prost(sfixed64, tag = "2")]
    latest: i64,
    #[prost(sfixed64, optional, tag = "3")]
    high_since: Option<i64>,
    #[prost(sfixed64, optional, tag = "4")]
    low_since: Option<i64>,
    /// The last row, if its time was far from `latest`. The next row tells whether that was a
    /// glitch.
    #[prost(message, optional, tag = "5")]
    stray: Option<Stray>,
}

#[derive(Clone, Copy, Message)]
struct Stray {
    #[prost(sfixed64, tag = "1")]
    time: i64,
    #[prost(double, tag = "2")]
    value: f64,
}

impl Machine {
    fn new(levels: &Levels, time: i64) -> Self {
        Self {
            level: levels.default_level,
            latest: time,
            high_since: None,
            low_since: None,
            stray: None,
        }
    }

    fn step(&mut self, levels: &Levels, time: i64, value: f64) {
        self.latest = time;
        let high_since = self.high_since.take();
        let low_since = self.low_since.take();
        let floor = |level: f64| level * levels.decrease_trigger_factor;
        match (high_since, low_since) {
            (Some(since), _) if value > self.level => {
                if !levels.has_lasted(since, time, levels.increase_after) {
                    return self.high_since = high_since;
                }
                self.level = (self.level * levels.increase_scale_factor).min(levels.max_level);
            }
            (Some(_), _) => return,
            (_, Some(since)) if value <= floor(self.level) => {
                if !levels.has_lasted(since, time, levels.decrease_after) {
                    return self.low_since = low_since;
                }
                self.level = (self.level * levels.decrease_scale_factor).max(levels.min_level);
            }
            _ => {}
        }
        let may_fall = levels.decrease_trigger_factor != 0.0 || levels.decrease_scale_factor != 0.0;
        if value > self.level {
            self.high_since = Some(time);
        } else if may_fall && value < floor(self.level) {
            self.low_since = Some(time);
        }
    }
}

/// Returns each row at once, with its group's level as one more field.
///
/// A row older than its group's latest gets the current level and changes nothing. So does one
/// whose time jumps by more than [`Limits::idle`], either way. If the next row bears the jump out,
/// the group starts afresh, which is logged.
pub struct Threshold {
    watched: String,
    result: String,
    levels: Levels,
    groups: Groups<Machine>,
    without_number: u64,
    crowded_out: u64,
    fresh_starts: u64,
    /// How much older than its group's latest a row may be without counting as late.
    tolerance: Duration,
    late: u64,
}

impl Threshold {
    /// Watches the field `watch` and writes the field `result`. Fails if a number is not finite, or
    /// the limits cross.
    pub fn new(
        watch: &str,
        result: &str,
        levels: Levels,
        limits: Limits,
    ) -> Result<Self, HandlerError> {
        let Levels {
            default_level,
            min_level,
            max_level,
            ..
        } = levels;
        let factors = [
            levels.increase_scale_factor,
            levels.decrease_trigger_factor,
            levels.decrease_scale_factor,
        ];
        if ![default_level, min_level, max_level]
            .iter()
            .chain(&factors)
            .all(|number| number.is_finite())
        {
            return Err(HandlerError::new("levels and factors must be finite"));
        }
        if min_level > max_level {
            return Err(HandlerError::new("the minimum level is above the maximum"));
        }
        let watched = columns::field(watch);
        let result = columns::field(result);
        Ok(Self {
            watched,
            result,
            levels,
            groups: Groups::new(limits),
            without_number: 0,
            crowded_out: 0,
            fresh_starts: 0,
            tolerance: Duration::MAX,
            late: 0,
        })
    }

    /// Counts as late the rows that are more than `tolerance` older than their group's latest.
    pub fn count_late_rows(&mut self, tolerance: Duration) {
        self.tolerance = tolerance;
    }

    /// How many rows were late, and so were given the level of a later time.
    pub fn late_rows(&self) -> u64 {
        self.late
    }

    fn level(&mut self, group: &[u8], time: i64, value: Option<f64>) -> Option<f64> {
        self.without_number += u64::from(value.is_none());
        let value = value?;
        let expiry = self.groups.limits().idle;
        let fresh = || Machine::new(&self.levels, time);
        let Some(machine) = self.groups.entry(group, fresh) else {
            self.crowded_out += 1;
            return None;
        };
        let is_far_from = |other: i64| Duration::from_nanos(time.abs_diff(other)) > expiry;
        let stray = machine.stray.take();
        if is_far_from(machine.latest) {
            let Some(stray) = stray.filter(|stray| !is_far_from(stray.time)) else {
                machine.stray = Some(Stray { time, value });
                return Some(machine.level);
            };
            self.fresh_starts += 1;
            if self.fresh_starts.is_power_of_two() {
                let from = machine.latest / SECOND;
                let to = time / SECOND;
                let count = self.fresh_starts;
                tracing::warn!(
                    "threshold: a series starts again from its default level, as its time jumped \
                     by more than {expiry:?}, from Unix second {from} to {to} ({count} so far); \
                     check its source's clock"
                );
            }
            *machine = Machine::new(&self.levels, stray.time);
            machine.step(&self.levels, stray.time, stray.value);
        }
        if time >= machine.latest {
            machine.step(&self.levels, time, value);
        } else if Duration::from_nanos(time.abs_diff(machine.latest)) > self.tolerance {
            self.late += 1;
        }
        Some(machine.level)
    }

    fn with_levels(&mut self, batch: &RecordBatch) -> Result<RecordBatch, HandlerError> {
        let keys = Keys::new(batch)?;
        let watched = Field::new(batch, &self.watched);
        let levels = Float64Array::from_iter(keys.times.iter().enumerate().map(|(row, time)| {
            self.level(
                keys.group(row),
                *time,
                watched.get(row).and_then(Value::number),
            )
        }));
        let kept = BooleanArray::from_iter(levels.iter().map(|level| Some(level.is_some())));
        let named = batch
            .schema_ref()
            .fields()
            .iter()
            .map(|field| field.name())
            .zip(batch.columns().iter().cloned());
        let others = named.filter(|(name, _)| **name != self.result);
        let all = RecordBatch::try_from_iter(
            others.chain([(&self.result, Arc::new(levels) as ArrayRef)]),
        )?;
        Ok(select::filter(&all, &kept)?)
    }
}

impl RecordBatchHandler for Threshold {
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        let mut out = batches
            .iter()
            .map(|batch| self.with_levels(batch))
            .collect::<Result<Vec<_>, _>>()?;
        out.retain(|batch| batch.num_rows() > 0);
        Ok(out)
    }

    fn flush(&mut self, reason: Flush) -> Result<Vec<RecordBatch>, HandlerError> {
        // Levels outlive the end of input, so that a later run can go on from a snapshot.
        if reason != Flush::EndOfInput {
            self.groups.expire(reason);
        }
        Ok(Vec::new())
    }

    fn snapshot(&self) -> Result<Vec<u8>, HandlerError> {
        self.groups
            .save(KIND, VERSION, |machine| Ok(machine.encode_to_vec()))
    }

    fn restore(&mut self, bytes: &[u8]) -> Result<(), HandlerError> {
        self.groups.load(KIND, VERSION, bytes, snapshot::decode)
    }

    fn passed_over(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("no number to watch", self.without_number),
            (TOO_MANY_GROUPS, self.crowded_out),
        ]
    }
}
