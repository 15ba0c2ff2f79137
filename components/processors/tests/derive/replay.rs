//! Reordering, snapshots and tokens.

use fastrand::Rng;
use freshet_model::{JobId, Origin, Outcome, Token};
use freshet_runtime::Flush;
use futures::FutureExt;

use super::*;

const SETTINGS: &str = "key1: n, identity: [host], reorder_window: 1m";

fn origin(number: usize) -> Origin {
    Origin::new(JobId::nil(), number as u64, Token::default())
}

fn unit(number: usize, records: &[LogRecord]) -> Batch {
    live(logs(records.to_vec())).with_origin(origin(number))
}

fn sample(seconds: i32) -> LogRecord {
    record(seconds, &[("n", int(seconds.into()))])
}

fn flush(processor: &mut dyn Processor, reason: Flush) -> Vec<Batch> {
    let mut out = Vec::new();
    processor.flush(reason, &mut out);
    out
}

fn resumed(settings: &str, from: &mut dyn Processor) -> Box<dyn Processor> {
    let mut processor = build(settings);
    processor
        .state()
        .unwrap()
        .restore(&from.state().unwrap().snapshot())
        .unwrap();
    processor
}

/// Ten minutes of three hosts, whose values are of every kind that a baseline can hold.
fn stream(rng: &mut Rng) -> Vec<LogRecord> {
    let mut sample = |number: i32| {
        let n = [
            int(rng.i64(-999..999)),
            real(rng.f64()),
            text(&rng.u64(..).to_string()),
        ];
        record(
            number * 2,
            &[
                ("host", int((number % 3).into())),
                ("n", n[number as usize % 3].clone()),
            ],
        )
    };
    (0..300).map(&mut sample).collect()
}

fn shuffled_within_minutes(mut stream: Vec<LogRecord>, rng: &mut Rng) -> Vec<LogRecord> {
    stream.chunks_mut(30).for_each(|minute| rng.shuffle(minute));
    stream
}

/// The token and the rows of each batch that comes out. After each unit, `restart` may replace the
/// processor.
fn replay(
    settings: &str,
    units: &[&[LogRecord]],
    mut restart: impl FnMut() -> bool,
) -> Vec<(Token, Vec<LogRecord>)> {
    let mut processor = build(settings);
    let mut out = Vec::new();
    for (number, records) in units.iter().enumerate() {
        out.push(process(&mut *processor, unit(number, records)));
        if restart() {
            out.extend(flush(&mut *processor, Flush::Pressure));
            processor = resumed(settings, &mut *processor);
        }
    }
    out.extend(flush(&mut *processor, Flush::EndOfInput));
    out.iter()
        .map(|batch| (batch.origin().unwrap().token(), records(batch)))
        .collect()
}

#[test]
fn a_shuffled_replay_gives_the_rates_of_the_ordered_stream() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let settings = format!(
            "{SETTINGS}, arithmetic: {}",
            ["exact", "fluentd"][seed as usize % 2]
        );
        let ordered = stream(&mut rng);
        let shuffled = shuffled_within_minutes(ordered.clone(), &mut rng);
        let units = Vec::from_iter(shuffled.chunks(rng.usize(1..70)));
        let mut rows = Vec::from_iter(
            replay(&settings, &units, || false)
                .into_iter()
                .flat_map(|(_, rows)| rows),
        );
        rows.sort_by_key(|row| row.time_unix_nano);
        assert_eq!(
            column(&rows, "n").iter().flatten().count(),
            297,
            "seed {seed}"
        );
        assert_eq!(rows, run(&settings, ordered), "seed {seed}");
    }
}

#[test]
fn restarts_change_neither_rows_nor_tokens() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let limits = [
            "",
            ", max_series: 2",
            ", max_held_records: 7",
            ", expire_after: 6s",
        ][seed as usize % 4];
        let settings = format!("{SETTINGS}{limits}");
        let ordered = stream(&mut rng);
        let shuffled = shuffled_within_minutes(ordered, &mut rng);
        let units = Vec::from_iter(shuffled.chunks(rng.usize(1..40)));
        assert_eq!(
            replay(&settings, &units, || rng.bool()),
            replay(&settings, &units, || false),
            "seed {seed}"
        );
    }
}

