//! Reading a table back. The server hashes each row as RowBinary, so only the hashes travel.

use std::ops::RangeInclusive;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::{Minute, RowCount};
use freshet_runtime::ExportError;
use freshet_table::{
    Field, Images, Kind, MOST_SHOWN_CHARS, MaybeReader, Misfit, ReadColumn, Reader, Row, Times,
};
use serde::Deserialize;

use crate::catalog::{self, FoundTable};
use crate::server::Hosts;
use crate::sql::{self, identifier};
use crate::waiting;

const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// The last time that nanoseconds in 64 bits can count.
const LAST_TIME: i128 = i64::MAX as i128;

/// How new rows are written to a table.
pub(crate) trait Spelling: Send + Sync {
    /// See [`Reader::spell`].
    fn spell(
        &self,
        column: usize,
        field: Field<'_, '_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<String>, Misfit>;

    /// See [`Reader::lack`].
    fn lack(&self, _row: &Row<'_>) -> Option<String> {
        None
    }
}

pub(crate) struct TableReader {
    pub server: Arc<Hosts>,
    /// Qualified and quoted.
    pub name: String,
    pub found: FoundTable,
    /// What follows its name in an `ALTER TABLE`.
    pub on_cluster: String,
    pub columns: Vec<ReadColumn>,
    pub time_column: String,
    /// The nanoseconds that the time column can tell apart.
    pub tick: i128,
    pub spelling: Arc<dyn Spelling>,
}

#[derive(clickhouse::Row, Deserialize)]
struct CountedMinute {
    freshet_minute: i64,
    freshet_rows: u64,
    freshet_checksum: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct HashedRow {
    freshet_time: i64,
    freshet_hash: u64,
    freshet_documents: Vec<String>,
}

#[derive(clickhouse::Row, Deserialize)]
struct DetailedRow {
    freshet_time: i64,
    /// Each column's RowBinary in hex, or its text if it is JSON.
    freshet_fields: Vec<String>,
    freshet_shown: Vec<String>,
}

impl TableReader {
    /// Itself, unless the rows that the table is sent may not be those that it gives back.
    pub async fn if_faithful(self) -> Result<MaybeReader, ExportError> {
        if self.found.is_old() {
            return Ok(Err("the server is too old to hash rows".into()));
        }
        let mut holder = self.found.clone();
        if let Some((database, table)) = self.found.distributed_over() {
            // A host may lack the table that the others have. It then has to be taken on trust.
            let behind = catalog::tables(&self.server, &database, &[&table])
                .await?
                .pop();
            let Some(behind) = behind else {
                return Ok(Ok(Box::new(self)));
            };
            holder = behind;
        }
        Ok(if holder.keeps_every_row() {
            Ok(Box::new(self))
        } else {
            Err(format!("the rows of {} go to a {} table", self.name, holder.engine).into())
        })
    }

    fn nanos(&self) -> String {
        let column = identifier(&self.time_column);
        format!("toUnixTimestamp64Nano(toDateTime64(assumeNotNull({column}), 9))")
    }

    /// The first half can use the table's key.
    fn during(&self, span: &RangeInclusive<i128>) -> String {
        let first = (*span.start()).clamp(0, LAST_TIME);
        let last = (*span.end()).min(LAST_TIME);
        let second = |nanos: i128| (nanos / NANOS_PER_SECOND) as i64;
        let seconds = sql::during(&identifier(&self.time_column), second(first)..=second(last));
        format!(
            "({seconds} AND {} BETWEEN {first} AND {last})",
            self.nanos()
        )
    }

    fn source(&self, times: &Times) -> String {
        let mut source = format!("FROM {} WHERE {}", self.name, self.during(&times.span));
        if !times.listed.is_empty() {
            let listed = Vec::from_iter(times.listed.iter().map(i128::to_string));
            source += &format!(" AND {} IN ({})", self.nanos(), listed.join(","));
        }
        source
    }

    async fn select<T: clickhouse::RowOwned + clickhouse::RowRead>(
        &self,
        query: &str,
    ) -> Result<Vec<T>, ExportError> {
        let has_json = self.columns.iter().any(|column| column.is_json);
        let exact_json = has_json.then_some(("output_format_json_quote_64bit_integers", "0"));
        let settings = Vec::from_iter(exact_json.into_iter().chain(self.found.read_setting()));
        self.server.select_with(query, &settings).await
    }

    async fn read_hashes(&self, times: &Times, images: &mut Images) -> Result<(), ExportError> {
        let mut plain = Vec::new();
        let mut documents = Vec::new();
        for column in images.columns().iter().map(|number| &self.columns[*number]) {
            let name = identifier(&column.name);
            if column.is_json {
                documents.push(json_text(&name));
            } else {
                plain.push(hashed(column));
            }
        }
        let query = format!(
            "SELECT {} AS freshet_time, xxHash64(formatRow('RowBinary', {})) AS freshet_hash, \
             {} AS freshet_documents {}",
            self.nanos(),
            plain.join(", "),
            strings(&documents),
            self.source(times),
        );
        for row in self.select::<HashedRow>(&query).await? {
            images.add_hashed_row(
                row.freshet_time.into(),
                row.freshet_hash,
                &row.freshet_documents,
            );
        }
        Ok(())
    }

