//! Telling a busy connection from an idle or a stalled one.
//!
//! hyper's own header timeout also runs between requests, so it would close idle connections as
//! soon as stalled ones.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, sleep};

use super::HttpTimeouts;
use crate::Stream;

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2";

#[derive(Clone)]
pub(super) struct Activity(Arc<Mutex<State>>);

struct State {
    requests: usize,
    /// When the last request ended, or the next one's head began.
    since: Instant,
    in_head: bool,
    /// Known from the first bytes. HTTP/2 has traffic between requests, which is not the start of
    /// one.
    is_http2: Option<bool>,
}

/// A request that has not been answered.
pub(super) struct UnderWay(Activity);

/// A stream that tells an [`Activity`] what it reads.
pub(super) struct Watched {
    stream: Box<dyn Stream>,
    activity: Activity,
}

impl Activity {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(State {
            requests: 0,
            since: Instant::now(),
            in_head: false,
            is_http2: None,
        })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn watch(&self, stream: Box<dyn Stream>) -> Watched {
        Watched {
            stream,
            activity: self.clone(),
        }
    }

    pub fn begin_request(&self) -> UnderWay {
        self.state().requests += 1;
        UnderWay(self.clone())
    }

    fn note_read(&self, bytes: &[u8]) {
        let mut state = self.state();
        let is_http2 = *state
            .is_http2
            .get_or_insert_with(|| bytes.starts_with(HTTP2_PREFACE));
        if !is_http2 && state.requests == 0 && !state.in_head {
            state.in_head = true;
            state.since = Instant::now();
        }
    }

    /// Completes when the connection has gone too long without a request.
    pub async fn exceeds(&self, timeouts: HttpTimeouts) {
        // Whatever happens during a nap this short cannot time out before its end, so requests
        // touch no timer.
        let longest_nap = timeouts.header.min(timeouts.idle);
        let mut nap = longest_nap;
        loop {
            sleep(nap).await;
            let state = self.state();
            let allowed = if state.in_head {
                timeouts.header
            } else {
                timeouts.idle
            };
            nap = match allowed.checked_sub(state.since.elapsed()) {
                _ if state.requests > 0 => longest_nap,
                Some(left) => left.min(longest_nap),
                None => return,
            };
        }
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.requests -= 1;
        state.in_head = false;
        state.since = Instant::now();
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        let polled = Pin::new(&mut self.stream).poll_read(cx, buf);
        if buf.filled().len() > before {
            self.activity.note_read(&buf.filled()[before..]);
        }
        polled
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
