//! The rates of live samples that are not delivered yet, so that a batch that its sender repeats
//! gets the same ones.

use std::collections::{HashMap, VecDeque};

use freshet_model::{Batch, Outcome, PendingSettlement, Receipt};

use super::arithmetic::Number;
use super::identity::SeriesId;
use super::sample::{Reading, Sample, Verdict};

const FEW_BATCHES: usize = 64;

type Key = (SeriesId, u64);

#[derive(Default)]
pub(super) struct Recall {
    verdicts: HashMap<Key, (Number, Verdict)>,
    under_way: Vec<(PendingSettlement, Vec<Key>)>,
    next_look: usize,
    /// Oldest first. These may come again at any time, or never.
    failed: VecDeque<Key>,
    /// Those of the batch in hand, which must not answer for repeats within it.
    fresh: Vec<(Key, (Number, Verdict))>,
}

impl Recall {
    /// Forgets what has been delivered, and all but the latest `most` of what has failed.
    pub fn tidy(&mut self, most: usize) {
        // Looking at every batch is put off until there are twice as many, so that the time stays
        // linear.
        if (FEW_BATCHES..self.next_look).contains(&self.under_way.len()) {
            return;
        }
        let mut forgotten = Vec::new();
        self.under_way
            .retain_mut(|(pending, keys)| match pending.poll_outcome() {
                None => true,
                Some(Outcome::Failed) => {
                    self.failed.extend(keys.drain(..));
                    false
                }
                Some(_) => {
                    forgotten.append(keys);
                    false
                }
            });
        self.next_look = 2 * self.under_way.len();
        forgotten.extend(self.failed.drain(..self.failed.len().saturating_sub(most)));
        forgotten
            .iter()
            .for_each(|key| _ = self.verdicts.remove(key));
    }

    /// What `sample` became before, or else what `judge` makes of it.
    pub fn verdict(&mut self, sample: &Sample, judge: impl FnOnce() -> Verdict) -> Verdict {
        let Reading::Number(value) = sample.reading else {
            return judge();
        };
        let key = (sample.series, sample.time);
        let verdict = match self.verdicts.get(&key) {
            Some((earlier, verdict)) if *earlier == value => *verdict,
            Some(_) => return judge(),
            None => judge(),
        };
        if !verdict.is_stale() {
            self.fresh.push((key, (value, verdict)));
        }
        verdict
    }

    /// Remembers the verdicts given since the last call until `batch` is delivered.
    pub fn watch(&mut self, batch: &mut Batch) {
        let (receipt, pending) = Receipt::new();
        batch.also_report_to(receipt);
        self.under_way
            .push((pending, self.fresh.iter().map(|(key, _)| *key).collect()));
        // Of a sample that is repeated within the batch, the first counts.
        self.verdicts.extend(self.fresh.drain(..).rev());
    }
}
