//! Asks whether a table already holds rows exactly as they would be inserted.

use std::ops::Range;

use freshet_runtime::ExportError;

use crate::body::Body;
use crate::connection::Connection;
use crate::insert::Target;
use crate::sql;

/// Each row is a subquery, and the server plans them all before it runs one.
const ROWS_AT_ONCE: usize = 200;
/// What a query takes beside its subqueries.
const FRAME_BYTES: usize = 32;

/// How a column is compared with a literal.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Comparison {
    Value,
    /// By its bytes, because a collation may ignore case, accents and trailing spaces.
    Text,
    /// As the server spells both sides.
    Json,
}

impl Comparison {
    fn condition(self, column: &str, literal: &str) -> String {
        let bytes = |text: &str| format!("CAST(CONVERT({text} USING utf8mb4) AS BINARY)");
        let document = |json: &str| bytes(&format!("JSON_EXTRACT({json}, '$')"));
        match self {
            Self::Value => format!("{column} <=> {literal}"),
            // The first half is the one that can use an index.
            Self::Text => format!(
                "{column} <=> {literal} AND {} <=> {}",
                bytes(column),
                bytes(literal)
            ),
            Self::Json => format!("{} <=> {}", document(column), document(literal)),
        }
    }
}

/// Those of `rows` that the table does not hold. A row that cannot be looked for, as without
/// `SELECT`, is among them.
pub(crate) async fn absent(
    connection: &mut Connection,
    target: &Target,
    body: &Body,
    rows: Range<usize>,
) -> Result<Vec<usize>, ExportError> {
    let room = connection.max_statement.saturating_sub(FRAME_BYTES);
    let mut absent = Vec::new();
    let mut next = rows.start;
    while next < rows.end {
        let first = next;
        let mut questions = String::new();
        while next < rows.end.min(first + ROWS_AT_ONCE) {
            let question = exists(target, body.values(next..next + 1));
            if next > first && questions.len() + question.len() > room {
                break;
            }
            questions.push_str(&question);
            next += 1;
        }
        let answers = if questions.len() > room {
            String::new()
        } else {
            ask(connection, &questions).await?
        };
        absent
            .extend((first..next).filter(|row| answers.as_bytes().get(row - first) != Some(&b'1')));
    }
    Ok(absent)
}

/// A `1` or a `0` for each question, or nothing if the server will not answer them.
async fn ask(connection: &mut Connection, questions: &str) -> Result<String, ExportError> {
    match connection
        .row(&format!("SELECT CONCAT(''{questions})"))
        .await
    {
        Ok([answers]) => Ok(answers),
        Err(ExportError::Table(_) | ExportError::Records(_)) => Ok(String::new()),
        Err(other) => Err(other),
    }
}

/// An argument for `CONCAT`, with its leading comma. `row` is `(a,b)`.
fn exists(target: &Target, row: &str) -> String {
    let pairs = target
        .columns
        .iter()
        .zip(sql::literals(&row[1..row.len() - 1]));
    let conditions = Vec::from_iter(
        pairs.map(|((name, comparison), literal)| comparison.condition(name, literal)),
    );
    format!(
        ", EXISTS(SELECT 1 FROM {} WHERE {})",
        target.place.name,
        conditions.join(" AND ")
    )
}
