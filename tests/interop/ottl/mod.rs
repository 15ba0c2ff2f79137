//! The `transform` and `filter` processors of both collectors make the same of the same data.

mod cases;
mod leaves;
mod run;
mod sample;

use std::fs;

use self::cases::{Case, Loading};
use self::run::Outcome;
use crate::input::{Request, Varied};
use crate::support::project_path;

const FILES: [&str; 6] = ["logs", "traces", "metrics", "varied", "strings", "parsing"];

/// The cases on which the collectors must disagree. `docs/ottl.md` gives the reasons.
const DELIBERATE: &[&str] = &[
    r#"set(log.attributes["out"], log.time)"#,
    r#"set(log.attributes["map"]["self"], log.attributes["map"])"#,
    r#"set(datapoint.attributes["was"], datapoint.bucket_counts)"#,
    r#"set(spanevent.attributes["index"], spanevent.event_index)"#,
    "clear(log.time)",
    "clear(span.events)",
    r#"append(log.body, {"k": 1})"#,
    r#"delete_key(log.attributes, "k")"#,
    "convert_sum_to_gauge()",
    r#"convert_summary_count_val_to_sum("delta", true) where datapoint.count == 4"#,
    "drop log.body > 0",
    r#"replace_match(log.attributes["text"], "h?llo*", "one character")"#,
    "set(log.flags, 7) where log.body == nil",
    "set(log.body, String(log.body))",
    // Numbers that do not fit are errors.
    "set(log.severity_number, 4294967305) ;; set(log.flags, -1) ;; set(log.time_unix_nano, -1)",
    r#"set(log.attributes["out"], 9223372036854775807 + 1)"#,
    r#"set(log.attributes["out"], 9223372036854775807 * 3)"#,
    "UnixNano(Unix(99999999999))",
    "Int(1.0e30)",
    r#"set(log.attributes["out"], log.body * 2)"#,
    // Whole numbers in JSON are ints, and a float's field takes one.
    r#"set(log.attributes["out"], ParseJSON("{\"a\": {\"b\": 1}}")["a"]["b"])"#,
    r#"merge_maps(log.attributes, ParseJSON(log.body), "upsert") where IsMatch(log.body, "^\\{")"#,
    r#"ParseJSON("{\"a\":1,\"b\":[true,null,\"x\",{\"c\":-2.5e3}],\"d\":{},\"e\":null}")"#,
    r#"ParseJSON(" [1, 9007199254740993, 123456789012345678901234567890, 0.1] ")"#,
    r#"ParseJSON("{\"a\":1,\"a\":2}")"#,
    r#"[ContainsValue(ParseJSON("[{\"a\": 1}]"), {"a": 1}), ContainsValue([nil], nil)]"#,
    r#"SliceToMap(ParseJSON("[{\"k\": \"a\", \"v\": 1}]"), ["k"])"#,
    r#"SliceToMap(ParseJSON("[{\"k\": \"a\", \"v\": {\"n\": 1}}, {\"k\": \"a\", \"v\": {\"n\": 2}}]"), ["k"], ["v", "n"])"#,
    r#"SliceToMap(ParseJSON("[{\"v\": 1}]"), value_path=["v"])"#,
    "set(datapoint.value_double, 1) ;; set(datapoint.value_int, 1.5)",
    // Scaled ints keep their fractions.
    r#"scale_metric(0.001, "kBy") where metric.name == "sum""#,
    r#"scale_metric(2.5) where metric.name == "histogram""#,
    // Ids are hex, and JSON is not escaped for HTML.
    r#"String({"b": [1, 2.5, nil, 0xff], "a": "<&>\n"})"#,
    r#"String(SpanID("abcdefgh"))"#,
    "String(log.trace_id)",
    r#"set(log.attributes["out"], String(log.body)) where not IsMap(log.body)"#,
    r#"set(log.attributes["out"], Concat([log.body], "")) where not IsMap(log.body)"#,
    // Replacements reach nested strings and bytes.
    r#"replace_all_matches(log.attributes, "*", "x", MD5)"#,
    r#"replace_all_patterns(log.attributes, "value", "[^\\w\\s]", "?")"#,
];

