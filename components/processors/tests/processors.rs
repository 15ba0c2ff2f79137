//! The `batch` and `memory_limiter` processors, as the runtime drives them.
#![cfg(test)]

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use freshet_config::Settings;
use freshet_model::otlp::{LogRecord, ResourceLogs, ScopeLogs};
use freshet_model::{
    Batch, Budget, Data, JobId, Origin, Outcome, PendingSettlement, Receipt, Token,
};
use freshet_processors::{BATCH, MEMORY_LIMITER};
use freshet_runtime::{Flush, Processor, ProcessorFactory};
use futures::FutureExt;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::time::Instant;

static BUDGET: LazyLock<Budget> = LazyLock::new(|| Budget::new(1));

fn build(factory: ProcessorFactory, yaml: &str) -> Result<Box<dyn Processor>, String> {
    Settings::from_yaml(factory.name, yaml)
        .and_then(factory.build)
        .map_err(|error| error.to_string())
}

fn live(numbers: Range<u64>) -> (Batch, PendingSettlement) {
    let log_records = numbers
        .map(|number| LogRecord {
            time_unix_nano: number,
            ..LogRecord::default()
        })
        .collect();
    let scope_logs = vec![ScopeLogs {
        log_records,
        ..ScopeLogs::default()
    }];
    let data = Data::Logs(vec![ResourceLogs {
        scope_logs,
        ..ResourceLogs::default()
    }]);
    let (receipt, pending) = Receipt::new();
    (Batch::new(data, BUDGET.overdraw(1), receipt), pending)
}

fn unit(numbers: Range<u64>) -> Batch {
    live(numbers)
        .0
        .with_origin(Origin::new(JobId::nil(), 7, Token::default()))
}

fn numbers(batch: &Batch) -> Vec<u64> {
    let Data::Logs(groups) = batch.data() else {
        panic!("expected logs")
    };
    let records = groups
        .iter()
        .flat_map(|group| &group.scope_logs)
        .flat_map(|scope| &scope.log_records);
    records.map(|record| record.time_unix_nano).collect()
}

fn process(processor: &mut dyn Processor, batch: Batch) -> Vec<Batch> {
    let mut out = Vec::new();
    processor.process(batch, &mut out);
    out
}

fn contents(batches: &[Batch]) -> Vec<Vec<u64>> {
    batches.iter().map(numbers).collect()
}

fn outcome(pending: PendingSettlement) -> Option<Outcome> {
    pending
        .wait()
        .now_or_never()
        .map(|settlement| settlement.outcome)
}

#[test]
fn live_data_is_held_until_the_size_is_reached() {
    let mut batcher = build(BATCH, "{send_batch_size: 4, timeout: 1h}").unwrap();
    let before = Instant::now();
    assert!(process(&mut *batcher, live(0..2).0).is_empty());
    let due = batcher.next_tick().unwrap();
    assert!(due >= before + Duration::from_secs(3600));
    assert!(process(&mut *batcher, live(2..3).0).is_empty());
    assert_eq!(
        batcher.next_tick(),
        Some(due),
        "later data does not put off the oldest"
    );
    assert_eq!(
        contents(&process(&mut *batcher, live(3..6).0)),
        [[0, 1, 2, 3, 4, 5]]
    );
    assert_eq!(batcher.next_tick(), None);
}

#[test]
fn every_flush_sends_what_is_held() {
    for reason in [Flush::Tick, Flush::Pressure, Flush::EndOfInput] {
        let mut batcher = build(BATCH, "").unwrap();
        let mut out = process(&mut *batcher, live(0..2).0);
        assert!(out.is_empty());
        batcher.flush(reason, &mut out);
        batcher.flush(reason, &mut out);
        assert_eq!(contents(&out), [[0, 1]]);
    }
}

#[test]
fn a_zero_timeout_or_size_sends_at_once() {
    for yaml in ["timeout: 0", "send_batch_size: 0"] {
        assert_eq!(
            contents(&process(&mut *build(BATCH, yaml).unwrap(), live(0..1).0)),
            [[0]]
        );
    }
}

#[test]
fn a_failure_downstream_reaches_every_merged_source() {
    let mut batcher = build(BATCH, "send_batch_size: 2").unwrap();
    let (first, first_pending) = live(0..1);
    let (second, second_pending) = live(1..2);
    process(&mut *batcher, first);
    process(&mut *batcher, second)
        .remove(0)
        .failed("the database is down");
    assert_eq!(
        [outcome(first_pending), outcome(second_pending)],
        [Some(Outcome::Failed); 2]
    );
}

