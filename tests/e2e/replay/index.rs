//! Skipping work, and never a match: the index, and text that is not parsed.

use std::collections::BTreeSet;
use std::fs;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::fixtures::{DAY, files_below, gzip, key, log_request};
use crate::support::job::Job;
use crate::support::minio::Bucket;
use crate::support::process::Output;
use crate::support::project_path;

const ONE_PM: u64 = 1_709_298_000_000_000_000;
const CACHE: &str = ".cache/freshet/index";

fn record(seconds: u64, body: &str) -> Value {
    json!({"timeUnixNano": (ONE_PM + seconds * 1_000_000_000).to_string(), "body": {"stringValue": body}})
}

fn trace(number: u8) -> [u8; 16] {
    let mut rng = Rng::with_seed(number.into());
    std::array::from_fn(|_| rng.u8(..))
}

fn hex(id: [u8; 16]) -> String {
    format!("{:032x}", u128::from_be_bytes(id))
}

fn sorted(output: &Output) -> Vec<&str> {
    let mut lines = Vec::from_iter(output.stdout.lines());
    lines.sort_unstable();
    lines
}

/// Every format's sample, as it is and as OTLP protobuf and Parquet, beside spellings that hide bytes.
fn every_format() -> Job {
    let job = Job::empty();
    for sample in fs::read_dir(project_path("fuzz/seeds/formats")).unwrap() {
        let sample = sample.unwrap();
        // The first byte is for the fuzzer.
        let bytes = &fs::read(sample.path()).unwrap()[1..];
        job.write(&format!("all/logs/{}", sample.file_name().display()), bytes);
    }
    let with = |field: &str, value: Value| {
        let mut record = record(1, "plain");
        record[field] = value;
        log_request([record])
    };
    let attribute = |value: Value| with("attributes", json!([{"key": "k", "value": value}]));
    let objects = [
        with("traceId", hex(trace(1)).to_uppercase().into()),
        with("traceId", STANDARD.encode(trace(2)).into()).replace('/', r"\/"),
        with("traceId", URL_SAFE_NO_PAD.encode(trace(3)).into()),
        with("traceId", hex(trace(4)).into()).replace(r#""traceId":""#, r#""traceId" : ""#),
        with(
            "body",
            json!({"stringValue": "hidden <tag> \"quoted\" a/b"}),
        )
        .replace("dd", r"\u0064d")
        .replace('<', r"\u003c"),
        with("body", json!({"stringValue": "273 \u{212A}elvin, Zürich"})),
        attribute(json!({"bytesValue": STANDARD.encode("wrapped words")})),
        attribute(json!({"doubleValue": 1.5})).replace("1.5", "1.234567e6"),
        attribute(json!({"doubleValue": "inf"})),
        attribute(
            json!({"kvlistValue": {"values": [{"key": "in", "value": {"stringValue": "nested"}}]}}),
        ),
    ];
    for (number, object) in objects.iter().enumerate() {
        job.write(
            &format!("all/{}", key("13:00", &format!("logs_{number}.json.gz"))),
            gzip(object),
        );
    }
    let decimal = json!({"time": "2024-03-01T13:00:00Z", "level": 40, "pid": 1, "msg": "m", "dd": {"trace_id": "1234567890123"}});
    job.write("all/logs/decimal.jsonl", decimal.to_string());
    job.run_with(&["rehydrate", "all", "--into", "parquet:tables"])
        .exits(0);
    let as_protobuf = [
        "rehydrate",
        "all",
        "--signal=logs",
        "--into=file:logs_1.binpb",
        "--set=exporters.file.format=proto",
    ];
    job.run_with(&as_protobuf).exits(0);
    fs::rename(job.path("tables"), job.path("all/tables")).unwrap();
    fs::rename(job.path("logs_1.binpb"), job.path("all/logs_1.binpb")).unwrap();
    job
}

fn texts_in(value: &Value, texts: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| texts_in(item, texts)),
        Value::Object(members) => members.values().for_each(|member| texts_in(member, texts)),
        Value::String(text) => _ = texts.insert(text.clone()),
        other => _ = texts.insert(other.to_string()),
    }
}

