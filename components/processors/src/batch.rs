//! The `batch` processor: gathers live data into larger batches, and cuts any batch that is too
//! large.

use std::time::Duration;

use freshet_config::{ConfigError, GoDuration, Settings};
use freshet_model::{Batch, Signal};
use freshet_runtime::{Batcher, Buffer, Flush, Processor, ProcessorFactory};
use serde::Deserialize;
use tokio::time::Instant;

/// The `batch` processor.
pub const BATCH: ProcessorFactory =
    ProcessorFactory::new("batch", &Signal::OTLP, build).example("timeout: 1h");

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    send_batch_size: usize,
    send_batch_max_size: usize,
    timeout: GoDuration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            send_batch_size: 8192,
            send_batch_max_size: 0,
            timeout: GoDuration(Duration::from_millis(200)),
        }
    }
}

fn build(mut settings: Settings) -> Result<Box<dyn Processor>, ConfigError> {
    settings.refuse(
        "metadata_keys",
        "batches cannot be kept apart by client metadata",
    )?;
    settings.ignore_go_only(&["metadata_cardinality_limit"]);
    let Config {
        send_batch_size,
        send_batch_max_size,
        timeout,
    } = settings.parse()?;
    let max_size = (send_batch_max_size > 0).then_some(send_batch_max_size);
    if max_size.is_some_and(|max_size| max_size < send_batch_size) {
        let why = format!("must be 0, or at least send_batch_size ({send_batch_size})");
        return Err(settings.error("send_batch_max_size", why));
    }
    let mut limits = Buffer::new(send_batch_size, timeout.0);
    limits.max_records = max_size.unwrap_or(usize::MAX);
    Ok(Box::new(Batching {
        limits,
        batcher: Batcher::default(),
    }))
}

struct Batching {
    limits: Buffer,
    batcher: Batcher,
}

impl Processor for Batching {
    fn process(&mut self, batch: Batch, out: &mut Vec<Batch>) {
        // A replayed unit's rows decide its tokens, so they must not depend on timing or on other
        // data.
        if batch.origin().is_some() || self.limits.flush_interval.is_zero() {
            return out.extend(batch.split(self.limits.max_records));
        }
        let mut ready = Vec::new();
        self.batcher.add(None, batch, &self.limits, &mut ready);
        out.extend(ready.into_iter().map(|(_, batch)| batch));
    }

    fn next_tick(&self) -> Option<Instant> {
        self.batcher.next_due()
    }

    fn flush(&mut self, _reason: Flush, out: &mut Vec<Batch>) {
        out.extend(self.batcher.take_all().into_iter().map(|(_, batch)| batch));
    }

    fn reads_records(&self) -> bool {
        false
    }

    fn shapes_units(&self) -> bool {
        self.limits.max_records < usize::MAX
    }
}
