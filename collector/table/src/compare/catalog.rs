//! Which table each record of a batch is bound for, and as what row.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::view::{Kind, Log, Record};
use freshet_model::{Encoded, Payload};
use freshet_runtime::{CpuPool, ExportError};

use super::{NewRow, Subject};
use crate::{Row, Table, with_row};

const NANOS_PER_MINUTE: u64 = 60_000_000_000;

/// The tables of one signal.
#[async_trait]
pub(crate) trait Catalog: Send + Sync {
    /// The tables that do not depend on the records.
    fn fixed(&self) -> Vec<Arc<Subject>>;

    /// The table that credits call `key`, if it exists and can be read.
    async fn find(&self, key: &str) -> Result<Option<Arc<Subject>>, ExportError>;

    /// Sorts the records by table. One that makes no row is left out.
    async fn sort(&self, payload: &Payload, cpu: &CpuPool) -> Result<Sorted, ExportError>;
}

#[derive(Default)]
pub(crate) struct Sorted {
    pub parts: Vec<Part>,
    /// How many records are for tables that cannot be read.
    pub unreadable: usize,
}

/// The records of a batch that are bound for one table.
#[derive(Clone)]
pub(crate) struct Part {
    pub subject: Arc<Subject>,
    /// The number of each record, in order, with the time that its row has in the table.
    pub times: Arc<Vec<(usize, i128)>>,
    pub rows: Arc<dyn NewRows>,
    /// Its records are in an earlier part too. These are their rows as another writer makes them.
    pub is_second_spelling: bool,
}

pub(crate) trait NewRows: Send + Sync {
    /// Visits the row of each record that is `wanted`, in order.
    fn for_each(
        &self,
        wanted: &dyn Fn(usize) -> bool,
        visit: &mut dyn FnMut(usize, NewRow<'_, '_>),
    );
}

pub(crate) struct StandardCatalog(pub Arc<BTreeMap<Table, Arc<Subject>>>);

#[async_trait]
impl Catalog for StandardCatalog {
    fn fixed(&self) -> Vec<Arc<Subject>> {
        self.0.values().cloned().collect()
    }

    async fn find(&self, key: &str) -> Result<Option<Arc<Subject>>, ExportError> {
        Ok(self
            .0
            .values()
            .find(|subject| *subject.key == *key)
            .cloned())
    }

    async fn sort(&self, payload: &Payload, cpu: &CpuPool) -> Result<Sorted, ExportError> {
        let subjects = self.0.clone();
        let payload = payload.clone();
        let sorting =
            cpu.run(move || sort_standard(&subjects, &freshet_codec::encoded(payload.content())));
        sorting.await.map_err(ExportError::fatal)
    }
}

fn sort_standard(subjects: &BTreeMap<Table, Arc<Subject>>, records: &Encoded) -> Sorted {
    let mut times: [Vec<_>; Table::ALL.len()] = Default::default();
    let readers = Table::ALL.map(|table| Some(&*subjects.get(&table)?.reader));
    let mut timeless = Vec::new();
    records.for_each(|record| {
        let table = Table::from(record.kind) as usize;
        let time = record.time();
        let stored = readers[table].and_then(|reader| reader.stored_time(time.into()));
        times[table].extend(stored.map(|time| (record.number, time)));
        timeless.extend(may_be_stamped(record, time).then_some((record.number, 0)));
    });
    let part = |table: Table, times: Vec<_>, is_timeless: bool| {
        Some(Part {
            subject: subjects.get(&table).filter(|_| !times.is_empty())?.clone(),
            times: Arc::new(times),
            rows: Arc::new(StandardRows {
                records: records.clone(),
                is_timeless,
            }),
            is_second_spelling: is_timeless,
        })
    };
    let tables = Table::ALL.into_iter().zip(times);
    let parts = tables.filter_map(|(table, times)| part(table, times, false));
    Sorted {
        parts: parts.chain(part(Table::Logs, timeless, true)).collect(),
        unreadable: 0,
    }
}

/// A replay gives a log without a time that of its partition. The Go exporter stores it in 1970,
/// and so are the rows that go with checkpoints of format 1.
fn may_be_stamped(record: &Record<'_>, time: u64) -> bool {
    record.kind == Kind::Log
        && time != 0
        && time.is_multiple_of(NANOS_PER_MINUTE)
        && Log::new(record.bytes).time_unix_nano() == 0
}

struct StandardRows {
    records: Encoded,
    /// Log records are shown without their observed time.
    is_timeless: bool,
}

impl NewRows for StandardRows {
    fn for_each(
        &self,
        wanted: &dyn Fn(usize) -> bool,
        visit: &mut dyn FnMut(usize, NewRow<'_, '_>),
    ) {
        self.records.for_each(|record| {
            if wanted(record.number) {
                with_row(record, |row| {
                    let time = if self.is_timeless { 0 } else { row.time };
                    visit(row.number, NewRow::Standard(&Row { time, ..*row }));
                });
            }
        });
    }
}
