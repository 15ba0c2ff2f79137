//! A bucket that keeps growing, and knows which numbered records each of its objects holds.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::fixtures::{NANOS, gzip, key, log_record, log_request};
use crate::support::minio::Bucket;

/// Objects of the first size are grouped into a unit, and those of the second are cut.
const SMALL: Range<u64> = 1..6;
const LARGE: Range<u64> = 45..90;
pub const UNIT_RECORDS: Range<u64> = 8..40;
const DAY_NANOS: u64 = 86_400_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Logs,
    Traces,
    Metrics,
}

pub struct Archive {
    pub bucket: Bucket,
    /// Every object that was ever put.
    objects: BTreeMap<String, (Signal, Range<u64>)>,
    records: u64,
}

impl Archive {
    pub fn new() -> Self {
        Self {
            bucket: Bucket::new(),
            objects: BTreeMap::new(),
            records: 0,
        }
    }

    /// Adds a large object and a few small ones of one signal, before, between and after those that
    /// are there.
    pub fn grow(&mut self, rng: &mut Rng) {
        let signal = [Signal::Logs, Signal::Traces, Signal::Metrics][self.objects.len() / 4 % 3];
        for sizes in [LARGE, SMALL, SMALL, SMALL] {
            let seqs = self.records..self.records + rng.u64(sizes);
            self.records = seqs.end;
            let name = format!("{signal:?}_{}-{}.json.gz", rng.u16(..), seqs.start).to_lowercase();
            let key = key(&format!("13:0{}", rng.u8(..4)), &name);
            self.bucket.put(&key, gzip(request(signal, seqs.clone())));
            self.objects.insert(key, (signal, seqs));
        }
    }

    pub fn records(&self) -> u64 {
        self.records
    }

    /// The numbers of the records of `signal`, but for those of the objects `except`.
    pub fn seqs(&self, signal: Signal, except: &BTreeSet<String>) -> BTreeSet<u64> {
        let objects = self
            .objects
            .iter()
            .filter(|(key, (of, _))| *of == signal && !except.contains(*key));
        objects.flat_map(|(_, (_, seqs))| seqs.clone()).collect()
    }
}

fn request(signal: Signal, seqs: Range<u64>) -> String {
    match signal {
        Signal::Logs => log_request(seqs.map(record)),
        Signal::Traces => {
            json!({"resourceSpans": [{"scopeSpans": [{"spans": Value::from_iter(seqs.map(span))}]}]})
                .to_string()
        }
        // Two types, so that a unit goes to two tables.
        Signal::Metrics => {
            let (gauge, sum): (Vec<_>, Vec<_>) = seqs.partition(|seq| seq % 2 == 0);
            let points = |seqs: Vec<u64>| Value::from_iter(seqs.into_iter().map(point));
            let metrics = json!([
                {"name": "g", "gauge": {"dataPoints": points(gauge)}},
                {"name": "s", "sum": {"aggregationTemporality": 2, "dataPoints": points(sum)}},
            ]);
            json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]}).to_string()
        }
    }
}

/// Now and then the day before, so that some units take an insert for each of two partitions.
fn time(seq: u64) -> u64 {
    NANOS + seq * 1_000_000 - if seq.is_multiple_of(50) { DAY_NANOS } else { 0 }
}

fn attributes(seq: u64) -> Value {
    json!([{"key": "seq", "value": {"intValue": seq}}])
}

fn record(seq: u64) -> Value {
    let mut record = log_record(seq, "text");
    record["timeUnixNano"] = time(seq).into();
    record
}

/// Each span is a trace of its own, whose id is a 1 and then its number in decimal. So it has one
/// row in the lookup.
fn span(seq: u64) -> Value {
    json!({
        "traceId": format!("1{seq:031}"), "spanId": "0102030405060708", "name": "span",
        "startTimeUnixNano": time(seq), "endTimeUnixNano": time(seq) + 1, "attributes": attributes(seq),
    })
}

fn point(seq: u64) -> Value {
    json!({"timeUnixNano": time(seq), "asInt": seq, "attributes": attributes(seq)})
}
