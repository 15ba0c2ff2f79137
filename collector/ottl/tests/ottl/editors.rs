//! The editors that work on any signal.

use freshet_ottl::Context;
use proptest::prelude::*;
use serde_json::{Value as Json, json};

use crate::{attributes_after, logs, run, verdicts};

/// `before` is an OTTL map, and `@` in the statement stands for the attributes.
fn edit(before: &str, statement: &str) -> Result<Json, String> {
    attributes_after(&[
        &format!("set(attributes, {before})"),
        &statement.replace('@', "log.attributes"),
    ])
}

/// Each line is the attributes, a statement, and then the attributes as JSON or a part of the
/// error.
fn check(table: &str) {
    for line in table.trim().lines() {
        let [before, statement, expected] = line.trim().split(" ;; ").collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        match (
            edit(before, statement),
            serde_json::from_str::<Json>(expected),
        ) {
            (Ok(after), Ok(expected)) => assert_eq!(after, expected, "{line}"),
            (Err(error), Err(_)) => assert!(error.contains(expected), "{line}: {error}"),
            (outcome, _) => panic!("{line}: {outcome:?}"),
        }
    }
}

#[test]
fn set_and_clear() {
    check(
        r#"
        {} ;; set(@["a"]["b"], 1) ;; {"a":{"b":1}}
        {} ;; set(@["l"][2], "x") ;; {"l":[null,null,"x"]}
        {"l":[1]} ;; set(@["l"][1], 2) ;; outside a list of 1
        {} ;; set(@["l"][1000000000], 2) ;; outside a list
        {"a":1} ;; set(@["a"]["b"], 2) ;; only a map or a list
        {} ;; set(@["b"], @["nope"]) ;; {"b":null}
        {"c":"200"} ;; set(@["ok"], true) where @["c"] == 200 ;; {"c":"200"}
        {"a":1} ;; set(@["copy"], @) ;; {"a":1,"copy":{"a":1}}
        {"k":"a"} ;; set(@[@["k"]], 2) ;; {"k":"a","a":2}
        {"a":1} ;; set(@, nil) ;; {}
        {} ;; set(log.severity_text, nil) ;; expected a string but got nil
        {} ;; set(@["t"], log.time) ;; a time cannot be stored
        {"a":"x"} ;; clear(@["a"]) ;; {"a":""}
        {"a":1.5} ;; clear(@["a"]) ;; {"a":0.0}
        {"a":[1]} ;; clear(@["a"]) ;; {"a":[]}
        {"a":true} ;; clear(@) ;; {}
        "#,
    );
}

#[test]
fn lists() {
    check(
        r#"
        {"t":"a"} ;; append(@["t"], values=["b","c"]) ;; {"t":["a","b","c"]}
        {} ;; append(@["t"], 1, [true]) ;; {"t":[1,true]}
        {"t":[1]} ;; append(@["t"], values=@["t"]) ;; {"t":[1,1]}
        {"t":{}} ;; append(@["t"], 1) ;; a map cannot be appended to
        {} ;; append(@["t"]) ;; needs value or values
        {"l":[1,2,3,4]} ;; delete_index(@["l"], 1, 3) ;; {"l":[1,4]}
        {"l":[1,2]} ;; delete_index(@["l"], 1) ;; {"l":[1]}
        {"l":[1,2]} ;; delete_index(@["l"], 1, 1) ;; {"l":[1,2]}
        {"l":[]} ;; delete_index(@["l"], 0, 0) ;; {"l":[]}
        {"l":[]} ;; delete_index(@["l"], 0) ;; not a range
        {"l":[1,2]} ;; delete_index(@["l"], 2, 2) ;; not a range
        {"l":[1,2]} ;; delete_index(@["l"], -1) ;; not a range
        {"l":[1,2]} ;; delete_index(@["l"], 9223372036854775807) ;; not a range
        {} ;; delete_index(@["l"], 0) ;; expected a list but got nil
        "#,
    );
}

