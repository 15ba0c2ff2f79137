//! Passes over the range, and when they stop.

use serde_json::json;

use crate::support::fixtures::{each_once, key, log_objects, logs};
use crate::support::job::Job;
use crate::support::mock_s3::{Fault, MockS3, Op};
use crate::support::process::Running;

fn polling(s3: &MockS3, max_empty_polls: Option<u32>) -> Job {
    let mut job = Job::replay(s3);
    job.receiver(json!({"poll_interval": "1s", "max_empty_polls": max_empty_polls}));
    job
}

/// Every pass lists the hour of the objects once.
fn passes(s3: &MockS3) -> usize {
    s3.count(Op::List, "hour=13")
}

#[test]
fn it_stops_after_the_set_number_of_empty_polls() {
    for (max_empty_polls, expected) in [(Some(0), 1), (Some(1), 2), (None, 4)] {
        let s3 = MockS3::holding(log_objects(3, 1));
        let job = polling(&s3, max_empty_polls);
        job.run()
            .exits(0)
            .prints("read 3 objects")
            .never_says("already done");
        assert_eq!(
            passes(&s3),
            expected,
            "max_empty_polls: {max_empty_polls:?}"
        );
        assert_eq!(job.seqs(), each_once(0..3));
    }
}

#[test]
fn without_storage_later_polls_repeat_nothing() {
    let s3 = MockS3::holding(log_objects(3, 1));
    let mut job = polling(&s3, Some(1));
    job.receiver(json!({"storage": null})).run().exits(0);
    assert_eq!(job.seqs(), each_once(0..3));
}

#[test]
fn while_it_waits_it_says_for_what_and_how_long() {
    let s3 = MockS3::holding(log_objects(1, 1));
    let mut job = polling(&s3, None);
    let mut run = job.receiver(json!({"poll_interval": "47m"})).start();
    run.wait_until("it announces the wait", |output| {
        output.stderr.contains("47m")
    });
    run.output().says("max_empty_polls");
    assert_eq!(job.seqs(), [0]);
}

#[test]
fn a_late_object_in_an_old_partition_is_picked_up() {
    let s3 = MockS3::holding(log_objects(5, 1));
    // Holding the first pass back makes sure that a later one is still to come.
    s3.inject(Op::Get, "minute=04", Fault::Stall);
    let job = polling(&s3, Some(1));
    let mut run = job.start();
    run.wait_until("the first listing is over", |_| {
        s3.count(Op::Get, "minute=04") > 0
    });
    s3.put(&key("13:00", "logs_0.json"), logs([5]));
    s3.heal();
    run.wait().exits(0).prints("read 6 objects");
    assert_eq!(job.seqs(), each_once(0..6));
    assert_eq!(
        passes(&s3),
        3,
        "finding it begins the count of empty polls again"
    );
}

/// Starts a replay that one empty poll would end. Its listings meet `fault` after the first pass,
/// which misses one object.
fn failing_after_the_first_pass(fault: Fault) -> (MockS3, Job, Running) {
    let s3 = MockS3::holding(log_objects(2, 1));
    s3.inject_times(1, Op::Get, "minute=01", Fault::Stall);
    let job = polling(&s3, Some(1));
    let mut run = job.start();
    run.wait_until("the first listing is over", |_| {
        s3.count(Op::Get, "minute=01") > 0
    });
    s3.put(&key("13:00", "logs_0.json"), logs([2]));
    s3.inject(Op::List, "", fault);
    s3.release();
    (s3, job, run)
}

#[test]
fn a_listing_lost_to_an_outage_is_not_an_empty_poll() {
    let (s3, job, mut run) = failing_after_the_first_pass(Fault::Error(503, "SlowDown"));
    run.wait_until("a poll has failed", |output| output.contains("SlowDown"));
    s3.heal();
    run.wait().exits(0);
    assert_eq!(job.seqs(), each_once(0..3));
}

#[test]
fn a_refused_listing_is_not_an_empty_poll() {
    let (_s3, _job, run) = failing_after_the_first_pass(Fault::DENIED);
    run.wait().exits(3).prints("AccessDenied");
}

#[test]
fn a_listing_that_fails_half_way_is_not_success() {
    let s3 = MockS3::holding(log_objects(70, 1));
    s3.inject(Op::List, "hour=14", Fault::DENIED);
    let job = Job::replay(&s3);
    job.run().exits(3).says("AccessDenied");

    s3.heal();
    job.run().exits(0);
    assert_eq!(job.seqs(), each_once(0..70));
}

#[test]
fn a_bad_object_counts_as_new_only_once() {
    let s3 = MockS3::holding([(key("13:00", "logs_1.json"), "{")]);
    let output = polling(&s3, Some(2)).run();
    assert_eq!(
        output.exits(3).stdout.matches("logs_1.json").count(),
        1,
        "{output}"
    );
    assert_eq!(passes(&s3), 3);
}
