//! A storage directory that is in use or damaged stops the start.

use std::fs;

use crate::support::fixtures::{each_once, files_below, log_objects};
use crate::support::job::Job;
use crate::support::mock_s3::{Fault, MockS3, Op};

#[test]
fn a_second_collector_on_the_directory_refuses_to_start_and_the_first_goes_on() {
    let s3 = MockS3::holding(log_objects(3, 10));
    s3.inject(Op::Get, "", Fault::Stall);
    let job = Job::replay(&s3);
    let mut first = job.start();
    first.wait_until("it downloads", |_| s3.count(Op::Get, "") > 0);
    job.run().exits(1).says("in use by another run");
    job.run_with(&["--config", "config.yaml", "--restart"])
        .exits(1)
        .says("in use by another run");

    s3.heal();
    first.wait().exits(0);
    assert_eq!(job.seqs(), each_once(0..30));
}

#[test]
fn damage_to_any_file_is_reported_or_harmless_and_never_taken_for_no_progress() {
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let damages: [Damage; 3] = [
        |_| None,
        |_| Some(Vec::new()),
        |bytes| Some(bytes.iter().map(|byte| byte ^ 0x55).collect()),
    ];
    let s3 = MockS3::holding(log_objects(3, 10));
    let job = Job::replay(&s3);
    job.run().exits(0);
    let store = job.path("state/freshet.store");
    let files = files_below(&store)
        .into_iter()
        .map(|name| (fs::read(store.join(&name)).unwrap(), name));
    let files = Vec::from_iter(files);

    for damage in damages {
        let mut reports = 0;
        for (_, victim) in &files {
            fs::remove_dir_all(&store).unwrap();
            for (bytes, name) in &files {
                if let Some(bytes) = if name == victim {
                    damage(bytes.clone())
                } else {
                    Some(bytes.clone())
                } {
                    job.write(&format!("state/freshet.store/{name}"), bytes);
                }
            }
            let output = job.run();
            if output.code == Some(0) {
                output.prints("3 objects already done");
            } else {
                output.exits(1).says("is damaged");
                reports += 1;
            }
            assert_eq!(job.seqs(), each_once(0..30), "{victim}");
        }
        assert!(reports > 0);
    }
}

#[test]
fn a_collector_that_keeps_running_keeps_its_storage_locked() {
    let s3 = MockS3::holding(log_objects(1, 1));
    let job = Job::replay(&s3);
    let mut first = job.start_with(&["--config", "config.yaml", "--keep-running"]);
    first.wait_until("the replay is over", |output| {
        output.contains("running on until stopped")
    });
    job.run().exits(1).says("state");
}
