//! Serving a few read-only pages.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use bytes::Bytes;
use freshet_net::{HttpTimeouts, Listener};
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use tokio_util::sync::CancellationToken;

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
