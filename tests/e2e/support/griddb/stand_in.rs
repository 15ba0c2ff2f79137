//! The part of the Web API that the exporter uses. `griddb_conformance` holds it to the real one.

use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::cells::{TYPES, convert};
use super::{ADMIN, Call, JSON, error_body};

const MAX_REQUEST_SIZE: usize = 20 << 20;
const MAX_STRING_BYTES: usize = 31 << 10;
const MAX_ARRAY_LENGTH: usize = 4000;

/// A status, an error code and a message.
struct Refusal(u16, u32, String);

fn refuse<T>(status: u16, code: u32, message: &str) -> Result<T, Refusal> {
    Err(Refusal(status, code, message.to_owned()))
}

fn bad_request(message: impl ToString) -> Refusal {
    Refusal(400, 0, message.to_string())
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct Layout {
    container_name: String,
    container_type: Option<String>,
    rowkey: bool,
    columns: Vec<Column>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct Column {
    name: String,
    r#type: String,
    #[serde(rename = "timePrecision", skip_serializing_if = "Option::is_none")]
    precision: Option<String>,
    index: Vec<String>,
}

impl Column {
    fn digits(&self) -> usize {
        match self.precision.as_deref() {
            Some("NANOSECOND") => 9,
            Some("MICROSECOND") => 6,
            _ => 3,
        }
    }
}

pub fn is_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-./=".contains(c))
}

impl Layout {
    fn is_time_series(&self) -> bool {
        self.container_type.as_deref() == Some("TIME_SERIES")
    }

    fn check(&self) -> Result<(), Refusal> {
        let mut names = HashSet::new();
        for column in &self.columns {
            let known = match column.r#type.strip_suffix("_ARRAY") {
                Some(element) => TYPES[..9].contains(&element),
                None => TYPES.contains(&column.r#type.as_str()),
            };
            if !known {
                return refuse(400, 0, "Empty column type");
            }
            if !is_name(&column.name) || column.name.len() > 256 {
                return refuse(400, 1008, "Illegal column name");
            }
            if !names.insert(column.name.to_lowercase()) {
                return refuse(
                    500,
                    145_023,
                    "[145023:JC_ILLEGAL_SCHEMA] Duplicate column name",
                );
            }
        }
        let first = &self.columns[0];
        if self.is_time_series() && !self.rowkey {
            return refuse(
                500,
                145_023,
                "[145023:JC_ILLEGAL_SCHEMA] Key must be required",
            );
        }
        let key_fits = if self.is_time_series() {
            first.r#type == "TIMESTAMP" && first.digits() == 3
        } else {
            !self.rowkey
                || ["STRING", "INTEGER", "LONG", "TIMESTAMP"].contains(&first.r#type.as_str())
        };
        if !key_fits {
            return refuse(
                500,
                145_009,
                "[145009:JC_UNSUPPORTED_KEY_TYPE] Illegal key type",
            );
        }
        if self.is_time_series() && !first.index.is_empty() {
            return refuse(400, 60_081, "Index cannot be made on the row key");
        }
        Ok(())
    }
}

struct Container {
    layout: Layout,
    rows: Vec<Vec<Value>>,
    row_of_key: HashMap<Value, usize>,
}

impl Container {
    fn put(&mut self, rows: &[Vec<Value>]) -> Result<(), Refusal> {
        let mut converted = Vec::new();
        let mut size = 0;
        for row in rows {
            if row.len() != self.layout.columns.len() {
                return refuse(400, 0, "Row data is invalid");
            }
            if self.layout.rowkey && row[0].is_null() {
                return refuse(400, 0, "[145001:JC_EMPTY_PARAMETER] Null is not allowed");
            }
            let cells = row.iter().zip(&self.layout.columns);
            let cells =
                cells.map(|(value, column)| convert(value, &column.r#type, column.digits()));
            let (cells, sizes): (Vec<_>, Vec<_>) =
                cells.collect::<Result<_, _>>().map_err(bad_request)?;
            size += sizes.iter().sum::<usize>();
            if size > MAX_REQUEST_SIZE {
                return refuse(400, 0, "Too many rows data");
            }
            converted.push(cells);
        }
        if converted.iter().flatten().any(holds_nul) {
            return refuse(
                500,
                145_006,
                r"[145006:JC_ILLEGAL_VALUE_FORMAT] Illegal '\0' character found",
            );
        }
        // The database checks as it stores, so the rows before a bad one stay.
        for row in converted {
            let mut cells = row.iter().zip(&self.layout.columns);
            if let Some(at) = cells.position(|(cell, column)| !is_storable(cell, &column.r#type)) {
                let message =
                    format!("[60079:DS_TIM_ROW_DATA_INVALID] Column[{at}] is out of range");
                return refuse(400, 60_079, &message);
            }
            self.store(row);
        }
        Ok(())
    }

    fn store(&mut self, row: Vec<Value>) {
        let end = self.rows.len();
        let at = if self.layout.rowkey {
            *self.row_of_key.entry(row[0].clone()).or_insert(end)
        } else {
            end
        };
        if at == end {
            self.rows.push(row)
        } else {
            self.rows[at] = row
        }
    }

    fn fetch(&self) -> Value {
        let mut rows = self.rows.clone();
        if self.layout.is_time_series() {
            rows.sort_by_cached_key(|row| row[0].to_string());
        }
        json!([{"results": rows}])
    }
}

fn holds_nul(cell: &Value) -> bool {
    match cell {
        Value::Array(cells) => cells.iter().any(holds_nul),
        _ => cell.as_str().is_some_and(|text| text.contains('\0')),
    }
}

fn is_storable(cell: &Value, column_type: &str) -> bool {
    match cell {
        Value::Array(cells) => {
            cells.len() <= MAX_ARRAY_LENGTH
                && cells.iter().all(|cell| is_storable(cell, column_type))
        }
        Value::String(time) if column_type.starts_with("TIMESTAMP") => time.as_str() >= "1970",
        Value::String(text) => column_type == "BLOB" || text.len() <= MAX_STRING_BYTES,
        _ => true,
    }
}

/// The rows of a body, each number as the text it was sent in.
fn parse_rows(body: &str) -> Result<Vec<Vec<Value>>, Refusal> {
    fn elements(array: &RawValue) -> Option<Vec<&RawValue>> {
        serde_json::from_str(array.get()).ok()
    }
    fn cell(raw: &RawValue, nested: bool) -> Result<Value, Refusal> {
        match (raw.get().as_bytes()[0], nested) {
            (b'{', _) | (b'[', true) => refuse(400, 0, "Parse error"),
            (b'[', false) => elements(raw)
                .unwrap()
                .into_iter()
                .map(|raw| cell(raw, true))
                .collect(),
            (b'-' | b'0'..=b'9', _) => Ok(raw.get().into()),
            _ => serde_json::from_str(raw.get()).map_err(bad_request),
        }
    }
    let rows = elements(serde_json::from_str(body).map_err(bad_request)?).unwrap_or_default();
    let rows = rows.into_iter().filter_map(elements);
    rows.map(|row| row.into_iter().map(|raw| cell(raw, false)).collect())
        .collect()
}

fn check_login_form(header: &str) -> Result<(), Refusal> {
    let Some(encoded) = header.strip_prefix("Basic ") else {
        return refuse(401, 0, "Basic authentication not found");
    };
    match BASE64_STANDARD.decode(encoded) {
        Ok(login) if login.contains(&b':') => Ok(()),
        Ok(_) => refuse(401, 0, "Basic authentication is invalid format"),
        Err(_) => refuse(401, 0, "Basic authentication is not encoded by Base64"),
    }
}

#[derive(Default)]
pub struct StandIn {
    /// By lower-case name.
    containers: HashMap<String, Container>,
}

impl StandIn {
    pub fn answer(&mut self, call: &Call) -> (u16, String) {
        match self.route(call) {
            Ok((status, Value::Null)) => (status, String::new()),
            Ok((status, body)) => (status, body.to_string()),
            Err(Refusal(status, code, message)) => (status, error_body(code, &message)),
        }
    }

    fn route(&mut self, call: &Call) -> Result<(u16, Value), Refusal> {
        let path = call.target.split('?').next().unwrap();
        if path.to_lowercase().contains("%2f") {
            return refuse(400, 0, "An encoded slash is not allowed");
        }
        let path = percent_decode_str(path).decode_utf8_lossy();
        let segments = Vec::from_iter(path.split('/'));
        let ["", "griddb", "v2", cluster, "dbs", database, operation @ ..] = segments.as_slice()
        else {
            return refuse(404, 0, "Not Found");
        };
        if call.method != "GET" && !call.content_type.starts_with(JSON) {
            return refuse(415, 0, "Content type not supported");
        }
        let log_in = || {
            check_login_form(&call.authorization)?;
            match (*cluster, *database, call.authorization.as_str()) {
                ("defaultCluster", "public", ADMIN) => Ok(()),
                ("defaultCluster", ..) => refuse(401, 10_005, "TXN_AUTH_FAILED"),
                _ => refuse(400, 0, "Cluster not found in repository"),
            }
        };
        match (call.method.as_str(), operation) {
            ("GET", ["checkConnection"]) => log_in().map(|()| (200, Value::Null)),
            ("POST", ["containers"]) => {
                let layout = parse_layout(&call.body)?;
                log_in()
                    .and_then(|()| self.create(layout))
                    .map(|()| (201, Value::Null))
            }
            ("GET", ["containers", name, "info"]) => log_in()
                .and_then(|()| self.find(name))
                .map(|container| (200, json!(container.layout))),
            // Every row is given, whatever the condition: a caller finds its keys among them.
            ("POST", ["tql"]) => {
                let queries: Value = serde_json::from_str(&call.body).map_err(bad_request)?;
                let name = queries[0]["name"].as_str().unwrap_or_default();
                log_in()
                    .and_then(|()| self.find(name))
                    .map(|container| (200, container.fetch()))
            }
            ("PUT", ["containers", name, "rows"]) => {
                let rows = parse_rows(&call.body)?;
                check_login_form(&call.authorization)?;
                if rows.is_empty() {
                    return refuse(400, 0, "Rows data is empty");
                }
                log_in().and_then(|()| self.find(name))?.put(&rows)?;
                Ok((200, json!({"count": rows.len()})))
            }
            (_, ["checkConnection" | "containers"] | ["containers", _, "info" | "rows"]) => {
                refuse(405, 0, "Request method not supported")
            }
            _ => refuse(404, 0, "Not Found"),
        }
    }

    fn find(&mut self, name: &str) -> Result<&mut Container, Refusal> {
        if !is_name(name) {
            return refuse(400, 145_007, "Illegal character found");
        }
        let container = self.containers.get_mut(&name.to_lowercase());
        container.map_or_else(|| refuse(404, 0, "Container not existed"), Ok)
    }

    fn create(&mut self, mut layout: Layout) -> Result<(), Refusal> {
        match self.find(&layout.container_name) {
            Ok(_) => return refuse(409, 0, "Container already existed"),
            Err(Refusal(404, ..)) => layout.check()?,
            Err(refusal) => return Err(refusal),
        }
        for column in &mut layout.columns {
            let precision = column
                .precision
                .take()
                .unwrap_or_else(|| "MILLISECOND".to_owned());
            column.precision = (column.r#type == "TIMESTAMP").then_some(precision);
        }
        let name = layout.container_name.to_lowercase();
        self.containers.insert(
            name,
            Container {
                layout,
                rows: Vec::new(),
                row_of_key: HashMap::new(),
            },
        );
        Ok(())
    }
}

fn parse_layout(body: &str) -> Result<Layout, Refusal> {
    let layout: Layout = serde_json::from_str(body).map_err(bad_request)?;
    if layout.container_name.is_empty() {
        refuse(400, 0, "Container name is invalid")
    } else if !matches!(
        layout.container_type.as_deref(),
        Some("COLLECTION" | "TIME_SERIES")
    ) {
        refuse(400, 0, "'container_type' is required")
    } else if layout.columns.is_empty() {
        refuse(400, 0, "'columns' is required")
    } else {
        Ok(layout)
    }
}
