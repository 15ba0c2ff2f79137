//! The exporter, and the database as the table layer sees it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use freshet_config::InvalidValue;
use freshet_model::escape::shell_word;
use freshet_model::{Cell, Encoded, Shape, Signal};
use freshet_runtime::{Attempt, ExportError, Exporter, ExporterDefaults, Pieces, Stored, Usage};
use freshet_table::{
    Database, Fitted, Fitter, MaybeReader, Misfit, OwnTableSettings, ReadColumn, Schema,
    StandardTable, Table, Tables, Typed,
};
use rusqlite::Connection;
use tokio::task::spawn_blocking;

use crate::database::{DatabaseFile, Error, Plans};
use crate::own::{self, OwnPlan};
use crate::reader::TableReader;
use crate::rows::{Rows, SharedRows};

pub(crate) struct SqliteExporter {
    pub path: PathBuf,
    pub names: BTreeMap<Table, String>,
    pub own: OwnTableSettings,
}

#[async_trait]
impl Exporter for SqliteExporter {
    type Sink = Tables<Sqlite>;

    async fn open(&self, usage: &Usage) -> Result<Self::Sink, ExportError> {
        let sqlite = Sqlite {
            path: self.path.clone(),
            names: self.names.clone(),
            file: SharedFile {
                path: self.path.clone(),
                file: Arc::default(),
            },
            id: String::new(),
            plans: Plans::new(),
        };
        Tables::open(sqlite, &self.own, usage).await
    }

    fn defaults(&self) -> ExporterDefaults {
        self.own
            .defaults(ExporterDefaults::with_timeout(Duration::from_secs(60)).sequential())
    }

    fn check(&self, signal: Signal) -> Result<(), InvalidValue> {
        self.own.check(signal)
    }
}

pub(crate) struct Sqlite {
    path: PathBuf,
    names: BTreeMap<Table, String>,
    file: SharedFile,
    /// What the file was given when Freshet first wrote to it.
    id: String,
    plans: Plans,
}

impl Sqlite {
    /// Stands for the standard tables of `signal`. It is part of tokens, so it must never change.
    fn tables_of(&self, signal: Signal) -> String {
        Table::of(&[signal])
            .map(|table| format!("{}\0", self.names[&table]))
            .collect()
    }
}

/// The open file. Clones share it.
#[derive(Clone)]
pub(crate) struct SharedFile {
    path: PathBuf,
    /// Locked only on blocking threads.
    file: Arc<Mutex<Option<DatabaseFile>>>,
}

impl SharedFile {
    pub async fn query<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, ExportError> {
        self.in_background(move |file| work(opened(file)?.connection()?))
            .await
    }

    async fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Option<DatabaseFile>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, ExportError> {
        let file = self.file.clone();
        // A panic rolls its transaction back, so what a poisoned lock guards is still sound.
        let working =
            spawn_blocking(move || work(&mut file.lock().unwrap_or_else(PoisonError::into_inner)));
        working
            .await
            .map_err(ExportError::fatal)?
            .map_err(|error| error.about(&self.path))
    }
}

fn opened(file: &mut Option<DatabaseFile>) -> Result<&mut DatabaseFile, Error> {
    file.as_mut()
        .ok_or_else(|| Error::Unusable("it has been closed".to_owned()))
}

#[async_trait]
impl Database for Sqlite {
    type Plan = OwnPlan;
    type Body = SharedRows;

    const MAX_ROWS: usize = 65_000;
    const MAX_BYTES: usize = 64 << 20;
    /// SQLite would convert a value for a column that has changed, and say nothing.
    const SCHEMA_LIFETIME: Duration = Duration::ZERO;
    const UNCANCELLABLE: bool = true;

