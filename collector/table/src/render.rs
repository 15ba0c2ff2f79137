//! Values as text, spelled as the OpenTelemetry Collector's ClickHouse exporter spells them.
//!
//! Every function appends UTF-8 to `out`.

use freshet_model::text::{
    boolean, close, float, hex, integer, json_array, json_float, json_object, json_string,
    otlp_text, quoted, written,
};
use freshet_model::view::{Any, Attributes};
use jiff::tz::Offset;

use crate::{Value, flattened_keys};

/// A value as a text column holds it: strings unquoted, maps and arrays as JSON.
#[inline]
pub fn text(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Str(text) => out.extend_from_slice(text),
        Value::Any(value) => otlp_text(value, out),
        Value::Hex(bytes) => hex(bytes, out),
        Value::Int(number) => integer(number, out),
        Value::Float(number) => float(number, out),
        Value::Bool(flag) => boolean(flag, out),
        Value::Time(nanos) => time(nanos, out),
        Value::Attributes(_) | Value::Keys(_) | Value::List(_) => json(value, out),
    }
}

/// A cell as JSON. Map values are strings, as they are in a map column.
fn json(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Str(text) | Value::Any(Any::Text(text)) => json_string(text, out),
        Value::Any(Any::Array(_) | Any::Map(_)) => {
            let mut unescaped = Vec::new();
            text(value, &mut unescaped);
            json_string(&unescaped, out);
        }
        Value::Any(_) | Value::Hex(_) | Value::Time(_) => quoted(out, |out| text(value, out)),
        Value::Int(_) | Value::Bool(_) => text(value, out),
        Value::Float(number) => json_float(number, out),
        Value::Attributes(attributes) => {
            out.push(b'{');
            attributes.for_each_by_key(|key, value| {
                json_string(key, out);
                out.push(b':');
                json(Value::of(value), out);
                out.push(b',');
            });
            close(b'}', out);
        }
        Value::Keys(attributes) => {
            json_array(flattened_keys(attributes), out, |key, out| {
                json_string(&key, out)
            });
        }
        Value::List(list) => json_array(list, out, json),
    }
}

/// Attributes as JSON that reads back with the same types. Of a repeated key, the last counts.
pub fn exact_json(attributes: Attributes<'_>, out: &mut Vec<u8>) {
    json_object(attributes, out, exact_value);
}

fn exact_value(value: Any<'_>, out: &mut Vec<u8>) {
    match value {
        Any::Empty => out.extend_from_slice(b"null"),
        Any::Text(text) => json_string(text, out),
        Any::Double(number) => exact_float(number, out),
        Any::Array(values) => json_array(values, out, exact_value),
        Any::Map(attributes) => exact_json(attributes, out),
        Any::Bytes(_) => quoted(out, |out| otlp_text(value, out)),
        other => otlp_text(other, out),
    }
}

/// A double in JSON. Without a point or an exponent, a reader would take it for an integer, or for
/// text if it is large.
pub(crate) fn exact_float(number: f64, out: &mut Vec<u8>) {
    let start = out.len();
    json_float(number, out);
    if out[start..]
        .iter()
        .all(|byte| byte.is_ascii_digit() || *byte == b'-')
    {
        out.extend_from_slice(b".0");
    }
}

/// `2025-01-15 14:55:00.000000000`, in UTC. The width is fixed, so that text order is time order.
fn time(nanos: u64, out: &mut Vec<u8>) {
    // 64 bits of nanoseconds end in the year 2554, well inside the type's range.
    let instant = jiff::Timestamp::from_nanosecond(nanos.into()).unwrap_or(jiff::Timestamp::MAX);
    let civil = Offset::UTC.to_datetime(instant);
    let mut text = *b"0000-00-00 00:00:00.000000000";
    let fields = [
        (0..4, civil.year().into()),
        (5..7, civil.month().into()),
        (8..10, civil.day().into()),
        (11..13, civil.hour().into()),
        (14..16, civil.minute().into()),
        (17..19, civil.second().into()),
        (20..29, civil.subsec_nanosecond()),
    ];
    for (place, mut number) in fields {
        for digit in text[place].iter_mut().rev() {
            *digit += (number % 10) as u8;
            number /= 10;
        }
    }
    out.extend_from_slice(&text);
}

/// A value as [`text`], for messages.
pub fn to_string(value: Value<'_>) -> String {
    written(|out| text(value, out))
}

#[cfg(test)]
mod tests {
    use freshet_model::otlp::any_value::Value as Otlp;
    use freshet_model::otlp::{AnyValue, ArrayValue, KeyValue, KeyValueList};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn any(value: Otlp) -> AnyValue {
        AnyValue { value: Some(value) }
    }

