//! Fluentd's UDP heartbeat: a zero byte to the port of the same number, answered in kind.

use freshet_config::ComponentId;
use freshet_net::Endpoint;
use tokio::net::UdpSocket;

/// Few senders use it, so a port that is taken does not stop the collector.
pub(super) async fn bind(id: &ComponentId, endpoint: &Endpoint) -> Option<UdpSocket> {
    let Endpoint::Tcp { host, port } = endpoint else {
        return None;
    };
    let bound = UdpSocket::bind((host.as_str(), *port)).await;
    bound
        .inspect_err(|error| {
            tracing::warn!("{id}: UDP heartbeats to {endpoint} get no answer: {error}")
        })
        .ok()
}

pub(super) async fn answer(socket: Option<UdpSocket>) {
    let Some(socket) = socket else { return };
    let mut datagram = [0; 2];
    loop {
        if let (Ok((1, sender)), [0, _]) = (socket.recv_from(&mut datagram).await, datagram) {
            // The sender asks again in a second.
            let _ = socket.send_to(&[0], sender).await;
        }
    }
}
