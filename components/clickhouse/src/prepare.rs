//! What happens before the first insert: creating tables, reading them, and checking that a replay is safe in them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_runtime::{ExportError, Replay, Usage};
use freshet_table::Table;
use jiff::Timestamp;
use serde::Deserialize;

use crate::config::{Config, OnExpired};
use crate::ddl::{self, DEDUPLICATION_WINDOW};
use crate::encode::WAYS_PAST_TTL;
use crate::failure::Cause;
use crate::plan::{FoundColumn, Plan};
use crate::server::Server;
use crate::sql::{self, literal};
use crate::ttl::Ttl;
use crate::warnings::Warnings;

#[derive(clickhouse::Row, Deserialize)]
struct FoundTable {
    engine: String,
    engine_full: String,
    id: String,
}

impl FoundTable {
    /// Other engines pass rows on to tables that cannot be seen from here.
    fn is_merge_tree(&self) -> bool {
        self.engine.ends_with("MergeTree")
    }
}

/// What earlier attempts got done. Preparing takes dozens of round trips, and must get through a short timeout too.
#[derive(Default)]
pub(crate) struct Done {
    created: BTreeSet<String>,
    plans: BTreeMap<Table, Arc<Plan>>,
    warnings: Warnings,
}

pub(crate) struct Preparation<'a> {
    pub config: &'a Config,
    pub server: &'a Server,
}

