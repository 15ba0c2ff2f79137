//! The `fluentforward` receiver: events from Fluentd, Fluent Bit and their client libraries.

mod acks;
mod chunks;
mod config;
mod connection;
mod handshake;
mod heartbeat;
mod inbox;
mod patience;
mod tally;

use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::Signal;
use freshet_net::Listener;
use freshet_runtime::{Context, Receiver, ReceiverFactory, Replay, Section};
use tokio::net::UdpSocket;
use tokio_util::task::TaskTracker;

use self::config::Config;
use self::connection::Server;
use self::inbox::Memory;
use self::tally::Tally;
use crate::forward::Mapping;

/// The `fluentforward` receiver.
pub const FLUENTFORWARD: ReceiverFactory = ReceiverFactory {
    name: "fluentforward",
    signals: &[Signal::Logs],
    build: |settings| {
        Ok(Box::new(Forward { config: Config::read(settings)?, listener: None, heartbeats: None }))
    },
};

/// The same receiver under its other name.
pub const FLUENT_FORWARD: ReceiverFactory = ReceiverFactory { name: "fluent_forward", ..FLUENTFORWARD };

struct Forward {
    config: Config,
    listener: Option<Listener>,
    heartbeats: Option<UdpSocket>,
}

#[async_trait]
impl Receiver for Forward {
    async fn start(&mut self, context: &Context) -> Result<Option<Replay>, String> {
        let Config { endpoint, tls, max_connections, .. } = &self.config;
        let listener = Listener::bind(&context.id.to_string(), endpoint, tls.as_ref()).await?;
        self.heartbeats = heartbeat::bind(&context.id, listener.endpoint()).await;
        self.listener = Some(listener.max_connections(*max_connections));
        Ok(None)
    }

    async fn run(self: Box<Self>, context: Context) -> Section {
        let Self { config, listener, heartbeats } = *self;
        let (tally, followers) = (Arc::new(Tally::new(context.id.clone())), TaskTracker::new());
        let stop = context.stop.clone();
        let server = Arc::new(Server {
            memory: Memory::new(context.budget.clone(), stop.clone()),
            context,
            mapping: Mapping {
                max_message_size: config.max_message_size,
                keep_field_order: config.keep_field_order,
            },
            security: config.security,
            chunks: Arc::default(),
            tally: tally.clone(),
            followers: followers.clone(),
        });
        let handle = move |connection| server.clone().serve(connection);
        tokio::join!(
            futures::future::OptionFuture::from(listener.map(|listener| listener.serve(&stop, handle))),
            stop.run_until_cancelled(heartbeat::answer(heartbeats))
        );
        // The followers hold no outlet, so the pipelines drain, every receipt settles and the last acks go out.
        followers.close();
        followers.wait().await;
        tally.section()
    }
}
