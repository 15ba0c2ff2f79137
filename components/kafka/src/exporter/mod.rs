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
use freshet_config::InvalidValue;
use freshet_config::import::literal;
use freshet_model::Signal;
use freshet_runtime::{
    ExportError, Exporter, ExporterDefaults, ExporterFactory, Target, TargetUrl, Usage,
};
use serde_json::json;

use self::config::Config;
use self::keys::Keying;
use self::producer::Producer;
use self::sink::Publisher;
use crate::health::{Trouble, probe};

/// The `kafka` exporter.
pub const KAFKA_EXPORTER: ExporterFactory =
    ExporterFactory::new("kafka", &Signal::OTLP, |settings| {
        Ok(Box::new(KafkaExporter(Arc::new(Config::read(settings)?))))
    })
    .url(read_url);

/// `kafka://HOST:PORT/TOPIC`. Without a topic, each signal has its default one.
fn read_url(url: &TargetUrl<'_>) -> Result<Option<Target>, InvalidValue> {
    let Some(address) = url.address(&["kafka"])? else {
        return Ok(None);
    };
    if address.has_credentials() || !address.query.is_empty() {
        return Err("Kafka takes its login and TLS from --set, as in --set exporters.kafka.auth.sasl.username=NAME".into());
    }
    let brokers = address
        .host
        .split(',')
        .map(|host| match host.contains(':') {
            true => literal::<String>(host),
            false => literal(&format!("{host}:9092")),
        });
    let settings = json!({
        "brokers": Vec::from_iter(brokers),
        "topic": address.path.strip_prefix('/').map(literal::<String>),
    });
    Ok(Some(Target::new(
        format!("kafka://{}{}", address.host, address.path),
        settings,
    )))
}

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
