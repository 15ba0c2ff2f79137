//! From a component's settings to an S3 client with working credentials.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::{
    Credentials, ProvideCredentials, RequestChecksumCalculation, SharedCredentialsProvider,
    StalledStreamProtectionConfig,
};
use freshet_config::{ConfigError, Settings};
use freshet_runtime::StartError;
use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::Mutex;

use super::errors::{Correction, causes};
use super::transport::{RequesterPays, ShiftedClock, http_client};
use crate::store::StoreError;

pub(crate) const DEFAULT_REGION: &str = "us-east-1";

#[derive(Clone)]
pub(crate) struct Bucket {
    pub name: String,
    region: String,
    pub role_arn: Option<String>,
    /// Used in place of the default chain.
    pub keys: Option<Credentials>,
    pub endpoint: Option<String>,
    force_path_style: bool,
    /// Requests are not signed, as a public bucket allows.
    pub anonymous: bool,
    requester_pays: bool,
}

/// What S3's answers have taught a connection.
#[derive(Clone)]
struct Lessons {
    region: String,
    clock_shift: SignedDuration,
}

impl Bucket {
    /// `section` is what precedes each key: nothing, or a map's name and a dot.
    pub fn take(
        settings: &mut Settings,
        section: &str,
        default_region: Option<&str>,
    ) -> Result<Self, ConfigError> {
        let path = |key: &str| format!("{section}{key}");
        let mut text = |key| {
            Ok::<_, ConfigError>(
                settings
                    .take::<String>(&path(key))?
                    .filter(|text| !text.is_empty()),
            )
        };
        let name = text("s3_bucket")?;
        let region = text("region")?.or(default_region.map(str::to_owned));
        let role_arn = text("role_arn")?;
        let endpoint = text("endpoint")?;
        let force_path_style = settings
            .take(&path("s3_force_path_style"))?
            .unwrap_or_default();
        let anonymous = settings.take(&path("anonymous"))?.unwrap_or_default();
        let requester_pays = settings.take(&path("requester_pays"))?.unwrap_or_default();
        let error = |key, message: &str| settings.error(&path(key), message);
        let required = |key, value: Option<String>| value.ok_or_else(|| error(key, "is required"));
        let name = required("s3_bucket", name)?;
        let region = required("region", region)?;
        if name.contains('/') && !name.starts_with("arn:") {
            return Err(error(
                "s3_bucket",
                "takes the bucket's name alone; folders go in s3_prefix",
            ));
        }
        if let Some(endpoint) = &endpoint {
            let url = url::Url::parse(endpoint)
                .ok()
                .filter(|url| matches!(url.scheme(), "http" | "https"));
            if url.is_none_or(|url| !url.username().is_empty() || url.password().is_some()) {
                return Err(error(
                    "endpoint",
                    "must be a URL such as https://host:9000, without credentials",
                ));
            }
        }
        if anonymous && (role_arn.is_some() || requester_pays) {
            return Err(error(
                "anonymous",
                "cannot be used with role_arn or requester_pays, which need credentials",
            ));
        }
        Ok(Self {
            name,
            region,
            role_arn,
            keys: None,
            endpoint,
            force_path_style,
            anonymous,
            requester_pays,
        })
    }

    /// Where requests go, for messages.
    pub fn place(&self) -> String {
        self.endpoint
            .clone()
            .unwrap_or_else(|| format!("S3 in {}", self.region))
    }

    /// The configuration and the credentials for another of AWS's services.
    pub async fn sign_in(&self) -> Result<(SdkConfig, SharedCredentialsProvider), StartError> {
        let shared = self.shared_config(None, SignedDuration::ZERO).await?;
        let credentials = self.credentials(&shared).await?;
        Ok((shared, credentials))
    }

    async fn shared_config(
        &self,
        timeout: Option<Duration>,
        clock_shift: SignedDuration,
    ) -> Result<SdkConfig, StartError> {
        let mut timeouts = TimeoutConfig::builder();
        timeouts
            .set_connect_timeout(timeout)
            .set_operation_attempt_timeout(timeout);
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .region(Region::new(self.region.clone()))
            .http_client(http_client()?)
            .time_source(ShiftedClock(clock_shift))
            .timeout_config(timeouts.build());
        if self.anonymous {
            loader = loader.no_credentials();
        } else if let Some(keys) = &self.keys {
            loader = loader.credentials_provider(keys.clone());
        }
        Ok(loader.load().await)
    }

