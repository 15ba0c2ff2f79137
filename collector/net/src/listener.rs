//! Accepting clients, in the clear or over TLS.

use std::net::SocketAddr;
use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};
use rustls::ServerConfig;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::renewal::Renewed;
use crate::socket::{Socket, Stream};
use crate::{Endpoint, HttpOptions, ServerTls};

const DEFAULT_MAX_CONNECTIONS: usize = 4096;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// After a failed accept, most often for want of file descriptors, which only time can free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// A bound endpoint. Clients that connect wait until it is served.
pub struct Listener {
    socket: Socket,
    endpoint: Endpoint,
    tls: Option<Renewed<ServerConfig>>,
    /// What a TLS handshake offers, best first.
    pub(crate) protocols: &'static [&'static str],
    max_connections: usize,
    pub(crate) http: HttpOptions,
}

/// One client, past any TLS handshake.
#[non_exhaustive]
pub struct Connection {
    /// The bytes to and from it, in the clear.
    pub stream: Box<dyn Stream>,
    /// Its address, unless it came through a Unix socket.
    pub peer: Option<SocketAddr>,
}

impl Listener {
    /// Reads the certificates, binds, and logs the address under the name of its `owner`.
    pub async fn bind(
        owner: &str,
        endpoint: &Endpoint,
        tls: Option<&ServerTls>,
    ) -> Result<Self, String> {
        let tls = tls.map(ServerTls::renewed).transpose()?;
        let cannot = |error| format!("cannot listen on {endpoint}: {error}");
        let socket = Socket::bind(endpoint).await.map_err(cannot)?;
        let endpoint = socket.endpoint().map_err(cannot)?;
        tracing::info!(
            "{owner}: listening on {endpoint}{}",
            if tls.is_some() { " with TLS" } else { "" }
        );
        Ok(Self {
            socket,
            endpoint,
            tls,
            protocols: &[],
            max_connections: DEFAULT_MAX_CONNECTIONS.min(descriptor_share()),
            http: HttpOptions::default(),
        })
    }

    /// What was bound, with the port that the system picked for port 0.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Replaces the cap of 4,096 connections, as far as there are file descriptors. Clients past it
    /// wait.
    #[must_use]
    pub fn max_connections(self, most: NonZero<usize>) -> Self {
        Self {
            max_connections: most.get().min(descriptor_share()),
            ..self
        }
    }

    /// Runs `handle` in a task for each client until `stop`. Then closes the endpoint and waits for
    /// those tasks, which must watch `stop` themselves.
    pub async fn serve<H, F>(self, stop: &CancellationToken, handle: H)
    where
        H: Fn(Connection) -> F + Send + Sync + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        let Self {
            socket,
            endpoint,
            tls,
            protocols,
            max_connections,
            ..
        } = self;
        let handle = Arc::new(handle);
        let mut warnings = Warnings {
            endpoint,
            last: None,
        };
        let mut clients = JoinSet::new();
        loop {
            let has_room = clients.len() < max_connections;
            if !has_room {
                warnings.warn(&format!(
                    "{max_connections} connections are open, so further clients wait"
                ));
            }
            let accepted = tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(ended) = clients.join_next() => {
                    if let Ok(Err(why)) = ended {
                        warnings.warn(&format!("a TLS handshake failed: {why}"));
                    }
                    continue;
                }
                accepted = socket.accept(), if has_room => accepted,
            };
            match accepted {
                Ok((stream, peer)) => {
                    let tls = tls.as_ref().map(|tls| acceptor(&tls.get(), protocols));
                    let handle = handle.clone();
                    let stop = stop.clone();
                    clients.spawn(async move {
                        if let Some(stream) = stop.run_until_cancelled(handshake(tls, stream)).await
                        {
                            handle(Connection {
                                stream: stream?,
                                peer,
                            })
                            .await;
                        }
                        Ok::<_, String>(())
                    });
                }
                Err(error) => {
                    warnings.warn(&format!("cannot accept a client: {error}"));
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
        drop(socket);
        while clients.join_next().await.is_some() {}
    }
}

/// The most file descriptors that one endpoint's clients may take. Files and exporters need some
/// too.
fn descriptor_share() -> usize {
    let limit = getrlimit(Resource::Nofile)
        .current
        .and_then(|limit| usize::try_from(limit).ok());
    limit.map_or(usize::MAX, |limit| (limit / 2).max(1))
}

fn acceptor(tls: &ServerConfig, protocols: &[&str]) -> TlsAcceptor {
    let mut tls = tls.clone();
    tls.alpn_protocols = protocols
        .iter()
        .map(|name| name.as_bytes().to_vec())
        .collect();
    Arc::new(tls).into()
}

async fn handshake(
    tls: Option<TlsAcceptor>,
    stream: Box<dyn Stream>,
) -> Result<Box<dyn Stream>, String> {
    let Some(tls) = tls else { return Ok(stream) };
    match tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await {
        Ok(Ok(stream)) => Ok(Box::new(stream)),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err(format!("it took over {HANDSHAKE_TIMEOUT:?}")),
    }
}

/// Keeps clients from filling the log.
struct Warnings {
    endpoint: Endpoint,
    last: Option<Instant>,
}

impl Warnings {
    fn warn(&mut self, message: &str) {
        if self
            .last
            .is_none_or(|last| last.elapsed() >= WARNING_INTERVAL)
        {
            self.last = Some(Instant::now());
            tracing::warn!("{}: {message}", self.endpoint);
        }
    }
}
