//! The varied input, through Parquet and back.

use crate::input::{Input, Request};
use crate::support::job::Job;

#[test]
fn parquet_keeps_every_field() {
    let job = Job::empty();
    for (number, Request { signal, json }) in Input::all().requests().iter().enumerate() {
        job.write(&format!("archive/{signal}_{number}.json"), json);
    }
    let replay = |source, target| job.run_with(&["rehydrate", source, "--into", target]);
    replay("archive", "parquet:tables").exits(0);
    let [before, after] = ["archive", "tables"].map(|source| {
        let output = replay(source, "-");
        let mut records = Vec::from_iter(output.exits(0).stdout.lines().map(str::to_owned));
        records.sort();
        records
    });
    assert_eq!(before.len(), Input::all().records());
    for (after, before) in after.iter().zip(&before) {
        assert_eq!(after, before);
    }
    assert_eq!(after.len(), before.len());
}
