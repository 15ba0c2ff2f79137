//! A container's layout: as the Web API reports it, as the settings declare it, and as it is
//! created.

use std::collections::HashSet;

use freshet_config::InvalidValue;
use freshet_table::ColumnType;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

const MAX_BLOB_BYTES: usize = (1 << 30) - 1;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Container {
    pub kind: Kind,
    /// The key is this many of the first columns.
    pub key_columns: usize,
    pub columns: Vec<Column>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Kind {
    #[default]
    Collection,
    TimeSeries,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    #[serde(rename = "timePrecision", skip_serializing_if = "Option::is_none")]
    pub precision: Option<Precision>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Precision {
    Millisecond,
    Microsecond,
    Nanosecond,
}

/// The `schema` setting.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Declared {
    #[serde(default, rename = "type")]
    kind: Kind,
    key_columns: Option<usize>,
    columns: Vec<DeclaredColumn>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DeclaredColumn {
    name: String,
    #[serde(rename = "type")]
    type_name: String,
    precision: Option<Precision>,
}

impl Declared {
    pub fn check(&self) -> Result<Container, InvalidValue> {
        let mut columns = Vec::new();
        let mut names = HashSet::new();
        for DeclaredColumn {
            name,
            type_name,
            precision,
        } in &self.columns
        {
            let column = Column {
                name: name.clone(),
                type_name: type_name.to_ascii_uppercase(),
                precision: *precision,
            };
            column.column_type(usize::MAX)?;
            if precision.is_some() && column.type_name != "TIMESTAMP" {
                return Err(format!(
                    "the column {name} has a precision, which only a TIMESTAMP takes"
                )
                .into());
            } else if !names.insert(name.to_ascii_lowercase()) {
                return Err(format!("the column {name} is there twice").into());
            }
            columns.push(column);
        }
        let series = self.kind == Kind::TimeSeries;
        let key_columns = self.key_columns.unwrap_or(series.into());
        if columns.len() < key_columns.max(1) {
            return Err("it needs at least one column, and at least key_columns of them".into());
        }
        if series
            && (key_columns != 1 || columns[0].type_name != "TIMESTAMP" || columns[0].digits() != 3)
        {
            return Err(
                "the key of a TIME_SERIES is its first column, a TIMESTAMP in milliseconds; for \
                 any other key use a COLLECTION"
                    .into(),
            );
        }
        let is_key_type = |column: &Column| {
            matches!(
                &*column.type_name,
                "STRING" | "INTEGER" | "LONG" | "TIMESTAMP"
            )
        };
        if !columns[..key_columns].iter().all(is_key_type) {
            return Err("a key column is a STRING, INTEGER, LONG or TIMESTAMP".into());
        }
        Ok(Container {
            kind: self.kind,
            key_columns,
            columns,
        })
    }
}

impl Container {
    pub fn from_info(answer: &[u8]) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Info {
            container_type: Kind,
            rowkey: bool,
            columns: Vec<Column>,
        }
        let Info {
            container_type,
            rowkey,
            columns,
        } = serde_json::from_slice(answer)?;
        Ok(Self {
            kind: container_type,
            key_columns: usize::from(rowkey).min(columns.len()),
            columns,
        })
    }

    /// The body of the request that creates it.
    pub fn creation(&self, name: &str) -> String {
        let rowkey = self.key_columns > 0;
        json!({"container_name": name, "container_type": self.kind, "rowkey": rowkey, "columns": self.columns})
            .to_string()
    }

    pub fn types(&self, max_string_bytes: usize) -> Result<Vec<ColumnType>, InvalidValue> {
        let types = self.columns.iter().enumerate().map(|(index, column)| {
            let inner = column.column_type(max_string_bytes)?;
            Ok(if index < self.key_columns {
                inner
            } else {
                ColumnType::Nullable(inner.into())
            })
        });
        types.collect()
    }
}

impl Column {
    /// The digits that its times have after the second.
    pub fn digits(&self) -> u8 {
        match self.precision.filter(|_| self.type_name == "TIMESTAMP") {
            None | Some(Precision::Millisecond) => 3,
            Some(Precision::Microsecond) => 6,
            Some(Precision::Nanosecond) => 9,
        }
    }

    fn column_type(&self, max_bytes: usize) -> Result<ColumnType, InvalidValue> {
        let signed = |bits: u32| ColumnType::Int(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1);
        let element = self.type_name.strip_suffix("_ARRAY");
        let scalar = match element.unwrap_or(&self.type_name) {
            "BOOL" => ColumnType::Bool,
            "BYTE" => signed(8),
            "SHORT" => signed(16),
            "INTEGER" => signed(32),
            "LONG" => signed(64),
            "FLOAT" => ColumnType::Float32,
            "DOUBLE" => ColumnType::Float64,
            "STRING" => ColumnType::Text {
                max_chars: usize::MAX,
                max_bytes,
            },
            "TIMESTAMP" => ColumnType::Time {
                digits: self.digits(),
                zone: None,
                range: 0..=Timestamp::MAX.as_second(),
            },
            "GEOMETRY" if element.is_none() => ColumnType::Text {
                max_chars: usize::MAX,
                max_bytes,
            },
            "BLOB" if element.is_none() => ColumnType::Bytes {
                max_bytes: MAX_BLOB_BYTES,
            },
            _ => {
                return Err(format!(
                    "the column {} has the unknown type {}",
                    self.name, self.type_name
                )
                .into());
            }
        };
        Ok(if element.is_some() {
            ColumnType::Array(scalar.into())
        } else {
            scalar
        })
    }
}
