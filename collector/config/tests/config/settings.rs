//! Decoding one component's settings.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_config::{ComponentId, GoDuration, Secret};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;

use crate::*;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Example {
    s3_bucket: String,
    port: u16,
    enabled: bool,
    password: Secret,
    format: Option<Format>,
    storage: Option<ComponentId>,
    labels: BTreeMap<String, String>,
    children: Vec<Example>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    Json,
    Proto,
}

fn parse(yaml: &str) -> Result<Example, ConfigError> {
    Settings::from_yaml("c", yaml)?.parse()
}

fn duration(text: &str) -> Result<Duration, ConfigError> {
    settings(&format!("d: {text}"))
        .take::<GoDuration>("d")
        .map(|duration| duration.unwrap().0)
}

#[test]
fn a_string_field_gets_the_scalar_as_written() {
    for text in [
        "123",
        "0123",
        "0x1F",
        "1e5",
        "1.10",
        "True",
        "2023-10-01T13:00",
        "no",
        &"9".repeat(50),
    ] {
        let example = parse(&format!("s3_bucket: {text}\nlabels:\n  {text}: {text}")).unwrap();
        assert_eq!(example.s3_bucket, text);
        assert_eq!(example.labels[text], text);
    }
}

#[test]
fn null_means_the_default() {
    for yaml in [
        "",
        "# nothing",
        "~",
        "{}",
        "port:\ns3_bucket: null\nchildren:\nlabels: {a: }",
    ] {
        assert_eq!(parse(yaml), Ok(Example::default()), "{yaml}");
    }
    assert!(!settings("a: {b: }").contains("a.b"));
    assert!(settings("a: {b: false}").contains("a.b"));
}

#[test]
fn integers_are_spelled_as_in_go() {
    for text in ["1000", "1_000", "0x3e8", "01750", "1e3"] {
        assert_eq!(
            parse(&format!("port: {text}")).unwrap().port,
            1000,
            "{text}"
        );
    }
}

#[test]
fn errors_give_the_path_and_never_the_value() {
    for (yaml, expected) in [
        (
            "enabled: hunter2",
            "c::enabled: expected true or false, found text",
        ),
        ("port: '80'", "c::port: expected a whole number, found text"),
        (
            "port: 1.5",
            "c::port: expected a whole number, found a decimal number",
        ),
        (
            "port: 70000",
            "c::port: expected a whole number from 0 to 65535",
        ),
        (
            "password: [hunter2]",
            "c::password: expected text, found a list",
        ),
        ("password: !hunter2 x", "quote text that starts with `!`"),
        ("password: \"hunter2", "line 1"),
        (
            "{password:hunter2}",
            "c::password: a key is followed by a colon and a space",
        ),
        (
            "format: hunter2",
            "c::format: unknown value; expected one of: json, proto",
        ),
        ("format: JSON", "did you mean `json`?"),
        (
            "storage: -hunter2",
            "c::storage: expected `type` or `type/name`",
        ),
        (
            "children: hunter2",
            "c::children: expected a list, found text",
        ),
        (
            "children: [{}, {prot: hunter2}]",
            "c::children::1::prot: unknown key; did you mean `port`?",
        ),
        (
            "bucket:",
            "c::bucket: unknown key; did you mean `s3_bucket`?",
        ),
    ] {
        let message = parse(yaml).unwrap_err().to_string();
        assert!(
            message.contains(expected) && !message.contains("hunter2"),
            "{message}"
        );
    }
    let secret = settings("password: hunter2");
    assert!(!format!("{secret:?} {:?}", secret.parse::<Example>()).contains("hunter2"));
    assert_eq!(
        secret.parse::<Example>().unwrap().password.expose(),
        "hunter2"
    );
}

#[test]
fn a_missing_key_is_named() {
    #[derive(Debug, Deserialize)]
    struct Required {
        #[serde(rename = "region")]
        _region: String,
    }
    assert_fails(
        settings("region:").parse::<Required>(),
        "c::region: required, but not set",
    );
}

#[test]
fn taken_keys_leave_the_settings_and_stay_valid() {
    let after_taking = |yaml| {
        let mut settings = settings(yaml);
        let taken = (
            settings.take::<u32>("timeout")?,
            settings.take::<bool>("queue.enabled")?,
        );
        settings.parse::<Example>().map(|_| taken)
    };
    assert_eq!(
        after_taking("{timeout: 5, queue: {enabled: true}}"),
        Ok((Some(5), Some(true)))
    );
    assert_eq!(after_taking("queue:"), Ok((None, None)));
    assert_fails(
        after_taking("timeuot: 5"),
        "c::timeuot: unknown key; did you mean `timeout`?",
    );
    assert_fails(
        after_taking("queue: {enable: true}"),
        "c::queue::enable: unknown key; did you mean `enabled`?",
    );
    assert_fails(
        after_taking("queue: {enabled: 1}"),
        "c::queue::enabled: expected true or false",
    );
    assert_fails(
        after_taking("queue: 3"),
        "c::queue: expected a map, found a whole number",
    );
}

