//! Extensions that check a client's credentials, or supply the collector's own.

mod basic;
mod bearer;
mod hashes;
mod htpasswd;
mod watched;

use std::sync::Arc;

use async_trait::async_trait;
use freshet_config::InvalidValue;
use freshet_runtime::{Authenticator, Extension, Side, StartError};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

pub use self::basic::BASIC_AUTH;
pub use self::bearer::BEARER_TOKEN_AUTH;
use self::watched::Watch;

/// An authenticator, and the files that it lives on.
struct AuthExtension {
    server: Option<Arc<dyn Authenticator>>,
    client: Option<Arc<dyn Authenticator>>,
    files: Vec<Arc<dyn Watch>>,
    stop: CancellationToken,
}

impl AuthExtension {
    fn new(
        server: Option<Arc<dyn Authenticator>>,
        client: Option<Arc<dyn Authenticator>>,
        files: Vec<Arc<dyn Watch>>,
    ) -> Self {
        Self {
            server,
            client,
            files,
            stop: CancellationToken::new(),
        }
    }
}

#[async_trait]
impl Extension for AuthExtension {
    async fn start(&self) -> Result<(), StartError> {
        for file in &self.files {
            watched::start(file.clone(), self.stop.clone()).await?;
        }
        Ok(())
    }

    async fn shutdown(&self) {
        self.stop.cancel();
    }

    fn authenticator(&self, side: Side) -> Option<Arc<dyn Authenticator>> {
        match side {
            Side::Server => self.server.clone(),
            Side::Client => self.client.clone(),
        }
    }
}

impl Drop for AuthExtension {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// Secrets are compared by this, so that the time taken tells nothing of their text or their
/// length.
type Fingerprint = [u8; 32];

fn fingerprint(secret: &[u8]) -> Fingerprint {
    Sha256::digest(secret).into()
}

/// What follows `scheme` in a header. A scheme's case does not matter.
fn credentials<'a>(headers: &'a HeaderMap, name: &HeaderName, scheme: &str) -> Option<&'a [u8]> {
    let (said, rest) = headers
        .get(name)?
        .as_bytes()
        .split_at_checked(scheme.len())?;
    let fits = scheme.is_empty()
        || (said.eq_ignore_ascii_case(scheme.as_bytes()) && rest.starts_with(b" "));
    fits.then(|| rest.trim_ascii())
}

fn secret_header(scheme: &str, credentials: &str) -> Result<HeaderValue, InvalidValue> {
    let mut value = HeaderValue::from_str(format!("{scheme} {credentials}").trim())
        .map_err(|_| "it holds a character that a header cannot, such as a line break")?;
    value.set_sensitive(true);
    Ok(value)
}
