//! The settings that all exporters share: `timeout`, `retry_on_failure`, `sending_queue` and `dead_letter`.

use std::time::Duration;

use freshet_config::{ComponentId, ConfigError, GoDuration, Settings};
use freshet_model::Data;
use serde::Deserialize;

use super::dead_letter::DeadLetter;
use super::persistent::Persistence;
use crate::{Buffer, ExporterDefaults};

const DEFAULT_MAX_ELAPSED: Duration = Duration::from_secs(300);

/// As written in the config. The exporter's own defaults are known only once the rest of its settings are built.
pub(crate) struct PolicySettings {
    timeout: Option<GoDuration>,
    retry: Retry,
    queue: Queue,
    persistence: Option<Persistence>,
    buffer: Option<Buffer>,
    dead_letter: Option<DeadLetter>,
}

#[derive(Debug, Clone)]
pub(crate) struct Policy {
    /// For each round trip.
    pub timeout: Duration,
    pub retry: Retry,
    pub queue: Queue,
    pub persistence: Option<Persistence>,
    pub dead_letter: Option<DeadLetter>,
    pub sequential: bool,
    pub ordered_lanes: bool,
    pub buffer: Option<Buffer>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retry {
    enabled: bool,
    initial_interval: GoDuration,
    multiplier: f64,
    randomization_factor: f64,
    max_interval: GoDuration,
    max_elapsed_time: Option<GoDuration>,
}

impl Default for Retry {
    fn default() -> Self {
        let seconds = |seconds| GoDuration(Duration::from_secs(seconds));
        Self {
            enabled: true,
            initial_interval: seconds(5),
            multiplier: 1.5,
            randomization_factor: 0.5,
            max_interval: seconds(30),
            max_elapsed_time: None,
        }
    }
}

impl Retry {
    /// How long to wait after `failures` failures in a row that began `elapsed` ago, or `None` to give up.
    ///
    /// If `endless`, only a limit that the user has set ends the tries.
    pub fn wait(&self, failures: u32, elapsed: Duration, endless: bool) -> Option<Duration> {
        let growth = self.multiplier.powf(f64::from(failures.saturating_sub(1)));
        let interval =
            (self.initial_interval.0.as_secs_f64() * growth).min(self.max_interval.0.as_secs_f64());
        let jitter = 1.0 + self.randomization_factor * (2.0 * fastrand::f64() - 1.0);
        let wait = Duration::try_from_secs_f64(interval * jitter).ok()?;
        let limit = self
            .max_elapsed_time
            .map_or(if endless { Duration::ZERO } else { DEFAULT_MAX_ELAPSED }, |limit| limit.0);
        (self.enabled && (limit.is_zero() || elapsed.saturating_add(wait) <= limit)).then_some(wait)
    }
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
    /// How much of the queue `data` takes. Data larger than the queue takes all of it, so that it can ever pass.
    pub fn weight(&self, data: &Data) -> usize {
        let weight = match self.sizer {
            Sizer::Requests => 1,
            Sizer::Items => data.records(),
            Sizer::Bytes => data.heap_bytes(),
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
        let mut queue: Queue = settings.take("sending_queue")?.unwrap_or_default();
        if !queue.enabled {
            let wait_for_result = queue.wait_for_result;
            queue = Queue { enabled: false, block_on_overflow: true, wait_for_result, ..Queue::default() };
        }
        let dead_letter: Option<DeadLetter> = settings.take("dead_letter")?;
        let has_directory =
            dead_letter.as_ref().is_none_or(|letters| !letters.directory.as_os_str().is_empty());
        let rules = [
            ("dead_letter.directory", has_directory, "must not be empty"),
            ("retry_on_failure.initial_interval", !retry.initial_interval.0.is_zero(), "must be above 0"),
            ("retry_on_failure.max_interval", !retry.max_interval.0.is_zero(), "must be above 0"),
            ("retry_on_failure.multiplier", retry.multiplier >= 1.0, "must be at least 1"),
            (
                "retry_on_failure.randomization_factor",
                (0.0..=1.0).contains(&retry.randomization_factor),
                "must be from 0 to 1",
            ),
            ("sending_queue.num_consumers", queue.num_consumers > 0, "must be above 0"),
            ("sending_queue.queue_size", queue.queue_size > 0, "must be above 0"),
            (
                "sending_queue.wait_for_result",
                !(queue.wait_for_result && queue.enabled && storage.is_some()),
                "cannot be used with `storage`; to answer senders once their data is on disk, set the receiver's \
                 `wait_for_delivery`",
            ),
        ];
        if let Some((key, _, rule)) = rules.into_iter().find(|(_, holds, _)| !holds) {
            return Err(settings.error(key, rule));
        }
        let persistence = storage.filter(|_| queue.enabled).map(|storage| {
            // The size is that of the disk. What is on its way there has the default queue.
            let (capacity, sizer) = (queue.queue_size as u64, queue.sizer);
            Queue { queue_size: queue.queue_size, sizer: queue.sizer, .. } = Queue::default();
            Persistence { storage, sizer, capacity }
        });
        Ok(Self { timeout, retry, queue, persistence, buffer, dead_letter })
    }

    pub fn with_defaults(self, defaults: &ExporterDefaults) -> Policy {
        let timeout = self.timeout.map_or(defaults.timeout, |timeout| timeout.0);
        Policy {
            timeout: if timeout.is_zero() { Duration::MAX } else { timeout },
            retry: self.retry,
            queue: self.queue,
            persistence: self.persistence,
            dead_letter: self.dead_letter,
            sequential: defaults.sequential,
            ordered_lanes: defaults.ordered_lanes,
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
    settings.refuse("sending_queue.batch.partition", "batches cannot be kept apart by client metadata")?;
    let Some(batch): Option<QueueBatch> = settings.take("sending_queue.batch")? else { return Ok(None) };
    let max_records = if batch.max_size == 0 { usize::MAX } else { batch.max_size };
    let min_records = batch.min_size.unwrap_or(max_records.min(8192));
    if !matches!(batch.sizer, None | Some(Sizer::Items)) {
        return Err(settings.error("sending_queue.batch.sizer", "not supported: batches are sized in items"));
    } else if min_records > max_records {
        return Err(settings.error("sending_queue.batch.max_size", "must be 0, or at least min_size"));
    }
    let flush_interval = batch.flush_timeout.map_or(Duration::from_millis(200), |timeout| timeout.0);
    Ok(Some(Buffer { min_records, max_records, flush_interval }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_the_cap_and_end_before_the_elapsed_limit() {
        let retry = Retry { randomization_factor: 0.0, ..Retry::default() };
        let wait = |failures, elapsed| {
            retry.wait(failures, Duration::from_secs(elapsed), false).map(|wait| wait.as_millis())
        };
        assert_eq!([wait(1, 0), wait(2, 5), wait(5000, 100)], [Some(5000), Some(7500), Some(30_000)]);
        assert_eq!(wait(9, 271), None);
    }

    #[test]
    fn a_zero_elapsed_limit_retries_for_ever_and_disabled_never() {
        let endless = Retry { max_elapsed_time: Some(GoDuration(Duration::ZERO)), ..Retry::default() };
        assert!(endless.wait(1, Duration::MAX, false).is_some());
        assert!(Retry::default().wait(1, Duration::MAX, true).is_some());
        assert_eq!(Retry { enabled: false, ..Retry::default() }.wait(1, Duration::ZERO, true), None);
    }
}
