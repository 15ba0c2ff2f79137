use std::time::Duration;

use arrow_array::RecordBatch;
use freshet_window::points::{BatchBuilder, Head, PackedPoint, Rows, Value};
use freshet_window::{Flush, Group, RecordBatchHandler};

pub const SECOND: i64 = 1_000_000_000;

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A point of `cpu`, grouped by its tag `host`.
pub fn point_at(host: &str, time: i64, fields: &[(&str, Value)]) -> PackedPoint {
    let group = Group {
        tags: vec![("host".into(), host.into())],
        ..Group::default()
    }
    .encode();
    let head = Head {
        time,
        name: "cpu",
        database: "db",
        retention_policy: "rp",
        group: &group,
    };
    PackedPoint::new(head, [("host", host)], fields.iter().copied())
}

pub fn point(host: &str, second: i64, fields: &[(&str, Value)]) -> PackedPoint {
    point_at(host, second * SECOND, fields)
}

pub fn at_seconds(times: &[i64]) -> Vec<PackedPoint> {
    times
        .iter()
        .map(|&time| point("a", time, &[("v", Value::Int(1))]))
        .collect()
}

pub fn batches(points: &[PackedPoint]) -> Vec<RecordBatch> {
    let mut builder = BatchBuilder::new();
    points
        .iter()
        .for_each(|point| builder.push(point.head(), point.tags(), point.fields()));
    builder.finish().unwrap()
}

pub fn points(batches: &[RecordBatch]) -> Vec<PackedPoint> {
    Rows::of_all(batches)
        .unwrap()
        .iter()
        .flat_map(Rows::iter)
        .map(PackedPoint::of)
        .collect()
}

pub fn feed(handler: &mut dyn RecordBatchHandler, points: &[PackedPoint]) -> Vec<RecordBatch> {
    handler.handle(batches(points)).unwrap()
}

pub fn run(mut handler: impl RecordBatchHandler, points: &[PackedPoint]) -> Vec<RecordBatch> {
    [
        feed(&mut handler, points),
        handler.flush(Flush::EndOfInput).unwrap(),
    ]
    .concat()
}

/// The seconds of each batch's rows.
pub fn times(batches: &[RecordBatch]) -> Vec<Vec<i64>> {
    batches
        .chunks(1)
        .map(|batch| {
            points(batch)
                .iter()
                .map(|point| point.time() / SECOND)
                .collect()
        })
        .collect()
}

pub fn numbers(batches: &[RecordBatch], key: &str) -> Vec<Option<f64>> {
    Rows::of_all(batches)
        .unwrap()
        .iter()
        .flat_map(Rows::iter)
        .map(|row| row.field(key)?.number())
        .collect()
}
