//! What the SDK's requests travel through: the HTTP client, the clock that signs them, and headers
//! of our own.

use std::time::SystemTime;

use aws_sdk_s3::config::interceptors::BeforeTransmitInterceptorContextMut;
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents, SharedHttpClient};
use aws_sdk_s3::error::BoxError;
use aws_smithy_async::time::TimeSource;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_http_client::{Builder, Connector};
use freshet_runtime::StartError;
use jiff::SignedDuration;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

const CA_BUNDLE: &str = "AWS_CA_BUNDLE";

/// As the SDK's default client, but on the one crypto provider that Freshet links.
pub(crate) fn http_client() -> Result<SharedHttpClient, StartError> {
    let mut trusted = TrustStore::default();
    if let Some(path) = std::env::var_os(CA_BUNDLE).filter(|path| !path.is_empty()) {
        let pem = std::fs::read(&path)
            .map_err(BoxError::from)
            .and_then(checked_certificates);
        trusted.add_pem_certificate(
            pem.map_err(|cause| format!("{CA_BUNDLE}: {}: {cause}", path.display()))?,
        );
    }
    let tls = TlsContext::builder()
        .with_trust_store(trusted)
        .build()
        .map_err(|error| error.to_string())?;
    Ok(
        Builder::new().build_with_connector_fn(move |settings, runtime| {
            let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
            connector.set_connector_settings(settings.cloned());
            connector.set_sleep_impl(runtime.and_then(|runtime| runtime.sleep_impl()));
            connector
                .tls_provider(Provider::Rustls(CryptoMode::Ring))
                .tls_context(tls.clone())
                .build()
        }),
    )
}

/// The SDK panics on a certificate that it cannot read.
fn checked_certificates(pem: Vec<u8>) -> Result<Vec<u8>, BoxError> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(&pem) {
        roots.add(certificate?)?;
    }
    if roots.is_empty() {
        Err("it holds no certificate in PEM".into())
    } else {
        Ok(pem)
    }
}

/// This machine's clock, put forward by so much.
#[derive(Debug)]
pub(super) struct ShiftedClock(pub SignedDuration);

impl TimeSource for ShiftedClock {
    fn now(&self) -> SystemTime {
        let now = SystemTime::now();
        let shift = self.0.unsigned_abs();
        if self.0.is_negative() {
            now - shift
        } else {
            now + shift
        }
    }
}

/// Agrees to pay for each request.
#[derive(Debug)]
pub(super) struct RequesterPays;

impl Intercept for RequesterPays {
    fn name(&self) -> &'static str {
        "RequesterPays"
    }

    fn modify_before_signing(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        context
            .request_mut()
            .headers_mut()
            .insert("x-amz-request-payer", "requester");
        Ok(())
    }
}

/// Keeps a store from expanding an object that is stored with gzip.
#[derive(Debug)]
pub(super) struct AcceptGzip;

impl Intercept for AcceptGzip {
    fn name(&self) -> &'static str {
        "AcceptGzip"
    }

    /// After signing, because Google's front end changes this header before the signature is
    /// checked.
    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        context
            .request_mut()
            .headers_mut()
            .insert("accept-encoding", "gzip");
        Ok(())
    }
}
