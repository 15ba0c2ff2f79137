//! The `nop` receiver and exporter, which fill a place in a pipeline and do nothing.

use async_trait::async_trait;
use freshet_model::{Payload, Signal};
use freshet_runtime::{
    Attempt, Context, ExportError, Exporter, ExporterDefaults, ExporterFactory, IntakeSettings,
    Pieces, Receiver, ReceiverFactory, Replay, Section, Sink, StartError, Stored, Usage,
};
use serde::Deserialize;

/// The `nop` receiver, which gives no data.
pub const NOP_RECEIVER: ReceiverFactory = ReceiverFactory::new("nop", &Signal::ALL, |settings| {
    Ok(Box::new(settings.parse::<Nop>()?))
});

/// The `nop` exporter, which discards all data. It stores nothing, so it permits no delete.
pub const NOP_EXPORTER: ExporterFactory = ExporterFactory::new("nop", &Signal::ALL, |settings| {
    Ok(Box::new(settings.parse::<Nop>()?))
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nop {}

#[async_trait]
impl Receiver for Nop {
    async fn start(&mut self, _: &Context) -> Result<Option<Replay>, StartError> {
        Ok(None)
    }

    fn intake(&self) -> Option<IntakeSettings> {
        None
    }

    async fn run(self: Box<Self>, context: Context) -> Section {
        context.stop.cancelled().await;
        Section::new(&context.id, "received nothing")
    }
}

#[async_trait]
impl Exporter for Nop {
    type Sink = Self;

    async fn open(&self, _: &Usage) -> Result<Self, ExportError> {
        Ok(Self {})
    }

    fn defaults(&self) -> ExporterDefaults {
        ExporterDefaults::default().reading_bytes()
    }
}

#[async_trait]
impl Sink for Nop {
    type Body = Vec<u8>;

    fn encode(&self, _: &Payload, pieces: &mut Pieces<Vec<u8>>) -> Result<(), ExportError> {
        pieces.add_whole(Vec::new());
        Ok(())
    }

    async fn send(&self, _: &mut Vec<u8>, _: &Attempt) -> Result<Stored, ExportError> {
        Ok(Stored::default())
    }
}
