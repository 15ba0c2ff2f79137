//! Tables that users made: ClickHouse's part of the shared table layer.

mod expiry;
mod wire;

use std::io;
use std::sync::{Arc, Once};

use bytes::Bytes;
use freshet_model::{Origin, Shape};
use freshet_runtime::{Attempt, ExportError, Replay, Stored};
use freshet_table::{
    ColumnType, Field, MaybeReader, Misfit, ReadColumn, Schema, Typed, zone_named,
};
use jiff::Timestamp;

use self::expiry::{Expiry, Fate};
use self::wire::Wire;
use crate::catalog::{self, FoundColumn, FoundTable};
use crate::config::{Config, OnExpired};
use crate::encode::BEYOND_HORIZON;
use crate::native::Block;
use crate::reader::{Spelling, TableReader};
use crate::server::Hosts;
use crate::sql::{identifier, qualified};
use crate::statement::{Described, Statement};

pub(crate) struct UserTables {
    pub config: Arc<Config>,
    pub server: Arc<Hosts>,
    /// Those whose records come here.
    pub replays: Vec<Replay>,
}

pub(crate) struct OwnPlan {
    /// The table's name, qualified and quoted.
    name: String,
    found: FoundTable,
    statement: Statement,
    columns: Vec<(String, Wire)>,
    expiry: Expiry,
    replay_warnings: Once,
}

/// The rest follows from these.
impl PartialEq for OwnPlan {
    fn eq(&self, other: &Self) -> bool {
        self.found == other.found && self.statement == other.statement
    }
}

pub(crate) struct Body {
    plan: Arc<OwnPlan>,
    /// `None` if every row is left out.
    frames: Option<Bytes>,
    expired: Vec<usize>,
    misfits: Vec<(usize, String)>,
}

impl Body {
    pub fn heap_bytes(&self) -> usize {
        self.frames.as_ref().map_or(0, Bytes::len)
    }
}

impl UserTables {
    /// A table's name may depend on the records, so this cannot be done at the start.
    fn check_replay(
        &self,
        plan: &OwnPlan,
        body: &Body,
        origin: &Origin,
    ) -> Result<(), ExportError> {
        let OwnPlan {
            name,
            found,
            expiry,
            ..
        } = plan;
        let replays = &self.replays;
        let deleting = replays
            .iter()
            .find(|replay| replay.deletes_source && !self.config.allow_delete_with_ttl);
        if let Some(why) = deleting
            .and_then(|replay| found.objection_to_deleting(name, &expiry.text, &replay.receiver))
        {
            return Err(ExportError::Fatal(why));
        } else if !body.expired.is_empty()
            && self.config.on_expired.for_rows_of(origin) == OnExpired::Fail
        {
            let ways = "Write to a table without a TTL, lengthen this one's with ALTER TABLE ... \
                        MODIFY TTL, or set on_expired: skip to leave such rows out";
            return Err(ExportError::Fatal(format!(
                "{}. {ways}",
                plan.explain_expiry()
            )));
        }
        plan.replay_warnings.call_once(|| {
            found.warn_if_it_merges_rows(name);
            if expiry.has_opaque_rule {
                tracing::warn!(
                    "cannot work out which rows the TTL of {name} ({}) removes, so they may \
                     vanish at once; their source is kept",
                    expiry.text
                );
            }
            if !origin.is_compared && replays.iter().any(|replay| replay.resumable) {
                found.warn_without_deduplication(name, &self.config.tables_on_cluster());
            }
        });
        Ok(())
    }

    pub async fn describe(&self, shape: &Shape) -> Result<Schema<OwnPlan>, ExportError> {
        let server = &self.server;
        let database = shape
            .table
            .database
            .as_ref()
            .unwrap_or(&self.config.database);
        let table = &shape.table.name;
        let name = qualified(database, table);
        let refusal =
            |failure: ExportError| match failure.during(&format!("read the schema of {name}")) {
                ExportError::Unclear(why) => ExportError::Unavailable(why),
                ExportError::Records(why) => ExportError::Table(why),
                other => other,
            };
        let found = catalog::tables(server, database, &[table])
            .await
            .map_err(refusal)?
            .pop()
            .ok_or_else(|| {
                ExportError::Table(format!(
                    "the table {name} does not exist; create it, or grant this account INSERT on \
                     it"
                ))
            })?;
        let all = catalog::columns(server, database, table)
            .await
            .map_err(refusal)?;

        let unusable = |why| ExportError::Table(format!("cannot write to {name}: {why}"));
        let mut types = Vec::new();
        let mut columns = Vec::new();
        let mut described = Vec::new();
        for column in &shape.columns {
            let (data_type, column_type, wire) =
                writable(column, &all).map_err(|refusal| match refusal {
                    ExportError::Table(why) => unusable(why),
                    other => other,
                })?;
            types.push(column_type);
            columns.push((column.clone(), wire));
            described.push(Described::new(column, data_type).map_err(unusable)?);
        }
        let has_json = columns.iter().any(|(_, wire)| wire.has_json());
        let statement = Statement::new(
            &name,
            &found.engine_full,
            described,
            has_json,
            self.config.codec,
        );
        let written = shape.columns.iter().map(String::as_str).enumerate();
        let times = written.filter(|(index, _)| {
            matches!(types[*index], ColumnType::Date(_) | ColumnType::Time { .. })
        });
        let expiry = Expiry::new(&found.engine_full, times);
        let zone = zone_named(&found.server_zone)?;
        let zone = zone.ok_or_else(|| unusable(wire::unknown_zone(&found.server_zone)))?;
        let identity = found.identity(&name);
        let plan = OwnPlan {
            name,
            found,
            statement,
            columns,
            expiry,
            replay_warnings: Once::new(),
        };
        Ok(Schema::new(types, zone, identity, plan))
    }

