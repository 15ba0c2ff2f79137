//! TLS before a server that has none.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use rustls::ServerConfig;
use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::proxy::listen;

/// An address that speaks TLS for `front`, and its self-signed certificate in PEM.
#[allow(deprecated, reason = "ring is the workspace's one provider")]
pub fn before(front: SocketAddr) -> (SocketAddr, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config = config
        .with_single_cert(vec![made.cert.der().clone()], made.signing_key.into())
        .unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let address = listen(move |client| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()
            .unwrap();
        let _: io::Result<_> = runtime.block_on(async {
            client.set_nonblocking(true)?;
            let mut client = acceptor.accept(TcpStream::from_std(client)?).await?;
            copy_bidirectional(&mut client, &mut TcpStream::connect(front).await?).await
        });
    });
    (address, made.cert.pem())
}
