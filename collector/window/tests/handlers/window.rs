use std::time::Duration;

use freshet_window::groups::Limits;
use freshet_window::points::Value::{Int, Text};
use freshet_window::{Flush, Length, RecordBatchHandler, Window};

use crate::support::*;

fn window(period: u64, every: u64, fill: bool) -> Window {
    Window::new(seconds(period), seconds(every), fill, Limits::default()).unwrap()
}

fn stepped_by_field() -> Window {
    let every = Length::from_field("e", seconds(1), seconds(30));
    Window::dynamic(Length::fixed(seconds(20)), every, false, Limits::default()).unwrap()
}

#[test]
fn overlapping_windows_repeat_rows_and_the_last_is_sent_at_the_end() {
    let input = at_seconds(&[100, 105, 110, 115, 120, 125, 130]);
    let expected = [
        vec![100, 105],
        vec![100, 105, 110, 115],
        vec![110, 115, 120, 125],
        vec![120, 125, 130],
    ];
    assert_eq!(times(&run(window(20, 10, false), &input)), expected);
    assert_eq!(times(&run(window(20, 10, true), &input)), expected[1..]);
}

#[test]
fn a_gap_sends_nothing() {
    let output = feed(
        &mut window(10, 10, false),
        &at_seconds(&[100, 105, 135, 140]),
    );
    assert_eq!(times(&output), [vec![100, 105], vec![135]]);
}

#[test]
fn a_row_pulls_the_deadline_in() {
    let input = [
        (100, 10),
        (105, 10),
        (110, 10),
        (112, 5),
        (115, 5),
        (120, 5),
    ];
    let output = feed(
        &mut stepped_by_field(),
        &input.map(|(time, e)| point("a", time, &[("e", Int(e))])),
    );
    assert_eq!(
        times(&output),
        [
            vec![100, 105],
            vec![100, 105, 110, 112],
            vec![100, 105, 110, 112, 115]
        ]
    );
}

#[test]
fn an_unusable_length_is_counted_and_its_row_kept() {
    let mut window = stepped_by_field();
    let values = [Int(10), Int(0), Int(-1), Int(i64::MAX), Text("x")];
    feed(
        &mut window,
        &values.map(|value| point("a", 100, &[("e", value)])),
    );
    assert_eq!(times(&window.flush(Flush::EndOfInput).unwrap()), [[100; 5]]);
    assert_eq!(window.passed_over(), [("unusable window length", 4)]);
}

#[test]
fn zero_is_refused_and_any_jump_is_one_step() {
    assert!(Window::new(seconds(1), Duration::ZERO, false, Limits::default()).is_err());
    let step = Duration::from_nanos(1);
    let input = [i64::MIN, 0, 1, i64::MAX].map(|time| point_at("a", time, &[]));
    let output = run(
        Window::new(step, step, false, Limits::default()).unwrap(),
        &input,
    );
    assert_eq!((output.len(), points(&output)), (4, input.to_vec()));
}

#[test]
fn a_row_of_a_closed_window_is_late_and_one_of_the_open_window_is_sorted_in() {
    let mut window = window(10, 10, false);
    assert_eq!(
        times(&feed(&mut window, &at_seconds(&[100, 115, 101, 110, 120]))),
        [vec![100], vec![110, 115]]
    );
    assert_eq!(window.passed_over(), [("late", 1)]);
}

#[test]
fn each_group_has_its_own_window_whole_though_columns_change() {
    let a = [
        point("a", 100, &[("v", Int(1))]),
        point("a", 101, &[("v", Text("x")), ("w", Int(2))]),
    ];
    let b = point("b", 100, &[("v", Int(3))]);
    let output = run(
        window(10, 10, false),
        &[a[0].clone(), b.clone(), a[1].clone()],
    );
    assert_eq!(times(&output), [vec![100, 101], vec![100]]);
    let found = points(&output);
    assert_eq!((found[1].fields().count(), &found[2]), (2, &b));
    assert!(found[1].fields().any(|field| field == ("v", Text("x"))));
}

#[test]
fn caps_pass_rows_over_until_an_idle_group_makes_room() {
    let mut limits = Limits::default();
    limits.max_groups = 1;
    limits.idle = seconds(5);
    limits.max_held_bytes = 2 * point("a", 0, &[]).size();
    let mut window = Window::new(seconds(10), seconds(10), false, limits).unwrap();
    feed(
        &mut window,
        &[("a", 1), ("b", 1), ("a", 2), ("a", 3)].map(|(host, time)| point(host, time, &[])),
    );
    assert_eq!(
        window.passed_over(),
        [("too many groups", 1), ("too many rows held", 1)]
    );
    let ticks =
        [60, 4, 1].map(|passed| times(&window.flush(Flush::Tick(seconds(passed))).unwrap()));
    assert_eq!(ticks, [vec![], vec![], vec![vec![1, 2]]]);
    assert_eq!(
        times(&run(window, &[point("b", 7, &[]), point("b", 8, &[])])),
        [[7, 8]]
    );
}

#[test]
fn a_snapshot_that_is_cut_short_is_refused_and_changes_nothing() {
    let mut window = window(10, 10, false);
    feed(&mut window, &at_seconds(&[100, 101]));
    let snapshot = window.snapshot().unwrap();
    assert!(window.restore(&snapshot[..snapshot.len() - 1]).is_err());
    assert_eq!(times(&run(window, &[])), [[100, 101]]);
}
