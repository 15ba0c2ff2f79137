//! ClickHouse, as the table layer sees it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::{Encoded, Shape, Signal};
use freshet_runtime::{Attempt, Body, ExportError, Findings, Pieces, Stored, Usage};
use freshet_table::{Database, MaybeReader, Schema, StandardTable, Table, Typed};
use tokio::sync::Mutex;

use crate::config::Config;
use crate::encode::{MAX_ROWS, cannot_compress, encode};
use crate::endpoint::HostAddress;
use crate::own::{self, UserTables};
use crate::part::Part;
use crate::prepare::{Done, Preparation};
use crate::reader::TableReader;
use crate::server::Hosts;
use crate::standard::StandardTables;

pub(crate) struct ClickHouse {
    config: Arc<Config>,
    server: Arc<Hosts>,
    done: Arc<Mutex<Done>>,
    standard: StandardTables,
    own: UserTables,
}

pub(crate) enum Rows {
    Standard(Box<Part>),
    Own(own::Body),
}

impl From<Part> for Rows {
    fn from(part: Part) -> Self {
        Self::Standard(Box::new(part))
    }
}

impl Body for Rows {
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Standard(part) => part.heap_bytes(),
            Self::Own(body) => body.heap_bytes(),
        }
    }
}

impl ClickHouse {
    pub fn new(
        config: &Arc<Config>,
        server: &Arc<Hosts>,
        done: Arc<Mutex<Done>>,
        usage: &Usage,
    ) -> Self {
        Self {
            config: config.clone(),
            server: server.clone(),
            done,
            standard: StandardTables::new(config.clone(), server.clone(), BTreeMap::new()),
            own: UserTables {
                config: config.clone(),
                server: server.clone(),
                replays: usage.replays.clone(),
            },
        }
    }
}

#[async_trait]
impl Database for ClickHouse {
    type Plan = own::OwnPlan;
    type Body = Rows;

    // Within both, the server reads an insert as one block, and checks every row before it stores
    // any.
    const MAX_ROWS: usize = MAX_ROWS;
    const MAX_BYTES: usize = 64 << 20;

    async fn open(
        &mut self,
        signals: &[Signal],
        usage: &Usage,
    ) -> Result<Vec<StandardTable>, ExportError> {
        if signals.is_empty() {
            // No table may be known yet, and a wrong password should still stop the start.
            self.server
                .select::<u8>("SELECT 1")
                .await
                .map_err(|failure| failure.during("connect"))?;
            return Ok(Vec::new());
        }
        let mut usage = usage.clone();
        usage.signals = signals.to_vec();
        let preparation = Preparation {
            config: &self.config,
            server: &self.server,
        };
        let plans = preparation
            .run(&usage, &mut *self.done.lock().await)
            .await?;
        let tables = plans.values().map(|plan| StandardTable {
            table: plan.table,
            name: plan.name.clone(),
            identity: plan.identity.clone(),
            was_empty: plan.was_empty,
        });
        let tables = tables.collect();
        self.standard = StandardTables::new(self.config.clone(), self.server.clone(), plans);
        Ok(tables)
    }

    fn encode_standard(
        &self,
        records: &Encoded,
        pieces: &mut Pieces<Rows>,
    ) -> Result<(), ExportError> {
        pieces.adapt(Rows::from, |pieces| {
            encode(
                &self.standard.plans(),
                self.config.on_expired,
                records,
                pieces,
            )
        })
    }

    async fn describe(&self, shape: &Shape) -> Result<Schema<own::OwnPlan>, ExportError> {
        self.own.describe(shape).await
    }

    fn encode(
        &self,
        plan: &Arc<own::OwnPlan>,
        rows: &[Vec<Typed<'_>>],
    ) -> Result<Rows, ExportError> {
        plan.encode(rows).map(Rows::Own).map_err(cannot_compress)
    }

    async fn insert(&self, rows: &mut Rows, attempt: &Attempt) -> Result<Stored, ExportError> {
        match rows {
            Rows::Standard(part) => part.send(&self.server, attempt).await,
            Rows::Own(body) => self.own.insert(body, attempt).await,
        }
    }

    fn slice(&self, rows: &Rows, wanted: Range<usize>) -> Option<Rows> {
        let Rows::Standard(part) = rows else {
            return None;
        };
        part.slice(wanted).ok().map(Rows::from)
    }

    async fn refresh(&self, rows: &mut Rows) -> Result<(), ExportError> {
        let Rows::Standard(part) = rows else {
            return Ok(());
        };
        part.refresh(&self.standard).await
    }

    fn recode(&self, rows: &mut Rows) -> Result<(), ExportError> {
        let Rows::Standard(part) = rows else {
            return Ok(());
        };
        part.recode()
    }

    async fn verify(&self, rows: &mut Rows) -> Result<Findings, ExportError> {
        match rows {
            Rows::Standard(part) => part.verify(&self.server).await,
            Rows::Own(_) => Err(ExportError::fatal(
                "rows cannot be read back from a user's table",
            )),
        }
    }

    async fn standard_reader(&self, table: Table) -> Result<MaybeReader, ExportError> {
        let plan = self
            .standard
            .plans()
            .remove(&table)
            .ok_or_else(|| table.unprepared())?;
        let Some(tick) = plan.tick() else {
            return Ok(Err(format!("{} keeps its times as text", plan.name).into()));
        };
        let reader = TableReader {
            server: self.server.clone(),
            name: plan.name.clone(),
            found: plan.found.clone(),
            on_cluster: self.config.tables_on_cluster(),
            columns: plan.columns(),
            time_column: table.time_column().to_owned(),
            tick: tick.into(),
            spelling: plan,
        };
        reader.if_faithful().await
    }

    async fn own_reader(
        &self,
        plan: &Arc<own::OwnPlan>,
        time: usize,
    ) -> Result<MaybeReader, ExportError> {
        self.own.reader(plan, time).await
    }

    /// A name that depends on the data has no table's id to tell one server from another.
    fn destination(&self, tables: &str) -> String {
        format!(
            "clickhouse {} {} {tables}",
            Vec::from_iter(self.config.hosts.iter().map(HostAddress::url)).join(","),
            self.config.database
        )
    }

    fn suggest(&self, query: &str) -> String {
        format!("Try in ClickHouse: {query}")
    }
}
