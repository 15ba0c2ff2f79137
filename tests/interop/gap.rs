//! A replay over the table that the Go collector writes to fills the gap that an outage left.

use serde_json::json;

use crate::input::{Request, Varied};
use crate::peer::Peer;
use crate::support::clickhouse::Database;
use crate::support::fixtures::{each_once, logs};
use crate::support::job::Source;
use crate::support::minio::Bucket;
use crate::support::one_line::{OneLine, target_url};
use crate::writers::{write_with_freshet, write_with_go};

#[test]
fn the_rows_that_an_outage_cost_are_added_and_no_other() {
    let database = Database::new();
    let bucket = Bucket::new();
    let (proxy, mut clickhouse) = database.behind_proxy();
    clickhouse["async_insert"] = false.into();
    clickhouse["sending_queue"] = json!({"enabled": false});
    clickhouse["retry_on_failure"] = json!({"enabled": false});
    let (_, place) = bucket.receiver();
    let uploader = json!({
        "s3_bucket": place["s3_bucket"], "endpoint": place["endpoint"], "region": "us-east-1",
        "s3_force_path_style": true, "disable_ssl": true,
    });
    let peer = Peer::start(
        json!({"exporters": {"awss3": {"s3uploader": uploader}, "clickhouse": clickhouse}}),
    );
    // Each request also has a record that is equal in all of them.
    let send = |first: u64| {
        let json = logs((first..first + 20).chain([100])).into();
        peer.try_send(&Request {
            signal: "logs",
            json,
        })
    };
    send(0).unwrap();
    proxy.go_down();
    assert!(send(20).is_err() && send(40).is_err());
    proxy.recover();
    send(60).unwrap();
    send(80).unwrap();
    peer.stop();
    assert_eq!(database.seqs().len(), 63);

    let line = OneLine::over(&bucket);
    let url = target_url("clickhouse", &database.exporter());
    let args = [
        "--from",
        "1h ago",
        "--to",
        "now",
        "--by-upload-time",
        "--into",
        &url,
    ];
    line.start("verify", &args)
        .wait()
        .exits(3)
        .prints("63 stored, 42 missing, 0 doubled");
    line.rehydrate(&args)
        .exits(0)
        .prints("wrote 42 log records");
    assert_eq!(database.seqs(), [each_once(0..100), vec![100; 5]].concat());
    line.start("verify", &args).wait().exits(0);
}

#[test]
fn every_row_that_go_wrote_is_recognised() {
    for (input, settings) in [
        (Varied::all(), json!({})),
        (Varied::for_json_columns(), json!({"json": true})),
    ] {
        let database = Database::new();
        write_with_go(&database, &settings, &input.requests());
        write_with_freshet(&database, &settings, &input.requests())
            .exits(0)
            .prints("wrote nothing");
    }
}
