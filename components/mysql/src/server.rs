//! The server, as the table layer and the standard tables use it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use freshet_model::{Origin, Shape};
use freshet_table::{Attempt, ColumnType, Database, Refusal, Schema, Stored, Typed};
use jiff::tz::Offset;

use crate::body::{Body, write_typed};
use crate::config::{Config, OnDuplicate};
use crate::failure::{placed, unclear};
use crate::insert::{Insertion, Outcome, Target};
use crate::ledger::{self, Claim, Ledger};
use crate::pool::{Connection, Lease, Pool};
use crate::schema::{self, Place};
use crate::sql;

pub(crate) struct Server {
    pub config: Config,
    pool: Pool,
    /// By database. `None` where the user may not have one.
    ledgers: tokio::sync::Mutex<HashMap<String, Option<Arc<Ledger>>>>,
    /// Rows that were ignored for their key, in all.
    pub duplicates: AtomicUsize,
}

#[derive(PartialEq)]
pub(crate) struct Plan {
    target: Target,
    columns: Vec<(String, ColumnType)>,
    /// That of the server's zone. Unlike the zone, it has no hour that occurs twice, and unlike UTC it leaves a default
    /// of `CURRENT_TIMESTAMP` as it is for other clients.
    offset: Offset,
}

impl Server {
    pub fn new(config: Config) -> Self {
        let pool = Pool::new(config.max_connections);
        Self { config, pool, ledgers: Default::default(), duplicates: AtomicUsize::new(0) }
    }

