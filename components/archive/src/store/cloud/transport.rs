//! What `object_store`'s requests travel through: Freshet's own HTTP client, with its one crypto
//! provider.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use freshet_net::{ClientTls, Dialer, Proxy, Route};
use freshet_runtime::StartError;
use http::HeaderValue;
use http::header::ACCEPT_ENCODING;
use http_body_util::BodyExt;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
    HttpResponse, HttpResponseBody, HttpService,
};

#[derive(Clone)]
pub(super) struct Transport {
    client: Client<HttpsConnector<Dialer>, HttpRequestBody>,
    timeout: Duration,
}

impl Transport {
    pub fn new(timeout: Duration) -> Result<Self, StartError> {
        let route = Route::Proxied(Proxy::from_environment().for_https());
        let client = freshet_net::HttpClient::pool(&ClientTls::default(), true, route)
            .map_err(|why| why.0)?;
        Ok(Self { client, timeout })
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // Otherwise Google expands an object that is stored with gzip. Only an object's URL has no
        // query and no part of a token's.
        if request.uri().query().is_none()
            && !request.uri().path().contains("/computeMetadata/")
            && request.body().is_empty()
        {
            request
                .headers_mut()
                .insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let answer = tokio::time::timeout(self.timeout, self.client.request(request)).await;
        let answer = answer.map_err(|elapsed| HttpError::new(HttpErrorKind::Timeout, elapsed))?;
        let response = answer.map_err(|error| {
            let kind = if error.is_connect() {
                HttpErrorKind::Connect
            } else {
                HttpErrorKind::Request
            };
            HttpError::new_boxed(kind, crate::store::s3::errors::causes(&error).into())
        })?;
        let interrupted = |error| HttpError::new(HttpErrorKind::Interrupted, error);
        Ok(response.map(|body| HttpResponseBody::new(body.map_err(interrupted))))
    }
}
