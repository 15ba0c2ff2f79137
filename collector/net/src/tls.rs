//! What the client's and the server's `tls` blocks share.

use std::fmt::Display;
use std::sync::Arc;

use freshet_config::{ConfigError, InvalidValue, Secret, Settings};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, SupportedProtocolVersion};
use serde::de::DeserializeOwned;

/// Removes the block at `key`, with a warning about its `ignored` keys.
///
/// A block that is left empty looks like none, yet still asks for TLS, so callers first note
/// whether there is one.
pub(crate) fn take_block<T: DeserializeOwned + Default>(
    settings: &mut Settings,
    key: &str,
    ignored: &[&str],
) -> Result<T, ConfigError> {
    let below = |name: &&str| format!("{key}.{name}");
    let ignored = Vec::from_iter(ignored.iter().map(below));
    settings.ignore_go_only(&Vec::from_iter(ignored.iter().map(String::as_str)));
    for name in ["cipher_suites", "curve_preferences"] {
        settings.refuse(&below(&name), "the TLS library's own safe set is used")?;
    }
    Ok(settings.take(key)?.unwrap_or_default())
}

/// PEM text that is given in a file or in place.
pub(crate) struct Pem<'a> {
    pub name: &'static str,
    pub file: &'a str,
    pub text: &'a Secret,
}

impl Pem<'_> {
    pub fn is_set(&self) -> bool {
        !self.file.is_empty() || !self.text.expose().is_empty()
    }

    pub fn read<T: PemObject>(&self) -> Result<Vec<T>, InvalidValue> {
        self.read_with_text().map(|(items, _)| items)
    }

    pub fn read_with_text<T: PemObject>(&self) -> Result<(Vec<T>, Vec<u8>), InvalidValue> {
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
            .map(|items| (items, bytes.to_vec()))
            .ok_or_else(|| format!("{key}: it holds no valid PEM of that kind").into())
    }
}

pub(crate) fn invalid(error: impl Display) -> String {
    format!("tls: {error}")
}

/// The authorities in `ca`, and perhaps the system's too.
pub(crate) fn roots(ca: &Pem<'_>, with_system: bool) -> Result<RootCertStore, InvalidValue> {
    let mut roots = RootCertStore::empty();
    if with_system {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    if ca.is_set() {
        ca.read()?
            .into_iter()
            .try_for_each(|certificate| roots.add(certificate))
            .map_err(invalid)?;
    }
    Ok(roots)
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is the workspace's one provider"
)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn versions(
    min: &str,
    max: &str,
) -> Result<&'static [&'static SupportedProtocolVersion], InvalidValue> {
    static VERSIONS: [&SupportedProtocolVersion; 2] = [&TLS12, &TLS13];
    match (min, max) {
        ("" | "1.0" | "1.1" | "1.2", "" | "1.3") => Ok(&VERSIONS),
        ("" | "1.0" | "1.1" | "1.2", "1.2") => Ok(&VERSIONS[..1]),
        ("1.3", "" | "1.3") => Ok(&VERSIONS[1..]),
        _ => Err("min_version and max_version must allow 1.2 or 1.3".into()),
    }
}
