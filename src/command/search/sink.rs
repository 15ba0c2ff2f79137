//! The exporter of a search, which hands each record on as it is to be shown.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use async_trait::async_trait;
use freshet_model::Payload;
use freshet_runtime::{
    Attempt, Body, ExportError, Exporter, ExporterDefaults, Instances, Pieces, Sink, Stored, Usage,
};

use super::hit::{Hit, Presenter};
use super::results::Arrival;
use crate::Failure;
use crate::rehydrate::SEARCH_EXPORTER;

#[derive(Clone)]
struct Showing {
    presenter: Arc<Presenter>,
    hits: SyncSender<Arrival>,
}

struct Hits(Vec<Hit>);

pub fn instances(presenter: Presenter, hits: SyncSender<Arrival>) -> Result<Instances, Failure> {
    let showing = Showing {
        presenter: Arc::new(presenter),
        hits,
    };
    let mut instances = Instances::default();
    instances
        .exporters
        .insert(SEARCH_EXPORTER.parse()?, Box::new(showing));
    Ok(instances)
}

impl Body for Hits {
    fn heap_bytes(&self) -> usize {
        self.0.iter().map(Hit::bytes).sum()
    }
}

#[async_trait]
impl Exporter for Showing {
    type Sink = Self;

    fn defaults(&self) -> ExporterDefaults {
        // A reader such as `less` may take any time.
        let mut defaults = ExporterDefaults::with_timeout(Duration::ZERO);
        defaults.sequential = true;
        defaults.reads_bytes = true;
        defaults
    }

    async fn open(&self, _: &Usage) -> Result<Self, ExportError> {
        Ok(self.clone())
    }
}

#[async_trait]
impl Sink for Showing {
    type Body = Hits;

    fn encode(&self, payload: &Payload, pieces: &mut Pieces<Hits>) -> Result<(), ExportError> {
        pieces.add_whole(Hits(self.presenter.hits(payload.content())));
        Ok(())
    }

    async fn send(&self, Hits(hits): &mut Hits, _: &Attempt) -> Result<Stored, ExportError> {
        let arrival = Arrival::Hits(std::mem::take(hits));
        let sent = tokio::task::block_in_place(|| self.hits.send(arrival));
        sent.map_err(|_| ExportError::Fatal("the results cannot be written".to_owned()))?;
        Ok(Stored::default())
    }
}
