//! The converters of types, strings, collections, encodings and hashes.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use crate::evaluate;

/// Each line is an expression, `=>`, and either its value as JSON or `!` and a part of its error.
fn check(table: &str) {
    for line in table.trim().lines() {
        let (expression, expected) = line.trim().split_once(" => ").expect("an arrow");
        let outcome = evaluate(expression);
        match expected.strip_prefix('!') {
            Some(cause) => {
                assert!(
                    outcome.as_ref().is_err_and(|error| error.contains(cause)),
                    "{line}: {outcome:?}"
                )
            }
            None => {
                assert_eq!(
                    outcome,
                    Ok(serde_json::from_str::<Json>(expected).expect("JSON")),
                    "{expression}"
                )
            }
        }
    }
}

#[test]
fn types_are_converted() {
    check(
        r#"
        Int(-2.9) => -2
        Int("+12") => 12
        Int(true) => 1
        Int(nil) => null
        Int(1.0e30) => !outside the range
        Int("1.5") => !not an int
        Int("9223372036854775808") => !not an int
        Int([1]) => !got a list
        Double(3) => 3.0
        Double("-.5e2") => -50.0
        Double("1_000.5") => 1000.5
        Double(false) => 0.0
        Double(nil) => null
        Double("1e999") => !not a float
        Double(" 1") => !not a float
        Bool("T") => true
        Bool("False") => false
        Bool(0.1) => true
        Bool(0) => false
        Bool(nil) => null
        Bool("yes") => !neither true nor false
        ParseInt("0xff", 0) => 255
        ParseInt("-0b1_01", 0) => -5
        ParseInt("0x_f", 0) => 15
        ParseInt("017", 0) => 15
        ParseInt("0", 0) => 0
        ParseInt("-Zz", 36) => -1295
        ParseInt("-0x8000000000000000", 0) => -9223372036854775808
        ParseInt("0x-1", 0) => !not an int
        ParseInt("0x", 0) => !not an int
        ParseInt("1__0", 0) => !not an int
        ParseInt("1_0", 10) => !not an int
        ParseInt("", 0) => !not an int
        ParseInt("1", 37) => !the base
        Log(1) => 0.0
        Log("2") => 0.6931471805599453
        Log(0) => !above zero
        Log(nil) => !got nil
        "#,
    );
}

#[test]
fn any_value_becomes_a_string() {
    check(
        r#"
        String(1.0) => "1"
        String(1.0e21) => "1e+21"
        String(0.0000001) => "1e-07"
        String([1.5e-10, "\"1e-7\b", 2.5e-9]) => "[1.5e-10,\"\\\"1e-7\\u0008\",2.5e-09]"
        String(true) => "true"
        String(0x01ff) => "01ff"
        String(nil) => null
        String("<a>") => "<a>"
        String({"b": [1, 2.5, nil, 0xff], "a": "<&>\n"}) => "{\"a\":\"<&>\\n\",\"b\":[1,2.5,null,\"/w==\"]}"
        String([]) => "[]"
        String(Duration("1s")) => "1000000000"
        String(Time("2024-03-05 10:20:30.5", "%F %T.%L", "UTC")) => "\"2024-03-05T10:20:30.5Z\""
        String(Double("NaN")) => !JSON
        "#,
    );
}

#[test]
fn types_are_tested_without_conversion() {
    check(
        r#"
        [IsString("1"), IsString(1), IsString(nil)] => [true, false, false]
        [IsInt(1), IsInt(1.0), IsInt("1")] => [true, false, false]
        [IsDouble(1.0), IsDouble(1)] => [true, false]
        [IsBool(false), IsBool("true")] => [true, false]
        [IsMap({}), IsMap([])] => [true, false]
        [IsList([]), IsList(0x01), IsList(Split("a", ","))] => [true, false, true]
        [IsEmpty(nil), IsEmpty(""), IsEmpty(0), IsEmpty(0.0), IsEmpty(false)] => [true, true, true, true, true]
        [IsEmpty({}), IsEmpty([]), IsEmpty(SpanID(0x0000000000000000))] => [true, true, true]
        [IsEmpty(" "), IsEmpty(0x00), IsEmpty([nil]), IsEmpty(-1)] => [false, false, false, false]
        IsString(Int("x")) => !not an int
        Coalesce([nil, "", "b"]) => ""
        Coalesce([log.attributes["nope"], 1, Int("x")]) => 1
        Coalesce([nil]) => null
        Coalesce([Int("x"), 1]) => !not an int
        Coalesce([]) => !at least one
        "#,
    );
}

