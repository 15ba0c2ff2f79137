//! One connection: a reader, a writer, and between them a thread that computes.
//!
//! The three wait for each other only through bounded queues, so a slow handler or a host that does
//! not read slows the sender, and keepalives never wait for the handler.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use bytes::Bytes;
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::Udf;
use crate::frame::{FrameReader, MAX_FRAME, payloads};
use crate::messages::{Answer, Ask, Keepalive, Request};
use crate::output::Output;
use crate::session::{Session, SessionError};

const READ_SIZE: usize = 128 << 10;
/// Bytes that are read and not yet handled. A longer frame waits until it is alone.
const READ_AHEAD: usize = 1 << 20;
const QUEUED_WRITES: usize = 8;
const QUEUED_KEEPALIVES: usize = 256;
/// While the reader waits for room, the host's keepalives lie unread behind its data, so some are
/// sent unasked.
const UNASKED_KEEPALIVE: Duration = Duration::from_millis(200);
/// After a stop, for what the host has already written.
const LAST_READS: Duration = Duration::from_millis(100);
/// After a stop, for the host to take what remains.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// The tag of `Request.keepalive`.
const KEEPALIVE: u8 = 0x1a;

enum Input {
    Frames(Bytes, OwnedSemaphorePermit),
    Broken(String),
}

pub async fn serve(
    udf: Udf,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    stop: &CancellationToken,
) -> io::Result<()> {
    let (to_session, inputs) = std::sync::mpsc::channel();
    let (to_writer, answers) = mpsc::channel(QUEUED_WRITES);
    let (to_keepalives, keepalives) = mpsc::channel(QUEUED_KEEPALIVES);
    let (report, outcome) = oneshot::channel();
    std::thread::Builder::new()
        .name("udf".into())
        .spawn(move || {
            let _ = report.send(compute(Session::new(udf, Output::new(to_writer)), &inputs));
        })?;
    let reading = async move {
        let ended = tokio::select! {
            biased;
            () = after(stop, LAST_READS) => Ok(()),
            ended = read(input, &to_session, &to_keepalives) => ended,
        };
        if let Err(why) = ended {
            let _ = to_session.send(Input::Broken(why.into()));
        }
        drop(to_session);
        // The writer ends the connection, once the session has sent all it has.
        std::future::pending().await
    };
    tokio::select! {
        ended = reading => ended,
        written = write(output, answers, keepalives) => written,
        () = after(stop, STOP_TIMEOUT) => {
            Err(io::Error::other(format!("the last points were not sent within {STOP_TIMEOUT:?} of the stop")))
        }
    }?;
    outcome
        .await
        .map_err(io::Error::other)?
        .map_err(io::Error::other)
}

async fn after(stop: &CancellationToken, delay: Duration) {
    stop.cancelled().await;
    sleep(delay).await;
}

async fn read(
    mut input: impl AsyncRead + Unpin,
    session: &Sender<Input>,
    keepalives: &mpsc::Sender<Keepalive>,
) -> Result<(), SessionError> {
    let mut reader = FrameReader::new(MAX_FRAME);
    let room = Arc::new(Semaphore::new(READ_AHEAD));
    // A full queue already holds all the proof of life that the host needs.
    let answer = |keepalive| drop(keepalives.try_send(keepalive));
    loop {
        if reader.buffer().capacity() - reader.buffer().len() < READ_SIZE / 8 {
            reader.buffer().reserve(READ_SIZE);
        }
        if input
            .read_buf(reader.buffer())
            .await
            .map_err(|error| format!("cannot read: {error}"))?
            == 0
        {
            return reader.finish().map_err(|error| error.to_string().into());
        }
        while let Some(frames) = reader.take().map_err(|error| error.to_string())? {
            payloads(&frames).filter_map(keepalive).for_each(answer);
            let mut waiting = pin!(
                room.clone()
                    .acquire_many_owned(frames.len().min(READ_AHEAD) as u32)
            );
            let permit = loop {
                match timeout(UNASKED_KEEPALIVE, &mut waiting).await {
                    Ok(permit) => break permit.map_err(|error| error.to_string())?,
                    Err(_) => answer(Keepalive::default()),
                }
            };
            if session.send(Input::Frames(frames, permit)).is_err() {
                return Ok(());
            }
        }
    }
}

fn keepalive(payload: &[u8]) -> Option<Keepalive> {
    if payload.first() != Some(&KEEPALIVE) {
        return None;
    }
    match Request::decode(payload).ok()?.ask? {
        Ask::Keepalive(keepalive) => Some(keepalive),
        _ => None,
    }
}

async fn write(
    mut output: impl AsyncWrite + Unpin,
    mut answers: mpsc::Receiver<Vec<u8>>,
    mut keepalives: mpsc::Receiver<Keepalive>,
) -> io::Result<()> {
    loop {
        let frames = tokio::select! {
            biased;
            Some(keepalive) = keepalives.recv() => {
                let mut frame = Vec::new();
                Answer::Keepalive(keepalive).put_frame(&mut frame);
                frame
            }
            frames = answers.recv() => match frames {
                Some(frames) => frames,
                None => return output.shutdown().await,
            },
        };
        output.write_all(&frames).await?;
        output.flush().await?;
    }
}

fn compute(mut session: Session, inputs: &Receiver<Input>) -> Result<(), SessionError> {
    let outcome = loop {
        let wait = session.next_tick().map_or(Duration::MAX, |at| {
            at.saturating_duration_since(Instant::now())
        });
        match inputs.recv_timeout(wait) {
            Ok(Input::Frames(frames, _permit)) => {
                if let Err(why) = session.receive(&frames) {
                    break Err(why);
                }
            }
            Ok(Input::Broken(why)) => break Err(why.into()),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break Ok(()),
        }
        session.tick_if_due();
    };
    session.close(outcome.clone().err().map(String::from));
    outcome
}
