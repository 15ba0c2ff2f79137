//! How each kind of OTLP field is read as a value, and written from one.

use std::borrow::Cow;

use freshet_model::otlp::exponential_histogram_data_point::Buckets;
use freshet_model::otlp::summary_data_point::ValueAtQuantile;
use freshet_model::otlp::{AnyValue, Exemplar, KeyValue, Status, number_data_point, span};
use freshet_model::text::SPAN_KINDS;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::error::{Ran, RunError};
use crate::value::{Exact, Messages, Value, entry};

/// A map or a value, which keys can reach into and change in place.
pub(crate) enum Root<'a> {
    Map(&'a mut Vec<KeyValue>),
    Any(&'a mut AnyValue),
}

/// One way to see a field of type `T`.
pub(super) trait Form<T> {
    fn get(field: &T) -> Value<'_>;
    fn set(field: &mut T, value: Value<'_>) -> Ran;
    fn root(_: &mut T) -> Option<Root<'_>> {
        None
    }
}

macro_rules! forms {
    ($($(#[$doc:meta])* $form:ty, $stored:ty: |$field:ident| $get:expr, |$value:ident| $set:expr $(, root $root:expr)?;)*) => {$(
        $(#[$doc])*
        impl Form<$stored> for $form {
            #[inline]
            fn get($field: &$stored) -> Value<'_> {
                $get
            }

            fn set($field: &mut $stored, $value: Value<'_>) -> Ran {
                $set;
                Ok(())
            }

            $(fn root($field: &mut $stored) -> Option<Root<'_>> {
                Some($root)
            })?
        }
    )*};
}

pub(super) struct Plain;
pub(super) struct AsTime;
pub(super) struct AsText;
pub(super) struct AsMap;
pub(super) struct TraceId;
pub(super) struct SpanId;
pub(super) struct Hex<const BYTES: usize>;
pub(super) struct Deprecated;
pub(super) struct Code;
pub(super) struct Message;
pub(super) struct AsInt;
pub(super) struct AsDouble;
pub(super) struct Offset;
pub(super) struct Counts;

forms! {
    Plain, String: |text| text.as_str().into(), |value| *text = Cow::<str>::from_value(value)?.into_owned();
    Plain, bool: |flag| (*flag).into(), |value| *flag = bool::from_value(value)?;
    Plain, i32: |number| i64::from(*number).into(), |value| *number = fitted(i64::from_value(value)?.into())?;
    Plain, u32: |number| i64::from(*number).into(), |value| *number = fitted(i64::from_value(value)?.into())?;
    Plain, u64: |number| unsigned(*number), |value| *number = from_unsigned(value)?;
    Plain, f64: |number| (*number).into(), |value| *number = float(value)?;
    Plain, Option<f64>: |number| number.unwrap_or_default().into(), |value| *number = Some(float(value)?);
    Plain, Option<AnyValue>: |any| Value::of(any.as_ref()), |value| *any = Some(value.into_any()?),
        root Root::Any(any.get_or_insert_default());
    Plain, Vec<KeyValue>: |map| Value::Map(map.into()), |value| *map = or_empty::<KeyValue>(value)?, root Root::Map(map);
    Plain, Vec<u64>: |counts| numbers(counts), |value| *counts = from_numbers(value)?;
    Plain, Vec<f64>: |bounds| numbers(bounds), |value| *bounds = from_numbers(value)?;
    AsTime, u64: |nanos| time(*nanos), |value| *nanos = fitted(Box::<jiff::ZonedDateTime>::from_value(value)?.timestamp().as_nanosecond())?;
    AsText, Option<AnyValue>: |any| freshet_model::text::of(any.as_ref()).into(),
        |value| *any = Some(Value::Str(Exact::from_value(value)?).into_any()?);
    AsText, i32: |kind| (*SPAN_KINDS.get(*kind as usize).unwrap_or(&"")).into(), |value| {
        let name = Cow::<str>::from_value(value)?;
        *kind = SPAN_KINDS.iter().position(|known| *known == name).ok_or_else(unknown_kind)? as i32;
    };
    Deprecated, i32: |kind| span::SpanKind::try_from(*kind).map_or("", |kind| kind.as_str_name()).into(),
        |value| *kind = span::SpanKind::from_str_name(&Cow::<str>::from_value(value)?).ok_or_else(unknown_kind)?.into();
    TraceId, Vec<u8>: |id| Value::TraceId(padded(id)), |value| match value {
        Value::TraceId(new) => *id = stored_id(&new),
        other => return Err(other.is_not("a trace id")),
    };
    SpanId, Vec<u8>: |id| Value::SpanId(padded(id)), |value| match value {
        Value::SpanId(new) => *id = stored_id(&new),
        other => return Err(other.is_not("a span id")),
    };
    AsMap, String: |state| Value::Map(trace_state(state).into()), |value| *state = trace_state_text(state, &or_empty(value)?)?;
    Code, Option<Status>: |status| i64::from(status.as_ref().map_or(0, |status| status.code)).into(),
        |value| Plain::set(&mut status.get_or_insert_default().code, value)?;
    Message, Option<Status>: |status| status.as_ref().map_or("", |status| &status.message).into(),
        |value| Plain::set(&mut status.get_or_insert_default().message, value)?;
    AsInt, Option<number_data_point::Value>:
        |number| Value::Int(if let Some(number_data_point::Value::AsInt(number)) = number { *number } else { 0 }),
        |value| *number = Some(number_data_point::Value::AsInt(i64::from_value(value)?));
    AsDouble, Option<number_data_point::Value>:
        |number| Value::Float(if let Some(number_data_point::Value::AsDouble(number)) = number { *number } else { 0.0 }),
        |value| *number = Some(number_data_point::Value::AsDouble(float(value)?));
    Offset, Option<Buckets>: |buckets| i64::from(buckets.as_ref().map_or(0, |buckets| buckets.offset)).into(),
        |value| Plain::set(&mut buckets.get_or_insert_default().offset, value)?;
    Counts, Option<Buckets>: |buckets| numbers(buckets.as_ref().map_or(&[], |buckets| &buckets.bucket_counts)),
        |value| buckets.get_or_insert_default().bucket_counts = from_numbers(value)?;
    AsMap, Option<Status>: |status| two_entries(("code", Code::get(status)), ("message", Message::get(status))), |value| {
        Code::set(status, value.borrowed().index(&"code".into())?)?;
        Message::set(status, value.index(&"message".into())?)?;
    };
    AsMap, Option<Buckets>: |buckets| two_entries(("offset", Offset::get(buckets)), ("bucket_counts", Counts::get(buckets))), |value| {
        Offset::set(buckets, value.borrowed().index(&"offset".into())?)?;
        Counts::set(buckets, value.index(&"bucket_counts".into())?)?;
    };
}

macro_rules! message_lists {
    ($($variant:ident: $message:ty,)*) => {$(
        forms! {
            Plain, Vec<$message>: |items| Value::Messages(Messages::$variant(items.into())), |value| match value {
                Value::Messages(Messages::$variant(new)) => *items = new.into_owned(),
                Value::Nil => items.clear(),
                other => return Err(other.is_not("nil, or a list of the same messages")),
            };
        }
    )*};
}

message_lists! { Events: span::Event, Links: span::Link, Exemplars: Exemplar, Quantiles: ValueAtQuantile, }

impl<const BYTES: usize> Form<Vec<u8>> for Hex<BYTES> {
    fn get(id: &Vec<u8>) -> Value<'_> {
        hex::encode(padded::<BYTES>(id)).into()
    }

    fn set(id: &mut Vec<u8>, value: Value<'_>) -> Ran {
        let mut bytes = [0; BYTES];
        hex::decode_to_slice(&*Cow::<str>::from_value(value)?, &mut bytes)
            .map_err(|_| RunError::new(format_args!("an id needs {} hex digits", 2 * BYTES)))?;
        *id = stored_id(&bytes);
        Ok(())
    }
}

