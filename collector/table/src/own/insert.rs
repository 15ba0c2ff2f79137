//! One insert into a user's table: reading its schema, fitting the rows, and sending those that
//! fit.

use std::ops::Range;
use std::sync::Arc;

use freshet_model::{Cell, Origin, Signal, join_names};
use freshet_runtime::{Attempt, Body, ExportError, Pieces, Stored};

use super::Tabulated;
use super::mapping::Group;
use super::schemas::{Schemas, Shared};
use crate::convert::Zones;
use crate::{Database, Fitter};

/// A schema that keeps changing must not keep its rows circling.
const MOST_READINGS: usize = 4;

/// All of a batch's rows for one table and column list.
struct TableRows {
    group: Group,
    origin: Origin,
    signal: Signal,
    is_replayed: bool,
    secondary_times: Vec<usize>,
}

pub(crate) struct OwnInsert<D: Database> {
    table: Arc<TableRows>,
    rows: Range<usize>,
    cell_bytes: usize,
    schema: Option<Shared<D>>,
    /// How often the schema has been read for these rows.
    readings: usize,
    state: State<D>,
}

enum State<D: Database> {
    Unencoded,
    Encoded(Encoded<D>),
    /// Some rows do not fit a remembered schema. The column may have been widened since.
    Doubtful,
    /// The server has refused the table for this reason, perhaps because it has changed.
    Refused(String),
    /// The table cannot take these rows, for this reason.
    Rejected(String),
}

/// Rows are numbered from the first of the insert.
struct Encoded<D: Database> {
    /// `None` if no row fits.
    body: Option<Result<D::Body, ExportError>>,
    fitting: Vec<usize>,
    misfits: Vec<(usize, String)>,
    /// The rows in the body that hold less than their records.
    losses: Vec<(usize, String)>,
}

impl<D: Database> OwnInsert<D> {
    /// Adds the inserts for `tabulated`, table by table.
    pub fn add_all(
        tabulated: Tabulated,
        signal: Signal,
        schemas: &Schemas<D>,
        pieces: &mut Pieces<Self>,
    ) {
        for rejection in tabulated.rejected {
            pieces.reject(rejection.record, rejection.reason);
        }
        let mut is_first = true;
        for group in tabulated.groups {
            let shape = group.rows.shape().clone();
            // This label ends up in tokens, and must never change.
            let label: Arc<str> = format!(
                "own table {} ({})",
                shape.table,
                join_names(&shape.columns, ',')
            )
            .into();
            let table = Arc::new(TableRows {
                group,
                origin: pieces.origin().through(&*label),
                signal,
                is_replayed: pieces.replayed().is_some(),
                secondary_times: tabulated.secondary_times.clone(),
            });
            for rows in cut::<D>(&table.group) {
                let records = table.group.records[rows.clone()].to_vec();
                let mut insert = Self::new(table.clone(), rows, schemas.known(&shape), 0);
                // The others wait for their turn, so that only one is held twice.
                if std::mem::take(&mut is_first) {
                    insert.encode(schemas);
                }
                pieces.add(records, insert).table(label.clone());
            }
        }
    }

    fn new(
        table: Arc<TableRows>,
        rows: Range<usize>,
        schema: Option<Shared<D>>,
        readings: usize,
    ) -> Self {
        let cell_bytes = rows
            .clone()
            .flat_map(|row| table.group.rows.row(row))
            .map(Cell::bytes)
            .sum();
        Self {
            table,
            rows,
            cell_bytes,
            schema,
            readings,
            state: State::Unencoded,
        }
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        let rows = self.rows.start + rows.start..self.rows.start + rows.end;
        Self::new(self.table.clone(), rows, self.schema.clone(), self.readings)
    }

    /// Reads the schema, unless the one at hand is above suspicion.
    pub async fn refresh(&mut self, schemas: &Schemas<D>) -> Result<(), ExportError> {
        if self.schema.is_some() && matches!(self.state, State::Unencoded) {
            return Ok(());
        }
        let schema = match schemas.read(self.table.group.rows.shape()).await {
            Err(ExportError::Table(cause)) => return self.give_up(cause),
            other => other?,
        };
        self.readings += 1;
        let has_changed = self.schema.as_ref() != Some(&schema);
        match std::mem::replace(&mut self.state, State::Unencoded) {
            State::Refused(cause) if !has_changed || self.readings > MOST_READINGS => {
                self.give_up(cause)
            }
            _ => {
                self.schema = Some(schema);
                Ok(())
            }
        }
    }

