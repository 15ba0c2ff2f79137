//! Aggregates over windows of event time.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use super::clock::Clock;
use super::function::{Aggregation, TimeRule};
use super::labels::{Labels, labels};
use super::output::{self, Row};
use super::plan::{AggregationPlan, Input};
use super::timeline::Timeline;
use super::windowing::Windowing;
use crate::passed_over::{LATE, TOO_MANY_GROUPS};
use crate::points::{Field, Keys};
use crate::{Flush, HandlerError, RecordBatchHandler, snapshot};

/// An optional `UInt64` input column for groups that merge series: a hash of the row's host in the
/// high half, and of its series in the low half. With it, a minority of series whose clocks are
/// ahead cannot close a group's windows.
pub const SOURCE: &str = "source";
/// A `Timestamp(Nanosecond)` output column of aligned windows: where the row's window begins.
pub const WINDOW_START: &str = "window_start";

const KIND: &str = "windowed aggregate";
/// The stored form is [`State`] in postcard, so any change to it or to its parts needs a new
/// version.
const VERSION: u32 = 1;
const SECOND: i64 = 1_000_000_000;
const MAX_PERIODS_OF_LATENESS: u32 = 1000;
/// Above twice the longest lateness, so that the window in the middle is one that neither end still
/// writes to.
const MAX_OPEN_WINDOWS: usize = 2048;
const MIN_ROWS_BETWEEN_SWEEPS: usize = 1024;
const MIN_PATIENCE: Duration = Duration::from_secs(300);

/// Gives one row for each window of each group, once, with the measurement and grouping tags of the
/// group's first row.
///
/// It keeps running totals and no rows. A row whose window has been emitted is passed over as late.
pub struct WindowedAggregate {
    rules: Rules,
    state: State,
    late: u64,
    crowded_out: u64,
    passed_over_rows: Vec<usize>,
}

struct Rules {
    plan: AggregationPlan,
    windowing: Windowing,
    period: i64,
    span: i64,
    /// The times of which it is given every row, if that is not all time.
    whole: Option<Vec<Range<i64>>>,
    includes_end: fn(&[u8]) -> bool,
}

impl Rules {
    fn is_whole(&self, group: &[u8], start: i64) -> bool {
        let end = start
            .saturating_add(self.period)
            .saturating_add((self.includes_end)(group).into());
        let holds_window = |span: &Range<i64>| span.start <= start && end <= span.end;
        self.whole
            .as_ref()
            .is_none_or(|spans| spans.iter().any(holds_window))
    }
}

#[derive(Serialize, Deserialize)]
struct State {
    /// The period, alignment and fields that the totals were kept for.
    shape: (i64, bool, Vec<Input>),
    groups: HashMap<Box<[u8]>, Group>,
    clock: Clock,
    /// Groups that are now forgotten emitted windows up to here, so a new group may open none
    /// before it.
    forgotten_until: i64,
    rows_until_sweep: usize,
}

#[derive(Serialize, Deserialize)]
struct Group {
    labels: Labels,
    /// Some window begins here.
    anchor: i64,
    /// The series that all its rows came from, if they did.
    only_source: Option<u64>,
    timeline: Timeline,
    /// The time of the row that came last.
    previous: i64,
    /// The stream's time at the first sweep after its last row.
    silent_since: Option<i64>,
    idle: Duration,
}

/// A batch, with the columns that are read for every row.
struct Rows<'a> {
    batch: &'a RecordBatch,
    keys: Keys<'a>,
    fields: Vec<Field<'a>>,
}

impl Group {
    fn close(&mut self, place: usize, key: &[u8], rules: &Rules, out: &mut Vec<Row>) {
        if let Some(window) = self
            .timeline
            .close(place, rules.period)
            .filter(|window| rules.is_whole(key, window.start))
        {
            let start = rules.windowing.lateness.map(|_| window.start);
            out.push(Row::new(
                &rules.plan,
                key,
                self.labels.clone(),
                &window.summary,
                start,
            ));
        }
    }

