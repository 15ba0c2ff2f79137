//! From a receiver's settings to an S3 client with working credentials.

use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::{
    ProvideCredentials, SharedCredentialsProvider, SharedHttpClient, StalledStreamProtectionConfig,
};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_smithy_http_client::{Builder, Connector};
use freshet_config::{ConfigError, Settings};

use super::errors::causes;

#[derive(Clone)]
pub(crate) struct Bucket {
    pub name: String,
    region: String,
    role_arn: Option<String>,
    endpoint: Option<String>,
    force_path_style: bool,
}

impl Bucket {
    pub fn take(settings: &mut Settings) -> Result<Self, ConfigError> {
        let mut text =
            |key| Ok::<_, ConfigError>(settings.take::<String>(key)?.filter(|text| !text.is_empty()));
        let (name, region) = (text("s3_bucket")?, text("region")?);
        let (role_arn, endpoint) = (text("role_arn")?, text("endpoint")?);
        let force_path_style = settings.take("s3_force_path_style")?.unwrap_or_default();
        let required = |key, value: Option<String>| value.ok_or_else(|| settings.error(key, "is required"));
        let (name, region) = (required("s3_bucket", name)?, required("region", region)?);
        if name.contains('/') && !name.starts_with("arn:") {
            return Err(settings.error("s3_bucket", "takes the bucket's name alone; folders go in s3_prefix"));
        }
        if let Some(endpoint) = &endpoint {
            let url = url::Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            if url.is_none_or(|url| !url.username().is_empty() || url.password().is_some()) {
                return Err(settings
                    .error("endpoint", "must be a URL such as https://host:9000, without credentials"));
            }
        }
        Ok(Self { name, region, role_arn, endpoint, force_path_style })
    }

    /// Where requests go, for messages.
    pub(super) fn place(&self) -> String {
        self.endpoint.clone().unwrap_or_else(|| format!("S3 in {}", self.region))
    }

    pub(super) async fn connect(&self, timeout: Duration) -> Result<Client, String> {
        let shared = aws_config::defaults(BehaviorVersion::latest())
            .region(Region::new(self.region.clone()))
            .http_client(http_client())
            .timeout_config(
                TimeoutConfig::builder().connect_timeout(timeout).operation_attempt_timeout(timeout).build(),
            )
            .load()
            .await;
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

/// As the SDK's default client, but on the one crypto provider that Freshet links.
fn http_client() -> SharedHttpClient {
    Builder::new().build_with_connector_fn(|settings, runtime| {
        let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(runtime.and_then(|runtime| runtime.sleep_impl()));
        connector.tls_provider(Provider::Rustls(CryptoMode::Ring)).build()
    })
}
