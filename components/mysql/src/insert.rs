//! The statements that store a body, and the search for the rows that the server refuses.
//!
//! The search stays inside the caller's transaction, so that one ledger entry covers all rows,
//! whatever their fate.

use std::ops::Range;
use std::sync::Arc;

use freshet_runtime::ExportError;
use freshet_table::Isolation;
use mysql_async::prelude::Queryable;
use serde::{Deserialize, Serialize};

use crate::body::Body;
use crate::compare::{self, Comparison};
use crate::config::OnDuplicate;
use crate::connection::Connection;
use crate::failure::{DUPLICATE_KEY, VALUE_CHANGED, has_code, refusal};
use crate::schema::{Column, Place};
use crate::sql;

/// Larger statements cost memory on both sides and are no faster. One row may exceed it.
const STATEMENT_BYTES: usize = 1 << 20;
/// Keeps a statement's warnings within the protocol's 16-bit count.
const STATEMENT_ROWS: usize = 5_000;

/// How rows of some columns go into one table.
#[derive(Debug, PartialEq)]
pub(crate) struct Target {
    pub place: Place,
    /// Their names are quoted.
    pub columns: Vec<(String, Comparison)>,
    /// The statement between `INSERT` and the rows.
    head: String,
    /// What follows the rows for `on_duplicate: update`.
    update: String,
}

/// Encoded rows, and their table.
pub(crate) struct Insert {
    pub target: Arc<Target>,
    pub body: Body,
}

impl freshet_runtime::Body for Insert {
    fn heap_bytes(&self) -> usize {
        self.body.heap_bytes()
    }
}

/// What became of the rows that were not stored. The ledger keeps it as JSON.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub rejected: Vec<(usize, String)>,
    pub duplicates: usize,
}

impl Target {
    pub fn new(place: Place, columns: &[Column]) -> Self {
        let names = Vec::from_iter(columns.iter().map(|column| sql::identifier(&column.name)));
        let updates = Vec::from_iter(names.iter().map(|name| format!("{name} = VALUES({name})")));
        Self {
            head: format!(" INTO {} ({}) VALUES ", place.name, names.join(", ")),
            update: format!(" ON DUPLICATE KEY UPDATE {}", updates.join(", ")),
            columns: names
                .into_iter()
                .zip(columns.iter().map(|column| column.comparison))
                .collect(),
            place,
        }
    }
}

pub(crate) struct Insertion<'a> {
    pub connection: &'a mut Connection,
    pub target: &'a Target,
    pub body: &'a Body,
    pub on_duplicate: OnDuplicate,
    pub outcome: Outcome,
    /// A statement has gone to the server, and it did not answer that it refused the table.
    pub has_written: bool,
}

