//! What ClickHouse's `JSON` type would change in a value.

use freshet_model::text::json_array;
use freshet_model::view::{Any, Values};
use freshet_table::{Value, render};

/// Without these, the server turns text that looks like a date into one, and drops its offset.
pub(crate) const SETTINGS: [(&str, &str); 2] = [
    ("input_format_try_infer_dates", "0"),
    ("input_format_try_infer_datetimes", "0"),
];

/// Appends what is sent for a column of `JSON`, or of an array of it, as one text.
pub(crate) fn text(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Attributes(attributes) => render::exact_json(attributes, out),
        Value::List(list) => json_array(list, out, text),
        other => render::text(other, out),
    }
}

/// Whether it holds an array whose elements change when the server gives them one type: flags among
/// numbers, or integers among doubles that no double holds.
pub(crate) fn has_mixed_array(value: Value<'_>) -> bool {
    match value {
        Value::Attributes(mut attributes) | Value::Any(Any::Map(mut attributes)) => {
            attributes.any(|(_, value)| has_mixed_array(Value::of(value)))
        }
        Value::List(mut list) => list.any(has_mixed_array),
        Value::Any(Any::Array(mut items)) => {
            is_mixed(items) || items.any(|item| has_mixed_array(Value::of(item)))
        }
        _ => false,
    }
}

fn is_mixed(items: Values<'_>) -> bool {
    let mut has_flag = false;
    let mut has_integer = false;
    let mut has_long_integer = false;
    let mut has_double = false;
    for item in items {
        match item {
            Any::Empty => {}
            Any::Bool(_) => has_flag = true,
            Any::Double(number) if number.is_finite() => has_double = true,
            Any::Int(number) => {
                has_integer = true;
                has_long_integer |= number as f64 as i128 != i128::from(number);
            }
            // Beside anything else, each element keeps its own type.
            _ => return false,
        }
    }
    (has_flag && (has_integer || has_double)) || (has_long_integer && has_double)
}
