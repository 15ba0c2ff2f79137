//! `cumulativetodelta` and `deltatocumulative`.

use serde_json::{Value, json};

use crate::support::eventually;
use crate::support::job::Job;
use crate::support::metrics::{SECOND, counter, metrics, now, points_of, post};
use crate::support::otlp::Agent;

fn job(processor: &str, settings: Value) -> Job {
    let mut job = super::agent(json!({"file": {"path": "out.json"}}));
    job.config(json!({"processors": {processor: settings}, "service": {"pipelines": {"metrics": {"processors": [processor]}}}}));
    job
}

/// Without those that a kill has had delivered again.
fn values(job: &Job) -> Vec<Value> {
    let mut points = points_of(job, "out.json", "a");
    points.sort_by_key(|point| point["timeUnixNano"].as_u64());
    points.dedup();
    points.iter().map(|point| point["asInt"].clone()).collect()
}

#[test]
fn a_total_goes_on_after_each_kill_and_a_late_delta_counts() {
    let job = job("deltatocumulative", json!({}));
    let time = now();
    for (second, value) in [(1, 1), (3, 10), (2, 100), (2, 100), (4, 1000)] {
        let agent = Agent::start(&job);
        let times = [second - 1, second].map(|second| time + second * SECOND);
        post(
            agent.http,
            &metrics(json!({}), json!([counter("a", 1, times, value)])),
        );
        agent.running.kill();
    }
    let agent = Agent::start(&job);
    assert!(
        eventually(|| values(&job) == [1, 11, 111, 1111]),
        "{:?}",
        values(&job)
    );
    agent.stop().exits(0);
}

#[test]
fn no_increase_is_lost_to_a_restart_of_either_side() {
    let job = job("cumulativetodelta", json!({}));
    let time = now();
    for (second, total) in [(1, 50), (2, 58), (3, 3), (4, 7)] {
        let agent = Agent::start(&job);
        post(
            agent.http,
            &metrics(
                json!({}),
                json!([counter("a", 2, [0, time + second * SECOND], total)]),
            ),
        );
        agent.stop().exits(0);
    }
    assert_eq!(values(&job), [8, 3, 4]);
}

#[test]
fn a_stream_past_the_cap_becomes_a_dead_letter() {
    let job = job("deltatocumulative", json!({"max_streams": 1}));
    let agent = Agent::start(&job);
    post(
        agent.http,
        &metrics(
            json!({}),
            ["a", "b"]
                .map(|name| counter(name, 1, [0, now()], 1))
                .into(),
        ),
    );
    agent.stop().says("raise max_streams").says("dead letters");
    assert_eq!(values(&job), [1]);
    assert!(points_of(&job, "out.json", "b").is_empty());
}
