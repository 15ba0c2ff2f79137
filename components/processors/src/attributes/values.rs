//! Attributes' values: read from the config, looked up, converted and hashed.

use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::{AnyValue, ArrayValue, KeyValue, KeyValueList};
pub(super) use freshet_model::text::of as text;
use freshet_model::text::{hex, written};
use serde::Deserialize;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use crate::telemetry::attribute;

pub(super) fn from_config(value: Json) -> AnyValue {
    let value = match value {
        Json::Null => None,
        Json::Bool(flag) => Some(Value::BoolValue(flag)),
        Json::Number(number) => {
            number.as_i64().map(Value::IntValue).or(number.as_f64().map(Value::DoubleValue))
        }
        Json::String(text) => Some(Value::StringValue(text)),
        Json::Array(items) => {
            Some(Value::ArrayValue(ArrayValue { values: items.into_iter().map(from_config).collect() }))
        }
        Json::Object(entries) => {
            let values = entries.into_iter().map(|(key, value)| attribute(key, from_config(value))).collect();
            Some(Value::KvlistValue(KeyValueList { values }))
        }
    };
    AnyValue { value }
}

pub(super) fn find<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a KeyValue> {
    attributes.iter().find(|attribute| attribute.key == key)
}

pub(super) fn value_of(attribute: &KeyValue) -> Option<&Value> {
    attribute.value.as_ref()?.value.as_ref()
}

/// The bytes that are hashed are the Go collector's, so that hashes from both can be joined.
pub(super) fn hash(attribute: &mut KeyValue) {
    let digest = match value_of(attribute) {
        Some(Value::StringValue(text)) => Some(Sha256::digest(text)),
        Some(Value::BoolValue(flag)) => Some(Sha256::digest([u8::from(*flag)])),
        Some(Value::IntValue(number)) => Some(Sha256::digest(number.to_le_bytes())),
        Some(Value::DoubleValue(number)) => Some(Sha256::digest(number.to_le_bytes())),
        _ => None,
    };
    let hex = digest.map(|digest| written(|out| hex(&digest, out))).unwrap_or_default();
    attribute.value = Some(AnyValue { value: Some(Value::StringValue(hex)) });
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Type {
    String,
    Int,
    Double,
}

/// A value that cannot be converted stays as it is.
pub(super) fn convert(attribute: &mut KeyValue, to: Type) {
    let converted = match (to, value_of(attribute)) {
        (Type::String, Some(Value::StringValue(_))) => None,
        (Type::String, _) => Some(Value::StringValue(text(attribute.value.as_ref()).into_owned())),
        (Type::Int, Some(Value::DoubleValue(number))) => Some(Value::IntValue(*number as i64)),
        (Type::Int, Some(Value::BoolValue(flag))) => Some(Value::IntValue((*flag).into())),
        (Type::Int, Some(Value::StringValue(text))) => text.parse().ok().map(Value::IntValue),
        (Type::Double, Some(Value::IntValue(number))) => Some(Value::DoubleValue(*number as f64)),
        (Type::Double, Some(Value::BoolValue(flag))) => Some(Value::DoubleValue((*flag).into())),
        (Type::Double, Some(Value::StringValue(text))) => {
            let in_range = |number: &f64| number.is_finite() || !text.contains(|c: char| c.is_ascii_digit());
            text.parse().ok().filter(in_range).map(Value::DoubleValue)
        }
        _ => None,
    };
    if converted.is_some() {
        attribute.value = Some(AnyValue { value: converted });
    }
}
