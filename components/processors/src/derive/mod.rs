//! The `derive` processor: turns counters into rates.
//!
//! A resent unit keeps its token, so what a batch becomes depends only on the restored state and
//! the batches since. Nothing here reads the wall clock or gives way to memory pressure.

mod arithmetic;
mod config;
mod events;
mod identity;
mod logs;
mod metrics;
mod mixture;
mod ranges;
mod recall;
mod reorder;
mod sample;
mod series;
mod snapshot;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use async_trait::async_trait;
use freshet_config::{ConfigError, Settings};
use freshet_model::{Batch, Data, Origin, Signal};
use freshet_runtime::{
    Counters, Flush, Processor, ProcessorContext, ProcessorFactory, ProcessorState, Section,
    StartError, StateError,
};
use jiff::Timestamp;

use self::arithmetic::Number;
use self::config::Rules;
use self::mixture::{Mixtures, Point};
use self::recall::Recall;
use self::sample::{Reading, Sample, Verdict};
use self::series::{Baselines, Clock};
use freshet_runtime::LastUnit;

/// The `derive` processor.
pub const DERIVE: ProcessorFactory =
    ProcessorFactory::new("derive", &[Signal::Logs, Signal::Metrics], build)
        .example("keys: [bytes]");

const LATE_IN_A_REPLAY: &str = "some samples came too late for a rate; raise reorder_window and \
                                max_held_records, and replay with --restart into an empty table";
const LATE_AND_LIVE: &str =
    "derive: these points are no newer than the last of their series, so they have no rate";

fn build(settings: Settings) -> Result<Box<dyn Processor>, ConfigError> {
    let rules = Rules::new(settings)?;
    Ok(Box::new(Deriver {
        rules,
        state: State::default(),
        recall: Recall::default(),
        mixtures: Mixtures::default(),
        replay_window: 0,
        range_start: 0,
        ranges: Vec::new(),
        seams: Vec::new(),
        is_replay: false,
        restored: false,
        has_matched: false,
        has_warned: false,
        counters: Counters::default(),
    }))
}

struct Deriver {
    rules: Rules,
    state: State,
    recall: Recall,
    mixtures: Mixtures,
    /// The `reorder_window` of replayed data, unless one is set.
    replay_window: u64,
    /// Where the replay's range begins, or 0.
    range_start: u64,
    /// The ranges of this run.
    ranges: Vec<Range<u64>>,
    /// The starts of earlier runs' ranges that those lead up to.
    seams: Vec<u64>,
    /// It has been given replayed data.
    is_replay: bool,
    /// No unit has come since the state was restored, so an earlier run may already have emitted
    /// what is held.
    restored: bool,
    /// Some record has had something to derive.
    has_matched: bool,
    has_warned: bool,
    counters: Counters,
}

/// All that a snapshot holds.
#[derive(Default)]
struct State {
    baselines: Baselines,
    held: Option<Held>,
}

/// Replayed records that wait for earlier ones, as they came. Their units count as delivered.
struct Held {
    data: Data,
    last_unit: LastUnit,
}

impl Deriver {
    /// Each record's time, or `None` if it has nothing to derive.
    fn times(&self, data: &Data) -> Vec<Option<u64>> {
        match data {
            Data::Logs(groups) => logs::times(groups, &self.rules),
            Data::Metrics(groups) => metrics::times(groups, &self.rules),
            _ => vec![None; data.records()],
        }
    }

    /// Swaps `data` for what is now ready, out of it and of what was held.
    fn reorder(
        &mut self,
        data: &mut Data,
        mut times: Vec<Option<u64>>,
        cutoff: u64,
        origin: &Origin,
    ) {
        let mut all = std::mem::replace(data, Data::empty(data.signal()));
        if let Some(Held {
            data: mut earlier, ..
        }) = self.state.held.take()
        {
            times.splice(..0, self.times(&earlier));
            earlier.append(all);
            all = earlier;
        }
        let (ready, waiting, early) =
            reorder::divide(all, &times, cutoff, self.rules.max_held_records);
        *data = ready;
        self.counters.add(&events::RELEASED_EARLY, early);
        self.state.held = waiting.map(|data| Held {
            data,
            last_unit: LastUnit::of(origin),
        });
        self.restored = false;
    }

