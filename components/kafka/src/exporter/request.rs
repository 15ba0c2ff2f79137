//! One batch on its way to the brokers.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::{Data, Signal};
use freshet_runtime::{ExportError, Progress, Rejection, Report, Request};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::DeliveryFuture;

use super::config::Route;
use super::keys::Keying;
use super::messages::Message;
use super::producer::{Batching, Producer, leaves_doubt};

/// What one step sends. It bounds librdkafka's copies, and what must fit into one `timeout`.
const STEP_BYTES: usize = 8 << 20;

struct Outgoing {
    message: Message,
    /// An attempt that got no clear answer may have stored it.
    in_doubt: bool,
    batching: Batching,
    /// The brokers have found it too large, even alone.
    needs_halving: bool,
}

pub struct Publication {
    producer: Arc<Producer>,
    route: Route,
    signal: Signal,
    unsent: VecDeque<Outgoing>,
    /// They outlive a call that the timeout cancels, so that the next one waits for them and sends nothing twice.
    under_way: VecDeque<(Outgoing, DeliveryFuture)>,
    /// Those of this step that have failed, and why.
    failed: Vec<(Outgoing, KafkaError)>,
    /// A message could not be halved, so its size is an error like any other.
    can_halve: bool,
    report: Report,
}

impl Publication {
    pub fn new(producer: Arc<Producer>, route: Route, data: &Data) -> Self {
        let cut = route.format.cut(data);
        let outgoing =
            |message| Outgoing { message, in_doubt: false, batching: Batching::Shared, needs_halving: false };
        let mut report = Report::default();
        report.rejected = cut.rejected;
        Self {
            producer,
            route,
            signal: data.signal(),
            unsent: cut.messages.into_iter().map(outgoing).collect(),
            under_way: VecDeque::new(),
            failed: Vec::new(),
            can_halve: true,
            report,
        }
    }

    fn begin_step(&mut self) -> Result<(), KafkaError> {
        let mut bytes = 0;
        while let Some(next) = self.unsent.front().filter(|next| bytes < STEP_BYTES && !next.needs_halving) {
            let batching = next.batching;
            let answer = self.producer.send(&self.route.topic, &next.message, batching)?;
            bytes += next.message.payload.len();
            self.under_way.extend(self.unsent.pop_front().map(|sent| (sent, answer)));
            // It may well be refused, and later messages must not overtake its halves.
            if batching == Batching::Alone {
                break;
            }
        }
        Ok(())
    }

    async fn finish_step(&mut self) -> Result<(), KafkaError> {
        while let Some((_, answer)) = self.under_way.front_mut() {
            let answer = match answer.await {
                Ok(answer) => answer.map(drop).map_err(|(error, _)| error),
                Err(_) => Err(KafkaError::MessageProduction(Code::PurgeInflight)),
            };
            let Some((mut sent, _)) = self.under_way.pop_front() else { break };
            match answer {
                Ok(()) => {
                    self.producer.health.clear();
                    self.report.maybe_twice += if sent.in_doubt { sent.message.records.len() } else { 0 };
                    self.report.finished.append(&mut sent.message.records);
                }
                Err(error) => {
                    sent.in_doubt |= leaves_doubt(&error);
                    self.failed.push((sent, error));
                }
            }
        }
        let mut outcome = Ok(());
        for (outgoing, error) in take(&mut self.failed).into_iter().rev() {
            if let Err(error) = self.take_back(outgoing, error) {
                outcome = Err(error);
            }
        }
        outcome
    }

    /// Narrows a refusal down, from a batch to a message and from there to a record. Any other error is returned.
    fn take_back(&mut self, mut outgoing: Outgoing, error: KafkaError) -> Result<(), KafkaError> {
        let code = error.rdkafka_error_code();
        let is_too_large = matches!(code, Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge));
        let is_invalid = matches!(code, Some(Code::InvalidRecord | Code::InvalidDifferentRecord));
        // Where no message has a key, a compacted topic's refusal is about the settings.
        let lacks_key = outgoing.message.key.is_empty() && self.route.format.keying != Keying::None;
        let mut outcome = Ok(());
        if (is_too_large || is_invalid) && outgoing.batching == Batching::Shared {
            outgoing.batching = Batching::Alone;
        } else if is_too_large && outgoing.message.records.len() == 1 {
            let size = outgoing.message.payload.len();
            self.reject(
                outgoing,
                &format!("alone it takes {size} bytes, which is over the topic's max.message.bytes"),
            );
            return Ok(());
        } else if is_too_large && self.can_halve {
            self.producer.advise_on_size(&self.route.topic);
            outgoing.needs_halving = true;
        } else if is_invalid && lacks_key {
            self.reject(outgoing, "it has no trace id to be its key, and a compacted topic needs one");
            return Ok(());
        } else {
            outcome = Err(error);
        }
        self.unsent.push_front(outgoing);
        outcome
    }

    fn reject(&mut self, outgoing: Outgoing, why: &str) {
        let reason = Arc::<str>::from(format!("topic {}: {why}", self.route.topic));
        for record in outgoing.message.records {
            self.report.rejected.push(Rejection { record, reason: reason.clone() });
        }
    }
}

#[async_trait]
impl Request for Publication {
    async fn send_next(&mut self) -> Result<Progress, ExportError> {
        let begun = if self.under_way.is_empty() { self.begin_step() } else { Ok(()) };
        let finished = self.finish_step().await;
        finished.and(begun).map_err(|error| self.producer.judge(&self.route.topic, &error))?;
        Ok(match self.unsent.front() {
            Some(next) if next.needs_halving => Progress::Compute,
            Some(_) => Progress::More,
            None => Progress::Done(take(&mut self.report)),
        })
    }

    fn compute(&mut self) {
        let Some(mut whole) = self.unsent.pop_front() else { return };
        whole.needs_halving = false;
        let Some(halves) = self.route.format.halve(&whole.message, self.signal) else {
            self.can_halve = false;
            return self.unsent.push_front(whole);
        };
        for message in halves.into_iter().rev() {
            self.unsent.push_front(Outgoing { message, ..whole });
        }
    }

    fn give_up(&mut self) -> Report {
        let mut report = take(&mut self.report);
        let answered = self.unsent.iter().chain(self.failed.iter().map(|(failed, _)| failed));
        let doubted =
            answered.filter(|sent| sent.in_doubt).chain(self.under_way.iter().map(|(sent, _)| sent));
        report.in_doubt.extend(doubted.flat_map(|sent| &sent.message.records));
        report
    }

    fn heap_bytes(&self) -> usize {
        let size = |Outgoing { message, .. }: &Outgoing| {
            size_of::<Outgoing>()
                + message.key.len()
                + message.payload.len()
                + size_of_val(&message.records[..])
        };
        let own: usize = self.unsent.iter().map(size).sum();
        own + own.min(STEP_BYTES)
    }
}
