//! The rows that wait for their insert, and the rules for when it is due. The caller supplies the
//! time.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use freshet_model::{Reservation, Rows, Shape};
use freshet_runtime::JournalEntry;
use tokio::sync::oneshot;

/// A table that gets no request for this long is flushed and forgotten, whatever its timeout.
const IDLE: Duration = Duration::from_secs(10);
/// While a table's insert runs, its next rows gather, so that a slow database gets fewer and larger
/// inserts. Not for longer than this, or one database that is down would hold back the others.
const OVERTAKE_AFTER: Duration = Duration::from_secs(1);
/// What a batch takes besides its cells and names: a task, a receipt and places in queues.
const BATCH_BYTES: usize = 2048;

/// A request's `timeout_ms` and `max_rows`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Limits {
    pub timeout: Duration,
    pub max_rows: usize,
}

/// Tells a request why some of its rows were not stored, if any were not.
pub(super) type Answer = oneshot::Sender<Result<(), String>>;

/// Rows on their way to becoming one batch.
pub(super) struct Pile {
    pub rows: Rows,
    pub memory: Reservation,
    /// The requests that wait for delivery, with the numbers of their rows, in order.
    pub waiting: Vec<(Range<usize>, Answer)>,
    /// The requests in the journal that these rows came in.
    pub entries: Vec<JournalEntry>,
    /// To be dropped when the insert has ended.
    pub running: Option<Arc<()>>,
}

impl Pile {
    pub fn new(rows: Rows, memory: Reservation, answer: Option<Answer>) -> Self {
        let waiting = Vec::from_iter(answer.map(|answer| (0..rows.len(), answer)));
        Self {
            rows,
            memory,
            waiting,
            entries: Vec::new(),
            running: None,
        }
    }

    /// Reserves what it takes to be a batch of its own.
    pub fn reserve_overhead(&mut self) {
        let names = self
            .rows
            .shape()
            .columns
            .iter()
            .map(|name| size_of::<String>() + name.len());
        self.memory
            .resize(self.memory.bytes() + BATCH_BYTES + names.sum::<usize>());
    }

    fn append(&mut self, other: Self) {
        let start = self.rows.len();
        let shifted =
            |(rows, answer): (Range<usize>, _)| (start + rows.start..start + rows.end, answer);
        self.waiting.extend(other.waiting.into_iter().map(shifted));
        self.entries.extend(other.entries);
        self.memory.merge(other.memory);
        let appended = self.rows.append(other.rows);
        debug_assert!(appended.is_ok(), "tables are keyed by shape");
    }
}

struct Table {
    limits: Limits,
    /// When the timer next fires. It is periodic, but left behind while there are no rows.
    tick: Instant,
    last_request: Instant,
    pile: Option<Pile>,
    last_insert: Option<(Instant, Weak<()>)>,
}

impl Table {
    /// When its rows must leave or, if it has none, when it is forgotten.
    fn due(&self) -> Instant {
        let idle = self.last_request + IDLE;
        let Some(pile) = &self.pile else { return idle };
        let due = if pile.rows.len() >= self.limits.max_rows {
            self.last_request
        } else {
            self.tick.min(idle)
        };
        match &self.last_insert {
            Some((began, running)) if running.strong_count() > 0 => {
                due.max(*began + OVERTAKE_AFTER)
            }
            _ => due,
        }
    }

    /// Moves the timer on by the periods in which it would have found nothing to flush.
    fn catch_up(&mut self, now: Instant) {
        if self.pile.is_none() && self.tick <= now {
            let into_period = (now - self.tick).as_nanos() % self.limits.timeout.as_nanos();
            self.tick = now + self.limits.timeout - Duration::from_nanos_u128(into_period);
        }
    }

    fn flush(&mut self, now: Instant) -> Option<Pile> {
        let pile = self.pile.take()?;
        let running = Arc::new(());
        self.tick = now + self.limits.timeout;
        self.last_insert = Some((now, Arc::downgrade(&running)));
        Some(Pile {
            running: Some(running),
            ..pile
        })
    }
}

