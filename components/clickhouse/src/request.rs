//! Sends a batch's inserts, one round trip at a time.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_runtime::{ExportError, Progress, Rejection, Report, Request};
use freshet_table::Isolation;

use crate::encode::{Insert, cannot_compress};
use crate::failure::Cause;
use crate::server::Server;
use crate::verify::verify;

pub(crate) struct Inserts {
    server: Arc<Server>,
    queue: VecDeque<Sending>,
    replayed: bool,
    report: Report,
}

struct Sending {
    insert: Insert,
    pieces: Isolation,
    /// An attempt at the current piece has ended without a clear answer, or has not ended.
    unclear: bool,
    /// Pieces that the server said yes to, perhaps only because it remembered their tokens.
    in_doubt: Vec<Range<usize>>,
}

impl Inserts {
    pub fn new(server: Arc<Server>, inserts: Vec<Insert>, report: Report, replayed: bool) -> Self {
        let start = |insert: Insert| {
            let pieces = Isolation::new(insert.body.slots());
            Sending { insert, pieces, unclear: false, in_doubt: Vec::new() }
        };
        Self { server, queue: inserts.into_iter().map(start).collect(), replayed, report }
    }
}

#[async_trait]
impl Request for Inserts {
    async fn send_next(&mut self) -> Result<Progress, ExportError> {
        if let Some(sending) = self.queue.front_mut() {
            if let Some(piece) = sending.pieces.current() {
                sending.send(piece, &self.server, &mut self.report).await?;
            } else {
                // If the timeout cuts the check short, the doubt stands and the check is not made again.
                let pieces = mem::take(&mut sending.in_doubt);
                let already_unverified = mem::replace(&mut self.report.unverified, true);
                // Live data has no source to keep, so a check would only load a server that is in trouble.
                if !pieces.is_empty() && self.replayed && verify(&self.server, &sending.insert, pieces).await
                {
                    self.report.unverified = already_unverified;
                }
            }
            if sending.pieces.current().is_none() && sending.in_doubt.is_empty() {
                self.queue.pop_front();
            }
        }
        Ok(if self.queue.is_empty() { Progress::Done(mem::take(&mut self.report)) } else { Progress::More })
    }

    fn heap_bytes(&self) -> usize {
        self.queue.iter().map(|sending| sending.insert.body.heap_bytes()).sum()
    }
}

impl Sending {
    async fn send(
        &mut self,
        piece: Range<usize>,
        server: &Server,
        report: &mut Report,
    ) -> Result<(), ExportError> {
        let Insert { plan, origin, body, .. } = &self.insert;
        if body.records(piece.clone()).next().is_none() {
            self.pieces.stored();
            return Ok(());
        }
        let token =
            if piece.len() == body.slots() { origin.token() } else { origin.slice(piece.clone()).token() };
        let bytes = body.piece(piece.clone()).map_err(cannot_compress)?;

        // Set before the call, because a call that is cancelled never returns here.
        let was_unclear = mem::replace(&mut self.unclear, true);
        match server.insert(plan, token, bytes).await {
            Ok(()) => {
                if was_unclear || origin.resent {
                    self.in_doubt.push(piece);
                }
                self.pieces.stored();
            }
            Err(failure) if failure.cause == Cause::Data => {
                let given_up = self.pieces.refused().unwrap_or_default();
                let reason: Arc<str> = match body.records(given_up.clone()).count() {
                    0 | 1 => failure.message.into(),
                    rows => format!(
                        "one of {rows} rows refused together, after too many refusals to tell them apart: {}",
                        failure.message
                    )
                    .into(),
                };
                report.rejected.extend(
                    body.records(given_up).map(|record| Rejection { record, reason: reason.clone() }),
                );
            }
            Err(failure) => {
                self.unclear = was_unclear || failure.cause != Cause::Unreachable;
                return Err(failure.during(&format!("insert into {}", plan.name)));
            }
        }
        self.unclear = false;
        Ok(())
    }
}
