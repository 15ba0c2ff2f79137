//! `${...}`, `$NAME` and `$$`.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use crate::*;

fn value<T: DeserializeOwned>(written: &str) -> Result<Option<T>, ConfigError> {
    Settings::from_yaml("c", &format!("key: {written}"))?.take("key")
}

#[test]
fn a_string_field_gets_the_text_of_a_variable() {
    let variables = [
        ("X", "v"),
        ("N", "X"),
        ("DIGITS", "0123"),
        ("QUOTED", "\"q\""),
        ("EMPTY", ""),
        ("BROKEN", "[a: {"),
        ("COMMENT", "#abc"),
        ("MAP", "a: b"),
        ("DOLLARS", "a$$b${env:X}"),
    ];
    with_environment(&variables, || {
        for (written, expected) in [
            ("${env:X}", "v"),
            ("${X}", "v"),
            ("${env:DIGITS}", "0123"),
            ("${env:QUOTED}", "\"q\""),
            ("${env:BROKEN}", "[a: {"),
            ("${env:COMMENT}", "#abc"),
            ("${env:MAP}", "a: b"),
            ("${env:DOLLARS}", "a$$b${env:X}"),
            ("h:${env:X}/p${env:UNSET}", "h:v/p"),
            ("${env:UNSET:-a:-b}", "a:-b"),
            ("${env:UNSET:-${env:X}}", "v"),
            ("${env:EMPTY:-d}", ""),
            ("${env:UNSET:-}", ""),
            ("${env:${env:N}}", "v"),
            ("$$", "$"),
            ("$${env:X} ${env:X}", "${env:X} v"),
            ("$$${env:X}", "$v"),
            ("$X/storage", "v/storage"),
            ("$UNSET/storage", "$UNSET/storage"),
            ("$$X", "$X"),
            ("a/$X $1 ^b$", "a/$X $1 ^b$"),
        ] {
            assert_eq!(
                value::<String>(written).unwrap().as_deref(),
                Some(expected),
                "{written}"
            );
        }
    });
}

#[test]
fn a_whole_value_is_typed_and_a_spliced_one_is_text() {
    with_environment(
        &[("EIGHT", "8"), ("OCTAL", "0123"), ("LIST", "[a, b]")],
        || {
            assert_eq!(value("${env:EIGHT}"), Ok(Some(8)));
            assert_eq!(value("$EIGHT"), Ok(Some(8)));
            assert_eq!(value("${env:OCTAL}"), Ok(Some(83)));
            assert_eq!(value("${env:UNSET:-true}"), Ok(Some(true)));
            assert_eq!(
                value::<Vec<String>>("${env:LIST}").unwrap().unwrap(),
                ["a", "b"]
            );
            assert_fails(
                value::<u32>("1${env:EIGHT}"),
                "c::key: expected a whole number, found text",
            );
        },
    );
}

#[test]
fn an_unset_variable_is_absent_with_a_warning() {
    with_environment(&[], || {
        let warnings = warnings_of(|| assert_eq!(value::<String>("${env:UNSET}"), Ok(None)));
        assert_eq!(warnings.len(), 1);
        assert!(warnings[0].contains("c::key: the environment variable UNSET is not set"));
    });
}

#[test]
fn a_file_is_text_or_structure_as_the_field_asks() {
    let (_file, path) = file_of("\u{feff}a: 1\n");
    let written = format!("${{file:{path}}}");
    assert_eq!(value::<String>(&written).unwrap().unwrap(), "a: 1\n");
    assert_eq!(
        value(&written),
        Ok(Some(BTreeMap::from([("a".to_owned(), 1)])))
    );
    assert_fails(
        value::<String>(&format!("${{file:{path}.gone}}")),
        ".gone: cannot read the file",
    );
}

#[test]
fn a_malformed_reference_is_refused_without_being_repeated() {
    for (written, expected) in [
        ("${hunter2:-d}", "unknown scheme"),
        ("${1hunter2}", "a variable's name"),
        ("${env:hunter2-B}", "a variable's name"),
        ("${env:X:-hunter2$b}", "can only open another reference"),
        ("hunter2${abc", "never closed"),
        (&"${".repeat(100), "nested more than 8 deep"),
    ] {
        let message = value::<String>(written).unwrap_err().to_string();
        assert!(
            message.starts_with("c::key: ") && message.contains(expected),
            "{message}"
        );
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn substitutions_count_against_the_size_limit() {
    let (_file, path) = file_of("x".repeat(1 << 20));
    assert_fails(
        value::<String>(&format!("${{file:{path}}}").repeat(40)),
        "expands to more than 32 MiB",
    );
}

#[test]
fn where_any_type_will_do_a_number_never_loses_digits() {
    use serde_yaml::Value;
    for text in [
        "1.10",
        "1234e56",
        "0x1F",
        "+15551234",
        "0123",
        "12 #3",
        "123456789012345678901234567890",
    ] {
        assert_eq!(
            value(&format!("'${{yaml:{text}}}'")),
            Ok(Some(Value::from(text)))
        );
    }
    assert_eq!(value("${yaml:-12}"), Ok(Some(Value::from(-12))));
    assert_eq!(value("${yaml:2.0}"), Ok(Some(Value::from(2.0))));
    assert_eq!(value("1.50"), Ok(Some(Value::from(1.5))));
    for digits in [25, 60].map(|length| "7".repeat(length)) {
        assert_eq!(value(&digits), Ok(Some(Value::from(digits))));
    }
}
