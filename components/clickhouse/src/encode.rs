//! Cuts data into inserts, and encodes them.
//!
//! An insert is one table, one UTC day and at most [`MAX_ROWS`] rows, so the server stores it as
//! one block, whole or not at all. Which insert a record falls in, and so its token, depends on
//! nothing but the data.

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use freshet_model::{Encoded, Origin};
use freshet_runtime::{ExportError, Pieces};
use freshet_table::{Row, Table, Value, for_each_row, render};
use jiff::Timestamp;

use crate::config::OnExpired;
use crate::draft::Draft;
use crate::part::{Insert, Part, Slot, SlotState};
use crate::plan::{Loss, StandardPlan};

pub(crate) const MAX_ROWS: usize = 65_000;
/// After so many records, the inserts make room for the rest at once. Growing would copy them often.
const SAMPLE_RECORDS: usize = 512;
const NANOS_PER_SECOND: u64 = 1_000_000_000;
const NANOS_PER_DAY: u64 = 86_400 * NANOS_PER_SECOND;

pub(crate) const BEYOND_HORIZON: &str =
    "its time plus the table's TTL is past 2106, the last year that a TTL can name";
pub(crate) const WAYS_PAST_TTL: &str = "Write to another table or database without a TTL (--table-prefix, logs_table_name, \
     traces_table_name, metrics_tables or database, and no ttl), lengthen this one's with ALTER \
     TABLE ... MODIFY TTL, or set on_expired: skip to leave such rows out";

pub(crate) fn encode(
    plans: &BTreeMap<Table, Arc<StandardPlan>>,
    on_expired: OnExpired,
    records: &Encoded,
    pieces: &mut Pieces<Part>,
) -> Result<(), ExportError> {
    let now = Timestamp::now();
    let on_expired = on_expired.for_rows_of(pieces.origin());
    let mut tables = Table::ALL.map(|table| Some(TableWriter::new(plans.get(&table)?, now)));
    let mut sampled_bytes = 0;
    for_each_row(records, |row| {
        if row.number < SAMPLE_RECORDS {
            sampled_bytes += row.bytes;
        } else if row.number == SAMPLE_RECORDS {
            let by_bytes =
                (records.request_bytes() + records.repeated_bytes()) / sampled_bytes.max(1);
            let growth = by_bytes.min(records.records() / SAMPLE_RECORDS);
            let days = tables
                .iter_mut()
                .flatten()
                .flat_map(|table| table.days.values_mut());
            days.flatten()
                .for_each(|open| open.draft.reserve(growth + growth / 16));
        }
        let table = tables[row.table as usize].as_mut();
        let table = table.ok_or_else(|| row.table.unprepared())?;
        match table.add(row) {
            Ok(None) => {}
            Ok(Some(loss)) => pieces.note_incomplete(row.number, &*loss),
            Err(LeftOut::Misfit(reason)) => pieces.reject(row.number, reason),
            Err(LeftOut::Expired) if on_expired == OnExpired::Skip => pieces.skip(row.number),
            Err(LeftOut::Expired) if pieces.replayed().is_some() => {
                return Err(ExportError::Fatal(format!(
                    "{}. {WAYS_PAST_TTL}",
                    table.explain_expiry(row)
                )));
            }
            // One stale record must not hold up live data for good.
            Err(LeftOut::Expired) => pieces.reject(row.number, table.explain_expiry(row)),
        }
        Ok(())
    })?;
    for table in tables.into_iter().flatten() {
        let plan = table.plan;
        for (open, origin) in table.finish(pieces.origin()) {
            let numbers = open.slots.iter().map(|slot| slot.record).collect();
            let second = |nanos: u64| (nanos / NANOS_PER_SECOND).cast_signed();
            let insert = Insert {
                plan: plan.clone(),
                source: records.clone(),
                slots: open.slots,
                seconds: second(open.earliest)..=second(open.latest),
            };
            let block = open.draft.finish(plan).map_err(cannot_compress)?;
            pieces
                .add(numbers, Part::new(insert, block))
                .origin(origin)
                .table(plan.name.as_str());
        }
    }
    Ok(())
}

pub(crate) fn cannot_compress(error: io::Error) -> ExportError {
    ExportError::Fatal(format!("cannot compress an insert: {error}"))
}

enum LeftOut {
    Expired,
    Misfit(Arc<str>),
}

struct TableWriter<'a> {
    plan: &'a Arc<StandardPlan>,
    /// The times that the TTL lets live.
    alive: RangeInclusive<u64>,
    /// The inserts of each day. All but the last are full.
    days: BTreeMap<u64, Vec<OpenInsert>>,
}

struct OpenInsert {
    draft: Draft,
    slots: Vec<Slot>,
    earliest: u64,
    latest: u64,
}

impl<'a> TableWriter<'a> {
    fn new(plan: &'a Arc<StandardPlan>, now: Timestamp) -> Self {
        let nanos = |time: Timestamp| u64::try_from(time.as_nanosecond()).unwrap_or(0);
        let alive =
            plan.ttl.cutoff(now).map_or(0, nanos)..=plan.ttl.horizon().map_or(u64::MAX, nanos);
        Self {
            plan,
            alive,
            days: BTreeMap::new(),
        }
    }

