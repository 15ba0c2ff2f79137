//! The statements that store a body, and the search for the rows that the server refuses.
//!
//! The search stays inside the caller's transaction, so that one ledger entry covers all rows, whatever their fate.

use std::ops::Range;

use freshet_table::{Isolation, Refusal};
use mysql_async::prelude::Queryable;
use serde::{Deserialize, Serialize};

use crate::body::Body;
use crate::config::OnDuplicate;
use crate::connection::Connection;
use crate::failure::{DUPLICATE_KEY, has_code, refusal};
use crate::schema::Place;
use crate::sql;

/// Larger statements cost memory on both sides and are no faster. One row may exceed it.
const STATEMENT_BYTES: usize = 1 << 20;
/// Keeps a statement's warnings within the protocol's 16-bit count.
const STATEMENT_ROWS: usize = 5_000;

/// How rows of some columns go into one table.
#[derive(Debug, PartialEq)]
pub(crate) struct Target {
    pub place: Place,
    on_duplicate: OnDuplicate,
    /// The statement between `INSERT` and the rows, and after the rows.
    head: String,
    tail: String,
}

/// What became of the rows that were not stored. The ledger keeps it as JSON.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub rejected: Vec<(usize, String)>,
    pub duplicates: usize,
}

impl Target {
    pub fn new<'a>(place: Place, columns: impl Iterator<Item = &'a str>, on_duplicate: OnDuplicate) -> Self {
        let columns = Vec::from_iter(columns.map(sql::identifier));
        let updates = Vec::from_iter(columns.iter().map(|column| format!("{column} = VALUES({column})")));
        let tail = match on_duplicate {
            OnDuplicate::Update => format!(" ON DUPLICATE KEY UPDATE {}", updates.join(", ")),
            OnDuplicate::Ignore | OnDuplicate::Error => String::new(),
        };
        Self {
            head: format!(" INTO {} ({}) VALUES ", place.name, columns.join(", ")),
            tail,
            place,
            on_duplicate,
        }
    }
}

pub(crate) struct Insertion<'a> {
    pub connection: &'a mut Connection,
    pub target: &'a Target,
    pub body: &'a Body,
    pub outcome: Outcome,
    /// A statement has gone to the server, and it did not answer that it refused the table.
    pub has_written: bool,
}

impl Insertion<'_> {
    pub async fn run(&mut self) -> Result<(), Refusal> {
        let Self { target, body, .. } = *self;
        let frame = "INSERT IGNORE".len() + target.head.len() + target.tail.len();
        let room = self.connection.max_statement.saturating_sub(frame);
        let mut next = 0;
        while next < body.len() {
            // Without transactions, a failed statement keeps the rows before the bad one, and does not say how many.
            let most = if target.place.transactional { STATEMENT_ROWS } else { 1 };
            let rows = next..body.fitting(next, room.min(STATEMENT_BYTES)).end.min(next + most);
            next = rows.end;
            let bytes = body.values(rows.clone()).len();
            if bytes > room {
                let reason =
                    format!("the row takes {bytes} bytes, and max_allowed_packet leaves room for {room}");
                self.outcome.rejected.push((body.index(rows.start), reason));
            } else if !self.insert_ignoring(rows.clone()).await? {
                self.insert_strictly(rows).await?;
            }
        }
        Ok(())
    }

    /// Says whether `INSERT IGNORE` dealt with the rows. It is undone if it ignored anything but duplicate keys.
    async fn insert_ignoring(&mut self, rows: Range<usize>) -> Result<bool, Refusal> {
        if self.target.on_duplicate != OnDuplicate::Ignore || !self.target.place.transactional {
            return Ok(false);
        }
        self.connection.run("SAVEPOINT freshet").await?;
        match self.connection.run(&self.statement("INSERT IGNORE", rows.clone())).await {
            Err(Refusal::Rows(_)) => return Ok(false),
            other => other?,
        }
        let count = usize::from(self.connection.driver.get_warnings());
        if count == 0 {
            return Ok(true);
        }
        let warnings = self.connection.rows::<2>("SHOW WARNINGS").await?;
        let duplicates =
            warnings.iter().filter(|[_, code]| code.parse().is_ok_and(|code| DUPLICATE_KEY.contains(&code)));
        // The server may show fewer warnings than it counted, and those unseen could be anything.
        let only_duplicates = duplicates.count() == count;
        if only_duplicates {
            self.outcome.duplicates += count;
        } else {
            self.connection.run("ROLLBACK TO freshet").await?;
        }
        Ok(only_duplicates)
    }

    /// A statement that fails stores nothing, and leaves the transaction as it was.
    async fn insert_strictly(&mut self, rows: Range<usize>) -> Result<(), Refusal> {
        let mut isolation = Isolation::new(rows.len());
        while let Some(piece) = isolation.current() {
            let statement = self.statement("INSERT", rows.start + piece.start..rows.start + piece.end);
            let Err(error) = self.connection.driver.query_drop(statement).await else {
                self.has_written = true;
                isolation.stored();
                continue;
            };
            let is_ignored =
                self.target.on_duplicate == OnDuplicate::Ignore && has_code(&error, &DUPLICATE_KEY);
            match refusal(error) {
                Refusal::Rows(reason) => match isolation.refused() {
                    Some(_) if is_ignored => self.outcome.duplicates += 1,
                    Some(row) => self.outcome.rejected.push((self.body.index(rows.start + row), reason)),
                    None => {}
                },
                other => {
                    self.has_written |= !matches!(other, Refusal::Table(_));
                    return Err(other);
                }
            }
        }
        Ok(())
    }

    fn statement(&self, verb: &str, rows: Range<usize>) -> String {
        [verb, &self.target.head, self.body.values(rows), &self.target.tail].concat()
    }
}
