//! Sending rows on, and acting on what becomes of them.

use std::ops::Range;
use std::sync::Arc;

use freshet_model::{Batch, Data, Outcome, Payload, Receipt, Settlement};
use freshet_runtime::{Intake, JournalEntry, Outlet};

use super::batcher::Batcher;
use super::error_log::{ErrorLog, Unstored};
use super::tables::Pile;

/// For `sync`: the rows go alone, and their sender hears of a failure in place of the error log.
pub(super) async fn insert_now(mut pile: Pile, outlet: &Outlet) -> Result<(), String> {
    pile.reserve_overhead();
    let count = pile.rows.len();
    let (receipt, pending) = Receipt::new();
    outlet
        .send(Batch::new(
            Data::Rows(vec![pile.rows]),
            pile.memory,
            receipt,
        ))
        .await;
    verdict(&unstored(pending.wait().await, count), &(0..count))
}

/// What sees gathered rows to their end.
#[derive(Clone)]
pub(super) struct Follower {
    pub intake: Intake,
    pub batcher: Arc<Batcher>,
    pub error_log: Arc<ErrorLog>,
}

impl Follower {
    /// The batch for `pile`, and the work of seeing each of its rows stored or logged.
    pub fn follow(self, pile: Pile, outlet: &Outlet) -> (Batch, impl Future<Output = ()> + use<>) {
        let Pile {
            rows,
            memory,
            waiting,
            entries,
            running,
        } = pile;
        let entries: Arc<[JournalEntry]> = entries.into();
        let count = rows.len();
        let (batch, pending) =
            self.intake
                .batch_of(outlet, &entries, Data::Rows(vec![rows]), memory);
        let payload = batch.payload();
        let following = async move {
            let unstored = unstored(pending.wait().await, count);
            drop(running);
            self.batcher.wake();
            for (rows, answer) in waiting {
                // The client may have hung up.
                let _ = answer.send(verdict(&unstored, &rows));
            }
            log_unkept(&self.error_log, payload, unstored).await;
            self.intake.release(&entries);
        };
        (batch, following)
    }
}

/// Puts the rows that are in no dead letters into the error log.
pub(super) async fn log_unkept(error_log: &ErrorLog, rows: Payload, mut unstored: Vec<Unstored>) {
    unstored.retain(|unstored| !unstored.kept);
    if !unstored.is_empty() {
        error_log.keep(rows, unstored).await;
    }
}

/// What is missing from where, of a batch of `count` rows.
pub(super) fn unstored(settlement: Settlement, count: usize) -> Vec<Unstored> {
    let open_faults = settlement.faults.iter().filter(|fault| !fault.kept);
    let explained = open_faults
        .map(|fault| fault.outcome)
        .max()
        .unwrap_or(Outcome::Delivered);
    let mut all = Vec::new();
    for mut fault in settlement.faults {
        fault.records.sort_by_key(|(number, _)| *number);
        all.push(Unstored {
            exporter: Some(fault.exporter),
            records: fault.records,
            kept: fault.kept,
        });
    }
    // No exporter owns up to the outcome, so the batch was let go on its way and any of them may
    // lack it.
    if settlement.outcome > explained {
        let reason = Arc::<str>::from(settlement.reason);
        let records = (0..count).map(|number| (number, reason.clone())).collect();
        all.push(Unstored {
            exporter: None,
            records,
            kept: false,
        });
    }
    all
}

/// What to tell the sender of `rows`: for each exporter that lacks some, the first reason.
fn verdict(unstored: &[Unstored], rows: &Range<usize>) -> Result<(), String> {
    let complaint = |Unstored {
                         exporter, records, ..
                     }: &Unstored| {
        let [start, end] =
            [rows.start, rows.end].map(|row| records.partition_point(|(number, _)| *number < row));
        let (first, reason) = records[start..end].first()?;
        let exporter = exporter
            .as_ref()
            .map(|id| format!("{id}: "))
            .unwrap_or_default();
        Some(match end - start {
            missing if missing == rows.len() => format!("{exporter}{reason}"),
            missing => {
                let sent = rows.len();
                let first = first - rows.start;
                format!("{exporter}{reason} (rows[{first}]; {missing} of {sent} rows not stored)")
            }
        })
    };
    let complaints = Vec::from_iter(unstored.iter().filter_map(complaint));
    if complaints.is_empty() {
        Ok(())
    } else {
        Err(complaints.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use freshet_model::Fault;

    use super::*;

    fn settlement(outcome: Outcome, faults: Vec<Fault>) -> Settlement {
        let mut settlement = Settlement::default();
        settlement.outcome = outcome;
        settlement.reason = "let go".to_owned();
        settlement.faults = faults;
        settlement
    }

    fn rejected(exporter: &str, numbers: &[usize]) -> Fault {
        let records = numbers
            .iter()
            .map(|number| (*number, format!("bad {number}").into()));
        Fault::new(exporter.to_owned(), Outcome::Rejected, records.collect())
    }

    #[test]
    fn each_request_hears_only_of_its_own_rows() {
        let unstored = unstored(
            settlement(
                Outcome::Rejected,
                vec![rejected("a", &[5, 4, 0]), rejected("b", &[0])],
            ),
            9,
        );
        assert_eq!(
            verdict(&unstored, &(0..1)).unwrap_err(),
            "a: bad 0, b: bad 0"
        );
        assert_eq!(verdict(&unstored, &(1..3)), Ok(()));
        assert_eq!(
            verdict(&unstored, &(3..6)).unwrap_err(),
            "a: bad 4 (rows[1]; 2 of 3 rows not stored)"
        );
        assert_eq!(verdict(&unstored, &(6..9)), Ok(()));
    }

    #[test]
    fn a_dead_letter_is_not_a_stored_row() {
        let mut fault = rejected("a", &[0]);
        fault.kept = true;
        let unstored = unstored(settlement(Outcome::Delivered, vec![fault]), 1);
        assert_eq!(verdict(&unstored, &(0..1)).unwrap_err(), "a: bad 0");
    }

    #[test]
    fn a_failure_that_no_exporter_explains_covers_every_row() {
        let unstored = unstored(settlement(Outcome::Failed, vec![rejected("a", &[1])]), 3);
        let counts = Vec::from_iter(
            unstored
                .iter()
                .map(|each| (each.exporter.as_deref(), each.records.len())),
        );
        assert_eq!(counts, [(Some("a"), 1), (None, 3)]);
    }
}
