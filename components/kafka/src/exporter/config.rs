//! The exporter's settings.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_config::{ConfigError, Settings};
use freshet_model::Signal;
use serde::Deserialize;

use super::keys::Keying;
use super::messages::{Encoding, Format};
use crate::cluster::{Cluster, check_topic, default_topic};

const GO_ONLY: [&str; 4] = [
    "producer.compression_params",
    "producer.flush_max_messages",
    "producer.max_broker_write_bytes",
    "producer.max_inflight_requests_per_broker",
];
const NO_METADATA: &str = "data carries no request metadata";
const UNSUPPORTED: [(&str, &str); 5] = [
    ("include_metadata_keys", NO_METADATA),
    ("record_headers", "headers are not written"),
    ("signal_header", "headers are not written"),
    (
        "topic_from_attribute",
        "use the routing connector, with an exporter for each topic",
    ),
    ("topic_from_metadata_key", NO_METADATA),
];
/// What a key, a record's framing and a batch's header add to a payload, rounded up.
const ENVELOPE_BYTES: usize = 200;
/// Less than the default `timeout`, so that an error can give librdkafka's reason.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(20);
/// A topic that is still missing after this long is not just being created.
const TOPIC_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Compression {
    #[default]
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Hasher {
    #[default]
    SaramaCompat,
    Murmur2,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    topic: Option<String>,
    encoding: Encoding,
    partition_logs_by_resource_attributes: bool,
    partition_logs_by_trace_id: bool,
    partition_metrics_by_resource_attributes: bool,
    partition_traces_by_id: bool,
}

/// Where one signal goes.
#[derive(Clone)]
pub struct Route {
    pub topic: String,
    pub format: Format,
}

pub struct Config {
    pub cluster: Cluster,
    pub routes: BTreeMap<Signal, Route>,
}

impl Config {
    pub fn read(mut settings: Settings) -> Result<Self, ConfigError> {
        let settings = &mut settings;
        let mut cluster = Cluster::read(settings)?;
        settings.ignore_go_only(&GO_ONLY);
        UNSUPPORTED
            .iter()
            .try_for_each(|(key, why)| settings.refuse(key, why))?;
        let max_bytes = read_producer(settings, &mut cluster)?;
        let mut own = Vec::new();
        for signal in Signal::OTLP {
            let key = |name| format!("{signal}.{name}");
            settings.refuse(&key("topic_from_metadata_key"), NO_METADATA)?;
            settings.refuse(&key("message_key_from_metadata_key"), NO_METADATA)?;
            own.push((
                signal,
                settings.take::<String>(&key("topic"))?,
                settings.take(&key("encoding"))?,
            ));
        }
        let keys: Keys = settings.parse()?;
        if keys.partition_logs_by_resource_attributes && keys.partition_logs_by_trace_id {
            let why = "it cannot be combined with partition_logs_by_resource_attributes";
            return Err(settings.error("partition_logs_by_trace_id", why));
        }
        let mut routes = BTreeMap::new();
        for (signal, topic, encoding) in own {
            let topic = topic
                .or(keys.topic.clone())
                .unwrap_or_else(|| default_topic(signal));
            check_topic(&topic).map_err(|why| settings.error(&format!("{signal}.topic"), why))?;
            let keying = match signal {
                Signal::Logs if keys.partition_logs_by_resource_attributes => Keying::Resource,
                Signal::Logs if keys.partition_logs_by_trace_id => Keying::TraceId,
                Signal::Metrics if keys.partition_metrics_by_resource_attributes => {
                    Keying::Resource
                }
                Signal::Traces if keys.partition_traces_by_id => Keying::TraceId,
                _ => Keying::None,
            };
            let format = Format {
                encoding: encoding.unwrap_or(keys.encoding),
                keying,
                max_bytes,
            };
            routes.insert(signal, Route { topic, format });
        }
        Ok(Self { cluster, routes })
    }
}

/// Returns the most bytes that a payload may have.
fn read_producer(settings: &mut Settings, cluster: &mut Cluster) -> Result<usize, ConfigError> {
    // Either way, librdkafka's own retries keep the order of a partition.
    match settings
        .take::<String>("producer.required_acks")?
        .as_deref()
    {
        None | Some("-1" | "all") => cluster.set("enable.idempotence", true),
        Some("1") => {
            cluster.set("acks", 1);
            cluster.set("max.in.flight", 1);
        }
        Some(_) => {
            let why = "expected all, -1 or 1, because only what a broker has acknowledged counts \
                       as delivered";
            return Err(settings.error("producer.required_acks", why));
        }
    }
    let compression = match settings.take("producer.compression")?.unwrap_or_default() {
        Compression::None => "none",
        Compression::Gzip => "gzip",
        Compression::Snappy => "snappy",
        Compression::Lz4 => "lz4",
        Compression::Zstd => "zstd",
    };
    cluster.set("compression.codec", compression);
    let partitioner = match settings
        .take("record_partitioner.sticky_key.hasher")?
        .unwrap_or_default()
    {
        Hasher::SaramaCompat => "fnv1a_random",
        Hasher::Murmur2 => "murmur2_random",
    };
    cluster.set("partitioner", partitioner);
    // Each message is a batch already, so those without a key are spread one by one.
    cluster.set("sticky.partitioning.linger.ms", 0);
    let creates_topics = settings
        .take("producer.allow_auto_topic_creation")?
        .unwrap_or(true);
    cluster.set("allow.auto.create.topics", creates_topics);
    cluster.set(
        "topic.metadata.propagation.max.ms",
        TOPIC_PATIENCE.as_millis(),
    );
    cluster.set("message.timeout.ms", DELIVERY_PATIENCE.as_millis());
    // The memory budget is the limit.
    cluster.set("queue.buffering.max.messages", 0);
    if cluster.duration(
        settings,
        "producer.linger",
        "linger.ms",
        Duration::from_millis(1),
    )? > DELIVERY_PATIENCE / 2
    {
        return Err(settings.error(
            "producer.linger",
            format!("it can be at most {:?}", DELIVERY_PATIENCE / 2),
        ));
    }
    let max_bytes = cluster.number(
        settings,
        "producer.max_message_bytes",
        "message.max.bytes",
        1_000_000,
    )?;
    Ok(max_bytes.unsigned_abs() as usize - ENVELOPE_BYTES)
}
