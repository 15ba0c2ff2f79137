//! One batch on its way to the brokers.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_runtime::{ExportError, Progress, Report, Request};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::DeliveryFuture;

use super::messages::{Cut, Message};
use super::producer::{Producer, leaves_doubt};

/// What one step sends. It bounds librdkafka's copies, and what must fit into one `timeout`.
const STEP_BYTES: usize = 8 << 20;

struct Outgoing {
    message: Message,
    /// An attempt that got no clear answer may have stored it.
    in_doubt: bool,
}

pub struct Publication {
    producer: Arc<Producer>,
    topic: String,
    unsent: VecDeque<Outgoing>,
    /// They outlive a call that the timeout cancels, so that the next one waits for them and sends nothing twice.
    under_way: VecDeque<(Outgoing, DeliveryFuture)>,
    /// Those of this step that have failed, and why.
    failed: Vec<(Outgoing, KafkaError)>,
    report: Report,
}

impl Publication {
    pub fn new(producer: Arc<Producer>, topic: String, cut: Cut) -> Self {
        let unsent = cut.messages.into_iter().map(|message| Outgoing { message, in_doubt: false }).collect();
        let mut report = Report::default();
        report.rejected = cut.rejected;
        Self { producer, topic, unsent, under_way: VecDeque::new(), failed: Vec::new(), report }
    }

    fn begin_step(&mut self) -> Result<(), KafkaError> {
        let mut bytes = 0;
        while let Some(next) = self.unsent.front().filter(|_| bytes < STEP_BYTES) {
            let answer = self.producer.send(&self.topic, &next.message)?;
            bytes += next.message.payload.len();
            self.under_way.extend(self.unsent.pop_front().map(|sent| (sent, answer)));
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
        for (message, error) in take(&mut self.failed).into_iter().rev() {
            self.unsent.push_front(message);
            outcome = Err(error);
        }
        outcome
    }
}

#[async_trait]
impl Request for Publication {
    async fn send_next(&mut self) -> Result<Progress, ExportError> {
        let begun = if self.under_way.is_empty() { self.begin_step() } else { Ok(()) };
        let finished = self.finish_step().await;
        finished.and(begun).map_err(|error| self.producer.judge(&self.topic, &error))?;
        Ok(if self.unsent.is_empty() { Progress::Done(take(&mut self.report)) } else { Progress::More })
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
