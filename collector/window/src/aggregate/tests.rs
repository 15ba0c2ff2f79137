use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{
    ArrayRef, BinaryArray, DictionaryArray, Float64Array, Int64Array, RecordBatch,
    TimestampNanosecondArray, UInt32Array,
};
use proptest::prelude::*;

use super::sketch::Sketch;
use super::*;
use crate::points::{Field, Keys};
use crate::{Flush, RecordBatchHandler, columns};

const SECOND: i64 = 1_000_000_000;

/// Rows of a group, a second and the field `v`.
pub(crate) fn points(rows: &[(&str, i64, f64)]) -> RecordBatch {
    with_values(
        rows,
        Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.2))),
    )
}

fn with_values(rows: &[(&str, i64, f64)], values: ArrayRef) -> RecordBatch {
    let groups = Arc::new(BinaryArray::from_iter_values(rows.iter().map(|row| row.0)));
    let groups = Arc::new(DictionaryArray::new(
        UInt32Array::from_iter_values(0..rows.len() as u32),
        groups,
    ));
    let times = Arc::new(TimestampNanosecondArray::from_iter_values(
        rows.iter().map(|row| row.1 * SECOND),
    ));
    RecordBatch::try_from_iter([
        ("field:v", values),
        (columns::TIME, times),
        (columns::GROUP, groups),
    ])
    .unwrap()
}

/// Each row's second, and its value of `field`.
pub(crate) fn column(batches: &[RecordBatch], field: &str) -> Vec<(i64, f64)> {
    let mut found = Vec::new();
    for batch in batches {
        let value = |row| {
            Field::new(batch, &columns::field(field))
                .get(row)
                .unwrap()
                .number()
                .unwrap()
        };
        found.extend(
            Keys::new(batch)
                .unwrap()
                .times
                .iter()
                .enumerate()
                .map(|(row, time)| (time / SECOND, value(row))),
        );
    }
    found
}

fn reduce(function: &str, rule: &str, batch: RecordBatch) -> Vec<RecordBatch> {
    let aggregation = format!("{function}(v) as v.out").parse().unwrap();
    Aggregate::new(vec![aggregation], rule.parse().unwrap())
        .unwrap()
        .handle(vec![batch])
        .unwrap()
}

fn means(windowing: Windowing) -> WindowedAggregate {
    WindowedAggregate::new(
        vec!["mean(v) as m".parse().unwrap()],
        TimeRule::Last,
        windowing,
    )
    .unwrap()
}

fn feed(handler: &mut WindowedAggregate, rows: &[(&str, i64, f64)]) -> Vec<(i64, f64)> {
    column(&handler.handle(vec![points(rows)]).unwrap(), "m")
}

fn flush(handler: &mut WindowedAggregate, reason: Flush) -> Vec<(i64, f64)> {
    column(&handler.flush(reason).unwrap(), "m")
}

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[test]
fn one_point_from_the_future_closes_none_of_its_own_series_windows() {
    let mut handler = means(Windowing::aligned(seconds(10), seconds(0)));
    assert_eq!(
        feed(
            &mut handler,
            &[("a", 100, 1.0), ("a", 1_000_000, 9.0), ("a", 105, 3.0)]
        ),
        []
    );
    assert_eq!(feed(&mut handler, &[("a", 110, 5.0)]), [(105, 2.0)]);
}

#[test]
fn an_aggregation_is_a_call_and_a_name() {
    assert_eq!(
        "p99.9(a.b)  as x.y".parse(),
        Ok(Aggregation::new(Function::Percentile(99.9), "a.b", "x.y"))
    );
    for bad in [
        "mean(idle)",
        "mean( idle ) as x",
        "mean() as x",
        "MEAN(v) as x",
        "p101(v) as x",
        "p(v) as x",
        "",
    ] {
        assert!(bad.parse::<Aggregation>().is_err(), "{bad}");
    }
}

#[test]
fn each_group_of_a_batch_gives_one_row() {
    let batch = points(&[
        ("a", 100, 1.0),
        ("b", 90, 7.0),
        ("a", 101, 5.0),
        ("a", 102, 3.0),
    ]);
    let functions = [
        "mean", "max", "min", "sum", "first", "last", "median", "p95",
    ];
    for (function, value) in functions
        .into_iter()
        .zip([3.0, 5.0, 1.0, 9.0, 1.0, 3.0, 3.0, 5.0])
    {
        assert_eq!(
            column(&reduce(function, "last", batch.clone()), "v.out"),
            [(102, value), (90, 7.0)],
            "{function}"
        );
    }
    assert_eq!(
        column(&reduce("count", "first", batch.clone()), "v.out"),
        [(100, 3.0), (90, 1.0)]
    );
    assert_eq!(
        column(&reduce("count", "mean", batch), "v.out"),
        [(101, 3.0), (90, 1.0)]
    );
}

#[test]
fn ties_in_time_are_broken_as_in_sdp() {
    let rows = [("a", 1, 1.0), ("a", 1, 2.0), ("a", 2, 3.0), ("a", 2, 4.0)];
    for (rows, function, value) in [
        (&rows[..], "first", 2.0),
        (&rows, "last", 3.0),
        (&rows[..2], "first", 1.0),
        (&rows[..2], "last", 1.0),
    ] {
        assert_eq!(
            column(&reduce(function, "last", points(rows)), "v.out")[0].1,
            value
        );
    }
}

