//! Writing to tables that users made: `rows`, and telemetry mapped by `table` and `columns`.

mod columns;
mod database;
mod fitter;
mod inserts;
mod mapping;
mod schemas;
mod settings;
mod template;

use std::sync::{Arc, OnceLock};

use freshet_model::{Data, Origin, Shape, Signal};
use freshet_runtime::{ExportError, Request, Usage};

pub use self::columns::{Columns, cell_of};
pub use self::database::{Attempt, Database, Refusal, Schema, Stored};
pub use self::fitter::{Fitted, Fitter};
use self::inserts::Inserts;
use self::mapping::Mapping;
pub use self::mapping::Tabulated;
use self::schemas::Schemas;
pub use self::settings::OwnTableSettings;
pub use self::template::NamePattern;

/// The part of an exporter that writes to its users' own tables.
pub struct OwnTables<D: Database> {
    mapping: Option<Mapping>,
    schemas: Arc<Schemas<D>>,
    /// Of the one table that `table` names, if it names but one.
    identity: OnceLock<String>,
}

impl<D: Database> OwnTables<D> {
    /// Writes to `database`.
    pub fn new(database: Arc<D>, settings: OwnTableSettings) -> Self {
        let schemas = Schemas::new(database, settings.max_open_tables, settings.timezone);
        Self { mapping: settings.mapping, schemas: Arc::new(schemas), identity: OnceLock::new() }
    }

    /// Whether `signal` goes to the user's own tables, and not to the standard ones.
    pub fn handles(&self, signal: Signal) -> bool {
        signal == Signal::Rows || self.mapping.is_some()
    }

    /// Whether `columns` can be worked out for the records of `signal`.
    pub fn check(&self, signal: Signal) -> Result<(), String> {
        match &self.mapping {
            Some(mapping) if signal != Signal::Rows => mapping.check(signal),
            _ => Ok(()),
        }
    }

    /// Checks the table that `table` names, unless its name depends on the data.
    pub async fn prepare(&self, usage: &Usage) -> Result<(), ExportError> {
        let mapped = usage.signals.iter().any(|signal| *signal != Signal::Rows);
        let shape = self.mapping.as_ref().filter(|_| mapped).and_then(Mapping::fixed_shape);
        match shape {
            Some(shape) => self.prepare_table(shape).await,
            None => Ok(()),
        }
    }

    /// Checks a table whose name the settings give.
    pub async fn prepare_table(&self, shape: Shape) -> Result<(), ExportError> {
        let schema = self.schemas.read(&Arc::new(shape)).await?;
        self.identity.get_or_init(|| schema.identity.clone());
        Ok(())
    }

    /// As [`Exporter::encode`](freshet_runtime::Exporter::encode), for a signal that it [handles](Self::handles).
    pub fn encode(&self, data: &Data, origin: Option<&Origin>) -> Result<Box<dyn Request>, ExportError> {
        let tabulated = match (data, &self.mapping) {
            (Data::Rows(groups), _) => mapping::by_shape(groups),
            (_, Some(mapping)) => mapping.tabulate(data).map_err(ExportError::Fatal)?,
            (_, None) => return Err(ExportError::Fatal(format!("no table is set for {}", data.signal()))),
        };
        Ok(self.request(tabulated, data.signal(), origin))
    }

    /// The request that stores these rows, which were made from data of `signal`.
    pub fn request(&self, tabulated: Tabulated, signal: Signal, origin: Option<&Origin>) -> Box<dyn Request> {
        Box::new(Inserts::new(self.schemas.clone(), tabulated, signal, origin))
    }

    /// As [`Exporter::destination`](freshet_runtime::Exporter::destination). An exporter adds what names its server.
    pub fn destination(&self) -> String {
        let mapping = self.mapping.as_ref().map_or("", Mapping::label);
        format!("{mapping} {}", self.identity.get().map_or("", String::as_str))
    }
}

impl From<Refusal> for ExportError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unavailable(cause) | Refusal::Unclear(cause) => Self::Retryable(cause),
            Refusal::Rows(cause) | Refusal::Table(cause) | Refusal::Fatal(cause) => Self::Fatal(cause),
        }
    }
}