#[test]
fn a_unit_settles_while_its_records_are_held() {
    let (receipt, settlement) = Receipt::new();
    let batch = Batch::new(logs(vec![sample(0)]), Budget::new(1).overdraw(0), receipt)
        .with_origin(origin(7));
    let mut processor = build(SETTINGS);
    let (payload, receipt, kept) = process(&mut *processor, batch).into_parts();
    assert_eq!((payload.records(), kept), (0, Some(origin(7))));
    receipt.delivered();
    assert_eq!(
        settlement.wait().now_or_never().unwrap().outcome,
        Outcome::Delivered
    );
    assert_eq!(
        flush(&mut *processor, Flush::EndOfInput)[0]
            .data()
            .records(),
        1
    );
    assert!(flush(&mut *processor, Flush::EndOfInput).is_empty());
}

#[test]
fn the_closing_batch_has_a_token_of_its_own_rows_and_may_have_been_sent_before() {
    let mut processor = build(SETTINGS);
    process(&mut *processor, unit(0, &[sample(0), sample(1)]));
    let mut same = resumed(SETTINGS, &mut *processor);
    let mut changed = resumed(&format!("{SETTINGS}, max: 0.5"), &mut *processor);
    let [first, same, changed] = [&mut processor, &mut same, &mut changed].map(|processor| {
        flush(&mut **processor, Flush::EndOfInput)[0]
            .origin()
            .unwrap()
            .clone()
    });
    assert_eq!(
        (first.token(), first.resent, same.resent),
        (same.token(), false, true)
    );
    assert!(first.token() != changed.token() && first.token() != origin(0).token());
}

#[test]
fn a_sample_later_than_the_window_leaves_the_baseline_alone() {
    let late = record(5, &[("n", int(9999))]);
    let units: [&[LogRecord]; 4] = [
        &[sample(0), sample(10)],
        &[sample(100)],
        &[late],
        &[sample(110)],
    ];
    for settings in [
        SETTINGS.to_owned(),
        format!("{SETTINGS}, arithmetic: fluentd"),
    ] {
        let rows = Vec::from_iter(
            replay(&settings, &units, || false)
                .into_iter()
                .flat_map(|(_, rows)| rows),
        );
        let (without_field, others): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|row| row.attributes.is_empty());
        assert_eq!(without_field, [record(5, &[])]);
        assert_eq!(others, run(&settings, [0, 10, 100, 110].map(sample)));
    }
}

#[test]
fn one_wrong_clock_does_not_close_the_window() {
    let mut processor = build(SETTINGS);
    let out = process(
        &mut *processor,
        unit(0, &[sample(30), sample(900_000_000), sample(20)]),
    );
    assert_eq!(out.data().records(), 0);
}

#[test]
fn beyond_the_cap_the_oldest_records_go_on_and_others_never_wait() {
    let mut processor = build(&format!("{SETTINGS}, max_held_records: 2"));
    let input = [sample(3), sample(0), sample(2), sample(1), record(4, &[])];
    let expected = [
        record(0, &[("n", NULL)]),
        record(1, &[("n", real(1.0))]),
        record(4, &[]),
    ];
    assert_eq!(
        records(&process(&mut *processor, unit(0, &input))),
        expected
    );
}

#[test]
fn a_damaged_or_newer_snapshot_is_refused() {
    let mut processor = build(SETTINGS);
    process(&mut *processor, unit(0, &[0, 100, 101].map(sample)));
    let mut snapshot = processor.state().unwrap().snapshot();
    let state = processor.state().unwrap();
    for length in 0..snapshot.len() {
        assert!(
            state
                .restore(&snapshot[..length])
                .unwrap_err()
                .to_string()
                .contains("damaged"),
            "{length}"
        );
    }
    snapshot[0] = 3;
    assert!(
        state
            .restore(&snapshot)
            .unwrap_err()
            .to_string()
            .contains("format 3, not 2")
    );
}
