//! Frames and messages.

use freshet_kapacitor::{Udf, ValueType};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::host::*;
use crate::{Calling, batch_mirror, mirror};

// Captured from Kapacitor's own Python agent.
const INIT_FIELD_SIZE: &str = "20121e0a0e0a056669656c64120508032a01760a0c0a0473697a65120408011802";
const BEGIN: &str = "1082010d0a036370751206686f73743d61";
const POINT: &str = "208a011d080112036370752a06686f73743d61420c0a017611000000000000f03f";
const END: &str = "1292010f0a036370751206686f73743d611809";

async fn exchange(udf: &Udf, input: &str) -> String {
    hex::encode(raw(udf, &hex::decode(input).unwrap()[..]).await)
}

#[tokio::test]
async fn captured_frames_get_the_captured_answers() {
    for (input, output) in [
        ("020a00", "020a00"),
        ("021200", "0412020801"),
        ("041a020805", "041a020805"),
        ("022200", "022200"),
    ] {
        assert_eq!(exchange(&mirror(), input).await, output);
    }
    let declared = mirror()
        .provides_batches()
        .option("a", &[ValueType::String])
        .option("b", &[]);
    // The capture spells out the flag's empty OptionInfo, `12 00`, which means the same as leaving
    // it out.
    assert_eq!(
        exchange(&declared, "020a00").await,
        "130a1110011a080a016112030a01031a030a0162"
    );

    let reading = Udf::stream("reading", |options| {
        assert_eq!(
            (
                options.required::<String>("field")?,
                options.required::<i64>("size")?
            ),
            ("v".into(), 2)
        );
        Ok(Calling(Ok))
    });
    let reading = reading
        .option("field", &[ValueType::String])
        .option("size", &[ValueType::Int]);
    assert_eq!(exchange(&reading, INIT_FIELD_SIZE).await, "0412020801");

    let said = run(
        &batch_mirror(),
        &["021200", BEGIN, POINT, END].map(|frame| hex::decode(frame).unwrap()),
    )
    .await;
    assert_eq!(
        points(&said),
        [Point {
            time: 1,
            name: "cpu".into(),
            doubles: map([("v", 1.0)]),
            ..Point::default()
        }]
    );
    assert_eq!(
        said[3],
        Said::End(End {
            name: "cpu".into(),
            tmax: 1,
            tags: Map::new()
        })
    );
}

#[tokio::test]
async fn frames_cut_anywhere_give_the_same_answers() {
    let sent = Vec::from_iter((0..3).map(|second| Point {
        strings: map([("s", "\n\r\x1a".repeat(80))]),
        ..cpu(second, 1.0)
    }));
    let input = [init(""), send(sent.clone())].concat();
    let whole = raw(&mirror(), &input[..]).await;
    assert_eq!(points(&parse(&whole)), sent);
    for cut in 0..input.len() {
        assert_eq!(
            raw(&mirror(), input[..cut].chain(&input[cut..])).await,
            whole,
            "cut at {cut}"
        );
    }
    let (mut near, far) = tokio::io::duplex(1);
    tokio::spawn(async move { near.write_all(&input).await });
    assert_eq!(raw(&mirror(), far).await, whole);
}

#[tokio::test]
async fn a_broken_stream_is_an_error_after_what_came_before_it() {
    let before = [init(""), series(1, &[1.0])].concat();
    for (tail, cause) in [
        ("8180802000", "longer than the limit"),
        ("ffffffffffffffffffffff", "longer"),
        ("058a", "ends inside"),
    ] {
        let said = run(&mirror(), &[before.clone(), hex::decode(tail).unwrap()]).await;
        let [_, Said::Point(_), Said::Error(error)] = &said[..] else {
            panic!("{said:?}")
        };
        assert!(
            error.contains(cause) && error.contains(&format!("byte {}", before.len())),
            "{error}"
        );
    }
}

#[tokio::test]
async fn bad_requests_are_passed_over() {
    let bad = [
        vec![0],
        request(17, vec![0x12, 1, 0xff]),
        request(17, vec![0x12, 9]),
        request(40, vec![]),
        end(),
    ]
    .concat();
    let input = [
        init(""),
        bad.clone(),
        begin(),
        bad[..bad.len() - end().len()].into(),
        series(1, &[7.0]),
        end(),
        bad,
    ];
    for udf in [mirror(), batch_mirror()] {
        let said = run(&udf, &input).await;
        assert_eq!(column(&said, "v"), [(1, 7.0)]);
        assert!(!said.iter().any(|said| matches!(said, Said::Error(_))));
    }
}

fn any_point() -> impl Strategy<Value = Point> {
    let head = (any::<i64>(), ".{0,4}", ".{0,4}", ".{0,4}", any::<bool>());
    let fields = (
        btree_map("d.?", -1e300..1e300, 0..3),
        btree_map("i.?", any::<i64>(), 0..3),
        btree_map("s.?", ".{0,200}", 0..3),
        btree_map("b.?", any::<bool>(), 0..3),
    );
    (head, btree_map("name|time|d|a=b,", ".{0,4}", 0..4), fields).prop_map(
        |(head, tags, fields)| {
            let (time, name, database, retention_policy, by_name) = head;
            let (doubles, ints, strings, bools) = fields;
            let dimensions = tags.keys().take(2).cloned().collect();
            Point {
                time,
                name,
                database,
                retention_policy,
                dimensions,
                tags,
                doubles,
                ints,
                strings,
                by_name,
                bools,
            }
        },
    )
}

fn run_now(udf: &Udf, input: &[Vec<u8>]) -> Vec<Said> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(run(udf, input))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_points_come_back_as_they_went(sent in vec(any_point(), 0..8)) {
        prop_assert_eq!(points(&run_now(&mirror(), &[init(""), send(sent.clone())])), sent);
    }

    #[test]
    fn no_request_ends_a_started_task(requests in vec((1..20_u32, vec(0..100_u8, 0..12)), 0..20)) {
        let requests = requests.into_iter().flat_map(|(number, body)| request(number, body)).collect();
        let said = run_now(&batch_mirror(), &[init(""), requests, begin(), series(1, &[7.0]), end()]);
        prop_assert_eq!(column(&said, "v").pop(), Some((1, 7.0)));
    }
}
