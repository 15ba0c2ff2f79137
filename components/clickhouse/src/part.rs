//! Some rows of an insert into a standard table, on their way to the server.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use bytes::Bytes;
use freshet_model::Encoded;
use freshet_runtime::{Attempt, ExportError, Findings, Stored};
use freshet_table::{Row, with_row};

use crate::draft::Draft;
use crate::encode::cannot_compress;
use crate::plan::StandardPlan;
use crate::server::Hosts;
use crate::standard::StandardTables;
use crate::verify::verify;

/// A place in an insert. Slots are in the order of their records, however the block is sorted, and
/// a row that is left out keeps its slot. So a token for a range of them always means the same rows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Slot {
    /// The number of its record in the source.
    pub record: usize,
    pub state: SlotState,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum SlotState {
    Whole,
    /// Its row holds less than its record, which has been reported.
    Incomplete,
    LeftOut,
}

/// The records of an insert. They are kept to encode some of them again: to find one that the
/// server refuses, for a table that has changed, or to look for their rows.
#[derive(Clone)]
pub(crate) struct Insert {
    pub plan: Arc<StandardPlan>,
    pub source: Encoded,
    pub slots: Vec<Slot>,
    /// The whole seconds that its rows lie in.
    pub seconds: RangeInclusive<i64>,
}

impl Insert {
    /// Visits each row that is not left out, with the number of its slot.
    pub fn for_each_row(&self, mut visit: impl FnMut(usize, &Row<'_>)) {
        let slots = self.slots.iter().enumerate();
        let mut written = slots
            .filter(|(_, slot)| slot.state != SlotState::LeftOut)
            .peekable();
        self.source.for_each(|record| {
            if let Some((slot, _)) = written.next_if(|(_, slot)| slot.record == record.number) {
                with_row(record, |row| visit(slot, row));
            }
        });
    }

    /// Only these slots, and only their records.
    fn slice(&self, slots: Range<usize>) -> Self {
        let slots = &self.slots[slots];
        let mut wanted = slots.iter().peekable();
        let renumbered = slots
            .iter()
            .enumerate()
            .map(|(record, slot)| Slot { record, ..*slot });
        Self {
            plan: self.plan.clone(),
            source: self
                .source
                .select(|record| wanted.next_if(|slot| slot.record == record).is_some()),
            slots: renumbered.collect(),
            seconds: self.seconds.clone(),
        }
    }
}

pub(crate) struct Part {
    insert: Insert,
    /// `None` if every row is left out.
    block: Option<Bytes>,
    /// Why the server has refused the table, which may have changed.
    refusal: String,
    /// The table has changed, and the rows are to be encoded by this plan.
    successor: Option<Arc<StandardPlan>>,
    /// The slots whose rows did not fit the changed table, and those that lost a value to it.
    misfits: Vec<(usize, String)>,
    losses: Vec<(usize, String)>,
}

impl Part {
    pub fn new(insert: Insert, block: Option<Bytes>) -> Self {
        Self {
            insert,
            block,
            refusal: String::new(),
            successor: None,
            misfits: Vec::new(),
            losses: Vec::new(),
        }
    }

    pub fn slice(&self, slots: Range<usize>) -> Result<Self, ExportError> {
        let within = |by_slot: &[(usize, String)]| {
            let ours = by_slot.iter().filter(|(slot, _)| slots.contains(slot));
            ours.map(|(slot, why)| (slot - slots.start, why.clone()))
                .collect()
        };
        let mut part = Self::new(self.insert.slice(slots.clone()), None);
        part.misfits = within(&self.misfits);
        part.losses = within(&self.losses);
        part.encode()?;
        Ok(part)
    }

    /// Its block, and its share of the source.
    pub fn heap_bytes(&self) -> usize {
        let Insert { source, slots, .. } = &self.insert;
        let share = source.heap_bytes() / source.records().max(1) * slots.len();
        share + self.block.as_ref().map_or(0, Bytes::len)
    }

    pub async fn send(&mut self, server: &Hosts, attempt: &Attempt) -> Result<Stored, ExportError> {
        let plan = &self.insert.plan;
        let mut stored = Stored::default();
        if let Some(block) = &self.block {
            let can_check_repeat = plan.found.deduplicates() && !plan.statement.has_json;
            if attempt.in_doubt && attempt.origin.is_compared && !can_check_repeat {
                return Err(ExportError::NeedsComparing);
            }
            let token = plan.found.token_for(attempt.origin.token());
            match server.insert(&plan.statement, token, block.clone()).await {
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
        stored.rejected.clone_from(&self.misfits);
        stored.incomplete.clone_from(&self.losses);
        Ok(stored)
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
        let Some(plan) = self.successor.take() else {
            return Ok(());
        };
        self.insert.plan = plan;
        self.encode()
    }

    fn encode(&mut self) -> Result<(), ExportError> {
        let plan = self.insert.plan.clone();
        let mut slots = self.insert.slots.clone();
        let mut draft = Draft::new(&plan);
        self.insert
            .for_each_row(|slot, row| match draft.add(&plan, row) {
                Ok(Some(loss)) if slots[slot].state == SlotState::Whole => {
                    slots[slot].state = SlotState::Incomplete;
                    self.losses.push((slot, loss.to_string()));
                }
                Ok(_) => {}
                Err(misfit) => {
                    slots[slot].state = SlotState::LeftOut;
                    self.misfits.push((slot, misfit.to_string()));
                }
            });
        self.insert.slots = slots;
        self.block = draft.finish(&plan).map_err(cannot_compress)?;
        Ok(())
    }

    pub async fn verify(&self, server: &Hosts) -> Result<Findings, ExportError> {
        let during = format!("check a repeated insert into {}", self.insert.plan.name);
        verify(server, &self.insert)
            .await
            .map_err(|error| error.during(&during))
    }
}
