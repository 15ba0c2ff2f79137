//! Sending only those records of a replayed batch that its tables lack.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_model::{Credit, Origin, Payload, RowCount, TableMinute, Token};

use super::Shared;
use crate::{Comparison, ExportError, Place, Report};

/// A batch that has been compared with its tables.
pub(super) struct Sifted {
    comparison: Comparison,
    /// The numbers of the records that were not found.
    missing: Vec<usize>,
}

impl Sifted {
    pub fn new(comparison: Comparison) -> Self {
        let places = comparison.places.iter().enumerate();
        let missing = places
            .filter(|(_, place)| !place.is_some_and(|place| place.is_found))
            .map(|(record, _)| record)
            .collect();
        Self {
            comparison,
            missing,
        }
    }

    pub fn missing(&self) -> usize {
        self.missing.len()
    }

    fn found(&self) -> usize {
        self.comparison.places.len() - self.missing.len()
    }

    /// The records to send, and their origin.
    pub async fn remainder(
        &self,
        payload: Payload,
        mut origin: Origin,
        shared: &Shared,
    ) -> Result<(Payload, Origin), ExportError> {
        origin.is_compared = !self.comparison.has_unreadable;
        if self.found() == 0 {
            return Ok((payload, origin));
        }
        let missing = self.missing.clone();
        let budget = shared.budget.clone();
        let selecting = shared.cpu.run(move || {
            let content = payload.into_content();
            Payload::charged(
                content.select(|record| missing.binary_search(&record).is_ok()),
                &budget,
            )
        });
        let remainder = selecting.await.map_err(ExportError::fatal)?;
        // Which records are missing depends on the table, so no earlier token names these rows.
        Ok((remainder, origin.through(Token::fresh().as_bytes())))
    }

    /// Makes the `report` on the remainder one on the whole batch.
    pub fn complete(mut self, report: &mut Report, exporter: &Arc<str>) {
        let rejected = report
            .rejected
            .iter_mut()
            .map(|rejection| &mut rejection.record);
        let lists = [
            &mut report.stored_in_part,
            &mut report.skipped,
            &mut report.unsent,
            &mut report.in_doubt,
        ];
        for record in rejected.chain(lists.into_iter().flatten()) {
            *record = self.missing[*record];
        }
        for record in report.refused_records().iter().chain(&report.skipped) {
            self.comparison.places[*record] = None;
        }
        report.found = self.found() - self.comparison.incomplete.len();
        report.unverified |= self.comparison.is_uncertain;
        report.credits = self.credits(exporter);
        for rejection in self.comparison.incomplete {
            report.stored_in_part.push(rejection.record);
            report.rejected.push(rejection);
        }
    }

    fn credits(&self, exporter: &Arc<str>) -> Vec<Credit> {
        let mut sums = BTreeMap::<_, (RowCount, u64, bool)>::new();
        let key = |place: &Option<Place>| place.map(|place| (place.table, place.minute));
        for neighbours in self
            .comparison
            .places
            .chunk_by(|place, next| key(place) == key(next))
        {
            let Some(key) = key(&neighbours[0]) else {
                continue;
            };
            let (count, found, has_twins) = sums.entry(key).or_default();
            for place in neighbours.iter().flatten() {
                count.rows += 1;
                count.checksum += u64::from(place.checksum);
                *found += u64::from(place.is_found);
                *has_twins |= place.has_twin;
            }
        }
        let credit = |((table, minute), (count, found, has_twins))| Credit {
            place: TableMinute {
                exporter: exporter.clone(),
                table: Arc::clone(&self.comparison.tables[table as usize]),
                minute,
            },
            count,
            found,
            has_twins,
        };
        sums.into_iter().map(credit).collect()
    }
}
