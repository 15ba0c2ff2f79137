//! What the server says about a table.

use freshet_runtime::ExportError;
use freshet_table::{ColumnType, ReadColumn};

use crate::compare::Comparison;
use crate::connection::{Connection, number};
use crate::narrowing::Narrowing;
use crate::sql;
use crate::types::column_type;

/// An existing table.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Place {
    pub database: String,
    /// With its database, quoted.
    pub name: String,
    /// In seconds since 1970, or 0 for a view. Some changes of a table's definition renew it.
    pub created: u64,
    pub transactional: bool,
    pub comment: String,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Column {
    pub name: String,
    pub kind: ColumnType,
    pub narrowing: Option<Narrowing>,
    pub comparison: Comparison,
    /// The byte with which it fills values up to its width.
    pub padding: Option<u8>,
    /// It gives values back in a spelling of its own, as `TIME` and `SET` do, or makes them up.
    pub is_respelled: bool,
}

impl Column {
    /// Itself, as the table layer reads it back.
    pub fn to_read(&self, standard: Option<&'static freshet_table::Column>) -> ReadColumn {
        let mut column = ReadColumn::new(&self.name, standard);
        column.is_json = *self.value_type() == ColumnType::Json;
        column.is_respelled = self.is_respelled;
        column
    }

    /// The type of its values other than null.
    pub fn value_type(&self) -> &ColumnType {
        if let ColumnType::Nullable(inner) = &self.kind {
            inner
        } else {
            &self.kind
        }
    }
}

impl Place {
    /// `None` if there is no such table that the user may see.
    pub async fn find(
        connection: &mut Connection,
        database: &str,
        table: &str,
    ) -> Result<Option<Self>, ExportError> {
        // In a zone with summer time, an hour's worth of CREATE_TIME would be ambiguous.
        connection.run("SET time_zone = '+00:00'").await?;
        let query = format!(
            "SELECT FLOOR(IFNULL(UNIX_TIMESTAMP(CREATE_TIME), 0)), TABLE_COMMENT, \
             (SELECT TRANSACTIONS FROM information_schema.ENGINES e WHERE e.ENGINE = t.ENGINE) \
             FROM information_schema.TABLES t WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {}",
            sql::string(database),
            sql::string(table)
        );
        let Some([created, comment, transactions]) = connection.rows(&query).await?.pop() else {
            return Ok(None);
        };
        Ok(Some(Self {
            database: database.to_owned(),
            name: sql::qualified(database, table),
            created: number(&created)?,
            transactional: transactions == "YES",
            comment,
        }))
    }
}

pub(crate) async fn columns(
    connection: &mut Connection,
    database: &str,
    table: &str,
) -> Result<Vec<Column>, ExportError> {
    let [version] = connection.row("SELECT VERSION()").await?;
    let is_mariadb = version.contains("MariaDB");
    let has_long_timestamps = is_mariadb && connection.driver.server_version() >= (11, 5, 0);
    let last_second = if has_long_timestamps {
        u32::MAX.into()
    } else {
        i32::MAX.into()
    };
    // MariaDB's JSON is LONGTEXT with a check, which information_schema hides from a user who may
    // only insert.
    let mut definition = String::new();
    if is_mariadb {
        match connection
            .row(&format!(
                "SHOW CREATE TABLE {}",
                sql::qualified(database, table)
            ))
            .await
        {
            Ok([_, statement]) => definition = statement,
            Err(ExportError::Table(_)) => {}
            Err(other) => return Err(other),
        }
    }
    let database = sql::string(database);
    let table = sql::string(table);
    let query = format!(
        "SELECT COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE, EXTRA FROM information_schema.COLUMNS \
         WHERE TABLE_SCHEMA = {database} AND TABLE_NAME = {table}"
    );
    let column = |[name, declared, nullable, extra]: [String; 4]| {
        let is_json =
            definition.contains(&format!("CHECK (json_valid({}))", sql::identifier(&name)));
        let kind = if is_json {
            ColumnType::Json
        } else {
            column_type(&declared, last_second)
        };
        let takes_null = nullable == "YES" || extra.contains("auto_increment");
        let type_name = declared.split(['(', ' ']).next().unwrap_or_default();
        let comparison = match kind {
            ColumnType::Json => Comparison::Json,
            _ if type_name.ends_with("char") || type_name.ends_with("text") => Comparison::Text,
            _ => Comparison::Value,
        };
        let is_respelled = extra.contains("auto_increment")
            || (matches!(kind, ColumnType::Text { .. }) && comparison != Comparison::Text);
        let padding = match type_name {
            "char" => Some(b' '),
            "binary" => Some(0),
            _ => None,
        };
        let kind = if takes_null {
            ColumnType::Nullable(Box::new(kind))
        } else {
            kind
        };
        Column {
            name,
            kind,
            narrowing: Narrowing::of(&declared),
            comparison,
            padding,
            is_respelled,
        }
    };
    Ok(connection
        .rows(&query)
        .await?
        .into_iter()
        .map(column)
        .collect())
}

pub(crate) fn find_column<'a>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
    let name = name.to_lowercase();
    columns
        .iter()
        .find(|column| column.name.to_lowercase() == name)
}
