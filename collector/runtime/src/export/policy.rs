//! The settings that all exporters share: `timeout`, `retry_on_failure`, `sending_queue` and
//! `dead_letter`.

use std::time::Duration;

use freshet_config::{ComponentId, ConfigError, GoDuration, Settings};
use freshet_model::Content;
use serde::Deserialize;

use super::retry::Retry;
use crate::dead_letter::DeadLetters;
use crate::{Buffer, ExporterDefaults};

/// As written in the config. The exporter's own defaults are known only once the rest of its
/// settings are built.
pub(crate) struct PolicySettings {
    sets_consumers: bool,
    timeout: Option<GoDuration>,
    retry: Retry,
    queue: Queue,
    persistence: Option<Persistence>,
    buffer: Option<Buffer>,
    dead_letter: Option<DeadLetters>,
}

#[derive(Debug, Clone)]
pub(crate) struct Policy {
    /// For each round trip.
    pub timeout: Duration,
    pub retry: Retry,
    pub queue: Queue,
    pub persistence: Option<Persistence>,
    pub dead_letter: Option<DeadLetters>,
    pub sequential: bool,
    pub ordered_lanes: bool,
    pub orders_replays: bool,
    pub reads_back: bool,
    pub buffer: Option<Buffer>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Queue {
    pub enabled: bool,
    pub num_consumers: u16,
    pub queue_size: usize,
    pub sizer: Sizer,
    #[serde(alias = "blocking")]
    pub block_on_overflow: bool,
    pub wait_for_result: bool,
}

impl Default for Queue {
    fn default() -> Self {
        Self {
            enabled: true,
            num_consumers: 10,
            queue_size: 1000,
            sizer: Sizer::Requests,
            block_on_overflow: false,
            wait_for_result: false,
        }
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Sizer {
    Requests,
    Items,
    Bytes,
}

impl Queue {
    /// How much of the queue `data` takes. Data larger than the queue takes all of it, so that it
    /// can ever pass.
    pub fn weight(&self, content: &Content) -> usize {
        let weight = match self.sizer {
            Sizer::Requests => 1,
            Sizer::Items => content.records(),
            Sizer::Bytes => content.heap_bytes(),
        };
        weight.min(self.queue_size)
    }
}

impl PolicySettings {
    /// Removes the shared keys from an exporter's settings.
    pub fn take(settings: &mut Settings) -> Result<Self, ConfigError> {
        let storage: Option<ComponentId> = settings.take("sending_queue.storage")?;
        let buffer = take_buffer(settings)?;
        let timeout = settings.take("timeout")?;
        let retry: Retry = settings.take("retry_on_failure")?.unwrap_or_default();
        let consumers: Option<u16> = settings.clone().take("sending_queue.num_consumers")?;
        let mut queue: Queue = settings.take("sending_queue")?.unwrap_or_default();
        if !queue.enabled {
            let wait_for_result = queue.wait_for_result;
            queue = Queue {
                enabled: false,
                block_on_overflow: true,
                wait_for_result,
                ..Queue::default()
            };
        }
        let dead_letter: Option<DeadLetters> = settings.take("dead_letter")?;
        let has_directory = dead_letter
            .as_ref()
            .is_none_or(|letters| !letters.directory.as_os_str().is_empty());
        let rules = [
            ("dead_letter.directory", has_directory, "must not be empty"),
            (
                "retry_on_failure.initial_interval",
                !retry.initial_interval.0.is_zero(),
                "must be above 0",
            ),
            (
                "retry_on_failure.max_interval",
                !retry.max_interval.0.is_zero(),
                "must be above 0",
            ),
            (
                "retry_on_failure.multiplier",
                retry.multiplier >= 1.0,
                "must be at least 1",
            ),
            (
                "retry_on_failure.randomization_factor",
                (0.0..=1.0).contains(&retry.randomization_factor),
                "must be from 0 to 1",
            ),
            (
                "sending_queue.num_consumers",
                queue.num_consumers > 0,
                "must be above 0",
            ),
            (
                "sending_queue.queue_size",
                queue.queue_size > 0,
                "must be above 0",
            ),
            (
                "sending_queue.wait_for_result",
                !(queue.wait_for_result && queue.enabled && storage.is_some()),
                "cannot be used with `storage`; remove it, since receivers answer once the data \
                 is on disk",
            ),
        ];
        if let Some((key, _, rule)) = rules.into_iter().find(|(_, holds, _)| !holds) {
            return Err(settings.error(key, rule));
        }
        let persistence = storage.filter(|_| queue.enabled).map(|storage| {
            // The size is that of the disk. What is on its way there has the default queue.
            let capacity = queue.queue_size as u64;
            let sizer = queue.sizer;
            Queue {
                queue_size: queue.queue_size,
                sizer: queue.sizer,
                ..
            } = Queue::default();
            Persistence {
                storage,
                sizer,
                capacity,
            }
        });
        Ok(Self {
            sets_consumers: consumers.is_some(),
            timeout,
            retry,
            queue,
            persistence,
            buffer,
            dead_letter,
        })
    }

    pub fn with_defaults(self, defaults: &ExporterDefaults) -> Policy {
        let timeout = self.timeout.map_or(defaults.timeout, |timeout| timeout.0);
        Policy {
            timeout: if timeout.is_zero() {
                Duration::MAX
            } else {
                timeout
            },
            retry: self.retry,
            queue: self.queue,
            persistence: self.persistence,
            dead_letter: self.dead_letter,
            sequential: defaults.sequential,
            ordered_lanes: defaults.ordered_lanes,
            orders_replays: defaults.orders_replays && !self.sets_consumers,
            reads_back: defaults.reads_back,
            buffer: self.buffer.or(defaults.buffer),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct QueueBatch {
    flush_timeout: Option<GoDuration>,
    min_size: Option<usize>,
    #[serde(default)]
    max_size: usize,
    sizer: Option<Sizer>,
}

fn take_buffer(settings: &mut Settings) -> Result<Option<Buffer>, ConfigError> {
    settings.refuse(
        "sending_queue.batch.partition",
        "batches cannot be kept apart by client metadata",
    )?;
    let Some(batch): Option<QueueBatch> = settings.take("sending_queue.batch")? else {
        return Ok(None);
    };
    let queue_sizer: Option<Sizer> = settings.clone().take("sending_queue.sizer")?;
    let max_records = if batch.max_size == 0 {
        usize::MAX
    } else {
        batch.max_size
    };
    let min_records = batch.min_size.unwrap_or(max_records.min(8192));
    if matches!(batch.sizer, Some(Sizer::Requests)) {
        return Err(settings.error("sending_queue.batch.sizer", "expected items or bytes"));
    } else if min_records > max_records {
        return Err(settings.error(
            "sending_queue.batch.max_size",
            "must be 0, or at least min_size",
        ));
    }
    let flush_interval = batch
        .flush_timeout
        .map_or(Duration::from_millis(200), |timeout| timeout.0);
    Ok(Some(Buffer {
        min_records,
        max_records,
        flush_interval,
        in_bytes: matches!(batch.sizer.or(queue_sizer), Some(Sizer::Bytes)),
    }))
}

/// Where a queue is kept, and how large it may grow.
#[derive(Debug, Clone)]
pub(crate) struct Persistence {
    pub storage: ComponentId,
    pub sizer: Sizer,
    pub capacity: u64,
}
