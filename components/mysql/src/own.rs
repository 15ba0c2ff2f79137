//! Tables that users made: MySQL's part of the shared table layer.

use std::time::Duration;

use async_trait::async_trait;
use freshet_model::Shape;
use freshet_table::{Attempt, Database, Refusal, Schema, Stored, Typed};
use jiff::tz::Offset;

use crate::body::{Body, write_typed};
use crate::connection::Connection;
use crate::insert::Target;
use crate::schema::Column;
use crate::server::Server;
use crate::{ledger, schema, sql};

#[derive(PartialEq)]
pub(crate) struct Plan {
    target: Target,
    columns: Vec<Column>,
    /// That of the server's zone. Unlike the zone, it has no hour that occurs twice, and unlike UTC it leaves a default
    /// of `CURRENT_TIMESTAMP` as it is for other clients.
    offset: Offset,
}

impl Server {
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
            Some(column) => Ok(column.clone()),
            None => Err(Refusal::Table(format!("{} has no column {}", place.name, sql::identifier(name)))),
        };
        let columns: Vec<_> = shape.columns.iter().map(column).collect::<Result<_, _>>()?;
        let (zone, offset) = self.zone.read(connection, self.config.dsn.time_zone.as_deref()).await?;

        let identity = self.identity(&place);
        let types = columns.iter().map(|column| column.kind.clone()).collect();
        let target = Target::new(place, &columns);
        Ok(Schema::new(types, zone, identity, Plan { target, columns, offset }))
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
    const SCHEMA_LIFETIME: Duration = Duration::ZERO;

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
            body.push(row.iter().zip(&plan.columns), |(value, column), out| {
                let explain = |why| format!("the column {} {why}", column.name);
                write_typed(value, &column.kind, plan.offset, out).map_err(explain)?;
                column.narrowing.map_or(Ok(()), |narrowing| narrowing.check(value)).map_err(explain)
            });
        }
        Ok(body)
    }

    async fn insert(&self, plan: &Plan, body: &Body, attempt: &Attempt) -> Result<Stored, Refusal> {
        let stored = self.store(&plan.target, body, attempt.signal, &attempt.origin, attempt.in_doubt).await;
        stored.map_err(|refusal| self.placed(refusal))
    }
}
