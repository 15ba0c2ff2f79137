//! The exporter, as the runtime sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use async_trait::async_trait;
use freshet_model::escape::shell_word;
use freshet_model::{Data, Origin, Signal};
use freshet_runtime::{ExportError, Exporter, Progress, Rejection, Report, Request, Usage};
use freshet_table::{Incomplete, Table};
use tokio::task::{JoinError, JoinHandle, spawn_blocking};

use crate::database::{Database, Error, Plans};
use crate::rows::Rows;

pub(crate) struct Sqlite {
    file: Arc<File>,
    id: OnceLock<String>,
    plans: OnceLock<Plans>,
    used: Mutex<BTreeSet<Table>>,
}

struct File {
    path: PathBuf,
    names: BTreeMap<Table, String>,
    /// Locked only on blocking threads.
    connection: Mutex<Option<Database>>,
}

impl Sqlite {
    pub fn new(path: PathBuf, names: BTreeMap<Table, String>) -> Self {
        let file = Arc::new(File { path, names, connection: Mutex::default() });
        Self { file, id: OnceLock::new(), plans: OnceLock::new(), used: Mutex::default() }
    }
}

impl File {
    /// Stands for the tables that hold `signal`.
    fn tables_of(&self, signal: Signal) -> String {
        Table::of(&[signal]).map(|table| format!("{}\0", self.names[&table])).collect()
    }

    fn outcome<T>(&self, joined: Result<Result<T, Error>, JoinError>) -> Result<T, ExportError> {
        joined
            .unwrap_or_else(|error| Err(Error::Unusable(error.to_string())))
            .map_err(|error| error.about(&self.path))
    }
}

/// A transaction rolls back when a panic unwinds it, so what a poisoned lock guards is still sound.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[async_trait]
impl Exporter for Sqlite {
    async fn prepare(&self, usage: &Usage) -> Result<(), ExportError> {
        let (file, usage) = (self.file.clone(), usage.clone());
        let opening = spawn_blocking(move || {
            let (connection, id, plans) = Database::open(&file.path, &file.names, &usage)?;
            *lock(&file.connection) = Some(connection);
            Ok((id, plans))
        });
        let (id, plans) = self.file.outcome(opening.await)?;
        self.id.get_or_init(|| id);
        self.plans.get_or_init(|| plans);
        Ok(())
    }

    fn encode(&self, data: &Data, origin: Option<&Origin>) -> Result<Box<dyn Request>, ExportError> {
        let not_open = || ExportError::Retryable("the database has not been opened yet".to_owned());
        let rows = Arc::new(Rows::encode(self.plans.get().ok_or_else(not_open)?, data)?);
        let origin = origin.map(|origin| origin.through(self.file.tables_of(data.signal())));
        lock(&self.used).extend(rows.tables.keys());
        Ok(Box::new(Write { file: self.file.clone(), rows, origin, running: None }))
    }

    fn destination(&self, signal: Signal) -> Option<String> {
        self.id.get().map(|id| format!("sqlite {id} {}", self.file.tables_of(signal)))
    }

    fn was_empty(&self, signal: Signal) -> bool {
        let plans = self.plans.get().into_iter().flatten();
        plans.filter(|(table, _)| table.signal() == signal).all(|(_, plan)| plan.was_empty)
    }

    async fn shutdown(&self) {
        let file = self.file.clone();
        // Closing folds the write-ahead log into the file. If it fails, the log stays beside it and nothing is lost.
        let _ = spawn_blocking(move || drop(lock(&file.connection).take())).await;
    }

    fn summary(&self) -> Vec<String> {
        let path = shell_word(&self.file.path.to_string_lossy());
        let line = |table: &Table| {
            let query = table.sample_query(&self.plans.get()?.get(table)?.name);
            Some(format!("Try: sqlite3 {path} {}", shell_word(&query)))
        };
        lock(&self.used).first().and_then(line).into_iter().collect()
    }
}

struct Write {
    file: Arc<File>,
    rows: Arc<Rows>,
    origin: Option<Origin>,
    /// A transaction cannot be cancelled. After a timeout the next call waits for this one, and starts no other.
    running: Option<JoinHandle<Result<Vec<Rejection>, Error>>>,
}

#[async_trait]
impl Request for Write {
    async fn send_next(&mut self) -> Result<Progress, ExportError> {
        let running = self.running.get_or_insert_with(|| {
            let (file, rows, origin) = (self.file.clone(), self.rows.clone(), self.origin.clone());
            spawn_blocking(move || match lock(&file.connection).as_mut() {
                Some(connection) => connection.store(&rows, origin.as_ref()),
                None => Err(Error::Unusable("it has been closed".to_owned())),
            })
        });
        let joined = running.await;
        self.running = None;
        let mut report = Report::default();
        report.rejected = self.file.outcome(joined)?;
        report.rejected.extend_from_slice(&self.rows.rejected);
        let mut incomplete = Incomplete::default();
        for (record, why) in &self.rows.losses {
            incomplete.add(*record, why);
        }
        incomplete.report(&mut report);
        Ok(Progress::Done(report))
    }

    fn heap_bytes(&self) -> usize {
        self.rows.heap_bytes()
    }
}