    /// Live rows are rejected, since their receiver answers their senders and logs them. Anything
    /// else waits for the table.
    fn give_up(&mut self, cause: String) -> Result<(), ExportError> {
        if self.table.signal == Signal::Rows && !self.table.is_replayed {
            self.state = State::Rejected(cause);
            return Ok(());
        }
        self.state = State::Unencoded;
        self.schema = None;
        self.readings = 0;
        Err(ExportError::Table(cause))
    }

    pub fn encode(&mut self, schemas: &Schemas<D>) {
        let (Some(schema), State::Unencoded) = (&self.schema, &self.state) else {
            return;
        };
        let table = &*self.table;
        let fitter = Fitter {
            shape: table.group.rows.shape(),
            types: &schema.types,
            zones: Zones {
                exporter: schemas.timezone.as_ref(),
                server: &schema.server_zone,
            },
            signal: table.signal,
            replayed: table.is_replayed,
            secondary_times: &table.secondary_times,
        };
        let mut values = Vec::with_capacity(self.rows.len());
        let mut encoded = Encoded {
            body: None,
            fitting: Vec::new(),
            misfits: Vec::new(),
            losses: Vec::new(),
        };
        for (row, place) in self.rows.clone().enumerate() {
            match schemas
                .database
                .fit(&schema.plan, table.group.rows.row(place), &fitter)
            {
                Ok(fitted) => {
                    values.push(fitted.values);
                    encoded.losses.extend(fitted.loss.map(|why| (row, why)));
                    encoded.fitting.push(row);
                }
                Err(reason) => encoded.misfits.push((row, reason.into())),
            }
        }
        let is_clean = encoded.misfits.is_empty() && encoded.losses.is_empty();
        if !is_clean && self.readings == 0 {
            self.state = State::Doubtful;
            return;
        }
        encoded.body = (!values.is_empty()).then(|| schemas.database.encode(&schema.plan, &values));
        self.state = State::Encoded(encoded);
    }

    pub async fn send(&mut self, database: &D, attempt: &Attempt) -> Result<Stored, ExportError> {
        let mut stored = Stored::default();
        let encoded = match &mut self.state {
            State::Encoded(encoded) => encoded,
            State::Rejected(cause) => {
                stored.rejected = (0..self.rows.len())
                    .map(|row| (row, cause.clone()))
                    .collect();
                return Ok(stored);
            }
            State::Unencoded | State::Doubtful | State::Refused(_) => {
                return Err(ExportError::Stale);
            }
        };
        let mut attempt = attempt.clone();
        attempt.origin = self.table.origin.slice(self.rows.clone());
        // Different rows never share a token, so it also stands for which are left out.
        if !encoded.misfits.is_empty() {
            let places =
                Vec::from_iter(encoded.misfits.iter().map(|(row, _)| self.rows.start + row));
            attempt.origin = attempt.origin.through(format!("without {places:?}"));
        }
        let outcome = match &mut encoded.body {
            Some(Ok(body)) => database.insert(body, &attempt).await,
            Some(Err(error)) => Err(error.clone()),
            None => Ok(stored),
        };
        stored = match outcome {
            Err(ExportError::Table(cause)) => {
                self.state = State::Refused(cause);
                return Err(ExportError::Stale);
            }
            other => other?,
        };
        // The database numbers only the rows that it was given.
        let renumbered =
            |(row, reason): (usize, String)| Some((*encoded.fitting.get(row)?, reason));
        let refused = std::mem::replace(&mut stored.rejected, std::mem::take(&mut encoded.misfits));
        stored
            .rejected
            .extend(refused.into_iter().filter_map(renumbered));
        let incomplete =
            std::mem::replace(&mut stored.incomplete, std::mem::take(&mut encoded.losses));
        stored
            .incomplete
            .extend(incomplete.into_iter().filter_map(renumbered));
        Ok(stored)
    }

    pub fn heap_bytes(&self) -> usize {
        match &self.state {
            State::Encoded(Encoded {
                body: Some(Ok(body)),
                ..
            }) => self.cell_bytes + body.heap_bytes(),
            _ => self.cell_bytes,
        }
    }
}

/// The rows of each insert, within the database's limits.
fn cut<D: Database>(group: &Group) -> Vec<Range<usize>> {
    let mut inserts: Vec<Range<usize>> = Vec::new();
    let mut bytes = 0;
    for (index, row) in group.rows.iter().enumerate() {
        let size: usize = row.iter().map(Cell::bytes).sum();
        match inserts.last_mut() {
            Some(last) if last.len() < D::MAX_ROWS && bytes + size <= D::MAX_BYTES => {
                last.end += 1;
                bytes += size;
            }
            _ => {
                inserts.push(index..index + 1);
                bytes = size;
            }
        }
    }
    inserts
}
