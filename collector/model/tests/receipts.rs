//! Whatever is done to batches, each source hears the worst that befell its own records, and only
//! at the end.

use std::collections::BTreeSet;

use freshet_model::otlp::{LogRecord, ResourceLogs, ScopeLogs};
use freshet_model::{Batch, Budget, Data, Outcome, Receipt};
use futures::FutureExt;
use proptest::prelude::*;

#[derive(Debug, Clone, Copy)]
enum Step {
    Merge,
    Split(usize),
    FanOut,
    DropRecordsOnPurpose,
    Settle(Outcome),
    LetGo,
}

fn step() -> impl Strategy<Value = Step> {
    use Step::{DropRecordsOnPurpose, FanOut, LetGo, Merge, Settle, Split};
    let settle = [
        Outcome::Delivered,
        Outcome::Delivered,
        Outcome::Rejected,
        Outcome::Failed,
    ]
    .map(Settle);
    let others = [
        Merge,
        Merge,
        Split(1),
        Split(3),
        FanOut,
        FanOut,
        DropRecordsOnPurpose,
        LetGo,
    ];
    prop::sample::select([&settle[..], &others[..]].concat())
}

fn logs(records: usize) -> Data {
    let scope = ScopeLogs {
        log_records: vec![LogRecord::default(); records],
        ..Default::default()
    };
    Data::Logs(vec![ResourceLogs {
        scope_logs: vec![scope],
        ..Default::default()
    }])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn receipts_survive_merging_splitting_fan_out_and_drops(
        sizes in prop::collection::vec(1..6usize, 1..5),
        steps in prop::collection::vec((step(), any::<prop::sample::Index>()), 0..30),
    ) {
        let budget = Budget::new(1000);
        // Beside each batch, the sources that it answers to.
        let mut batches = Vec::new();
        let mut listeners = Vec::new();
        for (source, size) in sizes.iter().enumerate() {
            let (receipt, settlement) = Receipt::new();
            batches.push((Batch::new(logs(*size), budget.overdraw(size * 10), receipt), BTreeSet::from([source])));
            listeners.push(settlement.wait().boxed().shared());
        }
        let mut expected = vec![(Outcome::Delivered, false); sizes.len()];

        for (step, which) in steps {
            if batches.is_empty() {
                break;
            }
            let (mut batch, mut sources) = batches.swap_remove(which.index(batches.len()));
            let mut befall = |outcome: Outcome, dropped: bool| sources.iter().for_each(|source| {
                expected[*source] = (expected[*source].0.max(outcome), expected[*source].1 | dropped);
            });
            match step {
                Step::Merge => {
                    if let Some((other, theirs)) = batches.pop() {
                        batch.merge(other);
                        sources.extend(theirs);
                    }
                    batches.push((batch, sources));
                }
                Step::Split(size) => batches.extend(batch.split(size).into_iter().map(|piece| (piece, sources.clone()))),
                Step::FanOut => batches.extend([(batch.fork(), sources.clone()), (batch, sources)]),
                Step::DropRecordsOnPurpose => {
                    befall(Outcome::Delivered, true);
                    batch.receipt().note_dropped();
                    batches.push((batch, sources));
                }
                Step::Settle(outcome) => {
                    befall(outcome, false);
                    let receipt = batch.into_parts().1;
                    match outcome {
                        Outcome::Delivered => receipt.delivered(),
                        Outcome::Rejected => receipt.rejected("bad"),
                        Outcome::Failed => receipt.failed("down"),
                    }
                }
                Step::LetGo => {
                    befall(Outcome::Failed, false);
                    drop(batch);
                }
            }
            for (source, listener) in listeners.iter().enumerate() {
                let is_open = batches.iter().any(|(_, sources)| sources.contains(&source));
                prop_assert_eq!(listener.clone().now_or_never().is_none(), is_open);
            }
        }

        batches.into_iter().for_each(|(batch, _)| batch.delivered());
        let heard = listeners.into_iter().filter_map(FutureExt::now_or_never).map(|heard| (heard.outcome, heard.dropped));
        prop_assert_eq!(heard.collect::<Vec<_>>(), expected);
        prop_assert_eq!(budget.used(), 0);
    }
}
