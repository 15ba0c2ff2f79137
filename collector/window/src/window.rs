//! Event-time windows, of fixed lengths or of lengths that the rows set.

use std::time::Duration;

use arrow_array::RecordBatch;
use prost::Message;

use crate::groups::{Groups, Limits};
use crate::passed_over::{LATE, PassedOver, TOO_MANY_GROUPS, TOO_MUCH_HELD};
use crate::points::{BatchBuilder, PackedPoint, Row, Rows, Value};
use crate::{Flush, HandlerError, RecordBatchHandler, snapshot};

const KIND: &str = "window";
const VERSION: u32 = 1;
const UNUSABLE_LENGTH: &str = "unusable window length";
/// The most windows that one row may be repeated in.
const MAX_OVERLAP: i128 = 10_000;

/// A window's period, or the step from one window to the next.
#[derive(Debug, Clone)]
pub struct Length {
    default: Duration,
    field: Option<(String, Duration)>,
}

impl Length {
    /// Always `length`.
    pub fn fixed(length: Duration) -> Self {
        Self {
            default: length,
            field: None,
        }
    }

    /// `default` until a row of the group has the number `field`, and then so many times `unit`.
    pub fn from_field(field: impl Into<String>, unit: Duration, default: Duration) -> Self {
        Self {
            default,
            field: Some((field.into(), unit)),
        }
    }

    /// The nanoseconds that `row` asks for. Anything but a number asks for 0, which is refused.
    fn asked_by(&self, row: Row) -> Option<i128> {
        let (field, unit) = self.field.as_ref()?;
        Some(match row.field(field)? {
            Value::Int(count) => nanos(*unit).saturating_mul(count.into()),
            Value::Double(count) => (nanos(*unit) as f64 * count).round() as i128,
            Value::Text(_) | Value::Bool(_) => 0,
        })
    }
}

fn nanos(duration: Duration) -> i128 {
    duration.as_nanos().cast_signed()
}

fn usable(period: i128, every: i128) -> bool {
    let range = 1..=i128::from(i64::MAX);
    range.contains(&period) && range.contains(&every) && period <= every * MAX_OVERLAP
}

/// Sends each group's rows on as one batch for each window, sorted by time.
///
/// A window is closed by the group's first row at or after its end. A row from before the end of a
/// closed window is late. When a group is idle, and at the end of input, its open window is sent as
/// it stands.
pub struct Window {
    period: Length,
    every: Length,
    fill_period: bool,
    groups: Groups<State>,
    held_bytes: usize,
    passed_over: PassedOver,
}

/// Times are 128 bits wide, so that no timestamp overflows them.
struct State {
    period: i128,
    every: i128,
    /// The end of the open window. Every held row is before it.
    deadline: i128,
    /// Rows before this are late.
    floor: i128,
    /// The time of the latest row so far.
    newest: i128,
    /// Whether the period, and not the step, set the deadline.
    filling: bool,
    rows: Vec<PackedPoint>,
}

#[derive(Message)]
struct SavedState {
    #[prost(int64, tag = "1")]
    period: i64,
    #[prost(int64, tag = "2")]
    every: i64,
    /// The deadline, the floor and the newest time, 16 little-endian bytes each.
    #[prost(bytes = "vec", tag = "3")]
    edges: Vec<u8>,
    #[prost(bool, tag = "4")]
    filling: bool,
    #[prost(bytes = "vec", repeated, tag = "5")]
    rows: Vec<Vec<u8>>,
}

impl Window {
    /// Windows `period` long, one `every` so often. A group's first ends `every` after its first
    /// row, or with `fill_period` a whole period after.
    pub fn new(
        period: Duration,
        every: Duration,
        fill_period: bool,
        limits: Limits,
    ) -> Result<Self, HandlerError> {
        Self::dynamic(
            Length::fixed(period),
            Length::fixed(every),
            fill_period,
            limits,
        )
    }

    /// Like [`Window::new`], with lengths that each group's rows may change.
    pub fn dynamic(
        period: Length,
        every: Length,
        fill_period: bool,
        limits: Limits,
    ) -> Result<Self, HandlerError> {
        if !usable(nanos(period.default), nanos(every.default)) {
            return Err(HandlerError::new(format!(
                "a window's period ({:?}) and every ({:?}) must be from 1ns to 292 years, and the \
                 period at most {MAX_OVERLAP} times every",
                period.default, every.default
            )));
        }
        Ok(Self {
            period,
            every,
            fill_period,
            groups: Groups::new(limits),
            held_bytes: 0,
            passed_over: PassedOver::default(),
        })
    }

    fn add(&mut self, row: Row, out: &mut Vec<RecordBatch>) -> Result<(), HandlerError> {
        let time = i128::from(row.time());
        let room = self.groups.limits().max_held_bytes;
        let start = || {
            State::new(
                time,
                nanos(self.period.default),
                nanos(self.every.default),
                self.fill_period,
            )
        };
        let Some(state) = self.groups.entry(row.group(), start) else {
            self.passed_over.count(TOO_MANY_GROUPS);
            return Ok(());
        };
        if time < state.floor {
            self.passed_over.count(LATE);
            return Ok(());
        }
        let period = self.period.asked_by(row).unwrap_or(state.period);
        let every = self.every.asked_by(row).unwrap_or(state.every);
        if usable(period, every) {
            state.retune(period, every, time);
        } else {
            state.retune(state.period, state.every, time);
            self.passed_over.count(UNUSABLE_LENGTH);
        }
        while time >= state.deadline {
            out.extend(state.open_window()?);
            self.held_bytes -= state.advance(time);
        }
        let point = PackedPoint::of(row);
        if self.held_bytes + point.size() > room {
            self.passed_over.count(TOO_MUCH_HELD);
        } else {
            self.held_bytes += point.size();
            state.rows.push(point);
        }
        Ok(())
    }
}

