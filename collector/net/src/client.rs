//! An HTTP client that keeps its connections. It follows no redirect.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use freshet_config::InvalidValue;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Body;
use hyper::header::PROXY_AUTHORIZATION;
use hyper::{Request, Response};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;

use crate::{ClientTls, Dialer, Route};

/// Some servers close an idle connection after three seconds, and a request that meets the close is
/// left in doubt.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
/// All HTTP/2 requests share one connection, so one that has gone silent must be found out and
/// replaced.
const PING_AFTER_SILENCE: Duration = Duration::from_secs(30);

/// Sends whole requests, and reads whole answers. The caller sets the time limit, by dropping the
/// call.
#[derive(Clone)]
pub struct HttpClient {
    client: Client<HttpsConnector<Dialer>, Full<Bytes>>,
    dialer: Dialer,
    template: Arc<Template>,
}

/// All that a client's connections have in common, apart from their route.
struct Template {
    tls: ClientConfig,
    server_name: Option<ServerName<'static>>,
    is_http2: bool,
}

impl Template {
    fn new(tls: &ClientTls, encrypted: bool, is_http2: bool) -> Result<Self, InvalidValue> {
        Ok(Self {
            tls: tls.load(encrypted)?,
            server_name: tls.server_name()?,
            is_http2,
        })
    }

    fn pool<B: Body<Data: Send> + Send>(
        &self,
        dialer: Dialer,
    ) -> Client<HttpsConnector<Dialer>, B> {
        let mut connector = HttpsConnectorBuilder::new()
            .with_tls_config(self.tls.clone())
            .https_or_http();
        if let Some(name) = self.server_name.clone() {
            connector = connector.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let mut builder = Client::builder(TokioExecutor::new());
        if self.is_http2 {
            builder
                .http2_only(true)
                .timer(TokioTimer::new())
                .http2_keep_alive_interval(PING_AFTER_SILENCE);
            builder.build(connector.enable_http2().wrap_connector(dialer))
        } else {
            builder
                .pool_idle_timeout(IDLE_TIMEOUT)
                .pool_timer(TokioTimer::new());
            builder.build(connector.enable_http1().wrap_connector(dialer))
        }
    }
}

/// Why a request got no whole answer. The text does not hold the URL.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// No connection was made, so nothing was sent.
    #[error("{0}")]
    Unsent(String),
    /// The server may have acted on the request.
    #[error("{0}")]
    Unanswered(String),
    /// The answer is over the limit, which is given. The server may have acted on the request.
    #[error("the answer is larger than {0} bytes")]
    TooLarge(usize),
}

impl HttpClient {
    /// Reads the certificates. `encrypted` says whether any request will be for an `https` URL.
    pub fn new(tls: &ClientTls, encrypted: bool, route: Route) -> Result<Self, InvalidValue> {
        Ok(Self::from_template(
            Template::new(tls, encrypted, false)?.into(),
            route,
        ))
    }

    /// The connections alone, for a driver that makes its own requests.
    pub fn pool<B: Body<Data: Send> + Send>(
        tls: &ClientTls,
        encrypted: bool,
        route: Route,
    ) -> Result<Client<HttpsConnector<Dialer>, B>, InvalidValue> {
        Ok(Template::new(tls, encrypted, false)?.pool(Dialer::new(route, false)))
    }

    /// Like [`Self::new`], but it speaks only HTTP/2, in the clear too, as gRPC does.
    pub fn http2(tls: &ClientTls, encrypted: bool, route: Route) -> Result<Self, InvalidValue> {
        Ok(Self::from_template(
            Template::new(tls, encrypted, true)?.into(),
            route,
        ))
    }

    /// A client like this one, with connections of its own by another `route`.
    pub(crate) fn by(&self, route: Route) -> Self {
        Self::from_template(self.template.clone(), route)
    }

    fn from_template(template: Arc<Template>, route: Route) -> Self {
        let dialer = Dialer::new(route, template.is_http2);
        Self {
            client: template.pool(dialer.clone()),
            dialer,
            template,
        }
    }

    /// Makes one round trip, and reads up to `max_bytes` of the answer's body. Any status is an
    /// answer.
    ///
    /// Trailers join the headers.
    pub async fn send(
        &self,
        mut request: Request<Bytes>,
        max_bytes: usize,
    ) -> Result<Response<Bytes>, SendError> {
        if let Some(credentials) = self.dialer.proxy_credentials(request.uri()) {
            request
                .headers_mut()
                .insert(PROXY_AUTHORIZATION, credentials);
        }
        let response = self
            .client
            .request(request.map(Full::new))
            .await
            .map_err(|error| {
                let kind = if error.is_connect() {
                    SendError::Unsent
                } else {
                    SendError::Unanswered
                };
                kind(with_causes(error.source().unwrap_or(&error)))
            })?;
        let (mut head, body) = response.into_parts();
        match Limited::new(body, max_bytes).collect().await {
            Ok(body) => {
                head.headers
                    .extend(body.trailers().cloned().unwrap_or_default());
                Ok(Response::from_parts(head, body.to_bytes()))
            }
            Err(error) if error.is::<LengthLimitError>() => Err(SendError::TooLarge(max_bytes)),
            Err(error) => Err(SendError::Unanswered(with_causes(&*error))),
        }
    }
}

fn with_causes(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    Vec::from_iter(causes.map(ToString::to_string)).join(": ")
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    async fn get(address: std::net::SocketAddr) -> Result<Response<Bytes>, SendError> {
        let request = Request::get(format!("http://{address}/"))
            .body(Bytes::new())
            .unwrap();
        HttpClient::new(&ClientTls::default(), false, Route::Direct)
            .unwrap()
            .send(request, 4)
            .await
    }

    async fn answered_with(answer: &'static str) -> Result<Response<Bytes>, SendError> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let serve = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            let mut request = Vec::new();
            while !request.ends_with(b"\r\n\r\n") {
                request.push(stream.read_u8().await.unwrap());
            }
            stream.write_all(answer.as_bytes()).await.unwrap();
        };
        tokio::join!(get(listener.local_addr().unwrap()), serve).0
    }

    #[tokio::test]
    async fn an_answer_is_read_up_to_the_limit() {
        let answer =
            answered_with("HTTP/1.1 503 No\r\nRetry-After: 7\r\nContent-Length: 4\r\n\r\nbusy")
                .await
                .unwrap();
        assert_eq!(
            (answer.status().as_u16(), &answer.body()[..]),
            (503, &b"busy"[..])
        );
        assert_eq!(answer.headers()["retry-after"], "7");
        let long = answered_with("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nlarge").await;
        assert_eq!(long.unwrap_err(), SendError::TooLarge(4));
    }

    #[tokio::test]
    async fn an_error_says_whether_anything_was_sent() {
        let deaf = TcpSocket::new_v4().unwrap();
        deaf.bind(([127, 0, 0, 1], 0).into()).unwrap();
        assert!(matches!(
            get(deaf.local_addr().unwrap()).await,
            Err(SendError::Unsent(_))
        ));
        for answer in ["", "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ncu"] {
            assert!(
                matches!(answered_with(answer).await, Err(SendError::Unanswered(_))),
                "{answer}"
            );
        }
    }
}
