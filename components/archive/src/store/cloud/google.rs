//! From a component's settings to a client of Google Cloud Storage.

use std::time::Duration;

use freshet_config::{ConfigError, Secret, Settings};
use freshet_runtime::StartError;
use object_store::gcp::GoogleCloudStorageBuilder;

use super::transport::Transport;
use super::{Cloud, CloudSource, RETRIES, variable};

pub(crate) struct GoogleBucket {
    name: String,
    /// A service account's key, as JSON.
    credentials: Secret,
    credentials_file: Option<String>,
    endpoint: Option<String>,
    anonymous: bool,
}

impl GoogleBucket {
    pub fn take(settings: &mut Settings) -> Result<Self, ConfigError> {
        // A bucket's name is unique across projects.
        settings.take::<String>("project_id")?;
        let mut text = |key| {
            Ok::<_, ConfigError>(
                settings
                    .take::<String>(key)?
                    .filter(|text| !text.is_empty()),
            )
        };
        let name = text("bucket_name")?;
        let credentials_file = text("credentials_file")?;
        let endpoint = text("endpoint")?;
        let bucket = Self {
            name: name.ok_or_else(|| settings.error("bucket_name", "is required"))?,
            credentials: settings.take("credentials")?.unwrap_or_default(),
            anonymous: settings.take("anonymous")?.unwrap_or_default(),
            credentials_file,
            endpoint,
        };
        if !bucket.credentials.expose().is_empty() && bucket.credentials_file.is_some() {
            return Err(settings.error("credentials", "cannot be used with credentials_file"));
        }
        Ok(bucket)
    }
}

impl CloudSource for GoogleBucket {
    fn connect(&self, timeout: Duration) -> Result<Cloud, StartError> {
        let mut builder = GoogleCloudStorageBuilder::from_env()
            .with_bucket_name(&self.name)
            .with_http_connector(Transport::new(timeout)?)
            .with_retry(RETRIES)
            .with_disable_bulk_delete(true);
        if !self.credentials.expose().is_empty() {
            builder = builder.with_service_account_key(self.credentials.expose());
        }
        if let Some(file) = &self.credentials_file {
            builder = builder.with_application_credentials(file);
        }
        // Google's own clients take it so, and then send no credentials.
        let emulator = variable("STORAGE_EMULATOR_HOST").map(|host| match host.contains("://") {
            true => host,
            false => format!("http://{host}"),
        });
        if self.anonymous || emulator.is_some() {
            builder = builder.with_skip_signature(true).with_bearer_token("");
        }
        if let Some(endpoint) = self.endpoint.as_ref().or(emulator.as_ref()) {
            builder = builder.with_base_url(endpoint.trim_end_matches('/'));
        }
        let client = builder
            .build()
            .map_err(|error| format!("cannot reach gs://{}: {error}", self.name))?;
        Ok(Cloud {
            client: Box::new(client),
            address: format!("gs://{}/", self.name),
            timeout,
        })
    }
}
