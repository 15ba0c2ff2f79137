//! One group's windows: those that are open, and where the closed ones were.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::accumulator::Summary;

const MAX_CLOSED_RANGES: usize = 8;

#[derive(Serialize, Deserialize)]
pub(super) struct Window {
    pub start: i64,
    pub summary: Summary,
    /// The time on the wall clock since the first tick after its last row, which may have come just
    /// before that tick.
    pub idle: Option<Duration>,
}

impl Window {
    pub fn tick(&mut self, elapsed: Duration) {
        self.idle = Some(
            self.idle
                .map_or(Duration::ZERO, |idle| idle.saturating_add(elapsed)),
        );
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Timeline {
    /// In order of time.
    pub open: VecDeque<Window>,
    /// In order of time. No window that starts in one of these may open, so none is emitted twice.
    /// They are ranges, and not one mark, so that closing a window far in the future does not shut
    /// out the present.
    closed: Vec<Range<i64>>,
}

impl Timeline {
    /// The window that begins at `start`, opened if need be. `None` if it is closed.
    pub fn window(&mut self, start: i64) -> Option<&mut Window> {
        let place = match self
            .open
            .binary_search_by_key(&start, |window| window.start)
        {
            Ok(place) => place,
            Err(_) if self.closed.iter().any(|range| range.contains(&start)) => return None,
            Err(place) => {
                self.open.insert(
                    place,
                    Window {
                        start,
                        summary: Summary::default(),
                        idle: None,
                    },
                );
                place
            }
        };
        self.open.get_mut(place)
    }

    pub fn close(&mut self, place: usize, period: i64) -> Option<Window> {
        let window = self.open.remove(place)?;
        self.shut(window.start..window.start.saturating_add(period));
        Some(window)
    }

    /// Lets no more windows open in `range`.
    pub fn shut(&mut self, range: Range<i64>) {
        let place = self
            .closed
            .partition_point(|other| other.start <= range.start);
        self.closed.insert(place, range);
        self.closed.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(later.end);
            }
            touches
        });
        if self.closed.len() > MAX_CLOSED_RANGES {
            let gap = |after: &usize| {
                self.closed[*after]
                    .start
                    .abs_diff(self.closed[after - 1].end)
            };
            if let Some(narrowest) = (1..self.closed.len()).min_by_key(gap) {
                let later = self.closed.remove(narrowest);
                self.closed[narrowest - 1].end = later.end;
            }
        }
    }

    /// Where the latest closed window ends.
    pub fn closed_until(&self) -> i64 {
        self.closed.last().map_or(i64::MIN, |range| range.end)
    }
}
