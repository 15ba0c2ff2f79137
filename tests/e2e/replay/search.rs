//! `freshet search`, and the filters that it shares with replays.

use serde_json::{Value, json};

use crate::support::fixtures::{DAY, gzip, key};
use crate::support::job::Job;
use crate::support::process::Output;

const ONE_PM: u64 = 1_709_298_000_000_000_000;
const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const ROOT: &str = "00000000000000a1";
const CHILD: &str = "00000000000000b2";

fn at(millis: u64) -> String {
    (ONE_PM + millis * 1_000_000).to_string()
}

fn request(kind: &str, service: &str, members: Value) -> String {
    let resource =
        json!({"attributes": [{"key": "service.name", "value": {"stringValue": service}}]});
    let group = json!({"resource": resource, format!("scope{kind}"): [members]});
    format!("{}\n", json!({format!("resource{kind}"): [group]}))
}

fn log(millis: u64, severity: u8, body: &str, status: Value) -> Value {
    json!({
        "timeUnixNano": at(millis),
        "severityNumber": severity,
        "body": {"stringValue": body},
        "attributes": [{"key": "status", "value": status}],
    })
}

/// One failed request through two services, beside other records.
fn archive() -> Job {
    let job = Job::empty();
    let mut failure = log(
        900,
        17,
        "card Timeout\nafter $5",
        json!({"intValue": "500"}),
    );
    failure["traceId"] = TRACE.into();
    failure["spanId"] = CHILD.into();
    let payment =
        json!({"logRecords": [failure, log(100, 9, "paid", json!({"doubleValue": 5000}))]});
    let web =
        json!({"logRecords": [log(61_000, 13, "slow \u{1b}[2J", json!({"stringValue": "500"}))]});
    let logs = request("Logs", "payment", payment) + &request("Logs", "web", web);
    job.write(
        &format!("archive/{}", key("13:01", "logs_1.json.gz")),
        gzip(logs),
    );

    let span = |name, id, parent, start, end, code| {
        json!({"spans": [{"name": name, "traceId": TRACE, "spanId": id, "parentSpanId": parent,
            "startTimeUnixNano": at(start), "endTimeUnixNano": at(end), "status": {"code": code}}]})
    };
    let spans = request(
        "Spans",
        "payment",
        span("charge", CHILD, ROOT, 500, 1000, 2),
    ) + &request("Spans", "web", span("POST /pay", ROOT, "", 0, 1000, 0));
    job.write(&format!("archive/{}", key("13:01", "traces_1.json")), spans);

    let point = json!({"timeUnixNano": at(2000), "asInt": "7"});
    let metrics = json!({"metrics": [{"name": "pool.used", "gauge": {"dataPoints": [point]}}]});
    job.write(
        &format!("archive/{}", key("13:01", "metrics_1.json")),
        request("Metrics", "payment", metrics),
    );
    job.write(
        "archive/2024/03/01/13/app.log",
        "2024-03-01T13:00:03Z WARN disk timeout\n",
    );
    job
}

fn search(job: &Job, args: &[&str]) -> Output {
    job.run_with(&[&["search", "archive", "--from", DAY, "--to", DAY], args].concat())
}

