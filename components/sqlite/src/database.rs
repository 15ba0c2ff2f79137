//! The database file. Everything here blocks.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use freshet_model::Origin;
use freshet_runtime::{ExportError, Replay, Usage};
use freshet_table::{Table, Value, Warnings, is_descriptor_shortage, render};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, params_from_iter};

use crate::rows::Rows;
use crate::schema::StandardPlan;
use crate::{file, ledger};

const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// The write-ahead log lets people query while a replay runs. The rest makes a commit survive a
/// power cut.
const PRAGMAS: &str =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;";

/// Rows take about a kibibyte, so the usual pages of 4 KiB would waste space and system calls. The
/// size counts only for a new file, and must be set before the log is.
const BULK_PRAGMAS: &str = "PRAGMA page_size = 32768; PRAGMA cache_size = -8192;";

pub(crate) type Plans = BTreeMap<Table, StandardPlan>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Unusable(String),
    /// A user's table is missing, or lacks a column.
    #[error("{0}")]
    Table(String),
}

impl Error {
    pub fn about(self, path: &Path) -> ExportError {
        let message = format!("SQLite database {}: {self}", path.display());
        match self {
            Self::Table(_) => ExportError::Table(message),
            _ if self.may_pass(path) => ExportError::Unavailable(message),
            _ => ExportError::Fatal(message),
        }
    }

    fn may_pass(&self, path: &Path) -> bool {
        use ErrorCode::{
            CannotOpen, DatabaseBusy, DatabaseLocked, DiskFull, OutOfMemory, SystemIoFailure,
        };
        match self {
            Self::Sqlite(error) => match error.sqlite_error_code() {
                Some(DatabaseBusy | DatabaseLocked | DiskFull | OutOfMemory | SystemIoFailure) => {
                    true
                }
                // SQLite does not say why. If the permissions are in order, file descriptors have
                // run short.
                Some(CannotOpen) => file::is_writable(path),
                _ => false,
            },
            Self::Io(error) => {
                is_descriptor_shortage(error) || error.kind() == ErrorKind::StorageFull
            }
            Self::Unusable(_) | Self::Table(_) => false,
        }
    }
}

/// An open database, and what it takes to open it again.
pub(crate) struct DatabaseFile {
    connection: Connection,
    path: PathBuf,
    inode: u64,
    names: BTreeMap<Table, String>,
    usage: Usage,
}

impl DatabaseFile {
    /// Also returns the file's id and its tables.
    pub fn open(
        path: &Path,
        names: &BTreeMap<Table, String>,
        usage: &Usage,
    ) -> Result<(Self, String, Plans), Error> {
        let (connection, id, plans) = connect(path, names, usage)?;
        let inode = path.metadata()?.ino();
        let database = Self {
            connection,
            path: path.to_owned(),
            inode,
            names: names.clone(),
            usage: usage.clone(),
        };
        Ok((database, id, plans))
    }

    /// Stores the rows. Returns those that the tables refused.
    pub fn store(
        &mut self,
        rows: &Rows,
        origin: Option<&Origin>,
    ) -> Result<Vec<(usize, String)>, Error> {
        store(self.connection()?, rows, origin)
    }

    /// The connection to the file that the path now names.
    pub fn connection(&mut self) -> Result<&mut Connection, Error> {
        let is_in_place = self
            .path
            .metadata()
            .is_ok_and(|metadata| metadata.ino() == self.inode);
        if !is_in_place {
            self.reopen()?;
        }
        Ok(&mut self.connection)
    }

    fn reopen(&mut self) -> Result<(), Error> {
        // The write-ahead log has kept the old name, where the new file would discard it.
        self.connection
            .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        if !self.usage.replays.is_empty() {
            return Err(Error::Unusable(
                "it was moved or deleted during the replay".to_owned(),
            ));
        }
        // The old connection must let go of the log before the new one takes it.
        self.connection = Connection::open_in_memory()?;
        (*self, _, _) = Self::open(&self.path, &self.names, &self.usage)?;
        tracing::warn!(
            "{} was moved or deleted, so a new one is begun",
            self.path.display()
        );
        Ok(())
    }
}

