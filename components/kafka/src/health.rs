//! What librdkafka says about its connections, and the first contact with a cluster.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};

use crate::cluster::describe;

const PROBE_PATIENCE: Duration = Duration::from_secs(5);
const PROBE_ROUND: Duration = Duration::from_secs(1);

/// Why the brokers cannot be used.
#[derive(Debug, Clone)]
pub enum Trouble {
    /// It may pass.
    Outage(String),
    /// A person must put it right: credentials, certificates, permissions.
    Refusal(String),
}

/// Keeps a client's latest trouble. Clones share it.
#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    trouble: Option<Trouble>,
    all_down: bool,
}

impl Health {
    /// The latest trouble since [`Self::clear`].
    pub fn trouble(&self) -> Option<Trouble> {
        self.state().trouble.clone()
    }

    /// Forgets it, because a broker has answered.
    pub fn clear(&self) {
        *self.state() = State::default();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for Health {
    /// What matters of it comes back as the error of an operation.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let mut state = self.state();
        match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown) => state.all_down = true,
            // A connection that breaks during the login has the same code, and a cause that
            // librdkafka calls local.
            Some(Code::Authentication | Code::SSL) if !reason.contains("Local: ") => {
                state.trouble = Some(Trouble::Refusal(reason.to_owned()));
            }
            // A host's other address, where nothing listens, must not hide a refusal.
            _ if matches!(state.trouble, Some(Trouble::Refusal(_))) => {}
            _ => state.trouble = Some(Trouble::Outage(reason.to_owned())),
        }
    }
}

impl ConsumerContext for Health {}

/// Logs in and asks about `topics`, which it does not create.
pub async fn probe(properties: &ClientConfig, topics: Vec<String>) -> Result<(), Trouble> {
    let mut properties = properties.clone();
    properties
        .remove("group.id")
        .set("allow.auto.create.topics", "false");
    let probing = tokio::task::spawn_blocking(move || {
        let client = properties.create_with_context(Health::default());
        let client = client.map_err(|error| Trouble::Refusal(describe(&error)))?;
        topics
            .iter()
            .try_for_each(|topic| ask_about(&client, topic))
    });
    probing
        .await
        .map_err(|error| Trouble::Outage(error.to_string()))?
}

fn ask_about(client: &BaseConsumer<Health>, topic: &str) -> Result<(), Trouble> {
    let health = client.context();
    let deadline = Instant::now() + PROBE_PATIENCE;
    loop {
        if let Ok(metadata) = client.fetch_metadata(Some(topic), PROBE_ROUND) {
            return match metadata
                .topics()
                .iter()
                .find_map(|topic| topic.error())
                .map(Code::from)
            {
                Some(Code::TopicAuthorizationFailed) => Err(Trouble::Refusal(format!(
                    "this user has no access to the topic {topic}"
                ))),
                _ => Ok(()),
            };
        }
        // Errors reach `health` only when they are polled.
        while client.poll(Duration::from_millis(10)).is_some() {}
        let given_up = health.state().all_down || Instant::now() >= deadline;
        match health.trouble() {
            Some(refusal @ Trouble::Refusal(_)) => return Err(refusal),
            trouble if given_up => {
                return Err(
                    trouble.unwrap_or_else(|| Trouble::Outage("no broker has answered".to_owned()))
                );
            }
            _ => {}
        }
    }
}
