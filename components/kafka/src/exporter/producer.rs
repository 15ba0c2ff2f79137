//! The connection to the brokers, and what its errors mean.

use std::sync::{Mutex, PoisonError};

use freshet_runtime::ExportError;
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer as _};

use super::messages::Message;
use crate::cluster::describe;
use crate::health::{Health, Trouble};

pub struct Producer {
    properties: ClientConfig,
    pub health: Health,
    client: Mutex<FutureProducer<Health>>,
}

impl Producer {
    pub fn new(properties: ClientConfig) -> Result<Self, ExportError> {
        let health = Health::default();
        let client = properties.create_with_context(health.clone());
        let client = client.map_err(|error| ExportError::Fatal(describe(&error)))?;
        Ok(Self { properties, health, client: Mutex::new(client) })
    }

    /// Queues a copy of `message`. The future tells whether the brokers took it.
    pub fn send(&self, topic: &str, message: &Message) -> Result<DeliveryFuture, KafkaError> {
        let mut client = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        // An idempotent producer that has lost track of its sequence numbers never works again.
        if let Some((_, why)) = client.client().fatal_error() {
            tracing::warn!("connecting to Kafka anew: {why}");
            let broken =
                std::mem::replace(&mut *client, self.properties.create_with_context(self.health.clone())?);
            tokio::task::spawn_blocking(move || drop(broken));
        }
        let mut record = FutureRecord::<[u8], _>::to(topic).payload(&message.payload);
        record.key = Some(&message.key[..]).filter(|key| !key.is_empty());
        client.send_result(record).map_err(|(error, _)| error)
    }

    /// No error here is the data's fault: a record that is too large was rejected before it was sent.
    pub fn judge(&self, topic: &str, error: &KafkaError) -> ExportError {
        let Some(code) = error.rdkafka_error_code() else { return ExportError::Fatal(describe(error)) };
        let advice = match code {
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
                "lower producer.max_message_bytes to the topic's max.message.bytes"
            }
            Code::UnknownTopic | Code::UnknownTopicOrPartition | Code::InvalidTopic => "create the topic",
            Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed => "let this user write to it",
            Code::InvalidRecord => "a compacted topic takes only messages with keys",
            Code::InvalidTimestamp => "check this machine's clock",
            Code::InvalidRequiredAcks | Code::UnsupportedCompressionType | Code::PolicyViolation => {
                "check the settings under producer"
            }
            _ => {
                return match self.health.trouble() {
                    Some(Trouble::Refusal(why)) => ExportError::Fatal(why),
                    Some(Trouble::Outage(why)) => {
                        ExportError::Retryable(format!("topic {topic}: {code}: {why}"))
                    }
                    None => ExportError::Retryable(format!("topic {topic}: {code}")),
                };
            }
        };
        ExportError::Fatal(format!("topic {topic}: {code}; {advice}"))
    }
}

/// Whether a message that met `error` may be in the topic all the same.
pub fn leaves_doubt(error: &KafkaError) -> bool {
    !matches!(
        error.rdkafka_error_code(),
        Some(
            Code::MessageSizeTooLarge
                | Code::MessageBatchTooLarge
                | Code::UnknownTopic
                | Code::UnknownTopicOrPartition
                | Code::TopicAuthorizationFailed
                | Code::InvalidRecord
                | Code::InvalidTimestamp
                | Code::NotEnoughReplicas
        )
    )
}
