//! The five UDFs, with results worked out from SDP's rules.

use crate::host::*;

const MEAN: &str = "aggregate='mean(v) as m';emitTimeout=3600s";
const LEVEL: &str = "watch='v';as='level';defaultLevel=30.0;increaseScaleFactor=2.0;increaseAfter=5s;\
    decreaseTriggerFactor=0.4;decreaseScaleFactor=0.5;decreaseAfter=5s;minLevel=10.0;maxLevel=70.0";
const DERIVATIVES: &str = "derivative='v';as='d';derivative='v';order=2;as='d2'";
const WINDOW: &str = "staticPeriod=20s;staticEvery=10s;emitTimeout=3600s";

async fn call(name: &str, properties: &str, input: Vec<u8>) -> Vec<Said> {
    run(&named(name), &[init(properties), input]).await
}

#[tokio::test]
async fn batch_aggregate_gives_one_point_with_only_the_grouping_tags() {
    let input = [
        begin(),
        series(100, &[1.0, 5.0, 3.0]),
        end(),
        begin(),
        end(),
    ]
    .concat();
    for (rule, second) in [
        ("", 102),
        ("timeAggregateRule='last';timeAggregateRule='first'", 100),
    ] {
        let properties =
            format!("aggregate='mean(v) as v.mean';aggregate='max(v) as v.max';{rule}");
        let tags = map([("host", "a")]);
        let doubles = map([("v.mean", 3.0), ("v.max", 5.0)]);
        let said = call("batchAggregateUDF", &properties, input.clone()).await;
        assert_eq!(
            points(&said),
            [Point {
                tags,
                doubles,
                ..cpu(second, 0.0)
            }]
        );
    }
}

#[tokio::test]
async fn stream_aggregate_combines_points_within_the_tolerance_and_sends_the_last_window() {
    for (tolerance, expected) in [
        (
            0,
            &[(100, 1.0), (101, 3.0), (102, 5.0), (103, 9.0), (104, 2.0)][..],
        ),
        (1, &[(101, 2.0), (103, 7.0), (104, 2.0)]),
        (4, &[(104, 4.0)]),
    ] {
        let input = series(100, &[1.0, 3.0, 5.0, 9.0, 2.0]);
        let said = call(
            "streamAggregateUDF",
            &format!("{MEAN};tolerance={tolerance}s"),
            input,
        )
        .await;
        assert_eq!(column(&said, "m"), expected);
    }
}

#[tokio::test]
async fn groups_stay_apart_and_the_mean_of_integers_is_a_double() {
    let point = |host, v: i64| Point {
        tags: map([("host", host)]),
        doubles: Map::new(),
        ints: map([("v", v)]),
        ..cpu(1, 0.0)
    };
    let said = call(
        "streamAggregateUDF",
        MEAN,
        send([point("a=b,c", 1), point("b", 9), point("a=b,c", 2)]),
    )
    .await;
    let means = Map::from_iter(
        points(&said)
            .iter()
            .map(|point| (point.tags["host"].clone(), point.doubles["m"])),
    );
    assert_eq!(means, map([("a=b,c", 1.5), ("b", 9.0)]));
}

/// The seconds of each batch's points, having checked its size and its time.
fn windows(said: &[Said]) -> Vec<Vec<i64>> {
    let window = |batch: &[Said]| {
        let [Said::Begin(begin), .., Said::End(end)] = batch else {
            panic!("{batch:?}")
        };
        let seconds = Vec::from_iter(column(batch, "v").iter().map(|point| point.0));
        assert_eq!(
            (begin.size, end.tmax),
            (seconds.len() as i64, seconds.last().unwrap() * SECOND)
        );
        assert_eq!((&*end.name, &end.tags), ("cpu", &map([("host", "a")])));
        seconds
    };
    said[1..]
        .split_inclusive(|said| matches!(said, Said::End(_)))
        .map(window)
        .collect()
}

