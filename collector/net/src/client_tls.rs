//! The Collector's client `tls` block.

use std::sync::Arc;

use freshet_config::{ConfigError, GoDuration, InvalidValue, Secret, Settings};
use rustls::client::ResolvesClientCert;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use serde::Deserialize;

use crate::renewal::Renewed;
use crate::tls::{Pem, invalid, provider, roots, take_block, versions};

/// How to check a server, and what to show it.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClientTls {
    insecure: bool,
    /// Any certificate is believed.
    pub insecure_skip_verify: bool,
    /// The name that the certificate must bear, if not the one dialled.
    pub server_name_override: Option<String>,
    include_system_ca_certs_pool: bool,
    /// The authorities to believe, in place of the system's.
    pub ca_file: String,
    /// The same, as text.
    pub ca_pem: Secret,
    /// Our certificate.
    pub cert_file: String,
    /// The same, as text.
    pub cert_pem: Secret,
    /// Its key.
    pub key_file: String,
    /// The same, as text.
    pub key_pem: Secret,
    /// Such as `1.2`.
    pub min_version: String,
    /// Such as `1.3`.
    pub max_version: String,
    /// How old our certificate may be before a new connection reads it again. Zero for never.
    pub reload_interval: GoDuration,
}

impl ClientTls {
    /// Removes the block `tls`. `None` if there is none. [`Self::check`] is left for after any
    /// overrides.
    pub fn take(settings: &mut Settings) -> Result<Option<Self>, ConfigError> {
        let is_given = settings.contains("tls");
        let tls = take_block(settings, "tls", &[])?;
        Ok(is_given.then_some(tls))
    }

    fn pems(&self) -> [Pem<'_>; 3] {
        [
            Pem {
                name: "ca",
                file: &self.ca_file,
                text: &self.ca_pem,
            },
            Pem {
                name: "cert",
                file: &self.cert_file,
                text: &self.cert_pem,
            },
            Pem {
                name: "key",
                file: &self.key_file,
                text: &self.key_pem,
            },
        ]
    }

    /// Certificates are given, so a connection in the clear cannot be what was meant.
    pub fn is_wanted(&self) -> bool {
        !self.insecure && self.pems().iter().any(Pem::is_set)
    }

    /// Checks all that can be checked without opening a file.
    pub fn check(&self) -> Result<(), InvalidValue> {
        let [_, cert, key] = self.pems();
        if cert.is_set() != key.is_set() {
            return Err("a client certificate and its key must be given together".into());
        }
        self.server_name()?;
        versions(&self.min_version, &self.max_version).map(drop)
    }

    /// `server_name_override`, parsed.
    pub fn server_name(&self) -> Result<Option<ServerName<'static>>, InvalidValue> {
        let name = self
            .server_name_override
            .clone()
            .filter(|name| !name.is_empty());
        name.map(ServerName::try_from)
            .transpose()
            .map_err(|_| "server_name_override is not a host name".into())
    }

    /// Reads the certificates. The system's are read only if the connection is `encrypted`.
    pub fn load(&self, encrypted: bool) -> Result<ClientConfig, InvalidValue> {
        let [ca, cert, _] = self.pems();
        let roots = roots(
            &ca,
            encrypted && (!ca.is_set() || self.include_system_ca_certs_pool),
        )?;
        let provider = provider();
        let algorithms = provider.signature_verification_algorithms;
        let versions = versions(&self.min_version, &self.max_version)?;
        let builder =
            ClientConfig::builder_with_provider(provider).with_protocol_versions(versions);
        let builder = builder.map_err(invalid)?.with_root_certificates(roots);
        let mut config = if cert.is_set() {
            let tls = self.clone();
            let identity = Renewed::new(self.reload_interval.0, move || tls.identity())?;
            builder.with_client_cert_resolver(Arc::new(identity))
        } else {
            builder.with_no_client_auth()
        };
        if self.insecure_skip_verify {
            config
                .dangerous()
                .set_certificate_verifier(Arc::new(AnyCertificate(algorithms)));
        }
        Ok(config)
    }

    fn identity(&self) -> Result<CertifiedKey, InvalidValue> {
        let [_, cert, key] = self.pems();
        let key = key.read::<PrivateKeyDer>()?.remove(0);
        Ok(CertifiedKey::from_der(cert.read()?, key, &provider()).map_err(invalid)?)
    }
}

impl ResolvesClientCert for Renewed<CertifiedKey> {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.get())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

/// For drivers that take the parts, and build their own [`ClientConfig`].
impl ClientTls {
    /// `insecure` is set: the connection is to be in the clear.
    pub fn is_insecure(&self) -> bool {
        self.insecure
    }

    /// `min_version` or `max_version` rules out a version.
    pub fn limits_versions(&self) -> bool {
        versions(&self.min_version, &self.max_version) != versions("", "")
    }

    /// Reads the authorities to believe.
    pub fn root_certificates(&self) -> Result<Vec<CertificateDer<'static>>, InvalidValue> {
        let [ca, ..] = self.pems();
        let mut certificates = if ca.is_set() { ca.read()? } else { Vec::new() };
        if !ca.is_set() || self.include_system_ca_certs_pool {
            let system = rustls_native_certs::load_native_certs().certs.into_iter();
            certificates.extend(
                system.filter(|root| rustls::RootCertStore::empty().add(root.clone()).is_ok()),
            );
        }
        Ok(certificates)
    }

    /// Reads the client's certificate chain and its key.
    pub fn identity_pem(&self) -> Result<Option<[Vec<u8>; 2]>, InvalidValue> {
        let [_, cert, key] = self.pems();
        let read = || {
            Ok([
                cert.read_with_text::<CertificateDer>()?.1,
                key.read_with_text::<PrivateKeyDer>()?.1,
            ])
        };
        cert.is_set().then(read).transpose()
    }
}

/// For `insecure_skip_verify`.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
