//! Answers other than success.

use std::borrow::Cow;

use bytes::Bytes;
use freshet_net::BodyError;
use http_body_util::Full;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::{Response, StatusCode};

#[derive(Debug, PartialEq)]
pub(super) struct ErrorResponse {
    pub status: StatusCode,
    pub text: Cow<'static, str>,
}

impl ErrorResponse {
    pub fn new(status: StatusCode, text: impl Into<Cow<'static, str>>) -> Self {
        Self {
            status,
            text: text.into(),
        }
    }

    pub fn bad_request(text: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, text)
    }

    /// The only kind that a client should try again.
    pub fn busy(text: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, text)
    }

    pub fn into_response(self) -> Response<Full<Bytes>> {
        let mut response = Response::new(Full::from(self.text));
        *response.status_mut() = self.status;
        let headers = response.headers_mut();
        headers.insert(
            CONTENT_TYPE,
            HeaderValue::from_static("text/plain; charset=utf-8"),
        );
        match self.status {
            StatusCode::SERVICE_UNAVAILABLE => {
                headers.insert(RETRY_AFTER, HeaderValue::from_static("1"))
            }
            StatusCode::METHOD_NOT_ALLOWED => {
                headers.insert(ALLOW, HeaderValue::from_static("POST"))
            }
            _ => None,
        };
        response
    }
}

impl From<BodyError> for ErrorResponse {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::NoMemory => Self::busy(error.to_string()),
            BodyError::TimedOut => Self::new(StatusCode::REQUEST_TIMEOUT, "Request timeout"),
            _ => Self::bad_request(format!("Error when parsing request: {error}")),
        }
    }
}
