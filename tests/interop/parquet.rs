//! The varied input, through Parquet and back.

use serde_json::Value;

use crate::input::{Request, Varied};
use crate::support::job::Job;

fn count_records(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(count_records).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, inner)| match key.as_str() {
                "logRecords" | "spans" | "dataPoints" => inner.as_array().unwrap().len(),
                _ => count_records(inner),
            })
            .sum(),
        _ => 0,
    }
}

#[test]
fn parquet_keeps_every_field() {
    let job = Job::empty();
    let mut written = 0;
    for (number, Request { signal, json }) in Varied::all().requests().iter().enumerate() {
        job.write(&format!("archive/{signal}_{number}.json"), json);
        written += count_records(&serde_json::from_slice(json).unwrap());
    }
    let replay = |source, target| job.run_with(&["rehydrate", source, "--into", target]);
    replay("archive", "parquet:tables").exits(0);
    let [before, after] = ["archive", "tables"].map(|source| {
        let output = replay(source, "-");
        let mut records = Vec::from_iter(output.exits(0).stdout.lines().map(str::to_owned));
        records.sort();
        records
    });
    assert_eq!(before.len(), written);
    for (after, before) in after.iter().zip(&before) {
        assert_eq!(after, before);
    }
    assert_eq!(after.len(), before.len());
}
