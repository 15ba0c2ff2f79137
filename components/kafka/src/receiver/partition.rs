//! Takes one partition's messages to the pipelines in order, and tells how far all of them are
//! finished.

use std::collections::VecDeque;

use bytes::Bytes;
use freshet_codec::{Damage, Salvaged};
use freshet_model::{Batch, Outcome, Receipt, Reservation, Settlement, Signal};
use freshet_runtime::{Backoff, Context, Counters};
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::ConsumerError;
use super::decode::Encoding;
use super::events::{MALFORMED, SKIPPED, UNFINISHED};

/// Decoding this much takes about as long as a trip to another thread.
const MAX_INLINE_BYTES: usize = 16 << 10;

pub struct Message {
    pub offset: i64,
    pub payload: Bytes,
    /// Its share of what a consumer may hold.
    pub _held: Reservation,
}

/// What became of a message that was handed on.
enum Fate {
    Delivered {
        records: usize,
        damage: Option<Damage>,
    },
    Skipped(String),
    Failed(String),
}

impl Fate {
    fn of(settlement: Settlement, records: usize, damage: Option<Damage>) -> Self {
        let Settlement {
            outcome,
            reason,
            merged,
            kept,
            rejected_records,
            set_aside,
            ..
        } = settlement;
        match outcome {
            Outcome::Delivered => Self::Delivered { records, damage },
            // Whoever has put records in the dead letters counts them.
            Outcome::Rejected if kept => {
                let known_as_ours = if merged {
                    0
                } else {
                    rejected_records.len() + set_aside
                };
                Self::Delivered {
                    records: records.saturating_sub(known_as_ours),
                    damage,
                }
            }
            Outcome::Rejected if merged => {
                Self::Skipped(format!("in the batch that it joined, {reason}"))
            }
            Outcome::Rejected => Self::Skipped(reason),
            Outcome::Failed => Self::Failed(reason),
        }
    }
}

/// The messages of a partition that are not committable yet.
#[derive(Default)]
struct Backlog {
    /// In the pipelines, oldest first.
    sent: VecDeque<(Message, BoxFuture<'static, Fate>)>,
    /// To be sent before any new message, oldest first. They are all newer than those in `sent`.
    unsent: VecDeque<Message>,
    /// The offset after the newest message that was taken.
    end: Option<i64>,
}

impl Backlog {
    /// Every message before this offset is finished.
    fn position(&self) -> Option<i64> {
        let oldest = self
            .sent
            .front()
            .map(|(message, _)| message)
            .or(self.unsent.front());
        oldest.map(|message| message.offset).or(self.end)
    }
}

pub struct Partition {
    /// Such as `topic otlp_logs, partition 3`.
    pub name: String,
    pub signal: Signal,
    pub encoding: Encoding,
    pub backoff: Backoff,
    pub counters: Counters,
    /// The offset to commit.
    pub position: watch::Sender<Option<i64>>,
    /// The partition is being taken away, or the collector stops.
    pub closing: CancellationToken,
}

impl Partition {
    /// Ends once it is closing, and all that it has sent is settled.
    pub async fn deliver(self, context: Context, messages: mpsc::UnboundedReceiver<Message>) {
        let mut backlog = Backlog::default();
        self.flow(&context, messages, &mut backlog).await;
        let stop = context.stop.clone();
        // Pipelines flush only when their last outlet is gone.
        drop(context);
        let mut failed = 0;
        for (message, fate) in backlog.sent.split_off(0) {
            if self.note(&message, fate.await).is_err() {
                failed += 1;
            } else if failed == 0 {
                self.position.send_replace(Some(message.offset + 1));
            }
        }
        if stop.is_cancelled() {
            self.counters
                .add(&UNFINISHED, failed + backlog.unsent.len());
        }
    }

