//! Comparing a replay's records with the rows that their tables have.
//!
//! A minute's rows are counted before the first record is sent into it. If there are none but those
//! that the job is credited with, its records go without more ado. Otherwise each is hashed as its
//! row would be, and matched with at most one row of the same hash.

mod catalog;
mod claims;
mod images;
mod json;
mod lookup;
mod minutes;
mod near_match;
mod reader;
mod standard;
mod subject;
mod windows;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use freshet_model::{Minute, Payload, RowCount, minute_of};
use freshet_runtime::{
    Comparer, Comparison, Counts, Evidence, ExportError, Place, ReadBack, Rejection, Terms,
};

pub(crate) use self::catalog::{Catalog, NewRows, Part, Sorted, StandardCatalog};
pub use self::images::{Images, MOST_SHOWN_CHARS};
use self::lookup::{Lookup, Match, example};
use self::minutes::Minutes;
pub use self::reader::{Field, ReadColumn, Reader, Times};
pub(crate) use self::standard::{check_match, names_only};
pub use self::standard::{check_standard_match, compare_standard};
pub(crate) use self::subject::{NewRow, Subject, is_all};

pub(crate) struct TableComparer {
    catalog: Box<dyn Catalog>,
    terms: Terms,
    run: Mutex<Run>,
}

/// What has been learnt since the last reset.
#[derive(Default)]
struct Run {
    credited: Arc<Counts>,
    tables: HashMap<Arc<str>, Arc<Minutes>>,
}

impl TableComparer {
    /// Tries to read each table that is known already.
    pub async fn open(catalog: Box<dyn Catalog>, terms: &Terms) -> Result<ReadBack, ExportError> {
        let comparer = Self {
            catalog,
            terms: terms.clone(),
            run: Mutex::default(),
        };
        for subject in comparer.catalog.fixed() {
            match comparer
                .minutes(&subject)
                .is_empty(&subject, terms.timeout)
                .await
            {
                Ok(_) => {}
                Err(ExportError::Table(why)) => return Ok(ReadBack::Impossible(why)),
                Err(error) => return Err(subject.failure(error)),
            }
        }
        Ok(ReadBack::Possible(Arc::new(comparer)))
    }

    fn run(&self) -> MutexGuard<'_, Run> {
        self.run.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn minutes(&self, subject: &Subject) -> Arc<Minutes> {
        self.run()
            .tables
            .entry(subject.key.clone())
            .or_default()
            .clone()
    }

    fn note(&self, note: impl FnOnce(&mut Evidence)) {
        if let Some(verification) = &self.terms.verification {
            verification.note(self.terms.signal, note);
        }
    }

    fn note_rows(&self, subject: &Subject, counts: impl Iterator<Item = (Minute, u64)>) {
        self.note(|evidence| {
            for (minute, rows) in counts {
                evidence.set_rows(&subject.key, minute, rows);
            }
        });
    }

    async fn look_up(&self, part: Part, is_resent: bool) -> Result<Lookup, ExportError> {
        let subject = part.subject.clone();
        let known = self.minutes(&subject);
        let credited = self.run().credited.clone();
        let mut minutes = Vec::from_iter(part.times.iter().map(|(_, time)| minute_of(*time)));
        // Most neighbours share their minute, so little is left to sort.
        minutes.dedup();
        minutes.sort_unstable();
        minutes.dedup();
        let failure = |error| subject.failure(error);
        let learning = known.learn(&subject, &minutes, &credited, self.terms.timeout);
        learning.await.map_err(failure)?;
        let open = known.open(&minutes);
        if !part.is_second_spelling {
            self.note_rows(&subject, open.iter().map(|(minute, rows)| (*minute, *rows)));
        }
        let lookup = Lookup::read(part, known, &open, &credited, &self.terms)
            .await
            .map_err(failure)?;
        if let Some(confusion) = lookup.confusion(&self.terms).await? {
            return Err(ExportError::Fatal(confusion));
        }
        // Whoever names the columns has said what a match is.
        let is_judged = is_resent || !self.terms.columns.is_empty();
        if is_judged || lookup.part.is_second_spelling {
            return Ok(lookup);
        }
        match lookup.near_match(&self.terms).await.map_err(failure)? {
            Some(pair) if self.terms.verification.is_none() => {
                return Err(ExportError::Fatal(pair));
            }
            Some(pair) => self.note(|evidence| evidence.add_near_match(pair)),
            None => {}
        }
        Ok(lookup)
    }

