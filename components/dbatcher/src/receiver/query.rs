//! What a request's query string asks for. The texts of the refusals, and their order, are
//! dbatcher's.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use freshet_model::{NameError, Shape, TableName, split_names};
use hyper::StatusCode;

use super::allowed_tables::AllowedTables;
use super::refusal::ErrorResponse;
use super::tables::Limits;

/// As many as a MySQL table can have.
const MAX_COLUMNS: usize = 4096;
/// Bounds the cache, whose keys are the clients' to choose.
const MAX_CACHED_QUERY_BYTES: usize = 256 << 10;
/// Longer is as good as never, and might not fit in an instant.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Where a request's rows go, and when.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Target {
    pub shape: Arc<Shape>,
    /// `None` for `sync`.
    pub limits: Option<Limits>,
}

/// Reads query strings, and remembers them: a client sends the same few over and over.
pub(super) struct Queries {
    allowed: AllowedTables,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    targets: HashMap<Box<str>, Target>,
    bytes: usize,
}

impl Queries {
    pub fn new(allowed: AllowedTables) -> Self {
        Self {
            allowed,
            cache: Mutex::default(),
        }
    }

    pub fn read(&self, query: &str) -> Result<Target, ErrorResponse> {
        let cache = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(target) = cache().targets.get(query) {
            return Ok(target.clone());
        }
        let target = parse(query).map_err(ErrorResponse::bad_request)?;
        if !self.allowed.allow(&target.shape.table) {
            let text = format!("table {} is not in allowed_tables", target.shape.table);
            return Err(ErrorResponse::new(StatusCode::FORBIDDEN, text));
        }
        let mut cache = cache();
        if cache.bytes + query.len() > MAX_CACHED_QUERY_BYTES {
            *cache = Cache::default();
        }
        cache.bytes += query.len();
        cache.targets.insert(query.into(), target.clone());
        Ok(target)
    }
}

pub(super) fn parse(query: &str) -> Result<Target, Cow<'static, str>> {
    let first = |key| {
        let mut pairs = form_urlencoded::parse(query.as_bytes());
        pairs
            .find(|(name, _)| name == key)
            .map(|(_, value)| value)
            .unwrap_or_default()
    };
    let table_text = first("table");
    let fields_text = first("fields");
    let shape = Arc::new(Shape::new(table(&table_text)?, columns(&fields_text)?));
    // The decoder puts this character in place of what it cannot read, which would make another
    // name.
    if [table_text, fields_text]
        .iter()
        .any(|text| text.contains([char::REPLACEMENT_CHARACTER, '\0']))
    {
        return Err("table and fields must be UTF-8, without zero bytes".into());
    }
    if is_true(&first("sync")) {
        return Ok(Target {
            shape,
            limits: None,
        });
    }
    let number = |key| number(&first(key)).map_err(|why| format!("{key}: {why}"));
    match (number("timeout_ms")?, number("max_rows")?) {
        (0, _) => Err("timeout_ms couldn't be zero".into()),
        (_, 0) => Err("max_rows couldn't be zero".into()),
        _ if is_true(&first("persist")) => Err("persist is not yet supported".into()),
        (timeout_ms, max_rows) => {
            let timeout = Duration::from_millis(timeout_ms).min(MAX_TIMEOUT);
            let limits = Limits {
                timeout,
                max_rows: max_rows.try_into().unwrap_or(usize::MAX),
            };
            Ok(Target {
                shape,
                limits: Some(limits),
            })
        }
    }
}

fn table(text: &str) -> Result<TableName, Cow<'static, str>> {
    text.parse().map_err(|error| match error {
        NameError::Empty => "empty table name".into(),
        NameError::EmptyPart => "empty table name part".into(),
        NameError::Backtick => "table name has invalid backtick".into(),
        other => format!("invalid table name: {other}").into(),
    })
}

fn columns(text: &str) -> Result<Vec<String>, Cow<'static, str>> {
    // Spaces count only inside backticks, that is, after an odd number of them.
    let mut quoted = false;
    let mut text = text.to_owned();
    text.retain(|character| {
        quoted ^= character == '`';
        quoted || character != ' '
    });
    let columns = split_names(&text, ',').map_err(|error| match error {
        NameError::Empty => "empty  fields",
        NameError::EmptyPart => "fields contain empty field (check commas)",
        _ => "one of the fields has invalid backtick",
    })?;
    if columns.len() > MAX_COLUMNS {
        return Err(format!(
            "too many fields: at most {MAX_COLUMNS}, got {}",
            columns.len()
        )
        .into());
    }
    let mut seen = HashSet::new();
    match columns.iter().find(|column| !seen.insert(*column)) {
        Some(column) => Err(format!("fields name {column} twice").into()),
        None => Ok(columns),
    }
}