    async fn open(
        &mut self,
        signals: &[Signal],
        usage: &Usage,
    ) -> Result<Vec<StandardTable>, ExportError> {
        let path = self.path.clone();
        let names = self.names.clone();
        let mut usage = usage.clone();
        usage.signals = signals.to_vec();
        let opening = self.file.in_background(move |file| {
            let (opened, id, plans) = DatabaseFile::open(&path, &names, &usage)?;
            *file = Some(opened);
            Ok((id, plans))
        });
        (self.id, self.plans) = opening.await?;
        let mut tables: Vec<StandardTable> = Vec::new();
        for (&table, plan) in &self.plans {
            // A signal's tables are in one file, and have one id between them.
            let is_first = tables
                .last()
                .is_none_or(|last| last.table.signal() != table.signal());
            let identity = if is_first {
                self.destination(&self.tables_of(table.signal()))
            } else {
                String::new()
            };
            tables.push(StandardTable {
                table,
                name: plan.insert.table.clone(),
                identity,
                was_empty: plan.was_empty,
            });
        }
        Ok(tables)
    }

    fn encode_standard(
        &self,
        records: &Encoded,
        pieces: &mut Pieces<SharedRows>,
    ) -> Result<(), ExportError> {
        let rows = Rows::standard(&self.plans, records, pieces)?;
        let origin = pieces.origin().through(self.tables_of(records.signal()));
        pieces.add_whole(rows.into()).origin(origin);
        Ok(())
    }

    async fn describe(&self, shape: &Shape) -> Result<Schema<OwnPlan>, ExportError> {
        let shape = shape.clone();
        self.file
            .query(move |connection| own::describe(connection, &shape))
            .await
    }

    fn fit<'a>(
        &self,
        plan: &OwnPlan,
        row: &'a [Cell],
        fitter: &Fitter<'_>,
    ) -> Result<Fitted<'a>, Misfit> {
        plan.fit(row, fitter)
    }

    fn encode(
        &self,
        plan: &Arc<OwnPlan>,
        rows: &[Vec<Typed<'_>>],
    ) -> Result<SharedRows, ExportError> {
        Ok(Rows::own(plan, rows).into())
    }

    async fn insert(
        &self,
        rows: &mut SharedRows,
        attempt: &Attempt,
    ) -> Result<Stored, ExportError> {
        let rows = rows.0.clone();
        // A transaction ends with a clear answer, so only another run can repeat it.
        let origin = attempt.replayed.then(|| attempt.origin.clone());
        let refused = self
            .file
            .in_background(move |file| opened(file)?.store(&rows, origin.as_ref()))
            .await?;
        let mut stored = Stored::default();
        stored.rejected = refused;
        Ok(stored)
    }

    async fn standard_reader(&self, table: Table) -> Result<MaybeReader, ExportError> {
        let plan = self.plans.get(&table).ok_or_else(|| table.unprepared())?;
        let columns = plan.names.iter().zip(&plan.columns);
        Ok(Ok(Box::new(TableReader {
            file: self.file.clone(),
            name: plan.insert.table.clone(),
            columns: columns
                .map(|(name, column)| ReadColumn::new(name, Some(column)))
                .collect(),
            time_column: table.time_column().to_owned(),
            absent: Some(plan.absent.clone()),
        })))
    }

    async fn own_reader(
        &self,
        plan: &Arc<OwnPlan>,
        time_column: usize,
    ) -> Result<MaybeReader, ExportError> {
        let columns = Vec::from_iter(plan.column_names().map(|name| ReadColumn::new(name, None)));
        Ok(Ok(Box::new(TableReader {
            file: self.file.clone(),
            name: plan.insert.table.clone(),
            time_column: columns[time_column].name.clone(),
            columns,
            absent: None,
        })))
    }

    fn destination(&self, tables: &str) -> String {
        format!("sqlite {} {tables}", self.id)
    }

    fn suggest(&self, query: &str) -> String {
        format!(
            "Try: sqlite3 {} {}",
            shell_word(&self.path.to_string_lossy()),
            shell_word(query)
        )
    }

    async fn close(&self) {
        // Closing folds the write-ahead log into the file. If it fails, the log stays beside it and
        // nothing is lost.
        let _ = self
            .file
            .in_background(|file| Ok(file.take().map(drop)))
            .await;
    }
}
