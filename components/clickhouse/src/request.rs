//! Sends a batch's inserts, one round trip at a time.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::Token;
use freshet_runtime::{ExportError, Progress, Rejection, Report, Request};
use freshet_table::{Incomplete, Isolation};

use crate::encode::{Encoded, Insert, cannot_compress};
use crate::failure::{Cause, Failure};
use crate::plan::Plan;
use crate::server::Server;
use crate::standard::StandardTables;
use crate::verify::{Findings, verify};

/// A check that keeps failing or timing out must not hold up rows that are probably stored.
const MOST_CHECKS: usize = 4;

pub(crate) struct Inserts {
    tables: Arc<StandardTables>,
    queue: VecDeque<Sending>,
    /// How many records the batch has.
    records: usize,
    replayed: bool,
    report: Report,
    incomplete: Incomplete,
    /// What went wrong in [`Request::compute`], which cannot say so itself.
    failure: Option<ExportError>,
}

struct Sending {
    insert: Insert,
    pieces: Isolation,
    /// An attempt at the current piece has ended without a clear answer, or has not ended.
    unclear: bool,
    /// Pieces that the server said yes to, perhaps only because it remembered their tokens.
    in_doubt: Vec<Range<usize>>,
    /// How often the check of those has been begun.
    checks: usize,
    /// Pieces whose token the server kept without their rows.
    to_repeat: Vec<Range<usize>>,
    /// The table has changed, and the rows are to be encoded by this plan.
    successor: Option<Plan>,
}

impl Inserts {
    pub fn new(
        tables: Arc<StandardTables>,
        Encoded { inserts, report, incomplete }: Encoded,
        records: usize,
        replayed: bool,
    ) -> Self {
        let start = |insert: Insert| {
            let pieces = Isolation::new(insert.body.slots());
            Sending {
                insert,
                pieces,
                unclear: false,
                in_doubt: Vec::new(),
                checks: 0,
                to_repeat: Vec::new(),
                successor: None,
            }
        };
        Self {
            tables,
            queue: inserts.into_iter().map(start).collect(),
            records,
            replayed,
            report,
            incomplete,
            failure: None,
        }
    }
}

#[async_trait]
impl Request for Inserts {
    async fn send_next(&mut self) -> Result<Progress, ExportError> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        if let Some(sending) = self.queue.front_mut() {
            if let Some(piece) = sending.pieces.current() {
                if let Err(error) = sending.send(piece, &self.tables, &mut self.report).await {
                    // The next try is for another insert, so that a table that is gone holds up no other.
                    if matches!(error, ExportError::Partial(_)) {
                        self.queue.rotate_left(1);
                    }
                    return Err(error);
                }
                if sending.successor.is_some() {
                    return Ok(Progress::Compute);
                }
            } else if let Some(piece) = sending.to_repeat.last().cloned() {
                sending.repeat(piece, &self.tables.server, &mut self.report).await?;
            } else if self.replayed {
                sending.check(&self.tables.server, &mut self.report).await?;
            } else {
                // Live data has no source to keep, so a check would only load a server that is in trouble.
                sending.in_doubt.clear();
            }
            if sending.pieces.current().is_none()
                && sending.in_doubt.is_empty()
                && sending.to_repeat.is_empty()
            {
                self.queue.pop_front();
            }
        }
        if !self.queue.is_empty() {
            return Ok(Progress::More);
        }
        self.incomplete.report(&mut self.report);
        Ok(Progress::Done(mem::take(&mut self.report)))
    }

    fn compute(&mut self) {
        if let Some(sending) = self.queue.front_mut()
            && let Err(error) = sending.follow_table(&mut self.report, &mut self.incomplete)
        {
            self.failure = Some(cannot_compress(error));
        }
    }

    fn give_up(&mut self) -> Report {
        // A unit is sent again whole, and what is stored of it may not have been checked yet.
        if self.replayed {
            return Report::default();
        }
        let mut unsent = HashSet::new();
        for Sending { insert: Insert { body, .. }, pieces, unclear, .. } in &self.queue {
            let Some(piece) = pieces.current() else { continue };
            unsent.extend(body.records(piece.start..body.slots()));
            if *unclear {
                self.report.in_doubt.extend(body.records(piece));
            }
        }
        self.report.finished = (0..self.records).filter(|record| !unsent.contains(record)).collect();
        self.incomplete.report_finished(&mut self.report);
        mem::take(&mut self.report)
    }

    fn heap_bytes(&self) -> usize {
        self.queue.iter().map(|sending| sending.insert.body.heap_bytes()).sum()
    }
}