impl Preparation<'_> {
    pub async fn run(
        &self,
        usage: &Usage,
        done: &mut Done,
    ) -> Result<BTreeMap<Table, Arc<Plan>>, ExportError> {
        let Done { created, plans, warnings } = done;
        if self.config.create_schema && plans.is_empty() {
            self.create_schema(usage, created).await?;
        }
        let now = Timestamp::now();
        for table in Table::of(&usage.signals) {
            if plans.contains_key(&table) {
                continue;
            }
            let (found, mut plan) = self.read(table).await?;
            if found.is_merge_tree() && usage.replays.iter().any(|replay| replay.resuming) {
                plan.was_empty = self.is_known_to_be_empty(&plan.name).await?;
            }
            let replays = usage.replays.iter().filter(|replay| replay.signals.contains(&table.signal()));
            for replay in replays.clone() {
                self.check_consent_to_delete(&found, &plan, replay)?;
                self.check_expiry(&plan, replay, now, warnings)?;
                self.warn_of_rows_in_range(&plan, replay, warnings).await;
            }
            if replays.clone().any(|replay| replay.resumable) {
                self.warn_without_deduplication(table).await?;
            }
            plans.insert(table, Arc::new(plan));
        }
        std::mem::take(warnings).log();
        Ok(plans.clone())
    }

    /// An account that may not read still gets to write.
    async fn is_known_to_be_empty(&self, name: &str) -> Result<bool, ExportError> {
        match self.server.select::<u8>(&format!("SELECT 1 FROM {name} LIMIT 1")).await {
            Err(failure) if failure.cause != Cause::Setup => {
                Err(failure.during(&format!("look into {name}")))
            }
            rows => Ok(rows.is_ok_and(|rows| rows.is_empty())),
        }
    }

    /// Asks first, so that an account that may only insert can use tables that exist.
    async fn create_schema(&self, usage: &Usage, created: &mut BTreeSet<String>) -> Result<(), ExportError> {
        let database = &self.config.database;
        let query = format!("SELECT name FROM system.databases WHERE name = {}", literal(database));
        let found = self.server.select::<String>(&query).await;
        // On a cluster, what this host has says nothing about the others.
        let always = !self.config.cluster_name.is_empty();
        if found.map_err(|failure| failure.during("look for the database"))?.is_empty() || always {
            let outcome = self.server.execute(&ddl::database(self.config)).await;
            outcome.map_err(|failure| failure.during(&format!("create the database {database}")))?;
        }
        for (name, statement) in
            Table::of(&usage.signals).flat_map(|table| ddl::objects(self.config, table)).collect::<Vec<_>>()
        {
            if !created.contains(&name) && (always || self.find(&name).await?.is_none()) {
                let outcome = self.server.execute(&statement).await;
                outcome
                    .map_err(|failure| failure.during(&format!("create {}", self.config.qualified(&name))))?;
            }
            created.insert(name);
        }
        Ok(())
    }

    async fn find(&self, name: &str) -> Result<Option<FoundTable>, ExportError> {
        let (database, table) = (literal(&self.config.database), literal(name));
        let query = format!(
            "SELECT engine, engine_full, toString(uuid) AS id FROM system.tables \
             WHERE database = {database} AND name = {table}"
        );
        let found = self.server.select(&query).await;
        Ok(found.map_err(|failure| failure.during(&format!("look for the table {name}")))?.pop())
    }

    async fn read(&self, table: Table) -> Result<(FoundTable, Plan), ExportError> {
        let name = &self.config.table_names[&table];
        let qualified = self.config.qualified(name);
        let found = self.find(name).await?.ok_or_else(|| {
            let advice = "create it, grant this account INSERT on it, or set create_schema: true";
            ExportError::Fatal(format!("the table {qualified} does not exist; {advice}"))
        })?;
        let query = format!(
            "SELECT name, type AS data_type FROM system.columns \
             WHERE database = {} AND table = {} AND default_kind NOT IN ('MATERIALIZED', 'ALIAS')",
            literal(&self.config.database),
            literal(name),
        );
        let columns = self.server.select::<FoundColumn>(&query).await;
        let columns =
            columns.map_err(|failure| failure.during(&format!("read the columns of {qualified}")))?;
        let ttl = Ttl::parse(&found.engine_full, table.time_column());
        let plan = Plan::new(table, qualified.clone(), &columns, ttl, self.config.codec);
        let mut plan =
            plan.map_err(|why| ExportError::Fatal(format!("cannot write to {qualified}: {why}")))?;
        plan.keeps_every_row =
            matches!(found.engine.as_str(), "MergeTree" | "ReplicatedMergeTree" | "SharedMergeTree");
        plan.identity = format!("clickhouse {qualified} {}", found.id);
        Ok((found, plan))
    }

    fn check_consent_to_delete(
        &self,
        found: &FoundTable,
        plan: &Plan,
        replay: &Replay,
    ) -> Result<(), ExportError> {
        let risk = match plan.ttl.text.as_str() {
            _ if !replay.deletes_source || self.config.allow_delete_with_ttl => return Ok(()),
            "" if found.is_merge_tree() => return Ok(()),
            "" => format!("is a {} table, behind which a TTL cannot be seen", found.engine),
            ttl => format!("has a TTL ({ttl})"),
        };
        Err(ExportError::Fatal(format!(
            "{} deletes what it has delivered, and {} {risk}: when the rows expire, no copy will be left. Turn \
             delete_on_read off, use a table without a TTL, or set allow_delete_with_ttl: true",
            replay.receiver, plan.name,
        )))
    }

    /// Only a range that has expired altogether stops here. Otherwise the rows themselves decide, since a range may
    /// start long before its data.
    fn check_expiry(
        &self,
        Plan { name, ttl, .. }: &Plan,
        replay: &Replay,
        now: Timestamp,
        warnings: &mut Warnings,
    ) -> Result<(), ExportError> {
        let (text, range) = (&ttl.text, &replay.range);
        if ttl.has_opaque_rule {
            let kind = "cannot work out which rows a TTL removes, so they may vanish at once:";
            warnings.add(kind, &format!("({text}) in"), name);
        }
        let (Some(cutoff), Some(expiry)) = (ttl.cutoff(now), ttl.expiry(range.start)) else {
            return Ok(());
        };
        let mut warn_of_expired = |fate| {
            let kind = format!("rows past the TTL will {fate}, and the oldest of the rest expire soon:");
            warnings.add(&kind, &format!("those from before {cutoff} in"), name);
        };
        match self.config.on_expired {
            _ if cutoff <= range.start => {
                warnings.add(
                    "by the TTL, the oldest replayed rows will expire",
                    &format!("at {expiry} in"),
                    name,
                );
            }
            OnExpired::Skip => warn_of_expired("be left out"),
            OnExpired::Fail if cutoff < range.end => warn_of_expired("stop the replay"),
            OnExpired::Fail => {
                let receiver = &replay.receiver;
                let message = format!(
                    "rows from before {cutoff} are past the TTL of {name} ({text}), so all that {receiver} replays \
                     would vanish at once. {WAYS_PAST_TTL}"
                );
                return Err(ExportError::Fatal(message));
            }
        }
        Ok(())
    }

    /// Only advice, so an account that may not read still gets to write.
    async fn warn_of_rows_in_range(
        &self,
        Plan { table, name, .. }: &Plan,
        replay: &Replay,
        warnings: &mut Warnings,
    ) {
        if replay.resuming {
            return;
        }
        let seconds =
            replay.range.start.as_second()..=(replay.range.end.as_millisecond() - 1).div_euclid(1000);
        let query =
            format!("SELECT 1 FROM {name} WHERE {} LIMIT 1", sql::during(table.time_column(), seconds));
        match self.server.select::<u8>(&query).await {
            Ok(rows) if rows.is_empty() => {}
            Ok(_) => {
                let kind = format!(
                    "the database already holds rows in the range that {} replays, and those that are also in the \
                     archive will be stored twice:",
                    replay.receiver
                );
                warnings.add(&kind, "see", name);
            }
            Err(failure) => {
                let kind = "cannot tell whether there are rows in the range:";
                warnings.add(kind, &format!("{} for", failure.message), name);
            }
        }
    }

    async fn warn_without_deduplication(&self, table: Table) -> Result<(), ExportError> {
        let name = &self.config.table_names[&table];
        let lookup = (table == Table::Traces).then(|| ddl::lookup_name(name));
        for name in std::iter::once(name.clone()).chain(lookup) {
            let Some(found) = self.find(&name).await? else { continue };
            let name = self.config.qualified(&name);
            let risk = "a replay that is interrupted may store some rows twice";
            if !found.is_merge_tree() {
                tracing::warn!(
                    "{name} is a {} table; unless the tables behind it deduplicate, {risk}",
                    found.engine
                );
                continue;
            }
            let replicated = ddl::is_replicated(&found.engine);
            let setting = if replicated {
                "replicated_deduplication_window"
            } else {
                "non_replicated_deduplication_window"
            };
            if !table_setting(&found.engine_full, setting).map_or(replicated, |window| window != "0") {
                tracing::warn!(
                    "{name} has no deduplication window, so {risk}. To prevent that, run: \
                     ALTER TABLE {name}{} MODIFY SETTING {setting} = {DEDUPLICATION_WINDOW}",
                    self.config.tables_on_cluster(),
                );
            }
        }
        Ok(())
    }
}

fn table_setting<'a>(engine_full: &'a str, name: &str) -> Option<&'a str> {
    let settings = sql::split_outside_brackets(engine_full, " SETTINGS ").get(1).copied()?;
    let mut settings = sql::split_outside_brackets(settings, ", ").into_iter();
    settings.find_map(|setting| Some(setting.strip_prefix(name)?.strip_prefix(" = ")?.trim_matches('\'')))
}