    /// Closes the whole windows that begin at or before `start`.
    fn close_through(&mut self, start: i64, key: &[u8], rules: &Rules, out: &mut Vec<Row>) {
        let mut place = 0;
        while let Some(window) = self
            .timeline
            .open
            .get(place)
            .filter(|window| window.start <= start)
        {
            if rules.is_whole(key, window.start) {
                self.close(place, key, rules, out);
            } else {
                place += 1;
            }
        }
    }
}

fn nanos(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX)
}

impl WindowedAggregate {
    /// Fails if two aggregations have one name, the period is zero, or the lateness is over 1,000
    /// periods.
    pub fn new(
        aggregations: Vec<Aggregation>,
        time_rule: TimeRule,
        windowing: Windowing,
    ) -> Result<Self, HandlerError> {
        if windowing.period.is_zero() {
            return Err(HandlerError::new("a window's period must be above zero"));
        }
        if windowing.lateness > Some(windowing.period.saturating_mul(MAX_PERIODS_OF_LATENESS)) {
            return Err(HandlerError::new(format!(
                "the lateness may be at most {MAX_PERIODS_OF_LATENESS} periods"
            )));
        }
        let plan = AggregationPlan::new(aggregations, time_rule)?;
        let period = nanos(windowing.period);
        let state = State {
            shape: (period, windowing.lateness.is_some(), plan.inputs.clone()),
            groups: HashMap::new(),
            clock: Clock::default(),
            forgotten_until: i64::MIN,
            rows_until_sweep: MIN_ROWS_BETWEEN_SWEEPS,
        };
        let rules = Rules {
            plan,
            period,
            span: nanos(windowing.span()),
            windowing,
            whole: None,
            includes_end: |_| false,
        };
        Ok(Self {
            rules,
            state,
            late: 0,
            crowded_out: 0,
            passed_over_rows: Vec::new(),
        })
    }

    /// Names the groups whose rows are given a nanosecond early, so that one at a window's very end
    /// belongs to it.
    ///
    /// Such a window is whole only if a span holds that instant too.
    pub fn set_groups_that_include_end(&mut self, includes_end: fn(&[u8]) -> bool) {
        self.rules.includes_end = includes_end;
    }

    /// Says that it is given every row of these `spans` of time, which must not touch, and perhaps
    /// not of others.
    ///
    /// A window that lies within none of them is not emitted. It stays open, for a time when one
    /// does hold it.
    pub fn set_whole_spans(&mut self, spans: Vec<Range<i64>>) {
        self.rules.whole = Some(spans);
    }

    /// Where each open window begins.
    pub fn open_windows(&self) -> impl Iterator<Item = i64> {
        self.state
            .groups
            .values()
            .flat_map(|group| &group.timeline.open)
            .map(|window| window.start)
    }

    /// The numbers of the rows that it passed over in the last batch that it was given.
    pub fn passed_over_rows(&self) -> &[usize] {
        &self.passed_over_rows
    }

