//! What one run knows of the minutes of one table.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use freshet_model::{Minute, RowCount, minute_of, times_of};
use freshet_runtime::{Counts, ExportError, timed};
use tokio::sync::OnceCell;

use super::claims::Claims;
use super::{Subject, Times};

/// Bounds a query's text.
const MOST_SPANS: usize = 200;
/// Bounds a query's work, so that it ends within the timeout.
const MOST_MINUTES: usize = 360;
/// With more rows than this for each of ours, only the rows of our exact times are read.
const MOST_ROWS_PER_RECORD: u64 = 4;
/// For so long, a table that was found empty is taken to have no other writer.
const EMPTY_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Minutes {
    /// When it was found empty, if it was.
    found_empty: OnceCell<Option<Instant>>,
    /// Held while minutes are counted, so that none is counted after this run has written to it.
    counting: tokio::sync::Mutex<()>,
    claims: Mutex<HashMap<Minute, Claims>>,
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

    /// Counts those of `minutes` that it has not met before, and returns their counts.
    pub async fn learn(
        &self,
        subject: &Subject,
        minutes: &[Minute],
        credited: &Counts,
        timeout: Duration,
    ) -> Result<HashMap<Minute, RowCount>, ExportError> {
        if self.unknown(minutes).is_empty() {
            return Ok(HashMap::new());
        }
        let _counting = self.counting.lock().await;
        let unknown = self.unknown(minutes);
        let counts = self.count(subject, &unknown, timeout).await?;
        let mut claims = self.claims();
        for minute in unknown {
            let count = counts.get(&minute).copied().unwrap_or_default();
            let credit = credited.get(&(subject.key.clone(), minute));
            claims.insert(minute, Claims::new(count, credit));
        }
        Ok(counts)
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
pub(super) fn lookups(times: &[i128], open: &BTreeMap<Minute, u64>) -> Vec<Times> {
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
