//! The tokens of the batches that are stored. An entry is written in the transaction that writes
//! its rows.

use std::collections::HashMap;
use std::sync::Mutex;

use freshet_model::{JobId, Origin, Token};
use freshet_runtime::ExportError;
use mysql_async::prelude::Queryable;

use crate::connection::Connection;
use crate::failure::{DENIED, DUPLICATE_KEY, has_code, refusal};
use crate::insert::Outcome;
use crate::pool::lock;
use crate::schema::Place;
use crate::sql;

pub(crate) const TABLE: &str = "freshet_ledger";
/// The table's comment.
const FORMAT: &str = "Freshet ledger, format 1";
/// Live data has the nil job, and for its unit the day on which it was written.
const COLUMNS: &str = "token BINARY(16) PRIMARY KEY, job BINARY(16) NOT NULL, unit BIGINT \
                       UNSIGNED NOT NULL, table_created BIGINT UNSIGNED NOT NULL, outcome \
                       LONGBLOB, KEY (job, unit)";
/// How long the entries of live data that a crash left behind are kept.
const LIVE_DAYS: u64 = 7;
/// Entries of confirmed live data are deleted this many at a time.
const SPENT_AT_ONCE: usize = 100;
/// What a token takes in a list.
const TOKEN_BYTES: usize = 36;

pub(crate) struct Ledger {
    name: String,
    /// Tokens of live data whose commit was confirmed, so that they will never be sent again.
    spent: Mutex<Vec<Token>>,
    /// For each job, the unit below which no entry is left.
    pruned: Mutex<HashMap<JobId, u64>>,
}

pub(crate) enum Claim {
    New,
    /// The rows are stored, and this became of the exceptions.
    Stored(Outcome),
    /// The rows went into a table of this name that has since been rebuilt or replaced.
    Outdated,
}

impl Ledger {
    /// The ledger of `database`, unless the user may not have one.
    pub async fn open(
        connection: &mut Connection,
        database: &str,
        create: bool,
    ) -> Result<Option<Self>, ExportError> {
        let name = sql::qualified(database, TABLE);
        let mut place = Place::find(connection, database, TABLE).await?;
        if place.is_none() && create {
            let create = format!(
                "CREATE TABLE IF NOT EXISTS {name} ({COLUMNS}) ENGINE = InnoDB COMMENT '{FORMAT}'"
            );
            if is_allowed(connection, &create).await? {
                place = Place::find(connection, database, TABLE).await?;
            }
        }
        let Some(place) = place.filter(|place| place.transactional) else {
            return Ok(None);
        };
        if place.comment != FORMAT {
            let advice = "use the release that made it, or another database";
            return Err(ExportError::Fatal(format!(
                "{name} is {:?}, not {FORMAT:?}; {advice}",
                place.comment
            )));
        }
        for trial in [
            format!("INSERT INTO {name} SELECT * FROM {name} WHERE FALSE"),
            format!("UPDATE {name} SET outcome = NULL WHERE FALSE"),
            format!("DELETE FROM {name} WHERE FALSE"),
        ] {
            if !is_allowed(connection, &trial).await? {
                return Ok(None);
            }
        }
        Ok(Some(Self {
            name,
            spent: Mutex::default(),
            pruned: Mutex::default(),
        }))
    }

    /// Enters the token before the rows. If an earlier attempt is still open on the server, this
    /// waits for its end.
    pub async fn claim(
        &self,
        connection: &mut Connection,
        origin: &Origin,
        table: &Place,
    ) -> Result<Claim, ExportError> {
        let name = &self.name;
        let token = literal(origin.token());
        let job = sql::bytes(origin.job.as_bytes());
        let unit = if origin.job.is_nil() {
            today()
        } else {
            origin.unit
        };
        let insert = format!(
            "INSERT INTO {name} VALUES ({token}, {job}, {unit}, {}, NULL)",
            table.created
        );
        match connection.driver.query_drop(insert).await {
            Ok(()) => return Ok(Claim::New),
            Err(error) if has_code(&error, &DUPLICATE_KEY) => {}
            Err(error) => return Err(refusal(error)),
        }
        let query =
            format!("SELECT table_created, outcome FROM {name} WHERE token = {token} FOR UPDATE");
        let [created, outcome] = connection.row(&query).await?;
        if created != table.created.to_string() {
            let renew = format!(
                "UPDATE {name} SET table_created = {}, outcome = NULL WHERE token = {token}",
                table.created
            );
            return connection.run(&renew).await.map(|()| Claim::Outdated);
        }
        let outcome = if outcome.is_empty() {
            Ok(Outcome::default())
        } else {
            serde_json::from_str(&outcome)
        };
        outcome
            .map(Claim::Stored)
            .map_err(|error| ExportError::Fatal(format!("{name} is damaged: {error}")))
    }

