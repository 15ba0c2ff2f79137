//! Telling an outage from a refusal, and saying either in one line.

use std::error::Error;

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;

use crate::store::StoreError;

const WRONG_REGION: [&str; 2] = [
    "AuthorizationHeaderMalformed",
    "IllegalLocationConstraintException",
];

pub(crate) enum Failure {
    Store(StoreError),
    /// What S3 said, and the change to the client that may help.
    Correctable(String, Correction),
}

pub(crate) enum Correction {
    /// The credentials have expired.
    Credentials,
    /// The bucket is in this region.
    Region(String),
    /// This machine's clock is wrong, and S3's showed this time.
    Clock(Timestamp),
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Store(error) => error,
            Failure::Correctable(cause, _) => Self::Unreachable(cause),
        }
    }
}

pub(crate) fn status<E>(error: &SdkError<E>) -> Option<u16> {
    error
        .raw_response()
        .map(|response| response.status().as_u16())
}

pub(crate) fn classify<E: ProvideErrorMetadata + Error + 'static>(error: SdkError<E>) -> Failure {
    let (SdkError::ServiceError(service), Some(status)) = (&error, status(&error)) else {
        return Failure::Store(match error {
            SdkError::ConstructionFailure(_) => StoreError::Refused(causes(&error)),
            SdkError::ResponseError(_) => StoreError::Unavailable(causes(&error)),
            _ => StoreError::Unreachable(causes(&error)),
        });
    };
    let code = service.err().code().unwrap_or_default();
    let mut said = format!("S3 answered {status} {code}").trim_end().to_owned();
    if let Some(message) = service.err().message() {
        said = format!("{said}: {message}");
    }
    let headers = service.raw().headers();
    let is_misaddressed = matches!(status, 301 | 307) || WRONG_REGION.contains(&code);
    if let Some(region) = headers
        .get("x-amz-bucket-region")
        .filter(|name| is_misaddressed && is_region(name))
    {
        return Failure::Correctable(
            format!("{said} (the bucket is in {region})"),
            Correction::Region(region.to_owned()),
        );
    }
    if code == "RequestTimeTooSkewed"
        && let Some(Ok(time)) = headers
            .get("date")
            .map(|date| DateTimeParser::new().parse_timestamp(date))
    {
        return Failure::Correctable(said, Correction::Clock(time));
    }
    Failure::Store(match (status, code) {
        (_, "ExpiredToken" | "TokenRefreshRequired") => {
            return Failure::Correctable(said, Correction::Credentials);
        }
        (_, "InvalidObjectState") => StoreError::Archived,
        (404, "NoSuchKey" | "NotFound") => StoreError::Missing,
        (200 | 408 | 429 | 500 | 502..=599, _)
        | (_, "RequestTimeout" | "SlowDown" | "ConditionalRequestConflict") => {
            StoreError::Unavailable(said)
        }
        _ => StoreError::Refused(said),
    })
}

/// A region becomes part of a host's name.
fn is_region(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// The answer to a HEAD has no body, so expired credentials show only as a bare 400.
pub(crate) fn classify_head<E: ProvideErrorMetadata + Error + 'static>(
    error: SdkError<E>,
) -> Failure {
    match (status(&error), classify(error)) {
        (Some(400), Failure::Store(StoreError::Refused(said))) => {
            Failure::Correctable(said, Correction::Credentials)
        }
        (_, failure) => failure,
    }
}

/// An error and its causes. The SDK's own rendering dumps whole responses.
pub(crate) fn causes(error: &dyn Error) -> String {
    let mut causes: Vec<_> = std::iter::successors(Some(error), |&error| error.source())
        .map(ToString::to_string)
        .collect();
    causes.retain(|cause| {
        !matches!(
            cause.as_str(),
            "dispatch failure" | "io error" | "other" | "service error"
        )
    });
    causes.dedup();
    causes.join(": ")
}
