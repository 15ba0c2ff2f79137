//! One row, whose cells are asked for by their role.

use freshet_model::view::Kind;
use freshet_model::wire::put_delimited;

use super::cells::{Cell, Column, Entry};
use super::layout::{Layout, Source};
use super::roles::Role;

pub(super) struct Row<'a> {
    layout: &'a Layout,
    columns: &'a [Column],
    number: usize,
}

/// Attributes, in either way of storing them.
#[derive(Clone, Copy)]
pub(super) enum Map<'a> {
    Json(&'a [u8]),
    /// Keys, and values.
    Pairs(&'a [Entry], &'a [Entry]),
}

/// What a column without a role holds.
pub(super) enum Other<'a> {
    Cell(&'a Cell),
    List(&'a [Entry]),
    Map(Map<'a>),
}

impl<'a> Row<'a> {
    pub fn new(layout: &'a Layout, columns: &'a [Column], number: usize) -> Self {
        Self {
            layout,
            columns,
            number,
        }
    }

    pub fn kind(&self) -> Kind {
        self.layout.kind
    }

    pub fn has_json_body(&self) -> bool {
        self.layout.has_json_bodies || self.bits(Role::BodyIsJson) != 0
    }

    fn entries(&self, role: Role) -> &'a [Entry] {
        let column = self.layout.column(role);
        column.map_or(&[], |column| self.columns[column].row(self.number))
    }

    pub fn cell(&self, role: Role) -> &'a Cell {
        static NULL: Cell = Cell::Null;
        self.entries(role)
            .first()
            .map_or(&NULL, |entry| &entry.cell)
    }

    pub fn bytes(&self, role: Role) -> &'a [u8] {
        self.cell(role).bytes()
    }

    /// 0 if it has none.
    pub fn bits(&self, role: Role) -> u64 {
        self.cell(role).int().unwrap_or_default().cast_unsigned()
    }

    pub fn items(&self, role: Role) -> impl Iterator<Item = &'a Cell> + use<'a> {
        let entries = self.entries(role).iter();
        entries
            .filter(|entry| entry.is_item)
            .map(|entry| &entry.cell)
    }

    /// Each item of a list of times.
    pub fn times(&self, role: Role) -> impl Iterator<Item = u64> + use<'a> {
        let column = self.layout.column(role).map(|column| &self.columns[column]);
        self.items(role)
            .filter_map(move |cell| Some(column?.time(cell)))
    }

    /// The `exact` time, unless the table lacks it or someone has edited the one that is `shown`.
    pub fn time(&self, exact: Role, shown: Role) -> u64 {
        const NANOS_PER_MICRO: u64 = 1000;
        let shown = self.times(shown).next();
        if self.layout.column(exact).is_none() {
            return shown.unwrap_or_default();
        }
        let exact = self.times(exact).next().unwrap_or_default();
        // A log record without a time shows when it was observed.
        let is_edited = |shown: &u64| exact != 0 && shown.abs_diff(exact) >= NANOS_PER_MICRO;
        shown.filter(is_edited).unwrap_or(exact)
    }

    pub fn map(&self, role: Role) -> Map<'a> {
        let source = self.layout.by_role[role as usize].as_ref();
        source
            .and_then(|source| self.pairs(source))
            .unwrap_or(Map::Json(self.bytes(role)))
    }

    /// Each item of a list of maps.
    pub fn maps(&self, role: Role) -> Vec<Map<'a>> {
        let Map::Pairs(keys, values) = self.map(role) else {
            return self
                .items(role)
                .map(|cell| Map::Json(cell.bytes()))
                .collect();
        };
        let each = |entries: &'a [Entry]| entries.chunk_by(|_, next| next.continues);
        each(keys)
            .zip(each(values))
            .map(|(keys, values)| Map::Pairs(keys, values))
            .collect()
    }

    fn pairs(&self, source: &Source) -> Option<Map<'a>> {
        let row = |column: usize| self.columns[column].row(self.number);
        Some(Map::Pairs(row(source.keys?), row(source.values)))
    }

    /// The columns without a role, by name.
    pub fn others(&self) -> impl Iterator<Item = (&'a str, Other<'a>)> {
        self.layout.others.iter().filter_map(|source| {
            let column = &self.columns[source.values];
            let entries = column.row(self.number);
            let first = entries.first().filter(|first| first.is_item)?;
            let value = match self.pairs(source) {
                Some(map) => Other::Map(map),
                None if column.is_list() => Other::List(entries),
                None if first.cell == Cell::Null => return None,
                None => Other::Cell(&first.cell),
            };
            Some((source.name.as_str(), value))
        })
    }

    /// Appends bytes that are equal for two rows only if the cells of `role` are.
    pub fn spell(&self, role: Role, out: &mut Vec<u8>) {
        let keys = match self.map(role) {
            Map::Pairs(keys, _) => keys,
            Map::Json(_) => &[],
        };
        for entry in keys.iter().chain(self.entries(role)) {
            match &entry.cell {
                Cell::Null => {}
                Cell::Bytes(bytes) => put_delimited(1, &[bytes.data()], out),
                number => put_delimited(
                    2,
                    &[&number.double().unwrap_or_default().to_le_bytes()],
                    out,
                ),
            }
        }
        out.push(0);
    }
}
