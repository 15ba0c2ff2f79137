//! Serving a few read-only pages.

use std::convert::Infallible;
use std::future::ready;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;
use freshet_net::{Endpoint, HttpTimeouts, Listener, ServerTls};
use freshet_runtime::{Extension, StartError, Status};
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) const JSON: &str = "application/json";
pub(crate) const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

pub(crate) type Page = Response<Full<Bytes>>;

pub(crate) fn page(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Page {
    let mut page = Response::new(Full::new(body.into()));
    *page.status_mut() = status;
    page.headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    page
}

/// Answers with what `page_at` gives for a request's path, until `stop`.
pub(crate) async fn serve(
    listener: Listener,
    stop: CancellationToken,
    page_at: impl Fn(&str) -> Option<Page> + Send + Sync + 'static,
) {
    let page_at = Arc::new(page_at);
    let service = service_fn(move |request: Request<_>| {
        let found = page_at(request.uri().path());
        ready(Ok::<_, Infallible>(found.unwrap_or_else(|| {
            page(StatusCode::NOT_FOUND, PLAIN_TEXT, "not found\n")
        })))
    });
    listener
        .serve_http(HttpTimeouts::default(), &stop, service)
        .await;
}

/// Pages about a collector that has run `up_since` some time.
pub(crate) trait Site: Send + Sync + 'static {
    fn page_at(&self, path: &str, status: &Status, up_since: Timestamp) -> Option<Page>;
}

/// The extension that serves a [`Site`].
pub(crate) struct PageServer<S> {
    name: &'static str,
    endpoint: Endpoint,
    tls: Option<ServerTls>,
    site: Arc<S>,
    status: OnceLock<Status>,
    stop: CancellationToken,
    server: TaskTracker,
}

impl<S> PageServer<S> {
    pub fn new(name: &'static str, endpoint: Endpoint, tls: Option<ServerTls>, site: S) -> Self {
        Self {
            name,
            endpoint,
            tls,
            site: Arc::new(site),
            status: OnceLock::new(),
            stop: CancellationToken::new(),
            server: TaskTracker::new(),
        }
    }
}

#[async_trait]
impl<S: Site> Extension for PageServer<S> {
    fn attach(&self, status: &Status) {
        self.status.get_or_init(|| status.clone());
    }

    async fn start(&self) -> Result<(), StartError> {
        let status = self
            .status
            .get()
            .ok_or("it was started without the collector's status")?
            .clone();
        let listener = Listener::bind(self.name, &self.endpoint, self.tls.as_ref()).await?;
        let site = self.site.clone();
        let up_since = Timestamp::now();
        self.server
            .spawn(serve(listener, self.stop.clone(), move |path| {
                site.page_at(path, &status, up_since)
            }));
        Ok(())
    }

    async fn shutdown(&self) {
        self.stop.cancel();
        self.server.close();
        self.server.wait().await;
    }
}

impl<S> Drop for PageServer<S> {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
