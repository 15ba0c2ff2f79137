//! Google Cloud Storage and Azure Blob Storage, as sources and as targets.

use std::fs;

use serde_json::json;

use crate::support::clouds::{AZURE_KEY, CLOUDS, Cloud, CloudBucket};
use crate::support::fixtures::{each_once, gzip, key, log_objects, logs};
use crate::support::job::{Job, Source};
use crate::support::minio::Bucket;
use crate::support::proxy::Proxy;
use crate::support::{eventually, free_address};

fn holding(cloud: Cloud, objects: u64, records: u64) -> CloudBucket {
    let bucket = CloudBucket::new(cloud);
    for (key, body) in log_objects(objects, records) {
        bucket.put(&format!("otel/{key}"), body);
    }
    bucket
}

#[test]
fn a_url_and_the_usual_environment_are_enough() {
    for cloud in CLOUDS {
        let bucket = holding(cloud, 3, 2);
        bucket.put("app/a.log.gz", gzip("{\"time\":1709298000,\"seq\":6}\n"));
        let mut job = Job::empty();
        bucket.admit(&mut job);
        job.run_with(&["inspect", &bucket.url()])
            .exits(0)
            .prints("OpenTelemetry Collector")
            .prints("JSON records");
        for written in ["wrote 7", "wrote nothing"] {
            job.run_with(&[
                "rehydrate",
                &bucket.url(),
                "--all",
                "--into",
                "sqlite:freshet.db",
            ])
            .exits(0)
            .prints(written);
        }
        assert_eq!(job.seqs(), each_once(0..7), "{cloud:?}");
        let missing = format!("{}x", bucket.url());
        job.run_with(&["inspect", &missing])
            .exits(1)
            .says("cannot list");
    }
}

#[test]
fn only_what_is_stored_is_deleted() {
    for cloud in CLOUDS {
        let bucket = holding(cloud, 5, 4);
        let broken = format!("otel/{}", key("13:02", "logs_2.json"));
        bucket.put(&broken, "{\"resourceLogs\":[");
        let mut job = Job::replay(&bucket);
        job.receiver(json!({"delete_on_read": true, "poll_size": 2}));
        job.run().exits(3).undelivered(&broken);
        assert_eq!(
            (job.seqs(), bucket.keys()),
            (each_once(0..20), vec![broken]),
            "{cloud:?}"
        );
    }
}

#[test]
fn kills_and_outages_lose_and_repeat_nothing() {
    for cloud in CLOUDS {
        let bucket = holding(cloud, 30, 100);
        let proxy = Proxy::to(&bucket.address().to_string());
        let settings = bucket
            .receiver()
            .1
            .to_string()
            .replace(&bucket.address().to_string(), &proxy.address().to_string());
        let mut job = Job::replay(&bucket);
        job.receiver(serde_json::from_str(&settings).unwrap());
        job.receiver(json!({"delete_on_read": true, "concurrency": 2, "unit_records": 70, "max_empty_polls": 1, "poll_interval": "1s"}));
        for bytes in [4000, 6000, 5000] {
            proxy.freeze_after(bytes);
            let running = job.start();
            assert!(eventually(|| proxy.is_frozen()));
            running.kill();
            proxy.go_down();
            proxy.recover();
        }
        proxy.freeze_after(3000);
        let running = job.start();
        assert!(eventually(|| proxy.is_frozen()));
        proxy.go_down();
        assert!(eventually(|| proxy.refusals() > 0));
        proxy.recover();
        running.wait().exits(0);
        assert_eq!(
            (job.seqs(), bucket.keys()),
            (each_once(0..3000), Vec::new()),
            "{cloud:?}"
        );
    }
}

#[test]
fn a_replay_into_a_bucket_or_a_file_can_be_replayed_in_turn() {
    let mut job = Job::empty();
    job.write("in/dump.json", logs(0..5));
    let s3 = Bucket::new();
    job.env(
        "AWS_ENDPOINT_URL",
        s3.receiver().1["endpoint"].as_str().unwrap(),
    );
    let [google, azure] = CLOUDS.map(CloudBucket::new);
    google.admit(&mut job);
    azure.admit(&mut job);
    let mut source = "in".to_owned();
    for target in [
        format!("s3://{}/copy", s3.name),
        google.url() + "/copy",
        azure.url(),
        "out.json".to_owned(),
    ] {
        for _ in 0..2 {
            job.run_with(&["rehydrate", &source, "--all", "--into", &target])
                .exits(0);
        }
        source = target;
    }
    assert!(google.keys()[0].starts_with("copy/year=2024/month=03/day=01/hour=13/minute=00/logs_"));
    assert_eq!(
        fs::read_to_string(job.path("out.json"))
            .unwrap()
            .matches("record ")
            .count(),
        5
    );
    let output = job.run_with(&[
        "rehydrate",
        &azure.url(),
        "--all",
        "--into",
        &(azure.url() + "/again"),
    ]);
    assert!(output.says("choose another bucket or folder").code != Some(0));
}

#[test]
fn azures_secrets_are_never_shown() {
    let secrets = [
        format!("AccountKey={AZURE_KEY}"),
        "SharedAccessSignature=sv=1&sig=hush".to_owned(),
    ];
    for secret in secrets {
        let mut job = Job::replay(&CloudBucket::new(Cloud::Azure));
        job.receiver(json!({"connection_string": format!("AccountName=a;{secret};BlobEndpoint=http://{}/a", free_address())}));
        job.run()
            .exits(1)
            .says("cannot list")
            .never_says(AZURE_KEY)
            .never_says("hush");
        job.run_with(&["print-config", "--config", "config.yaml"])
            .exits(0)
            .never_says(AZURE_KEY)
            .never_says("hush");
    }
}
