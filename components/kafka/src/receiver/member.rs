//! One signal's place in the consumer group: the partitions that it has, and what happens when they
//! come and go.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use freshet_config::ComponentId;
use freshet_model::Signal;
use freshet_runtime::{Backoff, Context, Counters};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::ConsumerError;
use super::config::{Config, InitialOffset};
use super::events::{GAPS, SKIPPED};
use super::partition::{Message, Partition};
use super::start::first_offsets;

/// The whole group may be waiting meanwhile. What is not delivered by then is read again by the
/// next owner.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(5);
const LOOKUP_PAUSE: Duration = Duration::from_secs(1);
/// A complaint is not logged again for this long.
const QUIET: Duration = Duration::from_secs(30);

pub struct Member {
    pub signal: Signal,
    pub config: Arc<Config>,
    pub id: ComponentId,
    counters: Counters,
    pub stop: CancellationToken,
    pub runtime: Handle,
    /// Those of all its partitions, past and present.
    pub tasks: TaskTracker,
    started_ms: i64,
    state: Mutex<State>,
    complaints: Mutex<HashMap<String, Instant>>,
}

struct State {
    /// Gone once the collector stops.
    context: Option<Context>,
    partitions: BTreeMap<(String, i32), Assigned>,
    paused: bool,
}

struct Assigned {
    messages: mpsc::UnboundedSender<Message>,
    position: watch::Receiver<Option<i64>>,
    stored: Option<i64>,
    closing: CancellationToken,
    task: JoinHandle<()>,
}

impl Member {
    pub fn new(signal: Signal, config: Arc<Config>, context: Context) -> Self {
        Self {
            signal,
            config,
            id: context.id.clone(),
            counters: context.counters.clone(),
            stop: context.stop.clone(),
            runtime: Handle::current(),
            tasks: TaskTracker::new(),
            started_ms: jiff::Timestamp::now().as_millisecond(),
            state: Mutex::new(State {
                context: Some(context),
                partitions: BTreeMap::new(),
                paused: false,
            }),
            complaints: Mutex::default(),
        }
    }

    /// Passes a message to its partition's task. Fails if there is none, since going on would leave
    /// a hole.
    pub fn dispatch(
        &self,
        topic: &str,
        partition: i32,
        message: Message,
    ) -> Result<(), ConsumerError> {
        let state = self.state();
        match state.partitions.get(&(topic.to_owned(), partition)) {
            Some(assigned) if assigned.messages.send(message).is_ok() => Ok(()),
            _ if self.stop.is_cancelled() => Ok(()),
            _ => Err(
                format!("nothing takes the messages of topic {topic}, partition {partition}")
                    .into(),
            ),
        }
    }

    /// Tells librdkafka which offsets it may commit.
    pub fn store_positions(&self, consumer: &BaseConsumer<Self>) -> KafkaResult<()> {
        let mut moved = TopicPartitionList::new();
        for ((topic, partition), assigned) in &mut self.state().partitions {
            if let Some(offset) = assigned
                .position
                .borrow()
                .filter(|offset| Some(*offset) != assigned.stored)
            {
                moved.add_partition_offset(topic, *partition, Offset::Offset(offset))?;
                assigned.stored = Some(offset);
            }
        }
        if moved.count() == 0 {
            Ok(())
        } else {
            consumer.store_offsets(&moved)
        }
    }

    pub fn is_paused(&self) -> bool {
        self.state().paused
    }

    /// While paused, polling serves the group and yields no messages.
    pub fn set_paused(&self, consumer: &BaseConsumer<Self>, paused: bool) -> KafkaResult<()> {
        if std::mem::replace(&mut self.state().paused, paused) == paused {
            return Ok(());
        }
        if paused && self.is_news("paused") {
            tracing::info!(
                "{}: pausing {} until the pipelines catch up",
                self.id,
                self.signal
            );
        }
        let partitions = consumer.assignment()?;
        if paused {
            consumer.pause(&partitions)
        } else {
            consumer.resume(&partitions)
        }
    }

    /// Takes on no more partitions, and lets the pipelines drain.
    pub fn retire(&self) {
        self.stop.cancel();
        self.state().context = None;
        self.tasks.close();
    }

    /// Logs a warning, unless the same was logged a moment ago.
    pub fn complain(&self, complaint: &str) {
        if self.is_news(complaint) {
            tracing::warn!("{}: {complaint}", self.id);
        }
    }

    fn is_news(&self, complaint: &str) -> bool {
        let mut complaints = self
            .complaints
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        complaints.retain(|_, logged| logged.elapsed() < QUIET);
        !complaints.contains_key(complaint)
            && complaints
                .insert(complaint.to_owned(), Instant::now())
                .is_none()
    }

