//! Sends a batch's rows table by table, one round trip at a time, and sets aside those that do not fit.

use std::collections::VecDeque;
use std::mem::{replace, take};
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::{Cell, Origin, Signal, join_names};
use freshet_runtime::{ExportError, Progress, Rejection, Report, Request};

use super::mapping::{Group, Tabulated};
use super::schemas::{Schemas, Shared};
use super::{Attempt, Database, Refusal, Schema, Stored};
use crate::convert::Zones;
use crate::{Fitter, Incomplete, Isolation};

/// A schema that keeps changing must not keep its rows circling.
const MOST_READINGS: usize = 4;

pub(super) struct Inserts<D: Database> {
    schemas: Arc<Schemas<D>>,
    queue: VecDeque<Table<D>>,
    source: Source,
    report: Report,
    /// Tables that could not take their rows, and the first one's reason. The others are written first.
    blocked: VecDeque<Table<D>>,
    failure: Option<String>,
    /// Those rows are rejected instead, for live rows, whose receiver answers their senders and logs them.
    rejects_blocked: bool,
}

/// What all rows of a request were made from.
struct Source {
    signal: Signal,
    replayed: bool,
    secondary_times: Vec<usize>,
}

struct Table<D: Database> {
    group: Group,
    bytes: usize,
    origin: Origin,
    pieces: Isolation,
    schema: Option<Shared<D>>,
    /// How often this request has read the schema.
    readings: usize,
    /// Why the schema is to be read again.
    suspicion: Option<Suspicion>,
    /// The current piece.
    encoded: Option<Encoded<D>>,
    /// An attempt at the current piece has ended without a clear answer, or has not ended.
    unclear: bool,
}

enum Suspicion {
    Misfits,
    Refused(String),
}

struct Encoded<D: Database> {
    /// `None` if no row fits.
    body: Option<Result<D::Body, Refusal>>,
    /// The rows in the body, and those left out of it, by their places in the group.
    fitting: Vec<usize>,
    misfits: Vec<(usize, String)>,
    /// The rows in the body that hold less than their records.
    losses: Vec<(usize, String)>,
}

impl<D: Database> Inserts<D> {
    pub fn new(
        schemas: Arc<Schemas<D>>,
        tabulated: Tabulated,
        signal: Signal,
        origin: Option<&Origin>,
    ) -> Self {
        let (replayed, origin) = (origin.is_some(), origin.cloned().unwrap_or_else(Origin::live));
        let groups = tabulated.groups.into_iter().filter(|group| !group.rows.is_empty());
        let queue = groups.map(|group| Table::new(group, &schemas, &origin)).collect();
        let mut report = Report::default();
        report.rejected = tabulated.rejected;
        let mut inserts = Self {
            schemas,
            queue,
            source: Source { signal, replayed, secondary_times: tabulated.secondary_times },
            report,
            blocked: VecDeque::new(),
            failure: None,
            rejects_blocked: !replayed && signal == Signal::Rows,
        };
        inserts.compute();
        inserts
    }

    async fn step(&mut self) -> Result<(), ExportError> {
        let Some(table) = self.queue.front_mut() else { return Ok(()) };
        let outcome = match table.schema.clone().filter(|_| table.suspicion.is_none()) {
            None => table.read_schema(&self.schemas).await,
            Some(schema) => table.send(&schema, &self.schemas.database, &self.source, &mut self.report).await,
        };
        match outcome {
            Ok(()) if table.pieces.current().is_some() => return Ok(()),
            Ok(()) => {}
            Err(Refusal::Table(cause)) if !self.rejects_blocked => {
                self.failure.get_or_insert(cause);
                (table.schema, table.suspicion, table.encoded, table.readings) = (None, None, None, 0);
                self.blocked.extend(self.queue.pop_front());
                return Ok(());
            }
            Err(Refusal::Table(cause)) => {
                let reason: Arc<str> = cause.into();
                let left = &table.group.records[table.pieces.current().map_or(0, |piece| piece.start)..];
                self.report
                    .rejected
                    .extend(left.iter().map(|&record| Rejection { record, reason: reason.clone() }));
            }
            Err(refusal) => return Err(refusal.into()),
        }
        self.queue.pop_front();
        Ok(())
    }
}

#[async_trait]
impl<D: Database> Request for Inserts<D> {
    async fn send_next(&mut self) -> Result<Progress, ExportError> {
        self.step().await?;
        match self.queue.front() {
            Some(table) if table.schema.is_some() && table.encoded.is_none() => Ok(Progress::Compute),
            Some(_) => Ok(Progress::More),
            None => match self.failure.take() {
                Some(cause) => {
                    self.queue = take(&mut self.blocked);
                    Err(ExportError::Partial(cause))
                }
                None => Ok(Progress::Done(take(&mut self.report))),
            },
        }
    }

    fn compute(&mut self) {
        if let Some(table) = self.queue.front_mut() {
            table.encode(&self.schemas, &self.source);
        }
    }

    fn give_up(&mut self) -> Report {
        if let Some(Table { unclear: true, pieces, group, .. }) = self.queue.front() {
            self.report.in_doubt = group.records[pieces.current().unwrap_or_default()].to_vec();
        }
        take(&mut self.report)
    }

    fn heap_bytes(&self) -> usize {
        // An encoded piece is taken to be as large as its cells.
        let piece = self.queue.front().map_or(0, |table| table.bytes.min(D::MAX_BYTES));
        piece + self.queue.iter().map(|table| table.bytes).sum::<usize>()
    }
}

