//! From a component's settings to an S3 client with working credentials.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::{
    Credentials, ProvideCredentials, SharedCredentialsProvider, SharedHttpClient,
    StalledStreamProtectionConfig,
};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_smithy_http_client::{Builder, Connector};
use freshet_config::{ConfigError, Settings};

use super::errors::causes;
use crate::contrib::DEFAULT_REGION;

#[derive(Clone)]
pub(crate) struct Bucket {
    pub name: String,
    region: String,
    pub role_arn: Option<String>,
    /// Used in place of the default chain.
    pub keys: Option<Credentials>,
    pub endpoint: Option<String>,
    force_path_style: bool,
}

impl Bucket {
    /// `section` is what precedes each key: nothing, or a map's name and a dot.
    pub fn take(
        settings: &mut Settings,
        section: &str,
        default_region: Option<&str>,
    ) -> Result<Self, ConfigError> {
        let path = |key: &str| format!("{section}{key}");
        let mut text =
            |key| Ok::<_, ConfigError>(settings.take::<String>(&path(key))?.filter(|text| !text.is_empty()));
        let (name, region) = (text("s3_bucket")?, text("region")?.or(default_region.map(str::to_owned)));
        let (role_arn, endpoint) = (text("role_arn")?, text("endpoint")?);
        let force_path_style = settings.take(&path("s3_force_path_style"))?.unwrap_or_default();
        let error = |key, message: &str| settings.error(&path(key), message);
        let required = |key, value: Option<String>| value.ok_or_else(|| error(key, "is required"));
        let (name, region) = (required("s3_bucket", name)?, required("region", region)?);
        if name.contains('/') && !name.starts_with("arn:") {
            return Err(error("s3_bucket", "takes the bucket's name alone; folders go in s3_prefix"));
        }
        if let Some(endpoint) = &endpoint {
            let url = url::Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            if url.is_none_or(|url| !url.username().is_empty() || url.password().is_some()) {
                return Err(error(
                    "endpoint",
                    "must be a URL such as https://host:9000, without credentials",
                ));
            }
        }
        Ok(Self { name, region, role_arn, keys: None, endpoint, force_path_style })
    }

    /// Where requests go, for messages.
    pub fn place(&self) -> String {
        self.endpoint.clone().unwrap_or_else(|| format!("S3 in {}", self.region))
    }

    async fn client(&self, timeout: Option<Duration>) -> Result<Client, String> {
        let mut timeouts = TimeoutConfig::builder();
        timeouts.set_connect_timeout(timeout).set_operation_attempt_timeout(timeout);
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .region(Region::new(self.region.clone()))
            .http_client(http_client())
            .timeout_config(timeouts.build());
        if let Some(keys) = &self.keys {
            loader = loader.credentials_provider(keys.clone());
        }
        let shared = loader.load().await;
        let credentials = match &self.role_arn {
            Some(role) => {
                let role = AssumeRoleProvider::builder(role).session_name("freshet").configure(&shared);
                SharedCredentialsProvider::new(role.build().await)
            }
            None => shared.credentials_provider().ok_or("no AWS credentials are configured")?,
        };
        // Without this, missing credentials would look like a network fault and be retried.
        credentials.provide_credentials().await.map_err(|error| match &self.role_arn {
            Some(role) => format!("cannot assume the role {role}: {}", causes(&error)),
            None => {
                format!("no usable AWS credentials; set AWS_ACCESS_KEY_ID or AWS_PROFILE: {}", causes(&error))
            }
        })?;

        let mut config = aws_sdk_s3::config::Builder::from(&shared)
            .credentials_provider(credentials)
            .force_path_style(self.force_path_style)
            .retry_config(RetryConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
        if let Some(endpoint) = &self.endpoint {
            config = config.endpoint_url(endpoint);
        }
        Ok(Client::from_conf(config.build()))
    }
}

/// What the AWS variables and the profile say about where S3 is.
#[non_exhaustive]
pub struct AwsEnvironment {
    /// `us-east-1` if they name none.
    pub region: String,
    /// They name an endpoint other than AWS's own.
    pub has_endpoint: bool,
}

impl AwsEnvironment {
    /// Reads variables and files, and asks no server.
    pub async fn load() -> Self {
        let regions = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
            .or_else(ProfileFileRegionProvider::new());
        let loader = aws_config::defaults(BehaviorVersion::latest()).http_client(http_client());
        let shared = loader.region(regions).no_credentials().load().await;
        Self {
            region: shared.region().map_or(DEFAULT_REGION, Region::as_ref).to_owned(),
            has_endpoint: shared.endpoint_url().is_some()
                || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some(),
        }
    }
}

/// A client whose credentials can be loaded again.
pub(crate) struct Connection {
    pub bucket: Bucket,
    client: RwLock<Arc<Client>>,
    timeout: Option<Duration>,
}

impl Connection {
    /// Without a `timeout`, the caller bounds each request.
    pub async fn open(bucket: &Bucket, timeout: Option<Duration>) -> Result<Self, String> {
        let client = RwLock::new(Arc::new(bucket.client(timeout).await?));
        Ok(Self { bucket: bucket.clone(), client, timeout })
    }

    pub fn client(&self) -> Arc<Client> {
        self.client.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Replaces `expired`, unless another request has. Credentials from a file state no expiry, so the SDK would never
    /// read them again.
    pub async fn renew(&self, expired: &Arc<Client>) {
        if !Arc::ptr_eq(expired, &self.client()) {
            return;
        }
        match self.bucket.client(self.timeout).await {
            Ok(client) => *self.client.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(client),
            Err(cause) => tracing::warn!("cannot renew the credentials: {cause}"),
        }
    }
}

/// As the SDK's default client, but on the one crypto provider that Freshet links.
fn http_client() -> SharedHttpClient {
    Builder::new().build_with_connector_fn(|settings, runtime| {
        let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(runtime.and_then(|runtime| runtime.sleep_impl()));
        connector.tls_provider(Provider::Rustls(CryptoMode::Ring)).build()
    })
}