    fn pair(key: &str, value: Otlp) -> KeyValue {
        KeyValue {
            key: key.into(),
            value: Some(any(value)),
            ..KeyValue::default()
        }
    }

    #[test]
    fn doubles_are_spelled_as_go_spells_them() {
        for (number, expected) in [
            (1.0, "1"),
            (0.5, "0.5"),
            (1e-6, "0.000001"),
            (1e-4, "0.0001"),
            (999_999_999_999_999.0, "999999999999999"),
            (1e-7, "1e-7"),
            (1e20, "100000000000000000000"),
            (1e21, "1e+21"),
            (-1.5e300, "-1.5e+300"),
            (-0.0, "-0"),
            (f64::NAN, "NaN"),
            (f64::INFINITY, "Infinity"),
            (f64::NEG_INFINITY, "-Infinity"),
        ] {
            assert_eq!(to_string(Value::Float(number)), expected);
        }
    }

    #[test]
    fn nested_values_are_compact_json_with_sorted_keys_and_the_last_duplicate() {
        let values = vec![
            any(Otlp::IntValue(1)),
            AnyValue::default(),
            any(Otlp::DoubleValue(f64::NAN)),
        ];
        let map = Otlp::KvlistValue(KeyValueList {
            values: vec![
                pair("b", Otlp::IntValue(1)),
                pair("c", Otlp::ArrayValue(ArrayValue { values })),
                pair("a", Otlp::StringValue("<€\u{2028}\u{1},".into())),
                pair("b", Otlp::BytesValue(vec![255])),
                pair("d", Otlp::KvlistValue(KeyValueList::default())),
            ],
        });
        let expected = r#"{"a":"<€\u2028\u0001,","b":"/w==","c":[1,null,"NaN"],"d":{}}"#;
        assert_eq!(to_string(Value::Any((&map).into())), expected);
    }

    #[test]
    fn a_map_cell_holds_its_values_as_text() {
        let nested = Otlp::KvlistValue(KeyValueList {
            values: vec![pair("x", Otlp::BoolValue(true))],
        });
        let attributes = [pair("n", Otlp::IntValue(7)), pair("m", nested)];
        assert_eq!(
            to_string(Value::Attributes(Attributes::Decoded(&attributes))),
            r#"{"m":"{\"x\":true}","n":"7"}"#
        );
        assert_eq!(
            to_string(Value::Keys(Attributes::Decoded(&attributes))),
            r#"["m.x","n"]"#
        );
    }

    #[test]
    fn times_have_a_fixed_width() {
        assert_eq!(to_string(Value::Time(0)), "1970-01-01 00:00:00.000000000");
        assert_eq!(
            to_string(Value::Time(1_736_952_900_000_000_007)),
            "2025-01-15 14:55:00.000000007"
        );
        assert_eq!(
            to_string(Value::Time(u64::MAX)),
            "2554-07-21 23:34:33.709551615"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn doubles_read_back_exactly(bits: u64) {
            let number = f64::from_bits(bits);
            prop_assume!(number.is_finite());
            prop_assert_eq!(to_string(Value::Float(number)).parse::<f64>().unwrap().to_bits(), bits);
        }

        #[test]
        fn a_double_in_exact_json_is_never_an_integer(bits: u64, whole: i64) {
            for number in [f64::from_bits(bits), whole as f64, whole as f64 * 4.0, (whole % 9) as f64] {
                let json = written(|out| exact_json(Attributes::Decoded(&[pair("n", Otlp::DoubleValue(number))]), out));
                let parsed: serde_json::Value = serde_json::from_str(&json).unwrap();
                prop_assert_eq!(parsed["n"].is_f64(), number.is_finite(), "{}", json);
            }
        }

        #[test]
        fn maps_of_any_size_are_sorted_json(map in prop::collection::hash_map("(?s)(http.re)?.{0,4}", "(?s).{0,8}", 0..50)) {
            let attributes: Vec<_> = map.iter().map(|(key, text)| pair(key, Otlp::StringValue(text.clone()))).collect();
            let json = to_string(Value::Attributes(Attributes::Decoded(&attributes)));
            prop_assert_eq!(&serde_json::from_str::<std::collections::HashMap<String, String>>(&json).unwrap(), &map);
            let mut keys = Vec::new();
            Attributes::Decoded(&attributes).for_each_by_key(|key, _| keys.push(key));
            prop_assert!(keys.is_sorted());
        }
    }
}