#[test]
fn logs() {
    compare("logs", &sample::logs());
}

#[test]
fn traces() {
    compare("traces", &sample::traces());
}

#[test]
fn metrics() {
    compare("metrics", &sample::metrics());
}

#[test]
fn varied() {
    compare("varied", &Varied::all().whole("logs"));
}

#[test]
fn strings() {
    compare("strings", &sample::logs());
}

#[test]
fn parsing() {
    compare("parsing", &sample::logs());
}

#[test]
fn every_function_occurs_in_a_case() {
    let cases = Vec::from_iter(FILES.into_iter().flat_map(cases::read));
    assert!(cases.len() >= 300, "{}", cases.len());
    for text in DELIBERATE {
        assert!(
            cases.iter().any(|case| case.text == *text),
            "no such case: {text}"
        );
    }
    let page = fs::read_to_string(project_path("docs/ottl-functions.md")).unwrap();
    let (shared, _) = page.split_once("## Only in Freshet").unwrap();
    let listed = Vec::from_iter(
        shared
            .lines()
            .filter_map(|row| called(row.strip_prefix("| `")?).next()),
    );
    assert!(
        listed.contains(&"set") && listed.contains(&"Concat"),
        "{listed:?}"
    );
    let compared = cases.iter().filter(|case| case.loading != Loading::Fails);
    let used = Vec::from_iter(compared.flat_map(|case| called(&case.text)));
    let unused = Vec::from_iter(listed.iter().filter(|name| !used.contains(name)));
    assert!(unused.is_empty(), "no case calls {unused:?}");
}

/// The words that an opening parenthesis follows.
fn called(text: &str) -> impl Iterator<Item = &str> {
    let before = text
        .split_inclusive('(')
        .filter_map(|part| part.strip_suffix('('));
    before.filter_map(|part| {
        part.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .next()
    })
}

fn compare(file: &str, request: &Request) {
    let mut cases = vec![Case::without_effect(request.signal)];
    cases.extend(cases::read(file));
    let gos = run::in_go(&cases, request);
    let ours = run::in_freshet(&cases, request);
    let faults = cases
        .iter()
        .zip(gos.iter().zip(&ours))
        .filter_map(|(case, (go, freshet))| {
            Some(format!(
                "{}: {}\n{}\n",
                case.place,
                case.text,
                fault(case, go, freshet)?
            ))
        });
    let faults = Vec::from_iter(faults);
    assert!(
        faults.is_empty(),
        "{} of {} cases:\n\n{}",
        faults.len(),
        cases.len(),
        faults.join("\n")
    );

    // Two collectors that fail on everything agree too.
    let effective = gos
        .iter()
        .filter(|go| matches!(go, Outcome::Wrote(_)) && **go != gos[0])
        .count();
    assert!(
        2 * effective > cases.len(),
        "only {effective} of {} cases change the data",
        cases.len()
    );
}

fn fault(case: &Case, go: &Outcome, freshet: &Outcome) -> Option<String> {
    let difference = match (go, freshet) {
        (Outcome::Refused(why), Outcome::Refused(_)) => {
            return (case.loading == Loading::Succeeds).then(|| format!("  both refuse it: {why}"));
        }
        (Outcome::Wrote(_), Outcome::Wrote(_)) if case.loading == Loading::Fails => {
            return Some("  both accept it".into());
        }
        (Outcome::Refused(why), _) => Some(format!("  only Go refuses it: {why}")),
        (_, Outcome::Refused(why)) => Some(format!("  only Freshet refuses it: {why}")),
        (Outcome::Wrote(go), Outcome::Wrote(freshet)) => leaves::difference(go, freshet),
    };
    if DELIBERATE.contains(&&*case.text) {
        return difference
            .is_none()
            .then(|| "  is listed as a difference, but both agree".into());
    }
    difference
}
