//! The rows of whole windows of time, read once for all the batches that fall into them.
//!
//! A batch often holds a small part of its minutes, and a server reads about as much for that part
//! as for the whole.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use freshet_model::{Minute, times_of};
use freshet_runtime::{ExportError, timed};
use tokio::sync::OnceCell;

use super::images::Image;
use super::{Subject, Times};

/// With the next, this bounds a table's windows to 50 MB.
const MOST_WINDOWS: usize = 4;
const MOST_ROWS: u64 = 400_000;
/// A window is read whole for a batch that has a record for so many of its rows.
const MOST_ROWS_PER_RECORD: u64 = 8;

/// In the order of their times.
type Rows = Arc<OnceCell<Vec<Image>>>;

/// The latest windows, each by its first minute.
#[derive(Default)]
pub(super) struct Windows(Mutex<VecDeque<(Minute, Rows)>>);

/// The minutes of the window that `minute` is in.
pub(super) fn window_of(subject: &Subject, minute: Minute) -> RangeInclusive<Minute> {
    let length = subject.reader.window_minutes();
    let first = minute - minute.rem_euclid(length);
    first..=first + length - 1
}

impl Windows {
    /// Whether to use the window that begins with `first`, which has so many `rows`, for so many
    /// `records`.
    pub fn serves(&self, first: Minute, rows: u64, records: usize) -> bool {
        let windows = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_kept = windows.iter().any(|(kept, _)| *kept == first);
        is_kept || rows <= MOST_ROWS.min(MOST_ROWS_PER_RECORD * records as u64)
    }

    /// The rows that have times in `span`, of the `open` minutes of a window. Later calls for the
    /// same window must name no other minutes.
    pub async fn read(
        &self,
        subject: &Subject,
        open: RangeInclusive<Minute>,
        span: &RangeInclusive<i128>,
        timeout: Duration,
    ) -> Result<Vec<Image>, ExportError> {
        let kept = self.entry(*window_of(subject, *open.start()).start());
        let reading = || async {
            let times = Times::all_in(times_of(open));
            let mut rows = timed(timeout, subject.reader.read(&times, subject.images()))
                .await?
                .rows;
            rows.sort_unstable_by_key(|row| row.time);
            Ok::<_, ExportError>(rows)
        };
        let rows = kept.get_or_try_init(reading).await?;
        let rest = &rows[rows.partition_point(|row| row.time < *span.start())..];
        Ok(rest[..rest.partition_point(|row| row.time <= *span.end())].to_vec())
    }

    fn entry(&self, first: Minute) -> Rows {
        let mut windows = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, rows)) = windows.iter().find(|(kept, _)| *kept == first) {
            return rows.clone();
        }
        if windows.len() == MOST_WINDOWS {
            windows.pop_front();
        }
        let rows = Rows::default();
        windows.push_back((first, rows.clone()));
        rows
    }
}