    async fn client(
        &self,
        timeout: Option<Duration>,
        lessons: &Lessons,
    ) -> Result<Client, StartError> {
        let shared = self.shared_config(timeout, lessons.clock_shift).await?;
        let mut config = aws_sdk_s3::config::Builder::from(&shared)
            .region(Region::new(lessons.region.clone()))
            .force_path_style(self.force_path_style)
            .retry_config(RetryConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
        config = if self.anonymous {
            config.allow_no_auth()
        } else {
            config.credentials_provider(self.credentials(&shared).await?)
        };
        if self.requester_pays {
            config = config.interceptor(RequesterPays);
        }
        if let Some(endpoint) = &self.endpoint {
            config = config.endpoint_url(endpoint);
        }
        // Several other stores refuse the checksum that the SDK adds. The signature covers the body
        // all the same.
        let is_other_store = self.endpoint.is_some() || names_endpoint(&shared);
        if is_other_store && std::env::var_os("AWS_REQUEST_CHECKSUM_CALCULATION").is_none() {
            config = config.request_checksum_calculation(RequestChecksumCalculation::WhenRequired);
        }
        Ok(Client::from_conf(config.build()))
    }

    async fn credentials(
        &self,
        shared: &SdkConfig,
    ) -> Result<SharedCredentialsProvider, StartError> {
        let credentials = match &self.role_arn {
            Some(role) => {
                let role = AssumeRoleProvider::builder(role)
                    .session_name("freshet")
                    .configure(shared);
                SharedCredentialsProvider::new(role.build().await)
            }
            None => shared
                .credentials_provider()
                .ok_or("no AWS credentials are configured")?,
        };
        // Without this, missing credentials would look like a network fault and be retried.
        credentials
            .provide_credentials()
            .await
            .map_err(|error| match &self.role_arn {
                Some(role) => format!("cannot assume the role {role}: {}", causes(&error)),
                None => format!(
                    "no usable AWS credentials; set AWS_ACCESS_KEY_ID or AWS_PROFILE, or for a \
                     public bucket --anonymous (anonymous: true): {}",
                    causes(&error)
                ),
            })?;
        Ok(credentials)
    }
}

fn names_endpoint(shared: &SdkConfig) -> bool {
    shared.endpoint_url().is_some() || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some()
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
    pub fn load() -> BoxFuture<'static, Result<Self, StartError>> {
        // Boxed, so that the caller's crate does not compile the SDK's loader again.
        Box::pin(Self::read())
    }

    async fn read() -> Result<Self, StartError> {
        let regions = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
            .or_else(ProfileFileRegionProvider::new());
        let loader = aws_config::defaults(BehaviorVersion::latest()).http_client(http_client()?);
        let shared = loader.region(regions).no_credentials().load().await;
        let region = shared
            .region()
            .map_or(DEFAULT_REGION, Region::as_ref)
            .to_owned();
        Ok(Self {
            region,
            has_endpoint: names_endpoint(&shared),
        })
    }
}

/// A client that is replaced when S3 says what is wrong with it.
pub(crate) struct Connection {
    pub bucket: Bucket,
    client: RwLock<Arc<Client>>,
    /// Held while the client is replaced, so that many refused requests make one new client.
    lessons: Mutex<Lessons>,
    timeout: Option<Duration>,
}

impl Connection {
    /// Without a `timeout`, the caller bounds each request.
    pub async fn open(bucket: &Bucket, timeout: Option<Duration>) -> Result<Self, StartError> {
        let lessons = Lessons {
            region: bucket.region.clone(),
            clock_shift: SignedDuration::ZERO,
        };
        let client = RwLock::new(Arc::new(bucket.client(timeout, &lessons).await?));
        Ok(Self {
            bucket: bucket.clone(),
            client,
            lessons: Mutex::new(lessons),
            timeout,
        })
    }

    pub fn client(&self) -> Arc<Client> {
        self.client
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// Replaces the client that was `refused`, unless another request has. Returns what S3 `said`,
    /// as an outage if another try may help.
    pub async fn correct(
        &self,
        refused: &Arc<Client>,
        said: String,
        correction: Correction,
    ) -> StoreError {
        let mut lessons = self.lessons.lock().await;
        if !Arc::ptr_eq(refused, &self.client()) {
            return StoreError::Unreachable(said);
        }
        let mut learned = lessons.clone();
        match correction {
            // Credentials from a file state no expiry, so the SDK would never read them again.
            Correction::Credentials => {}
            Correction::Region(region) if region == learned.region => {
                return StoreError::Refused(said);
            }
            Correction::Region(region) => {
                tracing::info!(
                    "the bucket {} is in {region}, so requests go there",
                    self.bucket.name
                );
                learned.region = region;
            }
            Correction::Clock(time) => {
                learned.clock_shift = Timestamp::now().duration_until(time);
                let seconds = learned.clock_shift.as_secs().abs();
                tracing::warn!(
                    "this machine's clock is {seconds} s away from S3's, so requests are signed \
                     with S3's time"
                );
            }
        }
        match self.bucket.client(self.timeout, &learned).await {
            Ok(client) => {
                *self.client.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(client);
                *lessons = learned;
            }
            Err(cause) => tracing::warn!("cannot renew the credentials: {cause}"),
        }
        StoreError::Unreachable(said)
    }
}
