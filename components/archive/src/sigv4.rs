//! The `sigv4auth` extension, which signs an exporter's requests for a service of AWS.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region};
use aws_sdk_s3::config::{Credentials, ProvideCredentials, SharedCredentialsProvider};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use bytes::Bytes;
use freshet_config::{ConfigError, InvalidValue, Settings};
use freshet_runtime::{Authenticator, ExportError, Extension, ExtensionFactory, Side, StartError};
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use serde::Deserialize;
use tokio::sync::{Mutex, OnceCell};

use crate::store::s3::errors::causes;
use crate::store::s3::http_client;

/// The `sigv4auth` extension.
pub const SIGV4_AUTH: ExtensionFactory = ExtensionFactory::new("sigv4auth", &[], build)
    .aliases(&["sigv4_auth"])
    .example("region: us-east-1");

/// Credentials are asked for again so long before they expire, or after so long if they never say.
const RENEWAL: Duration = Duration::from_mins(5);
/// How a host's name begins or what it holds, and the service that this shows.
const SERVICES: [(&str, &str); 5] = [
    ("aps-workspaces", "aps"),
    (".es.", "es"),
    (".aoss.", "aoss"),
    ("xray.", "xray"),
    ("logs.", "logs"),
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    region: String,
    service: String,
    assume_role: Role,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Role {
    arn: String,
    session_name: Option<String>,
    sts_region: Option<String>,
    external_id: Option<String>,
}

struct Signer {
    config: Config,
    /// The source of credentials, and the region of the environment.
    provider: OnceCell<(SharedCredentialsProvider, Option<Region>)>,
    /// With the time until which they are used.
    current: Mutex<Option<(Credentials, SystemTime)>>,
}

struct SigV4(Arc<Signer>);

fn build(mut settings: Settings) -> Result<Box<dyn Extension>, ConfigError> {
    settings.refuse(
        "assume_role.web_identity_token_file",
        "set AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN",
    )?;
    Ok(Box::new(SigV4(Arc::new(Signer {
        config: settings.parse()?,
        provider: OnceCell::new(),
        current: Mutex::default(),
    }))))
}

#[async_trait]
impl Extension for SigV4 {
    async fn start(&self) -> Result<(), StartError> {
        Ok(())
    }

    fn authenticator(&self, side: Side) -> Option<Arc<dyn Authenticator>> {
        (side == Side::Client).then(|| self.0.clone() as _)
    }
}

impl Signer {
    async fn load_provider(
        &self,
    ) -> Result<(SharedCredentialsProvider, Option<Region>), StartError> {
        let Config {
            region,
            assume_role: role,
            ..
        } = &self.config;
        let mut loader =
            aws_config::defaults(BehaviorVersion::latest()).http_client(http_client()?);
        if let Some(region) = role
            .sts_region
            .as_ref()
            .or(Some(region))
            .filter(|region| !region.is_empty())
        {
            loader = loader.region(Region::new(region.clone()));
        }
        let shared = loader.load().await;
        let mut provider = shared
            .credentials_provider()
            .ok_or("no AWS credentials are configured")?;
        if !role.arn.is_empty() {
            let mut builder = AssumeRoleProvider::builder(&role.arn)
                .session_name(role.session_name.as_deref().unwrap_or("freshet"))
                .configure(&shared);
            if let Some(id) = &role.external_id {
                builder = builder.external_id(id);
            }
            provider = SharedCredentialsProvider::new(builder.build().await);
        }
        Ok((provider, shared.region().cloned()))
    }

    async fn credentials(
        &self,
        provider: &SharedCredentialsProvider,
    ) -> Result<Credentials, ExportError> {
        let mut current = self.current.lock().await;
        let now = SystemTime::now();
        if let Some((credentials, _)) = current.as_ref().filter(|(_, until)| now < *until) {
            return Ok(credentials.clone());
        }
        let unavailable = |error| {
            ExportError::Unavailable(format!(
                "sigv4auth has no usable AWS credentials: {}",
                causes(&error)
            ))
        };
        let credentials = provider.provide_credentials().await.map_err(unavailable)?;
        let until = credentials
            .expiry()
            .map_or(now + RENEWAL, |expiry| expiry - RENEWAL);
        *current = Some((credentials.clone(), until));
        Ok(credentials)
    }

    async fn sign(&self, request: &mut Request<Bytes>) -> Result<(), ExportError> {
        let (provider, own_region) = self
            .provider
            .get_or_try_init(|| self.load_provider())
            .await
            .map_err(ExportError::fatal)?;
        let identity = self.credentials(provider).await?.into();
        let host = request.uri().host().unwrap_or_default();
        // As in aps-workspaces.us-east-1.amazonaws.com.
        let is_region = |label: &&str| {
            label.split('-').count() >= 3 && label.ends_with(|last: char| last.is_ascii_digit())
        };
        let region = Some(self.config.region.as_str()).filter(|region| !region.is_empty());
        let region = region
            .or(host.rsplit('.').find(is_region))
            .or(own_region.as_ref().map(Region::as_ref));
        let service = Some(self.config.service.as_str()).filter(|service| !service.is_empty());
        let service = service.or(SERVICES
            .into_iter()
            .find(|(sign, _)| host.contains(sign))
            .map(|(_, service)| service));
        let (region, service) = region.zip(service).ok_or(ExportError::fatal(
            "sigv4auth cannot tell the region and the service from the endpoint; set both",
        ))?;

        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(region)
            .name(service)
            .time(SystemTime::now())
            .settings(SigningSettings::default());
        let parameters = parameters.build().map_err(ExportError::fatal)?.into();
        let headers = request
            .headers()
            .iter()
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let signable = SignableRequest::new(
            request.method().as_str(),
            request.uri().to_string(),
            headers,
            SignableBody::Bytes(request.body()),
        );
        let signed = signable
            .and_then(|signable| sign(signable, &parameters))
            .map_err(ExportError::fatal)?;
        for (name, value) in signed.output().headers() {
            let mut value = HeaderValue::try_from(value).map_err(ExportError::fatal)?;
            value.set_sensitive(true);
            request.headers_mut().insert(
                HeaderName::try_from(name).map_err(ExportError::fatal)?,
                value,
            );
        }
        Ok(())
    }
}

impl Authenticator for Signer {
    fn admits(&self, _: &HeaderMap) -> bool {
        false
    }

    fn challenge(&self) -> &'static str {
        "AWS4-HMAC-SHA256"
    }

    fn header(&self) -> Result<(HeaderName, HeaderValue), InvalidValue> {
        Err("sigv4auth signs whole HTTP requests, which this exporter cannot have it do".into())
    }

    fn authorize<'a>(
        &'a self,
        request: &'a mut Request<Bytes>,
    ) -> BoxFuture<'a, Result<(), ExportError>> {
        Box::pin(self.sign(request))
    }
}
