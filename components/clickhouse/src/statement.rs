//! What all inserts into some columns of a table have in common.

use clickhouse_types::DataTypeNode;

use crate::frames::Codec;
use crate::native::{Column, KeyPart, sorting_key};
use crate::sql::identifier;

#[derive(PartialEq)]
pub(crate) struct Statement {
    pub text: String,
    /// The columns, quoted, in the order in which they are written.
    pub column_list: String,
    /// Their names and types are in every insert, so that the server notices a table that has
    /// changed.
    pub columns: Vec<Described>,
    pub order: Vec<KeyPart>,
    pub has_json: bool,
    pub codec: Codec,
}

/// One column of an insert.
pub(crate) struct Described {
    pub name: String,
    /// As the server spells it.
    pub data_type: String,
    pub empty: Column,
    /// Set if it holds times.
    pub ticks_per_second: Option<u64>,
}

/// The rest follows from these.
impl PartialEq for Described {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.data_type == other.data_type
    }
}

impl Described {
    pub fn new(name: &str, data_type: &str) -> Result<Self, String> {
        let unsupported =
            || format!("its column {name} has the type {data_type}, which is not supported");
        let parsed = DataTypeNode::new(data_type).map_err(|_| unsupported())?;
        let ticks_per_second = match &parsed {
            DataTypeNode::DateTime(_) => Some(1),
            DataTypeNode::DateTime64(digits, _) => digits
                .to_string()
                .parse()
                .ok()
                .map(|digits| 10_u64.pow(digits)),
            _ => None,
        };
        Ok(Self {
            name: name.to_owned(),
            data_type: data_type.to_owned(),
            empty: Column::new(&parsed).ok_or_else(unsupported)?,
            ticks_per_second,
        })
    }
}

impl Statement {
    /// `table` is qualified and quoted, and `engine` is its whole clause.
    pub fn new(
        table: &str,
        engine: &str,
        columns: Vec<Described>,
        has_json: bool,
        codec: Codec,
    ) -> Self {
        let column_list =
            Vec::from_iter(columns.iter().map(|column| identifier(&column.name))).join(", ");
        Self {
            text: format!("INSERT INTO {table} ({column_list}) FORMAT Native"),
            column_list,
            order: sorting_key(engine, &columns),
            columns,
            has_json,
            codec,
        }
    }
}
