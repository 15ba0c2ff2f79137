//! The times of which replays have read every point. Only a window within them is whole.

use std::ops::Range;
use std::time::Duration;

use freshet_runtime::{Reach, Replay};
use jiff::Timestamp;
use prost::Message;

/// In nanoseconds since 1970.
#[derive(Clone, Copy, Message)]
pub(super) struct Span {
    #[prost(sfixed64, tag = "1")]
    start: i64,
    #[prost(sfixed64, tag = "2")]
    end: i64,
}

#[derive(Clone, Message)]
pub(super) struct SavedCoverage {
    /// What has been read to its end.
    #[prost(message, repeated, tag = "1")]
    finished: Vec<Span>,
    /// What the run was reading, and so what its pending units must be judged by.
    #[prost(message, repeated, tag = "2")]
    under_way: Vec<Span>,
}

pub(super) struct Coverage {
    replays: Vec<Replay>,
    finished: Vec<Span>,
    /// What the run before was reading. With none known, its pending units are taken as they were
    /// then: as whole.
    earlier_run: Vec<Span>,
}

impl Coverage {
    pub fn new(replays: Vec<Replay>) -> Self {
        Self {
            replays,
            finished: Vec::new(),
            earlier_run: vec![Span {
                start: i64::MIN,
                end: i64::MAX,
            }],
        }
    }

    pub fn save(&self) -> SavedCoverage {
        SavedCoverage {
            finished: self.finished.clone(),
            under_way: self.ranges(),
        }
    }

    /// A snapshot of version 1 has none. It had emitted every window that was cut, so those that
    /// are open are not.
    pub fn restore(&mut self, saved: Option<SavedCoverage>) {
        match saved {
            Some(saved) => (self.finished, self.earlier_run) = (saved.finished, saved.under_way),
            None => {
                self.finished = self
                    .ranges()
                    .iter()
                    .map(|range| Span {
                        start: i64::MIN,
                        end: range.start,
                    })
                    .collect()
            }
        }
    }

    /// Whether an earlier run of these replays has sent anything.
    pub fn is_resuming(&self) -> bool {
        self.replays.iter().any(|replay| replay.resuming)
    }

    /// What is whole once the stream's time has passed it.
    pub fn while_reading(&self, is_resent: bool) -> Vec<Range<i64>> {
        let reading = if is_resent {
            self.earlier_run.clone()
        } else {
            self.ranges()
        };
        joined([self.finished.clone(), reading].concat())
            .iter()
            .map(|span| span.start..span.end)
            .collect()
    }

    /// Notes how far the replays have come, and returns what is whole. No point is waited for
    /// longer than `lateness`.
    pub fn finish(&mut self, lateness: Duration) -> Vec<Range<i64>> {
        let nanos_of = |duration: Duration| i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX);
        // An archive is still being written up to the present.
        let archived_until = nanos(Timestamp::now()).saturating_sub(nanos_of(lateness));
        let mut longest_delay = Duration::ZERO;
        for replay in &self.replays {
            let Reach::Whole { upload_delay } = replay.reach() else {
                continue;
            };
            longest_delay = longest_delay.max(upload_delay.min(lateness));
            let end = nanos(replay.range.end).min(archived_until);
            self.finished.push(Span {
                start: nanos(replay.range.start),
                end,
            });
        }
        self.finished = joined(std::mem::take(&mut self.finished));
        self.finished
            .iter()
            .map(|span| span.start..span.end.saturating_sub(nanos_of(longest_delay)))
            .collect()
    }

    /// Whether what has been read to its end is too short for any window of this `period`.
    pub fn is_too_short_for(&self, period: i64) -> bool {
        let holds_one = |span: &Span| {
            (span.end - span.end.rem_euclid(period)).saturating_sub(period) >= span.start
        };
        !self.finished.is_empty() && !self.finished.iter().any(holds_one)
    }

    fn ranges(&self) -> Vec<Span> {
        let span = |replay: &Replay| Span {
            start: nanos(replay.range.start),
            end: nanos(replay.range.end),
        };
        self.replays.iter().map(span).collect()
    }
}

fn nanos(time: Timestamp) -> i64 {
    time.as_nanosecond().clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// In order, with those that touch made one.
fn joined(mut spans: Vec<Span>) -> Vec<Span> {
    spans.retain(|span| span.start < span.end);
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    spans
}
