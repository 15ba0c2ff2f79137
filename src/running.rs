//! A collector that a program has started.

use std::collections::BTreeMap;

use freshet_model::{Data, PendingSettlement};
use freshet_runtime::{Collector, Feed, Sample, StartError, Status, Summary};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::Error;

/// A running collector. Dropping it lets the collector drain in the background, for as long as the
/// runtime lives.
pub struct Running {
    inputs: BTreeMap<String, Feed>,
    status: Status,
    stop: DropGuard,
    task: JoinHandle<Result<Summary, StartError>>,
}

impl Running {
    pub(crate) async fn start(
        collector: Collector,
        inputs: BTreeMap<String, Feed>,
    ) -> Result<Self, Error> {
        let status = collector.status();
        let stop = CancellationToken::new();
        let task = tokio::spawn(collector.run(stop.clone()));
        let mut running = Self {
            inputs,
            status,
            stop: stop.drop_guard(),
            task,
        };
        tokio::select! {
            biased;
            () = running.status.started() => {}
            ended = &mut running.task => {
                let summary = ended.map_err(Error::new)?.map_err(Error::new)?;
                running.task = tokio::spawn(async { Ok(summary) });
            }
        }
        Ok(running)
    }

    /// Hands `data` to an [input](crate::Builder::input), waiting while memory or a queue is full.
    ///
    /// The receipt tells what became of it. After [`Failed`](crate::Outcome::Failed), push it
    /// again.
    pub async fn push(&self, input: &str, data: Data) -> Result<PendingSettlement, Error> {
        let feed = self
            .inputs
            .get(input)
            .ok_or_else(|| Error::new(format_args!("there is no input {input:?}")))?;
        Ok(feed.push(data, None).await)
    }

    /// Every counter and gauge, under the names that the command serves to Prometheus.
    pub fn statistics(&self) -> Vec<Sample> {
        self.status.samples()
    }

    /// Why data is not flowing. Empty when it is.
    pub fn not_ready(&self) -> Vec<String> {
        self.status.not_ready()
    }

    /// Closes the inputs, and waits until every receiver has finished and all is delivered, as a
    /// replay does.
    pub async fn finish(self) -> Result<Summary, Error> {
        let Self {
            inputs,
            task,
            stop: _stop,
            ..
        } = self;
        drop(inputs);
        task.await.map_err(Error::new)?.map_err(Error::new)
    }

    /// Stops the receivers, and drains for at most `service.drain_timeout`.
    pub async fn shutdown(self) -> Result<Summary, Error> {
        self.stop.token().cancel();
        self.finish().await
    }
}