/// The open tables.
pub(super) struct Tables {
    open: HashMap<Arc<Shape>, Table>,
    max_open: usize,
    /// The piles of tables that were closed to make room.
    evicted: Vec<Pile>,
    held_bytes: usize,
    max_held_bytes: usize,
    next_due: Option<Instant>,
}

impl Tables {
    /// Everything falls due when `max_held_bytes` are held, whatever the clients asked for.
    pub fn new(max_open: usize, max_held_bytes: usize) -> Self {
        Self {
            open: HashMap::new(),
            max_open,
            evicted: Vec::new(),
            held_bytes: 0,
            max_held_bytes,
            next_due: None,
        }
    }

    /// When [`Self::take_due`] next has work, unless an insert ends before.
    pub fn next_due(&self) -> Option<Instant> {
        self.next_due
    }

    /// Takes a request, perhaps of no rows. Says whether that has brought [`Self::next_due`]
    /// forward.
    pub fn add(&mut self, mut pile: Pile, limits: Limits, now: Instant) -> bool {
        let shape = pile.rows.shape();
        if self.open.len() >= self.max_open && !self.open.contains_key(shape) {
            self.evict();
        }
        let opened = || Table {
            limits,
            tick: now + limits.timeout,
            last_request: now,
            pile: None,
            last_insert: None,
        };
        let table = self.open.entry(shape.clone()).or_insert_with(opened);
        table.catch_up(now);
        table.limits = limits;
        table.last_request = now;
        if !pile.rows.is_empty() {
            if table.pile.is_none() {
                pile.reserve_overhead();
            }
            self.held_bytes += pile.memory.bytes();
            match &mut table.pile {
                Some(held) => held.append(pile),
                None => table.pile = Some(pile),
            }
        }
        let urgent = self.held_bytes >= self.max_held_bytes || !self.evicted.is_empty();
        let due = if urgent { now } else { table.due() };
        let is_sooner = self.next_due.is_none_or(|next| due < next);
        if is_sooner {
            self.next_due = Some(due);
        }
        is_sooner
    }

    fn evict(&mut self) {
        let stalest = self
            .open
            .iter()
            .min_by_key(|(_, table)| table.last_request)
            .map(|(shape, _)| shape.clone());
        self.evicted
            .extend(stalest.and_then(|shape| self.open.remove(&shape)?.pile));
    }

    /// Fires the timer of every table that has rows. They still gather behind a running insert,
    /// because ever smaller inserts are the last thing that an overloaded database needs.
    pub fn hurry(&mut self, now: Instant) {
        self.open
            .values_mut()
            .filter(|table| table.pile.is_some())
            .for_each(|table| table.tick = now);
    }

    /// The piles that are due at `now`, or `all` of them.
    pub fn take_due(&mut self, now: Instant, all: bool) -> Vec<Pile> {
        let all = all || self.held_bytes >= self.max_held_bytes;
        let mut piles = std::mem::take(&mut self.evicted);
        self.open.retain(|_, table| {
            if all || table.due() <= now {
                piles.extend(table.flush(now));
            }
            table.due() > now
        });
        self.held_bytes -= piles.iter().map(|pile| pile.memory.bytes()).sum::<usize>();
        self.next_due = self.open.values().map(Table::due).min();
        piles
    }
}

#[cfg(test)]
mod tests {
    use freshet_model::{Budget, Cell};

    use super::*;

