//! The server, and the transaction in which it stores rows, for the standard tables and users' own
//! alike.

use std::collections::HashMap;
use std::sync::Arc;

use freshet_model::Origin;
use freshet_runtime::{Attempt, Counters, Event, ExportError, Stored};
use freshet_table::{ColumnType, MaybeReader, ReadColumn};

use crate::body::Body;
use crate::config::{Config, OnDuplicate};
use crate::connection::Connection;
use crate::failure::{placed, unclear};
use crate::insert::{Insert, Insertion, Outcome, Target};
use crate::ledger::{self, Claim, Ledger};
use crate::pool::{Lease, Pool};
use crate::reader::TableReader;
use crate::schema::{Column, Place};
use crate::sql;
use crate::standard::{Plans, StandardPlan};
use crate::zone::ServerZone;

const DUPLICATES: Event = Event::warning(
    "mysql_duplicate_keys",
    "Rows that MySQL ignored for a duplicate key",
);

pub(crate) struct MySql {
    pub config: Arc<Config>,
    /// Of the standard tables, once it is open.
    pub plans: Plans,
    pool: Arc<Pool>,
    pub zone: ServerZone,
    /// By database. `None` where the user may not have one.
    ledgers: tokio::sync::Mutex<HashMap<String, Option<Arc<Ledger>>>>,
    counters: Counters,
}

impl MySql {
    pub fn new(config: Arc<Config>, counters: Counters) -> Self {
        let pool = Arc::new(Pool::new(config.max_connections));
        Self {
            config,
            pool,
            zone: ServerZone::default(),
            ledgers: Default::default(),
            plans: Plans::new(),
            counters,
        }
    }

