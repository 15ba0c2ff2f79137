//! The `kafka` receiver.
//!
//! Each signal has a member of the group, which polls on a thread of its own, and each assigned
//! partition has a task. The offset given to librdkafka to commit is always that of the oldest
//! message that is not finished.

mod config;
mod decode;
mod events;
mod member;
mod partition;
mod polling;
mod start;

use std::sync::Arc;

use async_trait::async_trait;
use freshet_config::{ConfigError, InvalidValue, Settings};
use freshet_model::Signal;
use freshet_runtime::{
    Context, IntakeSettings, Outlet, Receiver, ReceiverFactory, Replay, Section, StartError,
};
use futures::future::join_all;
use rdkafka::ClientConfig;

use self::config::Config;
use self::member::Member;
use crate::health::{Trouble, probe};

freshet_model::reason! {
    /// Why the consumer stops. The group reads again from the committed offsets.
    struct ConsumerError;
}

/// The `kafka` receiver.
pub const KAFKA_RECEIVER: ReceiverFactory = ReceiverFactory::new("kafka", &Signal::OTLP, build);

fn build(settings: Settings) -> Result<Box<dyn Receiver>, ConfigError> {
    Ok(Box::new(KafkaReceiver {
        config: Arc::new(Config::read(settings)?),
        properties: ClientConfig::new(),
    }))
}

struct KafkaReceiver {
    config: Arc<Config>,
    /// Loaded at the start.
    properties: ClientConfig,
}

impl KafkaReceiver {
    /// The signals that enter a pipeline from here, with their topics.
    fn topics(&self, outlet: &Outlet) -> Vec<(Signal, &String)> {
        let subscriptions = self.config.subscriptions.iter();
        let used = subscriptions.filter(|(signal, _)| outlet.signals().contains(signal));
        used.flat_map(|(signal, own)| own.topics.iter().map(|topic| (*signal, topic)))
            .collect()
    }
}

#[async_trait]
impl Receiver for KafkaReceiver {
    /// The topic is its journal: an offset is committed only after delivery.
    fn intake(&self) -> Option<IntakeSettings> {
        None
    }

    fn check(&self, outlet: &Outlet) -> Result<(), InvalidValue> {
        let topics = self.topics(outlet);
        for (signal, topic) in &topics {
            if !self.config.subscriptions[signal].encoding.suits(*signal) {
                return Err(
                    format!("the encoding of {signal} must be otlp_proto or otlp_json").into(),
                );
            }
            // The group would give each signal some of the partitions, whose other messages it
            // would pass over.
            if let Some((other, _)) = topics
                .iter()
                .find(|(other, theirs)| other != signal && theirs == topic)
            {
                return Err(format!(
                    "{signal} and {other} both read {topic}; give each a topic of its own"
                )
                .into());
            }
        }
        Ok(())
    }

    async fn start(&mut self, context: &Context) -> Result<Option<Replay>, StartError> {
        self.properties = self.config.cluster.load()?;
        let topics = self
            .topics(&context.outlet)
            .into_iter()
            .map(|(_, topic)| topic.clone());
        match probe(&self.properties, topics.collect()).await {
            Ok(()) => {}
            Err(Trouble::Outage(why)) => {
                tracing::warn!(
                    "{}: not connected yet, and will keep trying: {why}",
                    context.id
                )
            }
            Err(Trouble::Refusal(why)) => return Err(why.into()),
        }
        Ok(None)
    }

    async fn run(self: Box<Self>, mut context: Context) -> Section {
        // A member that cannot go on ends the others, and so does the end of this task.
        context.stop = context.stop.child_token();
        let _ending = context.stop.clone().drop_guard();
        let signals = context.outlet.signals();
        let id = context.id.clone();
        let counters = context.counters.clone();
        counters.declare(&[events::SKIPPED, events::GAPS]);
        let members = Vec::from_iter(signals.iter().map(|signal| {
            let mut properties = self.properties.clone();
            if let Some(id) = &self.config.instance_id {
                // Members that share an id would fence each other off.
                let own = if signals.len() == 1 {
                    id.clone()
                } else {
                    format!("{id}-{signal}")
                };
                properties.set("group.instance.id", own);
            }
            polling::run(
                properties,
                Member::new(*signal, self.config.clone(), context.clone()),
            )
        }));
        drop(context);
        let endings = join_all(members).await;
        let mut section =
            Section::new(id, format_args!("delivered {}", counters.records(&signals)));
        for ending in endings {
            match ending {
                Ok(remark) => section.details.extend(remark),
                Err(why) => section.add_problem(why.into()),
            }
        }
        section
    }
}
