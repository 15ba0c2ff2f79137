use freshet_window::groups::Limits;
use freshet_window::points::{PackedPoint, Value};
use freshet_window::{Flush, GroupDispatch, Length, Pipeline, RecordBatchHandler, Window};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::derivative::derivative;
use crate::support::*;

fn window() -> Window {
    let mut limits = Limits::default();
    limits.max_held_bytes = 1500;
    let [period, every] = ["v", "e"].map(|field| Length::from_field(field, seconds(1), seconds(4)));
    Window::dynamic(period, every, true, limits).unwrap()
}

/// Points of three groups, some out of order, each with whether to cut and restore after it.
fn inputs() -> impl Strategy<Value = Vec<(PackedPoint, bool)>> {
    let value = prop_oneof![4 => (0..9i64).prop_map(Value::Int), 1 => Just(Value::Text("x"))];
    let step = (
        prop::sample::select(&["a", "b", "c"][..]),
        -3..3i64,
        prop::sample::select(&["v", "e"][..]),
        value,
    );
    prop::collection::vec((step, any::<bool>()), 0..60).prop_map(|steps| {
        let make = |(((host, jitter, key, value), cut), time)| {
            (point(host, time + jitter, &[(key, value)]), cut)
        };
        steps.into_iter().zip(100i64..).map(make).collect()
    })
}

/// The output in one piece, and when cut up with a new handler restored at each cut.
fn both_ways<H: RecordBatchHandler>(
    make: impl Fn() -> H,
    input: &[(PackedPoint, bool)],
) -> [Vec<arrow_array::RecordBatch>; 2] {
    let bare =
        |part: &[(PackedPoint, bool)]| part.iter().map(|step| step.0.clone()).collect::<Vec<_>>();
    let mut handler = make();
    let mut output = Vec::new();
    for part in input.split_inclusive(|step| step.1) {
        output.extend(feed(&mut handler, &bare(part)));
        let snapshot = handler.snapshot().unwrap();
        handler = make();
        handler.restore(&snapshot).unwrap();
    }
    output.extend(handler.flush(Flush::EndOfInput).unwrap());
    [run(make(), &bare(input)), output]
}

/// Where batches are cut decides only the order of a point's keys.
fn in_key_order(point: &PackedPoint) -> PackedPoint {
    let mut fields: Vec<_> = point.fields().collect();
    fields.sort_by_key(|field| field.0);
    PackedPoint::new(point.head(), point.tags(), fields)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn cuts_and_restores_do_not_change_windows(input in inputs()) {
        let [whole, cut] = both_ways(window, &input).map(|output| (times(&output), points(&output)));
        prop_assert_eq!(whole, cut);
    }

    #[test]
    fn cuts_and_restores_do_not_change_derivatives(input in inputs(), wait: bool, reach in 1..60u64) {
        let [whole, cut] = both_ways(|| derivative(1, reach, wait), &input).map(|output| points(&output));
        prop_assert_eq!(whole, cut);
    }

    #[test]
    fn cuts_and_restores_do_not_change_a_dispatched_group(input in inputs()) {
        let each = || Ok(Pipeline::new().then(derivative(1, 9, true)).then(window()));
        let [whole, cut] = both_ways(|| GroupDispatch::new(each, Limits::default()), &input).map(|output| {
            let mut points: Vec<_> = points(&output).iter().map(in_key_order).collect();
            points.sort_by_key(|point| point.head().group.to_vec());
            points
        });
        prop_assert_eq!(whole, cut);
    }

    #[test]
    fn a_row_is_in_one_tumbling_window_or_is_counted(input in inputs()) {
        let input: Vec<_> = input.into_iter().map(|step| step.0).collect();
        let mut window = Window::new(seconds(3), seconds(3), false, Limits::default()).unwrap();
        let output = [feed(&mut window, &input), window.flush(Flush::EndOfInput).unwrap()].concat();
        let counted: u64 = window.passed_over().iter().map(|count| count.1).sum();
        prop_assert_eq!(points(&output).len() + counted as usize, input.len());
    }
}
