//! Derivatives of fields over time, from the polynomial through each row's nearest neighbours.

use std::collections::VecDeque;
use std::time::Duration;

use arrow_array::RecordBatch;
use prost::Message;

use crate::groups::{Groups, Limits};
use crate::passed_over::{LATE, PassedOver, TOO_MANY_GROUPS, TOO_MUCH_HELD};
use crate::points::{BatchBuilder, PackedPoint, Row, Rows, Value};
use crate::{Flush, HandlerError, RecordBatchHandler, snapshot};

const KIND: &str = "derivative";
const VERSION: u32 = 1;
/// A polynomial through more points than this swings wildly between them.
const MAX_NEIGHBOURS: usize = 9;

/// One derivative to take.
#[derive(Debug, Clone)]
pub struct DerivativeCase {
    field: String,
    order: usize,
    result: String,
}

impl DerivativeCase {
    /// The `order`th derivative of `field`, as the field `result`.
    pub fn new(field: impl Into<String>, order: usize, result: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            order,
            result: result.into(),
        }
    }
}

/// Adds derivatives to each row. A row from before its group's newest is late.
pub struct Derivative {
    rule: Rule,
    groups: Groups<State>,
    held_bytes: usize,
    passed_over: PassedOver,
}

struct Rule {
    cases: Vec<DerivativeCase>,
    unit: Duration,
    neighbourhood: Duration,
    wait: bool,
}

/// A field's times and values, oldest first.
type Samples = VecDeque<(i64, f64)>;

struct State {
    newest: i64,
    waiting: VecDeque<PackedPoint>,
    /// For each case.
    samples: Vec<Samples>,
}

#[derive(Message)]
struct SavedState {
    #[prost(sint64, tag = "1")]
    newest: i64,
    #[prost(bytes = "vec", repeated, tag = "2")]
    waiting: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = "3")]
    samples: Vec<SavedSamples>,
}

#[derive(Message)]
struct SavedSamples {
    #[prost(string, tag = "1")]
    field: String,
    #[prost(sint64, repeated, tag = "2")]
    times: Vec<i64>,
    #[prost(double, repeated, tag = "3")]
    values: Vec<f64>,
}

impl Derivative {
    /// Results are per `unit`, and use rows at most `neighbourhood` away. With `wait`, a row is
    /// held until its later neighbours have come. Without, it leaves at once and only earlier rows
    /// count.
    pub fn new(
        cases: Vec<DerivativeCase>,
        unit: Duration,
        neighbourhood: Duration,
        wait: bool,
        limits: Limits,
    ) -> Result<Self, HandlerError> {
        if cases.is_empty() || unit.is_zero() {
            return Err(HandlerError::new(
                "a derivative needs at least one field, and a unit above 0",
            ));
        }
        let mut results = std::collections::HashSet::new();
        for DerivativeCase { order, result, .. } in &cases {
            if *order >= MAX_NEIGHBOURS {
                let most = MAX_NEIGHBOURS - 1;
                return Err(HandlerError::new(format!(
                    "the order of `{result}` is {order}, but the most is {most}"
                )));
            }
            if !results.insert(result) {
                return Err(HandlerError::new(format!(
                    "two derivatives are named `{result}`"
                )));
            }
        }
        let rule = Rule {
            cases,
            unit,
            neighbourhood,
            wait,
        };
        Ok(Self {
            rule,
            groups: Groups::new(limits),
            held_bytes: 0,
            passed_over: PassedOver::default(),
        })
    }

    fn add(&mut self, row: Row, out: &mut BatchBuilder) -> Result<(), &'static str> {
        let time = row.time();
        let rule = &self.rule;
        let room = self.groups.limits().max_held_bytes;
        let start = || State {
            newest: time,
            waiting: VecDeque::new(),
            samples: vec![Samples::new(); rule.cases.len()],
        };
        let state = self
            .groups
            .entry(row.group(), start)
            .ok_or(TOO_MANY_GROUPS)?;
        if time < state.newest {
            return Err(LATE);
        }
        state.newest = time;
        while let Some(ready) = state
            .waiting
            .pop_front_if(|held| !rule.wait || !rule.near(held.time(), time))
        {
            self.held_bytes -= ready.size();
            rule.emit(&ready, &state.samples, out);
        }
        let point = PackedPoint::of(row);
        if rule.wait && self.held_bytes + point.size() > room {
            return Err(TOO_MUCH_HELD);
        }
        let oldest = state.waiting.front().map(PackedPoint::time);
        for (case, samples) in rule.cases.iter().zip(&mut state.samples) {
            let value = row
                .field(&case.field)
                .and_then(Value::number)
                .filter(|value| value.is_finite());
            samples.extend(value.map(|value| (time, value)));
            while samples
                .get(MAX_NEIGHBOURS)
                .is_some_and(|sample| oldest.is_none_or(|oldest| sample.0 < oldest))
            {
                samples.pop_front();
            }
        }
        if rule.wait {
            self.held_bytes += point.size();
            state.waiting.push_back(point);
        } else {
            rule.emit(&point, &state.samples, out);
        }
        Ok(())
    }
}

impl Rule {
    fn near(&self, a: i64, b: i64) -> bool {
        u128::from(a.abs_diff(b)) <= self.neighbourhood.as_nanos()
    }

