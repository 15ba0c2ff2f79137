//! Reading TOML tables as dbatcher does, while remembering where everything stood. No value is ever
//! repeated in a message, because a DSN holds a password.

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::ImportError;

type Entry<'a> = (Spanned<DeString<'a>>, Spanned<DeValue<'a>>);

/// Where each line of the file ends.
pub(super) struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }
}

/// A key's place in the file.
#[derive(Clone)]
pub(super) struct Place {
    line: usize,
    path: String,
}

impl Place {
    /// `what`, led by the line and the key.
    pub fn say(&self, what: impl std::fmt::Display) -> String {
        format!("line {}: {}: {what}", self.line, self.path)
    }

    pub fn error(&self, what: impl std::fmt::Display) -> ImportError {
        ImportError::new(&self.say(what))
    }
}

/// The keys of one table that have not been taken yet, in the file's order.
pub(super) struct Section<'a> {
    pub place: Place,
    lines: &'a Lines,
    entries: Vec<Entry<'a>>,
}

impl<'a> Section<'a> {
    pub fn parse(text: &'a str, lines: &'a Lines) -> Result<Self, ImportError> {
        let root = DeTable::parse(text).map_err(|error| {
            let line = error
                .span()
                .map(|span| format!("line {}: ", lines.at(span.start)));
            ImportError::new(&format!(
                "{}not valid TOML: {}",
                line.unwrap_or_default(),
                error.message()
            ))
        })?;
        Ok(Self::new(
            Place {
                line: 1,
                path: String::new(),
            },
            lines,
            root.into_inner(),
        ))
    }

    fn new(place: Place, lines: &'a Lines, table: DeTable<'a>) -> Self {
        let mut entries = Vec::from_iter(table);
        entries.sort_by_key(|(key, _)| key.span().start);
        Self {
            place,
            lines,
            entries,
        }
    }

    pub fn text(&mut self, key: &str) -> Result<Option<(String, Place)>, ImportError> {
        let found = self.take(key, "text in quotes", |value| {
            value.as_str().map(str::to_owned)
        })?;
        // Go cannot tell empty text from none.
        Ok(found.filter(|(text, _)| !text.is_empty()))
    }

    pub fn required_text(&mut self, key: &str) -> Result<(String, Place), ImportError> {
        self.text(key)?.ok_or_else(|| {
            self.place
                .error(format_args!("`{key}` is missing or empty"))
        })
    }

    pub fn flag(&mut self, key: &str) -> Result<bool, ImportError> {
        Ok(self
            .take(key, "true or false", |value| value.as_bool())?
            .is_some_and(|(flag, _)| flag))
    }

    /// A number above zero. To Go, anything lower is the same as none.
    pub fn positive(&mut self, key: &str) -> Result<Option<(i64, Place)>, ImportError> {
        let found = self.take(key, "a whole number", |value| {
            value
                .as_integer()
                .and_then(|number| i64::from_str_radix(number.as_str(), number.radix()).ok())
        })?;
        Ok(found.filter(|(number, _)| *number > 0))
    }

    pub fn section(&mut self, key: &str) -> Result<Option<Self>, ImportError> {
        let found = self.take(key, "a table", into_table)?;
        Ok(found.map(|(table, place)| Self::new(place, self.lines, table)))
    }

    /// The tables within the table `key`, with their names.
    pub fn named_sections(&mut self, key: &str) -> Result<Vec<(String, Self)>, ImportError> {
        let Some(mut parent) = self.section(key)? else {
            return Ok(Vec::new());
        };
        let entries = std::mem::take(&mut parent.entries);
        let child = |(name, value): Entry<'a>| {
            let place = parent.place_of(&name);
            let table =
                into_table(value.into_inner()).ok_or_else(|| place.error("expected a table"))?;
            Ok((
                name.into_inner().into_owned(),
                Self::new(place, self.lines, table),
            ))
        };
        entries.into_iter().map(child).collect()
    }

    /// The keys that nobody took.
    pub fn rest(&self) -> impl Iterator<Item = Place> {
        self.entries.iter().map(|(key, _)| self.place_of(key))
    }

    /// dbatcher's TOML library matches keys in any case.
    fn take<T>(
        &mut self,
        key: &str,
        expected: &str,
        read: impl FnOnce(DeValue<'a>) -> Option<T>,
    ) -> Result<Option<(T, Place)>, ImportError> {
        let found = self
            .entries
            .iter()
            .position(|(name, _)| name.get_ref().eq_ignore_ascii_case(key));
        let Some((name, value)) = found.map(|index| self.entries.remove(index)) else {
            return Ok(None);
        };
        let place = self.place_of(&name);
        let value = read(value.into_inner())
            .ok_or_else(|| place.error(format_args!("expected {expected}")))?;
        Ok(Some((value, place)))
    }

    fn place_of(&self, key: &Spanned<DeString<'_>>) -> Place {
        // Paths repeat their parents' names, so an endless name would cost its length for every
        // key.
        const SHOWN_CHARS: usize = 100;
        let dot = if self.place.path.is_empty() { "" } else { "." };
        let path = format!("{}{dot}{:.SHOWN_CHARS$}", self.place.path, key.get_ref());
        Place {
            line: self.lines.at(key.span().start),
            path,
        }
    }
}

fn into_table(value: DeValue<'_>) -> Option<DeTable<'_>> {
    match value {
        DeValue::Table(table) => Some(table),
        _ => None,
    }
}
