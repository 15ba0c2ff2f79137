//! The `aggregate` processor: downsamples gauges and sums into windows of event time.
//!
//! A resent unit keeps its token, so what a unit becomes depends only on the restored state and the units since.
//! Only live data starts the clock, and nothing gives way to memory pressure.

mod config;
pub(crate) mod hosting;
mod intake;
mod results;
pub(crate) mod series;

use std::time::Duration;

use freshet_config::{ConfigError, Settings};
use freshet_model::{Batch, Data, JobId, Origin, Signal, Token};
use freshet_runtime::{Flush, Processor, ProcessorFactory, ProcessorState};
use freshet_window::aggregate::WindowedAggregate;
use freshet_window::{HandlerError, RecordBatchHandler, snapshot};
use prost::Message;
use tokio::time::Instant;

use self::config::Rules;
use self::hosting::{Tally, Ticker};
use crate::emitted::{closing_origin, own_batch};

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
        last_token: Vec::new(),
        ticker: Ticker::new(Duration::from_secs(1)),
        unusable: 0,
        tally: Tally::new("aggregate: points dropped"),
    }))
}

struct Aggregator {
    rules: Rules,
    handler: WindowedAggregate,
    /// The origin of the latest unit, from which that of the windows left at the end is made.
    last_unit: Option<Origin>,
    /// Its token, which a restored origin cannot be given.
    last_token: Vec<u8>,
    ticker: Ticker,
    unusable: u64,
    tally: Tally,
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
        if self.tally.update(
            self.handler.passed_over().into_iter().chain([("no usable value or time", self.unusable)]),
        ) {
            batch.receipt().note_dropped();
        }
        batch.note_renumbered();
        results::metrics(&closed, &self.rules).map(Data::Metrics)
    }
}

impl Processor for Aggregator {
    fn process(&mut self, mut batch: Batch, out: &mut Vec<Batch>) {
        let closed = match self.absorb(&mut batch) {
            Ok(closed) => closed,
            Err(error) => return batch.into_parts().1.failed(format!("aggregate: {error}")),
        };
        if let Some(origin) = batch.origin() {
            (self.last_unit, self.last_token) = (Some(origin.clone()), origin.token().as_bytes().to_vec());
            batch.data_mut().append(closed);
            out.push(batch);
        } else {
            self.ticker.start();
            out.push(batch);
            out.extend((closed.records() > 0).then(|| own_batch(closed).accepted()));
        }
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
            Ok(closed) => {
                let batch = own_batch(Data::Metrics(closed));
                out.push(match self.last_unit.as_ref().filter(|_| self.ticker.next.is_none()) {
                    Some(last) => {
                        let mut origin = closing_origin(
                            last.job,
                            last.unit,
                            "closed by aggregate",
                            &self.last_token,
                            batch.data(),
                        );
                        origin.partition_second = last.partition_second;
                        // A run that was killed may have stored these windows without having recorded it.
                        origin.resent = true;
                        batch.with_origin(origin)
                    }
                    None => batch.accepted(),
                });
            }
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
        let mut saved = Saved { windows, token: self.last_token.clone(), ..Saved::default() };
        if let Some(last) = &self.last_unit {
            (saved.job, saved.unit, saved.partition_second) =
                (last.job.as_bytes().to_vec(), last.unit, last.partition_second);
        }
        snapshot::seal(KIND, VERSION, &saved)
    }

    fn restore(&mut self, bytes: &[u8]) -> Result<(), String> {
        let advise = |error: HandlerError| format!("{error}; --restart begins the replay again");
        let saved: Saved = snapshot::open(KIND, VERSION, bytes).map_err(advise)?;
        self.handler.restore(&saved.windows).map_err(advise)?;
        self.last_unit = JobId::from_slice(&saved.job).ok().map(|job| {
            let mut origin = Origin::new(job, saved.unit, Token::default());
            origin.partition_second = saved.partition_second;
            origin
        });
        self.last_token = saved.token;
        Ok(())
    }
}