    async fn read_details(
        &self,
        times: &Times,
        limit: usize,
        images: &mut Images,
    ) -> Result<(), ExportError> {
        let columns = Vec::from_iter(images.columns().iter().map(|number| &self.columns[*number]));
        let mut fields = Vec::new();
        let mut shown = Vec::new();
        for column in &columns {
            let name = identifier(&column.name);
            fields.push(if column.is_json {
                json_text(&name)
            } else {
                format!("hex(formatRow('RowBinary', {}))", hashed(column))
            });
            shown.push(if column.is_map() {
                format!("toValidUTF8({})", json_text(&name))
            } else {
                format!("toValidUTF8(substring(ifNull(toString({name}), 'NULL'), 1, {MOST_SHOWN_CHARS}))")
            });
        }
        let query = format!(
            "SELECT {} AS freshet_time, {} AS freshet_fields, {} AS freshet_shown {} LIMIT {limit}",
            self.nanos(),
            strings(&fields),
            strings(&shown),
            self.source(times),
        );
        for row in self.select::<DetailedRow>(&query).await? {
            let cells = row.freshet_fields.into_iter().zip(row.freshet_shown);
            for (position, (column, (field, shown))) in columns.iter().zip(cells).enumerate() {
                let bytes = if column.is_json {
                    field.into_bytes()
                } else {
                    hex::decode(field).map_err(ExportError::fatal)?
                };
                images.add_field(position, &bytes, || shown);
            }
            images.end_row(row.freshet_time.into());
        }
        Ok(())
    }
}

/// The value of a column, with one NaN for all. Go's has other bits than Rust's, and JSON keeps
/// neither.
fn hashed(column: &ReadColumn) -> String {
    let name = identifier(&column.name);
    let nan = format!("reinterpretAsFloat64(toUInt64({}))", f64::NAN.to_bits());
    match column.standard.filter(|column| column.kind == Kind::Float) {
        Some(list) if list.repeated => format!("arrayMap(x -> if(isNaN(x), {nan}, x), {name})"),
        Some(_) => format!("if(isNaN({name}), {nan}, {name})"),
        None => name,
    }
}

/// Does the same to the doubles that `row_binary` ends in.
pub(crate) fn level_nans(row_binary: &mut [u8]) {
    for bytes in row_binary.as_rchunks_mut().1 {
        if f64::from_le_bytes(*bytes).is_nan() {
            *bytes = f64::NAN.to_le_bytes();
        }
    }
}

fn json_text(column: &str) -> String {
    format!("ifNull(toJSONString({column}), 'null')")
}

fn strings(expressions: &[String]) -> String {
    format!("CAST([{}] AS Array(String))", expressions.join(", "))
}

#[async_trait]
impl Reader for TableReader {
    fn name(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> &[ReadColumn] {
        &self.columns
    }

    /// The standard table for logs is sorted by five minutes, and then by service.
    fn window_minutes(&self) -> Minute {
        5
    }

    fn stored_time(&self, time: i128) -> Option<i128> {
        // Dividing 128 bits is slow, and this runs for every record.
        let time = i64::try_from(time).ok().filter(|time| *time >= 0)?;
        Some((time - time % self.tick as i64).into())
    }

    fn spell(
        &self,
        column: usize,
        field: Field<'_, '_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<String>, Misfit> {
        self.spelling.spell(column, field, out)
    }

    fn lack(&self, row: &Row<'_>) -> Option<String> {
        self.spelling.lack(row)
    }

    async fn catch_up(&self) -> Result<bool, ExportError> {
        waiting::for_inserts(&self.server, &self.name).await?;
        waiting::for_replica(&self.server, &self.found, &self.name).await?;
        // An account may have the right to read only some columns.
        let columns = Vec::from_iter(self.columns.iter().map(|column| identifier(&column.name)));
        let query = format!(
            "SELECT ignore({}) FROM {} LIMIT 1",
            columns.join(", "),
            self.name
        );
        let rows = self.select::<u8>(&query).await;
        if let Err(ExportError::Table(_)) = rows {
            self.found
                .warn_without_deduplication(&self.name, &self.on_cluster);
        }
        Ok(rows?.is_empty())
    }

    async fn count(
        &self,
        spans: &[RangeInclusive<i128>],
    ) -> Result<Vec<(Minute, RowCount)>, ExportError> {
        let nanos = self.nanos();
        let micros = format!("intDiv({nanos} % 60000000000, 1000)");
        let query = format!(
            "SELECT toInt64(intDiv({nanos}, 60000000000)) AS freshet_minute, count() AS \
             freshet_rows, toUInt64(sum({micros} * ({micros} + 1) % {})) AS freshet_checksum FROM \
             {} WHERE {} GROUP BY freshet_minute",
            RowCount::MODULUS,
            self.name,
            Vec::from_iter(spans.iter().map(|span| self.during(span))).join(" OR "),
        );
        let minutes = self.select::<CountedMinute>(&query).await?.into_iter();
        let counted = |minute: CountedMinute| {
            let count = RowCount {
                rows: minute.freshet_rows,
                checksum: minute.freshet_checksum,
            };
            (minute.freshet_minute, count)
        };
        Ok(minutes.map(counted).collect())
    }

    async fn read(&self, times: &Times, mut images: Images) -> Result<Images, ExportError> {
        match images.detail_limit() {
            Some(limit) => self.read_details(times, limit, &mut images).await?,
            None => self.read_hashes(times, &mut images).await?,
        }
        Ok(images)
    }
}
