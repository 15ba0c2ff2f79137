//! An HTTP client that keeps its connections. It follows no redirect and uses no proxy.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use freshet_config::InvalidValue;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Body;
use hyper::{Request, Response};
use hyper_rustls::builderstates::WantsProtocols1;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use crate::ClientTls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TCP_KEEPALIVE: Duration = Duration::from_secs(60);
/// Some servers close an idle connection after three seconds, and a request that meets the close is
/// left in doubt.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
/// All HTTP/2 requests share one connection, so one that has gone silent must be found out and
/// replaced.
const PING_AFTER_SILENCE: Duration = Duration::from_secs(30);

/// Sends whole requests, and reads whole answers. The caller sets the time limit, by dropping the
/// call.
#[derive(Clone)]
pub struct HttpClient(Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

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
    pub fn new(tls: &ClientTls, encrypted: bool) -> Result<Self, InvalidValue> {
        Self::pool(tls, encrypted).map(Self)
    }

    /// The connections alone, for a driver that makes its own requests.
    pub fn pool<B: Body<Data: Send> + Send>(
        tls: &ClientTls,
        encrypted: bool,
    ) -> Result<Client<HttpsConnector<HttpConnector>, B>, InvalidValue> {
        Ok(Client::builder(TokioExecutor::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(
                tls_layer(tls, encrypted)?
                    .enable_http1()
                    .wrap_connector(tcp()),
            ))
    }

    /// Like [`Self::new`], but it speaks only HTTP/2, in the clear too, as gRPC does.
    pub fn http2(tls: &ClientTls, encrypted: bool) -> Result<Self, InvalidValue> {
        let connector = tls_layer(tls, encrypted)?
            .enable_http2()
            .wrap_connector(tcp());
        let mut builder = Client::builder(TokioExecutor::new());
        builder
            .http2_only(true)
            .timer(TokioTimer::new())
            .http2_keep_alive_interval(PING_AFTER_SILENCE);
        Ok(Self(builder.build(connector)))
    }

    /// Makes one round trip, and reads up to `max_bytes` of the answer's body. Any status is an
    /// answer.
    ///
    /// Trailers join the headers.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        max_bytes: usize,
    ) -> Result<Response<Bytes>, SendError> {
        let response = self
            .0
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

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(TCP_KEEPALIVE));
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp
}

fn tls_layer(
    tls: &ClientTls,
    encrypted: bool,
) -> Result<HttpsConnectorBuilder<WantsProtocols1>, InvalidValue> {
    let builder = HttpsConnectorBuilder::new()
        .with_tls_config(tls.load(encrypted)?)
        .https_or_http();
    Ok(match tls.server_name()? {
        Some(name) => builder.with_server_name_resolver(FixedServerNameResolver::new(name)),
        None => builder,
    })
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
        HttpClient::new(&ClientTls::default(), false)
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
