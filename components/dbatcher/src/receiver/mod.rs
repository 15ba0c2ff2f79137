//! The `dbatcher` receiver: small inserts over HTTP, gathered into batches for each table.

mod allowed_tables;
mod batcher;
mod config;
mod delivery;
mod error_log;
mod handler;
mod query;
mod refusal;
mod tables;
mod tally;

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_config::ComponentId;
use freshet_model::Signal;
use freshet_net::{HttpTimeouts, Listener};
use freshet_runtime::{Authenticator, Context, Receiver, ReceiverFactory, Replay, Section};
use hyper::service::service_fn;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::batcher::Batcher;
use self::config::Config;
use self::error_log::ErrorLog;
use self::handler::Handler;
use self::query::Queries;
use self::tally::Tally;

/// The `dbatcher` receiver.
pub const DBATCHER: ReceiverFactory = ReceiverFactory {
    name: "dbatcher",
    signals: &[Signal::Rows],
    build: |settings| {
        Ok(Box::new(Dbatcher { config: Config::read(settings)?, listener: None, authenticator: None }))
    },
};

struct Dbatcher {
    config: Config,
    listener: Option<Listener>,
    authenticator: Option<Arc<dyn Authenticator>>,
}

#[async_trait]
impl Receiver for Dbatcher {
    fn authenticators(&self) -> Vec<&ComponentId> {
        self.config.auth.iter().map(|auth| &auth.authenticator).collect()
    }

    async fn start(&mut self, context: &Context) -> Result<Option<Replay>, String> {
        let Config { endpoint, tls, max_connections, error_log, auth, .. } = &self.config;
        self.authenticator =
            auth.as_ref().map(|auth| context.authenticator(&auth.authenticator)).transpose()?;
        ErrorLog::check(error_log)?;
        let listener = Listener::bind(&context.id.to_string(), endpoint, tls.as_ref()).await?;
        self.listener = Some(match max_connections {
            Some(most) => listener.max_connections(*most),
            None => listener,
        });
        Ok(None)
    }

    async fn run(self: Box<Self>, context: Context) -> Section {
        let (Self { config, listener, authenticator }, id) = (*self, context.id.clone());
        let (tally, log_name) = (Arc::<Tally>::default(), config.error_log.path.display().to_string());
        let batcher = Arc::new(Batcher::new(config.max_open_tables, &context.budget));
        let error_log = Arc::new(ErrorLog::new(config.error_log, tally.clone(), context.stop.clone()));
        let handler = Arc::new(Handler {
            context: context.clone(),
            authenticator,
            queries: Queries::new(config.allowed_tables),
            batcher: batcher.clone(),
            tally: tally.clone(),
            max_body_bytes: config.max_request_body_size,
            wait_for_delivery: config.wait_for_delivery,
        });
        let (served, inserts) = (CancellationToken::new(), TaskTracker::new());
        tokio::join!(
            serve(listener, handler, &served),
            flush(context, &batcher, &error_log, &served, &inserts)
        );
        // No outlet is left by now, so the pipelines drain and every receipt settles.
        inserts.close();
        inserts.wait().await;
        tally.section(&id, &log_name)
    }
}

/// Cancels `served` when no more rows can come.
async fn serve(listener: Option<Listener>, handler: Arc<Handler>, served: &CancellationToken) {
    let stop = handler.context.stop.clone();
    let service = service_fn(move |request| {
        let handler = handler.clone();
        async move { Ok::<_, Infallible>(handler.answer(request).await) }
    });
    if let Some(listener) = listener {
        listener.serve_http(HttpTimeouts::default(), &stop, service).await;
    }
    served.cancel();
}

/// Sends rows on as they fall due, until the last have left.
async fn flush(
    context: Context,
    batcher: &Arc<Batcher>,
    error_log: &Arc<ErrorLog>,
    served: &CancellationToken,
    inserts: &TaskTracker,
) {
    let (mut stopping, mut ended) = (false, false);
    while !ended {
        tokio::select! {
            biased;
            () = served.cancelled() => ended = true,
            () = context.stop.cancelled(), if !stopping => stopping = true,
            () = context.budget.pressure() => batcher.hurry(),
            () = batcher.maybe_due() => {}
        }
        for pile in batcher.take_due(stopping || ended) {
            let (batch, following) = delivery::follow(pile, batcher.clone(), error_log.clone());
            inserts.spawn(following);
            context.outlet.send(batch).await;
        }
    }
}
