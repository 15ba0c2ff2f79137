//! Aggregations, arranged so that each field is accumulated once.

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::function::{Aggregation, Function, TimeRule};
use crate::points::Field;
use crate::{HandlerError, columns};

pub(super) struct AggregationPlan {
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    pub time_rule: TimeRule,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Input {
    pub column: String,
    pub needs_sketch: bool,
}

pub(super) struct Output {
    pub column: String,
    pub function: Function,
    /// An index into the plan's inputs.
    pub input: usize,
}

impl AggregationPlan {
    pub fn new(aggregations: Vec<Aggregation>, time_rule: TimeRule) -> Result<Self, HandlerError> {
        let mut inputs = Vec::<Input>::new();
        let mut outputs = Vec::<Output>::new();
        for Aggregation {
            function,
            field,
            result,
        } in aggregations
        {
            let source = columns::field(&field);
            let column = columns::field(&result);
            if outputs.iter().any(|output| output.column == column) {
                return Err(HandlerError::new(format!(
                    "two aggregates are named {result:?}"
                )));
            }
            let input = inputs
                .iter()
                .position(|input| input.column == source)
                .unwrap_or_else(|| {
                    inputs.push(Input {
                        column: source,
                        needs_sketch: false,
                    });
                    inputs.len() - 1
                });
            inputs[input].needs_sketch |= matches!(function, Function::Percentile(_));
            outputs.push(Output {
                column,
                function,
                input,
            });
        }
        Ok(Self {
            inputs,
            outputs,
            time_rule,
        })
    }

    /// The column of each input.
    pub fn fields<'a>(&self, batch: &'a RecordBatch) -> Vec<Field<'a>> {
        self.inputs
            .iter()
            .map(|input| Field::new(batch, &input.column))
            .collect()
    }
}
