//! Aggregates over whole batches.

use std::collections::HashMap;

use arrow_array::RecordBatch;

use super::accumulator::Summary;
use super::function::{Aggregation, TimeRule};
use super::labels::labels;
use super::output::{self, Row};
use super::plan::AggregationPlan;
use crate::points::Keys;
use crate::{HandlerError, RecordBatchHandler};

/// Gives one row for each group of each batch, with the measurement and grouping tags of the
/// group's first row.
pub struct Aggregate(AggregationPlan);

impl Aggregate {
    /// Fails if two aggregations have one name.
    pub fn new(aggregations: Vec<Aggregation>, time_rule: TimeRule) -> Result<Self, HandlerError> {
        AggregationPlan::new(aggregations, time_rule).map(Self)
    }
}

impl RecordBatchHandler for Aggregate {
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        let plan = &self.0;
        let mut results = Vec::new();
        for batch in &batches {
            let keys = Keys::new(batch)?;
            let fields = plan.fields(batch);
            let mut places = HashMap::new();
            let mut summaries = Vec::new();
            for (row, time) in keys.times.iter().enumerate() {
                let place = *places.entry(keys.group(row)).or_insert_with(|| {
                    summaries.push((row, Summary::default()));
                    summaries.len() - 1
                });
                summaries[place].1.add(plan, &fields, row, *time);
            }
            let result = |(row, summary): &(usize, _)| {
                Row::new(
                    plan,
                    keys.group(*row),
                    labels(batch, *row, keys.group(*row)),
                    summary,
                    None,
                )
            };
            results.extend(summaries.iter().map(result));
        }
        output::batches(plan, results)
    }
}
