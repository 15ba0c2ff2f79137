//! The standard telemetry tables in MySQL.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::{Data, JobId, Origin, Signal, Token};
use freshet_runtime::{ExportError, Progress, Rejection, Replay, Report, Request, Usage};
use freshet_table::{Column, Kind, Refusal, Table, Value, for_each_row, render};
use jiff::tz::Offset;

use crate::body::{Body, write_display, write_float, write_instant};
use crate::config::OnDuplicate;
use crate::failure::export_error;
use crate::insert::Target;
use crate::pool::Connection;
use crate::schema::{self, Place};
use crate::server::Server;
use crate::sql;

pub(crate) type Plans = BTreeMap<Table, Arc<Plan>>;

/// How rows are written to one existing table.
pub(crate) struct Plan {
    pub target: Target,
    pub was_empty: bool,
    columns: Vec<&'static Column>,
}

/// Creates the tables of `signals` unless they exist, and reads their columns.
pub(crate) async fn prepare(
    server: &Server,
    connection: &mut Connection,
    signals: &[Signal],
    usage: &Usage,
) -> Result<Plans, Refusal> {
    let mut plans = Plans::new();
    for table in Table::of(signals) {
        let unplaced = || Refusal::Fatal("the standard tables need a database; set database".to_owned());
        let (database, name) =
            (server.own_database().ok_or_else(unplaced)?, &server.config.table_names[&table]);
        if server.config.create_schema && Place::find(connection, database, name).await?.is_none() {
            connection.run(&format!("CREATE DATABASE IF NOT EXISTS {}", sql::identifier(database))).await?;
            connection.run(&create_statement(table, &sql::qualified(database, name))).await?;
        }
        let place = server.existing(connection, database, name).await?;
        let found = schema::columns(connection, database, name).await?;
        let binding = table.bind(|wanted| schema::find_column(&found, wanted));
        let binding =
            binding.map_err(|missing| Refusal::Table(format!("cannot write to {name}: {missing}")))?;
        if !binding.absent.is_empty() {
            tracing::warn!(
                "{name} has no column for {}, which will not be stored",
                binding.absent.join(", ")
            );
        }
        server.ledger(connection, &place).await?;
        let was_empty = holds_rows(connection, &place, "TRUE").await? == Some(false);
        for replay in
            usage.replays.iter().filter(|replay| !replay.resuming && replay.signals.contains(&table.signal()))
        {
            warn_of_rows_in_range(connection, table, &place, replay).await?;
        }
        let names = binding.columns.iter().map(|(_, found)| found.name.as_str());
        let target = Target::new(place, names, server.config.on_duplicate.unwrap_or(OnDuplicate::Error));
        let columns = binding.columns.iter().map(|(column, _)| *column).collect();
        plans.insert(table, Arc::new(Plan { target, was_empty, columns }));
    }
    Ok(plans)
}

/// `None` if the user may not read the table.
async fn holds_rows(
    connection: &mut Connection,
    place: &Place,
    condition: &str,
) -> Result<Option<bool>, Refusal> {
    match connection.rows::<0>(&format!("SELECT 1 FROM {} WHERE {condition} LIMIT 1", place.name)).await {
        Ok(rows) => Ok(Some(!rows.is_empty())),
        Err(Refusal::Table(_)) => Ok(None),
        Err(other) => Err(other),
    }
}

async fn warn_of_rows_in_range(
    connection: &mut Connection,
    table: Table,
    place: &Place,
    replay: &Replay,
) -> Result<(), Refusal> {
    let [start, end] =
        [replay.range.start, replay.range.end].map(|instant| instant.strftime("'%F %T'").to_string());
    let time = sql::identifier(table.time_column());
    if holds_rows(connection, place, &format!("{time} >= {start} AND {time} < {end}")).await? == Some(true) {
        tracing::warn!(
            "{} already holds rows in the range that {} replays; those that are also in the archive will be stored twice",
            place.name,
            replay.receiver
        );
    }
    Ok(())
}

fn create_statement(table: Table, name: &str) -> String {
    // Replication and many hosted servers want a primary key.
    let mut parts = vec!["RowId BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY".to_owned()];
    parts.extend(table.columns().filter(|column| column.kind != Kind::Keys).map(definition));
    parts.push(format!("KEY ({})", sql::identifier(table.time_column())));
    if table.signal() == Signal::Traces {
        parts.push("KEY (TraceId(32))".to_owned());
    }
    let options = "ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin";
    format!("CREATE TABLE IF NOT EXISTS {name} ({}) {options}", parts.join(", "))
}

