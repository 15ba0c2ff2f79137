//! `derive`, `aggregate`, `threshold` and `resourcedetection` give the right values on their
//! default settings.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::fixtures::{NANOS, key, log_request, write_file};
use crate::support::job::Job;
use crate::support::otlp::{self, Agent, JSON, request};

const SECOND: u64 = 1_000_000_000;
const RATES: &str = "SELECT LogAttributes ->> 'n' FROM otel_logs ORDER BY Timestamp";
const TOTALS: &str =
    "SELECT substr(StartTimeUnix, 12, 5) || ' ' || Value FROM otel_metrics_sum ORDER BY 1";

/// A log record with the counter `n`, so many seconds after 13:00.
fn counter(second: u64, n: u64, labels: &[(&str, &str)]) -> Value {
    let label = |(key, text): &(&str, &str)| json!({"key": key, "value": {"stringValue": text}});
    let attributes = labels
        .iter()
        .map(label)
        .chain([json!({"key": "n", "value": {"intValue": n}})]);
    json!({"timeUnixNano": NANOS + second * SECOND, "attributes": Value::from_iter(attributes)})
}

/// A request with the metric `m`, whose points are given by their second after 13:00 and their
/// value.
fn metric(kind: &str, points: impl IntoIterator<Item = (u64, u64)>) -> String {
    let point = |(second, value): (u64, u64)| json!({"timeUnixNano": NANOS + second * SECOND, "asInt": value});
    let mut data = json!({"dataPoints": Value::from_iter(points.into_iter().map(point))});
    if kind == "sum" {
        data["aggregationTemporality"] = 1.into();
    }
    json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "m", kind: data}]}]}]})
        .to_string()
}

/// A directory with each object, which is given by its minute after 13:00 and its name.
fn archive(objects: impl IntoIterator<Item = (u64, &'static str, String)>) -> TempDir {
    let directory = TempDir::new().unwrap();
    for (minute, name, contents) in objects {
        write_file(
            &directory.path().join(key(&format!("13:{minute:02}"), name)),
            contents,
        );
    }
    directory
}

fn through<'a>(job: &'a mut Job, signal: &str, processor: &str, settings: Value) -> &'a mut Job {
    job.processor(processor, settings);
    for other in ["logs", "metrics", "traces"]
        .into_iter()
        .filter(|other| *other != signal)
    {
        job.config(json!({"service": {"pipelines": {other: null}}}));
    }
    job
}

fn deriving(archive: &TempDir) -> Job {
    let mut job = Job::replay(archive.path());
    through(&mut job, "logs", "derive", json!({"keys": ["n"]}))
        .receiver(json!({"unit_records": 3}));
    job
}

fn live(signal: &str, processor: &str, settings: Value) -> Job {
    let mut job = otlp::job(json!({"sqlite": {"path": "freshet.db"}}));
    through(&mut job, signal, processor, settings);
    job
}

/// The body of the answer.
#[track_caller]
fn post(agent: &Agent, signal: &str, body: &str) -> String {
    let answer = request(
        agent.http,
        ("POST", &format!("/v1/{signal}")),
        &[JSON],
        body.as_bytes(),
    )
    .unwrap();
    assert_eq!(answer.status(), 200);
    String::from_utf8(answer.into_body()).unwrap()
}

/// Six samples a minute, which rise by 1 a second. The later three come first.
fn shuffled_minutes(minutes: u64) -> TempDir {
    let half = |start: u64| {
        log_request([0, 10, 20].map(|offset| counter(start + offset, start + offset, &[])))
    };
    archive((0..minutes).flat_map(|at| {
        [
            (at, "logs_1.json", half(at * 60 + 30)),
            (at, "logs_2.json", half(at * 60)),
        ]
    }))
}

fn without_rate(job: &Job) -> Vec<usize> {
    let rates = job.column::<Option<String>>(RATES).into_iter().enumerate();
    rates
        .filter(|(_, rate)| rate.as_deref() != Some("1"))
        .map(|(index, _)| index)
        .collect()
}

#[test]
fn derive_puts_an_archive_in_order_by_itself() {
    let archive = shuffled_minutes(20);
    let job = deriving(&archive);
    job.run().exits(0);
    assert_eq!(
        (job.column::<String>(RATES).len(), without_rate(&job)),
        (120, vec![0])
    );
}

