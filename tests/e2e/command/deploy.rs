//! The configs and command lines in `deploy/`, run on loopback as systemd and Kubernetes would run
//! them.

use std::fs;
use std::time::Duration;

use freshet_config::Config;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::clickhouse::Database;
use crate::support::job::{Job, Source};
use crate::support::minio::Bucket;
use crate::support::otlp::{self, Agent, request};
use crate::support::{eventually, project_path};

fn read(file: &str) -> String {
    fs::read_to_string(project_path("deploy").join(file)).unwrap()
}

fn resource(file: &str, kind: &str) -> Value {
    let text = read(&format!("kubernetes/{file}.yaml"));
    let mut resources =
        serde_yaml::Deserializer::from_str(&text).map(|one| Value::deserialize(one).unwrap());
    resources.find(|resource| resource["kind"] == kind).unwrap()
}

fn pod(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]
}

fn agent_config() -> String {
    resource("agent-daemonset", "ConfigMap")["data"]["config.yaml"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// Gives the job this config, but on free loopback ports.
fn on_free_ports(job: &mut Job, config: &str) {
    let anywhere = json!({"endpoint": "127.0.0.1:0"});
    job.config(serde_yaml::from_str(config).unwrap())
        .config(json!({
            "extensions": {"health_check": anywhere},
            "receivers": {"otlp": {"protocols": {"grpc": anywhere, "http": anywhere}}},
            "service": {"telemetry": {"metrics": {"level": "none", "readers": null}}},
        }));
}

#[test]
fn the_packaged_config_listens_on_localhost_and_stores_in_the_state_directory() {
    let config = read("debian/config.yaml");
    let endpoints = Vec::from_iter(config.split("endpoint: ").skip(1));
    assert!(endpoints.len() == 3 && endpoints.iter().all(|rest| rest.starts_with("localhost:")));

    let mut job = Job::empty();
    on_free_ports(&mut job, &config);
    let state = job.path("state");
    let agent = Agent::start(job.env("STATE_DIRECTORY", state.to_str().unwrap()));
    agent.send_logs(0..3);
    agent.stop().exits(0);
    fs::rename(state.join("telemetry.db"), job.path("freshet.db")).unwrap();
    assert_eq!(job.seqs(), [0, 1, 2]);
}

#[test]
fn systemd_and_kubernetes_wait_longer_than_draining_takes() {
    let packaged = project_path("deploy/debian/config.yaml")
        .display()
        .to_string();
    let drain = Config::load(&[packaged], &[])
        .unwrap()
        .service
        .drain_timeout;
    let unit = read("debian/freshet.service");
    let stop = unit
        .lines()
        .find_map(|line| line.strip_prefix("TimeoutStopSec=")?.strip_suffix('s'));
    assert!(Duration::from_secs(stop.unwrap().parse().unwrap()) > drain);
    for workload in [
        resource("replay-job", "Job"),
        resource("agent-daemonset", "DaemonSet"),
    ] {
        let grace = pod(&workload)["terminationGracePeriodSeconds"]
            .as_u64()
            .unwrap();
        assert!(Duration::from_secs(grace) > drain, "{}", workload["kind"]);
    }
}

#[test]
fn the_daemon_set_answers_its_probes_and_forwards_otlp_and_other_pods_logs() {
    let back_end = otlp::job(json!({"file": {"path": "out.json"}}));
    let receiving = Agent::start(&back_end);

    let mut node = Job::empty();
    node.env("NODE_NAME", "node-7")
        .env("OTLP_ENDPOINT", &format!("http://{}", receiving.grpc));
    node.write("unchanged.yaml", agent_config());
    node.run_with(&["validate", "--config", "unchanged.yaml"])
        .exits(0);

    let uid = "0f3c1a52-7b1e-4c55-9d0a-2f6e8b7c4d19";
    for (pod, line) in [
        ("freshet-agent-x7k2p", "its own line"),
        ("checkout-5d8f", "order placed"),
    ] {
        let file = format!("var/log/pods/shop_{pod}_{uid}/main/0.log");
        node.write(&file, format!("2024-03-01T13:00:00.5Z stdout F {line}\n"));
    }
    let config = agent_config().replace("/var/", node.path("var/").to_str().unwrap());
    on_free_ports(&mut node, &config);
    let mut agent = Agent::start(&node);

    let health = agent
        .running
        .announced_address("health_check: listening on ");
    let daemon_set = resource("agent-daemonset", "DaemonSet");
    let container = &pod(&daemon_set)["containers"][0];
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        let path = container[probe]["httpGet"]["path"].as_str().unwrap();
        assert!(
            eventually(|| request(health, ("GET", path), &[], b"").unwrap().status() == 200),
            "{probe}"
        );
    }
    for port in container["ports"]
        .as_array()
        .unwrap()
        .iter()
        .map(|port| &port["containerPort"])
    {
        assert!(
            config.contains(&format!("\":{port}\"")) || config.contains(&format!("port: {port},"))
        );
    }

    agent.send_logs(0..2);
    let forwarded = || fs::read_to_string(back_end.path("out.json")).unwrap();
    agent.running.wait_until("both arrive", |_| {
        forwarded().contains("order placed") && otlp::seqs_in_file(&back_end, "out.json") == [0, 1]
    });
    agent.stop().exits(0);
    let forwarded = forwarded();
    assert!(
        forwarded.contains("\"checkout-5d8f\"") && forwarded.contains("\"node-7\""),
        "{forwarded}"
    );
    assert!(!forwarded.contains("its own line"), "{forwarded}");
}

/// The arguments of each of the Job's pods.
fn shard_arguments() -> Vec<Vec<String>> {
    let job = resource("replay-job", "Job");
    let arguments = Vec::<String>::deserialize(&pod(&job)["containers"][0]["args"]).unwrap();
    let expand = |index: u64| {
        arguments
            .iter()
            .map(|text| text.replace("$(JOB_COMPLETION_INDEX)", &index.to_string()))
            .collect()
    };
    (0..job["spec"]["completions"].as_u64().unwrap())
        .map(expand)
        .collect()
}

#[test]
fn the_jobs_arguments_are_accepted_with_any_password() {
    let mut job = Job::empty();
    job.env("AWS_REGION", "us-east-1")
        .env("CLICKHOUSE_PASSWORD", "hunter2@/#?: %$");
    for arguments in shard_arguments() {
        // Printing the config leaves no summary, and refuses to be asked for one.
        let arguments = arguments
            .iter()
            .map(String::as_str)
            .filter(|text| !text.starts_with("--summary="));
        job.run_with(&Vec::from_iter(arguments.chain(["--print-config"])))
            .exits(0)
            .prints("my-archive")
            .never_says("hunter2");
    }
}

#[test]
fn the_jobs_pods_together_store_the_archive_once_even_if_each_runs_twice() {
    let bucket = Bucket::new();
    let database = Database::new();
    let mut job = Job::empty();
    bucket.upload(&project_path("testdata/archive"));
    let exporter = database.exporter();
    let setting = |key: &str| exporter[key].as_str().unwrap();
    job.env("AWS_REGION", "us-east-1")
        .env("CLICKHOUSE_PASSWORD", setting("password"));
    job.env(
        "AWS_ENDPOINT_URL",
        bucket.receiver().1["endpoint"].as_str().unwrap(),
    );
    fs::create_dir(job.path("state")).unwrap();

    let server = format!(
        "{}/{}",
        setting("endpoint").trim_start_matches("http://"),
        database.name
    );
    let here = |argument: &String| {
        argument
            .replace("my-archive/otel", &bucket.name)
            .replace("//replay:", &format!("//{}:", setting("username")))
            .replace("clickhouse.example.com:8123/incident", &server)
            .replace("=/state", "=state")
    };
    for arguments in shard_arguments()
        .iter()
        .flat_map(|arguments| [arguments; 2])
    {
        let arguments = Vec::from_iter(arguments.iter().map(here));
        assert!(!arguments.concat().contains("example.com"), "{arguments:?}");
        job.run_with(&Vec::from_iter(arguments.iter().map(String::as_str)))
            .exits(0);
    }
    let count = |table| database.query(&format!("SELECT count() FROM otel_{table}"));
    assert_eq!(
        ["logs", "traces", "metrics_gauge"].map(count),
        ["8", "5", "2"]
    );
    assert!(job.path("state/summary-3.json").is_file());
}
