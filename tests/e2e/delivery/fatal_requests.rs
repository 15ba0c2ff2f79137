//! A request that crashes the collector is found and set aside, and costs no other.

use std::net::SocketAddr;
use std::time::Duration;

use freshet::component::{Factory, Processor};
use freshet::{Batch, Builder, Data, Running, Signal};
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::delivery::journal::seqs_in_letters;
use crate::support::job::Job;
use crate::support::otlp::{post_logs, seqs_in_file};
use crate::support::{eventually, free_address};

const FATAL_SEQ: u64 = 987_654_321;
/// One with live data, one with the whole backlog, and four with the request alone.
const CRASHES: usize = 6;

struct Fragile;

impl Processor for Fragile {
    fn process(&mut self, batch: Batch, out: &mut Vec<Batch>) {
        let Data::Logs(logs) = batch.data() else {
            panic!("only logs are sent")
        };
        assert!(!format!("{logs:?}").contains(&FATAL_SEQ.to_string()));
        out.push(batch);
    }
}

async fn start(job: &Job, address: SocketAddr) -> Running {
    let config = json!({
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": address}}}},
        "processors": {"batch": {"send_batch_size": 3, "timeout": "1h"}, "fragile": {}},
        "exporters": {"file": {"path": job.path("out.json")}},
        "service": {"state_directory": job.path("state")},
    });
    let fragile = Factory::new("fragile", &[Signal::Logs], |_| Ok(Box::new(Fragile) as _));
    Builder::new()
        .types(|types| types.processors.push(fragile))
        .yaml(&config.to_string())
        .pipeline("logs", ["otlp"], ["batch", "fragile"], ["file"])
        .start()
        .await
        .unwrap()
}

#[test]
fn a_request_that_keeps_crashing_the_collector_becomes_a_dead_letter() {
    let job = Job::empty();
    let address = free_address();
    let send = |seq: u64| post_logs(address, seq..seq + 1) == Some(200);
    for crash in 0..CRASHES {
        let runtime = Runtime::new().unwrap();
        let running = runtime.block_on(start(&job, address));
        if crash == 0 {
            assert!(eventually(|| send(0)) && send(FATAL_SEQ));
            // It fills the batch, so the crash may come before its answer.
            send(1);
        }
        let ended = async { timeout(Duration::from_secs(60), running.finish()).await };
        let ended = runtime.block_on(ended).expect("a crash ends the collector");
        assert!(!ended.is_ok_and(|summary| summary.is_complete()));
    }

    let runtime = Runtime::new().unwrap();
    let running = runtime.block_on(start(&job, address));
    // A new request is taken only after those of earlier runs.
    assert!(eventually(|| send(2)));
    let summary = runtime.block_on(running.shutdown()).unwrap();
    assert!(!summary.is_complete());
    assert_eq!(seqs_in_file(&job, "out.json"), [0, 1, 2]);
    assert_eq!(
        seqs_in_letters(&job.path("state/dead-letters/receiver-otlp")),
        [FATAL_SEQ]
    );
}
