//! The `aggregate` processor: downsamples gauges and sums into windows of event time.
//!
//! A resent unit keeps its token, so what a unit becomes depends only on the restored state and the units since.
//! Only live data starts the clock, and nothing gives way to memory pressure.

mod config;
mod coverage;
mod intake;
mod results;

use std::time::Duration;

use freshet_config::{ConfigError, Settings};
use freshet_model::{Batch, Data, JobId, Signal};
use freshet_runtime::{
    Flush, Processor, ProcessorContext, ProcessorFactory, ProcessorState, Section, SetAside,
};
use freshet_window::aggregate::WindowedAggregate;
use freshet_window::{HandlerError, LATE, RecordBatchHandler, TOO_MANY_GROUPS, snapshot};
use jiff::Timestamp;
use prost::Message;
use tokio::time::Instant;

use self::config::Rules;
use self::coverage::{Coverage, SavedCoverage};
use crate::emitted::{LastUnit, own_batch};
use crate::hosting::{Tally, Ticker};

/// The `aggregate` processor.
pub const AGGREGATE: ProcessorFactory =
    ProcessorFactory { name: "aggregate", signals: &[Signal::Metrics], build };

const KIND: &str = "aggregate processor";
/// Version 1 lacks the coverage.
const VERSION: u32 = 2;

fn build(settings: Settings) -> Result<Box<dyn Processor>, ConfigError> {
    let (rules, handler) = config::read(settings)?;
    Ok(Box::new(Aggregator {
        rules,
        handler,
        last_unit: None,
        ticker: Ticker::new(Duration::from_secs(1)),
        unusable: 0,
        tally: Tally::new("aggregate", "points in no window"),
        shortfall: None,
        set_aside: None,
        coverage: None,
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
    set_aside: Option<SetAside>,
    /// `None` unless only replays reach it.
    coverage: Option<Coverage>,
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
    #[prost(message, optional, tag = "6")]
    coverage: Option<SavedCoverage>,
}

impl Aggregator {
    /// Takes the selected points out of `batch`, and returns the windows that they closed.
    fn absorb(&mut self, batch: &mut Batch) -> Result<Data, HandlerError> {
        if let Some((coverage, origin)) = self.coverage.as_ref().zip(batch.origin()) {
            self.handler.set_whole_spans(coverage.while_reading(origin.resent));
        }
        let Data::Metrics(data) = batch.data() else { return Ok(Data::Metrics(Vec::new())) };
        let fed = intake::feed(data, &self.rules, &mut self.handler)?;
        self.unusable += fed.unusable;
        let totals =
            self.handler.passed_over().into_iter().chain([("no usable value or time", self.unusable)]);
        if let Some((count, reason, setting)) = first_loss(&self.tally.update(totals)) {
            if batch.origin().is_some() {
                self.shortfall = Some(format!(
                    "aggregate: the stored totals are partial, as they lack {} ({reason}); replay the whole range \
                     with --restart into an empty table, and raise {setting} if that drops points too",
                    Signal::Metrics.count(count)
                ));
            } else {
                let points =
                    batch.data().clone().select(|record| fed.passed_over.binary_search(&record).is_ok());
                let why = format!("aggregate: these points are in no window ({reason}); raise {setting}");
                self.set_aside = Some(SetAside::new(points, why));
            }
        }
        if fed.unusable > 0 {
            batch.receipt().note_dropped();
        }
        if let Data::Metrics(data) = batch.data_mut() {
            intake::remove_selected(data, &self.rules);
        }
        batch.note_renumbered();
        results::metrics(&fed.closed, &self.rules).map(Data::Metrics)
    }

    /// The summary's line about the windows that a replay has left open.
    fn cut_windows(&self) -> Option<String> {
        let first = Timestamp::from_nanosecond(self.handler.open_windows().min()?.into()).ok()?;
        let last = Timestamp::from_nanosecond(self.handler.open_windows().max()?.into()).ok()?;
        let end = last.checked_add(Duration::from_nanos(self.rules.period) + self.rules.lateness).ok()?;
        Some(format!(
            "windows not stored, as some of their points may lie outside what was read: {}; to get them, replay from \
             {first} to {end}",
            self.handler.open_windows().count()
        ))
    }
}

/// How many points the totals lack, why, and which setting would help. A point without a value takes nothing away.
fn first_loss(passed_over: &[(&'static str, u64)]) -> Option<(u64, &'static str, &'static str)> {
    passed_over.iter().find_map(|&(reason, count)| match reason {
        LATE => Some((count, reason, "allowed_lateness")),
        TOO_MANY_GROUPS => Some((count, reason, "max_groups")),
        _ => None,
    })
}

impl Processor for Aggregator {
    fn start(&mut self, context: &ProcessorContext) {
        if context.live {
            // Windows that a restart has brought back must close even if no more points come.
            self.ticker.start();
        } else if !context.replays.is_empty() {
            self.coverage = Some(Coverage::new(context.replays.clone()));
        }
    }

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

    fn take_set_aside(&mut self) -> Option<SetAside> {
        self.set_aside.take()
    }

    fn summarize(&self, section: &mut Section) {
        self.tally.add_to(section);
        let Some((coverage, line)) = self.coverage.as_ref().zip(self.cut_windows()) else { return };
        // The windows at a range's ends were not asked for, unless it has no others.
        if coverage.is_too_short_for(self.rules.period.cast_signed()) {
            section.add_problem(line);
        } else {
            section.details.push(line);
        }
    }

    fn next_tick(&self) -> Option<Instant> {
        self.ticker.next
    }

    fn flush(&mut self, reason: Flush, out: &mut Vec<Batch>) {
        let reason = match reason {
            Flush::Tick => self.ticker.tick(),
            Flush::EndOfInput => {
                if let Some(coverage) = &mut self.coverage {
                    self.handler.set_whole_spans(coverage.finish(self.rules.lateness));
                }
                freshet_window::Flush::EndOfInput
            }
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
        let mut saved =
            Saved { windows, coverage: self.coverage.as_ref().map(Coverage::save), ..Saved::default() };
        if let Some(last) = &self.last_unit {
            saved.job = last.job.as_bytes().to_vec();
            saved.unit = last.unit;
            saved.partition_second = last.partition_second;
            saved.token = last.token.to_vec();
        }
        snapshot::seal(KIND, VERSION, &saved)
    }

    fn restore(&mut self, bytes: &[u8]) -> Result<(), String> {
        let advise = |error: HandlerError| format!("{error}; --restart begins the replay again");
        let version = snapshot::version(bytes).map_err(advise)?.clamp(1, VERSION);
        let saved: Saved = snapshot::open(KIND, version, bytes).map_err(advise)?;
        self.handler.restore(&saved.windows).map_err(advise)?;
        let Saved { job, unit, partition_second, token, coverage, .. } = saved;
        if let Some(ours) = &mut self.coverage {
            ours.restore(coverage);
        }
        let ids = JobId::from_slice(&job).ok().zip(token.try_into().ok());
        self.last_unit = ids.map(|(job, token)| LastUnit { job, unit, partition_second, token });
        Ok(())
    }
}
