//! Serving HTTP/1.1 and HTTP/2 on one endpoint.

mod activity;
mod body;

use std::error::Error;
use std::pin::pin;
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::service::{Service, service_fn};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tokio_util::sync::CancellationToken;

use self::activity::Activity;
pub use self::body::{BodyError, WholeBody};
use crate::{Connection, Listener};

/// For a request line and its headers.
const MAX_HEAD_BYTES: u16 = u16::MAX;
/// How long a connection that is closing has to take its last answer.
const LINGER: Duration = Duration::from_secs(2);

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
        Self { header: Duration::from_secs(10), idle: Duration::from_secs(300) }
    }
}

impl Listener {
    /// Answers requests with `service` until `stop`, and returns when those under way are answered.
    ///
    /// A tower service, such as axum's or tonic's, goes in `hyper_util::service::TowerToHyperService`.
    pub async fn serve_http<S, B>(mut self, timeouts: HttpTimeouts, stop: &CancellationToken, service: S)
    where
        S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + Sync + 'static,
        S::Future: Send + 'static,
        S::Error: Into<AnyError>,
        B: Body + Send + 'static,
        B::Data: Send,
        B::Error: Into<AnyError>,
    {
        self.offer_protocols(&["h2", "http/1.1"]);
        let mut builder = Builder::new(TokioExecutor::new());
        // With `half_close`, a client that sends a request and shuts its side is still served.
        builder.http1().max_buf_size(MAX_HEAD_BYTES.into()).half_close(true);
        builder.http2().max_header_list_size(MAX_HEAD_BYTES.into());
        let parent = stop.clone();
        let handle = move |Connection { stream, .. }| {
            // A token of its own, because every poll takes the token's lock.
            let (builder, service, stop) = (builder.clone(), service.clone(), parent.child_token());
            async move {
                let activity = Activity::new();
                let counted = service_fn(|request| {
                    let (under_way, response) = (activity.begin_request(), service.call(request));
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
