//! Cuts data into inserts, and encodes them.
//!
//! An insert is one table, one UTC day and at most [`MAX_ROWS`] rows, so the server stores it as
//! one block, whole or not at all. Which insert a record falls in, and so its token, depends on
//! nothing but the data.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use freshet_model::{Data, Origin};
use freshet_runtime::{ExportError, Pieces};
use freshet_table::{Row, Table, Value, for_each_row, render};
use jiff::Timestamp;

use crate::body::{Body, BodyWriter};
use crate::config::OnExpired;
use crate::part::Part;
use crate::plan::{Loss, StandardPlan};

pub(crate) const MAX_ROWS: usize = 65_000;
const MAX_ROW_BYTES: usize = 256 << 20;
/// Every row repeats its resource, so a small batch could otherwise grow without bound.
const MAX_BATCH_BYTES: usize = 1 << 30;
const NANOS_PER_SECOND: u64 = 1_000_000_000;
const NANOS_PER_DAY: u64 = 86_400 * NANOS_PER_SECOND;

pub(crate) const BEYOND_HORIZON: &str =
    "its time plus the table's TTL is past 2106, the last year that a TTL can name";
pub(crate) const WAYS_PAST_TTL: &str = "Write to another table or database without a TTL (--table-prefix, logs_table_name, \
     traces_table_name, metrics_tables or database, and no ttl), lengthen this one's with ALTER \
     TABLE ... MODIFY TTL, or set on_expired: skip to leave such rows out";

pub(crate) struct Insert {
    pub plan: Arc<StandardPlan>,
    pub body: Body,
    /// The whole seconds that its rows lie in.
    pub seconds: RangeInclusive<i64>,
}

