//! The formats of AWS and Google, read by the Collector's encoding extensions and by Freshet from
//! one configuration.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::support::fixtures::key;
use crate::support::job::{Job, Source};
use crate::support::minio::Bucket;
use crate::support::otlp::{self, Agent};
use crate::support::{eventually, project_path};

/// A record's fields and attributes, and those of its resource and scope.
type Flat = BTreeMap<String, Value>;

fn list<'a>(value: &'a Value, keys: &[&str]) -> impl Iterator<Item = &'a Value> + use<'a> {
    keys.iter()
        .find_map(|key| value[key].as_array())
        .into_iter()
        .flatten()
}

/// Go reads every JSON number as a double.
fn plain(value: &Value) -> Value {
    let Some((kind, inner)) = value.as_object().and_then(|value| value.iter().next()) else {
        return Value::Null;
    };
    match kind.as_str() {
        "intValue" => inner.as_str().unwrap().parse::<f64>().unwrap().into(),
        "doubleValue" => inner.as_f64().into(),
        "arrayValue" => list(inner, &["values"]).map(plain).collect(),
        "kvlistValue" => list(inner, &["values"])
            .map(|pair| (pair["key"].as_str().unwrap(), plain(&pair["value"])))
            .collect(),
        _ => inner.clone(),
    }
}

fn add(level: &str, message: &Value, flat: &mut Flat) {
    for pair in list(message, &["attributes"]) {
        flat.insert(
            format!("{level} {}", pair["key"].as_str().unwrap()),
            plain(&pair["value"]),
        );
    }
}

fn flatten(record: &Value, mut flat: Flat) -> Flat {
    let point = &record["summary"]["dataPoints"][0];
    for message in [record, point] {
        add("attribute", message, &mut flat);
        for (key, value) in message.as_object().into_iter().flatten() {
            let mut value = if key == "body" {
                plain(value)
            } else {
                value.clone()
            };
            if let Some(quantiles) = value.as_array_mut() {
                let rounded = |pair: &Value| {
                    format!(
                        "{:.6} {}",
                        pair["quantile"].as_f64().unwrap_or(0.0),
                        pair["value"]
                    )
                };
                *quantiles = quantiles.iter().map(|pair| rounded(pair).into()).collect();
                quantiles.sort_by_key(Value::to_string);
            }
            flat.insert(key.clone(), value);
        }
    }
    flat.retain(|key, _| !["attributes", "summary"].contains(&key.as_str()));
    flat
}

fn records_in(job: &Job) -> Vec<Flat> {
    let mut records = Vec::new();
    for line in fs::read_to_string(job.path("out.json"))
        .unwrap_or_default()
        .lines()
    {
        let request: Value = serde_json::from_str(line).unwrap_or_default();
        for group in list(&request, &["resourceLogs", "resourceMetrics"]) {
            for scope in list(group, &["scopeLogs", "scopeMetrics"]) {
                let mut shared = Flat::new();
                add("resource", &group["resource"], &mut shared);
                add("scope", &scope["scope"], &mut shared);
                // A statistic that Go drops is a gauge here.
                let own = list(scope, &["logRecords", "metrics"])
                    .filter(|record| record["gauge"].is_null());
                records.extend(own.map(|record| flatten(record, shared.clone())));
            }
        }
    }
    records.sort_by_key(|record| {
        (
            record["timeUnixNano"].to_string(),
            record.get("name").map(Value::to_string),
        )
    });
    records
}