    fn emit(&self, point: &PackedPoint, samples: &[Samples], out: &mut BatchBuilder) {
        let result =
            |(case, samples): (&DerivativeCase, _)| self.at(point.time(), case.order, samples);
        let results: Vec<_> = self.cases.iter().zip(samples).map(result).collect();
        let added = self.cases.iter().zip(&results);
        let added = added
            .filter_map(|(case, result)| Some((case.result.as_str(), Value::Double((*result)?))));
        let kept = point
            .fields()
            .filter(|(key, _)| self.cases.iter().all(|case| case.result != *key));
        out.push(point.head(), point.tags(), kept.chain(added));
    }

    fn at(&self, time: i64, order: usize, samples: &Samples) -> Option<f64> {
        let middle = samples.partition_point(|sample| sample.0 < time);
        let around =
            middle.saturating_sub(MAX_NEIGHBOURS)..samples.len().min(middle + MAX_NEIGHBOURS);
        let mut nearest: Vec<_> = samples
            .range(around)
            .filter(|sample| self.near(sample.0, time))
            .collect();
        nearest.sort_by_key(|sample| sample.0.abs_diff(time));
        let position =
            |at: i64| (i128::from(at) - i128::from(time)) as f64 / self.unit.as_nanos() as f64;
        let points = nearest
            .iter()
            .take(MAX_NEIGHBOURS)
            .map(|sample| (position(sample.0), sample.1));
        derivative_at_zero(&mut points.collect::<Vec<_>>(), order)
    }

    fn save(&self, state: &State) -> Vec<u8> {
        let samples = self
            .cases
            .iter()
            .zip(&state.samples)
            .map(|(case, samples)| {
                let (times, values) = samples.iter().copied().unzip();
                SavedSamples {
                    field: case.field.clone(),
                    times,
                    values,
                }
            });
        let waiting = state
            .waiting
            .iter()
            .map(|row| row.as_bytes().to_vec())
            .collect();
        SavedState {
            newest: state.newest,
            waiting,
            samples: samples.collect(),
        }
        .encode_to_vec()
    }

    /// History is matched by field, as the cases may have been edited since.
    fn load(&self, bytes: &[u8]) -> Result<State, HandlerError> {
        let saved: SavedState = snapshot::decode(bytes)?;
        let history = |case: &DerivativeCase| match saved
            .samples
            .iter()
            .find(|found| found.field == case.field)
        {
            Some(found) => found
                .times
                .iter()
                .copied()
                .zip(found.values.iter().copied())
                .collect(),
            None => Samples::new(),
        };
        Ok(State {
            newest: saved.newest,
            waiting: saved
                .waiting
                .iter()
                .map(|row| PackedPoint::from_bytes(row))
                .collect::<Result<_, _>>()?,
            samples: self.cases.iter().map(history).collect(),
        })
    }
}

/// Of the one polynomial through `points`, whose values it overwrites with Newton's divided
/// differences.
fn derivative_at_zero(points: &mut [(f64, f64)], order: usize) -> Option<f64> {
    if points.len() <= order {
        return None;
    }
    for step in 1..points.len() {
        for at in (step..points.len()).rev() {
            let run = Some(points[at].0 - points[at - step].0).filter(|run| *run != 0.0)?;
            points[at].1 = (points[at].1 - points[at - 1].1) / run;
        }
    }
    // Horner's rule on the Newton form, carrying each derivative along.
    let mut derivatives = [0.0; MAX_NEIGHBOURS];
    for &(x, difference) in points.iter().rev() {
        for nth in (1..=order).rev() {
            derivatives[nth] = nth as f64 * derivatives[nth - 1] - x * derivatives[nth];
        }
        derivatives[0] = difference - x * derivatives[0];
    }
    Some(derivatives[order]).filter(|result| result.is_finite())
}

impl RecordBatchHandler for Derivative {
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        let mut out = BatchBuilder::new();
        for row in Rows::of_all(&batches)?.iter().flat_map(Rows::iter) {
            if let Err(reason) = self.add(row, &mut out) {
                self.passed_over.count(reason);
            }
        }
        out.finish()
    }

    fn flush(&mut self, reason: Flush) -> Result<Vec<RecordBatch>, HandlerError> {
        let mut out = BatchBuilder::new();
        for (_, state) in self.groups.expire(reason) {
            for point in &state.waiting {
                self.held_bytes -= point.size();
                self.rule.emit(point, &state.samples, &mut out);
            }
        }
        out.finish()
    }

    fn snapshot(&self) -> Result<Vec<u8>, HandlerError> {
        self.groups
            .save(KIND, VERSION, |state| Ok(self.rule.save(state)))
    }

    fn restore(&mut self, bytes: &[u8]) -> Result<(), HandlerError> {
        self.groups
            .load(KIND, VERSION, bytes, |bytes| self.rule.load(bytes))?;
        self.held_bytes = self
            .groups
            .iter()
            .flat_map(|(_, state)| &state.waiting)
            .map(PackedPoint::size)
            .sum();
        Ok(())
    }

    fn passed_over(&self) -> Vec<(&'static str, u64)> {
        self.passed_over.list()
    }
}
