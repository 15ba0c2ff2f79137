//! A column of a standard table.

use freshet_model::view::{Group, Log, Metric, Span};

use crate::row::{Point, Record};
use crate::{Row, Value};

/// What a column holds, or each of its elements. A database picks its own type for each kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Text.
    Text,
    /// Text with few distinct values.
    Label,
    /// A whole number from 0 to 255.
    UInt8,
    /// An unsigned 32-bit number.
    UInt32,
    /// An unsigned 64-bit number.
    UInt64,
    /// A signed 32-bit number.
    Int32,
    /// A floating-point number.
    Float,
    /// A flag.
    Bool,
    /// An instant.
    Time,
    /// A map from text to values.
    Attributes,
    /// The keys of a map. Only tables with typed JSON attributes are created with these columns.
    Keys,
}

/// A column of a standard table.
#[derive(Debug, Clone, Copy)]
pub struct Column {
    /// Its name.
    pub name: &'static str,
    /// What it holds.
    pub kind: Kind,
    /// It holds an array of its kind.
    pub repeated: bool,
    /// A record is worth storing without it, so a value that does not fit is replaced and does not
    /// reject the record.
    pub secondary: bool,
    /// Tables of some generations lack it.
    pub(crate) optional: bool,
    pub(crate) former_name: Option<&'static str>,
    source: Source,
}

#[derive(Debug, Clone, Copy)]
enum Source {
    Group(for<'a> fn(&Group<'a>) -> Value<'a>),
    Metric(for<'a> fn(&Metric<'a>) -> Value<'a>),
    Time,
    Log(for<'a> fn(&Log<'a>) -> Value<'a>),
    Span(for<'a> fn(&Span<'a>) -> Value<'a>),
    Point(for<'a> fn(&Point<'a>) -> Value<'a>),
}

impl Column {
    /// The value is the same for all rows of a [group](Row::group), so it need be encoded only once
    /// for them.
    pub fn is_shared(&self) -> bool {
        matches!(self.source, Source::Group(_))
    }

    /// This column's value in `row`.
    ///
    /// # Panics
    ///
    /// If the row is of another signal than the column's table.
    #[inline]
    pub fn value<'a>(&self, row: &Row<'a>) -> Value<'a> {
        match (self.source, row.record) {
            (Source::Group(read), _) => read(row.shared),
            (Source::Metric(read), _) => read(row.metric),
            (Source::Time, _) => Value::Time(row.time),
            (Source::Log(read), Record::Log(log)) => read(log),
            (Source::Span(read), Record::Span(span)) => read(span),
            (Source::Point(read), Record::Point(point)) => read(point),
            _ => panic!("{} is not a column of {}", self.name, row.table.name()),
        }
    }

    const fn new(name: &'static str, kind: Kind, source: Source) -> Self {
        Self {
            name,
            kind,
            repeated: false,
            secondary: false,
            optional: false,
            former_name: None,
            source,
        }
    }

    pub(crate) const fn array(self) -> Self {
        Self {
            repeated: true,
            ..self
        }
    }

    pub(crate) const fn secondary(self) -> Self {
        Self {
            secondary: true,
            ..self
        }
    }

    pub(crate) const fn optional(self) -> Self {
        Self {
            optional: true,
            ..self
        }
    }

    pub(crate) const fn formerly(self, name: &'static str) -> Self {
        Self {
            former_name: Some(name),
            ..self
        }
    }
}

pub(crate) const fn group(
    name: &'static str,
    kind: Kind,
    read: for<'a> fn(&Group<'a>) -> Value<'a>,
) -> Column {
    Column::new(name, kind, Source::Group(read))
}

pub(crate) const fn log(
    name: &'static str,
    kind: Kind,
    read: for<'a> fn(&Log<'a>) -> Value<'a>,
) -> Column {
    Column::new(name, kind, Source::Log(read))
}

pub(crate) const fn span(
    name: &'static str,
    kind: Kind,
    read: for<'a> fn(&Span<'a>) -> Value<'a>,
) -> Column {
    Column::new(name, kind, Source::Span(read))
}

pub(crate) const fn point(
    name: &'static str,
    kind: Kind,
    read: for<'a> fn(&Point<'a>) -> Value<'a>,
) -> Column {
    Column::new(name, kind, Source::Point(read))
}

pub(crate) const fn metric(
    name: &'static str,
    kind: Kind,
    read: for<'a> fn(&Metric<'a>) -> Value<'a>,
) -> Column {
    Column::new(name, kind, Source::Metric(read))
}

/// The column of the record's own time.
pub(crate) const fn time(name: &'static str) -> Column {
    Column::new(name, Kind::Time, Source::Time)
}
