//! The `aggregate` processor: downsamples gauges and sums into windows of event time.
//!
//! A resent unit keeps its token, so what a unit becomes depends only on the restored state and the
//! units since. Only live data starts the clock, and nothing gives way to memory pressure.

mod config;
mod coverage;
mod intake;
mod results;

use std::time::Duration;

use async_trait::async_trait;
use freshet_config::{ConfigError, Settings};
use freshet_model::{Batch, Data, Signal};
use freshet_runtime::{
    Counters, Event, Flush, LastUnit, Processor, ProcessorContext, ProcessorFactory,
    ProcessorState, Section, StartError, StateError,
};
use freshet_window::aggregate::WindowedAggregate;
use freshet_window::{HandlerError, LATE, RecordBatchHandler, TOO_MANY_GROUPS, snapshot};
use jiff::Timestamp;
use prost::Message;
use tokio::time::Instant;

use self::config::Rules;
use self::coverage::{Coverage, SavedCoverage};
use crate::hosting::Ticker;

/// The `aggregate` processor.
pub const AGGREGATE: ProcessorFactory =
    ProcessorFactory::new("aggregate", &[Signal::Metrics], build).example("period: 1m");

const IN_NO_WINDOW: Event = Event::warning("aggregate_points_in_no_window", "points in no window");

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
        counters: Counters::default(),
        coverage: None,
    }))
}

struct Aggregator {
    rules: Rules,
    handler: WindowedAggregate,
    last_unit: Option<LastUnit>,
    ticker: Ticker,
    counters: Counters,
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
            self.handler
                .set_whole_spans(coverage.while_reading(origin.resent));
        }
        let Data::Metrics(data) = batch.data() else {
            return Ok(Data::Metrics(Vec::new()));
        };
        let fed = intake::feed(data, &self.rules, &mut self.handler)?;
        self.counters.add(
            &IN_NO_WINDOW.because("no usable value or time"),
            fed.unusable as usize,
        );
        if let Some((count, reason, setting)) = self.first_loss() {
            let points = batch
                .data()
                .clone()
                .select(|record| fed.passed_over.binary_search(&record).is_ok());
            let why = match batch.origin() {
                Some(_) => format!(
                    "aggregate: the stored totals are partial, as they lack {} ({reason}); replay \
                     the whole range with --restart into an empty table, and raise {setting} if \
                     that drops points too",
                    Signal::Metrics.count(count as u64)
                ),
                None => {
                    format!("aggregate: these points are in no window ({reason}); raise {setting}")
                }
            };
            batch.set_aside(points, why);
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
        let end = last
            .checked_add(Duration::from_nanos(self.rules.period) + self.rules.lateness)
            .ok()?;
        Some(format!(
            "windows not stored, as some of their points may lie outside what was read: {}; to \
             get them, replay from {first} to {end}",
            self.handler.open_windows().count()
        ))
    }

    /// Counts what the handler has passed over since the last call. Returns how many points the
    /// totals lack, why, and which setting would help. A point without a value takes nothing away.
    fn first_loss(&self) -> Option<(usize, &'static str, &'static str)> {
        let mut first = None;
        for (reason, total) in self.handler.passed_over() {
            let more = self.counters.raise_to(&IN_NO_WINDOW.because(reason), total);
            let setting = match reason {
                LATE => "allowed_lateness",
                TOO_MANY_GROUPS => "max_groups",
                _ => continue,
            };
            first = first.or((more > 0).then_some((more, reason, setting)));
        }
        first
    }
}

#[async_trait]
impl Processor for Aggregator {
    async fn start(&mut self, context: &ProcessorContext) -> Result<(), StartError> {
        self.counters = context.counters.clone();
        if context.live {
            // Windows that a restart has brought back must close even if no more points come.
            self.ticker.start();
        } else if !context.replays.is_empty() {
            self.coverage = Some(Coverage::new(context.replays.clone()));
        }
        Ok(())
    }

    fn process(&mut self, mut batch: Batch, out: &mut Vec<Batch>) {
        let closed = match self.absorb(&mut batch) {
            Ok(closed) => closed,
            Err(error) => return batch.failed(format!("aggregate: {error}")),
        };
        if let Some(origin) = batch.origin() {
            self.last_unit = Some(LastUnit::of(origin));
            batch.data_mut().append(closed);
            out.push(batch);
        } else {
            self.ticker.start();
            out.push(batch);
            out.extend((closed.records() > 0).then(|| Batch::emitted(closed).accepted()));
        }
    }

    fn summarize(&self, section: &mut Section) {
        let Some((coverage, line)) = self.coverage.as_ref().zip(self.cut_windows()) else {
            return;
        };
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
                    self.handler
                        .set_whole_spans(coverage.finish(self.rules.lateness));
                }
                freshet_window::Flush::EndOfInput
            }
            _ => return,
        };
        match self
            .handler
            .flush(reason)
            .and_then(|closed| results::metrics(&closed, &self.rules))
        {
            Ok(closed) if closed.is_empty() => {}
            Ok(closed) => out.push(
                match self
                    .last_unit
                    .as_ref()
                    .filter(|_| self.ticker.next.is_none())
                {
                    // A run that was killed may have stored these windows without having recorded it.
                    Some(last) => {
                        let resent = self.coverage.as_ref().is_none_or(Coverage::is_resuming);
                        last.closing_batch("closed by aggregate", Data::Metrics(closed), resent)
                    }
                    None => Batch::emitted(Data::Metrics(closed)).accepted(),
                },
            ),
            Err(error) => tracing::error!("aggregate: closed windows are lost: {error}"),
        }
    }

    fn state(&mut self) -> Option<&mut dyn ProcessorState> {
        Some(self)
    }
}

impl ProcessorState for Aggregator {
    fn snapshot(&self) -> Vec<u8> {
        let windows = self
            .handler
            .snapshot()
            .expect("totals can be written to memory");
        let mut saved = Saved {
            windows,
            coverage: self.coverage.as_ref().map(Coverage::save),
            ..Saved::default()
        };
        if let Some(last) = &self.last_unit {
            saved.job = last.job.clone();
            saved.unit = last.unit;
            saved.partition_second = last.partition_second;
            saved.token = last.token.clone();
        }
        snapshot::seal(KIND, VERSION, &saved)
    }

    fn restore(&mut self, bytes: &[u8]) -> Result<(), StateError> {
        let describe = |error: HandlerError| error.to_string();
        let version = snapshot::version(bytes)
            .map_err(describe)?
            .clamp(1, VERSION);
        let saved: Saved = snapshot::open(KIND, version, bytes).map_err(describe)?;
        self.handler.restore(&saved.windows).map_err(describe)?;
        let Saved {
            job,
            unit,
            partition_second,
            token,
            coverage,
            ..
        } = saved;
        if let Some(ours) = &mut self.coverage {
            ours.restore(coverage);
        }
        self.last_unit = (!job.is_empty()).then_some(LastUnit {
            job,
            unit,
            partition_second,
            token,
        });
        Ok(())
    }
}
