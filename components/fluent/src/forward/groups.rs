//! Fluent Bit's groups: entries between two markers, of which the first holds their resource and
//! scope.

use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::{
    AnyValue, InstrumentationScope, KeyValue, LogRecord, Resource, ResourceLogs, ScopeLogs,
};

use super::BadMessage;
use super::msgpack::{Head, Reader};
use super::values::Values;

/// A marker has one of these for its seconds.
const START_SECONDS: i32 = -1;
const END_SECONDS: i32 = -2;
/// Keys of a start marker's metadata that mean something only inside Fluent Bit.
const BOOKKEEPING: [&str; 3] = ["schema", "resource_id", "scope_id"];
/// Begins the key of a resource attribute that keeps what OTLP has no field for.
const LEFTOVER_PREFIX: &str = "fluent.group.";

/// What the records from one marker to the next have in common. The default is no group.
#[derive(Debug, Default)]
pub struct Group {
    resource: Option<Resource>,
    resource_schema_url: String,
    scope: Option<InstrumentationScope>,
    scope_schema_url: String,
}

impl Group {
    /// Reads a marker's time and record, if they are next. Returns the group that the entries after
    /// it are in.
    ///
    /// An event that only has such a time is not a marker, and is left unread.
    pub fn read_marker(values: &mut Values<'_>) -> Result<Option<Self>, BadMessage> {
        let mut ahead = values.reader;
        let has_metadata = ahead.peek()? == Head::Array(2);
        if has_metadata {
            ahead.head()?;
        }
        let Some(seconds @ (START_SECONDS | END_SECONDS)) = marker_seconds(&mut ahead) else {
            return Ok(None);
        };
        let start = std::mem::replace(&mut values.reader, ahead);
        let metadata = if has_metadata {
            values.value(0)?
        } else {
            AnyValue::default()
        };
        let group = match values.value(0)?.value {
            Some(Value::KvlistValue(record)) if seconds == END_SECONDS => {
                record.values.is_empty().then(Self::default)
            }
            Some(Value::KvlistValue(record))
                if has_metadata || record.values.iter().all(is_group_field) =>
            {
                Some(Self::new(metadata, record.values))
            }
            _ => None,
        };
        if group.is_none() {
            values.reader = start;
        }
        Ok(group)
    }

    fn new(metadata: AnyValue, mut fields: Vec<KeyValue>) -> Self {
        let mut resource_fields = take(&mut fields, "resource", as_map);
        let mut scope_fields = take(&mut fields, "scope", as_map);
        let mut resource = Resource {
            attributes: take(&mut resource_fields, "attributes", as_map),
            dropped_attributes_count: take(
                &mut resource_fields,
                "dropped_attributes_count",
                as_count,
            ),
            ..Resource::default()
        };
        let scope = InstrumentationScope {
            name: take(&mut scope_fields, "name", as_text),
            version: take(&mut scope_fields, "version", as_text),
            attributes: take(&mut scope_fields, "attributes", as_map),
            dropped_attributes_count: take(&mut scope_fields, "dropped_attributes_count", as_count),
        };
        let resource_schema_url = take(&mut resource_fields, "schema_url", as_text);
        let scope_schema_url = take(&mut scope_fields, "schema_url", as_text);

        let mut metadata = metadata
            .value
            .and_then(|mut value| as_map(&mut value))
            .unwrap_or_default();
        metadata.retain(|field| !BOOKKEEPING.contains(&field.key.as_str()));
        for (place, leftovers) in [
            ("", fields),
            ("resource.", resource_fields),
            ("scope.", scope_fields),
            ("metadata.", metadata),
        ] {
            for mut field in leftovers {
                field.key = format!("{LEFTOVER_PREFIX}{place}{}", field.key);
                resource.attributes.push(field);
            }
        }
        Self {
            resource: Some(resource),
            resource_schema_url,
            scope: Some(scope),
            scope_schema_url,
        }
    }

    pub fn holding(self, log_records: Vec<LogRecord>) -> ResourceLogs {
        let scope = ScopeLogs {
            scope: self.scope,
            log_records,
            schema_url: self.scope_schema_url,
        };
        ResourceLogs {
            resource: self.resource,
            scope_logs: vec![scope],
            schema_url: self.resource_schema_url,
        }
    }
}

/// A time's seconds as the signed 32-bit number that Fluent Bit takes them for.
fn marker_seconds(reader: &mut Reader<'_>) -> Option<i32> {
    match reader.head().ok()? {
        Head::Int(seconds) => i32::try_from(seconds)
            .or(u32::try_from(seconds).map(u32::cast_signed))
            .ok(),
        Head::Huge(seconds) => i32::try_from(seconds.cast_signed()).ok(),
        Head::Ext(9) => Some(i32::from_be_bytes(
            *reader.take(9).ok()?.strip_prefix(&[0])?.first_chunk()?,
        )),
        _ => None,
    }
}

fn is_group_field(field: &KeyValue) -> bool {
    matches!(field.key.as_str(), "resource" | "scope")
}

/// Removes the field `key` and returns its value, if `convert` accepts it. Otherwise the field
/// stays.
fn take<T: Default>(
    fields: &mut Vec<KeyValue>,
    key: &str,
    convert: fn(&mut Value) -> Option<T>,
) -> T {
    let Some(index) = fields.iter().position(|field| field.key == key) else {
        return T::default();
    };
    let converted = fields[index]
        .value
        .as_mut()
        .and_then(|value| convert(value.value.as_mut()?));
    if converted.is_some() {
        fields.remove(index);
    }
    converted.unwrap_or_default()
}

fn as_map(value: &mut Value) -> Option<Vec<KeyValue>> {
    if let Value::KvlistValue(map) = value {
        Some(std::mem::take(&mut map.values))
    } else {
        None
    }
}

fn as_text(value: &mut Value) -> Option<String> {
    if let Value::StringValue(text) = value {
        Some(std::mem::take(text))
    } else {
        None
    }
}

fn as_count(value: &mut Value) -> Option<u32> {
    if let Value::IntValue(count) = value {
        u32::try_from(*count).ok()
    } else {
        None
    }
}