#[test]
fn maps() {
    check(
        r#"
        {"a":1,"b":2} ;; delete_key(@, "a") ;; {"b":2}
        {"m":{"a":1}} ;; delete_key(@["m"], "nope") ;; {"m":{"a":1}}
        {} ;; delete_key(@["m"], "a") ;; expected a map but got nil
        {"db.pass":1,"u":2} ;; delete_matching_keys(@, "pass") ;; {"u":2}
        {"db.pass":1,"u":"^d"} ;; keep_matching_keys(@, @["u"]) ;; {"db.pass":1}
        {"a":1,"b":2,"c":3} ;; keep_keys(@, ["c","a"]) ;; {"a":1,"c":3}
        {"a":"b","b":2} ;; keep_keys(@, [@["a"]]) ;; {"b":2}
        {"a":1} ;; keep_keys(@, []) ;; {}
        {"n":0,"z":2} ;; merge_maps(@, {"n":1.0,"m":3}, "upsert") ;; {"n":1.0,"z":2,"m":3}
        {"n":0,"z":2} ;; merge_maps(@, {"n":1.0,"m":3}, "insert") ;; {"n":0,"z":2,"m":3}
        {"n":0,"z":2} ;; merge_maps(@, {"n":1.0,"m":3}, "update") ;; {"n":1.0,"z":2}
        {} ;; merge_maps(@, {}, "merge") ;; expected one of "insert", "update", "upsert"
        {"a":1,"b":2,"c":3} ;; limit(@, 2, ["c"]) ;; {"a":1,"c":3}
        {"a":1,"b":2,"c":3} ;; limit(@, 2, ["nope"]) ;; {"a":1,"b":2}
        {} ;; limit(@, 1, ["a","b"]) ;; less than the number of priority keys
        {} ;; limit(@, -1, []) ;; cannot be negative
        {"s":"héllo","n":12345} ;; truncate_all(@, 2) ;; {"s":"h","n":12345}
        {"s":"héllo"} ;; truncate_all(@, 2, false) ;; {"s":"h"}
        {"s":"abcdef","t":"abcd"} ;; truncate_all(@, 4, truncation_marker="..") ;; {"s":"ab..","t":"abcd"}
        {} ;; truncate_all(@, 1, true, "..") ;; longer than the limit
        {"i":1,"f":1.5,"b":0x01,"n":nil,"s":"x"} ;; stringify_all(@) ;; {"i":"1","f":"1.5","b":"AQ==","n":"","s":"x"}
        {"m":{"a":[true]}} ;; stringify_all(@) ;; {"m":"{\"a\":[true]}"}
        "#,
    );
}

#[test]
fn flatten() {
    check(
        r#"
        {"a":{"b":1},"l":[7,8]} ;; flatten(@, "p") ;; {"p.a.b":1,"p.l.0":7,"p.l.1":8}
        {"a":{"b":{"c":1}}} ;; flatten(@, depth=1) ;; {"a.b":{"c":1}}
        {"l":[{"a":1}]} ;; flatten(@, depth=1) ;; {"l.0":{"a":1}}
        {"l":[{"a":1},[2,3]],"e":{},"f":[]} ;; flatten(@) ;; {"l.0.a":1,"l.10":2,"l.11":3}
        {"a":{"b":1},"a.b":2} ;; flatten(@) ;; {"a.b":2}
        {"a":{"b":1},"a.b":2,"l":[7,8]} ;; flatten(@, resolveConflicts=true) ;; {"a.b":1,"a.b.0":2,"l":7,"l.0":8}
        {} ;; flatten(@, depth=0) ;; at least 1
        "#,
    );
}

#[test]
fn regex_replacements() {
    check(
        r##"
        {"s":"id=12 id=7"} ;; replace_pattern(@["s"], "id=(\\d+)", "#$1") ;; {"s":"#12 #7"}
        {"s":"ab"} ;; replace_pattern(@["s"], "(?P<x>a)", "${x}$$$1x") ;; {"s":"a$b"}
        {"s":"baac"} ;; replace_pattern(@["s"], "a*", "-") ;; {"s":"-b-c-"}
        {"s":1} ;; replace_pattern(@["s"], "1", "2") ;; matches a number
        {"s":1.0} ;; replace_pattern(@["s"], "1", "2") ;; matches a number
        {"s":[2,0.1,true]} ;; replace_pattern(@["s"], "1|true", "x") ;; {"s":[2,0.1,true]}
        {"s":{"a":["b",{"c":"ab"}]}} ;; replace_pattern(@["s"], "b", "x") ;; {"s":{"a":["x",{"c":"ax"}]}}
        {"s":0x61ff61} ;; replace_pattern(@["s"], "a", "b") ;; {"s":"0x62ff62"}
        {"s":"a","m":{"l":["a"]}} ;; replace_all_patterns(@, "value", "a", "b") ;; {"s":"b","m":{"l":["b"]}}
        {"l":[{"pw":1,"a":{"pw":2}}],"pw":3} ;; delete_nested_keys(@, "pw") ;; {"l":[{"a":{}}]}
        {"l":[{"pw":1}]} ;; delete_nested_keys(@["l"], "pw") ;; {"l":[{}]}
        {"s":"pw"} ;; delete_nested_keys(@["s"], "pw") ;; {"s":"pw"}
        {} ;; replace_pattern(@["s"], "", "2") ;; {}
        {"s":"u=abc!"} ;; replace_pattern(@["s"], "u=(\\w+)", "$1", MD5, "u=%s") ;; {"s":"u=900150983cd24fb0d6963f7d28e17f72!"}
        {"s":"a"} ;; replace_pattern(@["s"], "a", "b", replacement_format="<%s>") ;; {"s":"b"}
        {} ;; replace_pattern(@["s"], "a", "b", MD5, "%d") ;; needs one %s
        {"s":"a"} ;; replace_pattern(@["s"], "a", "b", IsString) ;; expected a string but got a bool
        {"k8s_pod":"x_y"} ;; replace_all_patterns(@, "key", "_", ".") ;; {"k8s.pod":"x_y"}
        {"a_b":1,"a.b":2} ;; replace_all_patterns(@, "key", "_", ".") ;; {"a.b":2}
        {"a_b":"x_y","n":1} ;; replace_all_patterns(@, "value", "_", ".") ;; {"a_b":"x.y","n":1}
        {} ;; replace_all_patterns(@, "keys", "_", ".") ;; expected one of "key", "value"
        "##,
    );
}

