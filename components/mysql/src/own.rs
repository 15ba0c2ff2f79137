//! Tables that users made: MySQL's part of the shared table layer.

use std::sync::Arc;

use freshet_model::Shape;
use freshet_runtime::ExportError;
use freshet_table::{Schema, Typed};
use jiff::tz::Offset;

use crate::body::{Body, write_typed};
use crate::connection::Connection;
use crate::insert::{Insert, Target};
use crate::schema::Column;
use crate::server::MySql;
use crate::{ledger, schema, sql};

#[derive(PartialEq)]
pub(crate) struct OwnPlan {
    pub target: Arc<Target>,
    pub columns: Vec<Column>,
    /// That of the server's zone. Unlike the zone, it has no hour that occurs twice, and unlike UTC
    /// it leaves a default of `CURRENT_TIMESTAMP` as it is for other clients.
    offset: Offset,
}

impl MySql {
    pub async fn read_schema(
        &self,
        connection: &mut Connection,
        shape: &Shape,
    ) -> Result<Schema<OwnPlan>, ExportError> {
        let table = &shape.table;
        let unplaced = || {
            ExportError::Table(format!(
                "neither the exporter nor the name {table} gives a database"
            ))
        };
        let database = table
            .database
            .as_deref()
            .or(self.own_database())
            .ok_or_else(unplaced)?;
        if table.name.eq_ignore_ascii_case(ledger::TABLE) {
            return Err(ExportError::Table(format!(
                "{table} is Freshet's own, and takes no rows"
            )));
        }
        let place = self.existing(connection, database, &table.name).await?;
        let found = schema::columns(connection, database, &table.name).await?;
        let column = |name: &String| match schema::find_column(&found, name) {
            Some(column) => Ok(column.clone()),
            None => Err(ExportError::Table(format!(
                "{} has no column {}",
                place.name,
                sql::identifier(name)
            ))),
        };
        let columns: Vec<_> = shape.columns.iter().map(column).collect::<Result<_, _>>()?;
        let (zone, offset) = self
            .zone
            .read(connection, self.config.dsn.time_zone.as_deref())
            .await?;

        let identity = self.identity(&place);
        let types = columns.iter().map(|column| column.kind.clone()).collect();
        let target = Arc::new(Target::new(place, &columns));
        Ok(Schema::new(
            types,
            zone,
            identity,
            OwnPlan {
                target,
                columns,
                offset,
            },
        ))
    }
}

impl OwnPlan {
    pub fn encode(&self, rows: &[Vec<Typed<'_>>]) -> Insert {
        let mut body = Body::new(self.offset);
        for row in rows {
            body.push(row.iter().zip(&self.columns), |(value, column), out| {
                let explain = |why| format!("the column {} {why}", column.name);
                write_typed(value, &column.kind, self.offset, out).map_err(explain)?;
                Ok(column
                    .narrowing
                    .map_or(Ok(()), |narrowing| narrowing.check(value))
                    .map_err(explain)?)
            });
        }
        Insert {
            target: self.target.clone(),
            body,
        }
    }
}
