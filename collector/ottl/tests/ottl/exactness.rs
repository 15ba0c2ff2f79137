//! No value changes its type, loses digits or becomes text that a search would miss.

use freshet_ottl::Context;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::{attributes_after, evaluate, logs, run, verdicts};

#[test]
fn json_numbers_keep_their_type_and_digits() {
    let parsed = evaluate(
        r#"ParseJSON("[200, 2.0, 1e3, -9223372036854775808, 9223372036854775808, 0.12345678901234567890123, \"-12345678901234567890123\"]")"#,
    );
    let expected = json!([
        200,
        2.0,
        1000.0,
        i64::MIN,
        "9223372036854775808",
        0.123_456_789_012_345_68,
        "-12345678901234567890123"
    ]);
    assert_eq!(parsed, Ok(expected));
    assert!(
        evaluate(r#"ParseJSON("[012345678901234567890123]")"#)
            .unwrap_err()
            .contains("invalid number")
    );
}

#[test]
fn a_number_that_does_not_fit_is_an_error() {
    for expression in [
        "9223372036854775807 + 1",
        "-9223372036854775807 - 2",
        "9223372036854775807 * 2",
        "(-9223372036854775807 - 1) / -1",
        "-(-9223372036854775807 - 1)",
        "Int(9223372036854775808.0)",
        "Int(-1.0e19)",
        r#"Int(Double("NaN"))"#,
        "UnixNano(Unix(99999999999))",
        "Nanoseconds(Unix(99999999999) - Unix(0))",
        r#"ExtractGrokPatterns("1e999", "%{NOTSPACE:n:float}")"#,
    ] {
        assert!(evaluate(expression).is_err(), "{expression}");
    }
    for statement in [
        "set(severity_number, 4294967305)",
        "set(flags, -1)",
        "set(time_unix_nano, -1)",
        "set(time, Unix(-1))",
        "set(time, Unix(99999999999))",
    ] {
        assert!(
            attributes_after(&[statement])
                .unwrap_err()
                .contains("outside the range"),
            "{statement}"
        );
    }
}

#[test]
fn the_latest_time_is_read_and_copied_whole() {
    let mut data = logs(json!([{"timeUnixNano": u64::MAX.to_string()}]));
    run(
        &mut data,
        Context::Log,
        &["set(observed_time_unix_nano, time_unix_nano)"],
    )
    .unwrap();
    let condition = r#"Year(time) == 2554 and observed_time == time and time_unix_nano == "18446744073709551615""#;
    assert_eq!(verdicts(&mut data, Context::Log, condition), Ok(vec![true]));
}

#[test]
fn an_int_is_not_rounded_to_be_compared() {
    let condition = "9007199254740993 > 9007199254740992.0 and 9007199254740992 == 9007199254740992.0 \
                     and 9223372036854775808.0 > 9223372036854775807";
    assert_eq!(
        verdicts(&mut logs(json!([{}])), Context::Log, condition),
        Ok(vec![true])
    );
}

#[test]
fn text_can_be_searched_for() {
    assert_eq!(
        evaluate(r#"Concat([SpanID("0102030405060708"), ["a&b"]], " ")"#),
        Ok(json!(r#"0102030405060708 ["a&b"]"#))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_digit_of_a_whole_number_in_json_survives(digits in "-?[1-9][0-9]{0,40}") {
        let text = evaluate(&format!(r#"String(ParseJSON("[{digits}]")[0])"#));
        prop_assert_eq!(text, Ok(json!(digits)));
    }
}
