//! The one sink of every database, for the standard tables and users' own.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use freshet_model::{Content, Data, Payload, Shape, Signal};
use freshet_runtime::{
    Attempt, Body, Capabilities, Destination, ExportError, Findings, Pieces, ReadBack, Sink,
    Stored, Terms, Usage,
};

use crate::compare::{
    TableComparer, check_match, check_standard_match, compare_standard, names_only,
};
use crate::own::{OwnCatalog, OwnInsert, Schemas, by_shape};
use crate::{Database, OwnTableSettings, StandardTable, Table, Tabulated};

/// An open database.
pub struct Tables<D: Database> {
    settings: OwnTableSettings,
    schemas: Arc<Schemas<D>>,
    standard: Vec<StandardTable>,
    /// Of the one table that the settings name, if they name only one.
    identity: Option<String>,
    /// For each signal, the first standard table that was written to.
    used: [OnceLock<Table>; Signal::ALL.len()],
}

/// One insert into a table of either kind.
pub struct Insert<D: Database>(Kind<D>);

enum Kind<D: Database> {
    Standard(D::Body),
    Own(OwnInsert<D>),
}

impl<D: Database> Body for Insert<D> {
    fn heap_bytes(&self) -> usize {
        match &self.0 {
            Kind::Standard(body) => body.heap_bytes(),
            Kind::Own(insert) => insert.heap_bytes(),
        }
    }
}

impl<D: Database> Tables<D> {
    /// Connects, and checks every table whose name does not depend on the data.
    pub async fn open(
        mut database: D,
        settings: &OwnTableSettings,
        usage: &Usage,
    ) -> Result<Self, ExportError> {
        let signals = usage.signals.iter().copied();
        let for_standard_tables =
            Vec::from_iter(signals.filter(|signal| !settings.handles(*signal)));
        let standard = database.open(&for_standard_tables, usage).await?;
        let mut tables = Self {
            settings: settings.clone(),
            schemas: Arc::new(Schemas::new(
                database,
                settings.max_open_tables,
                settings.timezone.clone(),
            )),
            standard,
            identity: None,
            used: Default::default(),
        };
        for replay in &usage.replays {
            tables.check_match(&replay.match_columns)?;
        }
        let is_mapped = usage.signals.iter().any(|signal| *signal != Signal::Rows);
        let mapping = settings.mapping.as_ref().filter(|_| is_mapped);
        if let Some(shape) = mapping.and_then(|mapping| mapping.fixed_shape()) {
            tables.check_table(shape).await?;
        }
        Ok(tables)
    }

    /// Checks a table whose name the settings give.
    pub async fn check_table(&mut self, shape: Shape) -> Result<(), ExportError> {
        let schema = self.schemas.read(&Arc::new(shape)).await?;
        self.identity.get_or_insert_with(|| schema.identity.clone());
        Ok(())
    }

    fn database(&self) -> &D {
        &self.schemas.database
    }

    fn check_match(&self, names: &[String]) -> Result<(), ExportError> {
        let Some(mapping) = &self.settings.mapping else {
            return check_standard_match(names);
        };
        check_match(
            names,
            &[mapping
                .columns()
                .names()
                .iter()
                .map(String::as_str)
                .collect()],
        )
    }

    /// The rows of `payload`, if it goes to the user's own tables.
    fn tabulate(
        &self,
        payload: &Payload,
        pieces: &Pieces<Insert<D>>,
    ) -> Result<Option<Tabulated>, ExportError> {
        if let Some(tabulated) = self.database().tabulate(payload, pieces.replayed()) {
            return tabulated.map(Some);
        }
        match (payload.content(), &self.settings.mapping) {
            (Content::Decoded(Data::Rows(groups)), _) => Ok(Some(by_shape(groups))),
            (_, Some(mapping)) => mapping
                .tabulate(payload.data())
                .map(Some)
                .map_err(ExportError::fatal),
            (_, None) => Ok(None),
        }
    }
}

#[async_trait]
impl<D: Database> Sink for Tables<D> {
    type Body = Insert<D>;

