//! The `otlp` receiver: exports over gRPC and HTTP.

mod admission;
mod compression;
mod config;
mod cors;
mod decode;
mod grpc;
mod http;
mod outcome;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use freshet_config::ComponentId;
use freshet_model::Signal;
use freshet_net::{HttpTimeouts, Listener};
use freshet_runtime::{
    Authenticator, Context, IntakeSettings, Receiver, ReceiverFactory, Replay, Section, StartError,
};
use futures::future::join_all;
use hyper::service::service_fn;
use tokio_util::sync::CancellationToken;

use self::admission::{Admission, Admissions};
use self::config::{Config, Protocol, ServerConfig};
use self::decode::Journaled;

/// After a stop, how long requests under way have to reach a pipeline. Later ones are told to
/// retry.
const GRACE: Duration = Duration::from_secs(1);

/// The `otlp` receiver.
pub const OTLP_RECEIVER: ReceiverFactory =
    ReceiverFactory::new("otlp", &Signal::OTLP, |settings| {
        Ok(Box::new(Otlp {
            config: Config::read(settings)?,
            bound: Vec::new(),
        }))
    });

struct Otlp {
    config: Config,
    /// One for each of the config's servers.
    bound: Vec<(Listener, Option<Arc<dyn Authenticator>>)>,
}

#[async_trait]
impl Receiver for Otlp {
    fn intake(&self) -> Option<IntakeSettings> {
        Some(self.config.intake.clone())
    }

    fn protocol(&self) -> Option<Arc<dyn freshet_runtime::Protocol>> {
        Some(Arc::new(Journaled))
    }

    fn authenticators(&self) -> Vec<&ComponentId> {
        self.config
            .servers
            .iter()
            .filter_map(|server| Some(&server.auth.as_ref()?.authenticator))
            .collect()
    }

    async fn start(&mut self, context: &Context) -> Result<Option<Replay>, StartError> {
        for ServerConfig {
            endpoint,
            tls,
            auth,
            options,
            protocol,
            ..
        } in &self.config.servers
        {
            let guard = auth
                .as_ref()
                .map(|auth| context.authenticator(&auth.authenticator))
                .transpose()?;
            let owner = format!("{} ({})", context.id, protocol.name());
            let listener = Listener::bind(&owner, endpoint, tls.as_ref()).await?;
            let mut options = *options;
            options.tells_peer = true;
            self.bound.push((listener.http_options(options), guard));
        }
        Ok(None)
    }

    async fn run(self: Box<Self>, context: Context) -> Section {
        let Self {
            config: Config { servers, .. },
            bound,
        } = *self;
        let id = context.id.clone();
        let stop = context.stop.clone();
        let admissions = Arc::new(Admissions::new(&context));
        let mut outlets = Vec::new();
        let mut serving = Vec::new();
        for (server, (listener, guard)) in servers.into_iter().zip(bound) {
            let outlet = Arc::new(
                context
                    .outlet
                    .clone()
                    .with_transport(server.protocol.name()),
            );
            let admission = Admission {
                intake: context.intake.clone(),
                include_metadata: server.include_metadata,
                outlet: Arc::downgrade(&outlet),
                budget: context.budget.clone(),
                arrivals: context.arrivals.clone(),
                cpu: context.cpu.clone(),
                admissions: admissions.clone(),
                guard,
                max_bytes: server.max_bytes,
                read_timeout: server.read_timeout,
            };
            outlets.push(outlet);
            serving.push(serve(
                listener,
                server.timeouts,
                server.protocol,
                admission,
                &stop,
            ));
        }
        drop(context);
        // A request may be waiting for a delivery that only comes once the outlets are gone.
        let served = CancellationToken::new();
        let close = async {
            stop.cancelled().await;
            served.run_until_cancelled(tokio::time::sleep(GRACE)).await;
            drop(outlets);
            admissions.closed.cancel();
        };
        let serve_all = async {
            join_all(serving).await;
            served.cancel();
        };
        tokio::join!(serve_all, close);
        admissions.deliveries.close();
        admissions.deliveries.wait().await;
        Section::new(id, format_args!("received {}", admissions.received()))
    }
}

async fn serve(
    listener: Listener,
    timeouts: HttpTimeouts,
    protocol: Protocol,
    admission: Admission,
    stop: &CancellationToken,
) {
    let shared = Arc::new((protocol, admission));
    let service = service_fn(move |request| {
        let shared = shared.clone();
        async move {
            Ok::<_, Infallible>(match &*shared {
                (Protocol::Grpc, admission) => grpc::answer(admission, request).await,
                (Protocol::Http(site), admission) => site
                    .answer(admission, request)
                    .await
                    .map(tonic::body::Body::new),
            })
        }
    });
    listener.serve_http(timeouts, stop, service).await;
}
