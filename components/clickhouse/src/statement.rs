//! What all inserts into some columns of a table have in common.

use crate::body::Codec;
use crate::rowbinary;
use crate::sql::identifier;

#[derive(PartialEq)]
pub(crate) struct Statement {
    pub text: String,
    /// The columns, quoted, in the order in which they are written.
    pub column_list: String,
    /// The columns' names and types. They head every insert, so that the server notices a table
    /// that has changed.
    pub header: Vec<u8>,
    pub has_json: bool,
    pub codec: Codec,
}

impl Statement {
    /// `table` is qualified and quoted. Each column is a name and a type.
    pub fn new(table: &str, columns: &[(&str, &str)], has_json: bool, codec: Codec) -> Self {
        let names = || columns.iter().map(|(name, _)| name);
        let mut header = Vec::new();
        rowbinary::length(columns.len(), &mut header);
        for text in names().chain(columns.iter().map(|(_, data_type)| data_type)) {
            rowbinary::string(text, &mut header);
        }
        let column_list = Vec::from_iter(names().map(|name| identifier(name))).join(", ");
        let text = format!("INSERT INTO {table} ({column_list}) FORMAT RowBinaryWithNamesAndTypes");
        Self {
            text,
            column_list,
            header,
            has_json,
            codec,
        }
    }
}