impl<D: Database> Table<D> {
    fn new(group: Group, schemas: &Schemas<D>, origin: &Origin) -> Self {
        let shape = group.rows.shape();
        let (mut starts, mut piece_bytes, mut bytes) = (Vec::<usize>::new(), 0, 0);
        for (index, row) in group.rows.iter().enumerate() {
            let size = row.iter().map(Cell::bytes).sum::<usize>();
            if starts
                .last()
                .is_none_or(|start| index - start == D::MAX_ROWS || piece_bytes + size > D::MAX_BYTES)
            {
                starts.push(index);
                piece_bytes = 0;
            }
            piece_bytes += size;
            bytes += size;
        }
        Self {
            // The labels given to origins here end up in tokens, and must never change.
            origin: origin.through(format!(
                "own table {} ({})",
                shape.table,
                join_names(&shape.columns, ',')
            )),
            pieces: Isolation::cut_at(&starts, group.rows.len()),
            schema: schemas.known(shape),
            group,
            bytes,
            readings: 0,
            suspicion: None,
            encoded: None,
            unclear: false,
        }
    }

    async fn read_schema(&mut self, schemas: &Schemas<D>) -> Result<(), Refusal> {
        let schema = schemas.read(self.group.rows.shape()).await?;
        self.readings += 1;
        let changed = self.schema.as_ref() != Some(&schema);
        match self.suspicion.take() {
            Some(Suspicion::Refused(cause)) if !changed || self.readings > MOST_READINGS => {
                Err(Refusal::Table(cause))
            }
            _ => {
                if changed {
                    (self.schema, self.encoded) = (Some(schema), None);
                }
                Ok(())
            }
        }
    }

    fn encode(&mut self, schemas: &Schemas<D>, source: &Source) {
        let (Some(schema), Some(piece)) = (&self.schema, self.pieces.current()) else { return };
        let zones = Zones { exporter: schemas.timezone.as_ref(), server: &schema.server_zone };
        let fitter = Fitter {
            shape: self.group.rows.shape(),
            types: &schema.types,
            zones,
            signal: source.signal,
            replayed: source.replayed,
            secondary_times: &source.secondary_times,
        };
        let mut rows = Vec::with_capacity(piece.len());
        let mut fitting = Vec::new();
        let mut misfits = Vec::new();
        let mut losses = Vec::new();
        for index in piece {
            match schemas.database.fit(&schema.plan, self.group.rows.row(index), &fitter) {
                Ok(row) => {
                    rows.push(row.values);
                    losses.extend(row.loss.map(|why| (index, why)));
                    fitting.push(index);
                }
                Err(reason) => misfits.push((index, reason)),
            }
        }
        // The column may have been widened since the schema was read.
        if !(misfits.is_empty() && losses.is_empty()) && self.readings == 0 {
            self.suspicion = Some(Suspicion::Misfits);
        }
        let body = (!rows.is_empty()).then(|| schemas.database.encode(&schema.plan, &rows));
        self.encoded = Some(Encoded { body, fitting, misfits, losses });
    }

    /// Different rows never share a token, so it also stands for which of the piece's rows are left out.
    fn attempt(&self, piece: Range<usize>, misfits: &[(usize, String)], source: &Source) -> Attempt {
        let mut origin = self.origin.slice(piece);
        if !misfits.is_empty() {
            origin = origin
                .through(format!("without {:?}", Vec::from_iter(misfits.iter().map(|(index, _)| index))));
        }
        Attempt {
            in_doubt: self.unclear || origin.resent,
            origin,
            signal: source.signal,
            replayed: source.replayed,
        }
    }

    async fn send(
        &mut self,
        schema: &Schema<D::Plan>,
        database: &D,
        source: &Source,
        report: &mut Report,
    ) -> Result<(), Refusal> {
        let (Some(encoded), Some(piece)) = (&self.encoded, self.pieces.current()) else { return Ok(()) };
        let attempt = self.attempt(piece.clone(), &encoded.misfits, source);
        // Set before the call, because a call that is cancelled never returns here.
        let was_unclear = replace(&mut self.unclear, true);
        let outcome = match &encoded.body {
            Some(Ok(body)) => database.insert(&schema.plan, body, &attempt).await,
            Some(Err(refusal)) => Err(refusal.clone()),
            None => Ok(Stored::default()),
        };
        self.unclear = was_unclear || matches!(outcome, Err(Refusal::Unclear(_)));
        let records = &self.group.records;
        let rejection =
            |index: usize, reason: &str| Rejection { record: records[index], reason: reason.into() };
        match outcome {
            Ok(Stored { rejected, skipped, maybe_twice, unverified }) => {
                report
                    .rejected
                    .extend(encoded.misfits.iter().map(|(index, reason)| rejection(*index, reason)));
                let rejected =
                    rejected.iter().filter_map(|(row, reason)| Some((*encoded.fitting.get(*row)?, reason)));
                report.rejected.extend(rejected.map(|(index, reason)| rejection(index, reason)));
                let mut incomplete = Incomplete::default();
                for (index, why) in &encoded.losses {
                    incomplete.add(records[*index], why);
                }
                incomplete.report(report);
                report.finished.extend(&records[piece]);
                report.dropped += skipped;
                report.maybe_twice += if maybe_twice { encoded.fitting.len() } else { 0 };
                report.unverified |= unverified;
                self.pieces.stored();
            }
            Err(Refusal::Rows(reason)) => {
                report.rejected.extend(self.pieces.refused().map(|index| rejection(index, &reason)));
            }
            Err(Refusal::Table(cause)) => {
                self.suspicion = Some(Suspicion::Refused(cause));
                return Ok(());
            }
            Err(refusal) => return Err(refusal),
        }
        (self.encoded, self.unclear) = (None, false);
        Ok(())
    }
}
