//! Getting a target's text over HTTP.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use freshet_config::{GoDuration, InvalidValue, Secret};
use freshet_net::{ClientTls, HttpClient, Proxy, Route, SendError, USER_AGENT};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Request, Response};
use serde::Deserialize;
use url::Url;

use super::config::{JobConfig, Protocol};
use super::scraping::Failure;
use super::target::Target;

const MAX_REDIRECTS: usize = 10;
const CERTIFICATE_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct BasicAuth {
    username: Secret,
    username_file: String,
    password: Secret,
    password_file: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Authorization {
    r#type: Option<String>,
    credentials: Secret,
    credentials_file: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct HeaderConfig {
    values: Vec<Secret>,
    secrets: Vec<Secret>,
    files: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TlsConfig {
    ca: Secret,
    ca_file: String,
    cert: Secret,
    cert_file: String,
    key: Secret,
    key_file: String,
    server_name: Option<String>,
    insecure_skip_verify: bool,
    min_version: String,
    max_version: String,
}

impl TlsConfig {
    pub fn client_tls(&self) -> ClientTls {
        let mut tls = ClientTls::default();
        tls.ca_pem.clone_from(&self.ca);
        tls.ca_file.clone_from(&self.ca_file);
        tls.cert_pem.clone_from(&self.cert);
        tls.cert_file.clone_from(&self.cert_file);
        tls.key_pem.clone_from(&self.key);
        tls.key_file.clone_from(&self.key_file);
        tls.server_name_override.clone_from(&self.server_name);
        tls.insecure_skip_verify = self.insecure_skip_verify;
        tls.min_version = self.min_version.replace("TLS1", "1.");
        tls.max_version = self.max_version.replace("TLS1", "1.");
        tls.reload_interval = GoDuration(CERTIFICATE_INTERVAL);
        tls
    }
}

pub(super) fn route(job: &JobConfig) -> Result<Route, InvalidValue> {
    Ok(match job.proxy_url.expose() {
        "" if job.proxy_from_environment => Route::Proxied(Proxy::from_environment()),
        "" => Route::Direct,
        url => Route::Proxied(Proxy::at(url, &job.no_proxy)?),
    })
}

/// What a target has answered.
pub(super) struct Answer {
    pub body: Bytes,
    pub is_gzip: bool,
    pub is_open_metrics: bool,
}

pub(super) async fn fetch(
    client: &HttpClient,
    job: &JobConfig,
    target: &Target,
) -> Result<Answer, Failure> {
    let bad_url = |_| Failure::Connection("the URL cannot be used".to_owned());
    let first = Url::parse(&target.url).map_err(bad_url)?;
    let credentials = credentials(job).await.map_err(Failure::Credentials)?;
    let mut url = first.clone();
    for _ in 0..=MAX_REDIRECTS {
        let mut request = Request::get(url.as_str())
            .header(header::ACCEPT, accept(&job.scrape_protocols))
            .header(
                header::ACCEPT_ENCODING,
                if job.enable_compression == Some(false) {
                    "identity"
                } else {
                    "gzip"
                },
            )
            .header(header::USER_AGENT, USER_AGENT)
            .header(
                "x-prometheus-scrape-timeout-seconds",
                target.timeout.as_secs_f64().to_string(),
            )
            .body(Bytes::new())
            .map_err(|error| Failure::Connection(error.to_string()))?;
        // A target must not be able to send its credentials elsewhere.
        if url.origin() == first.origin() {
            request.headers_mut().extend(credentials.clone());
        }
        let response =
            client
                .send(request, job.body_limit())
                .await
                .map_err(|error| match error {
                    SendError::TooLarge(_) => Failure::Limit("body_size_limit"),
                    other => Failure::Connection(other.to_string()),
                })?;
        let location = text_of(&response, header::LOCATION);
        if response.status().is_success() {
            return Ok(answer(response, job));
        } else if !response.status().is_redirection()
            || location.is_empty()
            || job.follow_redirects == Some(false)
        {
            return Err(Failure::Status(response.status()));
        }
        url = url.join(location).map_err(bad_url)?;
    }
    Err(Failure::Connection("it redirects too often".to_owned()))
}

fn text_of(response: &Response<Bytes>, name: HeaderName) -> &str {
    response
        .headers()
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

fn answer(response: Response<Bytes>, job: &JobConfig) -> Answer {
    let content_type = text_of(&response, header::CONTENT_TYPE);
    let falls_back = !content_type.starts_with("text/plain")
        && matches!(job.fallback_scrape_protocol, Some(Protocol::OpenMetrics));
    Answer {
        is_open_metrics: content_type.starts_with("application/openmetrics-text") || falls_back,
        is_gzip: text_of(&response, header::CONTENT_ENCODING) == "gzip",
        body: response.into_body(),
    }
}

fn accept(protocols: &[Protocol]) -> &'static str {
    match protocols
        .iter()
        .find(|protocol| !matches!(protocol, Protocol::PrometheusProto))
    {
        Some(Protocol::Text) => {
            "text/plain;version=1.0.0;escaping=allow-utf-8;q=0.5,text/plain;version=0.0.4;q=0.4,*/*;q=0.3"
        }
        _ => {
            "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.7,application/openmetrics-text;version=0.0.1;q=0.6,\
             text/plain;version=1.0.0;escaping=allow-utf-8;q=0.5,text/plain;version=0.0.4;q=0.4,*/*;q=0.3"
        }
    }
}

/// A file is read for each scrape, since tokens are replaced.
async fn secret(given: &Secret, file: &str) -> Result<String, InvalidValue> {
    if file.is_empty() {
        return Ok(given.expose().to_owned());
    }
    let text = tokio::fs::read_to_string(file)
        .await
        .map_err(|error| format!("{file}: {error}"))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

pub(super) async fn credentials(job: &JobConfig) -> Result<HeaderMap, InvalidValue> {
    let mut all = Vec::new();
    if let Some(basic) = &job.basic_auth {
        let user = secret(&basic.username, &basic.username_file).await?;
        let password = secret(&basic.password, &basic.password_file).await?;
        all.push((
            "authorization",
            format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))),
        ));
    }
    if let Some(given) = &job.authorization {
        let credentials = secret(&given.credentials, &given.credentials_file).await?;
        all.push((
            "authorization",
            format!(
                "{} {credentials}",
                given.r#type.as_deref().unwrap_or("Bearer")
            ),
        ));
    }
    let token = secret(&job.bearer_token, &job.bearer_token_file).await?;
    all.extend((!token.is_empty()).then(|| ("authorization", format!("Bearer {token}"))));
    for (
        name,
        HeaderConfig {
            values,
            secrets,
            files,
        },
    ) in &job.http_headers
    {
        all.extend(
            values
                .iter()
                .chain(secrets)
                .map(|value| (name.as_str(), value.expose().to_owned())),
        );
        for file in files {
            all.push((name, secret(&Secret::default(), file).await?));
        }
    }
    let mut headers = HeaderMap::new();
    for (name, value) in all {
        let name =
            HeaderName::try_from(name).map_err(|_| "one of http_headers has no header's name")?;
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| format!("{name}: a header cannot hold a line break"))?;
        value.set_sensitive(true);
        headers.append(name, value);
    }
    Ok(headers)
}
