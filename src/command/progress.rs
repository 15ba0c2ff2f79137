//! Showing how far a replay has come: a bar on a terminal, and otherwise a line in the log now and
//! then.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use freshet_archive::words::{duration, size};
use freshet_runtime::Status;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

const BAR_INTERVAL: Duration = Duration::from_millis(200);
const LOG_INTERVAL: Duration = Duration::from_secs(10);
/// Rates are over this long, as units finish in bursts.
const RATE_WINDOW: Duration = Duration::from_secs(30);
const BAR_STEPS: u64 = 1000;

/// Standard error. Whatever else is written there goes through this, which lifts the bar out of its
/// way.
pub static SCREEN: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// The sums over a collector's replays at one moment.
#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    records: u64,
    done_bytes: u64,
    /// 0 until it is known.
    range_bytes: u64,
}

impl Reading {
    /// `None` if the collector has no replay.
    fn of(status: &Status) -> Option<Self> {
        let samples = status.samples();
        let sum = |name| {
            samples
                .iter()
                .filter(|sample| sample.name == name)
                .map(|sample| sample.value)
                .reduce(u64::saturating_add)
        };
        Some(Self {
            at: Instant::now(),
            records: sum("freshet_replay_records_delivered")?,
            done_bytes: sum("freshet_replay_done_bytes")?,
            range_bytes: sum("freshet_replay_range_bytes")?,
        })
    }

    fn fraction(&self) -> Option<f64> {
        (self.range_bytes > 0).then(|| (self.done_bytes as f64 / self.range_bytes as f64).min(1.0))
    }

    fn describe(&self, earlier: &Self) -> String {
        let seconds = self.at.duration_since(earlier.at).as_secs_f64().max(0.001);
        let rate = self.records.saturating_sub(earlier.records) as f64 / seconds;
        let records = format!("{} records, {rate:.0}/s", self.records);
        let Some(fraction) = self.fraction() else {
            return format!("{}, {records}", size(self.done_bytes));
        };
        let bytes_per_second = self.done_bytes.saturating_sub(earlier.done_bytes) as f64 / seconds;
        let left = Duration::try_from_secs_f64(
            self.range_bytes.saturating_sub(self.done_bytes) as f64 / bytes_per_second,
        );
        let left = left.map_or("time left unknown".to_owned(), |left| {
            format!("{} left", duration(left))
        });
        format!(
            "{:.0}% of {}, {left}, {records}",
            (fraction * 100.0).floor(),
            size(self.range_bytes)
        )
    }
}

/// Follows the replays behind `status` until it is dropped.
pub async fn follow(status: Status, with_bar: bool) {
    status.started().await;
    let began = Reading {
        at: Instant::now(),
        records: 0,
        done_bytes: 0,
        range_bytes: 0,
    };
    let mut recent = VecDeque::from([began]);
    let mut bar = None;
    loop {
        tokio::time::sleep(if with_bar { BAR_INTERVAL } else { LOG_INTERVAL }).await;
        let Some(now) = Reading::of(&status) else {
            return;
        };
        while recent.len() > 1 && now.at.duration_since(recent[1].at) >= RATE_WINDOW {
            recent.pop_front();
        }
        let words = now.describe(&recent[0]);
        if with_bar {
            let bar = bar.get_or_insert_with(new_bar);
            bar.set_position((now.fraction().unwrap_or_default() * BAR_STEPS as f64) as u64);
            bar.set_message(words);
        } else if now.done_bytes != recent[0].done_bytes || now.done_bytes < now.range_bytes {
            tracing::info!("so far: {words}");
        }
        recent.push_back(now);
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:20} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    SCREEN.add(
        ProgressBar::new(BAR_STEPS)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear),
    )
}
