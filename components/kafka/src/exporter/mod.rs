//! The `kafka` exporter.

mod config;
mod keys;
mod messages;
mod producer;
mod request;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use freshet_config::{ConfigError, Settings};
use freshet_model::{Data, Origin, Signal};
use freshet_runtime::{ExportError, Exporter, ExporterDefaults, ExporterFactory, Request, Usage};

use self::config::Config;
use self::keys::Keying;
use self::producer::Producer;
use self::request::Publication;
use crate::health::{Trouble, probe};

/// The `kafka` exporter.
pub const KAFKA_EXPORTER: ExporterFactory = ExporterFactory { name: "kafka", signals: &Signal::OTLP, build };

fn build(settings: Settings) -> Result<(Box<dyn Exporter>, ExporterDefaults), ConfigError> {
    let config = Config::read(settings)?;
    let mut defaults = ExporterDefaults::default();
    defaults.timeout = Duration::from_secs(30);
    // A series is kept on one partition for consumers that need its points in order.
    defaults.sequential = config.routes.values().any(|route| route.format.keying == Keying::Resource);
    Ok((Box::new(KafkaExporter { config, producer: OnceLock::new() }), defaults))
}

struct KafkaExporter {
    config: Config,
    producer: OnceLock<Arc<Producer>>,
}

#[async_trait]
impl Exporter for KafkaExporter {
    async fn prepare(&self, usage: &Usage) -> Result<(), ExportError> {
        let properties = self.config.cluster.load().map_err(ExportError::Fatal)?;
        let topics = usage.signals.iter().map(|signal| self.config.routes[signal].topic.clone());
        probe(&properties, topics.collect()).await.map_err(|trouble| match trouble {
            Trouble::Outage(why) => ExportError::Retryable(why),
            Trouble::Refusal(why) => ExportError::Fatal(why),
        })?;
        let producer = Arc::new(Producer::new(properties)?);
        self.producer.get_or_init(|| producer);
        Ok(())
    }

    fn encode(&self, data: &Data, _: Option<&Origin>) -> Result<Box<dyn Request>, ExportError> {
        let producer =
            self.producer.get().ok_or_else(|| ExportError::Fatal("it is not prepared".to_owned()))?;
        let route = self.config.routes[&data.signal()].clone();
        Ok(Box::new(Publication::new(producer.clone(), route, data)))
    }

    fn destination(&self, signal: Signal) -> Option<String> {
        Some(format!("{}/{}", self.config.cluster.brokers, self.config.routes.get(&signal)?.topic))
    }
}