impl Insertion<'_> {
    pub async fn run(&mut self) -> Result<(), ExportError> {
        let Self { target, body, .. } = *self;
        let frame = "INSERT IGNORE".len() + target.head.len() + self.tail().len();
        let room = self.connection.max_statement.saturating_sub(frame);
        let mut next = 0;
        while next < body.len() {
            // Without transactions, a failed statement keeps the rows before the bad one, and does
            // not say how many.
            let most = if target.place.transactional {
                STATEMENT_ROWS
            } else {
                1
            };
            let rows = next..body
                .fitting(next, room.min(STATEMENT_BYTES))
                .end
                .min(next + most);
            next = rows.end;
            let bytes = body.values(rows.clone()).len();
            if bytes > room {
                let reason = format!(
                    "the row takes {bytes} bytes, and max_allowed_packet leaves room for {room}"
                );
                self.outcome.rejected.push((body.index(rows.start), reason));
            } else if !self.insert_ignoring(rows.clone()).await? {
                self.insert_strictly(rows).await?;
            }
        }
        Ok(())
    }

    /// Says whether `INSERT IGNORE` dealt with the rows. It is undone if it ignored anything but
    /// duplicate keys.
    async fn insert_ignoring(&mut self, rows: Range<usize>) -> Result<bool, ExportError> {
        let may_ignore = matches!(
            self.on_duplicate,
            OnDuplicate::Ignore | OnDuplicate::Compare
        );
        if !may_ignore || !self.target.place.transactional {
            return Ok(false);
        }
        self.mark().await?;
        match self
            .connection
            .run(&self.statement("INSERT IGNORE", rows.clone()))
            .await
        {
            Err(ExportError::Records(_)) => return Ok(false),
            other => other?,
        }
        let count = usize::from(self.connection.driver.get_warnings());
        if count == 0 {
            return Ok(true);
        }
        // The server may show fewer warnings than it counted, and those unseen could be anything.
        let only_duplicates = self.warnings(&DUPLICATE_KEY).await?.len() == count;
        if only_duplicates && self.account_for_duplicates(rows, count).await? {
            return Ok(true);
        }
        self.undo().await?;
        Ok(false)
    }

    /// `count` of the rows were ignored. Says whether that much is enough to know the fate of each.
    async fn account_for_duplicates(
        &mut self,
        rows: Range<usize>,
        count: usize,
    ) -> Result<bool, ExportError> {
        if self.on_duplicate == OnDuplicate::Ignore {
            self.outcome.duplicates += count;
            return Ok(true);
        }
        let absent = compare::absent(self.connection, self.target, self.body, rows).await?;
        // Even rows that went in cannot be found, as when the server fills in a value or the user
        // may not read.
        if absent.len() > count {
            return Ok(false);
        }
        for row in absent {
            self.reject(
                row,
                format!(
                    "its key is taken by a different row of {}",
                    self.target.place.name
                ),
            );
        }
        Ok(true)
    }

    /// A statement that fails stores nothing, and leaves the transaction as it was.
    async fn insert_strictly(&mut self, rows: Range<usize>) -> Result<(), ExportError> {
        let mut isolation = Isolation::new(rows.len());
        self.mark().await?;
        while let Some(piece) = isolation.current() {
            let piece = rows.start + piece.start..rows.start + piece.end;
            let Some(Refused {
                reason,
                is_duplicate,
            }) = self.insert_once(piece).await?
            else {
                isolation.stored();
                self.mark().await?;
                continue;
            };
            let Some(row) = isolation.refused().map(|row| rows.start + row) else {
                continue;
            };
            match self.on_duplicate {
                OnDuplicate::Ignore if is_duplicate => self.outcome.duplicates += 1,
                OnDuplicate::Compare if is_duplicate => {
                    if !compare::absent(self.connection, self.target, self.body, row..row + 1)
                        .await?
                        .is_empty()
                    {
                        self.reject(row, reason);
                    }
                }
                _ => self.reject(row, reason),
            }
        }
        Ok(())
    }

    /// Even in strict mode, the server accepts some values by changing them, with only a note to
    /// say so.
    async fn insert_once(&mut self, rows: Range<usize>) -> Result<Option<Refused>, ExportError> {
        let statement = self.statement("INSERT", rows);
        if let Err(error) = self.connection.driver.query_drop(statement).await {
            let is_duplicate = has_code(&error, &DUPLICATE_KEY);
            return match refusal(error) {
                ExportError::Records(reason) => Ok(Some(Refused {
                    reason,
                    is_duplicate,
                })),
                other => {
                    self.has_written |= !matches!(other, ExportError::Table(_));
                    Err(other)
                }
            };
        }
        self.has_written = true;
        if self.connection.driver.get_warnings() == 0 {
            return Ok(None);
        }
        let Some(note) = self.warnings(&VALUE_CHANGED).await?.pop() else {
            return Ok(None);
        };
        self.undo().await?;
        let reason = match self.target.place.transactional {
            true => note,
            false => format!("it is stored only in part: {note}"),
        };
        Ok(Some(Refused {
            reason,
            is_duplicate: false,
        }))
    }

    /// The messages of the last statement's warnings that have one of `codes`.
    async fn warnings(&mut self, codes: &[u16]) -> Result<Vec<String>, ExportError> {
        let mut warnings = self.connection.rows::<3>("SHOW WARNINGS").await?;
        warnings.retain(|[_, code, _]| code.parse().is_ok_and(|code| codes.contains(&code)));
        Ok(warnings
            .into_iter()
            .map(|[_, _, message]| message)
            .collect())
    }

    /// Sets the point to which [`Self::undo`] returns.
    async fn mark(&mut self) -> Result<(), ExportError> {
        if self.target.place.transactional {
            self.connection.run("SAVEPOINT freshet").await
        } else {
            Ok(())
        }
    }

    async fn undo(&mut self) -> Result<(), ExportError> {
        if self.target.place.transactional {
            self.connection.run("ROLLBACK TO freshet").await
        } else {
            Ok(())
        }
    }

    fn reject(&mut self, row: usize, reason: String) {
        self.outcome.rejected.push((self.body.index(row), reason));
    }

    fn tail(&self) -> &str {
        if self.on_duplicate == OnDuplicate::Update {
            &self.target.update
        } else {
            ""
        }
    }

    fn statement(&self, verb: &str, rows: Range<usize>) -> String {
        [verb, &self.target.head, self.body.values(rows), self.tail()].concat()
    }
}

/// Why the rows of one statement were not stored.
struct Refused {
    reason: String,
    is_duplicate: bool,
}
