//! Standard columns that an older table lacks.

use crate::{Column, Kind, Row, Table};

/// The standard columns that an existing table lacks.
#[derive(Debug, Clone)]
pub struct AbsentColumns(Vec<(&'static Column, String)>);

impl AbsentColumns {
    /// For the table `name`, whose columns [`Table::bind`] has paired as `bound`.
    pub fn new<T>(table: Table, name: &str, bound: &[(&'static Column, T)]) -> Self {
        let mut absent = Vec::new();
        for column in table.columns() {
            // These only repeat what the attributes hold.
            let is_derived = column.kind == Kind::Keys || column.name == "ServiceName";
            if !is_derived && bound.iter().all(|(found, _)| found.name != column.name) {
                absent.push((
                    column,
                    format!("{name} has no column {}; add it", column.name),
                ));
            }
        }
        Self(absent)
    }

    /// Why the table cannot hold all of `row`, if it has a value for one of them.
    #[inline]
    pub fn loss(&self, row: &Row<'_>) -> Option<&str> {
        let (_, why) = self
            .0
            .iter()
            .find(|(column, _)| !column.value(row).is_blank())?;
        Some(why)
    }
}
