//! The `derive` processor: turns counters into rates.
//!
//! A resent unit keeps its token, so what a batch becomes depends only on the restored state and the batches since.
//! Nothing here reads the wall clock or gives way to memory pressure.

mod arithmetic;
mod config;
mod identity;
mod logs;
mod metrics;
mod recall;
mod reorder;
mod sample;
mod series;
mod snapshot;
mod tally;

use freshet_config::{ConfigError, Settings};
use freshet_model::{Batch, Data, Origin, Signal};
use freshet_runtime::{Flush, Processor, ProcessorFactory, ProcessorState};

use self::config::Rules;
use self::recall::Recall;
use self::sample::Verdict;
use self::series::{Baselines, Clock};
use self::tally::Tally;
use crate::emitted::LastUnit;

/// The `derive` processor.
pub const DERIVE: ProcessorFactory =
    ProcessorFactory { name: "derive", signals: &[Signal::Logs, Signal::Metrics], build };

fn build(settings: Settings) -> Result<Box<dyn Processor>, ConfigError> {
    let rules = Rules::new(settings)?;
    Ok(Box::new(Deriver {
        rules,
        state: State::default(),
        recall: Recall::default(),
        restored: false,
        has_matched: false,
        has_warned: false,
        tally: Tally::default(),
    }))
}

struct Deriver {
    rules: Rules,
    state: State,
    recall: Recall,
    /// No unit has come since the state was restored, so an earlier run may already have emitted what is held.
    restored: bool,
    /// Some record has had something to derive.
    has_matched: bool,
    has_warned: bool,
    tally: Tally,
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
    fn reorder(&mut self, data: &mut Data, mut times: Vec<Option<u64>>, cutoff: u64, origin: &Origin) {
        let mut all = std::mem::replace(data, Data::empty(data.signal()));
        if let Some(Held { data: mut earlier, .. }) = self.state.held.take() {
            times.splice(..0, self.times(&earlier));
            earlier.append(all);
            all = earlier;
        }
        let (ready, waiting, hurried) = reorder::divide(all, &times, cutoff, self.rules.max_held_records);
        *data = ready;
        self.tally.hurried.add(hurried);
        self.state.held = waiting.map(|data| Held { data, last_unit: LastUnit::of(origin) });
        self.restored = false;
    }

    /// Replaces counters with rates, and says whether any record was dropped.
    fn derive(&mut self, data: &mut Data, may_come_again: bool) -> bool {
        let samples = match data {
            Data::Logs(groups) => logs::samples(groups, &self.rules),
            Data::Metrics(groups) => metrics::samples(groups, &self.rules),
            _ => return false,
        };
        let mut order = Vec::from_iter(0..samples.len());
        if !self.rules.follows_arrival() {
            order.sort_by_key(|index| samples[*index].time);
        }
        let mut verdicts = vec![Verdict::Empty; samples.len()];
        for index in order {
            let mut judge = || self.state.baselines.advance(&samples[index], &self.rules, &mut self.tally);
            verdicts[index] =
                if may_come_again { self.recall.verdict(&samples[index], judge) } else { judge() };
        }
        let (before, verdicts) = (data.records(), &mut verdicts.into_iter());
        match data {
            Data::Logs(groups) => logs::write(groups, &self.rules, verdicts),
            Data::Metrics(groups) => metrics::write(groups, &self.rules, verdicts),
            _ => {}
        }
        let dropped = data.records() < before;
        if dropped {
            // Selecting everything leaves out the groups that are now empty.
            *data = std::mem::replace(data, Data::empty(data.signal())).select(|_| true);
        }
        dropped
    }
}

impl Processor for Deriver {
    fn process(&mut self, mut batch: Batch, out: &mut Vec<Batch>) {
        let times = self.times(batch.data());
        self.has_matched |= times.iter().any(Option::is_some);
        if !self.has_matched && !times.is_empty() && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "no key of derive has matched so far, so records pass unchanged; check the keys' spelling"
            );
        }
        let clock = Clock::of(&times);
        let window = self.rules.reorder_window;
        // Live data has no snapshot to be kept in, so it is never held.
        if let Some(origin) = batch.origin().filter(|_| window > 0 || self.state.held.is_some()).cloned() {
            let cutoff = clock.map_or(0, |clock| clock.median.saturating_sub(window));
            self.reorder(batch.data_mut(), times, cutoff, &origin);
        }
        let may_come_again = batch.origin().is_none() && !batch.is_accepted();
        self.recall.tidy(self.rules.max_held_records);
        if self.derive(batch.data_mut(), may_come_again) {
            batch.receipt().note_dropped();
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
        let Some(Held { mut data, last_unit }) = self.state.held.take_if(|_| reason == Flush::EndOfInput)
        else {
            return;
        };
        self.derive(&mut data, false);
        out.push(last_unit.closing_batch("held by derive", data, self.restored));
    }

    fn state(&mut self) -> Option<&mut dyn ProcessorState> {
        Some(self)
    }
}

impl ProcessorState for Deriver {
    fn snapshot(&self) -> Vec<u8> {
        snapshot::encode(&self.state)
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), String> {
        self.state = snapshot::decode(snapshot)?;
        self.restored = true;
        Ok(())
    }
}
