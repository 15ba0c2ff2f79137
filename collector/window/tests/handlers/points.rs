use freshet_window::Group;
use freshet_window::points::Value::{Bool, Double, Int, Text};
use freshet_window::points::{BatchBuilder, Head, PackedPoint};

use crate::support::*;

#[test]
fn a_group_survives_the_separators_of_the_group_string() {
    let tags = vec![("a,b".into(), "c=d\n".into()), ("e".into(), String::new())];
    let by_name = |measurement: &str| Group {
        by_name: true,
        measurement: measurement.into(),
        tags: vec![],
    };
    for group in [
        Group::default(),
        by_name(""),
        by_name("cpu"),
        Group {
            tags,
            ..by_name("cpu")
        },
    ] {
        assert_eq!(Group::decode(&group.encode()).unwrap(), group);
    }
    assert!(Group::decode(&[2, 9]).is_err());
}

#[test]
fn tags_fields_and_fixed_columns_do_not_clash_and_nulls_are_left_out() {
    let head = Head {
        time: 1,
        name: "cpu",
        ..Head::default()
    };
    let input = [
        PackedPoint::new(
            head,
            [("name", "x"), ("time", "y")],
            [("name", Int(1)), ("time", Bool(true))],
        ),
        PackedPoint::new(Head::default(), [], [("other", Text(""))]),
    ];
    assert_eq!(batches(&input).len(), 1);
    assert_eq!(points(&batches(&input)), input);
}

#[test]
fn numbers_widen_unless_that_would_round_them() {
    let of = |values: &[_]| {
        values
            .iter()
            .map(|&value| point("a", 1, &[("v", value)]))
            .collect::<Vec<_>>()
    };
    let widened = batches(&of(&[Int(1), Double(2.5), Int(3)]));
    assert_eq!(
        points(&widened),
        of(&[Double(1.0), Double(2.5), Double(3.0)])
    );
    let mixed = of(&[
        Int(i64::MAX),
        Double(0.5),
        Int(i64::MIN),
        Text("x"),
        Bool(true),
        Int(1),
    ]);
    assert_eq!(points(&batches(&mixed)), mixed);
    assert_eq!(points(&[BatchBuilder::whole(&mixed).unwrap()]), mixed);
}

#[test]
fn a_new_key_in_every_point_takes_linear_memory() {
    let input: Vec<_> = (0..3000)
        .map(|n| point("a", n, &[(&format!("k{n}"), Int(n))]))
        .collect();
    for output in [batches(&input), vec![BatchBuilder::whole(&input).unwrap()]] {
        let cells: usize = output
            .iter()
            .map(|batch| batch.num_rows() * batch.num_columns())
            .sum();
        assert!(cells < 200 * input.len(), "{cells}");
        assert_eq!(points(&output), input);
    }
}