    fn add(&mut self, rows: &Rows, row: usize, source: u64, out: &mut Vec<Row>) {
        let rules = &self.rules;
        let State {
            groups,
            clock,
            forgotten_until,
            ..
        } = &mut self.state;
        let key = rows.keys.group(row);
        let time = rows.keys.times[row];
        let is_aligned = rules.windowing.lateness.is_some();
        clock.hear(source, time);
        let is_full = groups.len() >= rules.windowing.max_groups;
        let group = match groups.get_mut(key) {
            Some(group) => group,
            None if is_full => return self.crowded_out += 1,
            None => {
                let mut timeline = Timeline::default();
                timeline.shut(i64::MIN..*forgotten_until);
                let anchor = match rules.period % SECOND {
                    _ if is_aligned => 0,
                    0 => time.saturating_sub(time.rem_euclid(SECOND)),
                    _ => time,
                };
                let labels = labels(rows.batch, row, key);
                let only_source = Some(source);
                let group = Group {
                    labels,
                    anchor,
                    only_source,
                    timeline,
                    previous: time,
                    silent_since: None,
                    idle: Duration::ZERO,
                };
                groups.entry(key.into()).or_insert(group)
            }
        };
        group.silent_since = None;
        group.idle = Duration::ZERO;
        group.only_source.take_if(|only| *only != source);
        let phase = time.rem_euclid(rules.period) - group.anchor.rem_euclid(rules.period);
        let start = time.saturating_sub(if phase < 0 {
            phase + rules.period
        } else {
            phase
        });
        let Some(window) = group.timeline.window(start) else {
            return self.late += 1;
        };
        window.idle = None;
        window.summary.add(&rules.plan, &rows.fields, row, time);

        // A leap may be a clock's glitch, so it closes nothing until another row bears it out.
        let previous = std::mem::replace(&mut group.previous, time);
        let time = if is_aligned && time.saturating_sub(previous) > rules.span {
            previous
        } else {
            time
        };
        if group
            .timeline
            .open
            .front()
            .is_some_and(|oldest| oldest.start <= time.saturating_sub(rules.span))
        {
            let now = if group.only_source.is_some() {
                time
            } else {
                clock.now().unwrap_or(time).min(time)
            };
            group.close_through(now.saturating_sub(rules.span), key, rules, out);
            if !is_aligned {
                group.timeline.shut(i64::MIN..start);
            }
        }
        if group.timeline.open.len() > MAX_OPEN_WINDOWS {
            group.close(MAX_OPEN_WINDOWS / 2, key, rules, out);
        }
    }

    /// Closes and forgets the groups that the stream's time has left behind.
    fn sweep(&mut self, out: &mut Vec<Row>) {
        let rules = &self.rules;
        let State {
            groups,
            clock,
            forgotten_until,
            rows_until_sweep,
            ..
        } = &mut self.state;
        if let Some(now) = clock.now() {
            let horizon = now
                .saturating_sub(rules.span)
                .saturating_sub(nanos(rules.windowing.expire_after));
            let gone = groups.extract_if(|_, group| {
                let last_open = group
                    .timeline
                    .open
                    .back()
                    .map_or(i64::MIN, |window| window.start);
                // A group from the future is kept, or forgetting it would make every new group
                // late.
                let is_past =
                    last_open.max(group.timeline.closed_until()) <= now.saturating_sub(rules.span);
                *group.silent_since.get_or_insert(now) < horizon && is_past
            });
            for (key, mut group) in in_order(gone) {
                group.close_through(i64::MAX, &key, rules, out);
                if !group.timeline.open.is_empty() {
                    groups.insert(key, group);
                } else if rules.windowing.lateness.is_some() {
                    *forgotten_until = group.timeline.closed_until().max(*forgotten_until);
                }
            }
        }
        *rows_until_sweep = groups.len().max(MIN_ROWS_BETWEEN_SWEEPS);
    }

    fn tick(&mut self, elapsed: Duration, out: &mut Vec<Row>) {
        let rules = &self.rules;
        let State { groups, clock, .. } = &mut self.state;
        let Windowing {
            close_idle_after,
            expire_after,
            lateness,
            ..
        } = rules.windowing;
        clock.tick(
            elapsed,
            close_idle_after.saturating_mul(2).max(MIN_PATIENCE),
        );
        let now = clock.now().unwrap_or(i64::MAX);
        let due = groups.iter_mut().filter_map(|(key, group)| {
            group.idle = group.idle.saturating_add(elapsed);
            group
                .timeline
                .open
                .iter_mut()
                .for_each(|window| window.tick(elapsed));
            group
                .timeline
                .open
                .iter()
                .any(|window| window.idle >= Some(close_idle_after))
                .then_some((key, group))
        });
        for (key, group) in in_order(due) {
            // A window that one series opened ahead of time waits for the others of a group that is
            // still heard.
            let reach = if group.only_source.is_some() || group.idle >= close_idle_after {
                i64::MAX
            } else {
                now
            };
            while let Some(place) =
                group.timeline.open.iter().position(|window| {
                    window.idle >= Some(close_idle_after) && window.start <= reach
                })
            {
                group.close(place, key, rules, out);
            }
        }
        // Aligned groups of the past are left to the sweep, which remembers how far they came.
        let expiry = close_idle_after.saturating_add(expire_after);
        groups.retain(|_, group| {
            let is_ahead = group.timeline.closed_until() > now.saturating_add(rules.span);
            group.idle < expiry
                || !group.timeline.open.is_empty()
                || (lateness.is_some() && !is_ahead)
        });
    }
}

