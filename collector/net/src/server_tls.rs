//! The Collector's server `tls` block.

use std::time::Duration;

use freshet_config::{ConfigError, GoDuration, InvalidValue, Secret, Settings};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use serde::Deserialize;

use crate::renewal::Renewed;
use crate::tls::{Pem, invalid, provider, roots, take_block, versions};

const CLIENT_CA_INTERVAL: Duration = Duration::from_secs(1);

/// What a server shows its clients, and what it asks of them.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerTls {
    cert_file: String,
    cert_pem: Secret,
    key_file: String,
    key_pem: Secret,
    client_ca_file: String,
    include_system_ca_certs_pool: bool,
    min_version: String,
    max_version: String,
    reload_interval: GoDuration,
    client_ca_file_reload: bool,
}

impl ServerTls {
    /// Removes the block at `key` and checks it, without opening a file. `None` if there is none.
    pub fn take(settings: &mut Settings, key: &str) -> Result<Option<Self>, ConfigError> {
        let below = |name| format!("{key}.{name}");
        let is_given = settings.contains(key);
        // As in Go, a server checks nobody against `ca_file`. Alone it looks like mutual TLS, and
        // is not.
        if !settings.contains(&below("client_ca_file")) {
            for name in ["ca_file", "ca_pem"] {
                settings.refuse(
                    &below(name),
                    "a server checks its clients against client_ca_file",
                )?;
            }
        }
        let tls: Self = take_block(settings, key, &["ca_file", "ca_pem"])?;
        if !is_given {
            return Ok(None);
        }
        if !tls.identity().iter().all(Pem::is_set) {
            return Err(settings.error(
                key,
                "a server needs cert_file or cert_pem, and key_file or key_pem",
            ));
        }
        versions(&tls.min_version, &tls.max_version).map_err(|why| settings.error(key, why))?;
        Ok(Some(tls))
    }

    fn identity(&self) -> [Pem<'_>; 2] {
        [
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

    /// Reads the certificates, now and whenever they are due.
    pub(crate) fn renewed(&self) -> Result<Renewed<ServerConfig>, InvalidValue> {
        let interval = match self.client_ca_file_reload {
            true => CLIENT_CA_INTERVAL,
            false => self.reload_interval.0,
        };
        let tls = self.clone();
        Renewed::new(interval, move || tls.load())
    }

    fn load(&self) -> Result<ServerConfig, InvalidValue> {
        let versions = versions(&self.min_version, &self.max_version)?;
        let builder =
            ServerConfig::builder_with_provider(provider()).with_protocol_versions(versions);
        let builder = builder.map_err(invalid)?;
        let client_ca = Pem {
            name: "client_ca",
            file: &self.client_ca_file,
            text: &Secret::default(),
        };
        let builder = if client_ca.is_set() {
            let roots = roots(&client_ca, self.include_system_ca_certs_pool)?;
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
            builder.with_client_cert_verifier(verifier.build().map_err(invalid)?)
        } else {
            builder.with_no_client_auth()
        };
        let [cert, key] = self.identity();
        Ok(builder
            .with_single_cert(cert.read()?, key.read::<PrivateKeyDer>()?.remove(0))
            .map_err(invalid)?)
    }
}
