//! MySQL, as the table layer sees it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use freshet_model::{Encoded, Shape, Signal};
use freshet_runtime::{Attempt, ExportError, Pieces, Stored, Usage};
use freshet_table::{Database, MaybeReader, Schema, StandardTable, Table, Typed};

use crate::insert::Insert;
use crate::own::OwnPlan;
use crate::server::MySql;
use crate::standard;

/// Everything is stored by then, so a server that has stopped answering is not waited for.
const LONGEST_CLOSE: Duration = Duration::from_secs(2);

#[async_trait]
impl Database for MySql {
    type Plan = OwnPlan;
    type Body = Insert;

    /// Few enough that a search in which every row is bad ends within the timeout.
    const MAX_ROWS: usize = 5_000;
    const MAX_BYTES: usize = 16 << 20;
    /// The server would round a value to a column that has changed, and say nothing.
    const SCHEMA_LIFETIME: Duration = Duration::ZERO;

    async fn describe(&self, shape: &Shape) -> Result<Schema<OwnPlan>, ExportError> {
        let mut lease = self.lease().await.map_err(|refusal| self.placed(refusal))?;
        let schema = self.read_schema(&mut lease.connection, shape).await;
        if matches!(schema, Ok(_) | Err(ExportError::Table(_))) {
            lease.give_back();
        }
        schema.map_err(|refusal| self.placed(refusal))
    }

    fn encode(&self, plan: &Arc<OwnPlan>, rows: &[Vec<Typed<'_>>]) -> Result<Insert, ExportError> {
        Ok(plan.encode(rows))
    }

    /// It connects even for no signals, so that wrong credentials are found at the start.
    async fn open(
        &mut self,
        signals: &[Signal],
        usage: &Usage,
    ) -> Result<Vec<StandardTable>, ExportError> {
        let preparing = async {
            let mut lease = self.lease().await?;
            let plans = standard::prepare(self, &mut lease.connection, signals, usage).await?;
            lease.give_back();
            Ok(plans)
        };
        self.plans = preparing.await.map_err(|refusal| self.placed(refusal))?;
        let tables = self.plans.iter().map(|(table, plan)| StandardTable {
            table: *table,
            name: plan.target.place.name.clone(),
            identity: self.identity(&plan.target.place),
            was_empty: plan.was_empty,
        });
        Ok(tables.collect())
    }

    fn encode_standard(
        &self,
        records: &Encoded,
        pieces: &mut Pieces<Insert>,
    ) -> Result<(), ExportError> {
        standard::encode(&self.plans, records, pieces)
    }

    async fn insert(&self, insert: &mut Insert, attempt: &Attempt) -> Result<Stored, ExportError> {
        self.store(insert, attempt)
            .await
            .map_err(|refusal| self.placed(refusal))
    }

    async fn standard_reader(&self, table: Table) -> Result<MaybeReader, ExportError> {
        let plan = self.plans.get(&table).ok_or_else(|| table.unprepared())?;
        let columns = plan.columns();
        let is_time = |(_, read): &(_, freshet_table::ReadColumn)| {
            read.standard
                .is_some_and(|column| column.name == table.time_column())
        };
        let time = columns
            .iter()
            .position(is_time)
            .ok_or_else(|| table.unprepared())?;
        Ok(self.reader(&plan.target.place, columns, time, Some(plan.clone())))
    }

    async fn own_reader(
        &self,
        plan: &Arc<OwnPlan>,
        time: usize,
    ) -> Result<MaybeReader, ExportError> {
        let columns = plan
            .columns
            .iter()
            .map(|column| (column.clone(), column.to_read(None)));
        Ok(self.reader(&plan.target.place, columns.collect(), time, None))
    }

    fn destination(&self, tables: &str) -> String {
        format!("mysql {} {tables}", self.config.dsn.address)
    }

    fn suggest(&self, query: &str) -> String {
        format!("Try in MySQL: {query}")
    }

    async fn close(&self) {
        let _ = tokio::time::timeout(LONGEST_CLOSE, self.disconnect()).await;
    }
}