fn fitted<T: TryFrom<i128>>(number: i128) -> Ran<T> {
    T::try_from(number).map_err(|_| RunError::new("the value is outside the range of this field"))
}

/// A number that no int can hold is its digits, as in `ParseJSON`.
fn unsigned(number: u64) -> Value<'static> {
    i64::try_from(number).map_or_else(|_| number.to_string().into(), Value::Int)
}

fn from_unsigned(value: Value<'_>) -> Ran<u64> {
    if let Value::Str(digits) = &value
        && let Ok(number) = digits.parse::<u64>()
        && i64::try_from(number).is_err()
    {
        return Ok(number);
    }
    fitted(i64::from_value(value)?.into())
}

/// JSON writes the float 2.0 as `2`, so an int will do if a float holds it exactly.
fn float(value: Value<'_>) -> Ran<f64> {
    match value {
        Value::Int(number) if number as f64 as i128 == i128::from(number) => Ok(number as f64),
        other => f64::from_value(other),
    }
}

fn padded<const BYTES: usize>(id: &[u8]) -> [u8; BYTES] {
    id.try_into().unwrap_or([0; BYTES])
}

fn stored_id(id: &[u8]) -> Vec<u8> {
    if id.iter().all(|byte| *byte == 0) {
        Vec::new()
    } else {
        id.to_vec()
    }
}

