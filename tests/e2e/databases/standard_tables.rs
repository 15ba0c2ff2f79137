//! What the exporters of the standard tables do alike when a batch or a replay spans several of
//! them.

use std::fs;

use serde_json::{Value, json};

use crate::support::fixtures::files_below;
use crate::support::job::{Job, reading_the_clock};
use crate::support::mysql_tap::{Break, MySqlTap};
use crate::support::otlp::{self, Agent, JSON};
use crate::support::tap::Mishap;
use crate::support::{clickhouse, mysql, project_path};

/// Sends a gauge and a sum in one request, to an exporter that cannot store the sum.
fn only_the_sum_becomes_a_dead_letter(id: &str, mut settings: Value) {
    settings["dead_letter"] = json!({"directory": "dead"});
    settings["retry_on_failure"] = json!({"enabled": false});
    let mut job = otlp::job(json!({id: settings}));
    job.config(json!({"service": {"pipelines": {"logs": null, "traces": null}}}));
    let points = json!({"dataPoints": [{"timeUnixNano": "1750000000000000000", "asInt": "1"}]});
    let metrics = json!([{"name": "stored", "gauge": points}, {"name": "unstored", "sum": points}]);
    let body = json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]}).to_string();

    let mut agent = Agent::start(&job);
    let answer = otlp::request(
        agent.http,
        ("POST", "/v1/metrics"),
        &[JSON],
        body.as_bytes(),
    );
    assert_eq!(answer.unwrap().status(), 200);
    agent.running.wait_until("the exporter gives up", |output| {
        output.contains("gave up on")
    });
    agent.running.stop().says("gave up on 1 metric point:");

    let dead = job.path("dead");
    let letter = files_below(&dead)
        .into_iter()
        .find(|file| file.ends_with(".json"))
        .unwrap();
    let letter = fs::read_to_string(dead.join(letter)).unwrap();
    assert!(
        letter.contains(r#""unstored""#) && !letter.contains(r#""stored""#),
        "{letter}"
    );
}

#[test]
fn what_clickhouse_has_stored_of_a_failed_batch_is_no_dead_letter() {
    let database = clickhouse::Database::new();
    let (tap, settings) = database.behind_tap();
    tap.set(|request| {
        (request.is_insert() && request.head.contains("otel_metrics_sum")).then_some(Mishap::Reset)
    });
    only_the_sum_becomes_a_dead_letter("clickhouse", settings);
    assert_eq!(
        database.query("SELECT MetricName FROM otel_metrics_gauge"),
        "stored"
    );
}

#[test]
fn what_mysql_has_stored_of_a_failed_batch_is_no_dead_letter() {
    let database = mysql::Database::new();
    let tap = MySqlTap::to(database.address());
    tap.set(|statement| {
        let statement = String::from_utf8_lossy(statement);
        (statement.starts_with("INSERT") && statement.contains("otel_metrics_sum"))
            .then_some(Break::HangUp)
    });
    only_the_sum_becomes_a_dead_letter("mysql", database.exporter_through(tap.address));
    assert_eq!(
        database.numbers("SELECT COUNT(*) FROM otel_metrics_gauge"),
        [1]
    );
}

#[test]
fn one_line_names_all_tables_whose_rows_in_the_range_cannot_be_compared() {
    let database = mysql::Database::new();
    let [sqlite, mut mysql] =
        [(); 2].map(|()| Job::replay(project_path("testdata/archive").as_path()));
    mysql.exporter("mysql", database.exporter());
    for mut job in [sqlite, mysql] {
        job.processor("transform", reading_the_clock());
        job.receiver(json!({"storage": null})).run().exits(0);
        let output = job.run();
        let lines = Vec::from_iter(
            output
                .stderr
                .lines()
                .filter(|line| line.contains("already holds rows")),
        );
        let names_both = |line: &str| line.contains("otel_logs") && line.contains("otel_traces");
        assert!(matches!(lines[..], [line] if names_both(line)), "{output}");
    }
}
