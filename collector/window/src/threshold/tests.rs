use super::*;
use crate::aggregate::tests::{column, points};

fn example() -> Levels {
    let mut levels = Levels::new(30.0, 2.0, Duration::from_secs(5));
    levels.decrease_trigger_factor = 0.4;
    levels.decrease_scale_factor = 0.5;
    levels.decrease_after = Duration::from_secs(5);
    levels.min_level = 10.0;
    levels.max_level = 70.0;
    levels
}

/// Each sample goes to a new handler, restored from the last. A second group runs beside it.
fn levels(levels: &Levels, samples: &[(i64, f64)]) -> Vec<f64> {
    let mut saved = None::<Vec<u8>>;
    let mut out = Vec::new();
    for (time, value) in samples {
        let mut handler = Threshold::new("v", "level", levels.clone(), Limits::default()).unwrap();
        saved
            .iter()
            .for_each(|saved| handler.restore(saved).unwrap());
        let batch = points(&[
            ("a", *time, *value),
            ("c", *time, f64::NAN),
            ("b", *time, 20.0),
        ]);
        let [level, other] = column(&handler.handle(vec![batch]).unwrap(), "level")[..] else {
            panic!()
        };
        assert_eq!((other.1, handler.passed_over()[0].1), (30.0, 1));
        out.push(level.1);
        saved = Some(handler.snapshot().unwrap());
    }
    out
}

#[test]
fn the_level_rises_and_falls_within_its_limits() {
    let times = [100, 101, 106, 107, 108, 114, 115, 121, 127, 133];
    let samples = Vec::from_iter(
        times
            .into_iter()
            .zip([20, 40, 40, 40, 65, 65, 5, 5, 5, 5].map(f64::from)),
    );
    assert_eq!(
        levels(&example(), &samples),
        [30.0, 30.0, 30.0, 60.0, 60.0, 70.0, 70.0, 35.0, 17.5, 10.0]
    );
}

#[test]
fn a_short_dip_leaves_the_level_alone() {
    assert_eq!(
        levels(&example(), &[(100, 5.0), (101, 20.0), (102, 14.0)]),
        [30.0; 3]
    );
    let rising = Levels::new(30.0, 2.0, Duration::from_secs(5));
    assert_eq!(
        levels(
            &rising,
            &[
                (100, -1.0),
                (101, 5.0),
                (102, 5.0),
                (103, -1.0),
                (109, -1.0)
            ]
        ),
        [30.0; 5]
    );
}

#[test]
fn an_older_row_changes_nothing_and_a_long_gap_starts_afresh() {
    let samples = [
        (100, 40.0),
        (90, 20.0),
        (106, 40.0),
        (9000, 40.0),
        (9001, 40.0),
    ];
    assert_eq!(levels(&example(), &samples), [30.0, 30.0, 60.0, 60.0, 30.0]);
}