    /// Looks for mixtures of series among the `samples` of `data`, which are taken in `order`.
    fn watch_for_mixtures(&mut self, data: &Data, samples: &[Sample], order: &[usize]) {
        let Data::Logs(groups) = data else { return };
        let records = Vec::from_iter(groups.iter().flat_map(logs::records));
        let falls_count = !self.rules.has_identity;
        let fields_before = self.mixtures.fields.len();
        let mut latest = HashMap::new();
        for sample in order.iter().map(|index| &samples[*index]) {
            let Reading::Number(value) = sample.reading else {
                continue;
            };
            let point = Point {
                time: sample.time,
                value: value.as_f64(),
            };
            let previous = latest.insert(sample.series, point).or_else(|| {
                let baseline = self.state.baselines.series.get(&sample.series)?;
                Some(Point {
                    time: baseline.time,
                    value: Number::from(baseline.value).as_f64(),
                })
            });
            let labels = logs::labels(records[sample.record], &self.rules);
            self.mixtures
                .observe(sample.series, (previous, point), labels, falls_count);
        }
        self.mixtures.end_batch(falls_count);
        if self.mixtures.fields.len() > fields_before {
            tracing::error!("derive: {}", self.advice_on_identity());
        }
    }

    fn advice_on_identity(&self) -> String {
        let fields = BTreeSet::from_iter(self.rules.identity.iter().chain(&self.mixtures.fields));
        let list = Vec::from_iter(fields.into_iter().map(|field| format!("{field:?}"))).join(", ");
        format!(
            "some records hold the counters of several series; to tell them apart, set identity: \
             [{list}]"
        )
    }

    /// Why a replay cannot go on, if it has met a mixture.
    fn refusal(&self) -> Option<String> {
        (self.is_replay && !self.mixtures.fields.is_empty()).then(|| {
            format!(
                "derive: {}, and replay with --restart into an empty table",
                self.advice_on_identity()
            )
        })
    }

    /// Replaces counters with rates, and returns the points that are late. After a refusal, `data`
    /// is as it was.
    fn derive(&mut self, data: &mut Data, may_come_again: bool) -> Result<Option<Data>, String> {
        let samples = match data {
            Data::Logs(groups) => logs::samples(groups, &self.rules),
            Data::Metrics(groups) => metrics::samples(groups, &self.rules),
            _ => return Ok(None),
        };
        let mut order = Vec::from_iter(0..samples.len());
        if !self.rules.follows_arrival() {
            order.sort_by_key(|index| samples[*index].time);
        }
        self.watch_for_mixtures(data, &samples, &order);
        self.refusal().map_or(Ok(()), Err)?;

        let mut verdicts = vec![Verdict::Empty; samples.len()];
        for index in order {
            let sample = &samples[index];
            if self.mixtures.contains(&sample.series)
                && matches!(sample.reading, Reading::Number(_))
            {
                self.counters.add(&events::MIXED, 1);
                continue;
            }
            let mut judge = || {
                self.state
                    .baselines
                    .advance(sample, self.range_start, &self.rules, &self.counters)
            };
            verdicts[index] = if may_come_again {
                self.recall.verdict(sample, judge)
            } else {
                judge()
            };
        }
        let late = late_points(data, &samples, &verdicts);
        let before = data.records();
        let verdicts = &mut verdicts.into_iter();
        match data {
            Data::Logs(groups) => logs::write(groups, &self.rules, verdicts),
            Data::Metrics(groups) => metrics::write(groups, &self.rules, verdicts),
            _ => {}
        }
        if data.records() < before {
            // Selecting everything leaves out the groups that are now empty.
            *data = std::mem::replace(data, Data::empty(data.signal())).select(|_| true);
        }
        Ok(late)
    }

    fn note_ranges(&mut self) {
        let known = &mut self.state.baselines.ranges;
        self.seams = self
            .ranges
            .iter()
            .flat_map(|range| known.add(range.clone()))
            .collect();
    }

    fn window_for(&self, origin: Option<&Origin>) -> u64 {
        let has_window = origin.is_some_and(|origin| !origin.sealed_in_format_1);
        self.rules
            .written_window
            .unwrap_or(if has_window { self.replay_window } else { 0 })
    }
}

/// A log record goes on without its rate, but a point is nothing else.
fn late_points(data: &Data, samples: &[Sample], verdicts: &[Verdict]) -> Option<Data> {
    let late = samples
        .iter()
        .zip(verdicts)
        .filter(|(_, verdict)| matches!(verdict, Verdict::Late));
    let records = BTreeSet::from_iter(late.map(|(sample, _)| sample.record));
    (data.signal() == Signal::Metrics && !records.is_empty())
        .then(|| data.clone().select(|record| records.contains(&record)))
}

