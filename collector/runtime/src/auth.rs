//! Authentication, as extensions offer it to receivers and exporters.

use bytes::Bytes;
use freshet_config::{ComponentId, InvalidValue};
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use serde::Deserialize;

use crate::ExportError;

/// A component's `auth` block.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Auth {
    /// The extension that checks or supplies credentials.
    pub authenticator: ComponentId,
}

/// Which end of a connection an authenticator works for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// A receiver, which checks credentials.
    Server,
    /// An exporter, which presents them.
    Client,
}

/// Checks or supplies the credentials of HTTP and gRPC requests.
pub trait Authenticator: Send + Sync {
    /// Whether a request with these headers may go on.
    fn admits(&self, headers: &HeaderMap) -> bool;

    /// The `WWW-Authenticate` header for one that may not.
    fn challenge(&self) -> &'static str;

    /// The header to send.
    fn header(&self) -> Result<(HeaderName, HeaderValue), InvalidValue>;

    /// Adds credentials to a finished request. One that signs requests implements this.
    fn authorize<'a>(
        &'a self,
        request: &'a mut Request<Bytes>,
    ) -> BoxFuture<'a, Result<(), ExportError>> {
        Box::pin(async {
            let (name, value) = self.header().map_err(ExportError::fatal)?;
            request.headers_mut().insert(name, value);
            Ok(())
        })
    }
}
