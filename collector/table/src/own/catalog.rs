//! Users' tables, as a replay compares them.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::{Payload, Shape, TableName};
use freshet_runtime::{CpuPool, ExportError, Terms, timed};
use jiff::tz::Offset;
use tokio::sync::Mutex;

use super::mapping::{Group, Mapping};
use super::schemas::{Schemas, Shared};
use crate::compare::{Catalog, NewRow, NewRows, Part, Sorted, Subject};
use crate::convert::Zones;
use crate::{ColumnType, Database, Fitter, Typed, Unreadable};

pub(crate) struct OwnCatalog<D: Database> {
    schemas: Arc<Schemas<D>>,
    mapping: Arc<Mapping>,
    terms: Terms,
    /// The only table, unless the records name theirs.
    fixed: Option<Arc<Subject>>,
    /// `None` for a table that cannot be read.
    tables: Mutex<HashMap<TableName, Option<Arc<OwnTable<D>>>>>,
}

struct OwnTable<D: Database> {
    subject: Arc<Subject>,
    schemas: Arc<Schemas<D>>,
    schema: Shared<D>,
    shape: Shape,
    time_column: usize,
    signal: freshet_model::Signal,
    secondary_times: Vec<usize>,
}

impl<D: Database> OwnCatalog<D> {
    pub async fn open(
        schemas: Arc<Schemas<D>>,
        mapping: Arc<Mapping>,
        terms: &Terms,
    ) -> Result<Result<Self, Unreadable>, ExportError> {
        let mut catalog = Self {
            schemas,
            mapping,
            terms: terms.clone(),
            fixed: None,
            tables: Mutex::default(),
        };
        if let Some(shape) = catalog.mapping.fixed_shape() {
            let table = match catalog.describe(&shape.table).await? {
                Ok(table) => table,
                Err(why) => return Ok(Err(why)),
            };
            catalog.fixed = Some(table.subject.clone());
            catalog.tables.get_mut().insert(shape.table, Some(table));
        }
        Ok(Ok(catalog))
    }

    async fn describe(
        &self,
        name: &TableName,
    ) -> Result<Result<Arc<OwnTable<D>>, Unreadable>, ExportError> {
        let columns = self.mapping.columns();
        let shape = Shape::new(name.clone(), columns.names().to_vec());
        let database = &self.schemas.database;
        let schema = Arc::new(timed(self.terms.timeout, database.describe(&shape)).await?);
        let Some(time_column) = self.time_column(&schema.types) else {
            return Ok(Err(format!(
                "{name} has no column of a time type for the record's time"
            )
            .into()));
        };
        let reader = match database.own_reader(&schema.plan, time_column).await? {
            Ok(reader) => reader,
            Err(why) => return Ok(Err(why)),
        };
        match timed(self.terms.timeout, reader.catch_up()).await {
            Err(ExportError::Table(why)) => return Ok(Err(why.into())),
            other => other?,
        };
        let subject = Subject::new(
            name.to_string().into(),
            reader,
            &shape.columns[time_column],
            &self.terms.columns,
            &columns.unsteady(),
        );
        Ok(Ok(Arc::new(OwnTable {
            subject: Arc::new(subject),
            schemas: self.schemas.clone(),
            schema,
            shape,
            time_column,
            signal: self.terms.signal,
            secondary_times: columns.secondary_times(self.terms.signal),
        })))
    }

    /// The column by which rows are looked up: best the record's own time, and else one that is
    /// never null.
    fn time_column(&self, types: &[ColumnType]) -> Option<usize> {
        let columns = self.mapping.columns();
        let is_time = |kind: &ColumnType| {
            matches!(kind, ColumnType::Time { .. } | ColumnType::WallClock { .. })
        };
        let may_hold_time = |column: &usize| match &types[*column] {
            ColumnType::Nullable(inner) => is_time(inner),
            other => is_time(other),
        };
        let signal = self.terms.signal;
        let mut plain_times = columns
            .own_times(signal)
            .into_iter()
            .chain(columns.secondary_times(signal));
        let unsteady = columns.unsteady();
        plain_times.find(may_hold_time).or_else(|| {
            (0..types.len()).find(|column| is_time(&types[*column]) && !unsteady.contains(column))
        })
    }

