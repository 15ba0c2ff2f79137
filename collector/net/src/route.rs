//! How a client reaches its server: directly, through a proxy, or by a Unix socket.

use std::error::Error;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use freshet_config::InvalidValue;
use hyper::Uri;
use hyper::header::HeaderValue;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tower_service::Service;

use crate::Stream;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TCP_KEEPALIVE: Duration = Duration::from_secs(60);

type AnyError = Box<dyn Error + Send + Sync>;

/// Where a client's connections go.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Route {
    /// To the host of each request's URL.
    #[default]
    Direct,
    /// The same, but through a proxy if that is meant for the host.
    Proxied(Proxy),
    /// To this address, whatever the URL says.
    Address(SocketAddr),
    /// To this socket. A path that begins with a zero byte is an abstract name.
    Unix(PathBuf),
}

/// An HTTP proxy, and the hosts that it is for.
#[derive(Clone)]
pub struct Proxy {
    matcher: Arc<Matcher>,
    /// It was not named for this client, so this machine's own addresses are reached directly.
    is_from_environment: bool,
    spares_plain_http: bool,
}

impl Proxy {
    /// What `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY` say.
    pub fn from_environment() -> Self {
        Self {
            matcher: Arc::new(Matcher::from_env()),
            is_from_environment: true,
            spares_plain_http: false,
        }
    }

    /// The one at `url`, for all but the hosts in `no_proxy`, which are separated by commas.
    pub fn at(url: &str, no_proxy: &str) -> Result<Self, InvalidValue> {
        let matcher = Matcher::builder().all(url).no(no_proxy).build();
        let is_sound =
            url.starts_with("http://") && url.parse::<Uri>().is_ok_and(|url| url.host().is_some());
        if !is_sound {
            return Err(
                "expected a URL such as http://proxy:3128, which also carries HTTPS".into(),
            );
        }
        Ok(Self {
            matcher: Arc::new(matcher),
            is_from_environment: false,
            spares_plain_http: false,
        })
    }

    /// The same, for encrypted requests alone. A cloud's credentials come over plain HTTP, from an
    /// address that only this machine can reach.
    #[must_use]
    pub fn for_https(self) -> Self {
        Self {
            spares_plain_http: true,
            ..self
        }
    }

    fn intercept(&self, url: &Uri) -> Option<Intercept> {
        let host = bare_host(url);
        let is_local = host == "localhost"
            || host
                .parse()
                .is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified());
        let is_spared = (self.is_from_environment && is_local)
            || (self.spares_plain_http && !is_encrypted(url));
        self.matcher.intercept(url).filter(|_| !is_spared)
    }
}

/// Without the brackets of an IPv6 address.
pub(crate) fn bare_host(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub(crate) fn is_encrypted(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

impl Route {
    /// Whether a request for `url` goes straight to one of its host's addresses.
    pub fn is_direct_for(&self, url: &Uri) -> bool {
        match self {
            Self::Direct => true,
            Self::Proxied(proxy) => proxy.intercept(url).is_none(),
            Self::Address(_) | Self::Unix(_) => false,
        }
    }

    fn intercept(&self, url: &Uri) -> Option<Intercept> {
        match self {
            Self::Proxied(proxy) => proxy.intercept(url),
            _ => None,
        }
    }
}

/// Makes connections by a [`Route`].
#[derive(Clone)]
pub struct Dialer {
    route: Route,
    /// A proxy reads only HTTP/1, so anything else goes through a tunnel, as TLS does.
    is_http2: bool,
}

impl Dialer {
    pub(crate) fn new(route: Route, is_http2: bool) -> Self {
        Self { route, is_http2 }
    }

    fn tunnels(&self, url: &Uri) -> bool {
        self.is_http2 || is_encrypted(url)
    }

    /// The `Proxy-Authorization` of a request that the proxy itself will read.
    pub(crate) fn proxy_credentials(&self, url: &Uri) -> Option<HeaderValue> {
        let proxy = self.route.intercept(url).filter(|_| !self.tunnels(url))?;
        proxy.basic_auth().cloned()
    }

    async fn dial(self, url: Uri) -> Result<Dialed, AnyError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let mut is_proxy = false;
        let stream = match (&self.route, self.route.intercept(&url)) {
            (Route::Unix(path), _) => {
                let stream = TokioIo::new(Box::new(UnixStream::connect(path).await?) as _);
                return Ok(Dialed { stream, is_proxy });
            }
            (Route::Address(address), _) => tcp.call(format!("http://{address}").parse()?).await?,
            (_, None) => tcp.call(url).await?,
            (_, Some(proxy)) if proxy.uri().scheme_str() != Some("http") => {
                return Err("the proxy's own URL must begin with http://".into());
            }
            (_, Some(proxy)) if self.tunnels(&url) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                tunnel.call(url).await?
            }
            (_, Some(proxy)) => {
                is_proxy = true;
                tcp.call(proxy.uri().clone())
                    .await
                    .map_err(|error| format!("the proxy: {error}"))?
            }
        };
        let stream = TokioIo::new(Box::new(stream.into_inner()) as _);
        Ok(Dialed { stream, is_proxy })
    }
}

impl Service<Uri> for Dialer {
    type Response = Dialed;
    type Error = AnyError;
    type Future = Pin<Box<dyn Future<Output = Result<Dialed, AnyError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), AnyError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        Box::pin(self.clone().dial(url))
    }
}

/// A connection that a [`Dialer`] has made.
pub struct Dialed {
    stream: TokioIo<Box<dyn Stream>>,
    /// Requests on it name their whole URL.
    is_proxy: bool,
}

impl Connection for Dialed {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_proxy)
    }
}

impl Read for Dialed {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(task, buffer)
    }
}

impl Write for Dialed {
    fn poll_write(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(task, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(task, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
