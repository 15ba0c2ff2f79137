//! Which table each record of a batch is bound for, and as what row.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::Payload;
use freshet_runtime::{CpuPool, ExportError};

use super::{NewRow, Subject};
use crate::row::Record;
use crate::{Row, Table, for_each_row};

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
        let sorting = cpu.run(move || sort_standard(&subjects, &payload));
        sorting.await.map_err(ExportError::fatal)
    }
}

fn sort_standard(subjects: &BTreeMap<Table, Arc<Subject>>, payload: &Payload) -> Sorted {
    let mut times: [Vec<_>; Table::ALL.len()] = Default::default();
    let readers = Table::ALL.map(|table| Some(&*subjects.get(&table)?.reader));
    let mut timeless = Vec::new();
    let Ok(()) = for_each_row::<Infallible>(payload.data(), |row| {
        let table = row.table as usize;
        let stored = readers[table].and_then(|reader| reader.stored_time(row.time.into()));
        times[table].extend(stored.map(|time| (row.number, time)));
        timeless.extend(may_be_stamped(row).then_some((row.number, 0)));
        Ok(())
    });
    let part = |table: Table, times: Vec<_>, is_timeless: bool| {
        Some(Part {
            subject: subjects.get(&table).filter(|_| !times.is_empty())?.clone(),
            times: Arc::new(times),
            rows: Arc::new(StandardRows {
                payload: payload.clone(),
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
fn may_be_stamped(row: &Row<'_>) -> bool {
    let Record::Log(log) = row.record else {
        return false;
    };
    log.time_unix_nano == 0 && row.time != 0 && row.time.is_multiple_of(NANOS_PER_MINUTE)
}

struct StandardRows {
    payload: Payload,
    /// Log records are shown without their observed time.
    is_timeless: bool,
}

impl NewRows for StandardRows {
    fn for_each(
        &self,
        wanted: &dyn Fn(usize) -> bool,
        visit: &mut dyn FnMut(usize, NewRow<'_, '_>),
    ) {
        let Ok(()) = for_each_row::<Infallible>(self.payload.data(), |row| {
            match row.record {
                _ if !wanted(row.number) => {}
                Record::Log(log) if self.is_timeless => {
                    let mut log = log.clone();
                    log.observed_time_unix_nano = 0;
                    let timeless = Row {
                        time: 0,
                        record: Record::Log(&log),
                        ..*row
                    };
                    visit(row.number, NewRow::Standard(&timeless));
                }
                _ => visit(row.number, NewRow::Standard(row)),
            }
            Ok(())
        });
    }
}
