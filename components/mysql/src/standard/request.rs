//! Encodes a batch for the standard tables, and sends it.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::{Data, Origin};
use freshet_runtime::{ExportError, Progress, Rejection, Report, Request};
use freshet_table::{Refusal, Table, Value, for_each_row, render};
use jiff::tz::Offset;

use super::{Plan, Plans};
use crate::body::{Body, write_display, write_float, write_instant};
use crate::server::Server;
use crate::sql;

fn write_value(value: Value<'_>, scratch: &mut Vec<u8>, out: &mut String) -> Result<(), String> {
    match value {
        Value::Str(text) => sql::push_string(text, out),
        Value::Int(number) => write_display(number, out),
        Value::Bool(flag) => write_display(u8::from(flag), out),
        Value::Float(number) if number.is_nan() => out.push_str("NULL"),
        Value::Float(number) => write_float(number, out)?,
        Value::Time(nanos) => write_instant(nanos.into(), Offset::UTC, out),
        other => {
            scratch.clear();
            render::text(other, scratch);
            sql::push_string(&String::from_utf8_lossy(scratch), out);
        }
    }
    Ok(())
}

/// A batch on its way into the standard tables, with one transaction for each.
pub(crate) struct Inserts {
    server: Arc<Server>,
    pub pending: BTreeMap<Table, Insert>,
    report: Report,
}

pub(crate) struct Insert {
    plan: Arc<Plan>,
    body: Body,
    /// The number in the data of each row.
    records: Vec<usize>,
    origin: Origin,
    in_doubt: bool,
}

impl Inserts {
    pub fn encode(
        server: Arc<Server>,
        plans: &Plans,
        data: &Data,
        origin: Option<&Origin>,
    ) -> Result<Self, ExportError> {
        let origin = origin.cloned().unwrap_or_else(Origin::live);
        let (mut pending, mut scratch) = (BTreeMap::new(), Vec::new());
        for_each_row(data, |row| {
            let plan = plans.get(&row.table).ok_or_else(|| row.table.unprepared())?;
            let insert = pending.entry(row.table).or_insert_with(|| Insert {
                plan: plan.clone(),
                body: Body::new(Offset::UTC),
                records: Vec::new(),
                // Several standard tables could be given one name.
                origin: origin.through(row.table.name()).through(&plan.target.place.name),
                in_doubt: origin.resent,
            });
            insert.records.push(row.number);
            insert.body.push(plan.columns.iter(), |column, out| {
                write_value(column.value(row), &mut scratch, out)
                    .map_err(|why| format!("the column {} of {} {why}", column.name, plan.target.place.name))
            });
            Ok::<_, ExportError>(())
        })?;
        Ok(Self { server, pending, report: Report::default() })
    }
}

#[async_trait]
impl Request for Inserts {
    async fn send_next(&mut self) -> Result<Progress, ExportError> {
        if let Some(mut entry) = self.pending.first_entry() {
            let insert = entry.get_mut();
            // It stays set if this call is cancelled.
            let in_doubt = std::mem::replace(&mut insert.in_doubt, true);
            let stored = self.server.store(&insert.plan.target, &insert.body, &insert.origin, in_doubt).await;
            let stored = stored.map_err(|refusal| {
                insert.in_doubt = in_doubt || matches!(refusal, Refusal::Unclear(_));
                self.server.placed(refusal)
            })?;
            let Insert { records, .. } = entry.remove();
            if stored.maybe_twice {
                self.report.maybe_twice +=
                    records.len().saturating_sub(stored.rejected.len() + stored.skipped);
            }
            self.report.dropped += stored.skipped;
            let rejection =
                |(row, reason): (usize, String)| Rejection { record: records[row], reason: reason.into() };
            self.report.rejected.extend(stored.rejected.into_iter().map(rejection));
            self.report.finished.extend(records);
        }
        Ok(if self.pending.is_empty() {
            Progress::Done(std::mem::take(&mut self.report))
        } else {
            Progress::More
        })
    }

    fn give_up(&mut self) -> Report {
        if let Some(insert) = self.pending.values().next().filter(|insert| insert.in_doubt) {
            self.report.in_doubt.clone_from(&insert.records);
        }
        std::mem::take(&mut self.report)
    }

    fn heap_bytes(&self) -> usize {
        self.pending.values().map(|insert| insert.body.heap_bytes() + size_of_val(&insert.records[..])).sum()
    }
}