fn definition(column: &Column) -> String {
    let data_type = match column.kind {
        _ if column.repeated => "JSON NOT NULL",
        Kind::Attributes | Kind::Keys => "JSON NOT NULL",
        Kind::Text | Kind::Label => "LONGTEXT NOT NULL",
        Kind::Time => "DATETIME(6) NOT NULL",
        Kind::UInt8 => "TINYINT UNSIGNED NOT NULL",
        Kind::UInt32 => "INT UNSIGNED NOT NULL",
        Kind::UInt64 => "BIGINT UNSIGNED NOT NULL",
        Kind::Int32 => "INT NOT NULL",
        Kind::Bool => "BOOLEAN NOT NULL",
        // MySQL has no NaN, and NULL stands for it.
        Kind::Float => "DOUBLE",
    };
    format!("{} {data_type}", sql::identifier(column.name))
}

fn write_value(value: Value<'_>, scratch: &mut Vec<u8>, out: &mut String) -> Result<(), String> {
    match value {
        Value::Str(text) => sql::push_string(text, out),
        Value::Int(number) => write_display(number, out),
        Value::Bool(flag) => write_display(u8::from(flag), out),
        Value::Float(number) if number.is_nan() => out.push_str("NULL"),
        Value::Float(number) => write_float(number, out)?,
        Value::Time(nanos) => write_instant(nanos.into(), Offset::UTC, out),
        other => {
            scratch.clear();
            render::text(other, scratch);
            sql::push_string(&String::from_utf8_lossy(scratch), out);
        }
    }
    Ok(())
}

/// A batch on its way into the standard tables, with one transaction for each.
pub(crate) struct Inserts {
    server: Arc<Server>,
    pub pending: BTreeMap<Table, Insert>,
    report: Report,
}

pub(crate) struct Insert {
    plan: Arc<Plan>,
    body: Body,
    /// The number in the data of each row.
    records: Vec<usize>,
    origin: Origin,
    in_doubt: bool,
}

impl Inserts {
    pub fn encode(
        server: Arc<Server>,
        plans: &Plans,
        data: &Data,
        origin: Option<&Origin>,
    ) -> Result<Self, ExportError> {
        let origin = origin.cloned().unwrap_or_else(|| {
            Origin::new(JobId::nil(), 0, Token::default()).through(Token::fresh().as_bytes())
        });
        let (mut pending, mut scratch) = (BTreeMap::new(), Vec::new());
        for_each_row(data, |row| {
            let unprepared =
                || ExportError::Fatal(format!("no table was prepared for {}", row.table.signal()));
            let plan = plans.get(&row.table).ok_or_else(unprepared)?;
            let insert = pending.entry(row.table).or_insert_with(|| Insert {
                plan: plan.clone(),
                body: Body::new(Offset::UTC),
                records: Vec::new(),
                // Several standard tables could be given one name.
                origin: origin.through(row.table.name()).through(&plan.target.place.name),
                in_doubt: origin.resent,
            });
            insert.records.push(row.number);
            insert.body.push(plan.columns.iter(), |column, out| {
                write_value(column.value(row), &mut scratch, out)
                    .map_err(|why| format!("the column {} of {} {why}", column.name, plan.target.place.name))
            });
            Ok::<_, ExportError>(())
        })?;
        Ok(Self { server, pending, report: Report::default() })
    }
}

#[async_trait]
impl Request for Inserts {
    async fn send_next(&mut self) -> Result<Progress, ExportError> {
        if let Some(mut entry) = self.pending.first_entry() {
            let insert = entry.get_mut();
            // It stays set if this call is cancelled.
            let in_doubt = std::mem::replace(&mut insert.in_doubt, true);
            let stored = self.server.store(&insert.plan.target, &insert.body, &insert.origin, in_doubt).await;
            let stored = stored.map_err(|refusal| {
                insert.in_doubt = in_doubt || matches!(refusal, Refusal::Unclear(_));
                export_error(self.server.placed(refusal))
            })?;
            let Insert { records, .. } = entry.remove();
            if stored.maybe_twice {
                self.report.maybe_twice +=
                    records.len().saturating_sub(stored.rejected.len() + stored.skipped);
            }
            self.report.dropped += stored.skipped;
            let rejection =
                |(row, reason): (usize, String)| Rejection { record: records[row], reason: reason.into() };
            self.report.rejected.extend(stored.rejected.into_iter().map(rejection));
        }
        Ok(if self.pending.is_empty() {
            Progress::Done(std::mem::take(&mut self.report))
        } else {
            Progress::More
        })
    }

    fn give_up(&mut self) -> Report {
        std::mem::take(&mut self.report)
    }

    fn heap_bytes(&self) -> usize {
        self.pending.values().map(|insert| insert.body.heap_bytes() + size_of_val(&insert.records[..])).sum()
    }
}