#[test]
fn integers_stay_exact_and_their_mean_is_a_double() {
    let of = |values: [i64; 2]| {
        with_values(
            &[("a", 1, 0.0); 2],
            Arc::new(Int64Array::from(values.to_vec())),
        )
    };
    assert_eq!(
        column(&reduce("mean", "last", of([1, 2])), "v.out"),
        [(1, 1.5)]
    );
    let sum = reduce("sum", "last", of([i64::MAX - 2, 1]));
    assert_eq!(
        sum[0]["field:v.out"].as_primitive::<Int64Type>().value(0),
        i64::MAX - 1
    );
    assert_eq!(
        column(&reduce("sum", "last", of([i64::MAX; 2])), "v.out"),
        [(1, 2f64.powi(64))]
    );
}

#[test]
fn unaligned_windows_follow_the_first_row() {
    let rows = [
        ("a", 100, 1.0),
        ("a", 101, 3.0),
        ("a", 102, 5.0),
        ("a", 103, 9.0),
        ("a", 104, 2.0),
    ];
    let each = [(100, 1.0), (101, 3.0), (102, 5.0), (103, 9.0)];
    for (period, closed, held) in [
        (1, &each[..], 2.0),
        (2, &[(101, 2.0), (103, 7.0)], 2.0),
        (5, &[], 4.0),
        (3, &[(102, 3.0)], 5.5),
    ] {
        let mut handler = means(Windowing::unaligned(seconds(period)));
        assert_eq!(feed(&mut handler, &rows), closed);
        assert_eq!(flush(&mut handler, Flush::EndOfInput), [(104, held)]);
    }
}

#[test]
fn groups_have_their_own_windows_and_late_rows_are_counted() {
    let mut handler = means(Windowing::unaligned(seconds(2)));
    let rows = Vec::from_iter((100..103).flat_map(|time| [("a", time, 1.0), ("b", time, 9.0)]));
    assert_eq!(feed(&mut handler, &rows), [(101, 1.0), (101, 9.0)]);
    assert_eq!(feed(&mut handler, &[("a", 110, 1.0)]), [(102, 1.0)]);
    assert_eq!(feed(&mut handler, &[("a", 101, 1.0), ("a", 105, 1.0)]), []);
    assert_eq!(handler.passed_over()[0], ("late", 2));
}

#[test]
fn an_idle_window_closes_once() {
    let mut handler = means(Windowing::aligned(seconds(60), seconds(10)));
    feed(&mut handler, &[("a", 61, 1.0)]);
    for (elapsed, closed) in [(500, &[][..]), (69, &[]), (1, &[(61, 1.0)])] {
        assert_eq!(flush(&mut handler, Flush::Tick(seconds(elapsed))), closed);
    }
    feed(&mut handler, &[("a", 62, 1.0)]);
    assert_eq!(
        (
            flush(&mut handler, Flush::EndOfInput),
            handler.passed_over()[0].1
        ),
        (vec![], 1)
    );
}

#[test]
fn silent_groups_make_room_and_their_windows_stay_closed() {
    let mut windowing = Windowing::aligned(seconds(10), seconds(0));
    windowing.max_groups = 3;
    windowing.expire_after = seconds(10);
    let mut handler = means(windowing);
    let mut rows = vec![
        ("gone", 0, 5.0),
        ("a", 0, 1.0),
        ("b", 0, 1.0),
        ("extra", 0, 7.0),
    ];
    rows.extend((1..40_000).flat_map(|time| [("a", time, 1.0), ("b", time, 1.0)]));
    rows.push(("gone", 1, 5.0));
    let odd = Vec::from_iter(
        feed(&mut handler, &rows)
            .into_iter()
            .filter(|row| row.1 != 1.0),
    );
    assert_eq!(
        (odd, handler.passed_over()),
        (vec![(0, 5.0)], vec![("late", 1), ("too many groups", 1)])
    );
}

#[test]
fn a_snapshot_for_other_windows_or_cut_short_is_refused() {
    let mut handler = means(Windowing::unaligned(seconds(2)));
    feed(&mut handler, &[("a", 1, 1.0)]);
    let saved = handler.snapshot().unwrap();
    assert!(
        means(Windowing::unaligned(seconds(3)))
            .restore(&saved)
            .is_err()
    );
    assert!((0..saved.len()).all(|length| handler.restore(&saved[..length]).is_err()));
    assert_eq!(flush(&mut handler, Flush::EndOfInput), [(1, 1.0)]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_sketch_keeps_its_error_in_any_order(mut values in prop::collection::vec(1.0..1024.0, 1..5000)) {
        let sketch = |values: &[f64]| {
            let mut sketch = Sketch::default();
            values.iter().for_each(|value| sketch.add(*value));
            sketch
        };
        let shuffled = sketch(&values);
        values.sort_by(f64::total_cmp);
        prop_assert_eq!(&shuffled, &sketch(&values));
        for percent in [1, 50, 95, 100] {
            let exact = values[(values.len() * percent).div_ceil(100) - 1];
            let error = (shuffled.percentile(percent as f64).unwrap() / exact - 1.0).abs();
            prop_assert!(error <= if values.len() > 1024 { 0.01 } else { 0.0 }, "{error}");
        }
    }
}
