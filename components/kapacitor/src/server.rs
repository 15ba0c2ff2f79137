//! Serving a UDF on a socket, or as Kapacitor's child.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use freshet_net::{Endpoint, Listener};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{Udf, connection};

/// UDFs whose sockets are bound. Kapacitor can connect, and is answered once they are served.
pub struct Server(Vec<(Arc<Udf>, Listener)>);

impl Server {
    /// Binds a Unix socket for each UDF. A stale socket is replaced; a live one, or any other file,
    /// is an error.
    pub async fn bind(udfs: impl IntoIterator<Item = (Udf, PathBuf)>) -> io::Result<Self> {
        let mut bound = Vec::new();
        for (udf, path) in udfs {
            let listener = Listener::bind(udf.name(), &Endpoint::Unix(path), None).await;
            bound.push((Arc::new(udf), listener.map_err(io::Error::other)?));
        }
        Ok(Self(bound))
    }

    /// Serves until `stop`. Then sends what the handlers hold, closes the connections and removes
    /// the sockets.
    pub async fn serve(self, stop: &CancellationToken) {
        let servers = self
            .0
            .into_iter()
            .map(|(udf, listener)| listen(udf, listener, stop.clone()));
        JoinSet::from_iter(servers).join_all().await;
    }
}

async fn listen(udf: Arc<Udf>, listener: Listener, stop: CancellationToken) {
    let stopping = stop.clone();
    let serve = move |client: freshet_net::Connection| {
        let udf = udf.clone();
        let stop = stopping.clone();
        async move {
            let (input, output) = tokio::io::split(client.stream);
            if let Err(error) = udf.serve(input, output, &stop).await {
                tracing::warn!("{}: a connection ended: {error}", udf.name());
            }
        }
    };
    listener.serve(&stop, serve).await;
}

impl Udf {
    /// Serves one node on standard input and output, as Kapacitor's child. Nothing else may write
    /// to standard output.
    pub async fn serve_stdio(&self, stop: &CancellationToken) -> io::Result<()> {
        self.serve(tokio::io::stdin(), tokio::io::stdout(), stop)
            .await
    }

    /// Serves one node until its input ends or `stop`. Then sends what the handler holds, and shuts
    /// `output` down.
    pub async fn serve(
        &self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
        stop: &CancellationToken,
    ) -> io::Result<()> {
        connection::serve(self.clone(), input, output, stop).await
    }
}
