//! Taking records out of a batch that is being edited, and keeping them as they came.

use std::collections::BTreeSet;

use freshet_model::{Batch, Data, Payload, point_count};

/// The records of one batch that must not go on.
pub(super) struct Quarantine {
    /// The batch before any edit. A replay keeps its source instead, which spares the copy.
    received: Option<Payload>,
    /// For each record that the batch holds, its number in `received`. One that a statement made
    /// has none.
    numbers: Vec<Option<usize>>,
    /// How many points each scope of metrics held when `numbers` was last right.
    scope_sizes: Vec<usize>,
    /// The records taken so far, and the first reason.
    taken: Option<(Data, String)>,
}

impl Quarantine {
    pub fn new(batch: &Batch) -> Self {
        let received = batch.origin().is_none().then(|| batch.payload());
        let numbers = (0..batch.records())
            .map(|number| received.is_some().then_some(number))
            .collect();
        Self {
            received,
            numbers,
            scope_sizes: scope_sizes(batch.data()),
            taken: None,
        }
    }

    /// Takes the records with these numbers out of `batch`, along with any resource or scope that
    /// has none.
    pub fn take(&mut self, batch: &mut Batch, records: &BTreeSet<usize>, reason: String) {
        self.count_added_points(batch.data());
        let received_as = |record: usize| self.numbers.get(record).copied().flatten();
        let empty = Data::empty(batch.signal());
        let edited = std::mem::replace(batch.data_mut(), empty.clone());
        let taken = &mut self.taken.get_or_insert((empty, reason)).0;
        if let Some(received) = &self.received {
            let originals = BTreeSet::from_iter(records.iter().copied().filter_map(received_as));
            taken.append(
                received
                    .data()
                    .clone()
                    .select(|record| originals.contains(&record)),
            );
        }
        taken.append(
            edited
                .clone()
                .select(|record| records.contains(&record) && received_as(record).is_none()),
        );

        *batch.data_mut() = edited.select(|record| !records.contains(&record));
        batch.note_renumbered();
        let kept = self
            .numbers
            .iter()
            .enumerate()
            .filter(|(record, _)| !records.contains(record));
        self.numbers = kept.map(|(_, number)| *number).collect();
        self.scope_sizes = scope_sizes(batch.data());
    }

    pub fn hand_over(self, batch: &mut Batch) {
        // If only a resource or a scope without records was taken, nothing is missing.
        if let Some((records, reason)) = self.taken.filter(|(records, _)| records.records() > 0) {
            batch.set_aside(records, reason);
        }
    }

    /// Statements add records only as new metrics, which go to the end of their scope.
    fn count_added_points(&mut self, data: &Data) {
        let mut end = 0;
        for (before, now) in self.scope_sizes.iter().zip(scope_sizes(data)) {
            let at = end + before;
            self.numbers.splice(
                at..at,
                std::iter::repeat_n(None, now.saturating_sub(*before)),
            );
            end += now;
        }
    }
}

fn scope_sizes(data: &Data) -> Vec<usize> {
    let Data::Metrics(groups) = data else {
        return Vec::new();
    };
    let scopes = groups.iter().flat_map(|group| &group.scope_metrics);
    scopes
        .map(|scope| scope.metrics.iter().map(point_count).sum())
        .collect()
}