    /// Enters the records of `lookup` in `comparison`.
    fn claim(&self, lookup: &mut Lookup, comparison: &mut Comparison) {
        let table = comparison.tables.len() as u32;
        comparison.tables.push(lookup.part.subject.key.clone());
        let place = |time: i128, is_found| Place {
            table,
            minute: minute_of(time),
            checksum: RowCount::of(time).checksum as u32,
            is_found,
            has_twin: false,
        };
        if !lookup.part.is_second_spelling {
            for (record, time) in lookup.part.times.iter() {
                comparison.places[*record] = Some(place(*time, false));
            }
        }
        let is_found =
            |record: usize| comparison.places[record].is_some_and(|place| place.is_found);
        let matches = lookup.claim(is_found);
        // In 1970, the rows of every day lie together. If only some records match, those may be
        // another day's.
        comparison.is_uncertain |= lookup.part.is_second_spelling
            && matches.iter().any(|record| record.is_found)
            && matches.iter().any(|record| !record.is_found);
        self.note(|evidence| note_surplus(&lookup.part, &matches, evidence));
        for found in matches.into_iter().filter(|record| record.is_found) {
            comparison.places[found.record] = Some(Place {
                has_twin: found.has_twin,
                ..place(found.image.time, true)
            });
            comparison
                .incomplete
                .extend(found.loss.map(|why| Rejection {
                    record: found.record,
                    reason: format!("it is stored only in part: {why}").into(),
                }));
        }
    }
}

#[async_trait]
impl Comparer for TableComparer {
    fn knows_every_table(&self) -> bool {
        !self.catalog.fixed().is_empty()
    }

    fn reset(&self, credited: Counts) {
        *self.run() = Run {
            credited: Arc::new(credited),
            tables: HashMap::new(),
        };
    }

    async fn count(&self, table: &Arc<str>, minutes: &[Minute]) -> Result<Counts, ExportError> {
        let Some(subject) = self.catalog.find(table).await? else {
            return Ok(Counts::new());
        };
        // What this run knows may be from before its last inserts.
        let fresh = Minutes::default();
        let counts = fresh.count(&subject, minutes, self.terms.timeout).await;
        let counts = counts.map_err(|error| subject.failure(error))?.into_iter();
        Ok(counts
            .map(|(minute, count)| ((table.clone(), minute), count))
            .collect())
    }

    async fn compare(&self, payload: &Payload, is_resent: bool) -> Result<Comparison, ExportError> {
        let sorted = self.catalog.sort(payload, &self.terms.cpu).await?;
        let mut lookups = Vec::new();
        for part in sorted.parts {
            lookups.push(self.look_up(part, is_resent).await?);
        }
        // Nothing can fail from here on, so no record is matched twice by a second try.
        let mut comparison = Comparison::default();
        comparison.places = vec![None; payload.records()];
        comparison.has_unreadable = sorted.unreadable > 0;
        for lookup in &mut lookups {
            self.claim(lookup, &mut comparison);
        }
        self.note(|evidence| note_records(&lookups, &comparison, sorted.unreadable, evidence));
        Ok(comparison)
    }

    async fn count_range(&self, minutes: RangeInclusive<Minute>) -> Result<(), ExportError> {
        let spans = [freshet_model::times_of(minutes)];
        for subject in self.catalog.fixed() {
            let counting = freshet_runtime::timed(self.terms.timeout, subject.reader.count(&spans));
            let counts = counting.await.map_err(|error| subject.failure(error))?;
            self.note_rows(
                &subject,
                counts
                    .into_iter()
                    .map(|(minute, count)| (minute, count.rows)),
            );
        }
        Ok(())
    }
}

fn note_surplus(part: &Part, matches: &[Match], evidence: &mut Evidence) {
    for equal in matches.chunk_by(|record, next| record.image.hash == next.image.hash) {
        let last = &equal[equal.len() - 1];
        let time = last.image.time;
        evidence.set_surplus(last.image.hash, minute_of(time), last.surplus, || {
            example(part, last.record, time)
        });
    }
}

fn note_records(
    lookups: &[Lookup],
    comparison: &Comparison,
    unreadable: usize,
    evidence: &mut Evidence,
) {
    let parts = lookups.iter().map(|lookup| &lookup.part);
    for part in parts.filter(|part| !part.is_second_spelling) {
        for &(record, time) in part.times.iter() {
            match comparison.places[record] {
                Some(place) if place.is_found => evidence.add_stored(place.minute),
                _ => evidence.add_missing(Some(minute_of(time)), || example(part, record, time)),
            }
        }
    }
    evidence.add_unchecked(unreadable);
    evidence.add_stored_in_part(&comparison.incomplete);
    let without_row = comparison.places.iter().filter(|place| place.is_none());
    for _ in without_row.skip(unreadable) {
        evidence.add_missing(None, || "a record that does not fit its table".to_owned());
    }
}
