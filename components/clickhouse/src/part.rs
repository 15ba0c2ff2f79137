//! Some rows of an insert into a standard table, on their way to the server.

use std::ops::Range;
use std::sync::Arc;

use freshet_runtime::{Attempt, ExportError, Findings, Stored};

use crate::encode::{Insert, cannot_compress};
use crate::plan::StandardPlan;
use crate::server::Hosts;
use crate::standard::StandardTables;
use crate::verify::verify;

pub(crate) struct Part {
    insert: Arc<Insert>,
    slots: Range<usize>,
    /// Why the server has refused the table, which may have changed.
    refusal: String,
    /// The table has changed, and the rows are to be encoded by this plan.
    successor: Option<StandardPlan>,
    /// The slots whose rows did not fit the changed table, and those that lost a value to it.
    misfits: Vec<(usize, String)>,
    losses: Vec<(usize, String)>,
}

impl Part {
    pub fn whole(insert: Insert) -> Self {
        Self {
            slots: 0..insert.body.slots(),
            insert: Arc::new(insert),
            refusal: String::new(),
            successor: None,
            misfits: Vec::new(),
            losses: Vec::new(),
        }
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        Self {
            insert: self.insert.clone(),
            slots: self.slots.start + rows.start..self.slots.start + rows.end,
            refusal: String::new(),
            successor: None,
            misfits: self.misfits.clone(),
            losses: self.losses.clone(),
        }
    }

    /// Its share of what the insert holds.
    pub fn heap_bytes(&self) -> usize {
        let body = &self.insert.body;
        body.heap_bytes() * self.slots.len() / body.slots().max(1)
    }

    pub async fn send(&mut self, server: &Hosts, attempt: &Attempt) -> Result<Stored, ExportError> {
        let Insert { plan, body, .. } = &*self.insert;
        let mut stored = Stored::default();
        if body.has_rows(self.slots.clone()) {
            let can_check_repeat = plan.found.deduplicates() && !plan.statement.has_json;
            if attempt.in_doubt && attempt.origin.is_compared && !can_check_repeat {
                return Err(ExportError::NeedsComparing);
            }
            let token = plan.found.token_for(attempt.origin.token());
            let bytes = body.piece(self.slots.clone()).map_err(cannot_compress)?;
            match server.insert(&plan.statement, token, bytes).await {
                Ok(()) => {}
                Err(ExportError::Table(cause)) => {
                    self.refusal = cause;
                    return Err(ExportError::Stale);
                }
                Err(error @ ExportError::Records(_)) => return Err(error),
                Err(error) => return Err(error.during(&format!("insert into {}", plan.name))),
            }
            // The server may have said yes only because it remembered the token. Live data has no
            // source to keep, so a check would only load a server that is in trouble.
            stored.needs_check = attempt.replayed && attempt.in_doubt;
            stored.may_vanish = attempt.replayed && plan.found.merges_rows();
            stored.maybe_twice = attempt.in_doubt && plan.found.deals_rows_at_random();
        }
        stored.rejected = self.as_rows(&self.misfits);
        stored.incomplete = self.as_rows(&self.losses);
        Ok(stored)
    }

    fn as_rows(&self, by_slot: &[(usize, String)]) -> Vec<(usize, String)> {
        let ours = by_slot.iter().filter(|(slot, _)| self.slots.contains(slot));
        ours.map(|(slot, why)| (slot - self.slots.start, why.clone()))
            .collect()
    }

    pub async fn refresh(&mut self, tables: &StandardTables) -> Result<(), ExportError> {
        let plan = &self.insert.plan;
        let unexplained = || {
            ExportError::Table(format!(
                "cannot insert into {}: {}",
                plan.name, self.refusal
            ))
        };
        self.successor = Some(tables.refresh(plan).await?.ok_or_else(unexplained)?);
        Ok(())
    }

    /// The token stays, so that rows which an unclear attempt stored under the old types are not
    /// stored again.
    pub fn recode(&mut self) -> Result<(), ExportError> {
        let Some(new) = self.successor.take() else {
            return Ok(());
        };
        let Insert {
            plan: old,
            body,
            seconds,
        } = &*self.insert;
        let body = body.rewritten(&new.statement.header, |slot, row, out| {
            if !self.slots.contains(&slot) {
                return Err(());
            }
            self.losses.extend(
                new.loss_in_rewriting(old, row)
                    .map(|loss| (slot, loss.to_string())),
            );
            new.rewrite(old, row, out)
                .map_err(|reason| self.misfits.push((slot, reason.to_string())))
        });
        let body = body.map_err(cannot_compress)?;
        self.insert = Arc::new(Insert {
            plan: Arc::new(new),
            body,
            seconds: seconds.clone(),
        });
        Ok(())
    }

    pub async fn verify(&self, server: &Hosts) -> Result<Findings, ExportError> {
        let verified = verify(server, &self.insert, self.slots.clone()).await;
        verified.map_err(|error| {
            error.during(&format!(
                "check a repeated insert into {}",
                self.insert.plan.name
            ))
        })
    }
}
