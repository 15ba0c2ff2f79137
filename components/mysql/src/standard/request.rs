//! Encodes a batch for the standard tables, and sends it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::{Data, Origin};
use freshet_runtime::{ExportError, Progress, Rejection, Report, Request};
use freshet_table::{Incomplete, Refusal, Stored, Table, for_each_row};
use jiff::tz::Offset;

use super::{Plan, Plans};
use crate::body::Body;
use crate::server::Server;

/// A batch on its way into the standard tables, with one transaction for each.
pub(crate) struct Inserts {
    server: Arc<Server>,
    pending: VecDeque<Insert>,
    report: Report,
    incomplete: Incomplete,
}

struct Insert {
    plan: Arc<Plan>,
    body: Body,
    /// The number in the data of each row.
    records: Vec<usize>,
    origin: Origin,
    in_doubt: bool,
}

impl Inserts {
    pub fn encode(
        server: Arc<Server>,
        plans: &Plans,
        data: &Data,
        origin: Option<&Origin>,
    ) -> Result<Self, ExportError> {
        let origin = origin.cloned().unwrap_or_else(Origin::live);
        let mut pending = BTreeMap::new();
        let mut incomplete = Incomplete::default();
        let mut scratch = Vec::new();
        for_each_row(data, |row| {
            let plan = plans.get(&row.table).ok_or_else(|| row.table.unprepared())?;
            let insert = pending.entry(row.table).or_insert_with(|| Insert {
                plan: plan.clone(),
                body: Body::new(Offset::UTC),
                records: Vec::new(),
                // Several standard tables could be given one name.
                origin: origin.through(row.table.name()).through(&plan.target.place.name),
                in_doubt: origin.resent,
            });
            insert.records.push(row.number);
            insert.body.push(plan.cells.iter(), |cell, out| {
                let explain =
                    |why| format!("the column {} of {} {why}", cell.found.name, plan.target.place.name);
                if let Some(why) = cell.write(row, &mut scratch, out).map_err(explain)? {
                    incomplete.add(row.number, &explain(why));
                }
                Ok(())
            });
            if let Some(why) = plan.absent.loss(row) {
                incomplete.add(row.number, why);
            }
            Ok::<_, ExportError>(())
        })?;
        Ok(Self { server, pending: pending.into_values().collect(), report: Report::default(), incomplete })
    }

    /// Those that it has yet to write to.
    pub fn tables(&self) -> impl Iterator<Item = Table> {
        self.pending.iter().map(|insert| insert.plan.table)
    }

    fn finish_first(&mut self, stored: Stored) {
        let Some(Insert { records, .. }) = self.pending.pop_front() else { return };
        if stored.maybe_twice {
            self.report.maybe_twice += records.len().saturating_sub(stored.rejected.len() + stored.skipped);
        }
        self.report.dropped += stored.skipped;
        let rejection =
            |(row, reason): (usize, String)| Rejection { record: records[row], reason: reason.into() };
        self.report.rejected.extend(stored.rejected.into_iter().map(rejection));
        self.report.finished.extend(records);
    }
}

#[async_trait]
impl Request for Inserts {
    async fn send_next(&mut self) -> Result<Progress, ExportError> {
        if let Some(insert) = self.pending.front_mut() {
            // It stays set if this call is cancelled.
            let in_doubt = std::mem::replace(&mut insert.in_doubt, true);
            let Insert { plan, body, origin, .. } = &*insert;
            match self.server.store(&plan.target, body, plan.table.signal(), origin, in_doubt).await {
                Ok(stored) => self.finish_first(stored),
                Err(Refusal::Table(cause)) => {
                    insert.in_doubt = in_doubt;
                    // The next try is for another table, so that one that is gone holds up no other.
                    self.pending.rotate_left(1);
                    return Err(ExportError::Partial(cause));
                }
                Err(refusal) => {
                    insert.in_doubt = in_doubt || matches!(refusal, Refusal::Unclear(_));
                    return Err(self.server.placed(refusal).into());
                }
            }
        }
        if !self.pending.is_empty() {
            return Ok(Progress::More);
        }
        self.incomplete.report(&mut self.report);
        Ok(Progress::Done(std::mem::take(&mut self.report)))
    }

    fn give_up(&mut self) -> Report {
        if let Some(insert) = self.pending.front().filter(|insert| insert.in_doubt) {
            self.report.in_doubt.clone_from(&insert.records);
        }
        self.incomplete.report_finished(&mut self.report);
        std::mem::take(&mut self.report)
    }

    fn heap_bytes(&self) -> usize {
        self.pending.iter().map(|insert| insert.body.heap_bytes() + size_of_val(&insert.records[..])).sum()
    }
}