#[test]
fn strings_are_joined_and_cut() {
    check(
        r#"
        Concat(["a", 1, true, log.attributes["nope"]], "-") => "a-1-true-<nil>"
        Concat(["", 1.5, 0x0a], ", ") => ", 1.5, 0a"
        Concat([[1, "a"], {"k": 2}], "") => "[1,\"a\"]{\"k\":2}"
        Concat(Split("a b", " "), "+") => "a+b"
        Concat([], "-") => ""
        Concat(log.attributes["nope"], "-") => ""
        Concat(["a"], 1) => !got an int
        Split("a,,b", ",") => ["a", "", "b"]
        Split("a,b", ",")[1] => "b"
        Split("hé", "") => ["h", "é"]
        Split("", ",") => [""]
        Split("", "") => []
        Split("a", ",")[1] => !outside a list
        Substring("abcdef", 1, 3) => "bcd"
        Substring("héllo", 0, 2, true) => "h"
        Substring("héllo", 2, 3, utf8_safe=true) => "ll"
        Substring("€", 1, 1, true) => ""
        Substring("abc", 1, 5) => !past the end
        Substring("abc", 1, 9223372036854775807) => !past the end
        Substring("abc", -1, 1) => !at least 0
        Substring("abc", 0, 0) => !at least 1
        Trim("  a b\t ") => "a b\t"
        Trim("é-aé", "-é") => "a"
        Trim(" a ", "") => " a "
        TrimPrefix("aab", "a") => "ab"
        TrimPrefix("ab", "b") => "ab"
        TrimSuffix(ToLowerCase("A.LOG"), ".log") => "a"
        TrimSuffix(1, "1") => !got an int
        [HasPrefix("abc", "ab"), HasPrefix("abc", "c"), HasPrefix("", "")] => [true, false, true]
        [HasSuffix("abc", "bc"), HasSuffix("abc", "a")] => [true, false]
        HasPrefix(log.attributes["x"], "a") => !got nil
        "#,
    );
}

#[test]
fn cases_change() {
    check(
        r#"
        ToLowerCase("ÀB ΟΔΟΣ İ") => "àb οδοσ i"
        ToUpperCase("straße é") => "STRAßE É"
        ToSnakeCase("httpStatus") => "http_status"
        ToSnakeCase(" JSONData2x-é.B ") => "json_data_2_x_é_b"
        ToCamelCase("http_status") => "HttpStatus"
        ToCamelCase("HTTPServer 2go/é.xY") => "Httpserver2GoXY"
        ConvertCase("aB", "lower") => "ab"
        ConvertCase("aB", "upper") => "AB"
        ConvertCase("aB", to_case="snake") => "a_b"
        ConvertCase("", "camel") => ""
        ConvertCase("a", "title") => !expected one of
        "#,
    );
}

#[test]
fn regexes_are_read_as_go_reads_them() {
    check(
        r#"
        IsMatch(404, "^4") => true
        IsMatch(log.attributes["x"], ".*") => false
        IsMatch({"a": 1}, "^{\"a\":1}$") => true
        IsMatch("ab", Concat(["^a", "b$"], "")) => true
        [IsMatch("٣", "\\d"), IsMatch("é", "\\w"), IsMatch("\u00a0", "\\s")] => [false, false, false]
        [IsMatch("é", "^\\W$"), IsMatch("é", "^[\\D]$"), IsMatch("éa", "\\ba")] => [true, true, true]
        [IsMatch("aa", "a\\Ba"), IsMatch("é", "^\\p{L}$"), IsMatch("1", "\\p{^L}")] => [true, true, true]
        IsMatch("a-.", "^[\\w-.]+$") => true
        IsMatch("[]&~", "^[][&&~~]+$") => true
        IsMatch("/u/{id}", "^/u/{id}$") => true
        [IsMatch("aa", "^a{2}$"), IsMatch("a{,2}", "^a{,2}$")] => [true, true]
        [IsMatch("a.*", "^\\Qa.*\\E$"), IsMatch("ab", "\\Qa.")] => [true, false]
        IsMatch("<A\n", "^\\<[\\x40-\\x{42}]\\012$") => true
        IsMatch("aZ-", "(?i)^[[:digit:]A-Z-]+$") => true
        IsMatch("a", "(") => !invalid regex: unclosed group
        IsMatch("aa", "(a)\\1") => !invalid regex
        IsMatch("a", "[a") => !invalid regex
        "#,
    );
}

