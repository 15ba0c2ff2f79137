//! The `batch` processor: gathers live data into larger batches, and cuts any batch that is too large.

use std::time::Duration;

use freshet_config::{ConfigError, GoDuration, Settings};
use freshet_model::{Batch, Signal};
use freshet_runtime::{Flush, Processor, ProcessorFactory};
use serde::Deserialize;
use tokio::time::Instant;

/// The `batch` processor.
pub const BATCH: ProcessorFactory = ProcessorFactory::new("batch", &Signal::OTLP, build);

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
    settings.refuse("metadata_keys", "batches cannot be kept apart by client metadata")?;
    settings.ignore_go_only(&["metadata_cardinality_limit"]);
    let Config { send_batch_size, send_batch_max_size, timeout } = settings.parse()?;
    let max_size = (send_batch_max_size > 0).then_some(send_batch_max_size);
    if max_size.is_some_and(|max_size| max_size < send_batch_size) {
        let why = format!("must be 0, or at least send_batch_size ({send_batch_size})");
        return Err(settings.error("send_batch_max_size", why));
    }
    Ok(Box::new(Batcher { send_size: send_batch_size, max_size, timeout: timeout.0, held: None }))
}

struct Batcher {
    send_size: usize,
    max_size: Option<usize>,
    timeout: Duration,
    held: Option<Held>,
}

/// Live data of fewer than `send_size` records.
struct Held {
    batch: Batch,
    /// Kept beside the batch, because counting takes time in proportion to what has been merged.
    records: usize,
    due: Instant,
}

impl Batcher {
    /// Takes live data of at most `max_size` records.
    ///
    /// What has been merged is never cut. A remainder would carry the receipts of all that it was merged with into
    /// the next batch, and under steady traffic none of them would ever settle.
    fn gather(&mut self, batch: Batch, out: &mut Vec<Batch>) {
        let records = batch.data().records();
        let must_leave = |held: &mut Held| {
            let overflows = self.max_size.is_some_and(|max_size| held.records + records > max_size);
            overflows || !held.batch.can_merge(&batch)
        };
        out.extend(self.held.take_if(must_leave).map(|held| held.batch));
        match &mut self.held {
            Some(held) => {
                held.batch.merge(batch);
                held.records += records;
            }
            None => self.held = Some(Held { batch, records, due: Instant::now() + self.timeout }),
        }
        out.extend(self.held.take_if(|held| held.records >= self.send_size).map(|held| held.batch));
    }
}

impl Processor for Batcher {
    fn process(&mut self, batch: Batch, out: &mut Vec<Batch>) {
        // A replayed unit's rows decide its tokens, so they must not depend on timing or on other data.
        let goes_on_at_once = batch.origin().is_some() || self.timeout.is_zero();
        let pieces = batch.split(self.max_size.unwrap_or(usize::MAX));
        if goes_on_at_once {
            out.extend(pieces);
        } else {
            pieces.into_iter().for_each(|piece| self.gather(piece, out));
        }
    }

    fn next_tick(&self) -> Option<Instant> {
        self.held.as_ref().map(|held| held.due)
    }

    fn flush(&mut self, _reason: Flush, out: &mut Vec<Batch>) {
        out.extend(self.held.take().map(|held| held.batch));
    }

    fn shapes_units(&self) -> bool {
        self.max_size.is_some()
    }
}