#[test]
fn a_source_does_not_wait_for_records_that_came_after_its_own() {
    let mut batcher = build(BATCH, "{send_batch_size: 4, send_batch_max_size: 4}").unwrap();
    let (first, pending) = live(0..3);
    process(&mut *batcher, first);
    process(&mut *batcher, live(3..6).0)
        .into_iter()
        .for_each(|batch| batch.delivered());
    assert_eq!(outcome(pending), Some(Outcome::Delivered));
}

#[test]
fn a_replayed_unit_is_never_held_or_merged() {
    let mut batcher = build(BATCH, "send_batch_size: 100").unwrap();
    process(&mut *batcher, live(50..52).0);
    let out = process(&mut *batcher, unit(0..3));
    assert_eq!(contents(&out), [[0, 1, 2]]);
    assert_eq!(out[0].origin(), unit(0..3).origin());
    assert!(!batcher.shapes_units());
}

#[test]
fn a_unit_is_cut_the_same_way_whatever_else_is_held() {
    let mut batcher = build(BATCH, "{send_batch_size: 2, send_batch_max_size: 2}").unwrap();
    let tokens = |out: &[Batch]| {
        out.iter()
            .map(|batch| batch.origin().unwrap().token())
            .collect::<Vec<_>>()
    };
    let alone = process(&mut *batcher, unit(0..3));
    process(&mut *batcher, live(50..51).0);
    let beside_live_data = process(&mut *batcher, unit(0..3));
    assert_eq!(contents(&beside_live_data), [vec![0, 1], vec![2]]);
    assert_eq!(tokens(&alone), tokens(&beside_live_data));
    assert_ne!(tokens(&alone)[0], tokens(&alone)[1]);
    assert!(batcher.shapes_units());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn records_leave_once_in_order_and_within_the_cap(
        sizes in prop::collection::vec(0..40_u64, 0..20),
        send_size in 0..20_usize,
        headroom in 1..10_usize,
    ) {
        let cap = send_size + headroom;
        let mut batcher = build(BATCH, &format!("{{send_batch_size: {send_size}, send_batch_max_size: {cap}}}")).unwrap();
        let mut out = Vec::new();
        let mut sources = Vec::new();
        let mut total = 0;
        for size in sizes {
            let (batch, pending) = live(total..total + size);
            batcher.process(batch, &mut out);
            sources.push(pending);
            total += size;
        }
        batcher.flush(Flush::EndOfInput, &mut out);
        prop_assert!(out.iter().all(|batch| batch.records() <= cap));
        prop_assert_eq!(contents(&out).concat(), Vec::from_iter(0..total));
        out.into_iter().for_each(|batch| batch.delivered());
        prop_assert!(sources.into_iter().all(|pending| outcome(pending) == Some(Outcome::Delivered)));
    }
}

#[test]
fn the_limiter_reports_its_limit_and_passes_data_on() {
    let yaml = "{check_interval: 1s, limit_mib: 400, spike_limit_mib: 100, limit_percentage: 1}";
    let mut limiter = build(MEMORY_LIMITER, yaml).unwrap();
    assert_eq!(limiter.memory_limit(), Some(400 << 20));
    assert_eq!(contents(&process(&mut *limiter, unit(0..2))), [[0, 1]]);
    assert!(!limiter.shapes_units());
}

#[test]
fn a_percentage_is_a_share_of_real_memory() {
    let limit = |yaml| build(MEMORY_LIMITER, yaml).unwrap().memory_limit().unwrap();
    let all = limit("limit_percentage: 100");
    assert!((64 << 20..1 << 46).contains(&all), "{all}");
    assert_eq!(limit("limit_percentage: 25"), all / 4);
}

#[test]
fn wrong_settings_are_named() {
    for (factory, yaml, expected) in [
        (
            BATCH,
            "send_batch_max_size: 10",
            "batch::send_batch_max_size: must be 0, or at least send_batch_size",
        ),
        (
            BATCH,
            "send_batch_sise: 1",
            "did you mean `send_batch_size`?",
        ),
        (
            MEMORY_LIMITER,
            "check_interval: 1s",
            "memory_limiter: set limit_mib or limit_percentage",
        ),
        (
            MEMORY_LIMITER,
            "limit_percentage: 101",
            "limit_percentage: must be at most 100",
        ),
    ] {
        let error = build(factory, yaml).err().unwrap();
        assert!(error.contains(expected), "{error}");
    }
}
