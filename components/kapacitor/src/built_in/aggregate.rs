//! `streamAggregateUDF` and `batchAggregateUDF`.

use std::time::Duration;

use arrow_array::RecordBatch;
use freshet_window::aggregate::{Aggregate, Aggregation, TimeRule, WindowedAggregate, Windowing};
use freshet_window::points::{BatchBuilder, Rows};
use freshet_window::{Group, HandlerError, Pipeline, RecordBatchHandler};

use crate::{Options, Udf, ValueType};

/// Senders such as Telegraf deliver every 10 s, and a window must not close between two deliveries.
const IDLE_GRACE: Duration = Duration::from_secs(15);

pub fn stream() -> Udf {
    let udf = Udf::timer("streamAggregateUDF", |options| {
        let emit_timeout: Duration = options.required("emitTimeout")?;
        let tolerance: Duration = options.get("tolerance")?.unwrap_or_default();
        let period = Duration::from_secs(tolerance.as_secs() + 1);
        let mut windowing = Windowing::unaligned(period);
        // The tick that follows a window's rows at once already counts as one interval of silence.
        windowing.close_idle_after = period + emit_timeout + IDLE_GRACE;
        windowing.expire_after += emit_timeout;
        let aggregate =
            WindowedAggregate::new(aggregations(options)?, time_rule(options)?, windowing)?;
        Ok((with_group_tags_only(aggregate), emit_timeout))
    });
    declare(udf)
        .option("emitTimeout", &[ValueType::Duration])
        .option("tolerance", &[ValueType::Duration])
}

pub fn batch() -> Udf {
    declare(Udf::batch("batchAggregateUDF", |options| {
        Ok(with_group_tags_only(Aggregate::new(
            aggregations(options)?,
            time_rule(options)?,
        )?))
    }))
}

fn declare(udf: Udf) -> Udf {
    udf.option("aggregate", &[ValueType::String])
        .option("timeAggregateRule", &[ValueType::String])
}

fn aggregations(options: &Options) -> Result<Vec<Aggregation>, HandlerError> {
    options
        .all::<String>("aggregate")?
        .iter()
        .map(|text| text.parse())
        .collect()
}

fn time_rule(options: &Options) -> Result<TimeRule, HandlerError> {
    options
        .all::<String>("timeAggregateRule")?
        .iter()
        .try_fold(TimeRule::Last, |_, name| name.parse())
}

fn with_group_tags_only(aggregate: impl RecordBatchHandler + 'static) -> Pipeline {
    Pipeline::new().then(aggregate).then(GroupTagsOnly)
}

/// A tag that is not grouped on is true of only some of a result's points.
struct GroupTagsOnly;

impl RecordBatchHandler for GroupTagsOnly {
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        let mut builder = BatchBuilder::new();
        let mut results = Vec::new();
        for batch in &batches {
            for row in Rows::new(batch)?.iter() {
                let group = Group::decode(row.group())?;
                let tags = group.tags.iter().filter(|tag| !tag.1.is_empty());
                builder.push(
                    row.head(),
                    tags.map(|(key, value)| (key.as_str(), value.as_str())),
                    row.fields(),
                );
            }
            results.extend(builder.finish()?);
        }
        Ok(results)
    }
}