    pub async fn lease(&self) -> Result<Lease<'_>, Refusal> {
        self.pool.lease(&self.config).await
    }

    pub fn placed(&self, refusal: Refusal) -> Refusal {
        placed(refusal, &self.config.dsn.address)
    }

    pub fn identity(&self, place: &Place) -> String {
        format!("mysql {} {} {};", self.config.dsn.address, place.name, place.created)
    }

    /// Stores the rows in one transaction, unless the ledger has them.
    pub async fn store(
        &self,
        target: &Target,
        body: &Body,
        origin: &Origin,
        in_doubt: bool,
    ) -> Result<Stored, Refusal> {
        let mut lease = self.lease().await?;
        let connection = &mut lease.connection;
        let minutes = body.offset.seconds() / 60;
        let sign = if minutes < 0 { '-' } else { '+' };
        let zone = format!("SET time_zone = '{sign}{:02}:{:02}'", minutes.abs() / 60, minutes.abs() % 60);

        let mut stored = Stored::default();
        let ledger =
            if target.place.transactional { self.ledger(connection, &target.place).await? } else { None };
        connection.run(&zone).await?;
        let claim = match begin(connection, ledger.as_deref(), origin, &target.place).await {
            // The fault is the ledger's, perhaps dropped, and no reason to give up this table's rows.
            Err(Refusal::Table(text) | Refusal::Rows(text)) => {
                self.ledgers.lock().await.clear();
                return Err(Refusal::Unavailable(text));
            }
            other => other?,
        };
        stored.maybe_twice = matches!(claim, Claim::Outdated) || (in_doubt && ledger.is_none());
        let outcome = match claim {
            Claim::Stored(outcome) => outcome,
            Claim::New | Claim::Outdated => {
                let outcome = insert(connection, target, body).await?;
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

        if outcome.duplicates > 0 {
            self.duplicates.fetch_add(outcome.duplicates, Ordering::Relaxed);
            let (count, rows, table) = (outcome.duplicates, body.pushed(), &target.place.name);
            tracing::warn!("{table}: {count} of {rows} rows were ignored for a duplicate key");
        }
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
    ) -> Result<Option<Arc<Ledger>>, Refusal> {
        let database = self.own_database().unwrap_or(&table.database);
        let mut ledgers = self.ledgers.lock().await;
        if let Some(known) = ledgers.get(database) {
            return Ok(known.clone());
        }
        let ledger = match Ledger::open(connection, database, self.config.create_schema).await {
            Err(Refusal::Table(text)) => {
                return Err(Refusal::Fatal(format!("cannot use {}: {text}", ledger::TABLE)));
            }
            other => other?.map(Arc::new),
        };
        if ledger.is_none() {
            tracing::warn!(
                "{} is missing or not writable, so rows whose commit goes unanswered can arrive again",
                sql::qualified(database, ledger::TABLE)
            );
        }
        ledgers.insert(database.to_owned(), ledger.clone());
        Ok(ledger)
    }

    pub fn own_database(&self) -> Option<&str> {
        Some(self.config.dsn.database.as_str()).filter(|name| !name.is_empty())
    }

    /// Tidies the ledgers and says goodbye. What fails here is pruned by age later.
    pub async fn close(&self) {
        while let Some(mut connection) = self.pool.take_idle() {
            for ledger in self.ledgers.lock().await.values().flatten() {
                let _ = ledger.forget_spent(&mut connection).await;
            }
            let _ = connection.driver.disconnect().await;
        }
    }

    async fn read_schema(&self, connection: &mut Connection, shape: &Shape) -> Result<Schema<Plan>, Refusal> {
        let table = &shape.table;
        let unplaced =
            || Refusal::Table(format!("neither the exporter nor the name {table} gives a database"));
        let database = table.database.as_deref().or(self.own_database()).ok_or_else(unplaced)?;
        if table.name.eq_ignore_ascii_case(ledger::TABLE) {
            return Err(Refusal::Table(format!("{table} is Freshet's own, and takes no rows")));
        }
        let place = self.existing(connection, database, &table.name).await?;
        let found = schema::columns(connection, database, &table.name).await?;
        let column = |name: &String| match schema::find_column(&found, name) {
            Some(column) => Ok((column.name.clone(), column.kind.clone())),
            None => Err(Refusal::Table(format!("{} has no column {}", place.name, sql::identifier(name)))),
        };
        let columns: Vec<_> = shape.columns.iter().map(column).collect::<Result<_, _>>()?;
        let (zone, offset) = schema::zone(connection, self.config.dsn.time_zone.as_deref()).await?;

        let (identity, types) =
            (self.identity(&place), columns.iter().map(|(_, kind)| kind.clone()).collect());
        let on_duplicate = self.config.on_duplicate.unwrap_or(OnDuplicate::Ignore);
        let target = Target::new(place, columns.iter().map(|(name, _)| name.as_str()), on_duplicate);
        Ok(Schema::new(types, zone, identity, Plan { target, columns, offset }))
    }

    pub async fn existing(
        &self,
        connection: &mut Connection,
        database: &str,
        table: &str,
    ) -> Result<Place, Refusal> {
        Place::find(connection, database, table).await?.ok_or_else(|| {
            let (name, user) = (sql::qualified(database, table), &self.config.dsn.username);
            Refusal::Table(format!(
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
) -> Result<Claim, Refusal> {
    if let Some(ledger) = ledger {
        ledger.prune(connection, origin).await?;
    }
    connection.run("START TRANSACTION").await?;
    match ledger {
        Some(ledger) => ledger.claim(connection, origin, table).await,
        None => Ok(Claim::New),
    }
}

async fn insert(connection: &mut Connection, target: &Target, body: &Body) -> Result<Outcome, Refusal> {
    let mut insertion =
        Insertion { connection, target, body, outcome: Outcome::default(), has_written: false };
    match insertion.run().await {
        Ok(()) => Ok(insertion.outcome),
        Err(refusal) if insertion.has_written && !target.place.transactional => Err(unclear(refusal)),
        Err(refusal) => Err(refusal),
    }
}

#[async_trait]
impl Database for Server {
    type Plan = Plan;
    type Body = Body;

    /// Few enough that a search in which every row is bad ends within the timeout.
    const MAX_ROWS: usize = 5_000;
    const MAX_BYTES: usize = 16 << 20;
    /// The server would round a value to a column that has changed, and say nothing.
    const SCHEMA_LIFETIME: std::time::Duration = std::time::Duration::ZERO;

    async fn describe(&self, shape: &Shape) -> Result<Schema<Plan>, Refusal> {
        let mut lease = self.lease().await.map_err(|refusal| self.placed(refusal))?;
        let schema = self.read_schema(&mut lease.connection, shape).await;
        if matches!(schema, Ok(_) | Err(Refusal::Table(_))) {
            lease.give_back();
        }
        schema.map_err(|refusal| self.placed(refusal))
    }

    fn encode(&self, plan: &Plan, rows: &[Vec<Typed<'_>>]) -> Result<Body, Refusal> {
        let mut body = Body::new(plan.offset);
        for row in rows {
            body.push(row.iter().zip(&plan.columns), |(value, (name, kind)), out| {
                write_typed(value, kind, plan.offset, out).map_err(|why| format!("the column {name} {why}"))
            });
        }
        Ok(body)
    }

    async fn insert(&self, plan: &Plan, body: &Body, attempt: &Attempt) -> Result<Stored, Refusal> {
        let stored = self.store(&plan.target, body, &attempt.origin, attempt.in_doubt).await;
        stored.map_err(|refusal| self.placed(refusal))
    }
}
