//! The `dbatcher` receiver: small inserts over HTTP, gathered into batches for each table.

mod allowed_tables;
mod batcher;
mod config;
mod delivery;
mod error_log;
mod handler;
mod journaled;
mod query;
mod refusal;
mod tables;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use freshet_config::ComponentId;
use freshet_model::Signal;
use freshet_net::{HttpTimeouts, Listener};
use freshet_runtime::{
    Authenticator, Context, IntakeSettings, Protocol, Receiver, ReceiverFactory, Replay, Section,
    StartError,
};
use hyper::service::service_fn;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::batcher::Batcher;
use self::config::Config;
use self::delivery::Follower;
use self::error_log::ErrorLog;
use self::handler::Handler;
use self::journaled::Journaled;
use self::query::Queries;

/// After a stop, how long requests under way have to send the rest of their bodies.
const GRACE: Duration = Duration::from_secs(1);

/// The `dbatcher` receiver.
pub const DBATCHER: ReceiverFactory =
    ReceiverFactory::new("dbatcher", &[Signal::Rows], |settings| {
        Ok(Box::new(Dbatcher {
            config: Config::read(settings)?,
            started: None,
        }))
    });

struct Dbatcher {
    config: Config,
    started: Option<Started>,
}

struct Started {
    listener: Listener,
    authenticator: Option<Arc<dyn Authenticator>>,
    error_log: Arc<ErrorLog>,
}

#[async_trait]
impl Receiver for Dbatcher {
    fn intake(&self) -> Option<IntakeSettings> {
        Some(self.config.intake.clone())
    }

    fn protocol(&self) -> Option<Arc<dyn Protocol>> {
        Some(Arc::new(Journaled {
            error_log: self.started.as_ref()?.error_log.clone(),
        }))
    }

    fn authenticators(&self) -> Vec<&ComponentId> {
        self.config
            .auth
            .iter()
            .map(|auth| &auth.authenticator)
            .collect()
    }

    async fn start(&mut self, context: &Context) -> Result<Option<Replay>, StartError> {
        let Config {
            endpoint,
            tls,
            max_connections,
            error_log,
            auth,
            ..
        } = &self.config;
        let authenticator = auth
            .as_ref()
            .map(|auth| context.authenticator(&auth.authenticator))
            .transpose()?;
        ErrorLog::check(error_log)?;
        let error_log = Arc::new(ErrorLog::new(error_log.clone(), context));
        let mut listener = Listener::bind(&context.id.to_string(), endpoint, tls.as_ref()).await?;
        if let Some(most) = max_connections {
            listener = listener.max_connections(*most);
        }
        self.started = Some(Started {
            listener,
            authenticator,
            error_log,
        });
        Ok(None)
    }

    async fn run(self: Box<Self>, context: Context) -> Section {
        let Self { config, started } = *self;
        let id = context.id.clone();
        let Some(Started {
            listener,
            authenticator,
            error_log,
        }) = started
        else {
            return Section::new(&id, "never started");
        };
        let counters = context.counters.clone();
        let batcher = Arc::new(Batcher::new(config.max_open_tables, &context.budget));
        let handler = Arc::new(Handler {
            context: context.clone(),
            authenticator,
            queries: Queries::new(config.allowed_tables),
            batcher: batcher.clone(),
            max_body_bytes: config.max_request_body_size,
            closed: CancellationToken::new(),
        });
        let follower = Follower {
            intake: context.intake.clone(),
            batcher,
            error_log,
        };
        let served = CancellationToken::new();
        let inserts = TaskTracker::new();
        tokio::join!(
            serve(listener, handler, &served),
            flush(context, &follower, &served, &inserts)
        );
        // No outlet is left by now, so the pipelines drain and every receipt settles.
        inserts.close();
        inserts.wait().await;
        Section::new(
            id,
            format_args!("received {}", counters.records(&[Signal::Rows])),
        )
    }
}

/// Cancels `served` when no more rows can come.
async fn serve(listener: Listener, handler: Arc<Handler>, served: &CancellationToken) {
    let stop = handler.context.stop.clone();
    let closed = handler.closed.clone();
    let service = service_fn(move |request| {
        let handler = handler.clone();
        async move { Ok::<_, Infallible>(handler.answer(request).await) }
    });
    let serving = async {
        listener
            .serve_http(HttpTimeouts::default(), &stop, service)
            .await;
        served.cancel();
    };
    let closing = async {
        stop.cancelled().await;
        served.run_until_cancelled(tokio::time::sleep(GRACE)).await;
        closed.cancel();
    };
    tokio::join!(serving, closing);
}

/// Sends rows on as they fall due, until the last have left.
async fn flush(
    context: Context,
    follower: &Follower,
    served: &CancellationToken,
    inserts: &TaskTracker,
) {
    let batcher = &follower.batcher;
    let mut stopping = false;
    let mut ended = false;
    while !ended {
        tokio::select! {
            biased;
            () = served.cancelled() => ended = true,
            () = context.stop.cancelled(), if !stopping => stopping = true,
            () = context.budget.pressure() => batcher.hurry(),
            () = batcher.maybe_due() => {}
        }
        for pile in batcher.take_due(stopping || ended) {
            let (batch, following) = follower.clone().follow(pile, &context.outlet);
            inserts.spawn(following);
            context.outlet.send(batch).await;
        }
    }
}