#[test]
fn go_only_keys_give_one_warning() {
    let original = settings("{port: 1, a: 1, b: {c: 2}}");
    let warnings = warnings_of(|| {
        for mut copy in [original.clone(), original] {
            copy.ignore_go_only(&["a", "b.c", "absent"]);
            assert_eq!(copy.parse::<Example>().unwrap().port, 1);
        }
    });
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].ends_with("c: ignoring settings that only tune the Go collector: a, b.c"));
}

#[test]
fn an_unsupported_key_is_refused_unless_it_is_off() {
    for off in ["", "false", "''", "[]", "{}"] {
        let mut settings = settings(&format!("tls: {{key: {off} }}"));
        assert_eq!(settings.refuse("tls.key", "why"), Ok(()));
        assert_eq!(settings.parse(), Ok(Example::default()));
    }
    for on in ["true", "0", "x", "[x]", "{a: b}"] {
        let mut settings = settings(&format!("tls: {{key: {on}}}"));
        assert_fails(
            settings.refuse("tls.key", "why"),
            "c::tls::key: not supported: why",
        );
    }
}

#[test]
fn the_canonical_form_is_fixed_and_ignores_layout() {
    let expected = r#"{"a":="1","b":["x\"\\",="true",],"c":{"d":"e",},}"#;
    assert_eq!(
        settings(r#"{a: 1, b: ['x"\', true], c: {d: e}}"#).canonical(),
        expected
    );
    assert_eq!(
        settings("c:\n  d: \"e\" # note\nz:\nb:\n- x\"\\\n- true\na: 1").canonical(),
        expected
    );
    assert_eq!(settings("").canonical(), settings("{}").canonical());
    assert_ne!(settings("a: 1").canonical(), settings("a: '1'").canonical());
    assert_ne!(
        settings("a: [x, y]").canonical(),
        settings(r#"a: ['x","y']"#).canonical()
    );
}

#[test]
fn durations_follow_go() {
    for (text, micros) in [
        ("0", 0),
        ("1.5s", 1_500_000),
        (".5ms", 500),
        ("1h30m", 5_400_000_000),
        ("7\u{b5}s", 7),
    ] {
        assert_eq!(duration(text), Ok(Duration::from_micros(micros)), "{text}");
    }
    for text in ["30", "s", "1.2.3s", "5 s", "1m30", "''"] {
        assert_fails(duration(text), "c::d: expected a duration");
    }
    assert_fails(duration("3d"), "write hours");
    assert_fails(duration("-1s"), "negative");
    assert_fails(duration(&format!("{}h", "9".repeat(60))), "292 years");
    assert_eq!(GoDuration(Duration::from_secs(5400)).to_string(), "1h30m");
}

#[test]
fn an_id_is_a_type_and_perhaps_a_name() {
    let id: ComponentId = "batch/eu-1/b".parse().unwrap();
    assert_eq!(
        (id.kind(), id.to_string().as_str()),
        ("batch", "batch/eu-1/b")
    );
    for text in ["", "/a", "a/", "1a", "a-b", "a/b c", &"a".repeat(64)] {
        assert!(text.parse::<ComponentId>().is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_displayed_duration_reads_back(nanos in 0..=i64::MAX as u64, shift in 0..63) {
        let original = Duration::from_nanos(nanos >> shift);
        prop_assert_eq!(duration(&GoDuration(original).to_string()), Ok(original));
    }

    #[test]
    fn any_text_survives_once_its_dollars_are_doubled(text in "[ -~\n\t\u{e9}]{0,30}") {
        let yaml = serde_yaml::to_string(&BTreeMap::from([("s3_bucket", text.replace('$', "$$"))])).unwrap();
        prop_assert_eq!(parse(&yaml).unwrap().s3_bucket, text);
    }

    #[test]
    fn any_input_gives_settings_or_a_placed_error(text in r#"(port|labels|<<|: |&a |\*a|\$\{yaml:|!!str |[-\[\]{},'"\n\t #?|1$é]){0,16}"#) {
        prop_assert!(parse(&text).err().is_none_or(|error| error.to_string().starts_with("c:")));
    }
}
