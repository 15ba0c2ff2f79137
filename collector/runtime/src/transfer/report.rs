//! What has become of each record of a batch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_model::Credit;

use crate::exporter::Note;
use crate::{Rejection, Stored};

/// What became of a batch at one exporter.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The records that the destination will never take.
    pub rejected: Vec<Rejection>,
    /// Those of them that have a row all the same, which lacks some of what they hold.
    pub stored_in_part: Vec<usize>,
    /// How many further records it refused without saying which, and why.
    pub refused: Option<(usize, String)>,
    /// The records that are neither stored nor rejected, because the runtime gave up.
    pub unsent: Vec<usize>,
    /// Further such records, which an unanswered attempt may have stored.
    pub in_doubt: Vec<usize>,
    /// How many records were left out on purpose.
    pub dropped: usize,
    /// Those of them whose numbers are known.
    pub(crate) skipped: Vec<usize>,
    /// How many records were not sent, since their tables hold them whole.
    pub(crate) found: usize,
    /// The batch's rows in tables that can be read back.
    pub(crate) credits: Vec<Credit>,
    /// How many records the destination may now hold twice.
    pub maybe_twice: usize,
    /// The destination said yes, and that could not be relied on.
    pub unverified: bool,
    /// The destination may merge or expire the rows.
    pub may_vanish: bool,
}

impl Report {
    /// For so many `records`, none of which was sent.
    pub(crate) fn unsent(records: usize) -> Self {
        Self {
            unsent: (0..records).collect(),
            ..Self::default()
        }
    }

    /// The rejected records that have no row at all.
    pub(crate) fn refused_records(&self) -> Vec<usize> {
        let in_part = BTreeSet::from_iter(&self.stored_in_part);
        let rejected = self.rejected.iter().map(|rejection| rejection.record);
        rejected
            .filter(|record| !in_part.contains(record))
            .collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Unsent,
    InDoubt,
    /// Stored, rejected or skipped. This never changes again.
    Settled,
}

/// A [`Report`] in the making. Every record starts as unsent, so none can be forgotten.
pub(super) struct Fates {
    fates: Vec<Fate>,
    /// The records whose rows will lack something, once they are stored.
    incomplete: BTreeMap<usize, String>,
    pub report: Report,
}

impl Fates {
    pub fn new(records: usize) -> Self {
        Self {
            fates: vec![Fate::Unsent; records],
            incomplete: BTreeMap::new(),
            report: Report::default(),
        }
    }

    pub fn note(&mut self, record: usize, note: Note) {
        match note {
            Note::Rejected(reason) => self.reject(&[record], &reason),
            Note::Incomplete(why) => _ = self.incomplete.entry(record).or_insert(why),
            Note::Skipped => {
                self.report.dropped += usize::from(self.settle(record));
                self.report.skipped.push(record);
            }
        }
    }

    pub fn reject(&mut self, records: &[usize], reason: &Arc<str>) {
        for &record in records {
            if self.settle(record) {
                self.report.rejected.push(Rejection {
                    record,
                    reason: reason.clone(),
                });
            }
        }
    }

    pub fn set_doubt(&mut self, records: &[usize], is_in_doubt: bool) {
        for &record in records {
            if self.fates[record] != Fate::Settled {
                self.fates[record] = if is_in_doubt {
                    Fate::InDoubt
                } else {
                    Fate::Unsent
                };
            }
        }
    }

    /// Settles the `records` of a piece that the destination has said yes to.
    pub fn store(&mut self, records: &[usize], stored: Stored) {
        for (row, reason) in stored.rejected {
            self.reject(records.get(row..=row).unwrap_or_default(), &reason.into());
        }
        for (row, why) in stored.incomplete {
            self.incomplete
                .extend(records.get(row).map(|record| (*record, why)));
        }
        let mut rows: usize = 0;
        for &record in records {
            if !self.settle(record) {
                continue;
            }
            rows += 1;
            if let Some(why) = self.incomplete.remove(&record) {
                let reason = format!("it is stored only in part: {why}").into();
                self.report.rejected.push(Rejection { record, reason });
                self.report.stored_in_part.push(record);
            }
        }
        if let Some((count, reason)) = stored.refused {
            self.report.refused.get_or_insert((0, reason)).0 += count;
        }
        if stored.maybe_twice {
            self.report.maybe_twice += rows.saturating_sub(stored.skipped);
        }
        self.report.dropped += stored.skipped;
        self.report.unverified |= stored.unverified;
        self.report.may_vanish |= stored.may_vanish;
    }

    /// Rejects whatever the sink has put in no piece.
    pub fn reject_forgotten(&mut self) {
        let forgotten = self.with_fate(Fate::Unsent);
        self.reject(&forgotten, &"the exporter did not encode it".into());
    }

    pub fn into_report(mut self) -> Report {
        self.report.unsent = self.with_fate(Fate::Unsent);
        self.report.in_doubt = self.with_fate(Fate::InDoubt);
        self.report
    }

    fn with_fate(&self, fate: Fate) -> Vec<usize> {
        (0..self.fates.len())
            .filter(|record| self.fates[*record] == fate)
            .collect()
    }

    /// Says whether the record was not settled before.
    fn settle(&mut self, record: usize) -> bool {
        std::mem::replace(&mut self.fates[record], Fate::Settled) != Fate::Settled
    }
}