    #[inline]
    fn add(&mut self, row: &Row<'_>) -> Result<Loss, LeftOut> {
        let inserts = self.days.entry(row.time / NANOS_PER_DAY).or_default();
        let open = match inserts.last_mut() {
            Some(open) if open.slots.len() < MAX_ROWS => open,
            _ => inserts.push_mut(OpenInsert {
                draft: Draft::new(self.plan),
                slots: Vec::new(),
                earliest: row.time,
                latest: row.time,
            }),
        };
        open.earliest = open.earliest.min(row.time);
        open.latest = open.latest.max(row.time);
        let outcome = if row.time < *self.alive.start() {
            Err(LeftOut::Expired)
        } else if row.time > *self.alive.end() {
            Err(LeftOut::Misfit(BEYOND_HORIZON.into()))
        } else {
            open.draft.add(self.plan, row).map_err(LeftOut::Misfit)
        };
        let state = match outcome {
            Ok(None) => SlotState::Whole,
            Ok(Some(_)) => SlotState::Incomplete,
            Err(_) => SlotState::LeftOut,
        };
        open.slots.push(Slot {
            record: row.number,
            state,
        });
        outcome
    }

    fn explain_expiry(&self, row: &Row<'_>) -> String {
        let time = render::to_string(Value::Time(row.time));
        let StandardPlan { name, ttl, .. } = &**self.plan;
        format!(
            "a row from {time} UTC is past the TTL of {name} ({}), and would vanish at once",
            ttl.text
        )
    }

    /// The labels given to the origin here end up in tokens, and must never change.
    fn finish(self, origin: &Origin) -> Vec<(OpenInsert, Origin)> {
        let mut all = Vec::new();
        // The standard name tells apart two kinds of metric that are configured into one table.
        let origin = origin.through(format!(
            "table {} {}",
            self.plan.table.name(),
            self.plan.name
        ));
        for (day, inserts) in self.days {
            let whole = origin.through(format!("day {day}"));
            let is_cut = inserts.len() > 1;
            for (index, insert) in inserts.into_iter().enumerate() {
                let first = index * MAX_ROWS;
                // A label of its own keeps these slices apart from those made in the search for a
                // bad row.
                let origin = if is_cut {
                    whole
                        .through("cut")
                        .slice(first..first + insert.slots.len())
                } else {
                    whole.clone()
                };
                all.push((insert, origin));
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use freshet_model::otlp::{LogRecord, ResourceLogs, ScopeLogs};
    use freshet_model::{Data, JobId, Token};
    use freshet_table::Kind;

    use super::*;
    use crate::catalog::FoundColumn;
    use crate::frames::Codec;

    fn inserts(times: &[u64], ttl: &str, origin: &Origin) -> Vec<(OpenInsert, Origin)> {
        let columns = Table::Logs
            .columns()
            .filter(|column| column.kind != Kind::Keys);
        let found: Vec<_> = columns
            .map(|column| FoundColumn {
                name: column.name.into(),
                data_type: "String".into(),
                is_computed: 0,
            })
            .collect();
        let plan = StandardPlan::new(Table::Logs, "t".into(), &found, ttl, Codec::None).unwrap();
        let log_records = times
            .iter()
            .map(|&time_unix_nano| LogRecord {
                time_unix_nano,
                ..Default::default()
            })
            .collect();
        let scope_logs = vec![ScopeLogs {
            log_records,
            ..Default::default()
        }];
        let data = Data::Logs(vec![ResourceLogs {
            scope_logs,
            ..Default::default()
        }]);
        let plan = Arc::new(plan);
        let mut writer = TableWriter::new(&plan, Timestamp::now());
        let records = freshet_codec::encoded(&data.into());
        records.for_each(|record| drop(freshet_table::with_row(record, |row| writer.add(row))));
        writer.finish(origin)
    }

    fn tokens(inserts: &[(OpenInsert, Origin)]) -> Vec<Token> {
        inserts.iter().map(|(_, origin)| origin.token()).collect()
    }

    #[test]
    fn inserts_hold_one_day_and_keep_their_tokens_as_rows_expire() {
        let origin = Origin::new(JobId::nil(), 7, Token::default());
        let mut times = vec![NANOS_PER_DAY; MAX_ROWS + 2];
        times[1] = Timestamp::now().as_nanosecond().try_into().unwrap();

        let all = inserts(&times, "", &origin);
        assert_eq!(
            Vec::from_iter(all.iter().map(|(insert, _)| insert.slots.len())),
            [MAX_ROWS, 1, 1]
        );
        assert_eq!(tokens(&all).into_iter().collect::<HashSet<_>>().len(), 3);

        let some = inserts(
            &times,
            "MergeTree TTL Timestamp + toIntervalDay(1)",
            &origin,
        );
        let alive = some
            .iter()
            .map(|(insert, _)| insert.slots[0].state == SlotState::Whole);
        assert_eq!(Vec::from_iter(alive), [false, false, true]);
        assert_eq!(tokens(&some), tokens(&all));
    }
}
