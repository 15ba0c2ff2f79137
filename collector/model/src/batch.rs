//! What moves through a pipeline.

use std::sync::Arc;

use crate::{Data, Origin, Receipt, Reservation, SettledBefore, Settlement, Signal};

/// Data, the memory reserved for it, and the duty to report what becomes of it.
#[derive(Debug)]
pub struct Batch {
    payload: Payload,
    receipt: Receipt,
    origin: Option<Origin>,
    accepted: bool,
    /// Set if all of its accepted data is in a journal.
    journaled: Option<Arc<SettledBefore>>,
}

/// Data that keeps its memory reserved. Clones share both.
#[derive(Debug, Clone)]
pub struct Payload(Arc<Reserved>);

#[derive(Debug, Clone)]
struct Reserved {
    data: Data,
    memory: Reservation,
}

impl Payload {
    /// The telemetry.
    pub fn data(&self) -> &Data {
        &self.0.data
    }
}

impl Batch {
    /// A batch of live data.
    pub fn new(data: Data, memory: Reservation, receipt: Receipt) -> Self {
        let payload = Payload(Arc::new(Reserved { data, memory }));
        Self { payload, receipt, origin: None, accepted: false, journaled: None }
    }

    /// Marks the batch as replayed data.
    #[must_use]
    pub fn with_origin(self, origin: Origin) -> Self {
        Self { origin: Some(origin), ..self }
    }

    /// Marks the batch as the only copy of its data: its sender has been told yes, and will not send it again.
    #[must_use]
    pub fn accepted(self) -> Self {
        Self { accepted: true, ..self }
    }

    /// Whether any of its data is [the only copy](Self::accepted).
    pub fn is_accepted(&self) -> bool {
        self.accepted
    }

    /// Marks the batch as accepted data that a journal keeps for the next start, unless its receipt says otherwise.
    #[must_use]
    pub fn journaled(self, settled: Arc<SettledBefore>) -> Self {
        Self { accepted: true, journaled: Some(settled), ..self }
    }

    /// What was done with it in earlier runs, if all of its accepted data is [in a journal](Self::journaled).
    pub fn settled_before(&self) -> Option<&SettledBefore> {
        self.journaled.as_deref()
    }

    /// Whether the two are bound for the same places, so that merging them repeats nothing.
    pub fn can_merge(&self, other: &Self) -> bool {
        let nothing = SettledBefore::default();
        self.settled_before().unwrap_or(&nothing) == other.settled_before().unwrap_or(&nothing)
    }

    /// Puts another receipt in the place of its own, and returns that.
    pub fn replace_receipt(&mut self, receipt: Receipt) -> Receipt {
        std::mem::replace(&mut self.receipt, receipt)
    }

    /// The batch in the hands of `exporter`. See [`Receipt::handed_to`].
    #[must_use]
    pub fn handed_to(self, exporter: &Arc<str>) -> Self {
        Self { receipt: self.receipt.handed_to(exporter), ..self }
    }

    /// A handle on the data, which outlives the batch and keeps the memory reserved.
    pub fn payload(&self) -> Payload {
        self.payload.clone()
    }

    /// The telemetry.
    pub fn data(&self) -> &Data {
        self.payload.data()
    }

    /// The telemetry, copied first if another branch of the graph shares it.
    pub fn data_mut(&mut self) -> &mut Data {
        &mut Arc::make_mut(&mut self.payload.0).data
    }

    /// The signal held.
    pub fn signal(&self) -> Signal {
        self.data().signal()
    }

    /// The duty to report on this data.
    pub fn receipt(&self) -> &Receipt {
        &self.receipt
    }

    /// Notes that the records numbered `dropped_records` are dropped on purpose, so that a source can tell whose they are.
    pub fn note_dropped_records(&self, dropped_records: Vec<usize>) {
        match &self.origin {
            _ if dropped_records.is_empty() => {}
            Some(origin) if !origin.renumbered => {
                self.receipt.report(&Settlement { dropped_records, ..Settlement::default() })
            }
            _ => self.receipt.note_dropped(),
        }
    }

