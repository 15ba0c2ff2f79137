//! GridDB, as the table layer sees it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use freshet_model::{Cell, Origin, Payload, Shape, Signal};
use freshet_runtime::{Attempt, ExportError, Stored, Usage};
use freshet_table::{Database, Fitted, Fitter, Misfit, Schema, StandardTable, Tabulated, Typed};
use jiff::tz::TimeZone;

use crate::api::{Api, Failure};
use crate::body::Body;
use crate::builtin::{self, ID};
use crate::config::Config;
use crate::container::Container;
use crate::keys::Fingerprint;
use crate::losses::Losses;
use crate::plan::ContainerPlan;
use crate::record::signal_of;

/// How many keys one query asks for.
const KEYS_AT_ONCE: usize = 500;

pub(crate) struct GridDb {
    pub config: Arc<Config>,
    pub api: Api,
    /// A replay deletes from its archive what this stores.
    holds_only_copy: bool,
    losses: Mutex<Losses>,
    /// Held from asking which keys are taken until the rows for the free ones are stored.
    claiming_keys: tokio::sync::Mutex<()>,
    unreadable_warning: Once,
}

impl GridDb {
    pub fn new(config: Arc<Config>, usage: &Usage) -> Self {
        Self {
            api: Api::new(config.clone()),
            config,
            holds_only_copy: usage.replays.iter().any(|replay| replay.deletes_source),
            losses: Mutex::new(Losses::new(usage.counters.clone())),
            claiming_keys: tokio::sync::Mutex::default(),
            unreadable_warning: Once::new(),
        }
    }

    pub fn losses(&self) -> MutexGuard<'_, Losses> {
        self.losses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What a missing container is created as, if it is.
    fn layout(&self, signal: Signal) -> Option<Container> {
        let default = || (signal != Signal::Rows).then(|| builtin::layout(signal));
        self.config
            .create_container
            .then(|| self.config.schema.clone().or_else(default))
            .flatten()
    }

    async fn container(&self, name: &str, signal: Signal) -> Result<Container, ExportError> {
        if let Some(declared) = &self.config.schema {
            return Ok(declared.clone());
        }
        match (self.api.info(name).await, self.layout(signal)) {
            (Err(Failure::Missing(_)), Some(layout)) => {
                self.api.create(name, &layout).await?;
                self.api.info(name).await.map_err(Failure::without_rows)
            }
            (Err(Failure::Missing(why)), None) => Err(ExportError::Table(format!(
                "{why}; create the container {name}, or see create_container"
            ))),
            (Err(Failure::Content(why)), _) => Err(ExportError::Table(format!(
                "{why}; if {name} has a composite key, declare its columns in schema"
            ))),
            (info, _) => info.map_err(Failure::without_rows),
        }
    }

    fn check(&self, plan: &ContainerPlan) -> Result<(), Misfit> {
        let ContainerPlan { name, signal, .. } = plan;
        let mapped = self
            .config
            .columns
            .iter()
            .filter(|_| *signal != Signal::Rows)
            .flat_map(|columns| columns.names());
        if let Some(column) = mapped.into_iter().find(|column| !plan.has_column(column)) {
            return Err(format!("the container {name} has no column {column}").into());
        }
        let layout = self.layout(*signal).filter(|_| plan.has_column(ID));
        let mut expected = layout.iter().flat_map(|layout| &layout.columns);
        if let Some(column) = expected.find(|column| {
            !plan.has_column(&column.name) && !builtin::OPTIONAL.contains(&&*column.name)
        }) {
            return Err(format!(
                "the container {name} was not created for {signal}: it has no column {}; use a \
                 container for each signal",
                column.name
            )
            .into());
        }
        if plan.can_overwrite() && self.holds_only_copy {
            return Err(format!(
                "rows of the container {name} can overwrite each other, so the archive must be \
                 kept; turn off delete_on_read, or use a collection that has no key or the key \
                 {ID}"
            )
            .into());
        }
        Ok(())
    }

    /// The hash of the stored row under each of the body's keys that has one. `None` if the server
    /// will not say.
    async fn taken_keys(
        &self,
        plan: &ContainerPlan,
        body: &Body,
    ) -> Result<Option<HashMap<u64, u64>>, ExportError> {
        let mut taken = HashMap::new();
        for chunk in body.keyed.chunks(KEYS_AT_ONCE) {
            let conditions = Vec::from_iter(chunk.iter().map(|keyed| keyed.condition.as_str()));
            let rows = match self.api.select(&plan.name, &conditions.join(" OR ")).await {
                Ok(rows) => rows,
                Err(Failure::Missing(_)) => break,
                Err(
                    Failure::Content(why)
                    | Failure::Exists(why)
                    | Failure::Other(ExportError::Fatal(why)),
                ) => {
                    self.unreadable_warning.call_once(|| {
                        tracing::warn!(
                            "cannot tell which keys are taken, so replayed rows count as not \
                             verified: {why}"
                        );
                    });
                    return Ok(None);
                }
                Err(failure) => return Err(failure.without_rows()),
            };
            let stored = rows
                .iter()
                .map(|row| Fingerprint::of(&plan.name, &plan.container, row));
            taken.extend(stored.map(|stored| (stored.key, stored.row)));
        }
        Ok(Some(taken))
    }