impl Sending {
    fn token(&self, piece: Range<usize>) -> Token {
        let Insert { origin, body, .. } = &self.insert;
        if piece.len() == body.slots() { origin.token() } else { origin.slice(piece).token() }
    }

    /// The tokens stay, so that rows which an unclear attempt stored under the old types are not stored again.
    fn follow_table(&mut self, report: &mut Report, incomplete: &mut Incomplete) -> io::Result<()> {
        let (Some(new), Some(unsent)) = (self.successor.take(), self.pieces.current()) else { return Ok(()) };
        let Insert { plan, body, .. } = &mut self.insert;
        *body = body.rewritten(&new.statement.header, |slot, record, row, out| {
            if let Some(loss) = new.loss_in_rewriting(plan, row) {
                incomplete.add(record, &loss);
            }
            new.rewrite(plan, row, out).map_err(|reason| {
                report.rejected.extend((slot >= unsent.start).then_some(Rejection { record, reason }));
            })
        })?;
        *plan = Arc::new(new);
        Ok(())
    }

    async fn check(&mut self, server: &Server, report: &mut Report) -> Result<(), ExportError> {
        let Plan { name, keeps_every_row, .. } = &*self.insert.plan;
        self.checks += 1;
        let checked = match self.checks {
            ..=MOST_CHECKS => verify(server, &self.insert, self.in_doubt.clone()).await,
            _ => Err(Failure { cause: Cause::Setup, message: "the check keeps failing".to_owned() }),
        };
        match checked {
            Ok(Findings { incomplete, repeated }) => {
                if repeated > 0 {
                    tracing::warn!(
                        "{name} did not recognise a repeated insert: {repeated} rows may be stored twice"
                    );
                    report.maybe_twice += repeated;
                }
                if !incomplete.is_empty() {
                    let next = if *keeps_every_row {
                        "they are sent again, and their source"
                    } else {
                        "their source"
                    };
                    tracing::warn!(
                        "{name} accepted a repeated insert, but rows of it cannot be found; {next} is kept"
                    );
                    report.unverified = true;
                }
                self.to_repeat = if *keeps_every_row { incomplete } else { Vec::new() };
            }
            Err(failure) if matches!(failure.cause, Cause::Unreachable | Cause::Unclear) => {
                return Err(failure.during(&format!("check a repeated insert into {name}")));
            }
            Err(Failure { message, .. }) => {
                tracing::warn!(
                    "cannot check a repeated insert into {name}, so its source is kept: {message}"
                );
                report.unverified = true;
            }
        }
        self.in_doubt.clear();
        Ok(())
    }

    /// A duplicate that is reported is better than a loss. The token is derived, so this too is stored at most once.
    async fn repeat(
        &mut self,
        piece: Range<usize>,
        server: &Server,
        report: &mut Report,
    ) -> Result<(), ExportError> {
        let Insert { plan, body, .. } = &self.insert;
        let bytes = body.piece(piece.clone()).map_err(cannot_compress)?;
        let inserted = server.insert(&plan.statement, self.token(piece.clone()).child("again"), bytes).await;
        inserted.map_err(|failure| failure.during(&format!("insert into {}", plan.name)))?;
        report.maybe_twice += body.records(piece).count();
        self.to_repeat.pop();
        Ok(())
    }

    async fn send(
        &mut self,
        piece: Range<usize>,
        tables: &StandardTables,
        report: &mut Report,
    ) -> Result<(), ExportError> {
        let Insert { plan, origin, body, .. } = &self.insert;
        if body.records(piece.clone()).next().is_none() {
            self.pieces.stored();
            return Ok(());
        }
        let token = self.token(piece.clone());
        let bytes = body.piece(piece.clone()).map_err(cannot_compress)?;

        // Set before the call, because a call that is cancelled never returns here.
        let was_unclear = mem::replace(&mut self.unclear, true);
        match tables.server.insert(&plan.statement, token, bytes).await {
            Ok(()) => {
                if was_unclear || origin.resent {
                    self.in_doubt.push(piece);
                }
                self.pieces.stored();
            }
            Err(failure) if failure.cause == Cause::Data => {
                let reason: Arc<str> = failure.message.into();
                let records = self.pieces.refused().into_iter().flat_map(|slot| body.records(slot..slot + 1));
                report.rejected.extend(records.map(|record| Rejection { record, reason: reason.clone() }));
            }
            Err(failure) if failure.cause == Cause::Table => {
                self.unclear = was_unclear;
                let unexplained =
                    || ExportError::Partial(format!("cannot insert into {}: {}", plan.name, failure.message));
                self.successor = Some(tables.refresh(plan).await?.ok_or_else(unexplained)?);
                return Ok(());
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
