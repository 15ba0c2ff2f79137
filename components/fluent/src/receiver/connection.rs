//! One sender, from its handshake to its last message.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use freshet_model::{Batch, Client, Outcome, Receipt, Reservation, Signal};
use freshet_net::{Connection, Stream};
use freshet_runtime::Context;
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::acks::{self, Due};
use super::chunks::{ChunkKey, Chunks, Verdict};
use super::events::{IRREGULAR, REFUSED, RESENT, STRANGER, UNREADABLE, count_settled};
use super::handshake::{Challenge, Security};
use super::inbox::{Disconnect, Frame, Memory, ReadError};
use super::patience::Patience;
use crate::forward::{BadMessage, Events, Mapping, Message};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_PING_BYTES: usize = 4096;
/// Up to this size, decoding costs less than the trip to the CPU pool.
const MAX_INLINE_BYTES: usize = 8 << 10;
/// The memory that is reserved for each byte of entries, until the true size is known.
const USUAL_GROWTH: usize = 16;
const LEAST_BYTES: usize = 4 << 10;

type Inbox<'a> = super::inbox::Inbox<'a, ReadHalf<Box<dyn Stream>>>;

/// What all connections share.
pub(super) struct SharedState {
    pub context: Context,
    pub memory: Memory,
    pub mapping: Mapping,
    pub security: Option<Security>,
    pub chunks: Arc<Chunks>,
    /// Tasks that wait for delivery. They must not hold the outlet, or the pipelines would never
    /// drain.
    pub followers: TaskTracker,
}

/// A message that was not taken.
struct NotTaken {
    why: String,
    /// Hanging up tells such a sender at once. Any other would only lose what it has written since.
    sender_waits: bool,
    may_hold_events: bool,
}

/// Where a chunk's outcome goes, to decide its ack.
enum AckTarget {
    /// To every copy of the chunk.
    Copies(ChunkKey),
    /// To this message alone, since an equal one may hold other events.
    Own(watch::Sender<bool>),
}

impl SharedState {
    pub async fn serve(self: Arc<Self>, connection: Connection) {
        let peer = connection
            .peer
            .map_or_else(|| "the Unix socket".to_owned(), |peer| peer.to_string());
        let client = Arc::new(Client::at(
            connection.peer.map(|peer| peer.ip().to_canonical()),
        ));
        let note = |event, why: &str| {
            self.context
                .counters
                .add_with(&event, 1, format_args!("from {peer}: {why}"))
        };
        let (reader, mut writer) = tokio::io::split(connection.stream);
        let mut inbox = Inbox::new(reader, &self.memory);
        if let Some(security) = &self.security {
            match tokio::time::timeout(HANDSHAKE_TIMEOUT, greet(security, &mut inbox, &mut writer))
                .await
            {
                Ok(Ok(true)) => {}
                Ok(Ok(false)) => return,
                Ok(Err(why)) => return note(STRANGER, &why.0),
                Err(_) => return note(STRANGER, &format!("no PING within {HANDSHAKE_TIMEOUT:?}")),
            }
        }
        let (dues, queue) = mpsc::channel(acks::MAX_OUTSTANDING);
        let hang_up = CancellationToken::new();
        let patience = Patience::new(self.context.stop.clone());
        self.followers
            .spawn(acks::write_all(writer, queue, hang_up.clone(), patience));
        while let Some(next) = hang_up
            .run_until_cancelled(inbox.next(self.mapping.max_message_size))
            .await
        {
            let frame = match next {
                Ok(Some(frame)) => frame,
                Ok(None) => return,
                Err(
                    error @ ReadError::Refused {
                        may_hold_events: true,
                        ..
                    },
                ) => {
                    return note(UNREADABLE, &error.to_string());
                }
                Err(error) => return note(REFUSED, &error.to_string()),
            };
            match self.take(frame, &peer, &client).await {
                Ok(None) => {}
                Ok(Some(due)) => tokio::select! {
                    biased;
                    _ = dues.send(due) => {}
                    () = self.context.stop.cancelled(), if dues.capacity() == 0 => return,
                },
                Err(NotTaken {
                    why,
                    sender_waits,
                    may_hold_events,
                }) => {
                    let is_lost = may_hold_events && !sender_waits;
                    note(if is_lost { UNREADABLE } else { REFUSED }, &why);
                    if sender_waits {
                        return;
                    }
                }
            }
        }
    }

