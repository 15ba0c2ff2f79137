//! The `hostmetrics` receiver. `tests/interop` holds its values against the Go collector's.

use serde_json::json;

use crate::support::metrics::points_of;
use crate::support::{eventually, project_path};

#[test]
fn it_reads_this_machine_and_finds_itself() {
    let process = json!({"include": {"names": ["freshet"], "match_type": "strict"}, "mute_process_all_errors": true});
    let cpu = json!({"metrics": {"system.cpu.utilization": {"enabled": true}, "system.cpu.time": {"enabled": false}}});
    let scrapers = json!({"cpu": cpu, "memory": {}, "load": {}, "disk": {}, "network": {}, "processes": {}, "system": {}, "process": process});
    let job = super::polling(
        "hostmetrics",
        json!({"collection_interval": "200ms", "initial_delay": "0s", "scrapers": scrapers}),
    );
    let running = job.start();
    let values = |name| {
        Vec::from_iter(points_of(&job, "out.json", name).iter().map(|point| {
            point["asDouble"]
                .as_f64()
                .or(point["asInt"].as_f64())
                .unwrap()
        }))
    };
    assert!(eventually(|| !values("system.cpu.utilization").is_empty()));
    running.stop().exits(0).never_says("could not be taken");
    assert!((values("system.cpu.utilization")[..8].iter().sum::<f64>() - 1.0).abs() < 1e-9);
    assert!(values("system.cpu.time").is_empty());
    assert!(
        values("process.memory.usage")
            .iter()
            .any(|bytes| *bytes > 1e6)
    );
}

#[test]
fn faults_are_counted_as_the_kernel_counts_them_and_one_bad_scraper_costs_no_other() {
    let scrapers = json!({"paging": {}, "network": {"metrics": {"system.network.conntrack.max": {"enabled": true}}}});
    let job = super::polling(
        "hostmetrics",
        json!({"root_path": project_path("testdata/host"), "initial_delay": "0s", "scrapers": scrapers}),
    );
    let running = job.start();
    assert!(eventually(|| !points_of(
        &job,
        "out.json",
        "system.network.io"
    )
    .is_empty()));
    running.stop().exits(0).says("nf_conntrack_max");
    let faults = Vec::from_iter(
        points_of(&job, "out.json", "system.paging.faults")
            .iter()
            .map(|point| point["asInt"].clone()),
    );
    assert_eq!(faults, [70, 8930]);

    let job = super::polling(
        "hostmetrics",
        json!({"root_path": "nowhere", "scrapers": {"cpu": {}}}),
    );
    job.run()
        .exits(1)
        .says("root_path must hold the host's /proc");
}
