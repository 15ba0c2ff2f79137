//! Sockets, keepalives, faults and stopping.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use freshet_kapacitor::{Server, Udf};
use freshet_window::HandlerError;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio_util::sync::CancellationToken;

use crate::host::*;
use crate::{Calling, batch_mirror, mirror};

fn connect(udf: Udf, stop: &CancellationToken) -> UnixStream {
    let (host, agent) = UnixStream::pair().unwrap();
    let stop = stop.clone();
    let (input, output) = agent.into_split();
    tokio::spawn(async move { udf.serve(input, output, &stop).await });
    host
}

/// The next answer, which must be shorter than 128 bytes.
async fn next(host: &mut (impl AsyncRead + Unpin)) -> Said {
    let length = host.read_u8().await.unwrap();
    let mut frame = vec![length; usize::from(length) + 1];
    host.read_exact(&mut frame[1..]).await.unwrap();
    parse(&frame).remove(0)
}

async fn rest(host: &mut (impl AsyncRead + Unpin)) -> Vec<Said> {
    let mut frames = Vec::new();
    host.read_to_end(&mut frames).await.unwrap();
    parse(&frames)
}

#[tokio::test]
async fn keepalives_go_on_while_the_handler_is_stuck_and_the_sender_is_held_back() {
    let gate = Arc::new(Barrier::new(2));
    let waiting = gate.clone();
    let stuck = Udf::stream("stuck", move |_| {
        let mut gate = Some(waiting.clone());
        Ok(Calling(move |batches| {
            gate.take().map(|gate| gate.wait());
            Ok(batches)
        }))
    });
    let (mut from, mut to) = connect(stuck, &CancellationToken::new()).into_split();
    to.write_all(&[init(""), series(0, &[1.0]), request(3, vec![8, 5])].concat())
        .await
        .unwrap();
    while next(&mut from).await != Said::Keepalive(5) {}
    let backlog = series(1, &[1.0]).repeat(100_000);
    let sending = tokio::spawn(async move { to.write_all(&backlog).await });
    while next(&mut from).await != Said::Keepalive(0) {}
    assert!(!sending.is_finished());
    gate.wait();
    assert_eq!(points(&rest(&mut from).await).len(), 100_001);
}

#[tokio::test]
async fn a_batch_far_larger_than_a_pipe_comes_back_whole() {
    let mut host = connect(batch_mirror(), &CancellationToken::new());
    host.write_all(&[init(""), begin(), series(1, &[1.0]).repeat(100_000), end()].concat())
        .await
        .unwrap();
    host.shutdown().await.unwrap();
    let said = rest(&mut host).await;
    assert!(said.contains(&Said::Begin(Begin {
        name: "cpu".into(),
        tags: map([("host", "a")]),
        size: 100_000
    })));
    assert_eq!(points(&said).len(), 100_000);
}

#[tokio::test]
async fn a_handlers_error_or_panic_costs_only_that_batch() {
    let faulty = Udf::batch("faulty", |_| {
        Ok(Calling(
            |batches: Vec<arrow_array::RecordBatch>| match batches[0].num_rows() {
                1 => Err(HandlerError::new("too short")),
                2 => panic!("a bug"),
                3 => Ok(vec![batches[0].project(&[0])?]),
                _ => Ok(batches),
            },
        ))
    });
    let batches =
        (1..=4).flat_map(|rows| [begin(), series(0, &vec![rows as f64; rows]), end()].concat());
    let said = run(&faulty, &[init(""), batches.collect()]).await;
    assert_eq!(column(&said, "v"), [(0, 4.0), (1, 4.0), (2, 4.0), (3, 4.0)]);
}

fn timed(interval: Duration) -> Udf {
    Udf::timer("timed", move |_| Ok((Calling(Ok), interval)))
}

#[tokio::test]
async fn held_points_leave_on_the_timer_when_there_are_many_and_at_a_stop() {
    let stop = CancellationToken::new();
    let never = Duration::MAX;
    for (interval, count) in [(Duration::from_millis(10), 1), (never, 10_000)] {
        let mut host = connect(timed(interval), &stop);
        host.write_all(&[init(""), series(1, &[1.0]).repeat(count)].concat())
            .await
            .unwrap();
        while !matches!(next(&mut host).await, Said::Point(_)) {}
    }
    let mut host = connect(timed(never), &stop);
    host.write_all(&[init(""), series(1, &[1.0])].concat())
        .await
        .unwrap();
    next(&mut host).await;
    stop.cancel();
    assert_eq!(column(&rest(&mut host).await, "v"), [(1, 1.0)]);
}

#[tokio::test]
async fn a_stale_socket_is_replaced_and_a_live_one_is_left() {
    let directory = tempfile::tempdir().unwrap();
    let stop = CancellationToken::new();
    let [stream, batch] = ["stream", "batch"].map(|name| directory.path().join(name));
    drop(std::os::unix::net::UnixListener::bind(&stream).unwrap());
    let server = Server::bind([(mirror(), stream.clone()), (batch_mirror(), batch.clone())])
        .await
        .unwrap();
    let refused = Server::bind([(mirror(), stream.clone())])
        .await
        .err()
        .unwrap();
    assert!(refused.to_string().contains("in use"), "{refused}");
    let clients = async {
        let mut hosts = Vec::new();
        for (second, path) in (0..20).zip([&stream, &batch].into_iter().cycle()) {
            let mut host = UnixStream::connect(path).await.unwrap();
            host.write_all(&[init(""), begin(), series(second, &[1.0]), end()].concat())
                .await
                .unwrap();
            hosts.push((second, host));
        }
        for (second, mut host) in hosts {
            host.shutdown().await.unwrap();
            assert_eq!(column(&rest(&mut host).await, "v"), [(second, 1.0)]);
        }
        stop.cancel();
    };
    tokio::join!(server.serve(&stop), clients);
    assert!(!stream.exists() && !batch.exists());
}