    fn encode(&self, payload: &Payload, pieces: &mut Pieces<Insert<D>>) -> Result<(), ExportError> {
        if let Some(tabulated) = self.tabulate(payload, pieces)? {
            pieces.adapt(
                |insert| Insert(Kind::Own(insert)),
                |pieces| OwnInsert::add_all(tabulated, payload.signal(), &self.schemas, pieces),
            );
            return Ok(());
        }
        let records = freshet_codec::encoded(payload.content());
        // An error ends the walk, here at the first row.
        if let Err(table) = records.try_for_each(|record| Err(Table::from(record.kind))) {
            self.used[payload.signal() as usize].get_or_init(|| table);
        }
        pieces.adapt(
            |body| Insert(Kind::Standard(body)),
            |pieces| self.database().encode_standard(&records, pieces),
        )
    }

    async fn send(&self, insert: &mut Insert<D>, attempt: &Attempt) -> Result<Stored, ExportError> {
        match &mut insert.0 {
            Kind::Standard(body) => self.database().insert(body, attempt).await,
            Kind::Own(insert) => insert.send(self.database(), attempt).await,
        }
    }

    fn destination(&self, signal: Signal) -> Option<Destination> {
        let tables = Vec::from_iter(
            self.standard
                .iter()
                .filter(|found| found.table.signal() == signal),
        );
        if tables.is_empty() {
            let mapping = self
                .settings
                .mapping
                .as_ref()
                .map_or("", |mapping| mapping.label());
            let own = format!("{mapping} {}", self.identity.as_deref().unwrap_or_default());
            return Some(Destination::new(self.database().destination(&own), false));
        }
        let id = tables.iter().map(|table| table.identity.as_str()).collect();
        Some(Destination::new(
            id,
            tables.iter().all(|table| table.was_empty),
        ))
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.uncancellable = D::UNCANCELLABLE;
        capabilities.frees_data = true;
        capabilities.judges_repeats = true;
        capabilities
    }

    fn slice(&self, insert: &Insert<D>, rows: Range<usize>) -> Option<Insert<D>> {
        Some(Insert(match &insert.0 {
            Kind::Standard(body) => Kind::Standard(self.database().slice(body, rows)?),
            Kind::Own(insert) => Kind::Own(insert.slice(rows)),
        }))
    }

    async fn refresh(&self, insert: &mut Insert<D>) -> Result<(), ExportError> {
        match &mut insert.0 {
            Kind::Standard(body) => self.database().refresh(body).await,
            Kind::Own(insert) => insert.refresh(&self.schemas).await,
        }
    }

    fn recode(&self, insert: &mut Insert<D>) -> Result<(), ExportError> {
        match &mut insert.0 {
            Kind::Standard(body) => self.database().recode(body)?,
            Kind::Own(insert) => insert.encode(&self.schemas),
        }
        Ok(())
    }

    async fn verify(&self, insert: &mut Insert<D>) -> Result<Findings, ExportError> {
        match &mut insert.0 {
            Kind::Standard(body) => self.database().verify(body).await,
            Kind::Own(_) => Err(ExportError::fatal(
                "rows cannot be read back from a user's table",
            )),
        }
    }

    async fn read_back(&self, terms: &Terms) -> Result<ReadBack, ExportError> {
        if let Some(mapping) = &self.settings.mapping {
            let mut terms = terms.clone();
            if !names_only(&terms.columns, mapping.columns().names()) {
                terms.columns.clear();
            }
            return match OwnCatalog::open(self.schemas.clone(), mapping.clone(), &terms).await? {
                Ok(catalog) => TableComparer::open(Box::new(catalog), &terms).await,
                Err(why) => Ok(ReadBack::Impossible(why.0)),
            };
        }
        let mut readers = BTreeMap::new();
        for table in Table::of(&[terms.signal]) {
            match self.database().standard_reader(table).await? {
                Ok(reader) => readers.insert(table, reader),
                Err(why) => return Ok(ReadBack::Impossible(why.0)),
            };
        }
        compare_standard(readers, terms).await
    }

    async fn shutdown(&self) {
        self.database().close().await;
    }

    fn summary(&self) -> Vec<String> {
        let used = self.used.iter().filter_map(OnceLock::get).min();
        let table = self
            .standard
            .iter()
            .find(|found| Some(&found.table) == used);
        Vec::from_iter(table.map(|found| {
            self.database()
                .suggest(&found.table.sample_query(&found.name))
        }))
    }
}
