//! Where each message keeps the text of its malformed fields.

use std::collections::BTreeSet;

use crate::schema::*;

/// Begins the key of an attribute that holds a malformed field's text. The field's name follows.
const KEY_PREFIX: &str = "freshet.malformed.";
/// OTLP's flag for a data point whose value must not be used.
const NO_RECORDED_VALUE: u32 = 1;
/// A point's attributes name its series, and these fields are no reason to move it to another.
const SECONDARY_POINT_FIELDS: [&str; 3] = ["startTimeUnixNano", "flags", "exemplars"];

/// The text that stood in a malformed field.
pub(crate) struct Original {
    pub field: &'static str,
    pub text: String,
}

impl Original {
    /// What keeping one takes from the allowance, besides a text that is about as long as its
    /// input.
    pub const MEMORY: usize = size_of::<Self>() + size_of::<KeyValue>() + 2 * KEY_PREFIX.len();
}

pub(crate) trait Message: Sized {
    /// Whether it is a record, or has records within it.
    const HOLDS_RECORDS: bool = false;

    /// Removes from `originals` those that this message can hold.
    fn take_originals(&mut self, _originals: &mut Vec<Original>) {}

    /// The message that stands for a bare text, if it has such a form.
    fn from_text(_text: &str) -> Option<Self> {
        None
    }

    /// The message that stands for a member of a JSON object, if it has such a form.
    fn from_member(_key: &str, _text: &str) -> Option<Self> {
        None
    }
}

fn string_value(text: String) -> AnyValue {
    AnyValue {
        value: Some(any_value::Value::StringValue(text)),
    }
}

fn attribute(key: String, text: String) -> KeyValue {
    KeyValue {
        key,
        value: Some(string_value(text)),
        ..KeyValue::default()
    }
}

/// Keys must be unique, so a field that is malformed several times keeps its first text.
fn add_attributes(attributes: &mut Vec<KeyValue>, originals: impl IntoIterator<Item = Original>) {
    let mut fields = BTreeSet::new();
    for Original { field, text } in originals {
        if fields.insert(field) {
            attributes.push(attribute(format!("{KEY_PREFIX}{field}"), text));
        }
    }
}

fn add_to_point(attributes: &mut Vec<KeyValue>, flags: &mut u32, originals: &mut Vec<Original>) {
    originals.retain(|original| !SECONDARY_POINT_FIELDS.contains(&original.field));
    // The default that stands in for a malformed count or value must not pass for a measurement.
    if originals
        .iter()
        .any(|original| !matches!(original.field, "timeUnixNano" | "attributes"))
    {
        *flags |= NO_RECORDED_VALUE;
    }
    add_attributes(attributes, originals.drain(..));
}

impl Message for AnyValue {
    fn take_originals(&mut self, originals: &mut Vec<Original>) {
        // What is not kept here is dropped: under another key it would escape the rules that redact
        // this one.
        let last = originals.drain(..).next_back();
        if self.value.is_none()
            && let Some(original) = last
        {
            *self = string_value(original.text);
        }
    }

    fn from_text(text: &str) -> Option<Self> {
        Some(string_value(text.to_owned()))
    }
}

impl Message for KeyValue {
    fn from_member(key: &str, text: &str) -> Option<Self> {
        Some(attribute(key.to_owned(), text.to_owned()))
    }
}

macro_rules! in_attributes {
    ($($message:ty: $attributes:ident, holds_records = $holds_records:literal;)*) => {$(
        impl Message for $message {
            const HOLDS_RECORDS: bool = $holds_records;

            fn take_originals(&mut self, originals: &mut Vec<Original>) {
                add_attributes(&mut self.$attributes, originals.drain(..));
            }
        }
    )*};
}

in_attributes! {
    Resource: attributes, holds_records = false;
    InstrumentationScope: attributes, holds_records = false;
    LogRecord: attributes, holds_records = true;
    Span: attributes, holds_records = true;
    span::Event: attributes, holds_records = false;
    span::Link: attributes, holds_records = false;
    Metric: metadata, holds_records = true;
    Exemplar: filtered_attributes, holds_records = false;
}

macro_rules! points {
    ($($point:ty),*) => {$(
        impl Message for $point {
            const HOLDS_RECORDS: bool = true;

            fn take_originals(&mut self, originals: &mut Vec<Original>) {
                add_to_point(&mut self.attributes, &mut self.flags, originals);
            }
        }
    )*};
}

points!(
    NumberDataPoint,
    HistogramDataPoint,
    ExponentialHistogramDataPoint,
    SummaryDataPoint
);

macro_rules! groups_of_records {
    ($($group:ty),*) => {$(
        impl Message for $group {
            const HOLDS_RECORDS: bool = true;
        }
    )*};
}

groups_of_records!(
    ResourceLogs,
    ScopeLogs,
    ResourceSpans,
    ScopeSpans,
    ResourceMetrics,
    ScopeMetrics
);
groups_of_records!(Gauge, Sum, Histogram, ExponentialHistogram, Summary);

impl Message for ArrayValue {}
impl Message for KeyValueList {}
impl Message for EntityRef {}
impl Message for Status {}
impl Message for Buckets {}
impl Message for ValueAtQuantile {}
