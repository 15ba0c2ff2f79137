//! What one run knows of the minutes of one table.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use freshet_model::{Minute, RowCount, minute_of, times_of};
use freshet_runtime::{Counts, ExportError, timed};
use tokio::sync::OnceCell;

use super::claims::Claims;
use super::images::Image;
use super::windows::{Windows, window_of};
use super::{Subject, Times};

/// Bounds a query's text.
const MOST_SPANS: usize = 200;
/// Bounds a query's work, so that it ends within the timeout.
const MOST_MINUTES: usize = 360;
/// With more rows than this for each of ours, only the rows of our exact times are read.
const MOST_ROWS_PER_RECORD: u64 = 4;
/// A batch with so many records in one window is likely to be followed by more.
const READ_AHEAD_FROM: usize = 1000;
/// For so long, a table that was found empty is taken to have no other writer.
const EMPTY_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Minutes {
    /// When it was found empty, if it was.
    found_empty: OnceCell<Option<Instant>>,
    /// Held while minutes are counted, so that none is counted after this run has written to it.
    counting: tokio::sync::Mutex<()>,
    claims: Mutex<HashMap<Minute, Claims>>,
    windows: Windows,
}

impl Minutes {
    pub fn claims(&self) -> MutexGuard<'_, HashMap<Minute, Claims>> {
        self.claims.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the table has no rows but this run's. The first call waits for inserts under way.
    pub async fn is_empty(
        &self,
        subject: &Subject,
        timeout: Duration,
    ) -> Result<bool, ExportError> {
        let looking = || async {
            let is_empty = timed(timeout, subject.reader.catch_up()).await?;
            Ok::<_, ExportError>(is_empty.then(Instant::now))
        };
        let found_empty = self.found_empty.get_or_try_init(looking).await?;
        Ok(found_empty.is_some_and(|time| time.elapsed() < EMPTY_FOR))
    }

    /// Counts the rows in those of `minutes` that have any. They are in order.
    pub async fn count(
        &self,
        subject: &Subject,
        minutes: &[Minute],
        timeout: Duration,
    ) -> Result<HashMap<Minute, RowCount>, ExportError> {
        let mut counts = HashMap::new();
        if minutes.is_empty() || self.is_empty(subject, timeout).await? {
            return Ok(counts);
        }
        for minutes in minutes.chunks(MOST_MINUTES) {
            let runs = minutes.chunk_by(|minute, next| minute + 1 == *next);
            let spans = Vec::from_iter(runs.map(|run| times_of(run[0]..=run[run.len() - 1])));
            for spans in spans.chunks(MOST_SPANS) {
                counts.extend(timed(timeout, subject.reader.count(spans)).await?);
            }
        }
        Ok(counts)
    }

    /// Counts the windows of `minutes`, unless it has met them before.
    pub async fn learn(
        &self,
        subject: &Subject,
        minutes: &[Minute],
        credited: &Counts,
        timeout: Duration,
    ) -> Result<(), ExportError> {
        let mut wanted = Vec::from_iter(
            minutes
                .iter()
                .flat_map(|minute| window_of(subject, *minute)),
        );
        wanted.sort_unstable();
        wanted.dedup();
        if self.unknown(&wanted).is_empty() {
            return Ok(());
        }
        let _counting = self.counting.lock().await;
        let unknown = self.unknown(&wanted);
        let counts = self.count(subject, &unknown, timeout).await?;
        let mut claims = self.claims();
        for minute in unknown {
            let count = counts.get(&minute).copied().unwrap_or_default();
            let credit = credited.get(&(subject.key.clone(), minute));
            claims.insert(minute, Claims::new(count, credit));
        }
        Ok(())
    }

