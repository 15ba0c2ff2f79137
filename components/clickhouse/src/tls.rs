//! The Collector's client `tls` block.

use std::sync::Arc;

use freshet_config::Secret;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme, SupportedProtocolVersion};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TlsConfig {
    insecure: bool,
    pub insecure_skip_verify: bool,
    pub server_name_override: Option<String>,
    include_system_ca_certs_pool: bool,
    ca_file: String,
    ca_pem: Secret,
    cert_file: String,
    cert_pem: Secret,
    key_file: String,
    key_pem: Secret,
    min_version: String,
    max_version: String,
}

/// PEM text that is given in a file or in place.
struct Pem<'a> {
    name: &'static str,
    file: &'a str,
    text: &'a Secret,
}

impl Pem<'_> {
    fn is_set(&self) -> bool {
        !self.file.is_empty() || !self.text.expose().is_empty()
    }

    fn read<T: PemObject>(&self) -> Result<Vec<T>, String> {
        let Self { name, file, text } = *self;
        let (key, bytes) = if file.is_empty() {
            (format!("tls.{name}_pem"), Ok(text.expose().into()))
        } else {
            (format!("tls.{name}_file {file}"), std::fs::read(file))
        };
        let bytes: Vec<u8> = bytes.map_err(|error| format!("{key}: {error}"))?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let items = T::pem_slice_iter(bytes).collect::<Result<Vec<_>, _>>().ok();
        items
            .filter(|items| !items.is_empty())
            .ok_or_else(|| format!("{key}: it holds no valid PEM of that kind"))
    }
}

impl TlsConfig {
    fn pems(&self) -> [Pem<'_>; 3] {
        [
            Pem { name: "ca", file: &self.ca_file, text: &self.ca_pem },
            Pem { name: "cert", file: &self.cert_file, text: &self.cert_pem },
            Pem { name: "key", file: &self.key_file, text: &self.key_pem },
        ]
    }

    /// Certificates are given, so a connection in the clear cannot be what was meant.
    pub fn is_wanted(&self) -> bool {
        !self.insecure && self.pems().iter().any(Pem::is_set)
    }

    /// Checks all that can be checked without opening a file.
    pub fn check(&self) -> Result<(), String> {
        let [_, cert, key] = self.pems();
        if cert.is_set() != key.is_set() {
            return Err("a client certificate and its key must be given together".to_owned());
        }
        self.server_name()?;
        self.versions().map(drop)
    }

    pub fn server_name(&self) -> Result<Option<ServerName<'static>>, String> {
        let name = self.server_name_override.clone().filter(|name| !name.is_empty());
        name.map(ServerName::try_from)
            .transpose()
            .map_err(|_| "server_name_override is not a host name".to_owned())
    }

    fn versions(&self) -> Result<&'static [&'static SupportedProtocolVersion], String> {
        static VERSIONS: [&SupportedProtocolVersion; 2] = [&TLS12, &TLS13];
        match (self.min_version.as_str(), self.max_version.as_str()) {
            ("" | "1.0" | "1.1" | "1.2", "" | "1.3") => Ok(&VERSIONS),
            ("" | "1.0" | "1.1" | "1.2", "1.2") => Ok(&VERSIONS[..1]),
            ("1.3", "" | "1.3") => Ok(&VERSIONS[1..]),
            _ => Err("min_version and max_version must allow 1.2 or 1.3".to_owned()),
        }
    }

    /// Reads the certificates. The system's are read only if the connection is `encrypted`.
    pub fn load(&self, encrypted: bool) -> Result<ClientConfig, String> {
        let [ca, cert, key] = self.pems();
        let invalid = |error| format!("tls: {error}");
        let mut roots = RootCertStore::empty();
        if encrypted && (!ca.is_set() || self.include_system_ca_certs_pool) {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        if ca.is_set() {
            ca.read()?.into_iter().try_for_each(|certificate| roots.add(certificate)).map_err(invalid)?;
        }
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but is the workspace's one provider"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(self.versions()?);
        let builder = builder.map_err(invalid)?.with_root_certificates(roots);
        let mut config = if cert.is_set() {
            builder
                .with_client_auth_cert(cert.read()?, key.read::<PrivateKeyDer>()?.remove(0))
                .map_err(invalid)?
        } else {
            builder.with_no_client_auth()
        };
        if self.insecure_skip_verify {
            config.dangerous().set_certificate_verifier(Arc::new(AnyCertificate(algorithms)));
        }
        Ok(config)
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
