//! The tokens of the replayed batches that are stored. An entry is written in the transaction that
//! writes its rows.

use freshet_model::Origin;
use rusqlite::{Connection, OptionalExtension, params};

use crate::database::Error;

const VERSION: i64 = 1;

/// `refused` is a JSON array of `[record, reason]`: the rows that the table's own constraints
/// turned away. A resent batch must report them again, or its source would be taken for delivered.
const CREATE: &str = "
    CREATE TABLE IF NOT EXISTS freshet_ledger (
      token BLOB PRIMARY KEY,
      job BLOB NOT NULL,
      unit INTEGER NOT NULL,
      refused TEXT NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS freshet_ledger_unit ON freshet_ledger (job, unit);";

/// Returns the id that the file was given when Freshet first wrote to it.
pub(crate) fn prepare(connection: &Connection) -> Result<String, Error> {
    // A table of its own, because `user_version` belongs to whoever else uses the file.
    connection.execute_batch(
        "CREATE TABLE IF NOT EXISTS freshet_format (version INTEGER NOT NULL, id TEXT NOT NULL)",
    )?;
    match connection
        .query_row("SELECT version FROM freshet_format", [], |row| row.get(0))
        .optional()?
    {
        None => drop(connection.execute(
            "INSERT INTO freshet_format VALUES (?, hex(randomblob(16)))",
            [VERSION],
        )?),
        Some(VERSION) => {}
        Some(other) => {
            let advice = "use the release that wrote it, or another file";
            return Err(Error::Unusable(format!(
                "its ledger has format {other}, not {VERSION}; {advice}"
            )));
        }
    }
    connection.execute_batch(CREATE)?;
    Ok(connection.query_row("SELECT id FROM freshet_format", [], |row| row.get(0))?)
}

/// If the batch is already stored, the rows that were refused then.
pub(crate) fn find(
    connection: &Connection,
    origin: &Origin,
) -> Result<Option<Vec<(usize, String)>>, Error> {
    let mut query =
        connection.prepare_cached("SELECT refused FROM freshet_ledger WHERE token = ?")?;
    let refused: Option<String> = query
        .query_row([origin.token().as_bytes()], |row| row.get(0))
        .optional()?;
    let Some(refused) = refused else {
        return Ok(None);
    };
    let refused: Vec<(usize, String)> = serde_json::from_str(&refused)
        .map_err(|error| Error::Unusable(format!("its ledger is damaged: {error}")))?;
    Ok(Some(refused))
}

/// Notes the batch, and forgets those of its job that will never be sent again.
pub(crate) fn record(
    connection: &Connection,
    origin: &Origin,
    refused: &[(usize, String)],
) -> Result<(), Error> {
    let refused = serde_json::json!(refused).to_string();
    let job = origin.job.as_bytes();
    connection
        .prepare_cached("DELETE FROM freshet_ledger WHERE job = ? AND unit < ?")?
        .execute(params![job, origin.lowest_unfinished.cast_signed()])?;
    connection
        .prepare_cached("INSERT INTO freshet_ledger VALUES (?, ?, ?, ?)")?
        .execute(params![
            origin.token().as_bytes(),
            job,
            origin.unit.cast_signed(),
            refused
        ])?;
    Ok(())
}
