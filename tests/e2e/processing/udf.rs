//! `freshet udf`, as Kapacitor's child and as a socket server.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use crate::support::eventually;
use crate::support::job::Job;
use crate::support::kapacitor::Argument::{Double, Duration, Text};
use crate::support::kapacitor::{
    Argument, Node, Point, Request, Response, SECOND, frames, only_points, point,
};
use crate::support::process::Running;

const AGGREGATE: &str = "streamAggregateUDF";
const LEVEL: &str = "adjustLevelUDF";

/// One process, with a socket for each UDF.
struct Server {
    running: Running,
    job: Job,
}

impl Server {
    fn start(udfs: &[&str]) -> Self {
        let job = Job::empty();
        let mut args = vec!["udf"];
        args.extend(udfs.iter().flat_map(|udf| [udf, "--socket", udf]));
        let mut running = job.start_with(&args);
        running.wait_until("it listens", |_| {
            udfs.iter()
                .all(|udf| UnixStream::connect(job.path(udf)).is_ok())
        });
        Self { running, job }
    }

    fn socket(&self, udf: &str) -> PathBuf {
        self.job.path(udf)
    }

    fn node(&self, udf: &str) -> Node {
        Node::connect(&self.socket(udf))
    }

    /// A node that has been given the usual properties.
    fn task(&self, udf: &str) -> Node {
        let mut node = self.node(udf);
        node.init(&properties(udf));
        node
    }
}

/// Sums of `v` over ten seconds, or a level that doubles after five seconds above it.
fn properties(udf: &str) -> Vec<(&'static str, Argument)> {
    if udf == AGGREGATE {
        return vec![
            ("aggregate", Text("sum(v) as total".into())),
            ("tolerance", Duration(9 * SECOND)),
            // Too long to be what sends a window.
            ("emitTimeout", Duration(3600 * SECOND)),
        ];
    }
    vec![
        ("watch", Text("v".into())),
        ("as", Text("level".into())),
        ("defaultLevel", Double(30.0)),
        ("increaseScaleFactor", Double(2.0)),
        ("increaseAfter", Duration(5 * SECOND)),
    ]
}

/// Runs `test` on a child and on a socket. It must close its node.
fn in_both_modes(udf: &str, test: impl Fn(Node)) {
    let (node, mut child) = Node::spawn(udf);
    test(node);
    assert!(
        eventually(|| child.try_wait().unwrap().is_some()),
        "the child outlives its input"
    );
    assert_eq!(child.wait().unwrap().code(), Some(0));

    let server = Server::start(&[udf]);
    test(server.node(udf));
    server.running.terminate();
    server.running.wait().exits(0);
}

fn values(points: &[Point], field: &str) -> Vec<f64> {
    points.iter().map(|point| point.doubles[field]).collect()
}

#[test]
fn the_probe_at_start_is_answered_and_closed() {
    for (udf, wants, provides, property) in [
        (AGGREGATE, 0, 0, "emitTimeout"),
        ("batchAggregateUDF", 1, 0, "timeAggregateRule"),
        ("dynamicWindowUDF", 0, 1, "staticPeriod"),
        (LEVEL, 0, 0, "watch"),
        ("derivativeUDF", 0, 0, "neighbourhood"),
    ] {
        in_both_modes(udf, |node| {
            let responses = node.finish_with(frames([Request::Info(())]));
            let [Response::Info(info)] = &responses[..] else {
                panic!("{udf}: {responses:?}")
            };
            assert_eq!((info.wants, info.provides), (wants, provides), "{udf}");
            assert!(info.options.contains_key(property), "{udf}: {info:?}");
        });
    }
}

#[test]
fn closing_the_input_sends_the_open_windows() {
    in_both_modes(AGGREGATE, |mut node| {
        node.init(&properties(AGGREGATE));
        let mut results = node.finish(
            (100..125).flat_map(|second| [point("a", second, 1.0), point("b", second, 2.0)]),
        );
        results.sort_by_key(|point| (point.tags["host"].clone(), point.time));
        assert_eq!(
            values(&results, "total"),
            [10.0, 10.0, 5.0, 20.0, 20.0, 10.0]
        );
        assert_eq!(results[2].time, 124 * SECOND);
    });
}

#[test]
fn one_process_serves_several_udfs() {
    let server = Server::start(&[AGGREGATE, LEVEL]);
    let sums = server.task(AGGREGATE);
    let levels = server.task(LEVEL);
    let points = [point("a", 100, 40.0), point("a", 106, 40.0)];
    assert_eq!(
        values(&levels.finish(points.clone()), "level"),
        [30.0, 60.0]
    );
    assert_eq!(values(&sums.finish(points), "total"), [80.0]);
}