#[tokio::test]
async fn dynamic_window_gives_batches() {
    let at = |seconds: &[i64]| send(seconds.iter().map(|second| cpu(*second, 1.0)));
    let window =
        async |properties: &str, input| windows(&call("dynamicWindowUDF", properties, input).await);
    let steady = at(&[100, 105, 110, 115, 120, 125, 130]);
    let expected = [
        &[100, 105][..],
        &[100, 105, 110, 115],
        &[110, 115, 120, 125],
        &[120, 125, 130],
    ];
    assert_eq!(window(WINDOW, steady.clone()).await, expected);
    assert_eq!(
        window(&format!("{WINDOW};fillPeriod"), steady).await,
        expected[1..]
    );
    let gap = window(
        "staticPeriod=10s;staticEvery=10s;emitTimeout=1s",
        at(&[100, 105, 135, 140]),
    )
    .await;
    assert_eq!(gap, [&[100, 105][..], &[135], &[140]]);

    let retuned = [
        (100, 10),
        (105, 10),
        (110, 10),
        (112, 5),
        (115, 5),
        (120, 5),
    ];
    let retuned = send(retuned.map(|(second, every)| Point {
        ints: map([("e", every)]),
        ..cpu(second, 1.0)
    }));
    let properties =
        "staticPeriod=20s;everyField='e';everyTimeUnit='s';defaultEvery=30s;emitTimeout=1s";
    assert_eq!(
        window(properties, retuned).await[..3],
        [
            &[100, 105][..],
            &[100, 105, 110, 112],
            &[100, 105, 110, 112, 115]
        ]
    );
}

#[tokio::test]
async fn adjust_level_follows_the_values_and_ignores_a_short_dip() {
    let seconds = [100, 101, 106, 107, 108, 114, 115, 121, 127, 133];
    let values = [20.0, 40.0, 40.0, 40.0, 65.0, 65.0, 5.0, 5.0, 5.0, 5.0];
    let levels = [30.0, 30.0, 30.0, 60.0, 60.0, 70.0, 70.0, 35.0, 17.5, 10.0];
    let said = call(
        "adjustLevelUDF",
        LEVEL,
        send(seconds.into_iter().zip(values).map(|(t, v)| cpu(t, v))),
    )
    .await;
    assert_eq!(
        column(&said, "level"),
        Vec::from_iter(seconds.into_iter().zip(levels))
    );
    let said = call("adjustLevelUDF", LEVEL, series(0, &[5.0, 20.0, 14.0])).await;
    assert_eq!(column(&said, "level"), [(0, 30.0), (1, 30.0), (2, 30.0)]);
}

#[tokio::test]
async fn derivative_leaves_out_what_it_cannot_compute() {
    let rounded = |said: &[Said], field| {
        Vec::from_iter(
            column(said, field)
                .iter()
                .map(|(t, d)| (*t, (d * 1e6).round() / 1e6)),
        )
    };
    let squares = series(100, &[0.0, 1.0, 4.0, 9.0, 16.0]);
    let said = call("derivativeUDF", DERIVATIVES, squares.clone()).await;
    assert_eq!(
        rounded(&said, "d"),
        [(100, 1.0), (101, 2.0), (102, 4.0), (103, 6.0), (104, 7.0)]
    );
    assert_eq!(rounded(&said, "d2"), [(101, 2.0), (102, 2.0), (103, 2.0)]);
    let said = call("derivativeUDF", &format!("{DERIVATIVES};noWait"), squares).await;
    assert_eq!(
        rounded(&said, "d"),
        [(101, 1.0), (102, 3.0), (103, 5.0), (104, 7.0)]
    );
    assert_eq!((points(&said).len(), rounded(&said, "d2")), (5, vec![]));
}