    /// Reads every row of `times`, and perhaps others. They are in order, and in `open` minutes.
    pub async fn read(
        self: &Arc<Self>,
        subject: &Arc<Subject>,
        times: &[i128],
        open: &BTreeMap<Minute, u64>,
        credited: &Arc<Counts>,
        timeout: Duration,
    ) -> Result<Vec<Image>, ExportError> {
        let window = |time: &i128| window_of(subject, minute_of(*time));
        let mut rows = Vec::new();
        let mut rest = Vec::new();
        let mut densest = 0;
        for times in times.chunk_by(|time, next| window(time) == window(next)) {
            match self.worth_reading(window(&times[0]), times.len()) {
                Some(minutes) => {
                    let span = times[0]..=times[times.len() - 1];
                    rows.extend(self.windows.read(subject, minutes, &span, timeout).await?);
                    densest = densest.max(times.len());
                }
                None => rest.extend(times),
            }
        }
        if let Some(last) = times.last().filter(|_| densest >= READ_AHEAD_FROM) {
            let next = window(last).end() + 1;
            let reading =
                self.clone()
                    .read_ahead(subject.clone(), next, densest, credited.clone(), timeout);
            tokio::spawn(reading);
        }
        let mut images = subject.images();
        for times in lookups(&rest, open) {
            images = timed(timeout, subject.reader.read(&times, images)).await?;
        }
        rows.append(&mut images.rows);
        Ok(rows)
    }

    /// Has the server work on the window of `minute` while the batches before it are decoded.
    ///
    /// An error is of no account, since the batch that needs the window meets it again.
    async fn read_ahead(
        self: Arc<Self>,
        subject: Arc<Subject>,
        minute: Minute,
        records: usize,
        credited: Arc<Counts>,
        timeout: Duration,
    ) -> Result<(), ExportError> {
        self.learn(&subject, &[minute], &credited, timeout).await?;
        if let Some(minutes) = self.worth_reading(window_of(&subject, minute), records) {
            self.windows
                .read(&subject, minutes, &(0..=0), timeout)
                .await?;
        }
        Ok(())
    }

    /// The open minutes of `window`, if they are best read whole for so many `records`.
    fn worth_reading(
        &self,
        window: RangeInclusive<Minute>,
        records: usize,
    ) -> Option<RangeInclusive<Minute>> {
        let open = self.open(&Vec::from_iter(window.clone()));
        let minutes = *open.first_key_value()?.0..=*open.last_key_value()?.0;
        // A settled minute between them could have any number of rows.
        let are_adjacent = minutes.clone().count() == open.len();
        let serves = self
            .windows
            .serves(*window.start(), open.values().sum(), records);
        (are_adjacent && serves).then_some(minutes)
    }

    fn unknown(&self, minutes: &[Minute]) -> Vec<Minute> {
        let claims = self.claims();
        let unknown = minutes.iter().filter(|minute| !claims.contains_key(minute));
        unknown.copied().collect()
    }

    /// Those of `minutes` whose rows must be read, each with how many it has.
    pub fn open(&self, minutes: &[Minute]) -> BTreeMap<Minute, u64> {
        let claims = self.claims();
        let rows = |minute: &Minute| Some((*minute, claims.get(minute)?.rows_to_read()?));
        minutes.iter().filter_map(rows).collect()
    }
}

/// The lookups that find every row of `times`, which are in order and lie in the `open` minutes.
fn lookups(times: &[i128], open: &BTreeMap<Minute, u64>) -> Vec<Times> {
    let mut lookups = Vec::new();
    let mut listed = Vec::new();
    for run in times.chunk_by(|time, next| minute_of(*next) - minute_of(*time) <= 1) {
        let span = run[0]..=run[run.len() - 1];
        if expected_rows(&span, open) <= MOST_ROWS_PER_RECORD * run.len() as u64 {
            lookups.push(Times::all_in(span));
        } else {
            listed.extend(run);
        }
    }
    // Scattered times would take a query each.
    if lookups.len() > MOST_ROWS_PER_RECORD as usize {
        lookups.clear();
        listed = times.to_vec();
    }
    listed.dedup();
    lookups.extend(Times::listing(&listed));
    lookups
}

/// Supposes that each minute's rows are spread evenly.
fn expected_rows(span: &RangeInclusive<i128>, open: &BTreeMap<Minute, u64>) -> u64 {
    let minutes = open.range(minute_of(*span.start())..=minute_of(*span.end()));
    let share = |(minute, rows): (&Minute, &u64)| {
        let whole = times_of(*minute..=*minute);
        let covered = whole.end().min(span.end()) - whole.start().max(span.start());
        (i128::from(*rows) * covered / (whole.end() - whole.start())) as u64
    };
    minutes.map(share).sum()
}
