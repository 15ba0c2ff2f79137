//! Publishing messages, and narrowing a refusal down from a batch to a message to a record.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::{Payload, Signal};
use freshet_runtime::{
    Attempt, Body, Capabilities, Destination, ExportError, Pieces, Sink, Stored,
};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::config::{Config, Route};
use super::keys::Keying;
use super::messages::Message;
use super::producer::{Batching, Producer};

/// What is under way at once. It bounds librdkafka's copies.
const PIPELINED_BYTES: usize = 8 << 20;

pub struct Publisher {
    pub config: Arc<Config>,
    pub producer: Producer,
}

pub struct Outgoing {
    message: Message,
    signal: Signal,
    batching: Batching,
}

impl Body for Outgoing {
    fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.message.key.len() + self.message.payload.len()
    }
}

impl Publisher {
    fn route(&self, signal: Signal) -> &Route {
        &self.config.routes[&signal]
    }

    fn judge(&self, outgoing: &mut Outgoing, error: &KafkaError) -> ExportError {
        let Route { topic, format, .. } = self.route(outgoing.signal);
        let code = error.rdkafka_error_code();
        let is_too_large = matches!(
            code,
            Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge)
        );
        let is_invalid = matches!(
            code,
            Some(Code::InvalidRecord | Code::InvalidDifferentRecord)
        );
        // Where no message has a key, a compacted topic's refusal is about the settings.
        let lacks_key = outgoing.message.key.is_empty() && format.keying != Keying::None;
        if (is_too_large || is_invalid) && outgoing.batching == Batching::Shared {
            // The brokers refuse a batch as a whole, so this message may be innocent.
            outgoing.batching = Batching::Alone;
            ExportError::Stale
        } else if is_too_large {
            if outgoing.message.records.len() > 1 {
                self.producer.advise_on_size(topic);
            }
            let size = outgoing.message.payload.len();
            ExportError::TooLarge(format!(
                "topic {topic}: alone it takes {size} bytes, which is over the topic's \
                 max.message.bytes"
            ))
        } else if is_invalid && lacks_key {
            ExportError::Records(format!(
                "topic {topic}: it has no trace id to be its key, and a compacted topic needs one"
            ))
        } else {
            self.producer.judge(topic, error)
        }
    }
}

#[async_trait]
impl Sink for Publisher {
    type Body = Outgoing;

    fn encode(&self, payload: &Payload, pieces: &mut Pieces<Outgoing>) -> Result<(), ExportError> {
        let data = payload.data();
        let signal = data.signal();
        let cut = self.route(signal).format.cut(data);
        for rejection in cut.rejected {
            pieces.reject(rejection.record, rejection.reason);
        }
        for message in cut.messages {
            pieces.add(
                message.records.clone(),
                Outgoing {
                    message,
                    signal,
                    batching: Batching::Shared,
                },
            );
        }
        Ok(())
    }

    async fn send(&self, outgoing: &mut Outgoing, _: &Attempt) -> Result<Stored, ExportError> {
        let topic = &self.route(outgoing.signal).topic;
        let error = match self
            .producer
            .send(topic, &outgoing.message, outgoing.batching)
        {
            Ok(answer) => match answer.await {
                Ok(Ok(_)) => {
                    self.producer.health.clear();
                    return Ok(Stored::default());
                }
                Ok(Err((error, _))) => error,
                Err(_) => KafkaError::MessageProduction(Code::PurgeInflight),
            },
            Err(error) => error,
        };
        match self.judge(outgoing, &error) {
            // All its records lack the key, so halving would only find each of them.
            ExportError::Records(reason) => {
                let mut stored = Stored::default();
                stored.rejected = (0..outgoing.message.records.len())
                    .map(|row| (row, reason.clone()))
                    .collect();
                Ok(stored)
            }
            error => Err(error),
        }
    }

    fn destination(&self, signal: Signal) -> Option<Destination> {
        let topic = &self.config.routes.get(&signal)?.topic;
        Some(Destination::new(
            format!("{}/{topic}", self.config.cluster.brokers),
            false,
        ))
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        // librdkafka goes on with a message until its own timeout.
        capabilities.uncancellable = true;
        capabilities.frees_data = true;
        capabilities.pipelined_bytes = PIPELINED_BYTES;
        capabilities
    }

    fn slice(&self, whole: &Outgoing, rows: Range<usize>) -> Option<Outgoing> {
        let message = self
            .route(whole.signal)
            .format
            .slice(&whole.message, whole.signal, rows)?;
        Some(Outgoing { message, ..*whole })
    }
}
