//! Reading a table back. New rows are spelled from the literals that would insert them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::{Minute, RowCount};
use freshet_runtime::ExportError;
use freshet_table::{ColumnType, Field, Images, Misfit, ReadColumn, Reader, Row, Times};
use jiff::tz::Offset;
use mysql_async::Value;
use mysql_async::prelude::Queryable;

use crate::body::{write_instant, write_typed};
use crate::config::Config;
use crate::connection::{Connection, number};
use crate::failure::{placed, refusal};
use crate::pool::Pool;
use crate::schema::Column;
use crate::sql;
use crate::standard::StandardPlan;

/// The end of the year 9999.
const LAST_TIME: i128 = 253_402_300_799_999_999_000;
/// What a time takes in a list.
const TIME_BYTES: usize = 30;

pub(crate) struct TableReader {
    pub config: Arc<Config>,
    pub pool: Arc<Pool>,
    /// As SQL, and so are the next two.
    pub name: String,
    pub ledger: String,
    pub time_column: String,
    pub columns: Vec<ReadColumn>,
    pub found: Vec<Column>,
    pub standard: Option<Arc<StandardPlan>>,
}

impl TableReader {
    /// Runs `work` on a connection whose session is in UTC.
    async fn with_connection<T>(
        &self,
        work: impl AsyncFnOnce(&mut Connection) -> Result<T, ExportError>,
    ) -> Result<T, ExportError> {
        let working = async {
            let mut lease = self.pool.lease(&self.config).await?;
            lease.connection.run("SET time_zone = '+00:00'").await?;
            let outcome = work(&mut lease.connection).await?;
            lease.give_back();
            Ok(outcome)
        };
        working
            .await
            .map_err(|error| placed(error, &self.config.dsn.address))
    }

    fn micros(&self) -> String {
        format!(
            "TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', {})",
            self.time_column
        )
    }

    fn during(&self, span: &RangeInclusive<i128>) -> String {
        let first = time_literal(*span.start());
        let last = time_literal(*span.end());
        format!("{} BETWEEN {first} AND {last}", self.time_column)
    }

    async fn read_where(
        &self,
        connection: &mut Connection,
        condition: &str,
        images: &mut Images,
    ) -> Result<(), ExportError> {
        let columns = Vec::from_iter(images.columns().iter().map(|number| &self.found[*number]));
        let limit = images.detail_limit().map(|limit| format!(" LIMIT {limit}"));
        let query = format!(
            "SELECT {}, {} FROM {} WHERE {condition}{}",
            self.micros(),
            Vec::from_iter(columns.iter().map(|column| selection(column))).join(", "),
            self.name,
            limit.unwrap_or_default(),
        );
        let mut rows = connection.driver.query_iter(query).await.map_err(refusal)?;
        let mut bytes = Vec::new();
        while let Some(row) = rows.next().await.map_err(refusal)? {
            let cell = |index| match row.as_ref(index) {
                Some(Value::Bytes(text)) => Some(&text[..]),
                _ => None,
            };
            for (position, column) in columns.iter().enumerate() {
                let text = cell(position + 1);
                bytes.clear();
                spell(column, text, &mut bytes);
                images.add_field(position, &bytes, || {
                    String::from_utf8_lossy(text.unwrap_or(b"NULL")).into_owned()
                });
            }
            let micros: i128 = number(&String::from_utf8_lossy(cell(0).unwrap_or_default()))?;
            images.end_row(micros * 1000);
        }
        Ok(())
    }
}

