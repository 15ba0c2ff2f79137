//! Running one pipeline's processors on sample data, with no receiver or exporter.

use std::collections::BTreeMap;

use freshet_config::{ComponentId, Config};
use freshet_model::{Batch, Budget, Data, Outcome, Receipt};
use futures::FutureExt;

use crate::graph::build_steps;
use crate::pipeline::Chain;
use crate::{Flush, ProcessorContext, Registry, Status};

/// What new instances of the processors of `pipeline` make of `input`, up to the end of input.
pub fn try_processors(
    config: &Config,
    registry: &Registry,
    pipeline: &ComponentId,
    input: Data,
) -> Result<Data, String> {
    let wiring = config
        .service
        .pipelines
        .get(pipeline)
        .filter(|wiring| wiring.signal == input.signal());
    let wiring =
        wiring.ok_or_else(|| format!("there is no pipeline {pipeline} of {}", input.signal()))?;
    let mut steps = build_steps(
        config,
        registry,
        wiring,
        &mut BTreeMap::new(),
        &Status::default(),
    )
    .map_err(|error| error.to_string())?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| error.to_string())?;
    for step in &mut steps {
        runtime.block_on(
            step.processor
                .start(&ProcessorContext::new(step.id.clone())),
        )?;
    }
    let (receipt, settlement) = Receipt::new();
    let mut output = Data::empty(input.signal());
    let batch = Batch::new(input, Budget::new(0).overdraw(0), receipt);
    let mut chain = Chain::new(pipeline, steps);
    let batches = chain.pass(vec![batch], Some(Flush::EndOfInput));
    chain.reject_asides();
    runtime.block_on(chain.shutdown());
    for batch in batches {
        output.append(batch.data().clone());
        batch.delivered();
    }
    match settlement.wait().now_or_never() {
        Some(settlement) if settlement.outcome != Outcome::Delivered => Err(settlement.reason),
        _ => Ok(output),
    }
}
