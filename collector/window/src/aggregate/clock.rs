//! The event time of a whole stream, which no single series or host decides.
//!
//! It is the median of the latest times of a panel of series. A seat is kept while its series is
//! heard, so a burst from one host cannot take the panel over. It moves row by row, so how rows are
//! cut into batches does not matter.

use std::time::Duration;

use serde::{Deserialize, Serialize};

const SEATS: usize = 63;
const SEATS_PER_HOST: usize = 3;
/// A series loses its seat after so many rows from others.
const SILENT_ROWS: u64 = 1 << 16;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Clock {
    /// Apart from the seats, to be scanned quickly.
    sources: Vec<u64>,
    seats: Vec<Seat>,
    rows: u64,
    #[serde(skip)]
    median: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct Seat {
    time: i64,
    heard_at_row: u64,
    idle: Duration,
}

impl Clock {
    pub fn hear(&mut self, source: u64, time: i64) {
        self.rows += 1;
        let seat = Seat {
            time,
            heard_at_row: self.rows,
            idle: Duration::ZERO,
        };
        let rows = self.rows;
        let neighbours = || {
            self.sources
                .iter()
                .filter(|other| *other >> 32 == source >> 32)
                .count()
        };
        if let Some(taken) = self
            .sources
            .iter()
            .position(|other| *other == source)
            .and_then(|at| self.seats.get_mut(at))
        {
            *taken = seat;
            self.median = None;
        } else if self.seats.len() < SEATS && neighbours() < SEATS_PER_HOST {
            self.sources.push(source);
            self.seats.push(seat);
            self.median = None;
        }
        if rows.is_multiple_of(SILENT_ROWS / 16) {
            self.unseat(|seat| rows.saturating_sub(seat.heard_at_row) > SILENT_ROWS);
        }
    }

    /// Notes time on the wall clock, and unseats the series that have been silent for `patience`.
    pub fn tick(&mut self, elapsed: Duration, patience: Duration) {
        self.seats
            .iter_mut()
            .for_each(|seat| seat.idle = seat.idle.saturating_add(elapsed));
        self.unseat(|seat| seat.idle >= patience);
    }

    fn unseat(&mut self, is_gone: impl Fn(&Seat) -> bool) {
        let panel = self.sources.drain(..).zip(self.seats.drain(..));
        (self.sources, self.seats) = panel.filter(|(_, seat)| !is_gone(seat)).unzip();
        self.median = None;
    }

    /// Of two middle times, the earlier. `None` while nothing is heard.
    pub fn now(&mut self) -> Option<i64> {
        if self.median.is_none() && !self.seats.is_empty() {
            let mut times = [0; SEATS];
            let times = &mut times[..self.seats.len().min(SEATS)];
            times
                .iter_mut()
                .zip(&self.seats)
                .for_each(|(time, seat)| *time = seat.time);
            self.median = Some(*times.select_nth_unstable((times.len() - 1) / 2).1);
        }
        self.median
    }
}