    pub async fn lease(&self) -> Result<Lease<'_>, ExportError> {
        self.pool.lease(&self.config).await
    }

    pub fn placed(&self, refusal: ExportError) -> ExportError {
        placed(refusal, &self.config.dsn.address)
    }

    pub fn identity(&self, place: &Place) -> String {
        format!(
            "mysql {} {} {};",
            self.config.dsn.address, place.name, place.created
        )
    }

    /// Stores the rows in one transaction, unless the ledger has them.
    pub async fn store(
        &self,
        Insert { target, body }: &Insert,
        attempt: &Attempt,
    ) -> Result<Stored, ExportError> {
        let &Attempt {
            ref origin,
            signal,
            in_doubt,
            ..
        } = attempt;
        let mut lease = self.lease().await?;
        let connection = &mut lease.connection;
        let minutes = body.offset.seconds() / 60;
        let sign = if minutes < 0 { '-' } else { '+' };
        let zone = format!(
            "SET time_zone = '{sign}{:02}:{:02}'",
            minutes.abs() / 60,
            minutes.abs() % 60
        );

        let mut stored = Stored::default();
        let ledger = if target.place.transactional {
            self.ledger(connection, &target.place).await?
        } else {
            None
        };
        if in_doubt && ledger.is_none() && origin.is_compared {
            lease.give_back();
            return Err(ExportError::NeedsComparing);
        }
        connection.run(&zone).await?;
        let claim = match begin(connection, ledger.as_deref(), origin, &target.place).await {
            // The fault is the ledger's, perhaps dropped, and no reason to give up this table's
            // rows.
            Err(ExportError::Table(text) | ExportError::Records(text)) => {
                self.ledgers.lock().await.clear();
                return Err(ExportError::Unavailable(text));
            }
            other => other?,
        };
        stored.maybe_twice = (matches!(claim, Claim::Outdated) && !origin.is_compared)
            || (in_doubt && ledger.is_none());
        let outcome = match claim {
            Claim::Stored(outcome) => outcome,
            Claim::New | Claim::Outdated => {
                let outcome =
                    insert(connection, target, body, self.config.on_duplicate(signal)).await?;
                if let Some(ledger) = &ledger {
                    ledger.record(connection, origin.token(), &outcome).await?;
                }
                outcome
            }
        };
        connection.run("COMMIT").await.map_err(unclear)?;
        // Nothing is awaited from here on: a cancelled call is repeated, and would need the entry.
        lease.give_back();
        ledger.inspect(|ledger| ledger.confirmed(origin));

        let example = format!(
            "{} of {} rows for {}",
            outcome.duplicates,
            body.pushed(),
            target.place.name
        );
        self.counters
            .add_with(&DUPLICATES, outcome.duplicates, example);
        stored.skipped = outcome.duplicates;
        stored.rejected = outcome.rejected;
        stored.rejected.retain(|(row, _)| *row < body.pushed());
        stored.rejected.extend_from_slice(&body.unfit);
        Ok(stored)
    }

    /// The ledger is in the exporter's database, or beside the table if the exporter has none.
    pub async fn ledger(
        &self,
        connection: &mut Connection,
        table: &Place,
    ) -> Result<Option<Arc<Ledger>>, ExportError> {
        let database = self.own_database().unwrap_or(&table.database);
        let mut ledgers = self.ledgers.lock().await;
        if let Some(known) = ledgers.get(database) {
            return Ok(known.clone());
        }
        let ledger = match Ledger::open(connection, database, self.config.create_schema).await {
            Err(ExportError::Table(text)) => {
                return Err(ExportError::Fatal(format!(
                    "cannot use {}: {text}",
                    ledger::TABLE
                )));
            }
            other => other?.map(Arc::new),
        };
        if ledger.is_none() {
            tracing::warn!(
                "{} is missing or not writable, so rows whose commit goes unanswered can arrive \
                 again",
                sql::qualified(database, ledger::TABLE)
            );
        }
        ledgers.insert(database.to_owned(), ledger.clone());
        Ok(ledger)
    }

    /// Reads back the `columns` of `table`, whose rows are looked up by the one numbered `time`.
    pub fn reader(
        &self,
        table: &Place,
        columns: Vec<(Column, ReadColumn)>,
        time: usize,
        standard: Option<Arc<StandardPlan>>,
    ) -> MaybeReader {
        if self.config.on_duplicate == Some(OnDuplicate::Update) {
            return Err("with on_duplicate: update, rows overwrite each other".into());
        }
        let (found, columns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        if !matches!(
            found[time].value_type(),
            ColumnType::Time { .. } | ColumnType::WallClock { .. }
        ) {
            return Err(format!(
                "the column {} of {} is no DATETIME",
                found[time].name, table.name
            )
            .into());
        }
        Ok(Box::new(TableReader {
            config: self.config.clone(),
            pool: self.pool.clone(),
            name: table.name.clone(),
            ledger: sql::qualified(
                self.own_database().unwrap_or(&table.database),
                ledger::TABLE,
            ),
            time_column: sql::identifier(&found[time].name),
            columns,
            found,
            standard,
        }))
    }

    pub fn own_database(&self) -> Option<&str> {
        Some(self.config.dsn.database.as_str()).filter(|name| !name.is_empty())
    }

    /// Tidies the ledgers and says goodbye. What fails here is pruned by age later.
    pub async fn disconnect(&self) {
        while let Some(mut connection) = self.pool.take_idle() {
            for ledger in self.ledgers.lock().await.values().flatten() {
                let _ = ledger.forget_spent(&mut connection).await;
            }
            let _ = connection.driver.disconnect().await;
        }
    }

    pub async fn existing(
        &self,
        connection: &mut Connection,
        database: &str,
        table: &str,
    ) -> Result<Place, ExportError> {
        Place::find(connection, database, table)
            .await?
            .ok_or_else(|| {
                let name = sql::qualified(database, table);
                let user = &self.config.dsn.username;
                ExportError::Table(format!(
                    "the table {name} does not exist, or the user {user} has no privilege on it"
                ))
            })
    }
}

async fn begin(
    connection: &mut Connection,
    ledger: Option<&Ledger>,
    origin: &Origin,
    table: &Place,
) -> Result<Claim, ExportError> {
    if let Some(ledger) = ledger {
        ledger.prune(connection, origin).await?;
    }
    connection.run("START TRANSACTION").await?;
    match ledger {
        Some(ledger) => ledger.claim(connection, origin, table).await,
        None => Ok(Claim::New),
    }
}

async fn insert(
    connection: &mut Connection,
    target: &Target,
    body: &Body,
    on_duplicate: OnDuplicate,
) -> Result<Outcome, ExportError> {
    let mut insertion = Insertion {
        connection,
        target,
        body,
        on_duplicate,
        outcome: Outcome::default(),
        has_written: false,
    };
    match insertion.run().await {
        Ok(()) => Ok(insertion.outcome),
        Err(refusal) if insertion.has_written && !target.place.transactional => {
            Err(unclear(refusal))
        }
        Err(refusal) => Err(refusal),
    }
}
