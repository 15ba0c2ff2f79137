//! What the server says about a table, and about its own clock.

use std::sync::Once;

use freshet_table::{ColumnType, Refusal};
use jiff::tz::{Offset, TimeZone};

use crate::connection::{Connection, number};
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

pub(crate) struct Column {
    pub name: String,
    pub kind: ColumnType,
}

impl Place {
    /// `None` if there is no such table that the user may see.
    pub async fn find(
        connection: &mut Connection,
        database: &str,
        table: &str,
    ) -> Result<Option<Self>, Refusal> {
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
) -> Result<Vec<Column>, Refusal> {
    let [version] = connection.row("SELECT VERSION()").await?;
    let is_mariadb = version.contains("MariaDB");
    let has_long_timestamps = is_mariadb && connection.driver.server_version() >= (11, 5, 0);
    let last_second = if has_long_timestamps { u32::MAX.into() } else { i32::MAX.into() };
    // MariaDB's JSON is LONGTEXT with a check, which information_schema hides from a user who may only insert.
    let mut definition = String::new();
    if is_mariadb {
        match connection.row(&format!("SHOW CREATE TABLE {}", sql::qualified(database, table))).await {
            Ok([_, statement]) => definition = statement,
            Err(Refusal::Table(_)) => {}
            Err(other) => return Err(other),
        }
    }
    let (database, table) = (sql::string(database), sql::string(table));
    let query = format!(
        "SELECT COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE, EXTRA FROM information_schema.COLUMNS \
         WHERE TABLE_SCHEMA = {database} AND TABLE_NAME = {table}"
    );
    let column = |[name, declared, nullable, extra]: [String; 4]| {
        let is_json = definition.contains(&format!("CHECK (json_valid({}))", sql::identifier(&name)));
        let kind = if is_json { ColumnType::Json } else { column_type(&declared, last_second) };
        let takes_null = nullable == "YES" || extra.contains("auto_increment");
        Column { name, kind: if takes_null { ColumnType::Nullable(Box::new(kind)) } else { kind } }
    };
    Ok(connection.rows(&query).await?.into_iter().map(column).collect())
}

pub(crate) fn find_column<'a>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
    let name = name.to_lowercase();
    columns.iter().find(|column| column.name.to_lowercase() == name)
}

/// The zone that a session has, given the connection string's `time_zone`, and its offset now.
pub(crate) async fn zone(
    connection: &mut Connection,
    chosen: Option<&str>,
) -> Result<(TimeZone, Offset), Refusal> {
    connection.run(&format!("SET time_zone = {}", chosen.map_or("DEFAULT".to_owned(), sql::string))).await?;
    let query = "SELECT @@time_zone, TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW()), \
                 UNIX_TIMESTAMP(CONCAT(YEAR(NOW()), '-07-01')) % 86400 <> UNIX_TIMESTAMP(CONCAT(YEAR(NOW()), '-01-01')) % 86400";
    let [name, seconds, has_summer_time] = connection.row(query).await?;
    let offset =
        Offset::from_seconds(number(&seconds)?).map_err(|error| Refusal::Fatal(error.to_string()))?;
    let named = TimeZone::get(&name).ok();
    if named.is_none() && has_summer_time == "1" {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            tracing::warn!(
                "the MySQL server's time zone has summer time but no name, so its present offset is used for \
                 every date; set the exporter's timezone"
            );
        });
    }
    Ok((named.unwrap_or_else(|| TimeZone::fixed(offset)), offset))
}
