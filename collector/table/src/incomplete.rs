//! Records whose row is stored without some of what they hold.
//!
//! The row is worth having, but the record is not delivered. It is reported as rejected, so that its source is kept or it
//! becomes a dead letter.

use std::collections::HashSet;

use freshet_runtime::{Rejection, Report};

use crate::{Column, Kind, Row, Table, Value};

/// The records of one request that are stored only in part.
#[derive(Debug, Default)]
pub struct Incomplete(Vec<Rejection>);

impl Incomplete {
    /// Notes that the row of `record` will lack something, and why.
    pub fn add(&mut self, record: usize, why: &str) {
        self.0.push(Rejection { record, reason: format!("it is stored only in part: {why}").into() });
    }

    /// Moves them to the report of a request that has ended. A record is listed once, and a refusal of its row wins.
    pub fn report(&mut self, report: &mut Report) {
        if self.0.is_empty() {
            return;
        }
        let mut listed: HashSet<usize> = report.rejected.iter().map(|rejection| rejection.record).collect();
        let refused = report.rejected.len();
        report.rejected.extend(self.0.drain(..).filter(|rejection| listed.insert(rejection.record)));
        report.stored_in_part += report.rejected.len() - refused;
    }

    /// The same for a request that was given up, of whose rows only the finished ones are stored at all.
    pub fn report_finished(&mut self, report: &mut Report) {
        let finished: HashSet<usize> = report.finished.iter().copied().collect();
        self.0.retain(|rejection| finished.contains(&rejection.record));
        self.report(report);
    }
}

/// The standard columns that an existing table lacks.
#[derive(Debug)]
pub struct AbsentColumns(Vec<(&'static Column, String)>);

impl AbsentColumns {
    /// For the table `name`, whose columns [`Table::bind`] has paired as `bound`.
    pub fn new<T>(table: Table, name: &str, bound: &[(&'static Column, T)]) -> Self {
        let mut absent = Vec::new();
        for column in table.columns() {
            // These only repeat what the attributes hold.
            let is_derived = column.kind == Kind::Keys || column.name == "ServiceName";
            if !is_derived && bound.iter().all(|(found, _)| found.name != column.name) {
                absent.push((column, format!("{name} has no column {}; add it", column.name)));
            }
        }
        Self(absent)
    }

    /// Why the table cannot hold all of `row`, if it has a value for one of them.
    #[inline]
    pub fn loss(&self, row: &Row<'_>) -> Option<&str> {
        let is_empty =
            |value: Value<'_>| matches!(value, Value::Str("") | Value::Int(0) | Value::Attributes([]));
        let (_, why) = self.0.iter().find(|(column, _)| !is_empty(column.value(row)))?;
        Some(why)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_listed_once_and_only_if_its_row_was_stored() {
        let mut incomplete = Incomplete::default();
        for record in [0, 1, 1, 2] {
            incomplete.add(record, "no column");
        }
        let mut report = Report::default();
        report.rejected.push(Rejection { record: 0, reason: "refused".into() });
        report.finished = vec![0, 1];
        incomplete.report_finished(&mut report);
        let listed =
            Vec::from_iter(report.rejected.iter().map(|rejection| (rejection.record, &*rejection.reason)));
        assert_eq!(listed, [(0, "refused"), (1, "it is stored only in part: no column")]);
    }
}
