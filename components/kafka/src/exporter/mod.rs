//! The `kafka` exporter.

mod config;
mod keys;
mod messages;
mod producer;
mod sink;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use freshet_model::Signal;
use freshet_runtime::{ExportError, Exporter, ExporterDefaults, ExporterFactory, Usage};

use self::config::Config;
use self::keys::Keying;
use self::producer::Producer;
use self::sink::Publisher;
use crate::health::{Trouble, probe};

/// The `kafka` exporter.
pub const KAFKA_EXPORTER: ExporterFactory =
    ExporterFactory::new("kafka", &Signal::OTLP, |settings| {
        Ok(Box::new(KafkaExporter(Arc::new(Config::read(settings)?))))
    });

struct KafkaExporter(Arc<Config>);

#[async_trait]
impl Exporter for KafkaExporter {
    type Sink = Publisher;

    async fn open(&self, usage: &Usage) -> Result<Publisher, ExportError> {
        let properties = self.0.cluster.load().map_err(ExportError::fatal)?;
        let topics = usage
            .signals
            .iter()
            .map(|signal| self.0.routes[signal].topic.clone());
        probe(&properties, topics.collect())
            .await
            .map_err(|trouble| match trouble {
                Trouble::Outage(why) => ExportError::Unavailable(why),
                Trouble::Refusal(why) => ExportError::Fatal(why),
            })?;
        Ok(Publisher {
            config: self.0.clone(),
            producer: Producer::new(properties)?,
        })
    }

    fn defaults(&self) -> ExporterDefaults {
        let mut defaults = ExporterDefaults::with_timeout(Duration::from_secs(30));
        // A series is kept on one partition for consumers that need its points in order.
        defaults.sequential = self
            .0
            .routes
            .values()
            .any(|route| route.format.keying == Keying::Resource);
        defaults
    }
}
