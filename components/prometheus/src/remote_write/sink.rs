//! Sending requests, and what their answers mean.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashMap;
use freshet_model::{Payload, Signal, put};
use freshet_net::{HttpClient, SendError, fit_for_logs, retry_after};
use freshet_runtime::{
    Attempt, Authenticator, Body, Capabilities, Destination, ExportError, Pieces, Sink, Stored,
    Usage,
};
use hyper::header::{CONTENT_TYPE, RETRY_AFTER};
use hyper::{Method, Response, StatusCode};

use super::config::Config;
use super::samples::{Samples, put_sample};
use crate::locked;

const WRONG_ENDPOINT: &str = "check the endpoint: Prometheus takes remote write at /api/v1/write, \
    if it was started with --web.enable-remote-write-receiver";
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// Well within the five minutes that a query looks back.
const TARGET_INFO_MILLIS: u64 = 60_000;
/// Prometheus refuses a sample that is an hour behind its latest of any series.
const MAX_SPAN_MILLIS: u64 = 15 * 60_000;
/// Past this, it forgets when it last described each resource.
const MAX_TARGETS: usize = 100_000;

pub(super) struct Server {
    config: Arc<Config>,
    client: HttpClient,
    authenticator: Option<Arc<dyn Authenticator>>,
    /// By its labels, the time of each `target_info`'s last sample.
    described: Mutex<HashMap<Box<[u8]>, u64>>,
}

pub(super) struct Request {
    samples: Arc<Samples>,
    points: Range<usize>,
    body: Bytes,
    heap_bytes: usize,
}

impl Body for Request {
    fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }
}

fn compressed(plain: &[u8]) -> Result<Bytes, ExportError> {
    let packed = snap::raw::Encoder::new()
        .compress_vec(plain)
        .map_err(ExportError::fatal)?;
    Ok(packed.into_boxed_slice().into())
}

impl Request {
    fn new(samples: &Arc<Samples>, points: Range<usize>) -> Result<Self, ExportError> {
        let plain = samples.request(points.clone());
        let body = compressed(&plain)?;
        Ok(Self {
            samples: samples.clone(),
            points,
            heap_bytes: plain.len() + body.len(),
            body,
        })
    }
}

impl Server {
    pub fn new(config: Arc<Config>, usage: &Usage) -> Result<Self, ExportError> {
        let is_encrypted = config.url.scheme_str() == Some("https");
        Ok(Self {
            client: HttpClient::new(&config.tls, is_encrypted, config.route.clone())
                .map_err(ExportError::fatal)?,
            authenticator: usage.authenticator.clone(),
            described: Mutex::default(),
            config,
        })
    }

    async fn post(&self, body: Bytes) -> Result<(), ExportError> {
        let mut post = hyper::Request::new(body);
        *post.method_mut() = Method::POST;
        *post.uri_mut() = self.config.url.clone();
        *post.headers_mut() = self.config.headers.clone();
        if let Some(authenticator) = &self.authenticator {
            authenticator.authorize(&mut post).await?;
        }
        let headers = post.headers().clone();
        let shown = |text: &str| fit_for_logs(text, &self.config.url, "/api/v1/write", &headers);
        match self.client.send(post, MAX_ANSWER_BYTES).await {
            Ok(response) => judge(&response, shown),
            Err(SendError::Unsent(cause)) => Err(ExportError::Unavailable(shown(&cause))),
            Err(error) => Err(ExportError::Unclear(shown(&error.to_string()))),
        }
    }

    /// Sends the `target_info` and the metadata for the points of `request`.
    ///
    /// They go apart from the points, which must not be refused for them.
    async fn describe(&self, request: &Request) -> Result<(), ExportError> {
        let samples = &request.samples;
        let mut due = BTreeMap::<usize, Vec<u64>>::new();
        {
            let described = locked(&self.described);
            for point in &samples.points[request.points.clone()] {
                let Some(target) = point.target else { continue };
                let times = due.entry(target).or_default();
                let last = times
                    .last()
                    .or_else(|| described.get(&samples.targets[target]));
                if last.is_none_or(|last| point.millis >= last + TARGET_INFO_MILLIS) {
                    times.push(point.millis);
                }
            }
        }
        due.retain(|_, times| !times.is_empty());
        let mut plain = Vec::new();
        for (target, times) in &due {
            put::message(1, &mut plain, |out| {
                out.extend_from_slice(&samples.targets[*target]);
                times
                    .iter()
                    .for_each(|millis| put_sample(1.0, *millis, out));
            });
        }
        if request.points.start == 0 {
            plain.extend(samples.metadata.values().flatten());
        }
        if plain.is_empty() {
            return Ok(());
        }
        match self.post(compressed(&plain)?).await {
            Err(ExportError::Records(why) | ExportError::TooLarge(why)) => {
                tracing::warn!("target_info was refused: {why}")
            }
            outcome => outcome?,
        }
        let mut described = locked(&self.described);
        if described.len() > MAX_TARGETS {
            described.clear();
        }
        for (target, mut times) in due {
            described.extend(
                times
                    .pop()
                    .map(|last| (samples.targets[target].clone(), last)),
            );
        }
        Ok(())
    }
}

