//! Answering scrapes, in the format that each asks for.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use freshet_codec::Compression;
use freshet_net::{HttpTimeouts, Listener};
use http_body_util::Full;
use hyper::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderValue,
};
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::text::{self, Style};
use super::{Shared, protobuf};
use crate::locked;

/// Each answer is in memory until it has been sent, so further scrapes wait.
const MAX_ANSWERS: usize = 8;
const GZIP_LEVEL: i32 = 1;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Format {
    Text,
    OpenMetrics,
    Protobuf,
}

/// An answer's body, which keeps its place among those under way.
struct Answer {
    bytes: Vec<u8>,
    _place: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Answer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(super) async fn serve(listener: Listener, shared: Arc<Shared>, stop: CancellationToken) {
    let places = Arc::new(Semaphore::new(MAX_ANSWERS));
    let service = service_fn(move |request: Request<_>| {
        let shared = shared.clone();
        let places = places.clone();
        async move {
            let (head, _) = request.into_parts();
            if head.uri.path() != "/metrics" {
                return Ok::<_, Infallible>(refusal(
                    StatusCode::NOT_FOUND,
                    "the metrics are at /metrics\n",
                ));
            }
            let place = places.acquire_owned().await.ok();
            let answer =
                tokio::task::spawn_blocking(move || scrape(&shared, &head.headers, place)).await;
            Ok(answer
                .unwrap_or_else(|_| refusal(StatusCode::INTERNAL_SERVER_ERROR, "internal error\n")))
        }
    });
    listener
        .serve_http(HttpTimeouts::default(), &stop, service)
        .await;
}

fn refusal(status: StatusCode, text: &'static str) -> Response<Full<Bytes>> {
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    response
}

/// The format that the scraper likes best, and whether it takes any name in that.
fn negotiate(accept: &str, offers_open_metrics: bool, has_any_name: bool) -> (Format, bool) {
    let offer = |range: &str| {
        let mut parts = range.split(';').map(str::trim);
        let allows_any_name = range.contains("escaping=allow-utf-8");
        let format = match parts.next()? {
            "text/plain" => Format::Text,
            "application/openmetrics-text" if offers_open_metrics => Format::OpenMetrics,
            "application/vnd.google.protobuf"
                if range.contains("encoding=delimited") && (allows_any_name || !has_any_name) =>
            {
                Format::Protobuf
            }
            _ => return None,
        };
        let quality = parts.find_map(|part| part.strip_prefix("q=")?.parse().ok());
        Some((quality.unwrap_or(1.0_f64), (format, allows_any_name)))
    };
    // Of equals the last is the greatest, and the first is wanted.
    let best = accept
        .rsplit(',')
        .filter_map(offer)
        .max_by(|one, other| one.0.total_cmp(&other.0));
    best.map_or((Format::Text, false), |(_, choice)| choice)
}

fn scrape(
    shared: &Shared,
    headers: &HeaderMap,
    place: Option<OwnedSemaphorePermit>,
) -> Response<Full<Bytes>> {
    let header = |name| {
        headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    let keys = &shared.config.keys;
    let has_any_name = !shared.config.rules.strategy.escapes();
    let (format, allows_any_name) =
        negotiate(header(ACCEPT), keys.enable_open_metrics, has_any_name);
    let style = Style {
        is_open_metrics: format == Format::OpenMetrics,
        allows_any_name,
        has_any_name,
        has_timestamps: keys.send_timestamps,
    };
    let mut bytes = Vec::new();
    let mut store = locked(&shared.store);
    store.expire(Instant::now());
    match format {
        Format::Protobuf => protobuf::write(&store, keys.send_timestamps, &mut bytes),
        _ => text::write(&store, style, &mut bytes),
    }
    drop(store);

    let mut response = Response::<Full<Bytes>>::default();
    let media_type = match format {
        Format::Text => "text/plain; version=0.0.4; charset=utf-8",
        Format::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        Format::Protobuf => {
            "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited"
        }
    };
    let escaping = if allows_any_name {
        "allow-utf-8"
    } else {
        "underscores"
    };
    let content_type = HeaderValue::try_from(format!("{media_type}; escaping={escaping}"));
    response
        .headers_mut()
        .extend(content_type.ok().map(|value| (CONTENT_TYPE, value)));
    if header(ACCEPT_ENCODING).contains("gzip")
        && let Ok(packed) = Compression::Gzip.compress(&bytes, GZIP_LEVEL)
    {
        bytes = packed;
        response
            .headers_mut()
            .insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    response.map(|_| {
        Bytes::from_owner(Answer {
            bytes,
            _place: place,
        })
        .into()
    })
}
