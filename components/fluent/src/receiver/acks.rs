//! Writing a connection's acks, in the order of its messages, while its reader goes on.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::chunks::Verdict;
use super::patience::Patience;

/// With this many acks outstanding, a connection is not read.
pub(super) const MAX_OUTSTANDING: usize = 16_384;
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Due {
    pub ack: Vec<u8>,
    pub verdict: Verdict,
}

/// Ends when the reader has, and all is acked. The protocol's only way to say no is to hang up.
pub(super) async fn write_all(
    mut stream: impl AsyncWrite + Unpin,
    mut queue: mpsc::Receiver<Due>,
    hang_up: CancellationToken,
    mut patience: Patience,
) {
    while let Some(Due { ack, verdict }) = queue.recv().await {
        if !verdict.may_ack().await {
            break;
        }
        let Some(Ok(())) = patience.wait_for(write(&mut stream, &ack)).await else {
            break;
        };
    }
    hang_up.cancel();
    // The sender may have gone already.
    let _ = patience
        .wait_for(timeout(WRITE_TIMEOUT, stream.shutdown()))
        .await;
}

pub(super) async fn write(stream: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    let writing = async {
        stream.write_all(bytes).await?;
        stream.flush().await
    };
    timeout(WRITE_TIMEOUT, writing).await?
}