fn unknown_kind() -> RunError {
    RunError::new("not the name of a span kind")
}

pub(crate) fn time(nanos: u64) -> Value<'static> {
    // 64 bits of nanoseconds are well inside the type's range.
    let instant = Timestamp::from_nanosecond(nanos.into()).unwrap_or_default();
    Value::Time(instant.to_zoned_datetime(TimeZone::UTC).into())
}

fn or_empty<'a, T: Clone + 'a>(value: Value<'a>) -> Ran<Vec<T>>
where
    Cow<'a, [T]>: Exact<'a>,
{
    if let Value::Nil = value {
        Ok(Vec::new())
    } else {
        Cow::from_value(value).map(Cow::into_owned)
    }
}

fn numbers<T>(numbers: &[T]) -> Value<'static>
where
    Plain: Form<T>,
{
    Value::List(
        numbers
            .iter()
            .filter_map(|number| Plain::get(number).into_any().ok())
            .collect(),
    )
}

fn from_numbers<T: Default>(value: Value<'_>) -> Ran<Vec<T>>
where
    Plain: Form<T>,
{
    let number = |item: &AnyValue| {
        let mut number = T::default();
        Plain::set(&mut number, Value::of(Some(item))).map(|()| number)
    };
    or_empty::<AnyValue>(value)?.iter().map(number).collect()
}

fn map_of<'a>(entries: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> Vec<KeyValue> {
    let pair = |(key, value): (&str, Value<'_>)| KeyValue {
        key: key.to_owned(),
        value: value.into_any().ok(),
        ..KeyValue::default()
    };
    entries.into_iter().map(pair).collect()
}

fn two_entries(first: (&str, Value<'_>), second: (&str, Value<'_>)) -> Value<'static> {
    Value::Map(map_of([first, second]).into())
}

fn trace_state(text: &str) -> Vec<KeyValue> {
    map_of(
        text.split(',')
            .filter_map(|member| member.trim().split_once('='))
            .map(|(key, value)| (key, value.into())),
    )
}

/// W3C's rule is that a member that was written moves to the front.
fn trace_state_text(before: &str, members: &[KeyValue]) -> Ran<String> {
    let mut before = trace_state(before);
    let mut texts = Vec::new();
    for member in members {
        let value = Cow::<str>::from_value(Value::of(member.value.as_ref()))?;
        if [&member.key, &*value]
            .iter()
            .any(|text| text.is_empty() || text.contains([',', '=']))
        {
            return Err(RunError::new(
                "a trace state's keys and values cannot be empty, or hold a comma or an equals \
                 sign",
            ));
        }
        let is_unchanged = Some(&*entry(&mut before, &member.key)) == member.value.as_ref();
        texts.insert(
            if is_unchanged { texts.len() } else { 0 },
            format!("{}={value}", member.key),
        );
    }
    Ok(texts.join(","))
}
