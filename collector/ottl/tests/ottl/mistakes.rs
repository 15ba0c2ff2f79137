//! What is refused at load, and how it is shown.

use freshet_ottl::{Condition, Context, Statement};
use proptest::prelude::*;
use serde_json::json;

use crate::evaluate;

fn refusal(statement: &str) -> String {
    Statement::compile(statement, Context::Log)
        .err()
        .expect(statement)
        .to_string()
}

#[test]
fn a_mistake_is_shown_with_a_caret_and_the_nearest_name() {
    assert_eq!(
        refusal(r#"set(log.atributes["é"], 1)"#),
        "unknown path log.atributes; did you mean log.attributes?\n  set(log.atributes[\"é\"], 1)\n      ^^^^^^^^^^^^^"
    );
}

#[test]
fn each_mistake_has_its_cause_and_place() {
    for (statement, cause, place) in [
        (
            "sett(body, 1)",
            "unknown function sett; did you mean set?",
            "sett",
        ),
        (
            r#"set(body["é"], IsStrng(1))"#,
            "did you mean IsString?",
            "IsStrng",
        ),
        (
            "set(flags, SEVERITY_NUMBER_EROR)",
            "did you mean SEVERITY_NUMBER_ERROR?",
            "SEVERITY_NUMBER_EROR",
        ),
        ("flatten(body, dept=1)", "did you mean depth?", "dept"),
        ("set(bdy[\u{a0}(0)], 1)", "did you mean body?", "bdy"),
        (
            "set(body, ParseXML(body))",
            "ParseXML is unsupported",
            "ParseXML",
        ),
        (
            "set(body, Base64Decode(body))",
            "write Decode",
            "Base64Decode",
        ),
        (
            "set(body, span.name)",
            "cannot be reached from the log context",
            "span.name",
        ),
        (
            "set(body, resource.cache)",
            "cannot be reached",
            "resource.cache",
        ),
        (
            "convert_sum_to_gauge()",
            "needs the metric context",
            "convert_sum_to_gauge",
        ),
        (
            "set(severity_text[0], 1)",
            "severity_text cannot be indexed",
            "0",
        ),
        (
            "set(body)",
            "value is missing; the function is set(target, value)",
            "set(body)",
        ),
        ("set(body, 1, 2)", "too many arguments", "2"),
        ("set(body, target=3)", "given twice", "3"),
        ("set(value=1, body)", "follows one with a name", "body"),
        ("set(1, 2)", "expected a path", "1"),
        ("IsString(body)", "begins with an editor", "IsString(body)"),
        ("set(body, clear(body))", "an editor has no value", "clear"),
        ("set(body, 1) where flags", "expected a condition", "flags"),
        ("set(body, 1) where flags = 1", "expected ==", "="),
        ("set(body, 1) where true && true", "and, or and not", "&"),
        ("set(body, 1 == 1)", "cannot be used as a value", "1 == 1"),
        (r#"set(body, "a" + body)"#, "use Concat", r#""a""#),
        ("set(body, 'a')", "double quotes", "'"),
        (r#"set(body, "a)"#, "never closed", "\""),
        (r#"set(body, "\d")"#, "unknown escape", "\\"),
        ("set(body, 0x123)", "even number", "0x123"),
        (
            "set(body, 9223372036854775808)",
            "64-bit integer",
            "9223372036854775808",
        ),
        ("set(body, 1", "the text ends", ""),
        ("set(body, (v) => v)", "lambdas are unsupported", "=>"),
        (r#"delete_matching_keys(body, "(")"#, "regex", r#""(""#),
        ("limit(body, flags, [])", "expected a literal", "flags"),
    ] {
        let refusal = refusal(statement);
        let [message, text, carets] = refusal.lines().collect::<Vec<_>>()[..] else {
            panic!("{refusal}")
        };
        let marked: String = text
            .chars()
            .zip(carets.chars())
            .filter(|(_, mark)| *mark == '^')
            .map(|(c, _)| c)
            .collect();
        assert!(message.contains(cause) && marked == place, "{refusal}");
    }
}

#[test]
fn nesting_is_limited() {
    for (open, close) in [
        ("(", ")"),
        ("[", "]"),
        ("{\"a\":", "}"),
        ("IsString(", ")"),
        ("-(", ")"),
    ] {
        let nested = |depth| evaluate(&format!("{}1{}", open.repeat(depth), close.repeat(depth)));
        assert_eq!(nested(60).err(), None);
        assert!(nested(65).unwrap_err().contains("nested more than 64 deep"));
        assert!(nested(50_000).unwrap_err().len() < 400);
    }
}

#[test]
fn long_chains_are_not_nesting() {
    assert_eq!(
        evaluate(&format!("0{}", "+1".repeat(100_000))),
        Ok(json!(100_000))
    );
    assert!(
        Condition::compile(
            &format!("true{}", " or false".repeat(100_000)),
            Context::Log
        )
        .is_ok()
    );
    assert!(refusal(&" ".repeat((1 << 20) + 1)).contains("at most 1 MiB"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_has_a_value_or_a_short_refusal(
        expression in r#"(body|cache|IsString|nil|not |0x|\\u|[-+*/=<.,:"\\(){}\[\]019eé\u{a0} ]){0,12}"#,
    ) {
        if let Err(error) = evaluate(&expression) {
            prop_assert!(matches!(error.lines().count(), 1 | 3), "{}", error);
        }
    }
}
