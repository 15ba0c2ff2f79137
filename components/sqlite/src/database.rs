//! The database file. Everything here blocks.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use freshet_model::Origin;
use freshet_runtime::{ExportError, Rejection, Replay, Usage};
use freshet_table::{Table, Value, Warnings, render};
use rusqlite::{Connection, ErrorCode, TransactionBehavior, params_from_iter};

use crate::ledger;
use crate::rows::Rows;
use crate::schema::Plan;

const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// The write-ahead log lets people query while a replay runs. The rest makes a commit survive a power cut.
const PRAGMAS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;";

pub(crate) type Plans = BTreeMap<Table, Arc<Plan>>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Unusable(String),
}

impl Error {
    pub fn about(self, path: &Path) -> ExportError {
        use ErrorCode::{DatabaseBusy, DatabaseLocked, DiskFull, OutOfMemory, SystemIoFailure};
        let message = format!("SQLite database {}: {self}", path.display());
        let code = if let Self::Sqlite(error) = self { error.sqlite_error_code() } else { None };
        match code {
            Some(DatabaseBusy | DatabaseLocked | DiskFull | OutOfMemory | SystemIoFailure) => {
                ExportError::Retryable(message)
            }
            _ => ExportError::Fatal(message),
        }
    }
}

pub(crate) fn open(
    path: &Path,
    names: &BTreeMap<Table, String>,
    usage: &Usage,
) -> Result<(Connection, String, Plans), Error> {
    // An absolute path is never taken for a `file:` URI.
    let path = std::path::absolute(path)?;
    path.parent().map(std::fs::create_dir_all).transpose()?;
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch(PRAGMAS)?;

    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let id = ledger::prepare(&transaction)?;
    let plans = Table::of(&usage.signals)
        .map(|table| Ok((table, Arc::new(Plan::prepare(&transaction, table, &names[&table])?))));
    let plans = plans.collect::<Result<Plans, Error>>()?;
    transaction.commit()?;

    let mut warnings = Warnings::default();
    for replay in usage.replays.iter().filter(|replay| replay.expects_no_rows()) {
        for table in Table::of(&replay.signals) {
            if holds_rows_in_range(&connection, table, &plans[&table].name, replay)? {
                warnings.add_rows_in_range(replay, &names[&table]);
            }
        }
    }
    warnings.log();
    Ok((connection, id, plans))
}

fn holds_rows_in_range(
    connection: &Connection,
    table: Table,
    name: &str,
    replay: &Replay,
) -> Result<bool, Error> {
    let time = table.time_column();
    let bounds = [replay.range.start, replay.range.end].map(|instant| {
        render::to_string(Value::Time(instant.as_nanosecond().max(0).try_into().unwrap_or(u64::MAX)))
    });
    Ok(connection
        .prepare(&format!("SELECT 1 FROM {name} WHERE {time} >= ? AND {time} < ?"))?
        .exists(bounds)?)
}

/// Stores the rows in one transaction, unless the ledger has them. Returns those that the tables refused.
pub(crate) fn store(
    connection: &mut Connection,
    rows: &Rows,
    origin: Option<&Origin>,
) -> Result<Vec<Rejection>, Error> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if let Some(origin) = origin
        && let Some(refused) = ledger::find(&transaction, origin)?
    {
        return Ok(refused);
    }
    let mut refused = Vec::new();
    for table in rows.tables.values() {
        let mut insert = transaction.prepare_cached(&table.plan.insert_statement)?;
        for (record, parameters) in rows.parameters(table) {
            match insert.execute(params_from_iter(parameters)) {
                Ok(_) => {}
                // A trigger can end the whole transaction, and then the rows before this one are gone too.
                Err(error) if blames_the_row(&error) && !transaction.is_autocommit() => {
                    refused.push(Rejection { record, reason: error.to_string().into() });
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
    origin.map(|origin| ledger::record(&transaction, origin, &refused)).transpose()?;
    transaction.commit()?;
    Ok(refused)
}

fn blames_the_row(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::ConstraintViolation | ErrorCode::TooBig))
}
