//! `by_record_time`: what a run takes, and what it leaves for later ones.

use serde_json::{Value, json};

use crate::support::clickhouse::Database;
use crate::support::fixtures::{DAY, NANOS, each_once, key, log_record, log_request};
use crate::support::job::Job;
use crate::support::mock_s3::{MockS3, Op};
use crate::support::one_line::OneLine;
use crate::support::project_path;
use crate::support::tap::Mishap;

fn record_at(seq: u64, minute: u64) -> Value {
    let mut record = log_record(seq, "");
    record["timeUnixNano"] = (NANOS + minute * 60_000_000_000 + seq).to_string().into();
    record
}

fn clock(minute: u64) -> String {
    format!("{}:{:02}", 13 + minute / 60, minute % 60)
}

/// An object for each of 30 minutes, whose records are up to nine minutes old and in no order. Also
/// each one's minute.
fn late_uploads(random: &mut fastrand::Rng) -> (MockS3, Vec<u64>) {
    let minutes: Vec<_> = (0..600u64)
        .map(|seq| (seq / 20).saturating_sub(random.u64(..10)))
        .collect();
    let object = |upload: u64| {
        log_request(
            (upload * 20..upload * 20 + 20).map(|seq| record_at(seq, minutes[seq as usize])),
        )
    };
    (
        MockS3::holding((0..30).map(|upload| (key(&clock(upload), "logs_1.json"), object(upload)))),
        minutes,
    )
}

#[test]
fn overlapping_ranges_in_any_order_store_each_of_their_records_once() {
    let mut random = fastrand::Rng::with_seed(1);
    let (s3, minutes) = late_uploads(&mut random);
    let mut job = Job::replay(&s3);
    let mut asked = Vec::new();
    for _ in 0..6 {
        let from = random.u64(..26);
        let to = from + random.u64(..5);
        asked.push(from..=to);
        job.range(&clock(from), &clock(to))
            .receiver(json!({"by_record_time": true, "unit_records": random.usize(3..40)}));
        job.run().exits(0);
        let expected = (0..600).filter(|seq| {
            asked
                .iter()
                .any(|range| range.contains(&minutes[*seq as usize]))
        });
        assert_eq!(job.seqs(), Vec::from_iter(expected), "{asked:?}");
    }
    let downloads = s3.count(Op::Get, "");
    job.run()
        .exits(0)
        .prints("read 0 objects")
        .never_says("NOT IN THIS DESTINATION");
    assert_eq!(s3.count(Op::Get, ""), downloads);

    job.range("13:00", "14:00")
        .receiver(json!({"by_record_time": null, "delete_on_read": true}));
    job.run().exits(0);
    assert_eq!((job.seqs(), s3.keys().len()), (each_once(0..600), 0));
}

#[test]
fn a_pending_unit_is_resent_as_it_was_under_another_range() {
    let (s3, minutes) = late_uploads(&mut fastrand::Rng::with_seed(2));
    let database = Database::new();
    let (tap, exporter) = database.behind_tap();
    let mut job = Job::replay(&s3);
    job.exporter("clickhouse", exporter)
        .tune_exporter(json!({"retry_on_failure": {"enabled": false}}));
    job.range("13:10", "13:14")
        .receiver(json!({"by_record_time": true}));
    tap.set(|request| request.is_insert().then_some(Mishap::LoseAnswer));
    job.run().exits(3);
    assert!(!database.seqs().is_empty());

    tap.heal();
    job.range("13:12", "13:20").run().exits(0);
    assert_eq!(
        database.seqs(),
        Vec::from_iter((0..600).filter(|seq| (10..=20).contains(&minutes[*seq as usize])))
    );
}

#[test]
fn the_allowance_bounds_the_search_and_a_record_without_a_time_is_kept() {
    let mut untimed = log_record(3, "");
    untimed["timeUnixNano"] = "0".into();
    let s3 = MockS3::holding([
        (
            key("13:00", "logs_1.json"),
            log_request([record_at(0, 0), record_at(9, 5), untimed]),
        ),
        (key("13:50", "logs_1.json"), log_request([record_at(1, 0)])),
        (key("15:30", "logs_1.json"), log_request([record_at(2, 0)])),
    ]);
    let line = OneLine::over(&s3);
    let end = format!("{DAY} 13:00");
    line.rehydrate(&["--to", &end, "--by-record-time"])
        .exits(0)
        .prints("1 record left out");
    assert_eq!(line.job.seqs(), [0, 1, 3]);
    line.rehydrate(&["--to", &end, "--by-record-time", "--upload-allowance", "3h"])
        .exits(0);
    assert_eq!(line.job.seqs(), [0, 1, 2, 3]);
}

#[test]
fn every_signal_has_a_time_of_its_own() {
    let line = OneLine::over(&*project_path("testdata/archive"));
    let run = |day| {
        line.rehydrate(&[
            "--into",
            "-",
            "--by-record-time",
            "--upload-allowance",
            "48h",
            "--from",
            day,
            "--to",
            day,
        ])
    };
    run(DAY)
        .exits(0)
        .says("8 log records, 6 metric points, 5 spans");
    run("2024-02-29")
        .exits(0)
        .says("0 log records, 0 metric points, 0 spans")
        .says("19 records left out");
}