/// Filters that are made of what the records hold, so that nearly all have matches.
fn random_filters(records: &[Value], rng: &mut Rng) -> Vec<String> {
    let record = &records[rng.usize(..records.len())];
    let mut texts = BTreeSet::new();
    for field in [
        "body",
        "name",
        "attributes",
        "resource",
        "trace_id",
        "span_id",
    ] {
        texts_in(&record[field], &mut texts);
    }
    let text = Vec::from_iter(rng.choice(&texts).unwrap().chars());
    let start = rng.usize(..=text.len() / 2);
    let part = String::from_iter(text.iter().skip(start).take(rng.usize(4..40)));
    let has = |field: &str| record[field].as_str().map(str::to_owned);
    match (
        rng.u8(..6),
        has("trace_id"),
        has("service"),
        has("severity"),
    ) {
        (0, Some(id), ..) => vec![format!("--trace={id}")],
        (1, _, Some(service), _) => vec![format!("--service={service}")],
        (2, .., Some(_)) => vec!["--severity=warn".into(), format!("--text={part}")],
        (3, ..) => vec!["-i".into(), format!("--text={}", part.to_uppercase())],
        _ => vec![format!("--text={part}")],
    }
}

#[test]
fn in_every_format_a_search_that_skips_finds_exactly_what_a_scan_does() {
    let job = every_format();
    let search = |options: &[&str], filters: &[String]| {
        let filters = Vec::from_iter(filters.iter().map(String::as_str));
        job.run_with(&[&["search", "all", "--json"], options, &filters].concat())
    };
    let everything = search(&["--scan"], &[]);
    let records = Vec::from_iter(
        everything
            .exits(0)
            .stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap()),
    );
    let hidden: [&[&str]; _] = [
        &["--text=hidden <tag>"],
        &[r#"--text="quoted" a/b"#],
        &["-i", "--text=kelvin"],
        &["--text=Zürich"],
        &["--text=wrapped"],
        &["--attr=k=1234567"],
        &["--text=Infinity"],
        &["--attr=k.in=nested"],
        &["--severity=warn", "--text=warn"],
        &["--regex", "--text=(nest|hidd)e[dn]"],
        &["--trace=0000011f71fb04cb"],
    ];
    let mut cases =
        Vec::from(hidden.map(|filters| Vec::from_iter(filters.iter().map(ToString::to_string))));
    for id in (1..=4).map(|number| hex(trace(number))) {
        cases.extend([vec![format!("--trace={id}")], vec![format!("--text={id}")]]);
    }
    let certain = cases.len();
    let mut rng = Rng::with_seed(1);
    cases.extend((0..20).map(|_| random_filters(&records, &mut rng)));

    job.run_with(&["index", "all", "--words", "--store", "index"])
        .exits(0);
    let mut skipping = 0;
    for (number, filters) in cases.iter().enumerate() {
        let scanned = search(&["--scan"], filters);
        assert!(
            number >= certain || sorted(scanned.exits(0)).len() >= 3,
            "{filters:?}"
        );
        assert_eq!(
            sorted(search(&[], filters).exits(0)),
            sorted(&scanned),
            "{filters:?}"
        );
        let indexed = search(&["--index=index"], filters);
        assert_eq!(
            sorted(indexed.exits(0)),
            sorted(&scanned),
            "{filters:?}, with the index"
        );
        skipping += usize::from(indexed.contains("ruled out"));
    }
    assert!(skipping > cases.len() * 3 / 4);
}

fn three_objects() -> Job {
    let job = Job::empty();
    for (minute, body) in ["apple", "banana", "cherry"].into_iter().enumerate() {
        let object = log_request([record(60 * minute as u64, body)]);
        job.write(
            &format!("archive/{}", key(&format!("13:0{minute}"), "logs_1.json")),
            object,
        );
    }
    job
}

#[test]
fn what_is_new_changed_or_under_a_damaged_index_is_read() {
    let job = three_objects();
    let index = || job.run_with(&["index", "archive", "--words"]);
    let search = || job.run_with(&["search", "archive", "banana"]);
    let before = files_below(&job.path("archive"));
    index().exits(0).says("indexed 3 objects");
    assert_eq!(
        (
            files_below(&job.path(CACHE)).len(),
            files_below(&job.path("archive"))
        ),
        (1, before)
    );
    search()
        .exits(0)
        .says("1 match in 1 object")
        .says("2 more ruled out");

    for place in ["13:00", "13:07"] {
        job.write(
            &format!("archive/{}", key(place, "logs_1.json")),
            log_request([record(5, "banana split")]),
        );
    }
    search().exits(0).says("3 matches in 3 objects");
    index()
        .exits(0)
        .says("indexed 2 objects")
        .says("2 were in the index already");

    for file in files_below(&job.path(CACHE)) {
        job.write(&format!("{CACHE}/{file}"), "");
    }
    search()
        .exits(0)
        .says("3 matches in 4 objects")
        .says("it is damaged");
    index().exits(0).says("indexed 4 objects");
    search()
        .exits(0)
        .says("3 matches in 3 objects")
        .never_says("damaged");
}