#[test]
fn format_follows_printf() {
    check(
        r#"
        Format("%03d", [7]) => "007"
        Format("%s=%v %t 100%%", ["a", 1, true]) => "a=1 true 100%"
        Format("%5d|%-5d|%+d|% d|%05d|%.3d|%.0d", [1, 2, 3, 4, -5, 6, 0]) => "    1|2    |+3| 4|-0005|006|"
        Format("%x %#X %o %#o %O %b %#06x", [-255, 255, 8, 8, 8, 5, 1]) => "-ff 0XFF 10 010 0o10 101 0x000001"
        Format("%c %q %U", [233, 97, 233]) => "é 'a' U+00E9"
        Format("%f %.2f %08.3f %+.0f", [1.5, 2.675, -3.14159, 2.5]) => "1.500000 2.67 -003.142 +2"
        Format("%e %.1E", [1234.5678, 0.00012]) => "1.234568e+03 1.2E-04"
        Format("%v %v %v %v %g", [1.0, 123456.0, 1.0e21, 0.00001, 1234567.0]) => "1 123456 1e+21 1e-05 1.234567e+06"
        Format("%.3g %.3g %.10g %.0g", [1234.0, 100.0, 0.5, 25.1]) => "1.23e+03 100 0.5 3e+01"
        Format("%f %5v %v", [Double("inf"), Double("nan"), Double("-inf")]) => "+Inf   NaN -Inf"
        Format("%4s|%-4s|%.2s|%03s", ["é", "a", "héllo", "a"]) => "   é|a   |hé|00a"
        Format("%q %+q %#v", ["a\"é\n\u00a0\u0001", "é", "s"]) => "\"a\\\"é\\n\\u00a0\\x01\" \"\\u00e9\" \"s\""
        Format("%x % X %#x %v %s", ["hi", 0x0aff, "a", 0x0102, 0x6869]) => "6869 0A FF 0x61 [1 2] hi"
        Format("%v %02d", [["a", 1, nil], [1, 2]]) => "[a 1 <nil>] [01 02]"
        Format("%T %T %T %T", [1, 1.5, "", nil]) => "int64 float64 string <nil>"
        Format("%[2]s %[1]s %s", ["a", "b"]) => "b a b"
        Format("%*d|%.*f|%*d", [3, 1, 1, 2.25, -3, 1]) => "  1|2.2|1  "
        Format("%v %s %d", [Duration("1h2.5s"), Duration("-1500us"), Duration("1us")]) => "1h0m2.5s -1.5ms 1000"
        Format("%v", [Time("2024-03-05 10:20:30", "%F %T", "UTC")]) => "2024-03-05 10:20:30 +0000 UTC"
        "#,
    );
}

#[test]
fn format_shows_mismatches_in_its_text() {
    check(
        r#"
        Format("%d %s %f %v %s", ["a", 1, 2, nil, nil]) => "%!d(string=a) %!s(int64=1) %!f(int64=2) <nil> %!s(<nil>)"
        Format("%s %d", ["a"]) => "a %!d(MISSING)"
        Format("x", [1, "a", nil]) => "x%!(EXTRA int64=1, string=a, <nil>)"
        Format("%é 5%", [true]) => "%!é(bool=true) 5%!(NOVERB)"
        Format("%[3]d %[x]d", [1]) => "%!d(BADINDEX) %!d(BADINDEX)"
        Format("%*d", ["a", 1]) => "%!(BADWIDTH)1"
        "#,
    );
}

