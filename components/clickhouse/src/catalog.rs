//! What the server says about its tables. It shows an account those on which it has any right.

use freshet_model::Token;
use freshet_runtime::ExportError;
use serde::Deserialize;

use crate::ddl::{self, DEDUPLICATION_SECONDS, DEDUPLICATION_WINDOW};
use crate::server::Hosts;
use crate::sql::{literal, split_outside_brackets};

const WINDOW_SECONDS: &str = "replicated_deduplication_window_seconds";

/// A row of `system.tables`.
#[derive(Clone, Default, PartialEq, clickhouse::Row, Deserialize)]
pub(crate) struct FoundTable {
    pub database: String,
    pub name: String,
    pub engine: String,
    pub engine_full: String,
    id: String,
    pub server_zone: String,
    /// The account's profile sets `deduplicate_insert` so that tokens are ignored.
    ignores_tokens: u8,
    /// See [`Hosts::is_old`].
    is_old: u8,
}

/// A row of `system.columns`.
#[derive(clickhouse::Row, Deserialize)]
pub(crate) struct FoundColumn {
    pub name: String,
    pub data_type: String,
    /// It is `MATERIALIZED` or an `ALIAS`, and so takes no values.
    pub is_computed: u8,
}

pub(crate) async fn tables(
    server: &Hosts,
    database: &str,
    names: &[&str],
) -> Result<Vec<FoundTable>, ExportError> {
    let names = Vec::from_iter(names.iter().map(|name| literal(name))).join(", ");
    let is_old = server.is_old().await?;
    let id = if is_old { "''" } else { "toString(uuid)" };
    let query = format!(
        "SELECT database, name, engine, engine_full, {id} AS id, timezone() AS server_zone, \
         'deduplicate_insert' IN (SELECT name FROM system.settings WHERE value = 'disable') AS \
         ignores_tokens, {} AS is_old FROM system.tables WHERE database = {} AND name IN ({names})",
        u8::from(is_old),
        literal(database),
    );
    let found: Vec<FoundTable> = server.select(&query).await?;
    if found.iter().any(|table| table.ignores_tokens != 0) {
        server.insist_on_tokens();
    }
    Ok(found)
}

pub(crate) async fn columns(
    server: &Hosts,
    database: &str,
    table: &str,
) -> Result<Vec<FoundColumn>, ExportError> {
    let query = format!(
        "SELECT name, type AS data_type, default_kind IN ('MATERIALIZED', 'ALIAS') AS \
         is_computed FROM system.columns WHERE database = {} AND table = {}",
        literal(database),
        literal(table),
    );
    server.select(&query).await
}

/// In these methods, `name` is the table's, qualified and quoted.
impl FoundTable {
    /// Its server is from before tokens, and before it could hash rows.
    pub fn is_old(&self) -> bool {
        self.is_old != 0
    }

    /// Other engines pass rows on to tables that cannot be seen from here.
    pub fn is_merge_tree(&self) -> bool {
        self.engine.ends_with("MergeTree")
    }

    /// Its engine replaces, sums or cancels rows that have the same sort key, at a time of its own
    /// choosing.
    pub fn merges_rows(&self) -> bool {
        let plain = ["MergeTree", "ReplicatedMergeTree", "SharedMergeTree"];
        self.is_merge_tree() && !plain.contains(&self.engine.as_str())
    }

    /// It neither merges rows nor passes them on, so one that cannot be found was not stored.
    pub fn keeps_every_row(&self) -> bool {
        let plain = ["Memory", "Log", "TinyLog", "StripeLog"];
        (self.is_merge_tree() && !self.merges_rows()) || plain.contains(&self.engine.as_str())
    }

    /// The arguments of a `Distributed` engine: its cluster, database, table and any sharding key.
    fn distribution(&self) -> Vec<&str> {
        let engine = split_outside_brackets(&self.engine_full, " SETTINGS ")[0];
        let arguments = engine
            .strip_prefix("Distributed(")
            .and_then(|rest| rest.strip_suffix(')'));
        arguments.map_or(Vec::new(), |arguments| {
            split_outside_brackets(arguments, ", ")
        })
    }

    /// The database and the table that hold the rows of a `Distributed` table.
    pub fn distributed_over(&self) -> Option<(String, String)> {
        let arguments = self.distribution();
        let name = |place: usize| Some(arguments.get(place)?.trim_matches('\'').to_owned());
        name(1).zip(name(2))
    }

