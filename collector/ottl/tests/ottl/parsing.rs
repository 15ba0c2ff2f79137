//! The converters of times and of structured text.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value as Json, json};

use crate::{attributes_after, evaluate};

#[track_caller]
fn gives(expression: &str, expected: Json) {
    assert_eq!(evaluate(expression), Ok(expected), "{expression}");
}

#[track_caller]
fn fails(expression: &str, cause: &str) -> String {
    let error = evaluate(expression).expect_err(expression);
    assert!(error.contains(cause), "{expression}: {error}");
    error
}

#[test]
fn times_are_read() {
    for (arguments, seconds) in [
        (r#""2024-03-05 10:20:30", "%F %T", "UTC""#, 1_709_634_030),
        (r#""2024-3-5   10:20:30.5", "%F %T", "UTC""#, 1_709_634_030),
        (r#""2024-03-05T10:20:30Z", "%FT%T.%LZ""#, 1_709_634_030),
        (
            r#""05/mar/2024:03:20:30 -0700", "%d/%b/%Y:%T %z", "Asia/Tokyo""#,
            1_709_634_030,
        ),
        (r#""2024-03-05T15:50:30+05:30", "%FT%T%z""#, 1_709_634_030),
        (
            r#""3/5/24 7:20:30 pm", "%D %r", "Asia/Tokyo", "en-GB""#,
            1_709_634_030,
        ),
        (
            r#""2024-03-05 05:20:30 EST", "%F %T %Z", "UTC""#,
            1_709_634_030,
        ),
        (
            r#""2024-03-05 13:20:30 GMT+3", "%F %T %Z", "UTC""#,
            1_709_634_030,
        ),
        (
            r#""2024-11-03 01:30 EDT", "%F %R %Z", "America/New_York""#,
            1_730_611_800,
        ),
        (
            r#""2024-11-03 01:30 EST", "%F %R %Z", "America/New_York""#,
            1_730_615_400,
        ),
    ] {
        gives(&format!("UnixSeconds(Time({arguments}))"), json!(seconds));
    }
    gives(
        r#"Nanosecond(Time("2024 30,0123456789", "%Y %S.%L", "UTC"))"#,
        json!(12_345_678),
    );
    fails(r#"Time("2024-13-01", "%F")"#, "at byte 5");
    fails(r#"Time("2023-02-29", "%F")"#, "no such day");
    fails(r#"Time("2024 PST", "%Y %Z", "UTC")"#, "give a location");
}

#[test]
fn a_date_with_no_year_is_at_most_a_week_ahead() {
    for date in ["Jan 1", "Jul 1", "Dec 31"] {
        let hours = evaluate(&format!(r#"Hours(Time("{date}", "%b %e", "UTC") - Now())"#)).unwrap();
        assert!(
            (-366.0 * 24.0..=7.0 * 24.0).contains(&hours.as_f64().unwrap()),
            "{date}: {hours}"
        );
    }
}

#[test]
fn times_are_written_and_taken_apart_in_their_own_zone() {
    let time = r#"Time("2024-03-03 00:20:30.12", "%F %T", "Asia/Kolkata")"#;
    gives(
        &format!(r#"FormatTime({time}, "%c|%o|%e|%l%P|%S.%s|%Z %z %j")"#),
        json!("Sun Mar 03 00:20:30 2024| 3| 3|12am|30.12|IST +0530 +05:30"),
    );
    let fields = [
        "Year",
        "Month",
        "Day",
        "Hour",
        "Minute",
        "Second",
        "Nanosecond",
        "Weekday",
    ];
    let fields = fields.map(|field| format!("{field}({time})")).join(", ");
    gives(
        &format!("[{fields}]"),
        json!([2024, 3, 3, 0, 20, 30, 120_000_000, 0]),
    );
    gives(
        &format!(r#"FormatTime(TruncateTime({time}, Duration("168h")), "%a %R")"#),
        json!("Mon 05:30"),
    );
}

#[test]
fn instants_round_down_and_durations_toward_zero() {
    gives(
        "[UnixSeconds(Unix(0, -1)), UnixMilli(Unix(1, 999999)), UnixMicro(Unix(1))]",
        json!([-1, 1000, 1_000_000]),
    );
    gives(
        r#"[Milliseconds(Duration("-1999us")), Microseconds(Duration("1.5ms"))]"#,
        json!([-1, 1500]),
    );
    gives(
        r#"[Hours(Duration("1h30m")), Minutes(Duration("90s")), Seconds(Duration("0"))]"#,
        json!([1.5, 1.5, 0.0]),
    );
    fails(
        "Unix(9223372036854775807, 9223372036854775807)",
        "outside the years",
    );
    for text in ["", "5", "1d", ".s", "1.2.3s", "2562048h"] {
        fails(&format!("Duration({text:?})"), "expected a duration");
    }
}

#[test]
fn json_is_mended_and_the_last_of_a_key_wins() {
    gives(
        r#"ParseJSON("{\"n\":0,\"l\":[null,true,\"é\"],\"n\":1}")"#,
        json!({"n": 1, "l": [null, true, "é"]}),
    );
    let members: Vec<_> = (0..200)
        .map(|index| format!("\"k{}\":{index}", index % 100))
        .collect();
    let last = (100..200).map(|index| (format!("k{}", index % 100), json!(index)));
    gives(
        &format!("ParseJSON({:?})", format!("{{{}}}", members.join(","))),
        Json::Object(last.collect()),
    );
    gives(
        r#"ParseJSON("[\"\t\\\"\\ud83d\\ud83d\\ude00\",\n\"\\\\ud83d\"]")"#,
        json!(["\t\"\u{fffd}\u{1f600}", "\\ud83d"]),
    );
    fails(r#"ParseJSON("[01]")"#, "invalid number");
    fails(r#"ParseJSON("5")"#, "object or array");
    fails(r#"ParseJSON("[1] x")"#, "column 5");
    fails(
        &format!("ParseJSON({:?})", "[".repeat(10_000)),
        "nested more than 100",
    );
}

#[test]
fn named_groups_become_a_map() {
    gives(
        r#"ExtractPatterns("GET 200", "(?P<m>\\w+) (?P<c>\\d+)")"#,
        json!({"m": "GET", "c": "200"}),
    );
    gives(
        r#"ExtractPatterns("ab", "(?P<x>a)(?P<x>b)(?P<y>c)?")"#,
        json!({"x": "b", "y": ""}),
    );
    gives(r#"ExtractPatterns("a", "(?P<x>b)")"#, json!({}));
    gives(
        r#"ExtractGrokPatterns("a 7", "%{WORD} %{INT:n.m:int}%{DATA:none}")"#,
        json!({"WORD": "a", "n.m": 7}),
    );
    gives(
        r#"ExtractGrokPatterns("x1.5", "%{X}", true, ["X=x%{NUMBER:n:float}"])"#,
        json!({"n": 1.5}),
    );
    fails(
        r#"ExtractGrokPatterns("a", "%{WORD:n:int}")"#,
        "not of its type",
    );
}

#[test]
fn a_grok_pattern_may_come_from_the_record() {
    let after = attributes_after(&[
        r#"set(log.attributes["x"], "%{INT:n:int}")"#,
        r#"set(log.attributes["x"], ExtractGrokPatterns("a 7", log.attributes["x"]))"#,
    ]);
    assert_eq!(after, Ok(json!({"x": {"n": 7}})));
}

#[test]
fn grok_expansion_is_bounded() {
    fails(
        r#"ExtractGrokPatterns("", "%{A}", false, ["A=a%{A}"])"#,
        "refer to themselves",
    );
    let doubling: Vec<_> = (0..30)
        .map(|n| format!("P{n}={}%{{P{1}}}%{{P{1}}}", "a".repeat(500), n + 1))
        .collect();
    fails(
        &format!(
            r#"ExtractGrokPatterns("", "%{{P0}}", false, {:?})"#,
            [doubling, vec!["P30=a".into()]].concat()
        ),
        "1 MiB",
    );
}

#[test]
fn pairs_are_read_and_written() {
    gives(r#"ParseKeyValue("a=1 b=2")"#, json!({"a": "1", "b": "2"}));
    gives(
        r#"ParseKeyValue("a: 'x;y' ;; b:c:d;", ":", ";")"#,
        json!({"a": "x;y", "b": "c:d"}),
    );
    fails(r#"ParseKeyValue("a='1")"#, "never closed");
    gives(
        r#"ToKeyValueString({"b": "x y", "a": [1, 2]}, sort_output=true)"#,
        json!(r#"a=[1,2] b="x y""#),
    );
}

#[test]
fn rows_are_read_in_each_mode() {
    gives(r#"ParseCSV("1,x", "id,v")"#, json!({"id": "1", "v": "x"}));
    gives(
        r#"ParseCSV("1→x\ny\r\n", "id|v", "→", "|")"#,
        json!({"id": "1", "v": "x\ny"}),
    );
    gives(
        r#"ParseCSV("a\"b,\"c", "x,y", mode="lazyQuotes")"#,
        json!({"x": "a\"b", "y": "c"}),
    );
    gives(
        r#"ParseCSV("\"a,b\"", "x,y", mode="ignoreQuotes")"#,
        json!({"x": "\"a", "y": "b\""}),
    );
    fails(r#"ParseCSV("a,b\"c", "x")"#, "in field 2");
    fails(r#"ParseCSV("1,2,3", "x,y")"#, "2 fields but the row has 3");
}

#[test]
fn the_first_level_that_fits_is_chosen() {
    let mapping = r#"{"warn": [{"range": {"min": 1, "max": 500}}], "error": [{"equals": ["e"]}, {"range": "5xx"}]}"#;
    for (value, level) in [("500", "warn"), ("599", "error"), ("\"e\"", "error")] {
        gives(&format!("ParseSeverity({value}, {mapping})"), json!(level));
    }
    fails(&format!("ParseSeverity(600, {mapping})"), "no level fits");
}

#[test]
fn a_url_is_split_and_not_normalised() {
    gives(
        r#"URL("https://bob:p%40@Example.com:443/a/../b c.gz?x=%20#top")"#,
        json!({
            "url.original": "https://bob:p%40@Example.com:443/a/../b%20c.gz?x=%20#top", "url.scheme": "https",
            "url.user_info": "bob:p%40", "url.username": "bob", "url.password": "p@", "url.domain": "Example.com",
            "url.port": 443, "url.path": "/a/../b c.gz", "url.extension": "gz", "url.query": "x=%20",
            "url.fragment": "top",
        }),
    );
    gives(
        r#"URL("/a")"#,
        json!({"url.original": "/a", "url.scheme": "", "url.domain": "", "url.path": "/a"}),
    );
    gives(
        r#"URL("?a=1&a=2+3")"#,
        json!({"query": {"a": ["1", "2 3"]}}),
    );
}

#[test]
fn errors_do_not_show_the_text() {
    for call in [
        "URL(_)",
        "ParseJSON(_)",
        "ParseKeyValue(_)",
        "Duration(_)",
        r#"Time(_, "%F")"#,
    ] {
        let error = evaluate(&call.replace('_', r#""http://u:hunter2@h/%""#)).expect_err(call);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn bad_settings_are_refused_at_load() {
    for (expression, cause) in [
        (r#"Time("", "")"#, "format is empty"),
        (r#"Time("", "2006")"#, "cannot hold digits"),
        (r#"Time("", "%Q")"#, "unknown directive %Q"),
        (r#"FormatTime(Now(), "%s")"#, "must follow a dot"),
        (r#"Time("", "%F", "Mars/Olympus")"#, "Mars/Olympus"),
        (r#"Time("", "%F", "UTC", "de")"#, "only English"),
        (r#"ExtractPatterns("", "(a)")"#, "needs a named group"),
        (
            r#"ExtractGrokPatterns("", "%{WORD}", true)"#,
            "needs a named group",
        ),
        (
            r#"ExtractGrokPatterns("", "%{HAPROXYHTTP}")"#,
            "not built in",
        ),
        (
            r#"ExtractGrokPatterns("", "%{INT:n:short}")"#,
            "a grok type is",
        ),
        (
            r#"ExtractGrokPatterns("", "a", false, ["A"])"#,
            "NAME=regex",
        ),
        (r#"ParseKeyValue("", "")"#, "cannot be empty"),
        (r#"ParseKeyValue("", " ")"#, "must differ"),
        (r#"ParseCSV("", "", "ab")"#, "one character"),
        (r#"ParseCSV("", "", mode="lazy")"#, "lazyQuotes"),
        (
            r#"ParseSeverity(1, {"a": [{"range": "6xx"}]})"#,
            "in the level a",
        ),
    ] {
        assert!(
            fails(expression, cause).ends_with('^'),
            "{expression} failed only when it ran"
        );
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_written_time_reads_back(nanos: i64) {
        let format = r#""%a %e %B %Y %I:%M:%S.%s %p %k""#;
        gives(&format!("UnixNano(Time(FormatTime(Unix(0, {nanos}), {format}), {format}))"), json!(nanos));
    }

    #[test]
    fn quoted_fields_read_back(first in "[a,\"é\n]{0,6}", second in "[a,\"é\n]{0,6}") {
        let row = [&first, &second].map(|field| format!("\"{}\"", field.replace('"', "\"\""))).join(",");
        gives(&format!(r#"ParseCSV({row:?}, "x,y")"#), json!({"x": first, "y": second}));
    }

    #[test]
    fn any_text_is_read_or_refused_without_a_panic(text in r#"[-+0-9AGMTaeshé:/?#@%.,="' \[\]\\]{0,12}"#) {
        for call in [
            "URL(_)", "ParseKeyValue(_)", r#"ParseCSV(_, "x", mode="lazyQuotes")"#, "Seconds(Duration(_))",
            r#"Day(Time(_, "%Z%z"))"#, r#"Day(Time(_, "%S%b"))"#,
        ] {
            if let Err(error) = evaluate(&call.replace('_', &format!("{text:?}"))) {
                prop_assert!(!error.ends_with('^'), "{error}");
            }
        }
    }
}
