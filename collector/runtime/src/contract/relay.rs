//! The network between an exporter under test and its server.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Network {
    Up,
    /// Connections are closed.
    Down,
    /// Connections stay open, and nothing passes.
    Silent,
}

/// Passes loopback connections on to a server.
pub(super) struct Relay {
    pub address: SocketAddr,
    network: watch::Sender<Network>,
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn to(server: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let (network, watched) = watch::channel(Network::Up);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(pass_on(client, server, watched.clone()));
            }
        });
        Ok(Self {
            address,
            network,
            _task: AbortOnDropHandle::new(task),
        })
    }

    pub fn set(&self, network: Network) {
        self.network.send_replace(network);
    }
}

async fn pass_on(mut client: TcpStream, server: SocketAddr, mut network: watch::Receiver<Network>) {
    let copying = async {
        let mut server = TcpStream::connect(server).await?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    };
    tokio::select! {
        biased;
        _ = network.wait_for(|network| *network != Network::Up) => {}
        _ = copying => return,
    }
    _ = network
        .wait_for(|network| *network != Network::Silent)
        .await;
}