    /// `None` if it cannot be read, or does not exist.
    async fn table(&self, name: &TableName) -> Result<Option<Arc<OwnTable<D>>>, ExportError> {
        let mut tables = self.tables.lock().await;
        if let Some(known) = tables.get(name) {
            return Ok(known.clone());
        }
        let table = match self.describe(name).await {
            // The insert reports that.
            Err(ExportError::Table(_)) => return Ok(None),
            other => other?,
        };
        let warn = |why: &Unreadable| {
            tracing::warn!("{name} cannot be read back, so its rows are not looked for: {why}")
        };
        let table = table.inspect_err(warn).ok();
        tables.insert(name.clone(), table.clone());
        Ok(table)
    }
}

#[async_trait]
impl<D: Database> Catalog for OwnCatalog<D> {
    fn fixed(&self) -> Vec<Arc<Subject>> {
        self.fixed.iter().cloned().collect()
    }

    async fn find(&self, key: &str) -> Result<Option<Arc<Subject>>, ExportError> {
        let Ok(name) = key.parse() else {
            return Ok(None);
        };
        Ok(self.table(&name).await?.map(|table| table.subject.clone()))
    }

    async fn sort(&self, payload: &Payload, cpu: &CpuPool) -> Result<Sorted, ExportError> {
        let mapping = self.mapping.clone();
        let payload = payload.clone();
        let tabulating = cpu.run(move || mapping.tabulate(payload.data()));
        let tabulated = tabulating.await.map_err(ExportError::fatal)?;
        let mut sorted = Sorted::default();
        for group in tabulated.map_err(ExportError::fatal)?.groups {
            let Some(table) = self.table(&group.rows.shape().table).await? else {
                sorted.unreadable += group.records.len();
                continue;
            };
            let sorting = cpu.run(move || OwnRows { table, group }.into_part());
            sorted
                .parts
                .push(sorting.await.map_err(ExportError::fatal)?);
        }
        Ok(sorted)
    }
}

impl<D: Database> OwnTable<D> {
    fn fitter(&self) -> Fitter<'_> {
        Fitter {
            shape: &self.shape,
            types: &self.schema.types,
            zones: Zones {
                exporter: self.schemas.timezone.as_ref(),
                server: &self.schema.server_zone,
            },
            signal: self.signal,
            replayed: true,
            secondary_times: &self.secondary_times,
        }
    }
}

struct OwnRows<D: Database> {
    table: Arc<OwnTable<D>>,
    group: Group,
}

impl<D: Database> OwnRows<D> {
    fn into_part(self) -> Part {
        let table = &self.table;
        let fitter = table.fitter();
        let column = table.time_column;
        let mut times = Vec::with_capacity(self.group.records.len());
        for (record, row) in self.group.records.iter().zip(self.group.rows.iter()) {
            let time = match fitter.cell(&row[column], column, &table.shape.columns[column]) {
                Ok(Typed::Time(time)) => Some(time),
                Ok(Typed::WallClock(clock)) => Offset::UTC
                    .to_timestamp(clock)
                    .ok()
                    .map(|time| time.as_nanosecond()),
                _ => None,
            };
            let stored = time.and_then(|time| table.subject.reader.stored_time(time));
            times.extend(stored.map(|time| (*record, time)));
        }
        Part {
            subject: table.subject.clone(),
            times: Arc::new(times),
            rows: Arc::new(self),
            is_second_spelling: false,
        }
    }
}

impl<D: Database> NewRows for OwnRows<D> {
    fn for_each(
        &self,
        wanted: &dyn Fn(usize) -> bool,
        visit: &mut dyn FnMut(usize, NewRow<'_, '_>),
    ) {
        let table = &self.table;
        let fitter = table.fitter();
        for (record, row) in self.group.records.iter().zip(self.group.rows.iter()) {
            if wanted(*record)
                && let Ok(fitted) = table.schemas.database.fit(&table.schema.plan, row, &fitter)
            {
                visit(*record, NewRow::Own(&fitted.values, fitted.loss.as_deref()));
            }
        }
    }
}