    /// Stores the rows whose keys are free. One that is there already is delivered, and any other
    /// is rejected.
    async fn put_without_overwriting(
        &self,
        plan: &ContainerPlan,
        body: &Body,
    ) -> Result<Stored, ExportError> {
        let _claiming = self.claiming_keys.lock().await;
        let mut stored = Stored::default();
        let mut taken = match self.taken_keys(plan, body).await? {
            Some(taken) => taken,
            None => {
                stored.unverified = true;
                let losses = self.losses();
                let keys = body.keyed.iter().map(|keyed| keyed.fingerprint.key);
                keys.filter_map(|key| Some((key, losses.row_under(key)?)))
                    .collect()
            }
        };
        let mut free = Vec::new();
        for (index, keyed) in body.keyed.iter().enumerate() {
            let Fingerprint { key, row } = keyed.fingerprint;
            match taken.get(&key) {
                Some(held) if *held == row => {}
                Some(_) => stored.rejected.push((
                    index,
                    format!(
                        "its key is taken by a different row of {}; use a container for each \
                         series, or a collection",
                        plan.name
                    ),
                )),
                None => {
                    taken.insert(key, row);
                    free.push(keyed);
                }
            }
        }
        if !free.is_empty() {
            self.put(plan, body.json_of(&free), free.len()).await?;
        }
        let mut losses = self.losses();
        free.iter()
            .for_each(|keyed| losses.remember(keyed.fingerprint));
        Ok(stored)
    }

    async fn put(&self, plan: &ContainerPlan, json: Bytes, rows: usize) -> Result<(), ExportError> {
        let put = || self.api.put(&plan.name, json.clone(), rows);
        let mut outcome = put().await;
        if let (Err(Failure::Missing(_)), Some(layout)) = (&outcome, self.layout(plan.signal)) {
            self.api.create(&plan.name, &layout).await?;
            // The rows were encoded for the container that is gone, and its successor may differ.
            if self.container(&plan.name, plan.signal).await? == plan.container {
                outcome = put().await;
            }
        }
        match outcome {
            Ok(()) => Ok(()),
            // The rows are to blame only if the container is still what they were encoded for.
            Err(Failure::Content(why))
                if self.container(&plan.name, plan.signal).await? == plan.container =>
            {
                Err(ExportError::Records(why))
            }
            Err(Failure::Content(why) | Failure::Missing(why) | Failure::Exists(why)) => {
                Err(ExportError::Table(why))
            }
            Err(Failure::Other(refusal)) => Err(refusal),
        }
    }
}

/// Encoded rows, and their container.
pub(crate) struct Put {
    plan: Arc<ContainerPlan>,
    body: Body,
}

impl freshet_runtime::Body for Put {
    fn heap_bytes(&self) -> usize {
        self.body.json.len()
    }
}

#[async_trait]
impl Database for GridDb {
    type Plan = ContainerPlan;
    type Body = Put;

    const MAX_ROWS: usize = 65_000;
    /// Well under the Web API's default of 20 MiB, also in base64.
    const MAX_BYTES: usize = 8 << 20;

    async fn describe(&self, shape: &Shape) -> Result<Schema<ContainerPlan>, ExportError> {
        let name = &shape.table.name;
        let signal = signal_of(shape);
        let container = self.container(name, signal).await?;
        let types = container.types(self.config.max_string_bytes);
        let types =
            types.map_err(|why| ExportError::Table(format!("the container {name}: {why}")))?;
        let plan = ContainerPlan::new(name.clone(), signal, container, &self.config);
        self.check(&plan).map_err(|why| ExportError::Table(why.0))?;
        Ok(Schema::new(types, TimeZone::UTC, name.clone(), plan))
    }

    fn fit<'a>(
        &self,
        plan: &ContainerPlan,
        row: &'a [Cell],
        fitter: &Fitter<'_>,
    ) -> Result<Fitted<'a>, Misfit> {
        plan.fit(row, fitter)
    }

    fn encode(
        &self,
        plan: &Arc<ContainerPlan>,
        rows: &[Vec<Typed<'_>>],
    ) -> Result<Put, ExportError> {
        let body = Body::new(plan, rows).map_err(|why| ExportError::Records(why.into()))?;
        Ok(Put {
            plan: plan.clone(),
            body,
        })
    }

    fn destination(&self, _tables: &str) -> String {
        self.config.label.clone()
    }

    fn tabulate(
        &self,
        payload: &Payload,
        origin: Option<&Origin>,
    ) -> Option<Result<Tabulated, ExportError>> {
        Some(self.rows_of(payload.data(), origin))
    }

    /// It has no standard tables.
    async fn open(&mut self, _: &[Signal], _: &Usage) -> Result<Vec<StandardTable>, ExportError> {
        self.api.check_connection().await?;
        Ok(Vec::new())
    }

    async fn insert(
        &self,
        Put { plan, body }: &mut Put,
        attempt: &Attempt,
    ) -> Result<Stored, ExportError> {
        // Live data and rows overwrite, as with the tools that they come from.
        let mut stored =
            if attempt.replayed && attempt.signal != Signal::Rows && plan.can_overwrite() {
                self.put_without_overwriting(plan, body).await?
            } else {
                self.put(plan, body.json.clone(), body.rows).await?;
                self.losses().count_overwrites(&plan.name, body);
                Stored::default()
            };
        self.losses().count_left_out(&plan.name, body);
        stored.maybe_twice = attempt.in_doubt && plan.container.key_columns == 0;
        Ok(stored)
    }
}
