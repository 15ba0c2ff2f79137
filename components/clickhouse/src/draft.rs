//! An insert into a standard table, while its rows are added.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use freshet_table::Row;

use crate::native::Block;
use crate::plan::{Loss, StandardPlan};

const MAX_ROW_BYTES: usize = 256 << 20;

pub(crate) struct Draft {
    block: Block,
    /// The latest group, and how its shared cells were written.
    group: Option<(usize, Result<Loss, Arc<str>>)>,
}

impl Draft {
    pub fn new(plan: &StandardPlan) -> Self {
        Self {
            block: plan.new_block(),
            group: None,
        }
    }

    /// After an error, the row is left out.
    #[inline]
    pub fn add(&mut self, plan: &StandardPlan, row: &Row<'_>) -> Result<Loss, Arc<str>> {
        if row.bytes > MAX_ROW_BYTES {
            return Err("its row is larger than 256 MiB".into());
        }
        let shared_loss = match &self.group {
            Some((group, outcome)) if *group == row.group => outcome.clone()?,
            _ => {
                let outcome = plan.write_shared(row, &mut self.block);
                self.block.end_group(outcome.is_ok());
                self.group.insert((row.group, outcome)).1.clone()?
            }
        };
        let outcome = plan.write_own(row, &mut self.block);
        self.block.end_row(outcome.is_ok());
        Ok(outcome?.or(shared_loss))
    }

    /// Makes room for `growth` times the rows so far.
    pub fn reserve(&mut self, growth: usize) {
        self.block.reserve(growth);
    }

    /// What to send. `None` if every row is left out.
    pub fn finish(self, plan: &StandardPlan) -> io::Result<Option<Bytes>> {
        self.block.finish(&plan.statement)
    }
}
