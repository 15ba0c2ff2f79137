//! Matching table names against `allowed_tables`.

use freshet_config::InvalidValue;
use freshet_model::TableName;

/// The tables that clients may write. By default, all.
#[derive(Default)]
pub(super) struct AllowedTables(Option<Vec<TableName>>);

impl AllowedTables {
    pub fn new(patterns: Option<Vec<String>>) -> Result<Self, InvalidValue> {
        let Some(patterns) = patterns else {
            return Ok(Self(None));
        };
        if patterns.is_empty() {
            return Err(
                "an empty list would refuse every request; leave the key out to allow every table"
                    .into(),
            );
        }
        let parse = |(index, text): (usize, &String)| {
            text.parse()
                .map_err(|why| format!("entry {}: {why}", index + 1))
        };
        Ok(patterns
            .iter()
            .enumerate()
            .map(parse)
            .collect::<Result<_, _>>()
            .map(|patterns| Self(Some(patterns)))?)
    }

    /// The parts are matched apart, so that no spelling of a name reaches a database that no
    /// pattern names.
    pub fn allow(&self, table: &TableName) -> bool {
        let fits = |pattern: &TableName| {
            let database_fits = match (&pattern.database, &table.database) {
                (Some(pattern), Some(database)) => matches(pattern, database),
                (pattern, database) => pattern == database,
            };
            database_fits && matches(&pattern.name, &table.name)
        };
        self.0
            .as_ref()
            .is_none_or(|patterns| patterns.iter().any(fits))
    }
}

/// In `pattern`, a star stands for any run of characters.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((prefix, starred)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, suffix) = starred.rsplit_once('*').unwrap_or(("", starred));
    let between = name
        .strip_prefix(prefix)
        .and_then(|rest| rest.strip_suffix(suffix));
    between
        .and_then(|rest| {
            middle
                .split('*')
                .try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
        })
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_the_database_and_the_name_apart() {
        let allowed = AllowedTables::new(Some(
            ["db.*", "events", "*.log_*_v*", "ab*ba"]
                .map(String::from)
                .into(),
        ))
        .unwrap();
        for table in [
            "db.t",
            "`db`.`a.b`",
            "events",
            "`events`",
            "x.log_a_v2",
            "abba",
        ] {
            assert!(allowed.allow(&table.parse().unwrap()), "{table}");
        }
        for table in [
            "t",
            "`db.t`",
            "db2.t",
            "DB.t",
            "other.events",
            "log_a_v2",
            "x.log_v2",
            "aba",
        ] {
            assert!(!allowed.allow(&table.parse().unwrap()), "{table}");
        }
    }
}
