//! Running work until it is done or a signal stops it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::progress::SCREEN;
use crate::{Failure, NOT_ALL_DELIVERED};

/// Each keeps a heap of its own, and left alone a directory of small files starts hundreds.
const FILE_THREADS: usize = 8;
/// `timeout` and other wrappers signal both the process and its group.
const SAME_SIGNAL: Duration = Duration::from_millis(200);

/// What a shell reports of a program that SIGPIPE has ended.
const READER_GONE: i32 = 141;

static HAS_STOPPED: AtomicBool = AtomicBool::new(false);

/// Runs `work` with a token that signals cancel.
pub fn until_done<T>(
    work: impl AsyncFnOnce(CancellationToken) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .max_blocking_threads(FILE_THREADS)
        .build()?;
    let outcome = runtime.block_on(async {
        let stop = stop_on_signal()?;
        let outcome = work(stop.clone()).await;
        HAS_STOPPED.fetch_or(stop.is_cancelled(), Ordering::Relaxed);
        outcome
    });
    // Work that was given up on, such as a read from a hung mount, must not hold the exit.
    runtime.shutdown_background();
    outcome
}

/// The first SIGINT or SIGTERM drains the collector, and a second ends it at once.
fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stop = CancellationToken::new();
    let stopping = stop.clone();
    tokio::spawn(async move {
        let mut first: Option<Instant> = None;
        loop {
            let signal = tokio::select! {
                _ = interrupt.recv() => "SIGINT",
                _ = terminate.recv() => "SIGTERM",
            };
            match first {
                None => {
                    tracing::info!(
                        "stopping on {signal}: finishing what is under way; signal again to stop \
                         at once"
                    );
                    first = Some(Instant::now());
                    stopping.cancel();
                }
                Some(first) if first.elapsed() < SAME_SIGNAL => {}
                Some(_) => {
                    tracing::warn!("stopped without draining");
                    std::process::exit(NOT_ALL_DELIVERED.into());
                }
            }
        }
    });
    Ok(stop)
}

/// Ends the process quietly when the reader of standard output goes away, as `head` does.
///
/// SIGPIPE itself would do that for a closed socket too.
pub fn exit_with_reader() {
    std::thread::spawn(|| {
        let stdout = std::io::stdout();
        if retry_on_intr(|| poll(&mut [PollFd::new(&stdout, PollFlags::ERR)], None)).is_ok() {
            exit_without_reader();
        }
    });
}

pub fn exit_without_reader() -> ! {
    SCREEN.suspend(|| std::process::exit(READER_GONE))
}

/// Whether a signal has stopped any work.
pub fn has_stopped() -> bool {
    HAS_STOPPED.load(Ordering::Relaxed)
}