    /// Sends a message's events on as one batch, and returns the ack that it asks for.
    async fn take(
        &self,
        frame: Frame<'_>,
        peer: &str,
        client: &Arc<Client>,
    ) -> Result<Option<Due>, NotTaken> {
        let Frame {
            bytes,
            encoding,
            claim,
        } = frame;
        let is_large = bytes.len() > MAX_INLINE_BYTES;
        let may_hold_events = encoding.begins_message(&bytes);
        let parsed = self
            .compute(is_large, move || Message::parse(bytes, encoding))
            .await;
        let Some(message) = parsed.map_err(|why| NotTaken {
            why: why.into(),
            sender_waits: false,
            may_hold_events,
        })?
        else {
            return Ok(None);
        };

        self.context
            .stop
            .run_until_cancelled(self.context.outlet.room(Signal::Logs))
            .await;
        let sender_waits = message.ack.is_some();
        let decoded = self.decode(message, is_large).await;
        let (message, mut events, mut memory) = decoded.map_err(|why| NotTaken {
            why: why.into(),
            sender_waits,
            may_hold_events,
        })?;
        drop(claim);
        let Message {
            tag,
            ack,
            has_unique_id,
            ..
        } = message;
        let data = events.take_data();
        memory.resize(data.heap_bytes());
        let Events {
            irregular,
            first_flaw,
            digest,
            ..
        } = events;

        let mut due = None;
        let mut target = None;
        match ack {
            Some(ack) if has_unique_id => {
                let key = ChunkKey::new(&ack, &tag, digest);
                let (verdict, is_new) = self.chunks.admit(key, Instant::now());
                due = Some(Due { ack, verdict });
                if !is_new {
                    self.context.counters.add_with(
                        &RESENT,
                        1,
                        format_args!("from {peer}, tag {tag:?}"),
                    );
                    return Ok(due);
                }
                target = Some(AckTarget::Copies(key));
            }
            Some(ack) => {
                let (giver, verdict) = Verdict::separate();
                due = Some(Due { ack, verdict });
                target = Some(AckTarget::Own(giver));
            }
            None => {}
        }
        if irregular > 0 {
            self.context.counters.add_with(
                &IRREGULAR,
                irregular,
                format_args!("from {peer}, tag {tag:?}: {first_flaw}"),
            );
        }
        let receipt = self.follow(tag, data.records(), target);
        let batch = Batch::new(data, memory, receipt).with_client(Some(client.clone()));
        let Context { intake, outlet, .. } = &self.context;
        if batch.records() == 0 {
            batch.delivered();
        } else if sender_waits {
            // Its sender's buffer is the journal: the ack comes after delivery.
            intake.relay(outlet, batch).await;
        } else {
            intake.forward(outlet, batch.accepted()).await;
        }
        Ok(due)
    }

    /// Reserves what decoding is likely to take. A message that turns out to need more is decoded
    /// again with more.
    async fn decode(
        &self,
        mut message: Message,
        is_large: bool,
    ) -> Result<(Message, Events, Reservation), Disconnect> {
        let Context { budget, stop, .. } = &self.context;
        let mapping = self.mapping;
        let size = message.size_hint().min(mapping.max_message_size);
        let mut needed = size
            .saturating_mul(USUAL_GROWTH)
            .saturating_add(LEAST_BYTES);
        loop {
            needed = needed.min(budget.ceiling());
            // After a stop nothing waits, because what holds the memory may be waiting for this
            // receiver to end.
            let memory = stop.run_until_cancelled(budget.reserve_ahead(needed)).await;
            let memory = memory.unwrap_or_else(|| budget.overdraw(needed));
            let decoding = self.compute(is_large || message.is_compressed(), move || {
                let now = SystemTime::UNIX_EPOCH
                    .elapsed()
                    .unwrap_or_default()
                    .as_nanos() as u64;
                Ok((message.events(mapping, now, needed), message))
            });
            let (outcome, returned) = decoding.await?;
            message = returned;
            match outcome {
                Ok(events) => return Ok((message, events, memory)),
                Err(BadMessage::NeedsMemory) if needed < budget.ceiling() => {
                    needed = needed.saturating_mul(2)
                }
                Err(refusal) => return Err(refusal.to_string().into()),
            }
        }
    }

    async fn compute<T: Send + 'static>(
        &self,
        is_heavy: bool,
        job: impl FnOnce() -> Result<T, BadMessage> + Send + 'static,
    ) -> Result<T, Disconnect> {
        let done = if is_heavy {
            self.context.cpu.run(job).await
        } else {
            Ok(job())
        };
        done.map_err(|panicked| panicked.to_string())?
            .map_err(|refusal| refusal.to_string().into())
    }

    /// A receipt whose outcome is counted and decides the chunk's ack, whether or not its
    /// connection lasts.
    fn follow(&self, tag: String, records: usize, target: Option<AckTarget>) -> Receipt {
        let (receipt, pending) = Receipt::new();
        let chunks = self.chunks.clone();
        let counters = self.context.counters.clone();
        counters.add_records(Signal::Logs, records);
        self.followers.spawn(async move {
            let settled = pending.wait().await;
            count_settled(&counters, &settled, &tag, records, target.is_some());
            // Sending rejected events again cannot help, and would block the sender's buffer for
            // good.
            let may_ack = settled.outcome != Outcome::Failed;
            match target {
                Some(AckTarget::Copies(key)) => chunks.settle(key, may_ack, Instant::now()),
                Some(AckTarget::Own(giver)) => _ = giver.send_replace(may_ack),
                None => {}
            }
        });
        receipt
    }
}

/// False if the client leaves without a word, as a TCP heartbeat does.
async fn greet(
    security: &Security,
    inbox: &mut Inbox<'_>,
    writer: &mut WriteHalf<Box<dyn Stream>>,
) -> Result<bool, Disconnect> {
    let challenge = Challenge::new(security);
    if acks::write(writer, &challenge.helo()).await.is_err() {
        return Ok(false);
    }
    let ping = inbox
        .next(MAX_PING_BYTES)
        .await
        .map_err(|_| "invalid ping message")?;
    let Some(ping) = ping else { return Ok(false) };
    let (pong, verdict) = challenge.pong(&ping.bytes);
    let answered = acks::write(writer, &pong).await.is_ok();
    Ok(verdict.map(|()| answered).map_err(str::to_owned)?)
}
