//! What happens before the first insert: creating tables, reading them, and checking that a replay
//! is safe in them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_runtime::{ExportError, Replay, Usage};
use freshet_table::{Table, Warnings};
use jiff::Timestamp;

use crate::catalog::FoundTable;
use crate::config::{Config, OnExpired};
use crate::ddl;
use crate::encode::WAYS_PAST_TTL;
use crate::plan::StandardPlan;
use crate::server::Hosts;
use crate::sql::{self, literal};
use crate::standard;

/// What earlier attempts got done. Preparing takes dozens of round trips, and must get through a
/// short timeout too.
#[derive(Default)]
pub(crate) struct Done {
    created: BTreeSet<String>,
    /// By name. A table that has been found is not looked up again.
    found: BTreeMap<String, FoundTable>,
    plans: BTreeMap<Table, Arc<StandardPlan>>,
    warnings: Warnings,
}

pub(crate) struct Preparation<'a> {
    pub config: &'a Config,
    pub server: &'a Hosts,
}

impl Preparation<'_> {
    pub async fn run(
        &self,
        usage: &Usage,
        done: &mut Done,
    ) -> Result<BTreeMap<Table, Arc<StandardPlan>>, ExportError> {
        let Done {
            created,
            found: all,
            plans,
            warnings,
        } = done;
        let objects: Vec<_> = Table::of(&usage.signals)
            .flat_map(|table| ddl::objects(self.config, table))
            .collect();
        self.find(&objects, all).await?;
        if self.config.create_schema && !usage.is_read_only && plans.is_empty() {
            // On a cluster, what this host has says nothing about the others.
            let is_needed =
                |name: &String| !all.contains_key(name) || !self.config.cluster_name.is_empty();
            let needed = Vec::from_iter(objects.iter().filter(|(name, _)| is_needed(name)));
            let is_any_missing = needed.iter().any(|(name, _)| !all.contains_key(name));
            if is_any_missing {
                self.check_configured_ttl(usage)?;
            }
            if !needed.is_empty() {
                self.create_schema(&needed, is_any_missing, created).await?;
                self.find(&objects, all).await?;
            }
        }
        let now = Timestamp::now();
        for table in Table::of(&usage.signals) {
            if plans.contains_key(&table) {
                continue;
            }
            let name = &self.config.table_names[&table];
            let found = all.get(name).ok_or_else(|| {
                let advice = if usage.is_read_only {
                    "leave its signal out with --signal, or grant this account SELECT on it"
                } else {
                    "create it, grant this account INSERT on it, or set create_schema: true"
                };
                ExportError::Fatal(format!(
                    "the table {} does not exist; {advice}",
                    self.config.qualified(name)
                ))
            })?;
            let columns = standard::columns(self.config, self.server, table).await?;
            let mut plan = standard::plan(self.config, table, found, &columns)?;
            if found.is_merge_tree() && usage.replays.iter().any(|replay| replay.resuming) {
                plan.was_empty = self.is_known_to_be_empty(&plan.name).await?;
            }
            let replays = usage
                .replays
                .iter()
                .filter(|replay| replay.signals.contains(&table.signal()));
            for replay in replays.clone() {
                if replay.deletes_source
                    && !self.config.allow_delete_with_ttl
                    && let Some(why) =
                        found.objection_to_deleting(&plan.name, &plan.ttl.text, &replay.receiver)
                {
                    return Err(ExportError::Fatal(why));
                }
                self.check_expiry(&plan, replay, now, warnings)?;
                self.warn_of_rows_in_range(&plan, replay, warnings).await;
            }
            if replays.clone().next().is_some() {
                found.warn_if_it_merges_rows(&plan.name);
            }
            if replays
                .clone()
                .any(|replay| replay.resumable && replay.is_blind)
            {
                let lookup = all
                    .get(&ddl::lookup_name(name))
                    .filter(|_| table == Table::Traces);
                for found in std::iter::once(found).chain(lookup) {
                    let name = self.config.qualified(&found.name);
                    found.warn_without_deduplication(&name, &self.config.tables_on_cluster());
                }
            }
            plans.insert(table, Arc::new(plan));
        }
        std::mem::take(warnings).log();
        Ok(plans.clone())
    }

    /// A table that was made only to be refused would also stand in the way of a run without `ttl`.
    fn check_configured_ttl(&self, usage: &Usage) -> Result<(), ExportError> {
        let Config {
            ttl, on_expired, ..
        } = self.config;
        let cutoff = Timestamp::now()
            .checked_sub(*ttl)
            .ok()
            .filter(|_| !ttl.is_zero());
        let has_expired =
            |replay: &&Replay| cutoff.is_some_and(|cutoff| replay.range.end <= cutoff);
        match (on_expired, usage.replays.iter().find(has_expired)) {
            (OnExpired::Fail, Some(Replay { receiver, .. })) => Err(ExportError::Fatal(format!(
                "all that {receiver} replays is older than ttl, and would vanish at once; remove \
                 or lengthen ttl"
            ))),
            _ => Ok(()),
        }
    }

    /// An account that may not read still gets to write.
    async fn is_known_to_be_empty(&self, name: &str) -> Result<bool, ExportError> {
        match self
            .server
            .select::<u8>(&format!("SELECT 1 FROM {name} LIMIT 1"))
            .await
        {
            Err(failure) if failure.may_pass() => Err(failure.during(&format!("look into {name}"))),
            rows => Ok(rows.is_ok_and(|rows| rows.is_empty())),
        }
    }

    /// Asks first, so that an account that may only insert can use tables that exist.
    async fn create_schema(
        &self,
        objects: &[&(String, String)],
        is_any_missing: bool,
        created: &mut BTreeSet<String>,
    ) -> Result<(), ExportError> {
        let database = &self.config.database;
        let query = format!(
            "SELECT engine FROM system.databases WHERE name = {}",
            literal(database)
        );
        let found = self.server.select::<String>(&query).await;
        let engine = found
            .map_err(|failure| failure.during("look for the database"))?
            .pop();
        // The statements are then only for other hosts, and one that is down must not hold us up.
        let unawaited = (!is_any_missing).then_some(("distributed_ddl_task_timeout", "0"));
        let on_cluster = self.config.on_cluster();
        if engine.is_none() || !on_cluster.is_empty() {
            let outcome = self
                .server
                .execute_with(&ddl::database(self.config), unawaited.as_slice())
                .await;
            outcome
                .map_err(|failure| failure.during(&format!("create the database {database}")))?;
        }
        for (name, statement) in objects {
            if created.contains(name) {
                continue;
            }
            let name_and_cluster = self.config.qualified(name) + &on_cluster;
            // Such a database spreads the statement itself, and refuses the clause.
            let statement = match engine.as_deref() {
                Some("Replicated") => {
                    statement.replacen(&name_and_cluster, &self.config.qualified(name), 1)
                }
                _ => statement.clone(),
            };
            let outcome = self
                .server
                .execute_with(&statement, unawaited.as_slice())
                .await;
            outcome.map_err(|failure| {
                failure.during(&format!("create {}", self.config.qualified(name)))
            })?;
            created.insert(name.clone());
        }
        Ok(())
    }

    /// Looks up, in one query, the objects that have not been found yet.
    async fn find(
        &self,
        objects: &[(String, String)],
        all: &mut BTreeMap<String, FoundTable>,
    ) -> Result<(), ExportError> {
        let names = Vec::from_iter(
            objects
                .iter()
                .map(|(name, _)| name.as_str())
                .filter(|name| !all.contains_key(*name)),
        );
        if !names.is_empty() {
            let found = standard::find(self.config, self.server, &names).await?;
            all.extend(found.into_iter().map(|table| (table.name.clone(), table)));
        }
        Ok(())
    }

    /// Only a range that has expired altogether stops here. Otherwise the rows themselves decide,
    /// since a range may start long before its data.
    fn check_expiry(
        &self,
        StandardPlan { name, ttl, .. }: &StandardPlan,
        replay: &Replay,
        now: Timestamp,
        warnings: &mut Warnings,
    ) -> Result<(), ExportError> {
        let text = &ttl.text;
        let range = &replay.range;
        if ttl.has_opaque_rule() {
            let kind = "cannot work out which rows a TTL removes, so they may vanish at once:";
            warnings.add(kind, &format!("({text}) in"), name);
        }
        let (Some(cutoff), Some(expiry)) = (ttl.cutoff(now), ttl.expiry(range.start)) else {
            return Ok(());
        };
        let mut warn_of_expired = |fate| {
            let kind =
                format!("rows past the TTL will {fate}, and the oldest of the rest expire soon:");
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
                    "rows from before {cutoff} are past the TTL of {name} ({text}), so all that \
                     {receiver} replays would vanish at once. {WAYS_PAST_TTL}"
                );
                return Err(ExportError::Fatal(message));
            }
        }
        Ok(())
    }

    /// Only advice, so an account that may not read still gets to write.
    async fn warn_of_rows_in_range(
        &self,
        StandardPlan { table, name, .. }: &StandardPlan,
        replay: &Replay,
        warnings: &mut Warnings,
    ) {
        if !replay.expects_no_rows() {
            return;
        }
        let seconds = replay.range.start.as_second()
            ..=(replay.range.end.as_millisecond() - 1).div_euclid(1000);
        let query = format!(
            "SELECT 1 FROM {name} WHERE {} LIMIT 1",
            sql::during(table.time_column(), seconds)
        );
        match self.server.select::<u8>(&query).await {
            Ok(rows) if rows.is_empty() => {}
            Ok(_) => warnings.add_rows_in_range(replay, name),
            Err(failure) => {
                let kind = "cannot tell whether there are rows in the range:";
                warnings.add(kind, &format!("{failure} for"), name);
            }
        }
    }
}
