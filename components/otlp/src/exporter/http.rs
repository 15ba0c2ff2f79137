//! OTLP over HTTP: where a request goes, and what its answer means.

use std::time::SystemTime;

use bytes::Bytes;
use freshet_model::Signal;
use freshet_net::retry_after;
use hyper::Response;
use hyper::header::{CONTENT_TYPE, RETRY_AFTER};
use prost::Message;
use serde_json::Value;

use super::answer::{Answer, Verdict};
use crate::wire::{ExportResponse, PartialSuccess};

/// How servers word a 400 that is about the exporter's settings, and so must not cost any record.
const NOT_THE_RECORDS: [&str; 3] = ["to an https server", "to https port", "content-encoding"];

pub(super) fn url(endpoint: &str, signal: Signal) -> String {
    let (base, query) = endpoint.split_at(endpoint.find('?').unwrap_or(endpoint.len()));
    format!("{}{}{query}", base.trim_end_matches('/'), path(signal))
}

pub(super) fn path(signal: Signal) -> String {
    format!("/v1/{signal}")
}

pub(super) fn judge(response: &Response<Bytes>) -> Answer {
    let header = |name| {
        response
            .headers()
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    let status = response.status();
    let body = response.body();
    // A login page or a proxy's error page. Some servers label an empty body so.
    let is_page =
        header(CONTENT_TYPE).starts_with("text/html") && body.trim_ascii().starts_with(b"<");
    if status.is_success() && !is_page {
        return reply(body).into();
    }
    let message = if status.is_success() {
        "a web page, and no OTLP reply".to_owned()
    } else {
        message(body)
    };
    let blames_settings = is_page
        || NOT_THE_RECORDS
            .iter()
            .any(|words| message.to_lowercase().contains(words));
    let wait = retry_after(header(RETRY_AFTER), SystemTime::now());
    let verdict = match status.as_u16() {
        413 => Verdict::TooLarge,
        // Go's receiver, whose limit shows only as a failure to read.
        400 if message.contains("request body too large") => Verdict::TooLarge,
        400 if !blames_settings => Verdict::Invalid,
        408 | 429 | 503 => Verdict::Busy(wait),
        502 | 504 => Verdict::Unclear(wait),
        500.. => Verdict::Broken,
        _ => Verdict::Denied,
    };
    verdict.because(format!("HTTP {status}: {message}"))
}

/// Any body that is not a reply is a plain success, as many servers send `{}` or `OK`.
fn reply(body: &[u8]) -> ExportResponse {
    let Ok(json) = serde_json::from_slice::<Value>(body) else {
        return ExportResponse::decode(body).unwrap_or_default();
    };
    let mut partial = PartialSuccess::default();
    let fields = json
        .get("partialSuccess")
        .or(json.get("partial_success"))
        .and_then(Value::as_object);
    for (key, value) in fields.into_iter().flatten() {
        if key.starts_with("rejected") {
            partial.rejected = value
                .as_i64()
                .or_else(|| value.as_str()?.parse().ok())
                .unwrap_or(0);
        } else if key.starts_with("error") {
            partial.error_message = value.as_str().unwrap_or_default().to_owned();
        }
    }
    ExportResponse {
        partial_success: Some(partial),
    }
}

/// The words of a protobuf `Status`, or else the body as it is.
fn message(body: &[u8]) -> String {
    let words = tonic_types::Status::decode(body)
        .map(|status| status.message)
        .ok();
    words
        .filter(|words| !words.is_empty())
        .unwrap_or_else(|| String::from_utf8_lossy(body).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_400_about_the_records_blames_them() {
        let json = "application/json";
        let html = "text/html";
        for (status, content_type, body, expected) in [
            (202, json, "OK", Verdict::Taken { refused: 0 }),
            (200, html, "", Verdict::Taken { refused: 0 }),
            (
                200,
                json,
                r#"{"partialSuccess": {"rejectedSpans": "3"}}"#,
                Verdict::Taken { refused: 3 },
            ),
            (
                200,
                "application/x-protobuf",
                "\n\x02\x08\x04",
                Verdict::Taken { refused: 4 },
            ),
            (200, html, "<html>Sign in</html>", Verdict::Denied),
            (400, json, r#"{"message": "too old"}"#, Verdict::Invalid),
            (
                400,
                html,
                "<html>No required SSL certificate was sent</html>",
                Verdict::Denied,
            ),
            (
                400,
                "",
                "Client sent an HTTP request to an HTTPS server.",
                Verdict::Denied,
            ),
            (400, json, "http: request body too large", Verdict::TooLarge),
            (413, html, "<html>", Verdict::TooLarge),
            (301, json, "", Verdict::Denied),
            (401, json, "", Verdict::Denied),
            (404, json, "", Verdict::Denied),
            (429, json, "", Verdict::Busy(None)),
            (500, json, "", Verdict::Broken),
            (504, json, "", Verdict::Unclear(None)),
        ] {
            let response = Response::builder()
                .status(status)
                .header(CONTENT_TYPE, content_type);
            assert_eq!(
                judge(&response.body(body.into()).unwrap()).verdict,
                expected,
                "{status} {body}"
            );
        }
    }
}