#[test]
fn glob_replacements() {
    check(
        r#"
        {"p":"/u/7/cart"} ;; replace_match(@["p"], "/u/*", "/u/{id}") ;; {"p":"/u/{id}"}
        {"p":"x/u/7"} ;; replace_match(@["p"], "/u/*", "$1") ;; {"p":"x/u/7"}
        {"p":"a\nb"} ;; replace_match(@["p"], "a**", "$1") ;; {"p":"$1"}
        {"p":"x"} ;; replace_match(@["p"], "*", "abc", MD5, "h:%s") ;; {"p":"h:900150983cd24fb0d6963f7d28e17f72"}
        {"a":"é","b":"ab","n":12} ;; replace_all_matches(@, "?", "") ;; {"a":"","b":"ab","n":12}
        {"a":"b1","b":"d1","c":"bx"} ;; replace_all_matches(@, "[a-c][!x]", "") ;; {"a":"","b":"d1","c":"bx"}
        {"a":"x.y","b":"z","c":"x-y"} ;; replace_all_matches(@, "{x.y,z}", "") ;; {"a":"","b":"","c":"x-y"}
        {"a":"*","b":"b"} ;; replace_all_matches(@, "\\*", "") ;; {"a":"","b":"b"}
        {} ;; replace_match(@["p"], "[a", "") ;; never closed
        {} ;; replace_match(@["p"], "{a", "") ;; never closed
        "#,
    );
}

#[test]
fn a_repeated_key_is_deleted_everywhere() {
    let secret = json!({"key": "secret", "value": {"intValue": 1}});
    let mut data = logs(json!([{"attributes": [secret, secret]}]));
    run(
        &mut data,
        Context::Log,
        &[r#"delete_key(attributes, "secret")"#],
    )
    .unwrap();
    assert_eq!(
        verdicts(&mut data, Context::Log, "attributes == {}"),
        Ok(vec![true])
    );
}

#[test]
fn a_value_cannot_grow_without_end() {
    let large = json!({"body": {"stringValue": "x".repeat(1 << 20)}});
    let many_keys = format!("set(cache[body], [{}0])", "0,".repeat(100));
    for (statements, problem) in [
        (
            &[r#"set(resource.attributes["a"], [resource.attributes["a"]])"#][..],
            "nested more than 100 deep",
        ),
        (
            &[r#"replace_pattern(body, "x", body)"#],
            "larger than 64 MiB",
        ),
        (&[&many_keys, "flatten(cache)"], "larger than 64 MiB"),
    ] {
        let mut data = logs(
            std::iter::once(large.clone())
                .chain(vec![json!({}); 101])
                .collect(),
        );
        let error = run(&mut data, Context::Log, statements).unwrap_err();
        assert!(error.contains(problem), "{statements:?}: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Large enough for the look-ups to change from scans to an index.
    #[test]
    fn merging_agrees_with_a_plain_map(
        target in prop::collection::btree_map("[a-j]{2}", 0..9_i64, 0..80),
        source in prop::collection::btree_map("[a-j]{2}", 0..9_i64, 0..80),
    ) {
        let merged = edit(&json!(target).to_string(), &format!(r#"merge_maps(@, {}, "upsert")"#, json!(source)));
        let mut expected = target;
        expected.extend(source);
        prop_assert_eq!(merged, Ok(json!(expected)));
    }
}
