//! The connection to the brokers, and what its errors mean.

use std::sync::{Mutex, Once, PoisonError};

use freshet_runtime::ExportError;
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer as _};

use super::messages::Message;
use crate::cluster::describe;
use crate::health::{Health, Trouble};

const LOWER_THE_LIMIT: &str = "lower producer.max_message_bytes to the topic's max.message.bytes";

/// Whether a message may travel in one batch with others. Brokers take or refuse a batch as a
/// whole.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Batching {
    Shared,
    Alone,
}

pub struct Producer {
    properties: ClientConfig,
    pub health: Health,
    shared: Mutex<Option<FutureProducer<Health>>>,
    /// Made when a batch is first refused.
    alone: Mutex<Option<FutureProducer<Health>>>,
    advice: Once,
}

impl Producer {
    pub fn new(properties: ClientConfig) -> Result<Self, ExportError> {
        let health = Health::default();
        let client = properties.create_with_context(health.clone());
        let client = client.map_err(|error| ExportError::Fatal(describe(&error)))?;
        Ok(Self {
            properties,
            health,
            shared: Mutex::new(Some(client)),
            alone: Mutex::default(),
            advice: Once::new(),
        })
    }

    fn connect(&self, batching: Batching) -> Result<FutureProducer<Health>, KafkaError> {
        let mut properties = self.properties.clone();
        if batching == Batching::Alone {
            properties.set("batch.num.messages", "1");
        }
        properties.create_with_context(self.health.clone())
    }

    /// Says, once, how to spare the work of halving messages.
    pub fn advise_on_size(&self, topic: &str) {
        self.advice.call_once(|| {
            tracing::warn!(
                "topic {topic} refuses large messages, so they are halved; {LOWER_THE_LIMIT}"
            )
        });
    }

    /// Queues a copy of `message`. The future tells whether the brokers took it.
    pub fn send(
        &self,
        topic: &str,
        message: &Message,
        batching: Batching,
    ) -> Result<DeliveryFuture, KafkaError> {
        let slot = if batching == Batching::Alone {
            &self.alone
        } else {
            &self.shared
        };
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        // An idempotent producer that has lost track of its sequence numbers never works again.
        if let Some((_, why)) = slot
            .as_ref()
            .and_then(|client| client.client().fatal_error())
        {
            tracing::warn!("connecting to Kafka anew: {why}");
            let broken = slot.take();
            tokio::task::spawn_blocking(move || drop(broken));
        }
        let client = match &mut *slot {
            Some(client) => client,
            empty => empty.insert(self.connect(batching)?),
        };
        let mut record = FutureRecord::<[u8], _>::to(topic).payload(&message.payload);
        record.key = Some(&message.key[..]).filter(|key| !key.is_empty());
        client.send_result(record).map_err(|(error, _)| error)
    }

    /// For an error that has not been traced to a record.
    pub fn judge(&self, topic: &str, error: &KafkaError) -> ExportError {
        let Some(code) = error.rdkafka_error_code() else {
            return ExportError::Fatal(describe(error));
        };
        let advice = match code {
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => LOWER_THE_LIMIT,
            Code::UnknownTopic | Code::UnknownTopicOrPartition | Code::InvalidTopic => {
                "create the topic"
            }
            Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed => {
                "let this user write to it"
            }
            Code::InvalidRecord => "a compacted topic takes only messages with keys",
            Code::InvalidTimestamp => "check this machine's clock",
            Code::InvalidRequiredAcks
            | Code::UnsupportedCompressionType
            | Code::PolicyViolation => "check the settings under producer",
            _ => {
                let (cause, may_pass) = match self.health.trouble() {
                    Some(Trouble::Refusal(why)) => (why, false),
                    Some(Trouble::Outage(why)) => (format!("topic {topic}: {code}: {why}"), true),
                    None => (format!("topic {topic}: {code}"), true),
                };
                // Both are refused before anything is written.
                let is_clear = matches!(code, Code::NotEnoughReplicas | Code::QueueFull);
                return match (may_pass, is_clear) {
                    (true, true) => ExportError::Unavailable(cause),
                    (true, false) => ExportError::Unclear(cause),
                    (false, true) => ExportError::Fatal(cause),
                    (false, false) => ExportError::Broken(cause),
                };
            }
        };
        ExportError::Fatal(format!("topic {topic}: {code}; {advice}"))
    }
}