pub(crate) fn encode(
    plans: &BTreeMap<Table, Arc<StandardPlan>>,
    on_expired: OnExpired,
    data: &Data,
    pieces: &mut Pieces<Part>,
) -> Result<(), ExportError> {
    let now = Timestamp::now();
    let on_expired = on_expired.for_rows_of(pieces.origin());
    let mut tables: BTreeMap<_, _> = plans
        .iter()
        .map(|(table, plan)| (*table, TableWriter::new(plan, now)))
        .collect();
    let mut scratch = Vec::new();
    let mut held = 0;
    for_each_row(data, |row| {
        let table = tables
            .get_mut(&row.table)
            .ok_or_else(|| row.table.unprepared())?;
        match table
            .add(row, &mut held, &mut scratch)
            .map_err(cannot_compress)?
        {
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
    for table in tables.into_values() {
        let name: Arc<str> = table.plan.name.as_str().into();
        for (insert, origin) in table
            .finish(pieces.origin(), &mut scratch)
            .map_err(cannot_compress)?
        {
            pieces
                .add(insert.body.records(), Part::whole(insert))
                .origin(origin)
                .table(name.clone());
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
    /// The encoded start of the rows of the latest group.
    shared: Vec<u8>,
    shared_outcome: Result<Loss, Arc<str>>,
    group: Option<usize>,
    days: BTreeMap<u64, Day>,
}

struct Day {
    full: Vec<Body>,
    open: BodyWriter,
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
            shared: Vec::new(),
            shared_outcome: Ok(None),
            group: None,
            days: BTreeMap::new(),
        }
    }

    /// `held` counts the bytes of all tables' inserts.
    fn add(
        &mut self,
        row: &Row<'_>,
        held: &mut usize,
        scratch: &mut Vec<u8>,
    ) -> io::Result<Result<Loss, LeftOut>> {
        let plan = self.plan;
        if self.group != Some(row.group) && *held <= MAX_BATCH_BYTES {
            self.group = Some(row.group);
            self.shared.clear();
            self.shared_outcome = plan.write_shared(row, &mut self.shared);
        }
        let day = match self.days.entry(row.time / NANOS_PER_DAY) {
            Entry::Occupied(day) => day.into_mut(),
            Entry::Vacant(day) => {
                let open = BodyWriter::new(plan.statement.codec, &plan.statement.header, scratch)?;
                day.insert(Day {
                    full: Vec::new(),
                    open,
                    earliest: row.time,
                    latest: row.time,
                })
            }
        };
        if day.open.slots() == MAX_ROWS {
            let next = BodyWriter::new(plan.statement.codec, &plan.statement.header, scratch)?;
            day.full
                .push(std::mem::replace(&mut day.open, next).finish(scratch)?);
        }
        day.earliest = day.earliest.min(row.time);
        day.latest = day.latest.max(row.time);

        let before = day.open.bytes();
        let misfit = |reason: &str| Err(LeftOut::Misfit(reason.into()));
        let mut loss = None;
        let outcome = day.open.push(row.number, |out| {
            if row.time < *self.alive.start() {
                return Err(LeftOut::Expired);
            } else if row.time > *self.alive.end() {
                return misfit(BEYOND_HORIZON);
            } else if *held > MAX_BATCH_BYTES {
                return misfit("the rows of its batch take more than 1 GiB after compression");
            }
            let shared_loss = self.shared_outcome.clone().map_err(LeftOut::Misfit)?;
            let start = out.len();
            out.extend_from_slice(&self.shared);
            loss = plan
                .write_own(row, out)
                .map_err(LeftOut::Misfit)?
                .or(shared_loss);
            if out.len() - start > MAX_ROW_BYTES {
                misfit("its row is larger than 256 MiB")
            } else {
                Ok(())
            }
        });
        day.open.compress_if_full(scratch)?;
        *held = *held + day.open.bytes() - before;
        Ok(outcome.map(|()| loss))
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
    fn finish(self, origin: &Origin, scratch: &mut Vec<u8>) -> io::Result<Vec<(Insert, Origin)>> {
        let mut inserts = Vec::new();
        // The standard name tells apart two kinds of metric that are configured into one table.
        let origin = origin.through(format!(
            "table {} {}",
            self.plan.table.name(),
            self.plan.name
        ));
        for (
            number,
            Day {
                full: mut bodies,
                open,
                earliest,
                latest,
            },
        ) in self.days
        {
            let whole = origin.through(format!("day {number}"));
            let is_cut = !bodies.is_empty();
            bodies.push(open.finish(scratch)?);
            let second = |nanos: u64| (nanos / NANOS_PER_SECOND).cast_signed();
            inserts.extend(bodies.into_iter().enumerate().map(|(index, body)| {
                let first = index * MAX_ROWS;
                // A label of its own keeps these slices apart from those made in the search for a
                // bad row.
                let origin = if is_cut {
                    whole.through("cut").slice(first..first + body.slots())
                } else {
                    whole.clone()
                };
                (
                    Insert {
                        plan: self.plan.clone(),
                        body,
                        seconds: second(earliest)..=second(latest),
                    },
                    origin,
                )
            }));
        }
        Ok(inserts)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use freshet_model::otlp::{LogRecord, ResourceLogs, ScopeLogs};
    use freshet_model::{JobId, Token};
    use freshet_table::Kind;

    use super::*;
    use crate::body::Codec;
    use crate::catalog::FoundColumn;
    use crate::ttl::Ttl;

    fn inserts(times: &[u64], ttl: &str, origin: &Origin) -> Vec<(Insert, Origin)> {
        let columns = Table::Logs
            .columns()
            .filter(|column| column.kind != Kind::Keys);
        let found: Vec<_> = columns
            .map(|column| FoundColumn {
                name: column.name.into(),
                data_type: "String".into(),
                is_computed: false,
            })
            .collect();
        let plan = StandardPlan::new(
            Table::Logs,
            "t".into(),
            &found,
            Ttl::parse(ttl, "Timestamp"),
            Codec::None,
        )
        .unwrap();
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
        let mut held = 0;
        let mut scratch = Vec::new();
        for_each_row(&data, |row| {
            writer.add(row, &mut held, &mut scratch).map(drop)
        })
        .unwrap();
        writer.finish(origin, &mut Vec::new()).unwrap()
    }

    fn tokens(inserts: &[(Insert, Origin)]) -> Vec<Token> {
        inserts.iter().map(|(_, origin)| origin.token()).collect()
    }

    #[test]
    fn inserts_hold_one_day_and_keep_their_tokens_as_rows_expire() {
        let origin = Origin::new(JobId::nil(), 7, Token::default());
        let mut times = vec![NANOS_PER_DAY; MAX_ROWS + 2];
        times[1] = Timestamp::now().as_nanosecond().try_into().unwrap();

        let all = inserts(&times, "", &origin);
        assert_eq!(
            Vec::from_iter(all.iter().map(|(insert, _)| insert.body.slots())),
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
            .map(|(insert, _)| insert.body.has_rows(0..insert.body.slots()));
        assert_eq!(Vec::from_iter(alive), [false, false, true]);
        assert_eq!(tokens(&some), tokens(&all));
    }
}