#[test]
fn connections_keep_their_state_apart() {
    let server = Server::start(&[AGGREGATE]);
    let mut nodes: Vec<_> = (0..100)
        .map(|number| (f64::from(number), server.task(AGGREGATE)))
        .collect();
    for (number, node) in &mut nodes {
        node.send([point("a", 100, *number)]);
    }
    for (number, node) in nodes {
        assert_eq!(
            values(&node.finish([point("a", 101, 0.5)]), "total"),
            [number + 0.5]
        );
    }
}

#[test]
fn a_flood_with_control_bytes_returns_whole_and_its_keepalives_are_answered() {
    const POINTS: i64 = 100_000;
    // A text stream would change or end at these bytes.
    let awkward = |number: i64| Point {
        ints: [("n".into(), number)].into(),
        strings: [("text".into(), format!("\n\r\n\x1a{number}\r"))].into(),
        ..point("a", number, f64::from_bits(0x400a_0d0a_1a0d_0a1a))
    };
    let keepalive_after =
        |number: i64| (number % 1000 == 500).then_some(Request::Keepalive(number));
    let flood = frames(
        (0..POINTS)
            .flat_map(|n| [Some(Request::Point(awkward(n))), keepalive_after(n)])
            .flatten(),
    );
    in_both_modes(LEVEL, |mut node| {
        node.init(&properties(LEVEL));
        let responses = node.finish_with(flood.clone());
        for time in (500..POINTS).step_by(1000) {
            assert!(
                responses.contains(&Response::Keepalive(time)),
                "keepalive {time} has no answer"
            );
        }
        let returned = only_points(responses);
        assert_eq!(i64::try_from(returned.len()), Ok(POINTS));
        for (number, point) in (0..).zip(returned) {
            let mut expected = awkward(number);
            expected.doubles.insert("level".into(), 30.0);
            assert_eq!(point, expected);
        }
    });
}

#[test]
fn a_snapshot_carries_an_open_window_to_another_process() {
    let server = Server::start(&[AGGREGATE]);
    let mut first = server.task(AGGREGATE);
    first.send([point("a", 100, 1.0), point("a", 101, 2.0)]);
    let snapshot = first.snapshot();
    server.running.kill();
    in_both_modes(AGGREGATE, |mut node| {
        node.init(&properties(AGGREGATE));
        node.restore(snapshot.clone());
        assert_eq!(values(&node.finish([point("a", 102, 4.0)]), "total"), [7.0]);
    });
}

#[test]
fn a_foreign_snapshot_gives_a_clean_start() {
    let server = Server::start(&[AGGREGATE, LEVEL]);
    let mut sums = server.task(AGGREGATE);
    sums.send([point("a", 100, 1.0)]);
    let own = sums.snapshot();
    let cut_short = own[..own.len() - 1].to_vec();
    for snapshot in [
        Vec::new(),
        br#"{"host=a": [1, 3]}"#.to_vec(),
        server.task(LEVEL).snapshot(),
        cut_short,
    ] {
        let mut node = server.task(AGGREGATE);
        node.restore(snapshot);
        assert_eq!(values(&node.finish([point("a", 102, 4.0)]), "total"), [4.0]);
    }
}

#[test]
fn an_overlong_frame_ends_only_its_own_connection() {
    let server = Server::start(&[AGGREGATE]);
    let mut bystander = server.task(AGGREGATE);
    let mut offender = server.task(AGGREGATE);
    bystander.send([point("a", 100, 1.0)]);
    // Only the length is sent, so the refusal cannot come from reading 4 GiB.
    offender.write(&[0xff, 0xff, 0xff, 0xff, 0x0f]);
    let responses = offender.rest();
    assert!(
        matches!(&responses[..], [Response::Error(why)] if why.contains("limit")),
        "{responses:?}"
    );
    assert_eq!(
        values(&bystander.finish([point("a", 101, 2.0)]), "total"),
        [3.0]
    );
}

#[test]
fn sigterm_sends_the_open_windows_and_removes_the_socket() {
    let server = Server::start(&[AGGREGATE]);
    let socket = server.socket(AGGREGATE);
    let mut node = server.task(AGGREGATE);
    node.send([point("a", 100, 1.0), point("a", 101, 2.0)]);
    // Its answer shows that the points have been read.
    node.snapshot();
    server.running.terminate();
    assert_eq!(values(&only_points(node.rest()), "total"), [3.0]);
    server.running.wait().exits(0);
    assert!(!socket.exists());
}
