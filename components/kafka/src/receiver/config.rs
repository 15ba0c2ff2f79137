//! The receiver's settings.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_config::{ConfigError, GoDuration, Settings};
use freshet_model::Signal;
use serde::Deserialize;

use super::decode::Encoding;
use crate::cluster::{Cluster, check_topic, default_topic};

const GO_ONLY: [&str; 11] = [
    "autocommit.enable",
    "default_fetch_size",
    "error_backoff.enabled",
    "error_backoff.max_elapsed_time",
    "error_backoff.multiplier",
    "error_backoff.randomization_factor",
    "max_decompress_batch_bytes",
    "message_marking.after",
    "message_marking.on_error",
    "partition_processing",
    "telemetry",
];
const MIB: i32 = 1 << 20;
/// What librdkafka may fetch ahead for one signal, besides the answers that are on their way.
const PREFETCH_KIB: usize = 8 << 10;
const PREFETCH_MESSAGES: usize = 10_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InitialOffset {
    #[default]
    Latest,
    Earliest,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Strategy {
    CooperativeSticky,
    Range,
    Roundrobin,
}

/// Where one signal comes from.
pub struct Subscription {
    /// Names, or patterns that start with `^`.
    pub topics: Vec<String>,
    pub encoding: Encoding,
}

pub struct Config {
    pub cluster: Cluster,
    pub subscriptions: BTreeMap<Signal, Subscription>,
    pub instance_id: Option<String>,
    pub initial_offset: InitialOffset,
    pub first_retry: Duration,
    pub longest_retry: Duration,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    #[serde(default)]
    initial_offset: InitialOffset,
    group_instance_id: Option<String>,
}

impl Config {
    pub fn read(mut settings: Settings) -> Result<Self, ConfigError> {
        let settings = &mut settings;
        let mut cluster = Cluster::read(settings)?;
        settings.ignore_go_only(&GO_ONLY);
        settings.refuse("header_extraction.extract_headers", "headers are not read")?;
        settings.take::<Vec<String>>("header_extraction.headers")?;
        settings.refuse("signal_header", "each signal needs topics of its own")?;
        if settings.take("message_marking.on_permanent_error")? == Some(false) {
            let why =
                "not supported: a message that can never be delivered is reported and passed over";
            return Err(settings.error("message_marking.on_permanent_error", why));
        }
        read_group(settings, &mut cluster)?;
        read_fetching(settings, &mut cluster)?;

        let topic = settings.take("topic")?;
        let encoding = settings.take("encoding")?;
        let mut subscriptions = BTreeMap::new();
        for signal in Signal::OTLP {
            subscriptions.insert(
                signal,
                Subscription::read(settings, signal, topic.clone(), encoding)?,
            );
        }
        let mut interval = |key, default| match settings.take(key)? {
            Some(GoDuration(Duration::ZERO)) => Err(settings.error(key, "it must be more than 0")),
            given => Ok(
                given.map_or(Duration::from_secs(default), |GoDuration(interval)| {
                    interval
                }),
            ),
        };
        let first_retry = interval("error_backoff.initial_interval", 1)?;
        let longest_retry = interval("error_backoff.max_interval", 30)?.max(first_retry);
        let Keys {
            initial_offset,
            group_instance_id,
        } = settings.parse()?;
        let instance_id = group_instance_id.filter(|id| !id.is_empty());
        Ok(Self {
            cluster,
            subscriptions,
            instance_id,
            initial_offset,
            first_retry,
            longest_retry,
        })
    }
}

impl Subscription {
    /// `topic` and `encoding` are the older keys, which stand for every signal.
    fn read(
        settings: &mut Settings,
        signal: Signal,
        topic: Option<String>,
        encoding: Option<Encoding>,
    ) -> Result<Self, ConfigError> {
        let key = |name| format!("{signal}.{name}");
        for name in ["exclude_topic", "exclude_topics"] {
            settings.refuse(&key(name), "write a pattern that leaves them out")?;
        }
        let topics: Vec<String> = match (
            settings.take(&key("topics"))?,
            settings.take(&key("topic"))?,
        ) {
            (Some(_), Some(_)) => {
                return Err(settings.error(&key("topic"), "set topic or topics, not both"));
            }
            (Some(topics), None) => topics,
            (None, own) => vec![own.or(topic).unwrap_or_else(|| default_topic(signal))],
        };
        if topics.is_empty() {
            return Err(settings.error(&key("topics"), "expected at least one topic"));
        }
        for name in topics
            .iter()
            .filter(|topic| !topic.starts_with('^') || topic.contains('\0'))
        {
            check_topic(name).map_err(|why| settings.error(&key("topics"), why))?;
        }
        let encoding = settings
            .take(&key("encoding"))?
            .or(encoding)
            .unwrap_or_default();
        Ok(Self { topics, encoding })
    }
}

fn read_group(settings: &mut Settings, cluster: &mut Cluster) -> Result<(), ConfigError> {
    let group: String = settings
        .take("group_id")?
        .unwrap_or_else(|| "otel-collector".to_owned());
    if group.is_empty() {
        return Err(settings.error("group_id", "it must not be empty"));
    }
    cluster.set_for(settings, "group_id", "group.id", group)?;
    let session = cluster.duration(
        settings,
        "session_timeout",
        "session.timeout.ms",
        Duration::from_secs(10),
    )?;
    let heartbeat = cluster.duration(
        settings,
        "heartbeat_interval",
        "heartbeat.interval.ms",
        Duration::from_secs(3),
    )?;
    if heartbeat >= session {
        return Err(settings.error("heartbeat_interval", "it must be less than session_timeout"));
    }
    cluster.set(
        "max.poll.interval.ms",
        session.max(Duration::from_secs(300)).as_millis(),
    );

    let strategies: Vec<Strategy> = match (
        settings.take("group_rebalance_strategies")?,
        settings.take("group_rebalance_strategy")?,
    ) {
        (Some(_), Some(_)) => {
            return Err(settings.error(
                "group_rebalance_strategy",
                "set only group_rebalance_strategies",
            ));
        }
        (Some(all), None) => all,
        (None, one) => vec![one.unwrap_or(Strategy::CooperativeSticky)],
    };
    if strategies.is_empty()
        || (strategies.len() > 1 && strategies.contains(&Strategy::CooperativeSticky))
    {
        let why = "expected cooperative-sticky alone, or one or both of range and roundrobin";
        return Err(settings.error("group_rebalance_strategies", why));
    }
    let names = strategies.iter().map(|strategy| match strategy {
        Strategy::CooperativeSticky => "cooperative-sticky",
        Strategy::Range => "range",
        Strategy::Roundrobin => "roundrobin",
    });
    cluster.set(
        "partition.assignment.strategy",
        Vec::from_iter(names).join(","),
    );

    // librdkafka commits only the offsets that it is given, on a timer and whenever a partition is
    // given up.
    cluster.set("enable.auto.offset.store", false);
    let second = Duration::from_secs(1);
    if cluster
        .duration(
            settings,
            "autocommit.interval",
            "auto.commit.interval.ms",
            second,
        )?
        .as_millis()
        == 0
    {
        return Err(settings.error("autocommit.interval", "it must be at least 1ms"));
    }
    // This also decides where to go on from an offset that retention has removed, so it is never
    // `latest`.
    cluster.set("auto.offset.reset", "earliest");
    Ok(())
}

fn read_fetching(settings: &mut Settings, cluster: &mut Cluster) -> Result<(), ConfigError> {
    let least = cluster.number(settings, "min_fetch_size", "fetch.min.bytes", 1)?;
    let most = cluster.number(settings, "max_fetch_size", "fetch.max.bytes", MIB)?;
    if most < least.max(1000) {
        return Err(settings.error(
            "max_fetch_size",
            "it must be at least 1000, and at least min_fetch_size",
        ));
    }
    // librdkafka wants this to be no more than the fetch size. It limits no message that is read.
    cluster.set("message.max.bytes", most.min(MIB));
    cluster.number(
        settings,
        "max_partition_fetch_size",
        "max.partition.fetch.bytes",
        MIB,
    )?;
    cluster.duration(
        settings,
        "max_fetch_wait",
        "fetch.wait.max.ms",
        Duration::from_millis(250),
    )?;
    cluster.set("queued.max.messages.kbytes", PREFETCH_KIB);
    cluster.set("queued.min.messages", PREFETCH_MESSAGES);
    // By default it rests for a second whenever that small queue has been full.
    cluster.set("fetch.queue.backoff.ms", 10);
    cluster.set("check.crcs", true);
    Ok(())
}