    /// A resent batch must report its exceptions again, or its source would be taken for delivered.
    pub async fn record(
        &self,
        connection: &mut Connection,
        token: Token,
        outcome: &Outcome,
    ) -> Result<(), ExportError> {
        if outcome.rejected.is_empty() && outcome.duplicates == 0 {
            return Ok(());
        }
        let update = |outcome: &Outcome| {
            let json = sql::string(&serde_json::json!(outcome).to_string());
            format!(
                "UPDATE {} SET outcome = {json} WHERE token = {}",
                self.name,
                literal(token)
            )
        };
        let mut statement = update(outcome);
        if statement.len() > connection.max_statement {
            let rejected = outcome
                .rejected
                .iter()
                .map(|(row, _)| (*row, "refused".to_owned()))
                .collect();
            statement = update(&Outcome {
                rejected,
                ..*outcome
            });
        }
        if statement.len() > connection.max_statement {
            return Err(ExportError::Records(
                "too many rows were refused to note them within max_allowed_packet".to_owned(),
            ));
        }
        connection.run(&statement).await
    }

    /// The caller has heard that this insert is committed.
    pub fn confirmed(&self, origin: &Origin) {
        if origin.job.is_nil() {
            lock(&self.spent).push(origin.token());
        }
    }

    /// Forgets what will never be sent again. It runs outside any transaction.
    pub async fn prune(
        &self,
        connection: &mut Connection,
        origin: &Origin,
    ) -> Result<(), ExportError> {
        if lock(&self.spent).len() >= SPENT_AT_ONCE {
            self.forget_spent(connection).await?;
        }
        let bound = if origin.job.is_nil() {
            today().saturating_sub(LIVE_DAYS)
        } else {
            origin.lowest_unfinished
        };
        if lock(&self.pruned)
            .get(&origin.job)
            .is_some_and(|pruned| *pruned >= bound)
        {
            return Ok(());
        }
        // Deleting by the range would lock the gap in which other transactions are making their
        // entries.
        let job = sql::bytes(origin.job.as_bytes());
        let query = format!(
            "SELECT HEX(token) FROM {} WHERE job = {job} AND unit < {bound}",
            self.name
        );
        let tokens = connection
            .rows(&query)
            .await?
            .into_iter()
            .filter_map(|[token]| hex::decode(token).ok());
        self.delete(connection, tokens.map(|token| sql::bytes(&token)).collect())
            .await?;
        lock(&self.pruned).insert(origin.job, bound);
        Ok(())
    }

    pub async fn forget_spent(&self, connection: &mut Connection) -> Result<(), ExportError> {
        let tokens = lock(&self.spent).drain(..).map(literal).collect();
        self.delete(connection, tokens).await
    }

    async fn delete(
        &self,
        connection: &mut Connection,
        tokens: Vec<String>,
    ) -> Result<(), ExportError> {
        for tokens in tokens.chunks((connection.max_statement / 2 / TOKEN_BYTES).clamp(1, 1000)) {
            // Only this form of DELETE takes the hint, without which a small table is scanned and
            // all of it locked.
            let from = format!("{} FORCE INDEX (PRIMARY)", self.name);
            connection
                .run(&format!(
                    "DELETE {} FROM {from} WHERE token IN ({})",
                    self.name,
                    tokens.join(",")
                ))
                .await?;
        }
        Ok(())
    }
}

async fn is_allowed(connection: &mut Connection, statement: &str) -> Result<bool, ExportError> {
    match connection.driver.query_drop(statement).await {
        Ok(()) => Ok(true),
        Err(error) if has_code(&error, &DENIED) => Ok(false),
        Err(error) => Err(refusal(error)),
    }
}

fn literal(token: Token) -> String {
    sql::bytes(token.as_bytes())
}

fn today() -> u64 {
    jiff::Timestamp::now().as_second().unsigned_abs() / 86_400
}