/// Everything that Go makes of a sample must be in Freshet's records, apart from `differences`.
#[track_caller]
fn compare(sample: &str, extension: &str, settings: Value, differences: &[&str]) {
    let signal = if extension.contains("metric") {
        "metrics"
    } else {
        "logs"
    };
    let bucket = Bucket::new();
    let text = fs::read_to_string(project_path("testdata/writers").join(sample)).unwrap();
    // Go refuses a flow log that ends in a line end.
    bucket.put(
        &key("13:00", &format!("{signal}_1.sample")),
        text.trim_end(),
    );
    let mut downloader = bucket.receiver().1;
    downloader["s3_partition_timezone"] = json!("UTC");
    let job = |exporter: &str, exporter_settings: Value| {
        let mut job = Job::empty();
        job.config(json!({
            "extensions": {extension: settings},
            "receivers": {"awss3": {
                "starttime": "2024-03-01 13:00", "endtime": "2024-03-01 13:01", "s3downloader": downloader,
                "encodings": [{"extension": extension, "suffix": ".sample"}],
            }},
            "exporters": {exporter: exporter_settings},
            "service": {
                "extensions": [extension],
                "pipelines": {signal: {"receivers": ["awss3"], "exporters": [exporter]}},
                "telemetry": {"metrics": {"level": "none"}},
            },
        }));
        job
    };
    let freshet = job("file", json!({"path": "out.json"}));
    freshet.run().exits(0);
    let ours = records_in(&freshet);

    let sink = otlp::job(json!({"file": {"path": "out.json"}}));
    let agent = Agent::start(&sink);
    let go = job(
        "otlphttp",
        json!({"endpoint": format!("http://{}", agent.http)}),
    );
    let mut running = go.start_program(
        &project_path("target/bench/encodings"),
        &["--config", "config.yaml"],
    );
    assert!(eventually(|| !records_in(&sink).is_empty()
        || running.has_ended()
        || running.output().contains("\terror\t")));
    let said = running.kill();
    agent.stop();
    let theirs = records_in(&sink);
    assert_eq!(theirs.len(), ours.len(), "{said}");

    let mut differing = BTreeMap::new();
    for (theirs, ours) in theirs.iter().zip(&ours) {
        // Go keeps some placeholders of missing values.
        for (key, value) in theirs
            .iter()
            .filter(|(_, value)| **value != "-" && **value != "")
        {
            if ours.get(key) != Some(value) {
                differing.insert(
                    key.as_str(),
                    format!("Go {value}, Freshet {:?}", ours.get(key)),
                );
            }
        }
    }
    assert_eq!(
        Vec::from_iter(differing.keys().copied()),
        differences,
        "{sample}: {differing:#?}"
    );
}

#[track_caller]
fn compare_aws(sample: &str, format: &str, differences: &[&str]) {
    compare(
        sample,
        "awslogs_encoding",
        json!({"format": format}),
        differences,
    );
}

#[test]
fn application_load_balancer_logs() {
    // Go ends the field at an escaped quote.
    compare_aws("alb.log", "elbaccess", &["attribute user_agent.original"]);
}

#[test]
fn network_load_balancer_logs() {
    compare_aws("nlb.log", "elbaccess", &[]);
}

#[test]
fn classic_load_balancer_logs() {
    // Go takes the placeholders of a TCP listener for a URL.
    compare_aws("clb.log", "elbaccess", &["attribute url.full"]);
}

#[test]
fn cloudtrail_events() {
    compare_aws("cloudtrail.json", "cloudtrail", &[]);
}

#[test]
fn cloudwatch_subscriptions() {
    compare_aws("cloudwatch.json", "cloudwatch", &[]);
}

#[test]
fn flow_logs() {
    compare_aws("vpcflow.log", "vpcflow", &[]);
}

#[test]
fn waf_logs() {
    compare_aws("waf.jsonl", "waf", &[]);
}

#[test]
fn s3_access_logs() {
    // Go reads its placeholder as false.
    compare_aws(
        "s3access.log",
        "s3access",
        &["attribute aws.s3.acl_required"],
    );
}

#[test]
fn metric_streams() {
    compare(
        "metricstreams.jsonl",
        "awscloudwatchmetricstreams_encoding",
        json!({"format": "json"}),
        &[],
    );
}

#[test]
fn cloud_logging_entries() {
    // Go begins a new word after a digit.
    compare(
        "gcp.jsonl",
        "googlecloudlogentry_encoding",
        json!({}),
        &["attribute gcp.label.k8_s_pod/app"],
    );
}
