//! Running totals, whose size does not depend on how many rows they have seen.

use serde::{Deserialize, Serialize};

use super::function::{Function, TimeRule};
use super::plan::AggregationPlan;
use super::sketch::Sketch;
use crate::points::{self, Field};

/// A field's value, as it is kept.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Value {
    Whole(i64),
    Real(f64),
    Truth(bool),
    Text(Box<str>),
}

impl From<points::Value<'_>> for Value {
    #[inline]
    fn from(value: points::Value) -> Self {
        match value {
            points::Value::Int(whole) => Self::Whole(whole),
            points::Value::Double(real) => Self::Real(real),
            points::Value::Bool(truth) => Self::Truth(truth),
            points::Value::Text(text) => Self::Text(text.into()),
        }
    }
}

/// All that is kept of the rows of one result.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Summary {
    rows: u64,
    earliest: i64,
    latest: i64,
    sum_of_times: i128,
    /// Only the fields that have had a value, each with its index among the plan's inputs.
    fields: Vec<(usize, Accumulator)>,
}

impl Default for Summary {
    fn default() -> Self {
        Self {
            rows: 0,
            earliest: i64::MAX,
            latest: i64::MIN,
            sum_of_times: 0,
            fields: Vec::new(),
        }
    }
}

impl Summary {
    /// `fields` are the columns of the plan's inputs.
    pub fn add(&mut self, plan: &AggregationPlan, fields: &[Field], row: usize, time: i64) {
        self.rows += 1;
        self.earliest = self.earliest.min(time);
        self.latest = self.latest.max(time);
        self.sum_of_times += i128::from(time);
        for (input, field) in fields.iter().enumerate() {
            let Some(value) = field.get(row) else {
                continue;
            };
            let place = self
                .fields
                .binary_search_by_key(&input, |(input, _)| *input)
                .unwrap_or_else(|place| {
                    self.fields.reserve_exact(1);
                    let accumulator =
                        Accumulator::new(time, value, plan.inputs[input].needs_sketch);
                    self.fields.insert(place, (input, accumulator));
                    place
                });
            self.fields[place].1.add(time, value);
        }
    }

    pub fn time(&self, rule: TimeRule) -> i64 {
        match rule {
            TimeRule::First => self.earliest,
            TimeRule::Last => self.latest,
            TimeRule::Mean => self.sum_of_times.div_euclid(self.rows.max(1).into()) as i64,
        }
    }

    /// One for each of the plan's outputs.
    pub fn results(&self, plan: &AggregationPlan) -> Vec<Option<Value>> {
        let of = |input| self.fields.iter().find(|(index, _)| *index == input);
        plan.outputs
            .iter()
            .map(|output| of(output.input)?.1.result(output.function))
            .collect()
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Accumulator {
    count: u64,
    first: (i64, Value),
    last: (i64, Value),
    /// Integers are kept apart from doubles, so that they stay exact.
    wholes: Totals<i128>,
    reals: Totals<f64>,
    sketch: Option<Sketch>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Totals<T> {
    count: u64,
    sum: T,
    min: T,
    max: T,
}

impl<T: Copy + PartialOrd + std::ops::AddAssign> Totals<T> {
    fn add(&mut self, number: T) {
        if self.count == 0 || number < self.min {
            self.min = number;
        }
        if self.count == 0 || number > self.max {
            self.max = number;
        }
        self.sum += number;
        self.count += 1;
    }
}

impl Accumulator {
    fn new(time: i64, value: points::Value, needs_sketch: bool) -> Self {
        Self {
            count: 0,
            first: (time, value.into()),
            last: (time, value.into()),
            wholes: Totals::default(),
            reals: Totals::default(),
            sketch: needs_sketch.then(Sketch::default),
        }
    }

    fn add(&mut self, time: i64, value: points::Value) {
        self.count += 1;
        match value {
            points::Value::Int(whole) => self.wholes.add(whole.into()),
            points::Value::Double(real) => self.reals.add(real),
            points::Value::Bool(_) | points::Value::Text(_) => {}
        }
        if let (Some(sketch), Some(number)) = (&mut self.sketch, value.number()) {
            sketch.add(number);
        }
        // Among equal times, `first` takes the row that came last and `last` the one that came
        // first.
        if time <= self.first.0 {
            self.first = (time, value.into());
        } else if time > self.last.0 {
            self.last = (time, value.into());
        }
    }

    fn result(&self, function: Function) -> Option<Value> {
        let Self { wholes, reals, .. } = self;
        let numbers = wholes.count + reals.count;
        let sum = wholes.sum as f64 + reals.sum;
        let number = |whole: i128, real: f64| match i64::try_from(whole) {
            Ok(whole) if reals.count == 0 => Value::Whole(whole),
            _ => Value::Real(real),
        };
        let extreme =
            |whole: i128, real: f64, pick: fn(f64, f64) -> f64| match (wholes.count, reals.count) {
                (0, _) => real,
                (_, 0) => whole as f64,
                _ => pick(whole as f64, real),
            };
        let min = extreme(wholes.min, reals.min, f64::min);
        let max = extreme(wholes.max, reals.max, f64::max);
        Some(match function {
            Function::First if self.first.0 < self.last.0 => self.first.1.clone(),
            Function::First | Function::Last => self.last.1.clone(),
            Function::Count => Value::Whole(self.count.cast_signed()),
            _ if numbers == 0 => return None,
            Function::Min => number(wholes.min, min),
            Function::Max => number(wholes.max, max),
            Function::Sum => number(wholes.sum, sum),
            Function::Mean => Value::Real(sum / numbers as f64),
            Function::Percentile(percent) => {
                Value::Real(self.sketch.as_ref()?.percentile(percent)?.max(min).min(max))
            }
        })
    }
}