#[tokio::test]
async fn a_restored_node_goes_on_as_if_it_had_never_stopped() {
    let values = [40.0; 30];
    let first = series(100, &values[..17]);
    let second = series(117, &values[17..]);
    for (name, properties, opening, closing) in [
        (
            "streamAggregateUDF",
            &*format!("{MEAN};tolerance=4s"),
            vec![],
            vec![],
        ),
        (
            "batchAggregateUDF",
            "aggregate='count(v) as n'",
            begin(),
            end(),
        ),
        ("dynamicWindowUDF", WINDOW, vec![], vec![]),
        ("adjustLevelUDF", LEVEL, vec![], vec![]),
        ("derivativeUDF", DERIVATIVES, vec![], vec![]),
    ] {
        let rest = [second.clone(), closing].concat();
        let unbroken = call(
            name,
            properties,
            [opening, first.clone(), snapshot(), rest.clone()].concat(),
        )
        .await;
        let taken = unbroken
            .iter()
            .position(|said| matches!(said, Said::Snapshot(_)))
            .unwrap();
        let restored = call(name, properties, [restore(saved(&unbroken)), rest].concat()).await;
        assert!(!points(&restored).is_empty(), "{name}");
        assert_eq!(restored[2..], unbroken[taken + 1..], "{name}");
    }
}

#[tokio::test]
async fn a_snapshot_that_does_not_fit_starts_clean() {
    let take = async |properties| {
        saved(
            &call(
                "streamAggregateUDF",
                properties,
                [series(1, &[9.0]), snapshot()].concat(),
            )
            .await,
        )
        .to_vec()
    };
    let own = take(MEAN).await;
    let other = take("aggregate='max(v) as m';emitTimeout=3600s").await;
    for snapshot in [&b""[..], b"{\"json\": 1}", &own[..own.len() - 3], &other] {
        let said = call(
            "streamAggregateUDF",
            MEAN,
            [restore(snapshot), series(1, &[1.0])].concat(),
        )
        .await;
        assert_eq!(
            said[1],
            Said::Restore(Verdict {
                success: true,
                error: String::new()
            })
        );
        assert_eq!(column(&said, "m"), [(1, 1.0)]);
    }
}

#[tokio::test]
async fn wrong_properties_fail_init_with_the_cause() {
    let every = "staticEvery=1s;emitTimeout=1s";
    for (name, properties, cause) in [
        (
            "streamAggregateUDF",
            "aggregate='mean(v) as m'",
            ".emitTimeout() is required",
        ),
        (
            "streamAggregateUDF",
            "emitTimeout=1s;emitTimeout=2s",
            "only once",
        ),
        (
            "streamAggregateUDF",
            "emitTimeout=1s;tolerance=-1s",
            "negative",
        ),
        (
            "streamAggregateUDF",
            "emitTimeout=1",
            "takes the arguments [Duration]",
        ),
        (
            "batchAggregateUDF",
            "tolerance=1s",
            "no property .tolerance()",
        ),
        (
            "batchAggregateUDF",
            "aggregate='mean(idle)'",
            "FUNCTION(FIELD) as RESULT",
        ),
        ("batchAggregateUDF", "timeAggregateRule='soon'", "soon"),
        (
            "dynamicWindowUDF",
            &format!("periodField='p';{every}"),
            "or else .staticPeriod()",
        ),
        (
            "dynamicWindowUDF",
            &format!("periodField='p';periodTimeUnit='s';defaultPeriod=1s;staticPeriod=1s;{every}"),
            "cannot go with",
        ),
        (
            "dynamicWindowUDF",
            &format!("periodField='p';periodTimeUnit='y';defaultPeriod=1s;{every}"),
            "\"y\"",
        ),
        (
            "dynamicWindowUDF",
            "staticPeriod=1s;staticEvery=0s;emitTimeout=1s",
            "from 1ns",
        ),
        ("adjustLevelUDF", "watch='v'", ".as() is required"),
        ("derivativeUDF", "", ".derivative() is required"),
        ("derivativeUDF", "derivative='v'", "needs an .as()"),
        (
            "derivativeUDF",
            "derivative='v';unit=1s;as='d'",
            "must follow",
        ),
        (
            "derivativeUDF",
            "derivative='v';as='d';order=-1",
            "negative",
        ),
        ("derivativeUDF", "derivative='v';as='d';as='e'", "only once"),
    ] {
        let said = call(name, properties, Vec::new()).await;
        let [
            Said::Init(Verdict {
                success: false,
                error,
            }),
        ] = &said[..]
        else {
            panic!("{properties}: {said:?}")
        };
        assert!(
            error.starts_with(name) && error.contains(cause),
            "{properties}: {error}"
        );
    }
}
