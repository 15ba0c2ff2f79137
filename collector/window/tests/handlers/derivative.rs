use freshet_window::groups::Limits;
use freshet_window::points::PackedPoint;
use freshet_window::points::Value::{Double, Int, Text};
use freshet_window::{Derivative, DerivativeCase, Flush, RecordBatchHandler};

use crate::support::*;

pub fn derivative(unit: u64, neighbourhood: u64, wait: bool) -> Derivative {
    let cases = vec![
        DerivativeCase::new("v", 1, "d"),
        DerivativeCase::new("v", 2, "d2"),
    ];
    Derivative::new(
        cases,
        seconds(unit),
        seconds(neighbourhood),
        wait,
        Limits::default(),
    )
    .unwrap()
}

fn squares(count: i64) -> Vec<PackedPoint> {
    (0..count)
        .map(|n| point("a", 100 + n, &[("v", Int(n * n))]))
        .collect()
}

#[test]
fn rows_wait_for_later_neighbours_or_the_end() {
    let mut handler = derivative(1, 1, true);
    let output = feed(&mut handler, &squares(5));
    assert_eq!(numbers(&output, "d"), [1.0, 2.0, 4.0].map(Some));
    assert_eq!(numbers(&output, "d2"), [None, Some(2.0), Some(2.0)]);
    assert_eq!(
        numbers(&handler.flush(Flush::EndOfInput).unwrap(), "d"),
        [6.0, 7.0].map(Some)
    );
}

#[test]
fn without_waiting_only_earlier_rows_count() {
    let output = feed(&mut derivative(1, 1, false), &squares(5));
    assert_eq!(
        numbers(&output, "d"),
        [None, Some(1.0), Some(3.0), Some(5.0), Some(7.0)]
    );
    assert_eq!(numbers(&output, "d2"), [None; 5]);
}

#[test]
fn times_are_not_truncated_to_the_unit_and_a_wide_neighbourhood_is_stable() {
    let results = numbers(&run(derivative(10, 1000, true), &squares(500)), "d");
    assert_eq!(results.len(), 500);
    for (n, result) in results.into_iter().enumerate() {
        assert!(
            (result.unwrap() - 20.0 * n as f64).abs() < 1e-5,
            "{n}: {result:?}"
        );
    }
}

#[test]
fn columns_may_change_and_late_rows_are_counted() {
    let mut handler = derivative(1, 5, false);
    let input = [
        point("a", 100, &[("v", Int(0))]),
        point("a", 101, &[("v", Text("x"))]),
        point("a", 102, &[("v", Double(4.0)), ("new", Int(1))]),
        point("a", 101, &[("v", Int(9))]),
        point("a", 102, &[("v", Double(5.0))]),
    ];
    assert_eq!(
        numbers(&feed(&mut handler, &input), "d"),
        [None, None, Some(2.0), None]
    );
    assert_eq!(handler.passed_over(), [("late", 1)]);
}