fn judge(response: &Response<Bytes>, shown: impl Fn(&str) -> String) -> Result<(), ExportError> {
    let header = |name| {
        response
            .headers()
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    let status = response.status();
    let said = String::from_utf8_lossy(response.body());
    // A login page or a proxy's error page.
    let is_page =
        header(CONTENT_TYPE).starts_with("text/html") && said.trim_start().starts_with('<');
    let mut cause = format!(
        "HTTP {status}: {}",
        if is_page {
            "a web page".to_owned()
        } else {
            shown(&said)
        }
    );
    if ["out of order", "out of bounds", "too old"]
        .iter()
        .any(|words| said.contains(words))
    {
        cause.push_str("; the server has later samples, so to add older ones, raise its out_of_order_time_window");
    }
    Err(
        match (status, retry_after(header(RETRY_AFTER), SystemTime::now())) {
            _ if status.is_success() && !is_page => return Ok(()),
            (StatusCode::PAYLOAD_TOO_LARGE, _) => ExportError::TooLarge(cause),
            (StatusCode::BAD_REQUEST, _) if !is_page && !said.contains("HTTPS server") => {
                ExportError::Records(cause)
            }
            (StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE, Some(wait)) => {
                ExportError::Throttled {
                    cause,
                    wait,
                    is_unclear: false,
                }
            }
            (StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT, _) => {
                ExportError::Unavailable(cause)
            }
            _ if status.is_server_error() => ExportError::Unclear(cause),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => ExportError::Fatal(cause),
            _ => ExportError::Fatal(format!("{cause}; {WRONG_ENDPOINT}")),
        },
    )
}

#[async_trait]
impl Sink for Server {
    type Body = Request;

    fn encode(&self, payload: &Payload, pieces: &mut Pieces<Request>) -> Result<(), ExportError> {
        let samples = Arc::new(Samples::of(
            &freshet_codec::encoded(payload.content()),
            &self.config,
        ));
        samples
            .rejected
            .iter()
            .for_each(|(record, why)| pieces.reject(*record, *why));
        let mut start = 0;
        while start < samples.points.len() {
            let mut bytes = 0;
            let fitting = samples.points[start..].iter().take_while(|point| {
                bytes += samples.bytes_of(point);
                bytes <= self.config.max_request_bytes
                    && point.millis <= samples.points[start].millis + MAX_SPAN_MILLIS
            });
            let end = start + fitting.count().max(1);
            let records = samples.points[start..end].iter().map(|point| point.record);
            pieces.add(records.collect(), Request::new(&samples, start..end)?);
            start = end;
        }
        Ok(())
    }

    async fn send(&self, request: &mut Request, attempt: &Attempt) -> Result<Stored, ExportError> {
        // First, so that a retry for its sake does not send the points again.
        self.describe(request).await?;
        match self.post(request.body.clone()).await {
            Ok(()) => Ok(Stored::default()),
            Err(ExportError::Records(why)) if attempt.in_doubt => Err(ExportError::Records(
                format!("{why}; an earlier attempt may have stored these points"),
            )),
            Err(error) => Err(error),
        }
    }

    fn destination(&self, _: Signal) -> Option<Destination> {
        let url = &self.config.url;
        Some(Destination::new(
            format!("remote write {}{}", url.authority()?, url.path()),
            false,
        ))
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.frees_data = true;
        capabilities.may_refuse_everything = true;
        // A series has one value for each time, so a repeat adds nothing.
        capabilities.judges_repeats = true;
        capabilities
    }

    fn slice(&self, request: &Request, rows: Range<usize>) -> Option<Request> {
        let first = request.points.start;
        Request::new(&request.samples, first + rows.start..first + rows.end).ok()
    }
}
