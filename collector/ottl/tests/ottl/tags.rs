//! `MatchesTag`.

use freshet_ottl::TagPattern;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::evaluate;

fn matches(tag: &str, pattern: &str) -> Result<serde_json::Value, String> {
    evaluate(&format!("MatchesTag({}, {})", json!(tag), json!(pattern)))
}

#[test]
fn patterns_match_as_in_fluentd() {
    for (pattern, matching, others) in [
        ("a.b", "a.b", "aab A.b a.b.c"),
        ("a*", "a ab abc", "a.b ab.c ba"),
        ("*a", "a ba cba", "ab"),
        ("a.*", "a.b", "ab a a.b.c"),
        ("a.*.c", "a.b.c", "a.c"),
        ("a.**", "a a.b a.b.c", "ab ab.c"),
        ("a**", "a ab a.b ab.d.e", "ba"),
        ("**.a", "a b.a d.e.a", "ba c.ba"),
        ("**a", "a ba c.ba d.e.a", "ab"),
        ("a.**.b", "a.b a.x.y.b", "ab a.xb"),
        ("a.**b", "a.b a.x.yb", "ab"),
        ("a.{b,c}.**", "a.b a.c", "a.d a.cd"),
        ("a.{b.**,c}", "a.b a.b.c a.c", "a.c.d"),
        ("{a.**,c}{.d,e}", "a.d a.x.d a.e ce", "ae"),
        ("{a,{b,c}d}", "a bd cd", "b ad"),
        ("a.b.** a.c", "a.b a.b.c a.c", "a.c.d"),
        (r"/a\..*/", "a.b.c", "b.b.c b.a.c"),
        (r"/(?!a\.).*/", "b.b.c", "a.b.c"),
        (r"/(?=[a)])(?!(ab|ac)$).*/ z", "a abc ) z", "ab ac b"),
        (
            "griddb_**",
            "griddb_error griddb_pc_status griddb_a.b",
            "griddb",
        ),
        ("foo.bar.**", "foo.bar foo.bar.x", "foo.barx derive.foo.bar"),
        (r"a\*\{ a?[b] é,}", "a*{ a?[b] é,}", "ab{ axb é"),
    ] {
        for (tags, expected) in [(matching, true), (others, false)] {
            for tag in tags.split(' ') {
                assert_eq!(
                    matches(tag, pattern),
                    Ok(json!(expected)),
                    "{pattern} on {tag}"
                );
            }
        }
    }
}

#[test]
fn a_record_without_a_tag_matches_nothing() {
    assert_eq!(
        evaluate(r#"MatchesTag(log.attributes["fluent.tag"], "**")"#),
        Ok(json!(false))
    );
    assert!(
        evaluate(r#"MatchesTag(1, "**")"#)
            .unwrap_err()
            .contains("expected a string")
    );
}

#[test]
fn a_bad_pattern_is_refused_with_its_cause() {
    let nested = |depth| "{".repeat(depth) + "a" + &"}".repeat(depth);
    assert_eq!(matches("a", &nested(32)), Ok(json!(true)));
    for (pattern, cause) in [
        (" ".to_owned(), "is empty"),
        ("{a, b}".to_owned(), "never closed"),
        ("/a".to_owned(), "must end in /"),
        ("/(?!a/".to_owned(), "unclosed group"),
        ("/a(?!b).*/".to_owned(), "look-around"),
        (nested(33), "more than 32 deep"),
        ("/a/ ".repeat(65), "at most 64 regexes"),
        ("a".repeat(70_000), "64 KiB"),
    ] {
        assert!(
            matches("a", &pattern).unwrap_err().contains(cause),
            "{cause}"
        );
    }
}

#[test]
fn a_pattern_that_would_make_a_backtracking_matcher_hang_is_answered() {
    let pattern = TagPattern::new(&("**a".repeat(40) + "b")).unwrap();
    assert!(!pattern.matches(&"a".repeat(100_000)));
}

/// Matches part by part, for patterns whose wildcards are whole parts.
fn by_parts(pattern: &[&str], tag: &[&str]) -> bool {
    match pattern {
        [] => tag.is_empty(),
        ["**", rest @ ..] => (0..=tag.len()).any(|taken| by_parts(rest, &tag[taken..])),
        [part, rest @ ..] => {
            tag.first()
                .is_some_and(|first| *part == "*" || part == first)
                && by_parts(rest, &tag[1..])
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn whole_parts_match_as_lists_do(pattern in r"(\*\*\.)?[ab*](\.[ab*]|\.\*\*\.[ab*]){0,2}(\.\*\*)?", tag in r"[ab](\.[ab]){0,4}") {
        let expected = by_parts(&Vec::from_iter(pattern.split('.')), &Vec::from_iter(tag.split('.')));
        prop_assert_eq!(TagPattern::new(&pattern).unwrap().matches(&tag), expected);
    }
}