#[test]
fn addresses_and_card_numbers_are_checked() {
    check(
        r#"
        IsInCIDR("10.1.2.3", ["192.168.0.0/16", "10.9.9.9/8"]) => true
        IsInCIDR("::ffff:10.0.0.1", ["10.0.0.0/8"]) => true
        IsInCIDR("fd00::1", [ToLowerCase("FD00::/8")]) => true
        IsInCIDR("11.0.0.1", ["10.0.0.0/8", "::/0"]) => false
        IsInCIDR("host", ["0.0.0.0/0"]) => false
        IsInCIDR("10.0.0.1", ["10.0.0.0/33"]) => !expected networks
        IsValidLuhn("4111 1111 1111 1111") => true
        IsValidLuhn(79927398713) => true
        IsValidLuhn("79927398710") => false
        IsValidLuhn(" ") => false
        IsValidLuhn("41-11") => !only digits
        IsValidLuhn(nil) => !got nil
        "#,
    );
}

#[test]
fn collections_are_read() {
    check(
        r#"
        [Len("héllo"), Len([1, 2]), Len({"a": 1}), Len(0x010203)] => [6, 2, 1, 3]
        Len(nil) => !got nil
        [Index("héllo", "l"), Index("a", "b"), Index("a", "")] => [3, -1, 0]
        [Index(["a", 2], 2.0), Index([[1], nil], nil), Index([], 1)] => [1, 1, -1]
        Index("a1", 1) => !got an int
        Index({}, 1) => !got a map
        [ContainsValue([1, "a"], 1.0), ContainsValue([1], "1")] => [true, false]
        [ContainsValue([{"a": 1}], {"a": 1}), ContainsValue([nil], nil)] => [true, true]
        ContainsValue("a", "a") => !got a string
        Sort(Keys({"b": 1, "a": 2})) => ["a", "b"]
        Sort(Values({"b": 2, "a": 1})) => [1, 2]
        Keys([]) => !got a list
        Values({}) => []
        Sort([10, 9, -1]) => [-1, 9, 10]
        Sort([9007199254740993, 9007199254740992]) => [9007199254740992, 9007199254740993]
        Sort([1, 2.5, 10], "desc") => [10, 2.5, 1]
        Sort([10, "9", true, nil, 1.5]) => [null, 1.5, 10, "9", true]
        Sort([2, [1], 1]) => [2, [1], 1]
        Sort([1], "up") => !expected asc or desc
        Sort("a") => !got a string
        SliceToMap(["a", 1]) => {"0": "a", "1": 1}
        SliceToMap([{"k": "a", "v": 1}], ["k"]) => {"a": {"k": "a", "v": 1}}
        SliceToMap([{"k": "a", "v": {"n": 1}}, {"k": "a", "v": {"n": 2}}], ["k"], ["v", "n"]) => {"a": 2}
        SliceToMap([{"v": 1}], value_path=["v"]) => {"0": 1}
        SliceToMap([{"k": 1}], ["k"]) => !got an int
        SliceToMap([{"k": "a"}], ["x"]) => !no key
        SliceToMap([1], ["k"]) => !expected a map
        "#,
    );
}

#[test]
fn text_is_encoded_and_decoded() {
    check(
        r#"
        Base64Encode("a?>>") => "YT8+Pg=="
        Base64Encode("a?>>", "base64-raw") => "YT8+Pg"
        Base64Encode("a?>>", "base64-url") => "YT8-Pg=="
        Base64Encode("a?>>", variant="base64-raw-url") => "YT8-Pg"
        Base64Encode(1) => !got an int
        Decode("YT8+\r\nPg==", "base64") => "a?>>"
        Decode("YT8-Ph", "base64-raw-url") => "a?>>"
        Decode(0xe980, "ISO-8859-1") => "é\u0080"
        Decode(0xe98081, "windows-1252") => "é€\ufffd"
        Decode(0x6800e900, "utf16") => "hé"
        Decode(0x006800e9, "UTF-16BE") => "hé"
        Decode(0x82a0, "Shift_JIS") => "あ"
        Decode(0x61ff, "us-ascii") => "a\ufffd"
        Hex(Decode("AP8=", "base64")) => "00ff"
        Decode("YQ", "base64") => !not in that variant
        Decode("a", "morse") => !character set
        Decode(1, "utf-8") => !got an int
        [Hex("hé"), Hex(0x0aff), Hex(true), Hex(nil)] => ["68c3a9", "0aff", "01", ""]
        [Hex(-2), Hex(1.5)] => ["fffffffffffffffe", "3ff8000000000000"]
        Hex([1]) => !got a list
        "#,
    );
}