    /// Notes that its records may no longer have the numbers that their source gave them.
    pub fn note_renumbered(&mut self) {
        if let Some(origin) = &mut self.origin {
            origin.renumbered = true;
        }
    }

    /// Lets one more listener hear what becomes of this data.
    pub fn also_report_to(&mut self, receipt: Receipt) {
        self.receipt.merge(receipt);
    }

    /// Where the data came from, if it is replayed.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    /// Records a step of the path through the graph. See [`Origin::through`].
    pub fn pass_through(&mut self, label: impl AsRef<[u8]>) {
        self.origin = self.origin.as_ref().map(|origin| origin.through(label));
    }

    /// The same data for another branch of the graph.
    pub fn fork(&self) -> Self {
        Self {
            payload: self.payload.clone(),
            receipt: self.receipt.fork(),
            origin: self.origin.clone(),
            accepted: self.accepted,
            journaled: self.journaled.clone(),
        }
    }

    /// Adds `other`'s records after these. Both must be live data of one signal: a unit is never merged.
    pub fn merge(&mut self, other: Self) {
        debug_assert!(self.origin.is_none() && other.origin.is_none());
        let Reserved { data, memory } = Arc::unwrap_or_clone(other.payload.0);
        let ours = Arc::make_mut(&mut self.payload.0);
        ours.data.append(data);
        ours.memory.merge(memory);
        self.receipt.merge(other.receipt);
        self.journaled = match (self.journaled.take(), other.journaled) {
            (Some(ours), Some(theirs)) if ours == theirs => Some(ours),
            (None, None) => None,
            (None, _) if self.accepted => None,
            (_, None) if other.accepted => None,
            // Repeating records is better than losing them.
            _ => Some(Arc::default()),
        };
        self.accepted |= other.accepted;
    }

    /// Cuts the batch into pieces of `size` records, the last perhaps smaller.
    pub fn split(self, size: usize) -> Vec<Self> {
        let total = self.data().records();
        if total <= size {
            return vec![self];
        }
        let Reserved { data, mut memory } = Arc::unwrap_or_clone(self.payload.0);
        let bytes_per_record = memory.bytes().div_ceil(total);
        let pieces =
            data.divide(|number| Some(number / size)).into_iter().enumerate().map(|(index, piece)| {
                let range = index * size..total.min((index + 1) * size);
                let batch =
                    Self::new(piece, memory.split_off(bytes_per_record * range.len()), self.receipt.fork());
                Self {
                    origin: self.origin.as_ref().map(|origin| origin.slice(range)),
                    accepted: self.accepted,
                    journaled: self.journaled.clone(),
                    ..batch
                }
            });
        let pieces = pieces.collect();
        self.receipt.delivered();
        pieces
    }

    /// Sends each record to the numbered piece that `piece_of` gives for it, or nowhere. See [`Data::divide`].
    ///
    /// The pieces have the whole's origin, so each must [pass through](Self::pass_through) a label of its own.
    pub fn divide(self, mut piece_of: impl FnMut(usize) -> Option<usize>) -> Vec<(usize, Self)> {
        let Reserved { data, mut memory } = Arc::unwrap_or_clone(self.payload.0);
        let bytes_per_record = memory.bytes().div_ceil(data.records().max(1));
        let mut numbers = std::collections::BTreeSet::new();
        let pieces = data.divide(|record| piece_of(record).inspect(|piece| _ = numbers.insert(*piece)));
        let pieces = pieces.into_iter().map(|piece| {
            let memory = memory.split_off(bytes_per_record * piece.records());
            Self {
                origin: self.origin.clone(),
                accepted: self.accepted,
                journaled: self.journaled.clone(),
                ..Self::new(piece, memory, self.receipt.fork())
            }
        });
        let pieces = numbers.into_iter().zip(pieces).collect();
        self.receipt.delivered();
        pieces
    }

    /// Separates the data from the receipt, so that its memory can be freed before the outcome is known.
    pub fn into_parts(self) -> (Payload, Receipt, Option<Origin>) {
        (self.payload, self.receipt, self.origin)
    }
}
