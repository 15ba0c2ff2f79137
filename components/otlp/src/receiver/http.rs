//! OTLP over HTTP, as protobuf or JSON.

use bytes::Bytes;
use freshet_model::Signal;
use freshet_net::WholeBody;
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use prost::Message;
use serde_json::json;
use tonic::{Code, Status};

use super::admission::{Admission, Attempt};
use super::compression::Compression;
use super::cors::Cors;
use super::decode::{Export, Format};
use super::outcome::{RETRY_AFTER, RefusedRequest};
use crate::wire::ExportResponse;

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

type Answer = Response<Full<Bytes>>;

/// The settings that only HTTP has.
pub(super) struct Site {
    pub paths: Vec<(String, Signal)>,
    pub compressions: Vec<Compression>,
    pub cors: Cors,
    pub headers: HeaderMap,
}

/// A request whose body is worth reading.
struct Admitted<'a> {
    signal: Signal,
    format: Format,
    compression: Compression,
    attempt: Attempt<'a>,
    begun: WholeBody,
}

impl Site {
    pub async fn answer(&self, admission: &Admission, request: Request<Incoming>) -> Answer {
        let (head, body) = request.into_parts();
        // Browsers send no credentials with a preflight.
        let mut answer = if self.cors.is_preflight(&head) {
            let mut answer = Answer::default();
            *answer.status_mut() = StatusCode::NO_CONTENT;
            answer
        } else {
            let exported = self.export(admission, &head, body).await;
            exported.unwrap_or_else(|refusal| refuse(admission, refusal, format_of(&head)))
        };
        self.cors.grant(&head, answer.headers_mut());
        answer.headers_mut().extend(self.headers.clone());
        answer
    }

    async fn export(
        &self,
        admission: &Admission,
        head: &Parts,
        body: Incoming,
    ) -> Result<Answer, RefusedRequest> {
        let Admitted {
            signal,
            format,
            compression,
            attempt,
            begun,
        } = match self.admit(admission, head, &body) {
            Ok(admitted) => admitted,
            Err(refusal) => {
                WholeBody::decline(
                    body,
                    admission.max_bytes.saturating_mul(4),
                    admission.read_timeout,
                );
                return Err(refusal);
            }
        };
        let reading = begun.fill(
            body,
            admission.max_bytes,
            admission.read_timeout,
            &admission.arrivals,
        );
        let body = admission.while_open(reading).await??;
        let response = admission
            .take(
                attempt,
                Export {
                    signal,
                    format,
                    compression,
                    body,
                },
            )
            .await?;
        Ok(match format {
            Format::Protobuf => typed(PROTOBUF, response.encode_to_vec()),
            Format::Json => typed(JSON, response_json(response, signal)),
        })
    }

    fn admit<'a>(
        &self,
        admission: &'a Admission,
        head: &Parts,
        body: &Incoming,
    ) -> Result<Admitted<'a>, RefusedRequest> {
        admission.authenticate(&head.headers)?;
        let Some(&(_, signal)) = self.paths.iter().find(|(path, _)| path == head.uri.path()) else {
            let paths = Vec::from_iter(self.paths.iter().map(|(path, _)| path.as_str())).join(", ");
            return Err(RefusedRequest::unserved(format!(
                "no such path; exports go to {paths}"
            )));
        };
        if head.method != Method::POST {
            return Err(RefusedRequest::new(
                Code::Unimplemented,
                StatusCode::METHOD_NOT_ALLOWED,
                "the method must be POST",
            ));
        }
        let format = format_of(head).ok_or_else(|| {
            RefusedRequest::unsupported(format!("Content-Type must be {PROTOBUF} or {JSON}"))
        })?;
        let compression = Compression::of(head.headers.get(header::CONTENT_ENCODING));
        let compression = compression
            .filter(|kind| self.compressions.contains(kind))
            .ok_or_else(|| {
                RefusedRequest::invalid(format!(
                    "Content-Encoding must be one of {}",
                    Compression::list(&self.compressions)
                ))
            })?;
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > admission.max_bytes {
            return Err(RefusedRequest::too_large(admission.max_bytes));
        }
        let (attempt, begun) = admission.admit(head, signal)?;
        Ok(Admitted {
            signal,
            format,
            compression,
            attempt,
            begun,
        })
    }
}

fn format_of(head: &Parts) -> Option<Format> {
    let media_type = head
        .headers
        .get(header::CONTENT_TYPE)?
        .to_str()
        .ok()?
        .split(';')
        .next()?
        .trim();
    let known = [(PROTOBUF, Format::Protobuf), (JSON, Format::Json)];
    known
        .into_iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(media_type))
        .map(|(_, format)| format)
}

fn typed(content_type: &'static str, body: impl Into<Bytes>) -> Answer {
    let mut answer = Response::new(Full::new(body.into()));
    answer
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    answer
}

fn response_json(response: ExportResponse, signal: Signal) -> String {
    let Some(partial) = response.partial_success else {
        return "{}".to_owned();
    };
    let count = match signal {
        Signal::Metrics => "rejectedDataPoints",
        Signal::Traces => "rejectedSpans",
        _ => "rejectedLogRecords",
    };
    json!({"partialSuccess": {count: partial.rejected.to_string(), "errorMessage": partial.error_message}})
        .to_string()
}

/// A `google.rpc.Status` in the request's format, or plain text if it has none.
fn refuse(admission: &Admission, refusal: RefusedRequest, format: Option<Format>) -> Answer {
    admission.note_refusal();
    let http = refusal.http;
    let is_retryable = refusal.is_retryable();
    let mut answer = match format {
        Some(Format::Protobuf) => typed(PROTOBUF, Status::from(refusal).details().to_vec()),
        Some(Format::Json) => typed(
            JSON,
            json!({"code": refusal.code as i32, "message": refusal.message}).to_string(),
        ),
        None => typed("text/plain; charset=utf-8", refusal.message + "\n"),
    };
    *answer.status_mut() = http;
    answer.headers_mut().extend(match (http, &admission.guard) {
        _ if is_retryable => Some((header::RETRY_AFTER, RETRY_AFTER.as_secs().into())),
        (StatusCode::METHOD_NOT_ALLOWED, _) => {
            Some((header::ALLOW, HeaderValue::from_static("POST")))
        }
        (StatusCode::UNAUTHORIZED, Some(guard)) => Some((
            header::WWW_AUTHENTICATE,
            HeaderValue::from_static(guard.challenge()),
        )),
        _ => None,
    });
    answer
}
