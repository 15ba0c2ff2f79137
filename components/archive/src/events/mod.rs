//! The `awss3` receiver's `sqs` mode: reading each object that a queue announces.
//!
//! The queue is the only record of what is left to do, so a message is deleted only when its objects
//! are delivered. Collectors that share a queue share nothing else. They store an object once
//! because each gives its pieces the same tokens.

mod notice;
mod objects;
mod queue;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use freshet_config::{ComponentId, InvalidValue, Settings};
use freshet_formats::Format;
use freshet_runtime::{Backoff, Context, Event, Outlet, Receiver, Replay, Section, StartError};
use tokio::task::JoinSet;

use self::objects::{Fate, Objects};
pub(crate) use self::queue::QueueSettings;
use self::queue::{Message, Queue};
use crate::config::Selection;
use crate::keys::{Look, look_of};
use crate::location::Location;
use crate::store::Source;
use crate::store::s3::Bucket;

const BACKOFF: Backoff = Backoff::doubling(Duration::from_millis(200), Duration::from_secs(20));

const UNREACHABLE: Event =
    Event::warning("sqs_failed_requests", "requests to the queue that failed");
const UNKNOWN: Event = Event::warning("sqs_unknown_messages", "messages that are no S3 event")
    .advice("they stay in the queue");
const FOREIGN: Event = Event::warning(
    "sqs_foreign_objects",
    "objects of another bucket, whose messages stay in the queue",
);
const PASSED_OVER: Event = Event::routine(
    "sqs_passed_objects",
    "objects outside the prefix, or without telemetry",
);
const LEFT: Event = Event::warning(
    "sqs_returned_messages",
    "messages that were left for another try",
);

pub(crate) struct EventReceiver {
    bucket: Bucket,
    settings: QueueSettings,
    selection: Selection,
    opened: Option<(Queue, Location)>,
}

impl EventReceiver {
    pub fn new(bucket: Bucket, settings: QueueSettings, selection: Selection) -> Self {
        Self {
            bucket,
            settings,
            selection,
            opened: None,
        }
    }
}

#[async_trait]
impl Receiver for EventReceiver {
    fn intake(&self) -> Option<freshet_runtime::IntakeSettings> {
        None
    }

    fn link(&mut self, extensions: &BTreeMap<ComponentId, Settings>) -> Result<(), InvalidValue> {
        self.selection.formats.link(extensions)
    }

    fn check(&self, outlet: &Outlet) -> Result<(), InvalidValue> {
        self.selection.check_condition(outlet.signals())?;
        match outlet.stateful_processor() {
            Some(processor) => Err(format!(
                "sqs cannot be used with {processor}: it needs every record of a series, in order, \
                 and a queue keeps none"
            )
            .into()),
            None => Ok(()),
        }
    }

    async fn start(&mut self, _: &Context) -> Result<Option<Replay>, StartError> {
        let store = self.bucket.open(self.selection.poll_timeout).await?;
        let queue = Queue::open(&self.settings, &self.bucket).await?;
        self.opened = Some((queue, Location::of(store, Arc::new(self.selection.clone()))));
        Ok(None)
    }

    async fn run(self: Box<Self>, context: Context) -> Section {
        let Some((queue, location)) = self.opened else {
            return Section::new(&context.id, "was not started");
        };
        let worker = Arc::new(Worker {
            bucket: self.bucket.name,
            objects: Objects::new(location.clone(), context.clone()),
            selection: location.selection,
            context: context.clone(),
            queue,
        });
        let mut working = JoinSet::new();
        context
            .stop
            .run_until_cancelled(worker.receive(&mut working))
            .await;
        while working.join_next().await.is_some() {}
        let records = context.counters.records(&context.outlet.signals());
        Section::new(&context.id, format!("delivered {records}"))
    }
}

struct Worker {
    bucket: String,
    queue: Queue,
    objects: Objects,
    selection: Arc<Selection>,
    context: Context,
}

impl Worker {
    /// Takes no more messages than it works on, so that other collectors get the rest.
    async fn receive(self: &Arc<Self>, working: &mut JoinSet<()>) {
        let mut failures = 0;
        loop {
            while working.try_join_next().is_some() {}
            if working.len() >= self.queue.most_messages() {
                working.join_next().await;
            }
            match self
                .queue
                .receive(self.queue.most_messages() - working.len())
                .await
            {
                Ok(messages) => {
                    failures = 0;
                    for message in messages {
                        working.spawn(self.clone().work_on(message));
                    }
                }
                Err(error) => {
                    failures += 1;
                    self.context.counters.add_with(&UNREACHABLE, 1, error);
                    tokio::time::sleep(BACKOFF.after(failures)).await;
                }
            }
        }
    }

    async fn work_on(self: Arc<Self>, message: Message) {
        let counters = &self.context.counters;
        let fate = tokio::select! {
            fate = self.deliver(&message) => fate,
            never = self.queue.keep_hidden(&message, |error| counters.add_with(&UNREACHABLE, 1, error)) => match never {},
        };
        let outcome = match fate {
            Fate::Settled => self.queue.delete(&message).await,
            // Another collector need not wait for it.
            Fate::Open if self.context.stop.is_cancelled() => self.queue.release(&message).await,
            Fate::Open => return counters.add(&LEFT, 1),
        };
        if let Err(error) = outcome {
            counters.add_with(&UNREACHABLE, 1, error);
        }
    }

    async fn deliver(&self, message: &Message) -> Fate {
        let counters = &self.context.counters;
        let Some(notices) = notice::read(&message.body) else {
            counters.add(&UNKNOWN, 1);
            return Fate::Open;
        };
        let mut fate = Fate::Settled;
        for notice in notices {
            if notice.bucket != self.bucket {
                counters.add_with(&FOREIGN, 1, notice.bucket.escape_debug());
                fate = Fate::Open;
            } else if !self.wants(&notice.object.key) {
                counters.add(&PASSED_OVER, 1);
            } else if self.objects.deliver(notice, message.is_repeat).await == Fate::Open {
                fate = Fate::Open;
            }
        }
        fate
    }

    fn wants(&self, key: &str) -> bool {
        let selection = &self.selection;
        let folder = selection.prefix.trim_matches('/');
        let below = key.trim_start_matches('/').strip_prefix(folder);
        let is_under_prefix = below.is_some_and(|rest| folder.is_empty() || rest.starts_with('/'));
        let may_be_telemetry = match look_of(key) {
            Look::Clutter => false,
            Look::Unrelated => selection.formats.options(key).format != Format::Auto,
            _ => true,
        };
        is_under_prefix && may_be_telemetry && selection.wants_name(crate::layout::split_key(key).1)
    }
}
