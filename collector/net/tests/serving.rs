//! A listener, met as its clients meet it.

// Clippy exempts `#[test]` functions, but not their helpers.
#![allow(clippy::unwrap_used)]

use std::convert::Infallible;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use freshet_config::Settings;
use freshet_model::Budget;
use freshet_net::{ClientTls, Endpoint, HttpTimeouts, Listener, ServerTls, Stream, WholeBody};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;

const MAX_BODY: usize = 100;
const SHORT: Duration = Duration::from_millis(50);
const LONG: Duration = Duration::from_secs(3600);

/// Answers with the request's body, or with why it could not be read.
struct Echo {
    endpoint: Endpoint,
    budget: Budget,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Echo {
    fn serve(listener: Listener, [header, idle, body_timeout]: [Duration; 3]) -> Self {
        let endpoint = listener.endpoint().clone();
        let budget = Budget::new(120);
        let stop = CancellationToken::new();
        let mut timeouts = HttpTimeouts::default();
        timeouts.header = header;
        timeouts.idle = idle;
        let charged = budget.clone();
        let stopped = stop.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let budget = charged.clone();
            async move {
                let body =
                    WholeBody::read(request.into_body(), MAX_BODY, body_timeout, &budget).await;
                let text = body.map_or_else(|error| error.to_string().into(), |body| body.bytes);
                Ok::<_, Infallible>(Response::new(Full::new(text)))
            }
        });
        let task =
            tokio::spawn(async move { listener.serve_http(timeouts, &stopped, service).await });
        Self {
            endpoint,
            budget,
            stop,
            task,
        }
    }

    async fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.endpoint.to_string()).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    }

    async fn until_reserved(&self, bytes: usize) {
        while self.budget.used() != bytes {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

async fn bind(tls: Option<&ServerTls>) -> Listener {
    Listener::bind("test", &Endpoint::localhost(0), tls)
        .await
        .unwrap()
}

fn post(length: usize, body: &str) -> String {
    format!(
        "POST / HTTP/1.1\r\nhost: a\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
    )
}

/// Sends `text`, and returns the body of whatever comes before the server hangs up.
async fn finish(mut stream: impl Stream, text: &str) -> String {
    let mut answer = String::new();
    let _ = stream.write_all(text.as_bytes()).await;
    let _ = tokio::time::timeout(Duration::from_secs(120), stream.read_to_string(&mut answer))
        .await
        .unwrap();
    answer
        .split_once("\r\n\r\n")
        .unwrap_or_default()
        .1
        .to_owned()
}

#[tokio::test]
async fn bodies_are_limited_whether_or_not_their_length_is_announced() {
    let echo = Echo::serve(bind(None).await, [LONG; 3]);
    let full = "x".repeat(MAX_BODY);
    let chunked = |tail: &str| {
        let head =
            "POST / HTTP/1.1\r\nhost: a\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n";
        format!(
            "{head}63\r\n{}\r\n{:x}\r\n{tail}\r\n0\r\n\r\n",
            &full[1..],
            tail.len()
        )
    };
    let too_large = "the body is larger than 100 bytes";
    for (request, answer) in [
        (post(100, &full), full.as_str()),
        (chunked("x"), &full),
        (chunked("xx"), too_large),
        (post(101, &format!("{full}x")), too_large),
        (post(1 << 40, ""), too_large),
    ] {
        assert_eq!(finish(echo.send("").await, &request).await, answer);
    }
    assert_eq!(echo.budget.used(), 0);
}

#[tokio::test]
async fn a_slow_client_holds_what_it_has_sent_and_no_more() {
    let echo = Echo::serve(bind(None).await, [LONG; 3]);
    let slow = echo.send(&post(100, &"x".repeat(70))).await;
    echo.until_reserved(70).await;
    assert_eq!(
        finish(echo.send("").await, &post(50, &"y".repeat(50))).await,
        "y".repeat(50)
    );
    assert!(
        finish(echo.send("").await, &post(51, &"y".repeat(51)))
            .await
            .contains("memory is full")
    );
    drop(slow);
    echo.until_reserved(0).await;
}

#[tokio::test]
async fn stalled_and_idle_clients_are_dropped() {
    for (timeouts, sent, answer) in [
        ([SHORT, LONG, LONG], "POST / HT".to_owned(), ""),
        ([LONG, SHORT, LONG], String::new(), ""),
        (
            [LONG, LONG, SHORT],
            post(2, "x"),
            "the body did not arrive in time",
        ),
    ] {
        let echo = Echo::serve(bind(None).await, timeouts);
        assert_eq!(finish(echo.send(&sent).await, "").await, answer);
    }
}

#[tokio::test]
async fn a_stop_lets_a_request_finish_and_closes_the_rest() {
    let echo = Echo::serve(bind(None).await, [LONG; 3]);
    let idle = echo.send("").await;
    let busy = echo.send(&post(2, "a")).await;
    echo.until_reserved(1).await;
    echo.stop.cancel();
    assert_eq!(finish(idle, "").await, "");
    assert_eq!(finish(busy, "b").await, "ab");
    echo.task.await.unwrap();
}

#[tokio::test]
async fn a_client_past_the_cap_waits_its_turn() {
    let echo = Echo::serve(
        bind(None).await.max_connections(NonZero::<usize>::MIN),
        [LONG; 3],
    );
    let first = echo.send("").await;
    let mut second = echo.send(&post(1, "b")).await;
    assert!(
        tokio::time::timeout(SHORT, second.read(&mut [0]))
            .await
            .is_err()
    );
    assert_eq!(finish(first, &post(1, "a")).await, "a");
    assert_eq!(finish(second, "").await, "b");
}

#[tokio::test]
async fn a_port_in_use_is_an_error() {
    let first = bind(None).await;
    let Endpoint::Tcp { port, .. } = *first.endpoint() else {
        panic!("not TCP")
    };
    let error = Listener::bind("test", &Endpoint::localhost(port), None)
        .await
        .err()
        .unwrap();
    assert!(
        error.starts_with(&format!("cannot listen on localhost:{port}: ")),
        "{error}"
    );
}

#[tokio::test]
async fn only_a_stale_socket_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.sock");
    let endpoint = Endpoint::Unix(path.clone());
    drop(std::os::unix::net::UnixListener::bind(&path).unwrap());
    let echo = Echo::serve(
        Listener::bind("test", &endpoint, None).await.unwrap(),
        [LONG; 3],
    );
    assert!(
        Listener::bind("test", &endpoint, None)
            .await
            .err()
            .unwrap()
            .contains("in use")
    );
    assert_eq!(
        finish(UnixStream::connect(&path).await.unwrap(), &post(1, "a")).await,
        "a"
    );
    echo.stop.cancel();
    echo.task.await.unwrap();
    assert!(!path.exists());

    std::fs::write(&path, "precious").unwrap();
    assert!(
        Listener::bind("test", &endpoint, None)
            .await
            .err()
            .unwrap()
            .contains("not a socket")
    );
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "precious");
}

