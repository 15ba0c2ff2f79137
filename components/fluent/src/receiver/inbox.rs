//! Reading whole messages into memory that the budget knows of.

use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use freshet_model::{Budget, Reservation};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::patience::Patience;
use crate::forward::{BadMessage, Encoding, Framer};

freshet_model::reason! {
    /// Why a connection is closed. Its client sends again whatever had no ack.
    pub(super) struct Disconnect;
}

/// Reads grow with the message, between these sizes.
const LEAST_READ: usize = 8 << 10;
const MOST_READ: usize = 1 << 20;
/// How long a sender may be silent inside a message.
const STALL: Duration = Duration::from_secs(60);
/// A sender without acks takes what it has written for delivered. So after a stop, reading goes on
/// until a pause this long, for at most this time, and for as much as the sockets' buffers may have
/// held.
const LAST_PAUSE: Duration = Duration::from_millis(100);
const LAST_READS: Duration = Duration::from_secs(2);
const LAST_BYTES: usize = 8 << 20;

/// The memory for messages that are arriving, as all connections use it.
pub(super) struct Memory {
    budget: Budget,
    stop: CancellationToken,
    /// Messages that are half read could fill the budget and wait for each other. One at a time may
    /// overdraw.
    overdraft: Mutex<()>,
}

/// The memory of one message.
pub(super) struct Claim<'a> {
    memory: &'a Memory,
    reservation: Reservation,
    overdraft: Option<MutexGuard<'a, ()>>,
}

impl Memory {
    pub fn new(budget: Budget, stop: CancellationToken) -> Self {
        Self {
            budget,
            stop,
            overdraft: Mutex::new(()),
        }
    }

    /// After a stop nothing waits, because what holds the memory may be waiting for this receiver
    /// to end.
    async fn reserve(&self, bytes: usize) -> Reservation {
        let reserved = self
            .stop
            .run_until_cancelled(self.budget.reserve(bytes))
            .await;
        reserved.unwrap_or_else(|| self.budget.overdraw(bytes))
    }

    /// Starts a message. This never overdraws, which is what holds senders back.
    async fn claim(&self, bytes: usize) -> Claim<'_> {
        Claim {
            memory: self,
            reservation: self.reserve(bytes).await,
            overdraft: None,
        }
    }
}

impl Claim<'_> {
    async fn grow_to(&mut self, bytes: usize) {
        let more = bytes.saturating_sub(self.reservation.bytes());
        if more > 0 && self.overdraft.is_none() {
            tokio::select! {
                biased;
                reserved = self.memory.reserve(more) => return self.reservation.merge(reserved),
                turn = self.memory.overdraft.lock() => self.overdraft = Some(turn),
            }
        }
        self.reservation.resize(self.reservation.bytes() + more);
    }
}

/// One whole value of the stream.
pub(super) struct Frame<'a> {
    pub bytes: Bytes,
    pub encoding: Encoding,
    pub claim: Claim<'a>,
}

/// Why the next message cannot be read, nor any after it.
#[derive(Debug, thiserror::Error)]
pub(super) enum ReadError {
    /// What was sent is at fault.
    #[error("{refusal}")]
    Refused {
        refusal: BadMessage,
        may_hold_events: bool,
    },
    /// The sender has not finished sending it.
    #[error("{why} after {bytes} bytes of it")]
    Unfinished { why: String, bytes: usize },
}

pub(super) struct Inbox<'a, R> {
    stream: R,
    memory: &'a Memory,
    buffer: BytesMut,
    encoding: Option<Encoding>,
    /// When the stop was first seen, and the bytes read since.
    stopping: Option<(Instant, usize)>,
    patience: Patience,
}

impl<'a, R: AsyncRead + Unpin> Inbox<'a, R> {
    pub fn new(stream: R, memory: &'a Memory) -> Self {
        let patience = Patience::with_longest_pause(memory.stop.clone(), LAST_PAUSE);
        Self {
            stream,
            memory,
            buffer: BytesMut::new(),
            encoding: None,
            stopping: None,
            patience,
        }
    }