/// A hash table's order differs from run to run, and a replay's output must not.
fn in_order<K: Ord, V>(entries: impl Iterator<Item = (K, V)>) -> Vec<(K, V)> {
    let mut entries = Vec::from_iter(entries);
    entries.sort_unstable_by(|left, right| left.0.cmp(&right.0));
    entries
}

impl RecordBatchHandler for WindowedAggregate {
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        let mut out = Vec::new();
        // Every batch is checked first, so that an error loses no window.
        for (batch, keys) in batches.iter().zip(
            batches
                .iter()
                .map(Keys::new)
                .collect::<Result<Vec<_>, _>>()?,
        ) {
            let rows = Rows {
                batch,
                keys,
                fields: self.rules.plan.fields(batch),
            };
            let sources = batch
                .column_by_name(SOURCE)
                .and_then(|column| column.as_primitive_opt::<UInt64Type>());
            let mut order = Vec::from_iter(0..batch.num_rows());
            if self.rules.windowing.lateness.is_none() {
                order.sort_by_key(|row| rows.keys.times[*row]);
            }
            self.passed_over_rows.clear();
            for row in order {
                let source = sources.map_or_else(
                    || XxHash64::oneshot(0, rows.keys.group(row)),
                    |sources| sources.value(row),
                );
                let passed_over = self.late + self.crowded_out;
                self.add(&rows, row, source, &mut out);
                if self.late + self.crowded_out > passed_over {
                    self.passed_over_rows.push(row);
                }
                self.state.rows_until_sweep = self.state.rows_until_sweep.saturating_sub(1);
                if self.state.rows_until_sweep == 0 {
                    self.sweep(&mut out);
                }
            }
        }
        output::batches(&self.rules.plan, out)
    }

    fn flush(&mut self, reason: Flush) -> Result<Vec<RecordBatch>, HandlerError> {
        let mut out = Vec::new();
        match reason {
            Flush::Tick(elapsed) => self.tick(elapsed, &mut out),
            Flush::EndOfInput => {
                for (key, group) in in_order(self.state.groups.iter_mut()) {
                    group.close_through(i64::MAX, key, &self.rules, &mut out);
                }
            }
        }
        output::batches(&self.rules.plan, out)
    }

    fn snapshot(&self) -> Result<Vec<u8>, HandlerError> {
        Ok(snapshot::seal(
            KIND,
            VERSION,
            &postcard::to_allocvec(&self.state).map_err(HandlerError::new)?,
        ))
    }

    fn restore(&mut self, bytes: &[u8]) -> Result<(), HandlerError> {
        let state: State = postcard::from_bytes(&snapshot::open::<Vec<u8>>(KIND, VERSION, bytes)?)
            .map_err(|error| HandlerError::new(format!("the snapshot is damaged: {error}")))?;
        if state.shape != self.state.shape {
            return Err(HandlerError::new(
                "it was made for another period, other fields or other percentile settings",
            ));
        }
        self.state = state;
        Ok(())
    }

    fn passed_over(&self) -> Vec<(&'static str, u64)> {
        vec![(LATE, self.late), (TOO_MANY_GROUPS, self.crowded_out)]
    }
}