fn server_tls(block: &str) -> Result<Option<ServerTls>, String> {
    let mut settings = Settings::from_yaml("receiver", &format!("tls: {block}")).unwrap();
    ServerTls::take(&mut settings, "tls").map_err(|error| error.to_string())
}

#[test]
fn a_block_that_would_be_less_safe_than_it_looks_is_refused() {
    assert!(server_tls("").unwrap().is_none());
    for (block, expected) in [
        ("{reload_interval: 1h}", "needs cert_file"),
        ("{client_ca_file: a}", "needs cert_file"),
        ("{cert_file: a, key_file: b, ca_file: c}", "client_ca_file"),
        (
            "{cert_file: a, key_file: b, cipher_suites: [x]}",
            "not supported",
        ),
        (
            "{cert_file: a, key_file: b, max_version: '1.1'}",
            "1.2 or 1.3",
        ),
    ] {
        assert!(
            server_tls(block).err().unwrap().contains(expected),
            "{block}"
        );
    }
}

#[tokio::test]
async fn mutual_tls_serves_both_protocols_to_known_clients_only() {
    let folder = tempfile::tempdir().unwrap();
    let [(server_cert, server), (client_cert, client), (_, stranger)] =
        ["server", "client", "stranger"].map(|name| {
            let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
            let [cert, key] =
                ["crt", "key"].map(|kind| folder.path().join(name).with_extension(kind));
            std::fs::write(&cert, made.cert.pem()).unwrap();
            std::fs::write(&key, made.signing_key.serialize_pem()).unwrap();
            (
                cert.clone(),
                format!("cert_file: {cert:?}, key_file: {key:?}"),
            )
        });
    let tls = server_tls(&format!("{{{server}, client_ca_file: {client_cert:?}}}")).unwrap();
    let echo = Echo::serve(bind(tls.as_ref()).await, [LONG; 3]);
    let connect = async |identity: &str, protocol: &str| {
        let settings =
            Settings::from_yaml("tls", &format!("{{ca_file: {server_cert:?}, {identity}}}"))
                .unwrap();
        let mut config = settings.parse::<ClientTls>().unwrap().load(true).unwrap();
        config.alpn_protocols = vec![protocol.into()];
        let connector = TlsConnector::from(Arc::new(config));
        connector
            .connect("localhost".try_into().unwrap(), echo.send("").await)
            .await
            .unwrap()
    };
    for (identity, answer) in [("", ""), (&stranger, ""), (&client, "a")] {
        assert_eq!(
            finish(connect(identity, "http/1.1").await, &post(1, "a")).await,
            answer
        );
    }
    assert_eq!(finish(echo.send("").await, &post(1, "a")).await, "");

    let stream = TokioIo::new(connect(&client, "h2").await);
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), stream)
            .await
            .unwrap();
    tokio::spawn(connection);
    let request = Request::post("https://localhost/")
        .body(Full::new(Bytes::from("b")))
        .unwrap();
    let response = sender.send_request(request).await.unwrap();
    assert_eq!(response.collect().await.unwrap().to_bytes(), "b");
}