fn connect(
    path: &Path,
    names: &BTreeMap<Table, String>,
    usage: &Usage,
) -> Result<(Connection, String, Plans), Error> {
    // An absolute path is never taken for a `file:` URI.
    let path = std::path::absolute(path)?;
    if usage.is_read_only {
        if !path.try_exists()? {
            return Err(Error::Unusable("there is no such file".to_owned()));
        }
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        let plans = prepare_tables(&connection, names, usage)?;
        return Ok((connection, String::new(), plans));
    }
    file::create_private(&path)?;
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch(BULK_PRAGMAS)?;
    connection.execute_batch(PRAGMAS)?;

    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let id = ledger::prepare(&transaction)?;
    let plans = prepare_tables(&transaction, names, usage)?;
    transaction.commit()?;

    let mut warnings = Warnings::default();
    for replay in usage
        .replays
        .iter()
        .filter(|replay| replay.expects_no_rows())
    {
        for table in Table::of(&replay.signals).filter(|table| plans.contains_key(table)) {
            if holds_rows_in_range(&connection, table, &plans[&table].insert.table, replay)? {
                warnings.add_rows_in_range(replay, &names[&table]);
            }
        }
    }
    warnings.log();
    Ok((connection, id, plans))
}

fn prepare_tables(
    connection: &Connection,
    names: &BTreeMap<Table, String>,
    usage: &Usage,
) -> Result<Plans, Error> {
    let prepare = |table| {
        Ok((
            table,
            StandardPlan::prepare(connection, table, &names[&table])?,
        ))
    };
    Table::of(&usage.signals).map(prepare).collect()
}

fn holds_rows_in_range(
    connection: &Connection,
    table: Table,
    name: &str,
    replay: &Replay,
) -> Result<bool, Error> {
    let time = table.time_column();
    let bounds = [replay.range.start, replay.range.end].map(|instant| {
        render::to_string(Value::Time(
            instant
                .as_nanosecond()
                .max(0)
                .try_into()
                .unwrap_or(u64::MAX),
        ))
    });
    Ok(connection
        .prepare(&format!(
            "SELECT 1 FROM {name} WHERE {time} >= ? AND {time} < ?"
        ))?
        .exists(bounds)?)
}

/// Stores the rows in one transaction, unless the ledger has them. Returns those that the tables
/// refused.
fn store(
    connection: &mut Connection,
    rows: &Rows,
    origin: Option<&Origin>,
) -> Result<Vec<(usize, String)>, Error> {
    let mut refused = BTreeMap::new();
    // Each new start has one more row to leave out, so this ends.
    loop {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if let Some(origin) = origin
            && let Some(refused) = ledger::find(&transaction, origin)?
        {
            return Ok(refused);
        }
        insert(&transaction, rows, &mut refused)?;
        if transaction.is_autocommit() {
            continue;
        }
        let refused = Vec::from_iter(refused);
        origin
            .map(|origin| ledger::record(&transaction, origin, &refused))
            .transpose()?;
        transaction.commit()?;
        return Ok(refused);
    }
}

/// Inserts the rows that are not yet `refused`. It stops early if a trigger refuses one by rolling
/// everything back.
fn insert(
    connection: &Connection,
    rows: &Rows,
    refused: &mut BTreeMap<usize, String>,
) -> Result<(), Error> {
    for table in &rows.tables {
        let statement = &table.insert.text;
        let mut insert = connection.prepare_cached(statement)?;
        for (record, parameters) in rows.parameters(table) {
            if refused.contains_key(&record) {
                continue;
            }
            let reason = match insert.execute(params_from_iter(parameters)) {
                Ok(0) => format!("a trigger on {} dropped its row", table.insert.table),
                Ok(_) => continue,
                Err(error) if blames_the_row(&error, connection, statement) => error.to_string(),
                Err(error) => return Err(error.into()),
            };
            refused.insert(record, reason);
            if connection.is_autocommit() {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn blames_the_row(error: &rusqlite::Error, connection: &Connection, statement: &str) -> bool {
    match error.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation | ErrorCode::TooBig | ErrorCode::TypeMismatch) => true,
        // An index's or a trigger's expression has failed on a value, unless the table itself has
        // changed.
        Some(ErrorCode::Unknown) => connection.prepare(statement).is_ok(),
        _ => false,
    }
}
