use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{BooleanArray, Int64Array, RecordBatch};
use freshet_window::groups::Limits;
use freshet_window::points::Value::{Double, Int};
use freshet_window::{
    Defaults, Filter, Group, GroupBy, Join, Log, Map, Pipeline, RecordBatchHandler, Sort, Window,
    columns,
};

use crate::derivative::derivative;
use crate::support::*;

fn v(batch: &RecordBatch) -> &Int64Array {
    batch[columns::field("v").as_str()].as_primitive::<Int64Type>()
}

#[test]
fn a_pipeline_defaults_filters_maps_sorts_and_logs() {
    let pipeline = Pipeline::new()
        .then(Defaults::new().field("v", Int(5)).tag("dc", "x"))
        .then(Filter::new(|batch| {
            Ok(BooleanArray::from_unary(v(batch), |v| v > 1))
        }))
        .then(Map::new().column(columns::field("w"), |batch| {
            Ok(Arc::new(v(batch).unary::<_, Int64Type>(|v| -v)))
        }))
        .then(Sort::new([columns::field("absent"), columns::field("w")]))
        .then(Log::new(tracing::Level::DEBUG));
    let with = |time, v| point("a", time, &[("v", Int(v))]);
    let output = run(
        pipeline,
        &[with(1, 1), point("a", 2, &[]), with(3, 9), with(4, 5)],
    );
    assert_eq!(times(&output), [[3, 2, 4]]);
    assert_eq!(numbers(&output, "w"), [-9.0, -5.0, -5.0].map(Some));
    assert!(
        points(&output)
            .iter()
            .all(|point| point.tags().any(|tag| tag == ("dc", "x")))
    );
}

#[test]
fn an_expression_that_does_not_fit_is_an_error() {
    let input = batches(&at_seconds(&[1, 2]));
    let error = Filter::new(|_| Ok(vec![true].into()))
        .handle(input.clone())
        .unwrap_err();
    assert_eq!(error.to_string(), "a filter returned 1 values for 2 rows");
    let error = Map::new()
        .column("w", |batch| Ok(Arc::new(v(batch).clone())))
        .handle(input)
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "a point has no place for the column `w` of Int64"
    );
}

#[test]
fn grouping_adds_to_the_earlier_grouping() {
    let output = run(
        GroupBy::new(["dc"], true),
        &[point("b", 1, &[]), point("a", 2, &[]), point("b", 3, &[])],
    );
    assert_eq!(times(&output), [vec![2], vec![1, 3]]);
    let tags = vec![("dc".into(), String::new()), ("host".into(), "a".into())];
    let group = Group::decode(points(&output)[0].head().group).unwrap();
    assert_eq!(
        group,
        Group {
            by_name: true,
            measurement: "cpu".into(),
            tags
        }
    );
}

#[test]
fn a_join_absorbs_rows_within_the_tolerance() {
    let x = [
        point("a", 100, &[("x", Int(1))]),
        point("b", 101, &[("x", Int(7))]),
    ];
    let y = [
        point("a", 101, &[("x", Double(8.5)), ("y", Int(2))]),
        point("a", 105, &[("y", Int(3))]),
    ];
    let output = Join::new(["host"], seconds(2))
        .handle([batches(&x), batches(&y)].concat())
        .unwrap();
    assert_eq!(
        points(&output),
        [
            point("a", 100, &[("x", Int(1)), ("y", Int(2))]),
            x[1].clone(),
            y[1].clone()
        ]
    );
}

#[test]
fn a_pipeline_whose_restore_fails_halfway_is_as_it_was() {
    let window = || Window::new(seconds(10), seconds(10), false, Limits::default()).unwrap();
    let other = Pipeline::new()
        .then(window())
        .then(derivative(1, 1, true))
        .snapshot()
        .unwrap();
    let mut pipeline = Pipeline::new().then(window()).then(window());
    feed(&mut pipeline, &at_seconds(&[100]));
    assert!(
        pipeline
            .restore(&other)
            .unwrap_err()
            .to_string()
            .contains("derivative")
    );
    assert_eq!(times(&run(pipeline, &[])), [[100]]);
}