    /// The token for an attempt at the rows that `token` names.
    ///
    /// Each shard of a `Distributed` table gets the same token. With a random key a retry deals the
    /// rows anew, and a shard that had stored its first share would drop its second as a repeat.
    pub fn token_for(&self, token: Token) -> Token {
        if self.deals_rows_at_random() {
            Token::fresh()
        } else {
            token
        }
    }

    pub fn deals_rows_at_random(&self) -> bool {
        let key = self.distribution().get(3).map(|key| key.to_lowercase());
        let varying = ["rand", "generate", "now", "rownumber"];
        key.is_some_and(|key| varying.iter().any(|function| key.contains(function)))
    }

    /// The setting without which a query may miss rows that another host has accepted.
    pub fn read_setting(&self) -> Option<(&'static str, &'static str)> {
        if self.engine.starts_with("Shared") {
            Some(("select_sequential_consistency", "1"))
        } else {
            self.distributed_over()
                .map(|_| ("max_replica_delay_for_distributed_queries", "1"))
        }
    }

    pub fn warn_if_it_merges_rows(&self, name: &str) {
        if self.merges_rows() {
            tracing::warn!(
                "{name} is a {} table, which merges rows of the same sort key; the source \
                 of replayed rows is kept",
                self.engine
            );
        }
    }

    /// Tells the table from any other, and from a new one of its name. Checkpoints hold it.
    pub fn identity(&self, name: &str) -> String {
        format!("clickhouse {name} {}", self.id)
    }

    /// Whether it is known to recognise a repeated token.
    pub fn deduplicates(&self) -> bool {
        let window = self.setting(self.window_setting());
        self.is_merge_tree()
            && !self.is_old()
            && window.map_or(ddl::is_replicated(&self.engine), |window| window != "0")
    }

    pub fn warn_without_deduplication(&self, name: &str, on_cluster: &str) {
        let risk = "a replay that is interrupted may store some rows twice";
        if self.is_old() {
            tracing::warn!(
                "the server of {name} is too old to recognise a repeated insert, so {risk}"
            );
        } else if !self.is_merge_tree() {
            tracing::warn!(
                "{name} is a {} table; unless the tables behind it deduplicate, {risk}",
                self.engine
            );
        } else if !self.deduplicates() {
            tracing::warn!(
                "{name} has no deduplication window, so {risk}. To prevent that, run: ALTER TABLE \
                 {name}{on_cluster} MODIFY SETTING {} = {DEDUPLICATION_WINDOW}",
                self.window_setting(),
            );
        } else if ddl::is_replicated(&self.engine) && self.setting(WINDOW_SECONDS).is_none() {
            tracing::warn!(
                "{name} may forget an insert after an hour, so {risk}. To prevent that, run: ALTER \
                 TABLE {name}{on_cluster} MODIFY SETTING {} = {DEDUPLICATION_WINDOW}, \
                 {WINDOW_SECONDS} = {DEDUPLICATION_SECONDS}",
                self.window_setting(),
            );
        }
    }

    /// Why `receiver` needs consent to delete what it has stored here, if it does. `ttl` is the
    /// deleting rules.
    pub fn objection_to_deleting(&self, name: &str, ttl: &str, receiver: &str) -> Option<String> {
        let risk = match ttl {
            "" if self.is_merge_tree() => return None,
            "" => format!(
                "is a {} table, behind which a TTL cannot be seen",
                self.engine
            ),
            ttl => format!("has a TTL ({ttl})"),
        };
        Some(format!(
            "{receiver} deletes what it has delivered, and {name} {risk}: when the rows expire, \
             no copy will be left. Turn delete_on_read off, use a table without a TTL, or set \
             allow_delete_with_ttl: true"
        ))
    }

    fn window_setting(&self) -> &'static str {
        if ddl::is_replicated(&self.engine) {
            "replicated_deduplication_window"
        } else {
            "non_replicated_deduplication_window"
        }
    }

    fn setting(&self, name: &str) -> Option<&str> {
        let settings = split_outside_brackets(&self.engine_full, " SETTINGS ")
            .get(1)
            .copied()?;
        let mut settings = split_outside_brackets(settings, ", ").into_iter();
        settings.find_map(|setting| {
            Some(
                setting
                    .strip_prefix(name)?
                    .strip_prefix(" = ")?
                    .trim_matches('\''),
            )
        })
    }
}