    /// A request: its time, table, rows, `timeout_ms` and `max_rows`.
    type Request = (u64, &'static str, usize, u64, usize);

    /// The time and size of each insert. It is woken only when `tables` asks for it, as the real
    /// flusher is.
    fn inserts(mut tables: Tables, inserts_end: bool, requests: &[Request]) -> Vec<(u128, usize)> {
        let start = Instant::now();
        let budget = Budget::new(0);
        let mut seen = Vec::new();
        let mut running = Vec::new();
        let mut wake = None::<Instant>;
        for request in requests.iter().map(Some).chain([None]) {
            let arrival = request.map(|request| start + Duration::from_millis(request.0));
            while let Some(now) = wake.filter(|wake| arrival.is_none_or(|arrival| *wake <= arrival))
            {
                for pile in tables.take_due(now, false) {
                    seen.push(((now - start).as_millis(), pile.rows.len()));
                    running.extend(pile.running.filter(|_| !inserts_end));
                }
                wake = tables.next_due();
            }
            let (Some(now), Some(&(_, table, count, timeout_ms, max_rows))) = (arrival, request)
            else {
                break;
            };
            let mut rows = Rows::new(Arc::new(Shape::new(
                table.parse().unwrap(),
                vec!["a".into()],
            )));
            (0..count).for_each(|_| rows.push([Cell::Null]).unwrap());
            let limits = Limits {
                timeout: Duration::from_millis(timeout_ms),
                max_rows,
            };
            if tables.add(
                Pile::new(rows, budget.overdraw(count * 100), None),
                limits,
                now,
            ) {
                wake = Some(now);
            }
        }
        assert_eq!(
            (tables.open.len(), tables.held_bytes, budget.used()),
            (0, 0, 0)
        );
        seen
    }

    fn usual(requests: &[Request]) -> Vec<(u128, usize)> {
        inserts(Tables::new(100, usize::MAX), true, requests)
    }

    #[test]
    fn max_rows_is_a_trigger_that_applies_at_once() {
        assert_eq!(
            usual(&Vec::from_iter((0..10).map(|at| (at, "t", 1, 1000, 10)))),
            [(9, 10)]
        );
        assert_eq!(usual(&[(0, "t", 25, 1000, 10)]), [(0, 25)]);
        assert_eq!(
            usual(&[(0, "t", 5, 1000, 100), (7, "t", 1, 1000, 3)]),
            [(7, 6)]
        );
        assert_eq!(
            usual(&[(0, "t", 5, 1000, 100), (7, "t", 0, 1000, 3)]),
            [(7, 5)]
        );
    }

    #[test]
    fn the_timer_is_periodic() {
        let at = |time| (time, "t", 1, 1000, 100);
        assert_eq!(
            usual(&[at(0), at(900), at(1100), at(4700)]),
            [(1000, 2), (2000, 1), (5000, 1)]
        );
    }

    #[test]
    fn a_new_timeout_applies_from_the_next_flush() {
        let requests = [
            (0, "t", 1, 5000, 100),
            (100, "t", 1, 200, 100),
            (5050, "t", 1, 200, 100),
        ];
        assert_eq!(usual(&requests), [(5000, 2), (5200, 1)]);
    }

    #[test]
    fn silence_cuts_a_long_timeout_short() {
        let at = |time| (time, "t", 1, 60_000, 100);
        assert_eq!(usual(&[at(0)]), [(10_000, 1)]);
        assert_eq!(usual(&[at(0), at(9000)]), [(19_000, 2)]);
    }

    #[test]
    fn rows_gather_behind_a_running_insert_but_not_for_ever() {
        let requests = [0, 10, 20, 30].map(|time| (time, "t", 1, 1000, 1));
        assert_eq!(usual(&requests), [(0, 1), (10, 1), (20, 1), (30, 1)]);
        assert_eq!(
            inserts(Tables::new(100, usize::MAX), false, &requests),
            [(0, 1), (1000, 3)]
        );
    }

    #[test]
    fn a_table_past_the_cap_flushes_the_stalest() {
        let requests = [
            (0, "a", 1, 500, 100),
            (1, "b", 2, 500, 100),
            (2, "a", 3, 500, 100),
            (3, "c", 5, 500, 100),
        ];
        assert_eq!(
            inserts(Tables::new(2, usize::MAX), true, &requests),
            [(3, 2), (500, 4), (503, 5)]
        );
    }

    #[test]
    fn holding_too_much_flushes_before_the_limits_are_reached() {
        let requests = [0, 1, 2].map(|time| (time, "t", 50, 1000, 1000));
        assert_eq!(
            inserts(Tables::new(100, 10_000), true, &requests),
            [(1, 100), (1001, 50)]
        );
    }
}