    fn take_on(
        &self,
        consumer: &BaseConsumer<Self>,
        partitions: &mut TopicPartitionList,
    ) -> KafkaResult<()> {
        let first = self.first_offsets(consumer, partitions);
        for own in first.elements() {
            partitions.set_partition_offset(own.topic(), own.partition(), own.offset())?;
        }
        match consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => consumer.incremental_assign(partitions)?,
            _ => consumer.assign(partitions)?,
        }
        partitions
            .elements()
            .iter()
            .for_each(|own| self.open(own.topic(), own.partition()));
        if first.count() > 0 {
            consumer.store_offsets(&first)?;
            consumer.commit_consumer_state(CommitMode::Async)?;
        }
        Ok(())
    }

    fn first_offsets(
        &self,
        consumer: &BaseConsumer<Self>,
        partitions: &TopicPartitionList,
    ) -> TopicPartitionList {
        while self.config.initial_offset == InitialOffset::Latest && !self.stop.is_cancelled() {
            match first_offsets(consumer, partitions, self.started_ms) {
                Ok(first) => return first,
                Err(error) => {
                    self.complain(&format!("cannot find out where to start yet: {error}"))
                }
            }
            std::thread::sleep(LOOKUP_PAUSE);
        }
        TopicPartitionList::new()
    }

    fn open(&self, topic: &str, number: i32) {
        let mut state = self.state();
        let Some(context) = state.context.clone() else {
            return;
        };
        let (messages, inbox) = mpsc::unbounded_channel();
        let (reporter, position) = watch::channel(None);
        let closing = self.stop.child_token();
        let partition = Partition {
            name: format!("topic {topic}, partition {number}"),
            signal: self.signal,
            encoding: self.config.subscriptions[&self.signal].encoding,
            backoff: Backoff::doubling(self.config.first_retry, self.config.longest_retry),
            counters: self.counters.clone(),
            position: reporter,
            closing: closing.clone(),
        };
        let task = self
            .tasks
            .spawn_on(partition.deliver(context, inbox), &self.runtime);
        let assigned = Assigned {
            messages,
            position,
            stored: None,
            closing,
            task,
        };
        state
            .partitions
            .insert((topic.to_owned(), number), assigned);
    }

    fn give_up(
        &self,
        consumer: &BaseConsumer<Self>,
        partitions: &TopicPartitionList,
    ) -> KafkaResult<()> {
        let keys = Vec::from_iter(partitions.to_topic_map().into_keys());
        let mut state = self.state();
        let leaving = state
            .partitions
            .iter_mut()
            .filter(|(key, _)| keys.contains(key));
        let tasks = Vec::from_iter(leaving.map(|(_, assigned)| {
            assigned.closing.cancel();
            &mut assigned.task
        }));
        // Lost partitions already have another owner, and a member that has retired has done its
        // waiting.
        if !consumer.assignment_lost() && !self.tasks.is_closed() {
            let handover = async {
                tokio::time::timeout(HANDOVER_PATIENCE, futures::future::join_all(tasks)).await
            };
            if self.runtime.block_on(handover).is_err() {
                self.complain(
                    "giving up partitions with messages still under way, which may be stored twice",
                );
            }
        }
        drop(state);
        let stored = self.store_positions(consumer);
        self.state().partitions.retain(|key, _| !keys.contains(key));
        // librdkafka commits what is stored as it lets go.
        match consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => consumer.incremental_unassign(partitions)?,
            _ => consumer.unassign()?,
        }
        stored
    }

    fn log_assignment(&self) {
        let mut topics = BTreeMap::<String, Vec<i32>>::new();
        for (topic, partition) in self.state().partitions.keys() {
            topics.entry(topic.clone()).or_default().push(*partition);
        }
        let parts = Vec::from_iter(
            topics
                .iter()
                .map(|(topic, partitions)| format!("{topic} {partitions:?}")),
        );
        let list = if parts.is_empty() {
            "no partition".to_owned()
        } else {
            parts.join(", ")
        };
        tracing::info!("{}: reading {} from {list}", self.id, self.signal);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ConsumerContext for Member {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        // A partition would stay paused through being given up and taken on again.
        let resumed = self.set_paused(consumer, false);
        let changed = match event {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => {
                self.take_on(consumer, partitions)
            }
            _ => self.give_up(consumer, partitions),
        };
        match resumed.and(changed) {
            _ if self.stop.is_cancelled() => {}
            Ok(()) if partitions.count() == 0 && !self.state().partitions.is_empty() => {}
            Ok(()) => self.log_assignment(),
            Err(error) => self.complain(&format!("while the group was rebalancing: {error}")),
        }
    }
}

impl ClientContext for Member {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        match facility {
            // These come as errors too.
            "FAIL" => {}
            // librdkafka tells of this in no other way.
            "OFFSET" if message.contains("offset reset") => self.counters.add_named(
                &GAPS,
                1,
                format!(
                    "messages may have been deleted before they were read: {}",
                    without_thread(message)
                ),
            ),
            _ => self.complain(without_thread(message)),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown) => {}
            // librdkafka goes on with the next batch.
            Some(Code::BadMessage | Code::BadCompression) if self.is_news(reason) => {
                let topics = self.config.subscriptions[&self.signal].topics.join(" or ");
                self.counters.add_named(
                    &SKIPPED,
                    1,
                    format!("a damaged batch in {topics}: {reason}"),
                );
            }
            _ => self.complain(reason),
        }
    }
}

/// librdkafka's lines start with the likes of `[thrd:main]: `.
fn without_thread(line: &str) -> &str {
    line.strip_prefix("[thrd:")
        .and_then(|rest| rest.split_once("]: "))
        .map_or(line, |(_, text)| text)
}