#[async_trait]
impl Reader for TableReader {
    fn name(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> &[ReadColumn] {
        &self.columns
    }

    fn stored_time(&self, time: i128) -> Option<i128> {
        (time >= 0).then(|| time - time % 1000)
    }

    fn spell(
        &self,
        column: usize,
        field: Field<'_, '_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<String>, Misfit> {
        let found = &self.found[column];
        let mut literal = String::new();
        let loss = match (field, &self.standard) {
            (Field::Standard(row), Some(plan)) => plan.write(column, row, &mut literal)?,
            (Field::Own(value), _) => {
                write_typed(value, &found.kind, Offset::UTC, &mut literal)?;
                None
            }
            (Field::Standard(_), None) => return Err("it is no standard table".into()),
        };
        spell(found, sql::value_of(&literal).as_deref(), out);
        Ok(loss)
    }

    fn lack(&self, row: &Row<'_>) -> Option<String> {
        Some(self.standard.as_ref()?.absent.loss(row)?.to_owned())
    }

    async fn catch_up(&self) -> Result<bool, ExportError> {
        // Each of Freshet's transactions begins with an entry in the ledger, so this waits for all.
        let waiting = format!("SELECT COUNT(*) FROM {} LOCK IN SHARE MODE", self.ledger);
        // An account may have the right to read only some columns.
        let columns = Vec::from_iter(
            self.found
                .iter()
                .map(|column| sql::identifier(&column.name)),
        );
        let looking = format!("SELECT {} FROM {} LIMIT 1", columns.join(", "), self.name);
        self.with_connection(async move |connection| {
            // At this level it locks no gaps, so other writers go on meanwhile.
            connection
                .run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
                .await?;
            match connection.run(&waiting).await {
                Ok(()) | Err(ExportError::Table(_)) => {}
                Err(error) => return Err(error),
            }
            Ok(connection.rows::<0>(&looking).await?.is_empty())
        })
        .await
    }

    async fn count(
        &self,
        spans: &[RangeInclusive<i128>],
    ) -> Result<Vec<(Minute, RowCount)>, ExportError> {
        let micros = self.micros();
        let within = format!("({micros} MOD 60000000)");
        let query = format!(
            "SELECT {micros} DIV 60000000, COUNT(*), SUM({within} * ({within} + 1) MOD {}) FROM {} \
             WHERE {} GROUP BY 1",
            RowCount::MODULUS,
            self.name,
            Vec::from_iter(spans.iter().map(|span| self.during(span))).join(" OR "),
        );
        let minutes =
            self.with_connection(async move |connection| connection.rows::<3>(&query).await);
        let counted = |[minute, rows, checksum]: [String; 3]| {
            let count = RowCount {
                rows: number(&rows)?,
                checksum: number(&checksum)?,
            };
            Ok((number(&minute)?, count))
        };
        minutes.await?.into_iter().map(counted).collect()
    }

    async fn read(&self, times: &Times, mut images: Images) -> Result<Images, ExportError> {
        self.with_connection(async move |connection| {
            if times.listed.is_empty() {
                self.read_where(connection, &self.during(&times.span), &mut images)
                    .await?;
            }
            // Longer lists make the server give up the index.
            let at_once = (connection.max_statement / 2 / TIME_BYTES).clamp(1, 900);
            for times in times.listed.chunks(at_once) {
                let listed = Vec::from_iter(times.iter().copied().map(time_literal));
                let condition = format!("{} IN ({})", self.time_column, listed.join(","));
                self.read_where(connection, &condition, &mut images).await?;
            }
            Ok(images)
        })
        .await
    }
}

fn time_literal(time: i128) -> String {
    let mut literal = String::new();
    write_instant(time.clamp(0, LAST_TIME), Offset::UTC, &mut literal);
    literal
}

/// An expression that gives the column's value in full, and as its literal has it.
fn selection(column: &Column) -> String {
    let name = sql::identifier(&column.name);
    match column.value_type() {
        ColumnType::Int(_) | ColumnType::Decimal { .. } => format!("{name} + 0"),
        ColumnType::Float32 | ColumnType::Float64 => format!("{name} + 0e0"),
        ColumnType::Time { .. } | ColumnType::WallClock { .. } => {
            format!("CAST({name} AS DATETIME(6))")
        }
        _ => name,
    }
}

/// Spells `text` the same whether it is from a literal or from the server. `None` is null.
fn spell(column: &Column, text: Option<&[u8]>, out: &mut Vec<u8>) {
    if *column.value_type() == ColumnType::Json {
        return out.extend(text.unwrap_or(b"null"));
    }
    let Some(text) = text else {
        return out.push(0);
    };
    let float = || str::from_utf8(text).ok()?.parse::<f64>().ok();
    // Adding zero makes -0 into 0.
    let double = match column.value_type() {
        ColumnType::Float32 => float().map(|number| f64::from(number as f32) + 0.0),
        ColumnType::Float64 => float().map(|number| number + 0.0),
        _ => None,
    };
    let double = double.map(f64::to_le_bytes);
    let bytes = match (&double, column.value_type(), column.padding) {
        (Some(double), ..) => double,
        (_, ColumnType::Decimal { .. }, _) if text.contains(&b'.') => {
            without_end(without_end(text, b'0'), b'.')
        }
        (_, _, Some(padding)) => without_end(text, padding),
        _ => text,
    };
    out.push(1);
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend(bytes);
}

fn without_end(text: &[u8], filler: u8) -> &[u8] {
    &text[..text
        .iter()
        .rposition(|byte| *byte != filler)
        .map_or(0, |last| last + 1)]
}
