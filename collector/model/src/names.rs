//! Names of tables and columns, as people write them: bare or in backticks. They are parsed here
//! and quoted anew by each database, so that nothing a sender wrote is ever pasted into SQL.

use std::fmt;
use std::str::FromStr;

/// A table's name, unquoted.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct TableName {
    /// Its database, unless that is the exporter's own.
    pub database: Option<String>,
    /// The name within the database.
    pub name: String,
}

/// Why text is not a name, or a list of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NameError {
    /// Nothing was written.
    #[error("it is empty")]
    Empty,
    /// Nothing was written on one side of a separator.
    #[error("a part of it is empty")]
    EmptyPart,
    /// A backtick has no partner, or stands inside a bare name.
    #[error("it has an unmatched backtick; inside backticks, write one as two")]
    Backtick,
    /// A table's name has more than a database before it.
    #[error("it has more than two parts; put a name that holds a dot in backticks")]
    TooManyParts,
}

impl TableName {
    /// The table `name`, in `database` or else in the exporter's own.
    pub fn new(database: Option<String>, name: String) -> Self {
        Self { database, name }
    }
}

/// Reads `table` or `database.table`.
impl FromStr for TableName {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let mut parts = split_names(text, '.')?;
        match (parts.pop(), parts.pop(), parts.pop()) {
            (Some(name), database, None) => Ok(Self { database, name }),
            _ => Err(NameError::TooManyParts),
        }
    }
}

/// Writes what [`FromStr`] reads back.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&join_names(self.database.iter().chain([&self.name]), '.'))
    }
}

/// Reads names that `separator` divides. Space around a name is not part of it; in backticks,
/// everything is.
pub fn split_names(text: &str, separator: char) -> Result<Vec<String>, NameError> {
    if text.trim().is_empty() {
        return Err(NameError::Empty);
    }
    let mut names = Vec::new();
    let mut rest = text;
    loop {
        rest = rest.trim_start();
        let name;
        (name, rest) = match rest.strip_prefix('`') {
            Some(quoted) => unquote(quoted)?,
            None => {
                let (bare, after) =
                    rest.split_at(rest.find([separator, '`']).unwrap_or(rest.len()));
                (bare.trim_end().to_owned(), after)
            }
        };
        rest = rest.trim_start();
        let next = rest.strip_prefix(separator);
        if next.is_none() && !rest.is_empty() {
            return Err(NameError::Backtick);
        } else if name.is_empty() {
            return Err(NameError::EmptyPart);
        }
        names.push(name);
        match next {
            Some(next) => rest = next,
            None => return Ok(names),
        }
    }
}

/// Writes what [`split_names`] reads back, with backticks only where they are needed.
pub fn join_names(names: impl IntoIterator<Item = impl AsRef<str>>, separator: char) -> String {
    let written = names.into_iter().map(|name| match name.as_ref() {
        bare if bare.chars().all(|c| c.is_alphanumeric() || c == '_') => bare.to_owned(),
        other => format!("`{}`", other.replace('`', "``")),
    });
    Vec::from_iter(written).join(separator.encode_utf8(&mut [0; 4]))
}

/// The name up to the closing backtick, and what follows that.
fn unquote(mut text: &str) -> Result<(String, &str), NameError> {
    let mut name = String::new();
    loop {
        let (before, after) = text.split_once('`').ok_or(NameError::Backtick)?;
        name.push_str(before);
        match after.strip_prefix('`') {
            Some(more) => text = more,
            None => return Ok((name, after)),
        }
        name.push('`');
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn names_are_read_bare_or_quoted() {
        assert_eq!(
            split_names("a, `b, c` ,`d``e`", ',').unwrap(),
            ["a", "b, c", "d`e"]
        );
        assert_eq!(
            "db.`t.1`".parse(),
            Ok(TableName::new(Some("db".into()), "t.1".into()))
        );
        let errors = [" ", "db.", "a..b", "`t", "t`", "`a`b", "a.b.c"]
            .map(|text| text.parse::<TableName>().unwrap_err());
        use NameError::*;
        assert_eq!(
            errors,
            [
                Empty,
                EmptyPart,
                EmptyPart,
                Backtick,
                Backtick,
                Backtick,
                TooManyParts
            ]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_is_joined_splits_again(names in prop::collection::vec("[a-b`,. ';é]{1,6}", 1..4)) {
            prop_assert_eq!(split_names(&join_names(&names, ','), ',').unwrap(), names);
        }
    }
}