#[test]
fn derive_is_right_on_ranges_in_any_order() {
    let archive = shuffled_minutes(40);
    let mut job = deriving(&archive);
    for (from, to) in [
        ("13:10", "13:19"),
        ("13:30", "13:39"),
        ("13:00", "13:09"),
        ("13:20", "13:29"),
    ] {
        job.range(from, to).run().exits(0);
    }
    // The sample before a run's first had not been read then, except for the last run's.
    assert_eq!(
        (job.column::<String>(RATES).len(), without_rate(&job)),
        (240, vec![0, 60, 180])
    );
}

#[test]
fn a_sample_too_late_for_a_rate_keeps_its_record_and_is_no_success() {
    let on_time = (0..20).map(|minute| {
        (
            minute,
            "logs_1.json",
            log_request([counter(minute * 60, minute * 60, &[])]),
        )
    });
    let archive =
        archive(on_time.chain([(19, "logs_2.json", log_request([counter(90, 90, &[])]))]));
    let job = deriving(&archive);
    job.run().exits(3).prints("raise reorder_window");
    assert_eq!(without_rate(&job), [0, 2]);
}

/// Three interfaces that are read at different times, in records that also differ in a field that
/// names no series.
fn interfaces() -> Vec<Value> {
    let sample = |second: u64| {
        let (name, base) = [("eth0", 0), ("eth1", 1_000_000), ("eth2", 5000)][second as usize % 3];
        counter(
            second,
            base + second,
            &[("interface", name), ("id", &second.to_string())],
        )
    };
    (0..30).map(sample).collect()
}