#[test]
fn hashes_and_ids_have_their_known_values() {
    check(
        r#"
        FNV("name") => -4270347329889690746
        MD5("abc") => "900150983cd24fb0d6963f7d28e17f72"
        SHA1("abc") => "a9993e364706816aba3e25717850c26c9cd0d89d"
        SHA256("abc") => "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
        Substring(SHA512("abc"), 96, 32) => "454d4423643ce80e2a9ac94fa54ca49f"
        Murmur3Hash("hello") => "47fa8b24"
        Murmur3Hash128("hello") => "029bbd41b3a7d8cb191dae486a901e5b"
        XXH3("") => "2d06800538d394c2"
        XXH128("") => "99aa06d3014798d86001c324468d497f"
        SHA256(1) => !got an int
        IsMatch(UUID(), "^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$") => true
        IsMatch(UUIDv7(), "^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$") => true
        Index([UUID(), UUIDv7()], UUID()) => -1
        Format("%s", [SpanID(0x0102030405060708)]) => "0102030405060708"
        Format("%s", [TraceID("0102030405060708090A0B0C0D0E0F10")]) => "0102030405060708090a0b0c0d0e0f10"
        String(SpanID("abcdefgh")) => "6162636465666768"
        SpanID("010203040506070g") => !8 bytes or 16 hex digits
        TraceID(0x01) => !16 bytes or 32 hex digits
        "#,
    );
}

#[test]
fn what_go_would_garble_stays_valid() {
    check(
        r#"
        Substring("héllo", 0, 2) => "h\ufffd"
        Decode("AP8=", "base64") => "0x00ff"
        Format("%v", [{"b": nil, "a": 1}]) => "map[a:1 b:<nil>]"
        "#,
    );
}

#[test]
fn what_is_too_large_or_unsupported_is_refused() {
    check(
        r#"
        Len(Format("%.10000f", [1.0])) => 10002
        Format("%10001d", [1]) => !at most 10000
        Format("%.*f", [-9223372036854775807, 1.0]) => !at most 10000
        Concat(Split(Format("%10000d", [1]), ""), Format("%10000d", [1])) => !larger than 64 MiB
        Format("%10000s", [Split(Format("%10000d", [1]), "")]) => !larger than 64 MiB
        IsMatch("a", Format("%10000s", [Split(Format("%200d", [1]), "")])) => !at most 1 MiB
        Format("%x", [1.5]) => !%x is not supported for a float
        Base64Encode("a", "base32") => !expected base64
        "#,
    );
}

#[test]
fn errors_do_not_quote_values() {
    for call in [
        "Int(_)",
        "Double(_)",
        "Bool(_)",
        "IsValidLuhn(_)",
        "SpanID(_)",
        r#"IsMatch("", _)"#,
        r#"Decode("", _)"#,
    ] {
        let error = evaluate(&call.replace('_', r#"ToLowerCase("(HUNTER22")"#)).unwrap_err();
        assert!(!error.contains("hunter"), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_format_gives_text_or_a_stated_refusal(format in r"(%[-+# 0]{0,2}[0-9*.\[\]]{0,4}[a-zA-Zé%]?){0,5}") {
        let outcome = evaluate(&format!(r#"Format("{format}", [3, -1.5, "é", nil, [0x01, true], {{"a": 0}}])"#));
        prop_assert!(outcome.as_ref().err().is_none_or(|error| error.contains("is not supported")), "{outcome:?}");
    }

    #[test]
    fn any_pattern_matches_or_is_called_invalid(pattern in r"[\\\[\]{}()^:,&QEpxdb0-2é*-]{0,10}") {
        let outcome = evaluate(&format!(r#"IsMatch("é", {pattern:?})"#));
        prop_assert!(outcome.as_ref().err().is_none_or(|error| error.contains("invalid regex")), "{outcome:?}");
    }

    #[test]
    fn splitting_and_base64_are_undone(text in "[ab,é€]{0,12}", delimiter in "[a,é]{0,2}") {
        let decoded = format!(r#"Decode(Base64Encode("{text}"), "base64")"#);
        let joined = evaluate(&format!(r#"Concat(Split({decoded}, "{delimiter}"), "{delimiter}")"#));
        prop_assert_eq!(joined, Ok(json!(text)));
    }
}
