//! How the Web API turns a JSON value into a cell, traps included.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use jiff::{SignedDuration, Span, Timestamp};
use serde_json::{Value, json};

/// Every type but the arrays.
pub const TYPES: [&str; 11] = [
    "BOOL",
    "STRING",
    "BYTE",
    "SHORT",
    "INTEGER",
    "LONG",
    "FLOAT",
    "DOUBLE",
    "TIMESTAMP",
    "GEOMETRY",
    "BLOB",
];

/// The cell as a fetch returns it, and what it counts towards the limit of a request. Numbers have
/// become their text by now. `digits` is the precision of a timestamp.
pub fn convert(value: &Value, column_type: &str, digits: usize) -> Result<(Value, usize), String> {
    if value.is_null() {
        return Ok((Value::Null, 0));
    }
    let refusal = |name| format!("The specified data cannot be converted to {name} type.");
    let Some(element_type) = column_type.strip_suffix("_ARRAY") else {
        return scalar(value, column_type, digits).ok_or_else(|| refusal(column_type));
    };
    let elements = value.as_array().ok_or_else(|| refusal(column_type))?.iter();
    let elements: Option<Vec<_>> = elements
        .map(|element| scalar(element, element_type, 3))
        .collect();
    let (cells, sizes): (Vec<_>, Vec<_>) = elements
        .ok_or_else(|| refusal(element_type))?
        .into_iter()
        .unzip();
    Ok((cells.into(), sizes.iter().sum()))
}

fn scalar(value: &Value, column_type: &str, digits: usize) -> Option<(Value, usize)> {
    if column_type == "BOOL" && value.is_boolean() {
        return Some((value.clone(), 1));
    }
    let text = value.as_str()?;
    Some(match column_type {
        "BOOL" => (text.eq_ignore_ascii_case("true").into(), 1),
        "STRING" => (text.into(), text.len()),
        "BYTE" => (text.parse::<i8>().ok()?.into(), 8),
        "SHORT" => (text.parse::<i16>().ok()?.into(), 2),
        "INTEGER" => (text.parse::<i32>().ok()?.into(), 4),
        "LONG" => (text.parse::<i64>().ok()?.into(), 8),
        "FLOAT" => (float(text)?, 4),
        "DOUBLE" => (double(text)?, 8),
        "TIMESTAMP" => (timestamp(text, digits)?.into(), 8),
        "GEOMETRY" => (text.ends_with(')').then_some(text)?.into(), text.len()),
        _ => (blob(text).into(), text.len()),
    })
}

fn number(text: &str) -> Option<f64> {
    text.trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() || text == "NaN")
}

fn fetched(number: f64) -> Value {
    if number.is_nan() {
        json!("NaN")
    } else {
        json!(number)
    }
}

fn float(text: &str) -> Option<Value> {
    let wide = number(text)?;
    let narrow = text.trim().parse::<f32>().ok()?;
    let fits = !narrow.is_infinite() && (narrow != 0.0 || wide == 0.0);
    fits.then(|| fetched(narrow.to_string().parse().unwrap()))
}

fn double(text: &str) -> Option<Value> {
    let spells_zero = text.chars().all(|character| "-0.eE".contains(character));
    number(text)
        .filter(|&number| number != 0.0 || spells_zero)
        .map(fetched)
}

/// Whatever is not base64 is passed over, so plain text becomes other bytes.
fn blob(text: &str) -> String {
    let mut digits = text.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c),
        "",
    );
    let size = digits.len() * 3 / 4;
    digits.push_str(&"AAA"[..digits.len().wrapping_neg() % 4]);
    BASE64_STANDARD.encode(&BASE64_STANDARD.decode(digits).unwrap()[..size])
}

fn timestamp(text: &str, digits: usize) -> Option<String> {
    let time = if digits == 3 {
        lenient_time(text)
    } else {
        strict_time(text)
    }?;
    Some(format!("{time:.digits$}Z"))
}

/// Each field is a count that may overflow into the next, the milliseconds too.
fn lenient_time(text: &str) -> Option<DateTime> {
    let mut rest = text;
    let mut fields = Vec::<i64>::new();
    for separator in "--T::.Z".chars() {
        let (field, after) = rest.split_once(separator)?;
        fields.push(field.parse().ok()?);
        rest = after;
    }
    let [year, month, day, hours, minutes, seconds, millis] = fields.try_into().ok()?;
    let first = Date::new(year.try_into().ok()?, 1, 1).ok()?;
    let first = first
        .checked_add(Span::new().try_months(month - 1).ok()?)
        .ok()?;
    let seconds = (((day - 1) * 24 + hours) * 60 + minutes) * 60 + seconds;
    DateTime::from(first)
        .checked_add(SignedDuration::from_millis(seconds * 1000 + millis))
        .ok()
}

fn strict_time(text: &str) -> Option<DateTime> {
    let fraction = text.split_once('.').map_or("", |(_, rest)| rest);
    let digits = fraction.bytes().take_while(u8::is_ascii_digit).count();
    if digits % 3 != 0 || !text.contains('T') {
        return None;
    }
    // The last hours of 9999 are beyond the range of `Timestamp`.
    let in_utc = text.strip_suffix('Z').and_then(|civil| civil.parse().ok());
    in_utc.or_else(|| Some(Offset::UTC.to_datetime(text.parse::<Timestamp>().ok()?)))
}