#[test]
fn series_that_derive_cannot_tell_apart_stop_a_replay() {
    let archive = archive([(0, "logs_1.json", log_request(interfaces()))]);
    let mut job = deriving(&archive);
    job.run().exits(3).prints(r#"set identity: ["interface"]"#);
    assert_eq!(job.column::<String>(RATES), [""; 0]);
    job.config(json!({"processors": {"derive": {"identity": ["interface"]}}}));
    job.run_with(&["--config", "config.yaml", "--restart"])
        .exits(0);
    assert_eq!(without_rate(&job), [0, 1, 2]);
}

#[test]
fn live_they_pass_without_a_rate() {
    let job = live("logs", "derive", json!({"keys": ["n"]}));
    let agent = Agent::start(&job);
    post(&agent, "logs", &log_request(interfaces()));
    agent
        .stop()
        .exits(0)
        .prints("cannot be told apart: 30")
        .prints(r#"["interface"]"#);
    assert_eq!(job.column::<String>(RATES), [""; 30]);
}

#[test]
fn a_value_that_rises_and_falls_is_no_mixture() {
    let mut random = fastrand::Rng::with_seed(1);
    let sample = |second| {
        counter(
            second,
            random.u64(..1000),
            &[("level", ["info", "warn"][random.usize(..2)])],
        )
    };
    let archive = archive([(0, "logs_1.json", log_request((0..60).map(sample)))]);
    deriving(&archive).run().exits(0);
}

#[test]
fn a_window_that_a_range_cuts_waits_for_the_rest() {
    let archive = archive((0..20).map(|minute| {
        (
            minute,
            "metrics_1.json",
            metric("sum", [(minute * 60 + 30, 10)]),
        )
    }));
    let mut job = Job::replay(archive.path());
    through(&mut job, "metrics", "aggregate", json!({"period": "5m"}));
    job.range("13:02", "13:11")
        .run()
        .exits(0)
        .prints("may lie outside what was read: 2");
    assert_eq!(job.column::<String>(TOTALS), ["13:05 50.0"]);
    job.range("13:12", "13:20").run().exits(0);
    job.range("13:00", "13:01")
        .run()
        .exits(0)
        .never_says("not stored");
    assert_eq!(
        job.column::<String>(TOTALS),
        ["13:00 50.0", "13:05 50.0", "13:10 50.0", "13:15 50.0"]
    );
}

#[test]
fn so_does_one_whose_last_points_were_uploaded_after_the_range_or_past_the_limit() {
    let archive = archive((0..11).map(|minute| {
        (
            minute + 1,
            "metrics_1.json",
            metric("sum", [(minute * 60 + 30, 10)]),
        )
    }));
    for (limit, totals) in [(100, vec!["13:00 50.0"]), (3, vec![])] {
        let mut job = Job::replay(archive.path());
        through(&mut job, "metrics", "aggregate", json!({"period": "5m"}));
        job.receiver(json!({"limit": limit, "storage": null}))
            .range("13:00", "13:09")
            .run()
            .prints("windows not stored");
        assert_eq!(job.column::<String>(TOTALS), totals);
    }
}

#[test]
fn a_live_window_outlasts_a_stop_and_a_kill_and_a_late_point_is_a_dead_letter() {
    let mut job = live("metrics", "aggregate", json!({"period": "5m"}));
    job.receiver(json!({"wait_for_delivery": true}));
    let agent = Agent::start(&job);
    post(&agent, "metrics", &metric("sum", [(10, 1)]));
    agent.stop().exits(0);
    let agent = Agent::start(&job);
    post(&agent, "metrics", &metric("sum", [(20, 10)]));
    agent.running.kill();
    let agent = Agent::start(&job);
    post(
        &agent,
        "metrics",
        &metric("sum", [(30, 100), (450, 0), (460, 0)]),
    );
    let answer = post(&agent, "metrics", &metric("sum", [(470, 0), (40, 1000)]));
    assert!(
        answer.contains(r#""rejectedDataPoints":"1""#) && answer.contains("late"),
        "{answer}"
    );
    agent
        .stop()
        .exits(0)
        .prints("kept as dead letters: 1 metric point");
    assert_eq!(job.column::<String>(TOTALS), ["13:00 111.0"]);
}

#[test]
fn it_takes_two_points_far_in_time_to_reset_a_threshold() {
    let seconds = (0..8).chain([86_400, 8, 90_000, 90_001]);
    let archive = archive([(
        0,
        "metrics_1.json",
        metric("gauge", seconds.map(|second| (second, 100))),
    )]);
    let mut job = Job::replay(archive.path());
    let settings = json!({"metrics": ["m"], "default_level": 30, "increase_scale_factor": 2, "increase_after": "5s"});
    through(&mut job, "metrics", "threshold", settings)
        .run()
        .exits(0);
    let levels = job.column::<f64>(
        "SELECT Value FROM otel_metrics_gauge WHERE MetricName = 'm.level' ORDER BY rowid",
    );
    assert_eq!(levels[7..], [60.0, 60.0, 60.0, 60.0, 30.0]);
}

#[test]
fn resourcedetection_adds_to_replayed_data_and_overrides_none() {
    let archive = archive([(0, "logs_1.json", log_request([counter(0, 0, &[])]))]);
    let mut job = Job::replay(archive.path());
    job.env("OTEL_RESOURCE_ATTRIBUTES", "service.name=here,restored=yes");
    through(
        &mut job,
        "logs",
        "resourcedetection",
        json!({"detectors": ["env"]}),
    )
    .run()
    .exits(0);
    let resource =
        "SELECT ServiceName || ' ' || (ResourceAttributes ->> 'restored') FROM otel_logs";
    assert_eq!(job.column::<String>(resource), ["test yes"]);
}

#[test]
fn derive_works_out_no_rate_across_minutes_that_it_has_not_read() {
    let minutes = shuffled_minutes(4);
    let mut job = deriving(&minutes);
    job.range("13:00", "13:00").run().exits(0);
    job.range("13:03", "13:03").run().exits(0);
    assert_eq!(without_rate(&job), [0, 6]);
    job.range("13:00", "13:03")
        .run()
        .exits(0)
        .prints("an earlier run began at 2024-03-01T13:03:00Z");
}

#[test]
fn a_delta_at_the_very_end_of_a_window_is_waited_for() {
    let deltas = archive((0..7).map(|at| (at, "metrics_1.json", metric("sum", [(at * 60, 1)]))));
    let mut job = Job::replay(deltas.path());
    through(&mut job, "metrics", "aggregate", json!({"period": "2m"}))
        .receiver(json!({"by_record_time": true}));
    job.range("13:00", "13:03").run().exits(0);
    assert_eq!(job.column::<String>(TOTALS), ["13:00 2.0"]);
    job.range("13:00", "13:04").run().exits(0);
    assert_eq!(job.column::<String>(TOTALS), ["13:00 2.0", "13:02 2.0"]);
}

#[test]
fn levels_for_an_earlier_range_after_a_later_one_are_no_success() {
    let gauges = archive([0, 30].map(|at| (at, "metrics_1.json", metric("gauge", [(at * 60, 5)]))));
    let settings = json!({"metrics": ["m"], "default_level": 1, "increase_scale_factor": 2, "increase_after": "1s"});
    let mut job = Job::replay(gauges.path());
    through(&mut job, "metrics", "threshold", settings)
        .range("13:30", "13:30")
        .run()
        .exits(0);
    job.range("13:00", "13:30")
        .run()
        .exits(3)
        .prints("the level of a later time: 1");
}