    /// `None` at a clean end.
    pub async fn next(&mut self, limit: usize) -> Result<Option<Frame<'a>>, ReadError> {
        if self.buffer.is_empty() && self.read().await.is_err() {
            return Ok(None);
        }
        let encoding = *self
            .encoding
            .get_or_insert(Encoding::told_by(self.buffer[0]));
        let mut framer = Framer::default();
        let mut claim = self.memory.claim(1).await;
        loop {
            let end = framer
                .end(&self.buffer, encoding, limit)
                .map_err(|refusal| ReadError::Refused {
                    refusal,
                    may_hold_events: encoding.begins_message(&self.buffer),
                })?;
            claim.grow_to(end.unwrap_or(self.buffer.len())).await;
            if let Some(end) = end {
                let bytes = self.buffer.split_to(end).freeze();
                if end > LEAST_READ.max(self.buffer.len()) {
                    // What is left would keep the whole allocation alive.
                    self.buffer = BytesMut::from(&self.buffer[..]);
                }
                return Ok(Some(Frame {
                    bytes,
                    encoding,
                    claim,
                }));
            }
            let read = tokio::time::timeout(STALL, self.read()).await;
            read.unwrap_or_else(|_| Err(format!("nothing came for {STALL:?}").into()))
                .map_err(|why| ReadError::Unfinished {
                    why: why.into(),
                    bytes: self.buffer.len(),
                })?;
        }
    }

    /// Adds at least a byte to the buffer.
    async fn read(&mut self) -> Result<(), Disconnect> {
        const STOPPED: &str = "the collector stopped";
        if self.memory.stop.is_cancelled() {
            let (since, bytes) = *self.stopping.get_or_insert((Instant::now(), 0));
            if since.elapsed() > LAST_READS || bytes > LAST_BYTES {
                return Err(STOPPED.to_owned().into());
            }
        }
        let most = self.buffer.len().clamp(LEAST_READ, MOST_READ);
        self.buffer.reserve(most);
        let mut room = (&mut self.buffer).limit(most);
        let read = self
            .patience
            .wait_for(self.stream.read_buf(&mut room))
            .await
            .ok_or(STOPPED)?;
        let length = read.map_err(|error| error.to_string())?;
        if let Some((_, bytes)) = &mut self.stopping {
            *bytes += length;
        }
        if length == 0 {
            Err("the connection closed".into())
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn memory_is_charged_as_bytes_arrive_and_not_as_they_are_declared() {
        let memory = Memory::new(Budget::new(1 << 20), CancellationToken::new());
        let (mut sender, stream) = tokio::io::duplex(4096);
        sender
            .write_all(&[&b"\x92\xa1t\xc6\x00\x08\x00\x00"[..], &[0; 992]].concat())
            .await
            .unwrap();
        let mut inbox = Inbox::new(stream, &memory);
        let mut next = Box::pin(inbox.next(1 << 20));
        assert!((&mut next).now_or_never().is_none());
        assert_eq!(memory.budget.used(), 1000);
        drop(sender);
        assert_eq!(
            next.await.err().unwrap().to_string(),
            "the connection closed after 1000 bytes of it"
        );
        assert_eq!(memory.budget.used(), 0);
    }

    #[tokio::test]
    async fn with_the_budget_full_one_begun_message_goes_on_and_no_other_starts() {
        let memory = Memory::new(Budget::new(100), CancellationToken::new());
        let mut first = memory.claim(50).await;
        let mut second = memory.claim(50).await;
        assert!(first.grow_to(500).now_or_never().is_some());
        assert!(second.grow_to(500).now_or_never().is_none());
        assert!(memory.claim(1).now_or_never().is_none());
        drop(first);
        assert!(second.grow_to(500).now_or_never().is_some());
        assert_eq!(memory.budget.used(), 500);
    }
}
