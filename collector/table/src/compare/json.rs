//! A hash of JSON that survives a stay in a database.
//!
//! Servers reorder keys, respell numbers, nest keys that hold dots, drop nulls, and give the items
//! of an array one type. So the hash is of the leaves alone, each as its path and its text.

use std::fmt::Write;

use serde_json::Value;
use twox_hash::XxHash64;

/// Below this, a server may keep a whole double as an integer.
const LARGEST_INTEGER: f64 = (1_u64 << 63) as f64;

/// A sum, so that the order of keys does not matter.
pub(super) fn hash(text: &[u8]) -> u64 {
    let mut sum = 0_u64;
    for_each_leaf(text, &mut |leaf| sum = sum.wrapping_add(leaf));
    sum
}

/// Visits the hash of each leaf. Text that is no JSON is one leaf.
pub(super) fn for_each_leaf(text: &[u8], visit: &mut impl FnMut(u64)) {
    match serde_json::from_slice(text) {
        Ok(value) => visit_leaves(&value, &mut String::new(), visit),
        Err(_) => visit(XxHash64::oneshot(0, text)),
    }
}

fn visit_leaves(value: &Value, path: &mut String, visit: &mut impl FnMut(u64)) {
    let start = path.len();
    // Writing to a string cannot fail.
    match value {
        Value::Null => {}
        Value::Object(entries) => {
            for (key, value) in entries {
                let _ = write!(path, ".{key}");
                visit_leaves(value, path, visit);
                path.truncate(start);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                let _ = write!(path, "[{index}]");
                visit_leaves(item, path, visit);
                path.truncate(start);
            }
        }
        // The Go exporter writes no bytes as null, and its largest whole doubles become text.
        Value::String(text) if text.is_empty() => {}
        Value::String(text) if is_long_integer(text) => {
            visit(hash_leaf(
                path,
                &spell_double(text.parse().unwrap_or_default()),
            ));
        }
        Value::String(text) => visit(hash_leaf(path, text)),
        Value::Bool(flag) => visit(hash_leaf(path, &flag.to_string())),
        Value::Number(number) => visit(hash_leaf(path, &spell_number(number))),
    }
}

fn hash_leaf(path: &str, text: &str) -> u64 {
    XxHash64::oneshot(XxHash64::oneshot(0, path.as_bytes()), text.as_bytes())
}

/// Whether `text` is a whole number that is too large for 64 bits, and could be a double's.
fn is_long_integer(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let fits = text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok();
    (19..=21).contains(&digits.len())
        && digits.bytes().all(|digit| digit.is_ascii_digit())
        && digits.ends_with("00")
        && !fits
}

fn spell_number(number: &serde_json::Number) -> String {
    match number.as_f64() {
        Some(double) if number.is_f64() => spell_double(double),
        _ => number.to_string(),
    }
}

fn spell_double(double: f64) -> String {
    if double.fract() == 0.0 && double.abs() < LARGEST_INTEGER {
        (double as i128).to_string()
    } else {
        // Parsers differ in the last bit, so only 15 digits count.
        format!("{double:.14e}")
    }
}

#[cfg(test)]
mod tests {
    use super::hash;

    #[test]
    fn only_the_leaves_count() {
        let stored = hash(br#"{"a":{"b":1,"c":[2,"x"]},"d":0.1,"z":0}"#);
        let same = br#"{"z":-0.0, "d":1e-1, "a.c":["2","x"], "a.b":1.0, "e":null}"#;
        assert_eq!(hash(same), stored);
        for other in [
            r#"{"a":{"b":1,"c":["x",2]},"d":0.1,"z":0}"#,
            r#"{"a":{"b":1,"c":[2,"x"]},"d":0.11,"z":0}"#,
            r#"{"a":{"b":1,"c":[2,"x"]},"z":0.1,"d":0}"#,
            r#"{"a":{"b":1,"c":[2,"x"]},"d":0.1}"#,
        ] {
            assert_ne!(hash(other.as_bytes()), stored, "{other}");
        }
    }
}