impl State {
    fn new(time: i128, period: i128, every: i128, filling: bool) -> Self {
        let deadline = time + if filling { period } else { every };
        Self {
            period,
            every,
            deadline,
            floor: time.min(deadline - period),
            newest: time,
            filling,
            rows: Vec::new(),
        }
    }

    fn retune(&mut self, period: i128, every: i128, time: i128) {
        let moved = self.deadline
            + if self.filling {
                period - self.period
            } else {
                every - self.every
            };
        // A row that is out of order must not pull the deadline back over rows that are held.
        let passes_rows = || time < self.newest && moved <= self.newest;
        if moved >= time && (moved >= self.deadline || !passes_rows()) {
            self.deadline = moved;
        }
        self.period = period;
        self.every = every;
        self.newest = self.newest.max(time);
    }

    fn open_window(&mut self) -> Result<Option<RecordBatch>, HandlerError> {
        self.rows.sort_by_key(PackedPoint::time);
        let rows = &self.rows[self.before(self.deadline - self.period)..self.before(self.deadline)];
        (!rows.is_empty())
            .then(|| BatchBuilder::whole(rows))
            .transpose()
    }

    /// How many of the sorted rows are before `time`.
    fn before(&self, time: i128) -> usize {
        self.rows
            .partition_point(|row| i128::from(row.time()) < time)
    }

    /// Opens the next window that has rows or reaches past `time`, and returns the bytes that this
    /// frees.
    fn advance(&mut self, time: i128) -> usize {
        self.deadline += self.every;
        let stale = self.before(self.deadline - self.period);
        let freed = self.rows.drain(..stale).map(|row| row.size()).sum();
        if self.rows.is_empty() && time >= self.deadline {
            self.deadline += ((time - self.deadline) / self.every + 1) * self.every;
        }
        self.rows.shrink_to(self.rows.len() * 2 + 4);
        self.floor = self.deadline - self.every;
        self.filling = false;
        freed
    }

    fn size(&self) -> usize {
        self.rows.iter().map(PackedPoint::size).sum()
    }

    fn save(&self) -> Vec<u8> {
        let saved = SavedState {
            period: self.period as i64,
            every: self.every as i64,
            edges: [self.deadline, self.floor, self.newest]
                .map(i128::to_le_bytes)
                .concat(),
            filling: self.filling,
            rows: self
                .rows
                .iter()
                .map(|row| row.as_bytes().to_vec())
                .collect(),
        };
        saved.encode_to_vec()
    }

    fn load(bytes: &[u8]) -> Result<Self, HandlerError> {
        let damaged =
            || HandlerError::new("the snapshot is damaged: it holds a window that cannot exist");
        let saved: SavedState = snapshot::decode(bytes)?;
        let ([deadline, floor, newest], []) = saved.edges.as_chunks() else {
            return Err(damaged());
        };
        let state = Self {
            period: saved.period.into(),
            every: saved.every.into(),
            deadline: i128::from_le_bytes(*deadline),
            floor: i128::from_le_bytes(*floor),
            newest: i128::from_le_bytes(*newest),
            filling: saved.filling,
            rows: saved
                .rows
                .iter()
                .map(|row| PackedPoint::from_bytes(row))
                .collect::<Result<_, _>>()?,
        };
        let sound = usable(state.period, state.every)
            && state.deadline.unsigned_abs() < 1 << 96
            && state
                .rows
                .iter()
                .all(|row| i128::from(row.time()) < state.deadline);
        sound.then_some(state).ok_or_else(damaged)
    }
}

impl RecordBatchHandler for Window {
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        let mut out = Vec::new();
        for rows in Rows::of_all(&batches)? {
            rows.iter().try_for_each(|row| self.add(row, &mut out))?;
        }
        Ok(out)
    }

    fn flush(&mut self, reason: Flush) -> Result<Vec<RecordBatch>, HandlerError> {
        let mut closed = self.groups.expire(reason);
        self.held_bytes -= closed.iter().map(|(_, state)| state.size()).sum::<usize>();
        closed
            .iter_mut()
            .filter_map(|(_, state)| state.open_window().transpose())
            .collect()
    }

    fn snapshot(&self) -> Result<Vec<u8>, HandlerError> {
        self.groups.save(KIND, VERSION, |state| Ok(state.save()))
    }

    fn restore(&mut self, bytes: &[u8]) -> Result<(), HandlerError> {
        // The task may have been edited since, and then its fixed lengths win over the saved ones.
        let in_force = |length: &Length, saved| {
            if length.field.is_some() {
                saved
            } else {
                nanos(length.default)
            }
        };
        self.groups.load(KIND, VERSION, bytes, |bytes| {
            let state = State::load(bytes)?;
            let saved = (
                in_force(&self.period, state.period),
                in_force(&self.every, state.every),
            );
            let defaults = (nanos(self.period.default), nanos(self.every.default));
            let (period, every) = if usable(saved.0, saved.1) {
                saved
            } else {
                defaults
            };
            Ok(State {
                period,
                every,
                ..state
            })
        })?;
        self.held_bytes = self.groups.iter().map(|(_, state)| state.size()).sum();
        Ok(())
    }

    fn passed_over(&self) -> Vec<(&'static str, u64)> {
        self.passed_over.list()
    }
}
