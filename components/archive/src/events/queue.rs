//! The SQS queue.

use std::convert::Infallible;
use std::time::Duration;

use aws_sdk_sqs::Client;
use aws_sdk_sqs::config::Region;
use aws_sdk_sqs::error::ProvideErrorMetadata;
use aws_sdk_sqs::types::MessageSystemAttributeName::ApproximateReceiveCount;
use freshet_config::{ConfigError, GoDuration, Settings};
use freshet_runtime::StartError;
use serde::Deserialize;

use crate::store::s3::Bucket;
use crate::store::s3::errors::causes;

/// Longer than the longest wait for messages.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct QueueSettings {
    queue_url: String,
    region: String,
    endpoint: String,
    wait_time_seconds: u8,
    max_number_of_messages: u8,
    visibility_timeout: GoDuration,
}

impl Default for QueueSettings {
    fn default() -> Self {
        Self {
            queue_url: String::new(),
            region: String::new(),
            endpoint: String::new(),
            wait_time_seconds: 20,
            max_number_of_messages: 10,
            visibility_timeout: GoDuration(Duration::from_secs(60)),
        }
    }
}

impl QueueSettings {
    /// `None` without the key `sqs`.
    pub fn take(settings: &mut Settings) -> Result<Option<Self>, ConfigError> {
        let Some(queue) = settings.take::<Self>("sqs")? else {
            return Ok(None);
        };
        let checks = [
            (!queue.queue_url.is_empty(), "sqs.queue_url", "is required"),
            (
                queue.wait_time_seconds <= 20,
                "sqs.wait_time_seconds",
                "must be from 0 to 20",
            ),
            (
                (1..=10).contains(&queue.max_number_of_messages),
                "sqs.max_number_of_messages",
                "must be from 1 to 10",
            ),
            (
                (2..=43_200).contains(&queue.visibility_timeout.0.as_secs()),
                "sqs.visibility_timeout",
                "must be from 2s to 12h",
            ),
        ];
        match checks.into_iter().find(|(holds, ..)| !holds) {
            Some((_, key, why)) => Err(settings.error(key, why)),
            None => Ok(Some(queue)),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum QueueError {
    /// Asking again would not help.
    #[error("SQS answered {0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
}

pub(super) struct Message {
    pub body: String,
    /// Some collector has received it before.
    pub is_repeat: bool,
    handle: String,
}

pub(super) struct Queue {
    client: Client,
    settings: QueueSettings,
}

impl Queue {
    /// It signs in as the bucket's client does.
    pub async fn open(settings: &QueueSettings, bucket: &Bucket) -> Result<Self, StartError> {
        let (shared, credentials) = bucket.sign_in().await?;
        let mut config =
            aws_sdk_sqs::config::Builder::from(&shared).credentials_provider(credentials);
        if !settings.region.is_empty() {
            config = config.region(Region::new(settings.region.clone()));
        }
        if !settings.endpoint.is_empty() {
            config = config.endpoint_url(&settings.endpoint);
        }
        let queue = Self {
            client: Client::from_conf(config.build()),
            settings: settings.clone(),
        };
        // This needs a right of its own, so only a queue that is not there is a fault.
        let request = queue
            .client
            .get_queue_attributes()
            .queue_url(&settings.queue_url);
        match answer(request.send()).await {
            Err(QueueError::Refused(said))
                if said.contains("NonExistentQueue") || said.contains("QueueDoesNotExist") =>
            {
                Err(format!("there is no queue {}", settings.queue_url).into())
            }
            _ => Ok(queue),
        }
    }

    pub fn most_messages(&self) -> usize {
        self.settings.max_number_of_messages.into()
    }

    fn visibility_seconds(&self) -> i32 {
        self.settings.visibility_timeout.0.as_secs() as i32
    }

    pub async fn receive(&self, most: usize) -> Result<Vec<Message>, QueueError> {
        let request = self
            .client
            .receive_message()
            .queue_url(&self.settings.queue_url)
            .max_number_of_messages(most as i32)
            // Without any wait, an empty queue would be asked as fast as it answers.
            .wait_time_seconds(self.settings.wait_time_seconds.max(1).into())
            .visibility_timeout(self.visibility_seconds())
            .message_system_attribute_names(ApproximateReceiveCount);
        let messages = answer(request.send()).await?.messages.into_iter().flatten();
        let messages = messages.map(|message| {
            let count = message
                .attributes()
                .and_then(|all| all.get(&ApproximateReceiveCount));
            Message {
                is_repeat: count.is_none_or(|count| count != "1"),
                body: message.body.unwrap_or_default(),
                handle: message.receipt_handle.unwrap_or_default(),
            }
        });
        Ok(messages.collect())
    }

    /// Keeps other collectors from getting the message, until this is dropped.
    pub async fn keep_hidden(&self, message: &Message, report: impl Fn(QueueError)) -> Infallible {
        loop {
            tokio::time::sleep(self.settings.visibility_timeout.0 / 3).await;
            if let Err(error) = self.hide(message, self.visibility_seconds()).await {
                report(error);
            }
        }
    }

    pub async fn release(&self, message: &Message) -> Result<(), QueueError> {
        self.hide(message, 0).await
    }

    async fn hide(&self, message: &Message, seconds: i32) -> Result<(), QueueError> {
        let request = self
            .client
            .change_message_visibility()
            .queue_url(&self.settings.queue_url)
            .receipt_handle(&message.handle)
            .visibility_timeout(seconds);
        answer(request.send()).await.map(drop)
    }

    pub async fn delete(&self, message: &Message) -> Result<(), QueueError> {
        let request = self
            .client
            .delete_message()
            .queue_url(&self.settings.queue_url)
            .receipt_handle(&message.handle);
        answer(request.send()).await.map(drop)
    }
}

async fn answer<T, E>(request: impl Future<Output = Result<T, E>>) -> Result<T, QueueError>
where
    E: ProvideErrorMetadata + std::error::Error,
{
    let outcome = tokio::time::timeout(REQUEST_TIMEOUT, request).await;
    let outcome =
        outcome.map_err(|_| QueueError::Failed("SQS did not answer in time".to_owned()))?;
    outcome.map_err(|error| match error.code() {
        Some(code) => {
            QueueError::Refused(format!("{code}: {}", error.message().unwrap_or_default()))
        }
        None => QueueError::Failed(causes(&error)),
    })
}