fn objects(output: &Output) -> Vec<Value> {
    let lines = output.exits(0).stdout.lines();
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// The start of each match's body or name, in alphabetical order.
fn found(job: &Job, args: &[&str]) -> String {
    let matches = objects(&search(job, &[args, &["--json"]].concat()));
    let texts = matches
        .iter()
        .map(|found| found["body"].as_str().or(found["name"].as_str()).unwrap());
    let mut starts = Vec::from_iter(texts.map(|text| &text[..4]));
    starts.sort_unstable();
    starts.join(" ")
}

#[test]
fn each_filter_finds_its_records_in_every_signal_and_format() {
    let job = archive();
    for (args, expected) in [
        (&[][..], "2024 POST card char paid pool slow"),
        (&["timeout"], "2024"),
        (&["timeout", "-i"], "2024 card"),
        (&["after $5"], "card"),
        (&["^(paid|pool)", "--regex"], "paid pool"),
        (&["po.l"], ""),
        (&["5000"], "paid"),
        (&["--attr", "status=5000.0"], "paid"),
        (
            &["Timeout", "--whole-traces", "--limit", "1"],
            "POST card char",
        ),
        (&[TRACE], "POST card char"),
        (&["--service", "web"], "POST slow"),
        (&["--service", "we"], ""),
        (&["--severity", "warn"], "2024 card char slow"),
        (&["--severity", "ERROR", "--signal", "logs"], "card"),
        (&["--attr", "status=500"], "card slow"),
        (
            &["--attr", "status", "--attr", "service.name=payment"],
            "card paid",
        ),
        (&["--trace", &TRACE.to_uppercase()], "POST card char"),
        (
            &[
                "--where",
                "log.severity_number < 17",
                "--service",
                "payment",
            ],
            "paid",
        ),
        (
            &["--attr", "status=500", "--whole-traces"],
            "POST card char slow",
        ),
        (
            &["--where", "log.severity_number == 17", "--whole-traces"],
            "POST card char",
        ),
    ] {
        assert_eq!(found(&job, args), expected, "{args:?}");
    }
}

#[test]
fn a_match_is_one_readable_line_that_cannot_drive_a_terminal() {
    let output = search(&archive(), &["--attr", "status=500"]);
    assert_eq!(
        Vec::from_iter(
            output
                .exits(0)
                .says("2 matches in 4 objects")
                .stdout
                .lines()
        ),
        [
            &format!(
                r"2024-03-01T13:00:00.900Z ERROR payment card Timeout\nafter $5 status=500 trace={TRACE}"
            ),
            r"2024-03-01T13:01:01.000Z WARN  web slow \u001b[2J status=500",
        ]
    );
}

#[test]
fn json_is_flat_and_otlp_is_whole() {
    let job = archive();
    assert_eq!(
        objects(&search(&job, &["charge", "--json"])),
        [json!({
            "time": "2024-03-01T13:00:00.500000000Z", "signal": "traces", "severity": "ERROR", "service": "payment",
            "name": "charge", "duration_ms": 500, "trace_id": TRACE, "span_id": CHILD, "parent_span_id": ROOT,
            "attributes": {}, "resource": {"service.name": "payment"},
        })]
    );
    assert_eq!(objects(&search(&job, &["pool", "--json"]))[0]["value"], 7);
    let whole = objects(&search(&job, &["paid", "--otlp"]));
    let records = &whole[0]["resourceLogs"][0]["scopeLogs"][0]["logRecords"];
    assert_eq!(
        *records,
        json!([log(100, 9, "paid", json!({"doubleValue": 5000}))])
    );
}

#[test]
fn a_trace_is_a_waterfall_that_fits_the_terminal() {
    let mut job = archive();
    let output = search(job.env("COLUMNS", "60"), &["--trace", TRACE]);
    assert_eq!(
        Vec::from_iter(output.exits(0).stdout.lines()),
        [
            &format!("trace {TRACE}  2024-03-01T13:00:00.000Z  1.00s"),
            r"web POST /pay                         1.00s ████████████████",
            r"  payment ✗ charge                    500ms         ████████",
            r"    • ERROR card Timeout\nafter $5                        •",
        ]
    );
}

#[test]
fn matches_are_counted_by_a_field_and_over_time() {
    let job = archive();
    let by_service = search(&job, &["--count-by", "service"]);
    assert_eq!(
        by_service.exits(0).stdout,
        "4  payment\n2  web\n1  (none)\n"
    );
    let by_status = objects(&search(
        &job,
        &["--attr", "status", "--count-by", "status", "--json"],
    ));
    assert_eq!(
        by_status,
        [
            json!({"value": "500", "count": 2}),
            json!({"value": "5000", "count": 1})
        ]
    );
    let buckets = objects(&search(&job, &["--histogram", "--json"]));
    assert_eq!(
        buckets[0],
        json!({"from": "2024-03-01T13:00:00Z", "seconds": 5, "count": 6})
    );
    assert_eq!(
        (buckets.len(), &buckets[1]["count"], &buckets[12]["count"]),
        (13, &json!(0), &json!(1))
    );
}

#[test]
fn it_says_what_it_has_searched_and_what_it_could_not_read() {
    let job = archive();
    search(&job, &["absent"])
        .exits(0)
        .says("nothing matched in 4 objects")
        .says("filter: --text absent");
    assert_eq!(
        objects(search(&job, &["--limit", "2", "--json"]).says("stopped at the limit")).len(),
        2
    );
    job.write(
        &format!("archive/{}", key("13:02", "logs_2.json")),
        "{\"resourceLogs\":[{",
    );
    search(&job, &["paid"])
        .exits(3)
        .prints("paid")
        .says("logs_2.json");
}

#[test]
fn what_can_never_match_is_refused() {
    let job = archive();
    let id_as_text = format!("log.trace_id == \"{TRACE}\"");
    for (args, advice) in [
        (&["--where", &id_as_text][..], "log.trace_id.string"),
        (&["--trace", "4bf9"], "32 hex digits"),
        (&["--severity", "loud"], "no severity"),
        (&["(", "--regex"], "no regular expression"),
        (
            &["--severity", "warn", "--signal", "metrics"],
            "metrics have no severity",
        ),
    ] {
        search(&job, args).exits(2).says(advice);
    }
    let file = "archive/2024/03/01/13/app.log";
    job.run_with(&["search", file, "other.log"])
        .exits(1)
        .says("cannot read other.log");
}

#[test]
fn a_search_becomes_a_replay_and_a_wider_one_doubles_nothing() {
    let job = archive();
    let run = |verb, args: &[&str]| {
        job.run_with(&[&[verb, "archive", "--into", "sqlite:freshet.db"], args].concat())
    };
    let count = |table| job.column::<i64>(&format!("SELECT count(*) FROM {table}"))[0];
    run("rehydrate", &["Timeout", "--whole-traces"]).exits(0);
    assert_eq!((count("otel_logs"), count("otel_traces")), (1, 2));
    run("verify", &["Timeout", "--whole-traces"]).exits(0);
    run("verify", &["--service", "web"]).exits(3);
    run("plan", &["--service", "web"]).exits(0);
    run("rehydrate", &[]).exits(0);
    assert_eq!((count("otel_logs"), count("otel_traces")), (4, 2));
}

#[test]
fn processors_run_in_the_order_of_their_file_and_then_the_statements() {
    let job = archive();
    let appending = |letter| {
        format!("{{log_statements: ['set(log.body, Concat([log.body, \"{letter}\"], \"\"))']}}")
    };
    job.write(
        "more.yaml",
        format!(
            "processors:\n  transform/z: {}\n  transform/a: {}\n",
            appending("z"),
            appending("a")
        ),
    );
    let statement = r#"set(log.body, Concat([log.body, "$"], ""))"#;
    let args = [
        "archive",
        "paid",
        "--config",
        "more.yaml",
        "--transform",
        statement,
        "--into",
        "sqlite:freshet.db",
    ];
    for verb in ["plan", "rehydrate", "verify"] {
        job.run_with(&[&[verb], &args[..]].concat()).exits(0);
    }
    assert_eq!(
        job.column::<String>("SELECT Body FROM otel_logs"),
        ["paidza$"]
    );
    job.run_with(&["rehydrate", "archive", "--into", "sqlite:freshet.db"])
        .exits(1)
        .says("through other processors");
}
