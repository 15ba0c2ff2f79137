//! A member's thread: polls for as long as the pipelines keep up, then drains, commits and leaves
//! the group.

use std::time::{Duration, Instant};

use bytes::Bytes;
use freshet_model::Budget;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, Message as _};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::ConsumerError;
use super::member::Member;
use super::partition::Message;
use crate::cluster::describe;

/// Messages that are read and not yet finished. They are outside the budget, since only sending
/// them can free them.
const MAX_HELD_BYTES: usize = 8 << 20;
/// For the receipt and the places in queues that follow a message, however little it holds.
const BOOKKEEPING_BYTES: usize = 512;
const TICK: Duration = Duration::from_millis(100);
/// Pausing throws away what was fetched ahead, so a short wait for the pipelines is sat out without
/// polling.
const PAUSE_AFTER: Duration = Duration::from_secs(1);
/// Brokers that are down must not hold up the collector's exit.
const LEAVE_PATIENCE: Duration = Duration::from_secs(5);
const BROKEN: &str = "reading stopped on an internal error; please report it with the log above";

/// Runs `member` until it is stopped. Returns a remark for the summary, or why it could not go on.
pub async fn run(
    properties: ClientConfig,
    member: Member,
) -> Result<Option<String>, ConsumerError> {
    let id = member.id.clone();
    let signal = member.signal;
    let stop = member.stop.clone();
    let _ending = stop.drop_guard();
    let (has_drained, drained) = oneshot::channel();
    let (has_left, left) = oneshot::channel();
    let consumer: BaseConsumer<Member> = properties
        .create_with_context(member)
        .map_err(|error| describe(&error))?;
    let thread = std::thread::Builder::new()
        .name(format!("freshet-kafka-{signal}"))
        .spawn(move || {
            let polled =
                poll(&consumer).map_err(|why| format!("reading {signal} has stopped: {why}"));
            if let Err(why) = &polled {
                tracing::error!("{id}: {why}");
            }
            drain(&consumer);
            let _ = has_drained.send(polled);
            let committed = consumer.commit_consumer_state(CommitMode::Sync);
            drop(consumer);
            let _ = has_left.send(committed);
        });
    thread.map_err(|error| format!("cannot start a thread: {error}"))?;
    let polled = drained.await.unwrap_or_else(|_| Err(BROKEN.to_owned()));
    let why = match timeout(LEAVE_PATIENCE, left).await {
        Ok(Ok(Ok(()) | Err(KafkaError::ConsumerCommit(Code::NoOffset)))) => {
            return Ok(polled.map(|()| None)?);
        }
        Ok(Ok(Err(error))) => error.to_string(),
        _ => "the brokers did not answer".to_owned(),
    };
    Ok(polled.map(|()| {
        Some(format!(
            "the last offsets of {signal} may not be committed, so some may repeat: {why}"
        ))
    })?)
}

fn poll(consumer: &BaseConsumer<Member>) -> Result<(), ConsumerError> {
    let member = consumer.context();
    let topics = Vec::from_iter(
        member.config.subscriptions[&member.signal]
            .topics
            .iter()
            .map(String::as_str),
    );
    consumer
        .subscribe(&topics)
        .map_err(|error| format!("cannot subscribe to {}: {error}", topics.join(", ")))?;
    let held = Budget::new(MAX_HELD_BYTES);
    let mut stored_at = Instant::now();
    let mut polled_at = Instant::now();
    while !member.stop.is_cancelled() {
        if stored_at.elapsed() >= TICK {
            store_positions(consumer);
            stored_at = Instant::now();
        }
        let is_full = held.used() >= held.limit();
        if is_full && !member.is_paused() && polled_at.elapsed() < PAUSE_AFTER {
            let _ = member
                .runtime
                .block_on(async { timeout(TICK, held.reserve(1)).await });
            continue;
        }
        member
            .set_paused(consumer, is_full)
            .map_err(|error| error.to_string())?;
        match consumer.poll(TICK) {
            Some(Ok(message)) => {
                let payload = Bytes::copy_from_slice(message.payload().unwrap_or_default());
                let _held = held.overdraw(payload.len() + BOOKKEEPING_BYTES);
                let own = Message {
                    offset: message.offset(),
                    payload,
                    _held,
                };
                member.dispatch(message.topic(), message.partition(), own)?;
            }
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => {
                return Err(consumer
                    .client()
                    .fatal_error()
                    .map_or_else(|| error.to_string(), |(_, why)| why)
                    .into());
            }
            // The member has been told of any other error, with its reason.
            Some(Err(_)) | None => {}
        }
        polled_at = Instant::now();
    }
    Ok(())
}

/// Waits for every receipt. The runtime fails those that outlast its time for draining.
fn drain(consumer: &BaseConsumer<Member>) {
    let member = consumer.context();
    member.retire();
    while member
        .runtime
        .block_on(async { timeout(TICK, member.tasks.wait()).await })
        .is_err()
    {
        store_positions(consumer);
    }
    store_positions(consumer);
}

fn store_positions(consumer: &BaseConsumer<Member>) {
    if let Err(error) = consumer.context().store_positions(consumer) {
        consumer.context().complain(&format!(
            "cannot note what was delivered, so it may repeat: {error}"
        ));
    }
}