#[test]
fn a_replay_finds_by_the_index_what_was_uploaded_weeks_late_and_stores_it_once() {
    let job = three_objects();
    job.write(
        "archive/year=2024/month=04/day=20/hour=08/minute=00/logs_1.json",
        log_request([record(30, "late")]),
    );
    let replay = || {
        job.run_with(&[
            "rehydrate",
            "archive",
            "--from",
            DAY,
            "--to",
            DAY,
            "--into",
            "sqlite:freshet.db",
        ])
    };
    job.run_with(&["index", "archive"]).exits(0);
    for _ in 0..2 {
        replay().exits(0);
        assert_eq!(
            job.column::<String>("SELECT Body FROM otel_logs ORDER BY Timestamp"),
            ["apple", "late", "banana", "cherry"]
        );
    }
    job.run_with(&[
        "search", "archive", "late", "--scan", "--from", DAY, "--to", DAY,
    ])
    .says("1 match");
}

#[test]
fn text_that_cannot_match_still_shows_its_damage_and_its_late_uploads() {
    let job = three_objects();
    job.write(
        &format!("archive/{}", key("13:30", "logs_1.json")),
        log_request([json!({"timeUnixNano": (ONE_PM - 7_200_000_000_000).to_string()})]),
    );
    job.write(
        &format!("archive/{}", key("15:10", "logs_1.json")),
        log_request([record(10, "banana, late")]),
    );
    let search = || {
        job.run_with(&[
            "search",
            "archive",
            "banana",
            "--layout=collector",
            "--from",
            &format!("{DAY} 13:00"),
            "--to",
            "13:05",
        ])
    };
    search().exits(0).says("2 matches");

    let whole = log_request([record(1, "apple"), record(2, "plum")]);
    let cut = &whole[..whole.find("},{").unwrap() + 1];
    job.write(
        &format!("archive/{}", key("13:03", "logs_1.json.gz")),
        gzip(cut),
    );
    search().exits(3).says("minute=03/logs_1.json.gz");
    job.run_with(&["index", "archive"])
        .exits(3)
        .says("not indexed");
    search().exits(3);
}

#[test]
fn the_exporter_writes_an_index_that_a_team_shares() {
    let mut job = three_objects();
    let bucket = Bucket::new();
    let tap = bucket.tap();
    job.env("AWS_ENDPOINT_URL", &tap.url());
    let archive = format!("s3://{}/otel", bucket.name);
    let index = format!("{archive}/index");
    let set = format!("--set=exporters.awss3.index={index}");
    job.run_with(&[
        "rehydrate",
        "archive",
        "--into",
        &archive,
        &set,
        "--set=exporters.awss3.index_words=true",
    ])
    .exits(0);
    assert_eq!(bucket.keys().len(), 4);
    let search = job.run_with(&["search", &archive, "cherry", "--all", "--index", &index]);
    search
        .exits(0)
        .says("1 match in 1 object")
        .says("2 more ruled out");
    job.run_with(&["index", &archive, "--all", "--store", &index])
        .exits(0)
        .says("indexed 0 objects");
}

#[test]
fn a_trace_is_found_in_x_rays_form_and_in_a_traceparent() {
    let job = Job::empty();
    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    let lines = [
        json!({"time": "2024-03-01T13:00:00Z", "msg": "a", "trace_id": "1-4bf92f35-77b34da6a3ce929d0e0e4736"}),
        json!({"time": "2024-03-01T13:00:01Z", "msg": "b", "traceparent": format!("00-{trace}-00f067aa0ba902b7-01")}),
    ];
    job.write("app.log", format!("{}\n{}\n", lines[0], lines[1]));
    job.run_with(&["search", "app.log", "--trace", trace])
        .exits(0)
        .says("2 matches");
}