    pub async fn reader(
        &self,
        plan: &Arc<OwnPlan>,
        time: usize,
    ) -> Result<MaybeReader, ExportError> {
        let column = |(name, wire): &(String, Wire)| {
            let mut column = ReadColumn::new(name, None);
            column.is_json = wire.has_json();
            column.is_respelled = column.is_json && *wire.value() != Wire::Json;
            column
        };
        let (time_column, wire) = &plan.columns[time];
        let Wire::Ticks { nanos, .. } = wire.value() else {
            return Ok(Err(format!("the column {time_column} holds no time").into()));
        };
        let reader = TableReader {
            server: self.server.clone(),
            name: plan.name.clone(),
            found: plan.found.clone(),
            on_cluster: self.config.tables_on_cluster(),
            columns: plan.columns.iter().map(column).collect(),
            time_column: time_column.clone(),
            tick: (*nanos).into(),
            spelling: plan.clone(),
        };
        reader.if_faithful().await
    }

    pub async fn insert(&self, body: &Body, attempt: &Attempt) -> Result<Stored, ExportError> {
        let plan = &body.plan;
        if attempt.replayed {
            self.check_replay(plan, body, &attempt.origin)?;
        }
        let mut stored = Stored::default();
        if let Some(frames) = &body.frames {
            if attempt.in_doubt && attempt.origin.is_compared {
                return Err(ExportError::NeedsComparing);
            }
            let token = plan.found.token_for(attempt.origin.token());
            let inserted = self.server.insert(&plan.statement, token, frames.clone());
            inserted
                .await
                .map_err(|failure| failure.during(&format!("insert into {}", plan.name)))?;
            stored.maybe_twice = attempt.in_doubt && !plan.found.deduplicates();
            let may_vanish = plan.expiry.has_opaque_rule || plan.found.merges_rows();
            stored.may_vanish = attempt.replayed && may_vanish;
            stored.unverified = attempt.replayed && attempt.in_doubt;
        }
        stored.rejected.clone_from(&body.misfits);
        match self.config.on_expired.for_rows_of(&attempt.origin) {
            OnExpired::Skip => stored.skipped = body.expired.len(),
            OnExpired::Fail => stored
                .rejected
                .extend(body.expired.iter().map(|row| (*row, plan.explain_expiry()))),
        }
        Ok(stored)
    }
}

impl Spelling for OwnPlan {
    fn spell(
        &self,
        column: usize,
        field: Field<'_, '_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<String>, Misfit> {
        let wire = &self.columns[column].1;
        match field {
            Field::Own(Typed::Text(text)) if wire.has_json() => out.extend(text.as_bytes()),
            Field::Own(_) if wire.has_json() => out.extend(b"null"),
            Field::Own(value) => wire.write(value, out)?,
            Field::Standard(_) => return Err("it is no standard table".into()),
        }
        Ok(None)
    }
}

impl OwnPlan {
    pub fn encode(self: &Arc<Self>, rows: &[Vec<Typed<'_>>]) -> io::Result<Body> {
        let judge = self.expiry.judge(Timestamp::now());
        let mut block = Block::new(&self.statement, 0);
        let mut expired = Vec::new();
        let mut misfits = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            match judge(row) {
                Some(Fate::Expired) => expired.push(index),
                Some(Fate::BeyondHorizon) => misfits.push((index, BEYOND_HORIZON.to_owned())),
                None => {
                    let outcome = self.write(row, &mut block);
                    block.end_row(outcome.is_ok());
                    misfits.extend(outcome.err().map(|why| (index, why.0)));
                }
            }
        }
        Ok(Body {
            plan: self.clone(),
            frames: block.finish(&self.statement)?,
            expired,
            misfits,
        })
    }

    fn write(&self, row: &[Typed<'_>], block: &mut Block) -> Result<(), Misfit> {
        for (((name, wire), value), column) in self.columns.iter().zip(row).zip(&mut block.own) {
            let explain = |why| {
                format!(
                    "a value does not fit the column {name} of {}: {why}",
                    self.name
                )
            };
            wire.write(value, column).map_err(explain)?;
        }
        Ok(())
    }

    fn explain_expiry(&self) -> String {
        format!(
            "a row is past the TTL of {} ({}), and would vanish at once",
            self.name, self.expiry.text
        )
    }
}

/// The column's type as the server spells it, what it holds, and its layout.
fn writable<'a>(
    name: &str,
    all: &'a [FoundColumn],
) -> Result<(&'a str, ColumnType, Wire), ExportError> {
    let quoted = identifier(name);
    let FoundColumn {
        data_type,
        is_computed,
        ..
    } = all
        .iter()
        .find(|column| column.name == name)
        .ok_or_else(|| ExportError::Table(format!("it has no column {quoted}")))?;
    if *is_computed != 0 {
        return Err(ExportError::Table(format!(
            "its column {quoted} is MATERIALIZED or an ALIAS, so the server computes it; leave it \
             out"
        )));
    }
    let (column_type, wire) = wire::column(data_type).map_err(|refusal| match refusal {
        ExportError::Table(why) => ExportError::Table(format!(
            "its column {quoted} has the type {data_type}, and {why}"
        )),
        other => other,
    })?;
    Ok((data_type, column_type, wire))
}
