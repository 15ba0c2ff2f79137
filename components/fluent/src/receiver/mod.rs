//! The `fluentforward` receiver: events from Fluentd, Fluent Bit and their client libraries.

mod acks;
mod chunks;
mod config;
mod connection;
mod events;
mod handshake;
mod heartbeat;
mod inbox;
mod patience;

use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::Signal;
use freshet_net::Listener;
use freshet_runtime::{
    Context, IntakeSettings, Receiver, ReceiverFactory, Replay, Section, StartError,
};
use tokio::net::UdpSocket;
use tokio_util::task::TaskTracker;

use self::config::Config;
use self::connection::SharedState;
use self::inbox::Memory;
use crate::forward::Mapping;

/// The `fluentforward` receiver.
pub const FLUENTFORWARD: ReceiverFactory =
    ReceiverFactory::new("fluentforward", &[Signal::Logs], |settings| {
        Ok(Box::new(Forward {
            config: Config::read(settings)?,
            listener: None,
            heartbeats: None,
        }))
    })
    .aliases(&["fluent_forward"]);

struct Forward {
    config: Config,
    listener: Option<Listener>,
    heartbeats: Option<UdpSocket>,
}

#[async_trait]
impl Receiver for Forward {
    fn intake(&self) -> Option<IntakeSettings> {
        Some(self.config.intake.clone())
    }

    async fn start(&mut self, context: &Context) -> Result<Option<Replay>, StartError> {
        let Config {
            endpoint,
            tls,
            max_connections,
            ..
        } = &self.config;
        let listener = Listener::bind(&context.id.to_string(), endpoint, tls.as_ref()).await?;
        self.heartbeats = heartbeat::bind(&context.id, listener.endpoint()).await;
        self.listener = Some(listener.max_connections(*max_connections));
        Ok(None)
    }

    async fn run(self: Box<Self>, context: Context) -> Section {
        let Self {
            config,
            listener,
            heartbeats,
        } = *self;
        let id = context.id.clone();
        let counters = context.counters.clone();
        let followers = TaskTracker::new();
        let stop = context.stop.clone();
        let server = Arc::new(SharedState {
            memory: Memory::new(context.arrivals.clone(), stop.clone()),
            context,
            mapping: Mapping {
                max_message_size: config.max_message_size,
                keep_field_order: config.keep_field_order,
            },
            security: config.security,
            chunks: Arc::default(),
            followers: followers.clone(),
        });
        let handle = move |connection| server.clone().serve(connection);
        tokio::join!(
            futures::future::OptionFuture::from(
                listener.map(|listener| listener.serve(&stop, handle))
            ),
            stop.run_until_cancelled(heartbeat::answer(heartbeats))
        );
        // The followers hold no outlet, so the pipelines drain, every receipt settles and the last
        // acks go out.
        followers.close();
        followers.wait().await;
        Section::new(
            id,
            format_args!("received {}", counters.records(&[Signal::Logs])),
        )
    }
}
