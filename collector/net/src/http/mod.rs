//! Serving HTTP/1.1 and HTTP/2 on one endpoint.

mod activity;
mod body;

use std::error::Error;
use std::pin::pin;
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::service::{Service, service_fn};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio_util::sync::CancellationToken;

use self::activity::Activity;
pub use self::body::{BodyError, WholeBody, reserve_for_request};
use crate::{Connection, Listener};

/// For a request line and its headers.
const MAX_HEAD_BYTES: u16 = u16::MAX;
/// How long a connection that is closing has to take its last answer.
const LINGER: Duration = Duration::from_secs(2);

/// What an HTTP/2 client may send ahead. A usual export fits, so it costs one round trip. No budget
/// knows of these bytes, but they do not pile up, because a handler either reads its body or
/// refuses it.
const STREAM_WINDOW_BYTES: u32 = 1 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 2 << 20;
/// Each connection keeps a buffer of up to this size.
const MAX_FRAME_BYTES: u32 = 64 << 10;

type AnyError = Box<dyn Error + Send + Sync>;

/// How long a connection may stay without a request under way. [`WholeBody::read`] times the body.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct HttpTimeouts {
    /// From the first byte of an HTTP/1 request to the end of its headers.
    pub header: Duration,
    /// Between requests.
    pub idle: Duration,
}

impl Default for HttpTimeouts {
    fn default() -> Self {
        Self {
            header: Duration::from_secs(10),
            idle: Duration::from_secs(300),
        }
    }
}

/// How clients may use a connection.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct HttpOptions {
    /// Whether an HTTP/1 connection serves more than one request.
    pub keep_alive: bool,
    /// The requests that one HTTP/2 connection may have under way.
    pub max_streams: u32,
    /// A connection this old is asked to close, so that its client may pick another server.
    pub max_age: Duration,
    /// After this much silence an HTTP/2 client is pinged.
    pub ping_after: Option<Duration>,
    /// How long it then has to answer.
    pub ping_timeout: Duration,
    /// Each request gets its client's [`SocketAddr`](std::net::SocketAddr) among its extensions.
    pub tells_peer: bool,
}

impl Default for HttpOptions {
    fn default() -> Self {
        let max_age = Duration::MAX;
        let ping_timeout = Duration::from_secs(20);
        Self {
            keep_alive: true,
            max_streams: 200,
            max_age,
            ping_after: None,
            ping_timeout,
            tells_peer: false,
        }
    }
}

impl Listener {
    /// Replaces the default options of [`Self::serve_http`].
    #[must_use]
    pub fn http_options(mut self, options: HttpOptions) -> Self {
        self.http = options;
        self
    }

    /// Answers requests with `service` until `stop`, and returns when those under way are answered.
    ///
    /// A tower service, such as axum's or tonic's, goes in
    /// `hyper_util::service::TowerToHyperService`.
    pub async fn serve_http<S, B>(
        mut self,
        timeouts: HttpTimeouts,
        stop: &CancellationToken,
        service: S,
    ) where
        S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + Sync + 'static,
        S::Future: Send + 'static,
        S::Error: Into<AnyError>,
        B: Body + Send + 'static,
        B::Data: Send,
        B::Error: Into<AnyError>,
    {
        self.protocols = &["h2", "http/1.1"];
        let options = self.http;
        let mut builder = Builder::new(TokioExecutor::new());
        // With `half_close`, a client that sends a request and shuts its side is still served.
        builder
            .http1()
            .max_buf_size(MAX_HEAD_BYTES.into())
            .half_close(true)
            .keep_alive(options.keep_alive);
        builder
            .http2()
            .max_header_list_size(MAX_HEAD_BYTES.into())
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(MAX_FRAME_BYTES)
            .max_concurrent_streams(options.max_streams)
            .timer(TokioTimer::new())
            .keep_alive_interval(options.ping_after)
            .keep_alive_timeout(options.ping_timeout);
        let parent = stop.clone();
        let handle = move |Connection { stream, peer }| {
            // A token of its own, because every poll takes the token's lock.
            let builder = builder.clone();
            let service = service.clone();
            let stop = parent.child_token();
            async move {
                let activity = Activity::new();
                let counted = service_fn(|mut request: Request<Incoming>| {
                    if let Some(peer) = peer.filter(|_| options.tells_peer) {
                        request.extensions_mut().insert(peer);
                    }
                    let under_way = activity.begin_request();
                    let response = service.call(request);
                    async move {
                        let _under_way = under_way;
                        response.await.map_err(std::io::Error::other)
                    }
                });
                let mut connection =
                    pin!(builder.serve_connection(TokioIo::new(activity.watch(stream)), counted));
                tokio::select! {
                    biased;
                    _ = &mut connection => return,
                    () = stop.cancelled() => {}
                    () = activity.exceeds(timeouts) => {}
                    () = tokio::time::sleep(options.max_age) => {}
                }
                connection.as_mut().graceful_shutdown();
                tokio::select! {
                    biased;
                    _ = connection => {}
                    () = activity.exceeds(HttpTimeouts { header: LINGER, idle: LINGER }) => {}
                }
            }
        };
        self.serve(stop, handle).await;
    }
}
