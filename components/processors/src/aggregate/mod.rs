//! The `aggregate` processor: downsamples gauges and sums into windows of event time.
//!
//! A resent unit keeps its token, so what a unit becomes depends only on the restored state and the units since.
//! Only live data starts the clock, and nothing gives way to memory pressure.

mod config;
mod intake;
mod results;

use std::time::Duration;

use freshet_config::{ConfigError, Settings};
use freshet_model::{Batch, Data, JobId, Signal};
use freshet_runtime::{Flush, Processor, ProcessorFactory, ProcessorState};
use freshet_window::aggregate::WindowedAggregate;
use freshet_window::{HandlerError, LATE, RecordBatchHandler, TOO_MANY_GROUPS, snapshot};
use prost::Message;
use tokio::time::Instant;

use self::config::Rules;
use crate::emitted::{LastUnit, own_batch};
use crate::hosting::{Tally, Ticker};

/// The `aggregate` processor.
pub const AGGREGATE: ProcessorFactory =
    ProcessorFactory { name: "aggregate", signals: &[Signal::Metrics], build };

const KIND: &str = "aggregate processor";
const VERSION: u32 = 1;

fn build(settings: Settings) -> Result<Box<dyn Processor>, ConfigError> {
    let (rules, handler) = config::read(settings)?;
    Ok(Box::new(Aggregator {
        rules,
        handler,
        last_unit: None,
        ticker: Ticker::new(Duration::from_secs(1)),
        unusable: 0,
        tally: Tally::new("aggregate: points dropped"),
        shortfall: None,
    }))
}

struct Aggregator {
    rules: Rules,
    handler: WindowedAggregate,
    last_unit: Option<LastUnit>,
    ticker: Ticker,
    unusable: u64,
    tally: Tally,
    shortfall: Option<String>,
}

#[derive(Message)]
struct Saved {
    #[prost(bytes = "vec", tag = "1")]
    windows: Vec<u8>,
    /// Empty before the first unit.
    #[prost(bytes = "vec", tag = "2")]
    job: Vec<u8>,
    #[prost(uint64, tag = "3")]
    unit: u64,
    #[prost(int64, tag = "4")]
    partition_second: i64,
    #[prost(bytes = "vec", tag = "5")]
    token: Vec<u8>,
}

impl Aggregator {
    /// Takes the selected points out of `batch`, and returns the windows that they closed.
    fn absorb(&mut self, batch: &mut Batch) -> Result<Data, HandlerError> {
        let Data::Metrics(data) = batch.data_mut() else { return Ok(Data::Metrics(Vec::new())) };
        let closed = intake::feed(data, &self.rules, &mut self.handler, &mut self.unusable)?;
        let totals =
            self.handler.passed_over().into_iter().chain([("no usable value or time", self.unusable)]);
        let dropped = self.tally.update(totals);
        self.shortfall = batch.origin().and_then(|_| shortfall(&dropped));
        if self.shortfall.is_none() && !dropped.is_empty() {
            batch.receipt().note_dropped();
        }
        batch.note_renumbered();
        results::metrics(&closed, &self.rules).map(Data::Metrics)
    }
}

/// A point without a value takes nothing from a total, so it is no shortfall.
fn shortfall(dropped: &[(&str, u64)]) -> Option<String> {
    let (reason, count, setting) = dropped.iter().find_map(|&(reason, count)| match reason {
        LATE => Some((reason, count, "allowed_lateness")),
        TOO_MANY_GROUPS => Some((reason, count, "max_groups")),
        _ => None,
    })?;
    Some(format!(
        "aggregate: the stored totals are partial, as they lack {} ({reason}); replay the whole range with --restart \
         into an empty table, and raise {setting} if that drops points too",
        Signal::Metrics.count(count)
    ))
}

impl Processor for Aggregator {
    fn process(&mut self, mut batch: Batch, out: &mut Vec<Batch>) {
        let closed = match self.absorb(&mut batch) {
            Ok(closed) => closed,
            Err(error) => return batch.into_parts().1.failed(format!("aggregate: {error}")),
        };
        if let Some(origin) = batch.origin() {
            self.last_unit = Some(LastUnit::of(origin));
            batch.data_mut().append(closed);
            out.push(batch);
        } else {
            self.ticker.start();
            out.push(batch);
            out.extend((closed.records() > 0).then(|| own_batch(closed).accepted()));
        }
    }

    fn take_shortfall(&mut self) -> Option<String> {
        self.shortfall.take()
    }

    fn next_tick(&self) -> Option<Instant> {
        self.ticker.next
    }

    fn flush(&mut self, reason: Flush, out: &mut Vec<Batch>) {
        let reason = match reason {
            Flush::Tick => self.ticker.tick(),
            Flush::EndOfInput => freshet_window::Flush::EndOfInput,
            _ => return,
        };
        match self.handler.flush(reason).and_then(|closed| results::metrics(&closed, &self.rules)) {
            Ok(closed) if closed.is_empty() => {}
            Ok(closed) => out.push(match self.last_unit.as_ref().filter(|_| self.ticker.next.is_none()) {
                // A run that was killed may have stored these windows without having recorded it.
                Some(last) => last.closing_batch("closed by aggregate", Data::Metrics(closed), true),
                None => own_batch(Data::Metrics(closed)).accepted(),
            }),
            Err(error) => tracing::error!("aggregate: closed windows are lost: {error}"),
        }
    }

    fn state(&mut self) -> Option<&mut dyn ProcessorState> {
        Some(self)
    }
}

impl ProcessorState for Aggregator {
    fn snapshot(&self) -> Vec<u8> {
        let windows = self.handler.snapshot().expect("totals can be written to memory");
        let saved = match self.last_unit {
            Some(LastUnit { job, unit, partition_second, token }) => {
                Saved { windows, job: job.as_bytes().to_vec(), unit, partition_second, token: token.to_vec() }
            }
            None => Saved { windows, ..Saved::default() },
        };
        snapshot::seal(KIND, VERSION, &saved)
    }

    fn restore(&mut self, bytes: &[u8]) -> Result<(), String> {
        let advise = |error: HandlerError| format!("{error}; --restart begins the replay again");
        let saved: Saved = snapshot::open(KIND, VERSION, bytes).map_err(advise)?;
        self.handler.restore(&saved.windows).map_err(advise)?;
        let Saved { job, unit, partition_second, token, .. } = saved;
        let ids = JobId::from_slice(&job).ok().zip(token.try_into().ok());
        self.last_unit = ids.map(|(job, token)| LastUnit { job, unit, partition_second, token });
        Ok(())
    }
}
