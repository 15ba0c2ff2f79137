//! Encodes a batch for the standard tables, with one transaction for each.

use std::collections::BTreeMap;

use freshet_model::Encoded;
use freshet_runtime::{ExportError, Pieces};
use freshet_table::{Table, for_each_row};
use jiff::tz::Offset;

use super::Plans;
use crate::body::Body;
use crate::insert::Insert;

pub(crate) fn encode(
    plans: &Plans,
    encoded: &Encoded,
    pieces: &mut Pieces<Insert>,
) -> Result<(), ExportError> {
    let mut tables: BTreeMap<Table, (Vec<usize>, Body)> = BTreeMap::new();
    let mut scratch = Vec::new();
    for_each_row(encoded, |row| {
        let plan = plans
            .get(&row.table)
            .ok_or_else(|| row.table.unprepared())?;
        let (records, body) = tables
            .entry(row.table)
            .or_insert_with(|| (Vec::new(), Body::new(Offset::UTC)));
        records.push(row.number);
        body.push(plan.cells.iter(), |cell, out| {
            let explain = |why| {
                format!(
                    "the column {} of {} {why}",
                    cell.found.name, plan.target.place.name
                )
            };
            if let Some(why) = cell.write(row, &mut scratch, out).map_err(explain)? {
                pieces.note_incomplete(row.number, explain(why.into()));
            }
            Ok(())
        });
        if let Some(why) = plan.absent.loss(row) {
            pieces.note_incomplete(row.number, why);
        }
        Ok::<_, ExportError>(())
    })?;
    for (table, (records, body)) in tables {
        let target = plans[&table].target.clone();
        // Several standard tables could be given one name. These labels must never change.
        let origin = pieces
            .origin()
            .through(table.name())
            .through(&target.place.name);
        pieces.add(records, Insert { target, body }).origin(origin);
    }
    Ok(())
}
