//! Rows with a key that another row may have. GridDB would replace that one, and report success.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use serde_json::Value;

use crate::container::{Column, Container};

/// A row as it is sent or as it is read back. Equal rows have equal fingerprints either way.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Fingerprint {
    /// A hash of the container's name and the key.
    pub key: u64,
    /// A hash of that and the other values.
    pub row: u64,
}

impl Fingerprint {
    pub fn of(name: &str, container: &Container, row: &[Value]) -> Self {
        let mut hasher = DefaultHasher::new();
        name.to_ascii_lowercase().hash(&mut hasher);
        let mut key = 0;
        for (index, (value, column)) in row.iter().zip(&container.columns).enumerate() {
            hash_value(value, &column.type_name, &mut hasher);
            if index + 1 == container.key_columns {
                key = hasher.finish();
            }
        }
        Self {
            key,
            row: hasher.finish(),
        }
    }
}

/// The server spells floats in its own way, and times in its own zone.
fn hash_value(value: &Value, type_name: &str, hasher: &mut DefaultHasher) {
    match value {
        Value::Array(items) => {
            items.len().hash(hasher);
            items
                .iter()
                .for_each(|item| hash_value(item, type_name, hasher));
        }
        Value::Number(number) if type_name.starts_with("FLOAT") => {
            number
                .as_f64()
                .map(|number| (number as f32).to_bits())
                .hash(hasher);
        }
        Value::Number(number) if type_name.starts_with("DOUBLE") => {
            number.as_f64().map(f64::to_bits).hash(hasher)
        }
        Value::String(text) if type_name.starts_with("TIMESTAMP") => {
            text.parse::<Timestamp>().map_err(|_| text).hash(hasher);
        }
        other => other.to_string().hash(hasher),
    }
}

/// The condition, in TQL, that finds the row with the key of `row`.
pub(crate) fn condition(container: &Container, row: &[Value]) -> String {
    let key = container
        .columns
        .iter()
        .zip(row)
        .take(container.key_columns);
    let parts = key.map(|(column, value)| {
        format!(
            "\"{}\" = {}",
            column.name.replace('"', "\"\""),
            literal(column, value)
        )
    });
    format!("({})", Vec::from_iter(parts).join(" AND "))
}

fn literal(column: &Column, value: &Value) -> String {
    let Value::String(text) = value else {
        return value.to_string();
    };
    let quoted = format!("'{}'", text.replace('\'', "''"));
    match (column.type_name.as_str(), column.digits()) {
        ("TIMESTAMP", 3) => format!("TIMESTAMP({quoted})"),
        ("TIMESTAMP", 6) => format!("TIMESTAMP_US({quoted})"),
        ("TIMESTAMP", _) => format!("TIMESTAMP_NS({quoted})"),
        _ => quoted,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::container::Kind;

    fn container() -> Container {
        let column = |(name, type_name): (&str, &str)| Column {
            name: name.into(),
            type_name: type_name.into(),
            precision: None,
        };
        let columns = [("host", "STRING"), ("at", "TIMESTAMP"), ("load", "DOUBLE")]
            .map(column)
            .into();
        Container {
            kind: Kind::Collection,
            key_columns: 2,
            columns,
        }
    }

    #[test]
    fn a_row_is_the_same_however_the_server_spells_it() {
        let of = |time: &str, load: Value| {
            Fingerprint::of("c", &container(), &[json!("a"), json!(time), load])
        };
        let sent = of("2024-03-01T13:00:00.000Z", json!(2));
        assert_eq!(sent, of("2024-03-01T22:00:00.000+09:00", json!(2.0)));
        let other = of("2024-03-01T13:00:00.000Z", Value::Null);
        assert!(other.key == sent.key && other.row != sent.row);
        assert_ne!(of("2024-03-01T13:00:00.001Z", json!(2)).key, sent.key);
    }

    #[test]
    fn a_key_stays_text_in_its_condition() {
        let row = [json!("it's"), json!("2024-03-01T13:00:00.000Z"), json!(1)];
        let expected = r#"("host" = 'it''s' AND "at" = TIMESTAMP('2024-03-01T13:00:00.000Z'))"#;
        assert_eq!(condition(&container(), &row), expected);
    }
}
