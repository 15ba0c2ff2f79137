//! Noticing that a processor or a connector has dropped replayed records without saying so.

use freshet_model::{Batch, DropWatch, Receipt};

/// What a replayed batch held before a step.
pub(super) struct Before {
    records: usize,
    watch: DropWatch,
    receipt: Receipt,
}

impl Before {
    /// `None` for live data, which has no source to keep and no token to change.
    pub fn watch(batch: &mut Batch) -> Option<Self> {
        batch.origin()?;
        Some(Self {
            records: batch.records(),
            watch: batch.watch_drops(),
            receipt: batch.receipt().fork(),
        })
    }

    /// Compares it with `after`, which is all that the step has made of it.
    ///
    /// A step that `has_state` may hold records or sum them up, and no replay through one deletes
    /// its source.
    pub fn compare<'a>(self, after: impl IntoIterator<Item = &'a mut Batch>, has_state: bool) {
        let mut after = Vec::from_iter(after);
        let mut records = 0;
        for batch in &mut after {
            let own = batch.records();
            records += own;
            if own != self.records {
                batch.note_renumbered();
            }
        }
        if !has_state && records + self.watch.explained() < self.records {
            self.receipt.note_dropped();
            // It may choose other records next time, which a database must not take for a repeat.
            for batch in after {
                let mut content = Vec::new();
                freshet_codec::encode_protobuf(batch.data(), &mut content);
                batch.pass_through(content);
            }
        }
        self.receipt.delivered();
    }
}