fn is_true(text: &str) -> bool {
    matches!(
        text,
        "1" | "t" | "T" | "true" | "TRUE" | "True" | "y" | "Y" | "yes" | "YES" | "Yes"
    )
}

fn number(text: &str) -> Result<u64, &'static str> {
    if text.is_empty() {
        return Err("no Args value for the given key");
    }
    let signed = text
        .parse::<i64>()
        .ok()
        .filter(|_| !text.starts_with(['+', '-']));
    signed
        .map(i64::unsigned_abs)
        .ok_or("unexpected trailing char found. Expecting 0-9")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_have_dbatchers_texts_in_its_order() {
        let not_a_number = "timeout_ms: unexpected trailing char found. Expecting 0-9";
        for (query, text) in [
            ("", "empty table name"),
            ("table=&fields=", "empty table name"),
            ("table=db.", "empty table name part"),
            ("table=.t", "empty table name part"),
            ("table=a..b", "empty table name part"),
            ("table=%60t", "table name has invalid backtick"),
            ("table=db.t%60", "table name has invalid backtick"),
            ("table=t", "empty  fields"),
            ("table=t&fields=++", "empty  fields"),
            (
                "table=t&fields=a,,b",
                "fields contain empty field (check commas)",
            ),
            (
                "table=t&fields=a,",
                "fields contain empty field (check commas)",
            ),
            (
                "table=t&fields=a,%60b",
                "one of the fields has invalid backtick",
            ),
            (
                "table=t&fields=a",
                "timeout_ms: no Args value for the given key",
            ),
            (
                "table=t&fields=a&sync=on&timeout_ms=",
                "timeout_ms: no Args value for the given key",
            ),
            ("table=t&fields=a&timeout_ms=abc", not_a_number),
            ("table=t&fields=a&timeout_ms=-1", not_a_number),
            ("table=t&fields=a&timeout_ms=%2B1", not_a_number),
            ("table=t&fields=a&timeout_ms=1.5", not_a_number),
            (
                "table=t&fields=a&timeout_ms=9223372036854775808",
                not_a_number,
            ),
            (
                "table=t&fields=a&timeout_ms=0",
                "max_rows: no Args value for the given key",
            ),
            (
                "table=t&fields=a&timeout_ms=0&max_rows=x",
                "max_rows: unexpected trailing char found. Expecting 0-9",
            ),
            (
                "table=t&fields=a&timeout_ms=0&max_rows=0",
                "timeout_ms couldn't be zero",
            ),
            (
                "table=t&fields=a&timeout_ms=1&max_rows=0&persist=1",
                "max_rows couldn't be zero",
            ),
            (
                "table=t&fields=a&timeout_ms=1&max_rows=1&persist=yes",
                "persist is not yet supported",
            ),
        ] {
            assert_eq!(parse(query).unwrap_err(), text, "{query}");
        }
    }

    #[test]
    fn what_no_database_could_take_is_refused() {
        let fields = |count| Vec::from_iter((0..count).map(|index| format!("c{index}"))).join(",");
        assert!(parse(&format!("table=t&sync=1&fields={}", fields(MAX_COLUMNS))).is_ok());
        for (query, text) in [
            (
                format!("table=t&fields={}", fields(MAX_COLUMNS + 1)).as_str(),
                "at most 4096",
            ),
            ("table=t&fields=a,%60a%60", "a twice"),
            ("table=a.b.c", "more than two parts"),
            ("table=caf%E9&fields=a", "UTF-8"),
            ("table=t&fields=a%00", "zero bytes"),
        ] {
            assert!(parse(query).unwrap_err().contains(text), "{text}");
        }
    }

    #[test]
    fn spellings_of_one_table_have_one_shape() {
        let shape = |query| parse(query).unwrap().shape;
        let plain = shape("table=db.t&fields=ab,%60c+d%60&sync=1&persist=1&timeout_ms=x");
        assert_eq!(plain.columns, ["ab", "c d"]);
        assert_eq!(
            plain,
            shape(
                "id=7&fields=a+b,+%60c+d%60&table=%60db%60.%60t%60&table=x&\
                 timeout_ms=9223372036854775807&max_rows=1"
            )
        );
    }

    #[test]
    fn a_parameter_that_always_differs_does_not_grow_the_cache() {
        let queries = Queries::new(AllowedTables::default());
        for id in 0..20_000 {
            queries
                .read(&format!("table=t&fields=a&sync=1&id={id}"))
                .unwrap();
        }
        let kept: usize = queries
            .cache
            .lock()
            .unwrap()
            .targets
            .keys()
            .map(|query| query.len())
            .sum();
        assert!((1..=MAX_CACHED_QUERY_BYTES).contains(&kept));
    }
}