#[async_trait]
impl Processor for Deriver {
    async fn start(&mut self, context: &ProcessorContext) -> Result<(), StartError> {
        self.counters = context.counters.clone();
        let nanos = |nanos: u128| u64::try_from(nanos).unwrap_or(u64::MAX);
        let windows = context.replays.iter().map(|replay| {
            replay
                .disorder
                .map_or(u64::MAX, |time| nanos(time.as_nanos()))
        });
        self.replay_window = windows.max().unwrap_or(0);
        let starts = context
            .replays
            .iter()
            .map(|replay| replay.range.start.as_nanosecond());
        self.range_start = starts
            .min()
            .and_then(|start| start.try_into().ok())
            .unwrap_or(0);
        let since_1970 = |time: Timestamp| nanos(time.as_nanosecond().max(0).cast_unsigned());
        let ranges = context
            .replays
            .iter()
            .map(|replay| since_1970(replay.range.start)..since_1970(replay.range.end));
        self.ranges = ranges.collect();
        self.note_ranges();
        Ok(())
    }

    fn process(&mut self, mut batch: Batch, out: &mut Vec<Batch>) {
        let times = self.times(batch.data());
        self.has_matched |= times.iter().any(Option::is_some);
        if !self.has_matched && !times.is_empty() && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!(
                "no key of derive has matched so far, so records pass unchanged; check the keys' \
                 spelling"
            );
        }
        let clock = Clock::of(&times);
        let window = self.window_for(batch.origin());
        self.rules.reorder_window = window;
        self.is_replay = batch.origin().is_some();
        // A live record is never held: nothing says how long to wait for an earlier one.
        if let Some(origin) = batch
            .origin()
            .filter(|_| window > 0 || self.state.held.is_some())
            .cloned()
        {
            let cutoff = clock.map_or(0, |clock| clock.median.saturating_sub(window));
            self.reorder(batch.data_mut(), times, cutoff, &origin);
        }
        let may_come_again = batch.origin().is_none() && !batch.is_accepted();
        self.recall.tidy(self.rules.max_held_records);
        let records = batch.records();
        let late_before = self.counters.get(&events::LATE);
        let late_points = match self.derive(batch.data_mut(), may_come_again) {
            Ok(late_points) => late_points,
            Err(refusal) => return batch.failed(refusal),
        };
        if batch.records() < records {
            batch.receipt().note_dropped();
        }
        if self.is_replay && self.counters.get(&events::LATE) > late_before {
            let points = late_points.unwrap_or_else(|| Data::empty(batch.signal()));
            batch.set_aside(points, format!("derive: {LATE_IN_A_REPLAY}"));
        } else if let Some(points) = late_points.filter(|_| !self.is_replay) {
            batch.set_aside(points, LATE_AND_LIVE);
        }
        if may_come_again {
            self.recall.watch(&mut batch);
        }
        if let Some(clock) = clock {
            self.state.baselines.expire(clock, &self.rules);
        }
        out.push(batch);
    }

    fn flush(&mut self, reason: Flush, out: &mut Vec<Batch>) {
        let Some(Held {
            mut data,
            last_unit,
        }) = self.state.held.take_if(|_| reason == Flush::EndOfInput)
        else {
            return;
        };
        self.is_replay = true;
        match self.derive(&mut data, false) {
            Ok(_) => out.push(last_unit.closing_batch("held by derive", data, self.restored)),
            // The summary says why they stay.
            Err(_) => self.state.held = Some(Held { data, last_unit }),
        }
    }

    fn summarize(&self, section: &mut Section) {
        for seam in self
            .seams
            .iter()
            .filter_map(|seam| Timestamp::from_nanosecond((*seam).into()).ok())
        {
            section.details.push(format!(
                "an earlier run began at {seam}, so each series' first sample from then is stored \
                 without a rate"
            ));
        }
        if let Some(refusal) = self.refusal() {
            section.add_problem(refusal);
        } else if !self.mixtures.fields.is_empty() {
            section.details.push(self.advice_on_identity());
        }
        if self.is_replay && self.counters.get(&events::LATE) > 0 {
            section.add_problem(LATE_IN_A_REPLAY.to_owned());
        }
    }

    fn state(&mut self) -> Option<&mut dyn ProcessorState> {
        Some(self)
    }
}

impl ProcessorState for Deriver {
    fn snapshot(&self) -> Vec<u8> {
        snapshot::encode(&self.state)
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), StateError> {
        self.state = snapshot::decode(snapshot)?;
        self.restored = true;
        self.note_ranges();
        Ok(())
    }
}