    async fn flow(
        &self,
        context: &Context,
        mut messages: mpsc::UnboundedReceiver<Message>,
        backlog: &mut Backlog,
    ) {
        let mut failures = 0;
        loop {
            self.position.send_replace(backlog.position());
            let next_bytes = backlog.unsent.front().map(|message| message.payload.len());
            let admission = OptionFuture::from(next_bytes.map(|bytes| self.admit(context, bytes)));
            let oldest = OptionFuture::from(backlog.sent.front_mut().map(|(_, fate)| fate));
            tokio::select! {
                biased;
                () = self.closing.cancelled() => return,
                Some(fate) = oldest => {
                    let Some((message, _)) = backlog.sent.pop_front() else { continue };
                    let Err(why) = self.note(&message, fate) else {
                        failures = 0;
                        continue;
                    };
                    failures += 1;
                    let pause = self.backoff.after(failures);
                    let id = &context.id;
                    let place = self.place(&message);
                    tracing::warn!("{id}: {place} will be sent again in {pause:?}: {why}");
                    self.closing.run_until_cancelled(tokio::time::sleep(pause)).await;
                    self.take_back(message, why.into(), backlog).await;
                }
                Some(memory) = admission => {
                    let Some(message) = backlog.unsent.pop_front() else { continue };
                    let fate = self.send(context, message.payload.clone(), memory).await;
                    backlog.sent.push_back((message, fate));
                }
                message = messages.recv(), if next_bytes.is_none() => {
                    let Some(message) = message else { return };
                    backlog.end = Some(message.offset + 1);
                    backlog.unsent.push_back(message);
                }
            }
        }
    }

    /// Hears out all that was sent after `first`, which has failed, so that the failed ones go
    /// again in their order.
    async fn take_back(&self, first: Message, why: String, backlog: &mut Backlog) {
        let mut failed = vec![first];
        while let Some((_, fate)) = backlog.sent.front_mut() {
            let Some(fate) = self.closing.run_until_cancelled(fate).await else {
                break;
            };
            let settled = backlog.sent.pop_front().map(|(message, _)| message);
            failed.extend(settled.filter(|message| self.note(message, fate).is_err()));
        }
        for message in failed.into_iter().rev() {
            if backlog.sent.is_empty() {
                backlog.unsent.push_front(message);
            } else {
                // It is closing, and these must hold the position back from those still under way.
                backlog.sent.push_front((
                    message,
                    std::future::ready(Fate::Failed(why.clone())).boxed(),
                ));
            }
        }
    }

    async fn admit(&self, context: &Context, bytes: usize) -> Reservation {
        context.outlet.room(self.signal).await;
        context
            .budget
            .reserve_ahead(self.encoding.decoded_bytes(bytes))
            .await
    }

    async fn send(
        &self,
        context: &Context,
        payload: Bytes,
        mut memory: Reservation,
    ) -> BoxFuture<'static, Fate> {
        let encoding = self.encoding;
        let signal = self.signal;
        let is_small = payload.len() <= MAX_INLINE_BYTES;
        let decode = move || {
            let Salvaged { data, damage } = encoding
                .decode(&payload, signal, memory.budget().ceiling())
                .map_err(|why| Fate::Skipped(why.0))?;
            memory.resize(data.heap_bytes());
            Ok((data, damage, memory))
        };
        let decoded = if is_small {
            decode()
        } else {
            context
                .cpu
                .run(decode)
                .await
                .unwrap_or_else(|panic| Err(Fate::Failed(panic.to_string())))
        };
        let fate = match decoded {
            Ok((data, damage, memory)) if let records @ 1.. = data.records() => {
                let (receipt, pending) = Receipt::new();
                context.outlet.send(Batch::new(data, memory, receipt)).await;
                return pending
                    .wait()
                    .map(move |settlement| Fate::of(settlement, records, damage))
                    .boxed();
            }
            Ok((_, damage, _)) => Fate::Delivered { records: 0, damage },
            Err(fate) => fate,
        };
        std::future::ready(fate).boxed()
    }

    /// Counts a message that is finished, or says why it is not.
    fn note(&self, message: &Message, fate: Fate) -> Result<(), ConsumerError> {
        let skip = |why: &str| {
            self.counters
                .add_named(&SKIPPED, 1, format!("{}: {why}", self.place(message)))
        };
        match fate {
            Fate::Delivered { records, damage } => {
                self.counters.add_records(self.signal, records);
                match damage {
                    Some(damage) if damage.lost_records > 0 => {
                        skip(&format!("some of its records cannot be read: {damage}"));
                    }
                    Some(damage) => {
                        let example = format!("{}: {damage}", self.place(message));
                        self.counters.add_with(&MALFORMED, damage.fields, example);
                    }
                    None => {}
                }
            }
            Fate::Skipped(why) => skip(&why),
            Fate::Failed(why) => return Err(why.into()),
        }
        Ok(())
    }

    fn place(&self, message: &Message) -> String {
        format!("{}, offset {}", self.name, message.offset)
    }
}
