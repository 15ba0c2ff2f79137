//! Exporters, sinks and bodies without their types, so that the runtime is compiled once.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_config::{ComponentId, InvalidValue};
use freshet_model::{Data, Payload, Signal};

use super::{
    Attempt, Body, Capabilities, Destination, ExportError, Exporter, ExporterDefaults, Findings,
    Pieces, ReadBack, Sink, Stored, Terms, Usage,
};

/// Any [`Exporter`], which implements this by itself.
#[async_trait]
#[expect(missing_docs, reason = "the methods are those of Exporter")]
pub trait AnyExporter: Send + Sync {
    async fn open_any(&self, usage: &Usage) -> Result<AnySink, ExportError>;
    fn any_defaults(&self) -> ExporterDefaults;
    fn check_any(&self, signal: Signal) -> Result<(), InvalidValue>;
    fn any_authenticator(&self) -> Option<&ComponentId>;
    fn any_lanes(&self, data: &Data) -> Option<Vec<Arc<str>>>;
}

#[async_trait]
impl<E: Exporter> AnyExporter for E {
    async fn open_any(&self, usage: &Usage) -> Result<AnySink, ExportError> {
        match self.open(usage).await {
            Ok(sink) => Ok(AnySink(Arc::new(sink))),
            Err(error) if error.may_pass() => Err(error),
            // There are no other pieces to send meanwhile, and no records to blame.
            Err(error) => Err(ExportError::fatal(error)),
        }
    }

    fn any_defaults(&self) -> ExporterDefaults {
        self.defaults()
    }

    fn check_any(&self, signal: Signal) -> Result<(), InvalidValue> {
        self.check(signal)
    }

    fn any_authenticator(&self) -> Option<&ComponentId> {
        self.authenticator()
    }

    fn any_lanes(&self, data: &Data) -> Option<Vec<Arc<str>>> {
        self.lanes(data)
    }
}

/// Any [`Sink`]. Clones share it.
#[derive(Clone)]
pub struct AnySink(Arc<dyn ErasedSink>);

impl AnySink {
    pub(crate) fn encode(
        &self,
        payload: &Payload,
        pieces: &mut Pieces<Box<dyn AnyBody>>,
    ) -> Result<(), ExportError> {
        self.0.clone().erased_encode(payload, pieces)
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        self.0.erased_capabilities()
    }

    /// See [`Sink::destination`].
    pub fn destination(&self, signal: Signal) -> Option<Destination> {
        self.0.erased_destination(signal)
    }

    /// See [`Sink::read_back`].
    pub async fn read_back(&self, terms: &Terms) -> Result<ReadBack, ExportError> {
        self.0.erased_read_back(terms).await
    }

    /// See [`Sink::summary`].
    pub fn summary(&self) -> Vec<String> {
        self.0.erased_summary()
    }

    /// See [`Sink::shutdown`].
    pub async fn shutdown(&self) {
        self.0.erased_shutdown().await;
    }
}

#[async_trait]
trait ErasedSink: Send + Sync {
    fn erased_encode(
        self: Arc<Self>,
        payload: &Payload,
        pieces: &mut Pieces<Box<dyn AnyBody>>,
    ) -> Result<(), ExportError>;
    fn erased_capabilities(&self) -> Capabilities;
    fn erased_destination(&self, signal: Signal) -> Option<Destination>;
    fn erased_summary(&self) -> Vec<String>;
    async fn erased_read_back(&self, terms: &Terms) -> Result<ReadBack, ExportError>;
    async fn erased_shutdown(&self);
}

#[async_trait]
impl<S: Sink> ErasedSink for S {
    fn erased_encode(
        self: Arc<Self>,
        payload: &Payload,
        pieces: &mut Pieces<Box<dyn AnyBody>>,
    ) -> Result<(), ExportError> {
        pieces.adapt(
            |body| Bound::boxed(&self, body),
            |pieces| self.encode(payload, pieces),
        )
    }

    fn erased_capabilities(&self) -> Capabilities {
        self.capabilities()
    }

    fn erased_destination(&self, signal: Signal) -> Option<Destination> {
        self.destination(signal)
    }

    fn erased_summary(&self) -> Vec<String> {
        self.summary()
    }

    async fn erased_read_back(&self, terms: &Terms) -> Result<ReadBack, ExportError> {
        self.read_back(terms).await
    }

    async fn erased_shutdown(&self) {
        self.shutdown().await;
    }
}

/// A body together with its sink.
#[async_trait]
pub(crate) trait AnyBody: Send {
    fn heap_bytes(&self) -> usize;
    async fn send(&mut self, attempt: &Attempt) -> Result<Stored, ExportError>;
    fn slice(&self, rows: Range<usize>) -> Option<Box<dyn AnyBody>>;
    async fn refresh(&mut self) -> Result<(), ExportError>;
    fn recode(&mut self) -> Result<(), ExportError>;
    async fn verify(&mut self) -> Result<Findings, ExportError>;
}

struct Bound<S: Sink> {
    sink: Arc<S>,
    body: S::Body,
}

impl<S: Sink> Bound<S> {
    fn boxed(sink: &Arc<S>, body: S::Body) -> Box<dyn AnyBody> {
        Box::new(Self {
            sink: sink.clone(),
            body,
        })
    }
}

#[async_trait]
impl<S: Sink> AnyBody for Bound<S> {
    fn heap_bytes(&self) -> usize {
        self.body.heap_bytes()
    }

    async fn send(&mut self, attempt: &Attempt) -> Result<Stored, ExportError> {
        self.sink.send(&mut self.body, attempt).await
    }

    fn slice(&self, rows: Range<usize>) -> Option<Box<dyn AnyBody>> {
        Some(Self::boxed(&self.sink, self.sink.slice(&self.body, rows)?))
    }

    async fn refresh(&mut self) -> Result<(), ExportError> {
        self.sink.refresh(&mut self.body).await
    }

    fn recode(&mut self) -> Result<(), ExportError> {
        self.sink.recode(&mut self.body)
    }

    async fn verify(&mut self) -> Result<Findings, ExportError> {
        self.sink.verify(&mut self.body).await
    }
}
