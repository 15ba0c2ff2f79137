//! The rules of GridDB's Web API that the exporter depends on. Run with `FRESHET_TEST_GRIDDB`,
//! these tests show that the stand-in has them right.

use serde_json::{Value, json};

use crate::support::griddb::{Call, GridDb, call, layout};

const TIMES: [&str; 3] = [
    "2018-09-20T12:08:21.001Z",
    "2018-09-20T12:08:21.002Z",
    "2018-09-20T12:08:21.003Z",
];

/// A status, an error code, and part of the message.
type Refusal = (u16, u32, &'static str);

const UNCONVERTIBLE: Refusal = (400, 0, "cannot be converted to");
const UNSTORABLE: Refusal = (400, 60_079, "Column[");

fn put(db: &GridDb, container: &str, rows: impl ToString) -> (u16, Value) {
    db.ask("PUT", &format!("/containers/{container}/rows"), rows)
}

#[track_caller]
fn assert_refused((status, body): (u16, Value), (expected, code, message): Refusal, case: &str) {
    assert_eq!(
        (status, &body["errorCode"]),
        (expected, &json!(code)),
        "{case:.80}: {body}"
    );
    assert!(
        body["errorMessage"].as_str().unwrap().contains(message),
        "{case:.80}: {body}"
    );
}

#[test]
fn values_are_converted_with_all_the_traps() {
    let db = GridDb::new();
    let cases = [
        ("BOOL", "true", json!(true)),
        ("BOOL", r#""TRUE""#, json!(true)),
        ("BOOL", "1", json!(false)),
        ("STRING", "1.50", json!("1.50")),
        ("BYTE", "-128", json!(-128)),
        ("SHORT", r#""12""#, json!(12)),
        ("INTEGER", "null", json!(null)),
        ("LONG", "9223372036854775807", json!(i64::MAX)),
        ("FLOAT", "0.1", json!(0.1)),
        ("DOUBLE", r#""9.813""#, json!(9.813)),
        ("DOUBLE", "0.0", json!(0.0)),
        ("DOUBLE", r#""NaN""#, json!("NaN")),
        ("BLOB", r#""aGk=""#, json!("aGk=")),
        ("BLOB", r#""hello world""#, json!("helloworlQ==")),
        ("GEOMETRY", r#""POINT(1 2)""#, json!("POINT(1 2)")),
        ("STRING_ARRAY", r#"["a",1]"#, json!(["a", "1"])),
        ("LONG_ARRAY", "[]", json!([])),
        (
            "TIMESTAMP",
            r#""1970-01-01T00:00:00.000Z""#,
            json!("1970-01-01T00:00:00.000Z"),
        ),
        (
            "TIMESTAMP",
            r#""9999-12-31T23:59:59.999Z""#,
            json!("9999-12-31T23:59:59.999Z"),
        ),
        (
            "TIMESTAMP",
            r#""2018-09-20T12:08:21.5Z""#,
            json!("2018-09-20T12:08:21.005Z"),
        ),
        (
            "TIMESTAMP",
            r#""2018-09-20T12:08:21.112345678Z""#,
            json!("2018-09-21T19:20:46.678Z"),
        ),
        (
            "TIMESTAMP",
            r#""2018-02-30T12:08:21.112Zjunk""#,
            json!("2018-03-02T12:08:21.112Z"),
        ),
        (
            "TIMESTAMP_ARRAY",
            r#"["2018-09-20T12:08:21.112345Z"]"#,
            json!(["2018-09-20T12:10:13.345Z"]),
        ),
        (
            "TIMESTAMP MICROSECOND",
            r#""2018-09-20T12:08:21.112345999Z""#,
            json!("2018-09-20T12:08:21.112345Z"),
        ),
        (
            "TIMESTAMP NANOSECOND",
            r#""2018-09-20T12:08:21+09:00""#,
            json!("2018-09-20T03:08:21.000000000Z"),
        ),
    ];
    for (at, (column_type, sent, stored)) in cases.into_iter().enumerate() {
        let name = format!("c{at}");
        db.collection(&name, &format!("v {column_type}"));
        assert_eq!(
            put(&db, &name, format!("[[{sent}]]")),
            (200, json!({"count": 1})),
            "{column_type} {sent}"
        );
        assert_eq!(db.rows(&name), json!([[stored]]), "{column_type} {sent}");
    }
}

/// Puts each value after a row of null and before another, and expects `left` to be stored.
#[track_caller]
fn assert_values_refused(cases: &[(&str, &str, Refusal)], left: Value) {
    let db = GridDb::new();
    for (at, (column_type, sent, refusal)) in cases.iter().enumerate() {
        let name = format!("c{at}");
        let case = format!("{column_type} {sent:.60}");
        db.collection(&name, &format!("v {column_type}"));
        assert_refused(
            put(&db, &name, format!("[[null],[{sent}],[null]]")),
            *refusal,
            &case,
        );
        assert_eq!(db.rows(&name), left, "{case}");
    }
}

#[test]
fn a_value_that_the_web_api_refuses_leaves_nothing_stored() {
    let cases = [
        ("STRING", "true", UNCONVERTIBLE),
        ("STRING", r#"["a"]"#, UNCONVERTIBLE),
        ("STRING", "{}", (400, 0, "Parse error")),
        ("STRING", r#""a","b""#, (400, 0, "Row data is invalid")),
        ("STRING", r#""a\u0000b""#, (500, 145_006, "character found")),
        (
            "STRING_ARRAY",
            r#"["a\u0000b"]"#,
            (500, 145_006, "character found"),
        ),
        ("BYTE", "128", UNCONVERTIBLE),
        ("INTEGER", "10.0", UNCONVERTIBLE),
        ("LONG", "1e3", UNCONVERTIBLE),
        ("LONG", "9223372036854775808", UNCONVERTIBLE),
        ("FLOAT", "1e39", UNCONVERTIBLE),
        ("FLOAT", "1e-50", UNCONVERTIBLE),
        ("DOUBLE", "0e+0", UNCONVERTIBLE),
        ("DOUBLE", r#""Infinity""#, UNCONVERTIBLE),
        ("GEOMETRY", r#""junk""#, UNCONVERTIBLE),
        ("LONG_ARRAY", "1", UNCONVERTIBLE),
        ("LONG_ARRAY", "[null]", UNCONVERTIBLE),
        ("LONG_ARRAY", "[[1]]", (400, 0, "Parse error")),
        ("TIMESTAMP", "1537420099", UNCONVERTIBLE),
        ("TIMESTAMP", r#""2018-09-20T12:08:21Z""#, UNCONVERTIBLE),
        (
            "TIMESTAMP",
            r#""2018-09-20T12:08:21.112+09:00""#,
            UNCONVERTIBLE,
        ),
        (
            "TIMESTAMP MICROSECOND",
            r#""2018-09-20T12:08:21.5Z""#,
            UNCONVERTIBLE,
        ),
    ];
    assert_values_refused(&cases, json!([]));
}

#[test]
fn a_value_that_the_database_refuses_leaves_the_rows_before_it_stored() {
    let text = json!("x".repeat(31_745)).to_string();
    let array = json!(vec![1; 4001]).to_string();
    let cases = [
        ("STRING", text.as_str(), UNSTORABLE),
        ("STRING_ARRAY", &format!("[{text}]"), UNSTORABLE),
        ("LONG_ARRAY", &array, UNSTORABLE),
        ("TIMESTAMP", r#""1969-12-31T23:59:59.999Z""#, UNSTORABLE),
    ];
    assert_values_refused(&cases, json!([[null]]));
}

#[test]
fn a_key_replaces_its_row_and_the_later_row_of_a_request_wins() {
    let db = GridDb::new();
    db.time_series("keyed", "at TIMESTAMP, v STRING")
        .collection("plain", "at TIMESTAMP, v STRING");
    let rows = json!([
        [TIMES[2], "first"],
        [TIMES[1], "other"],
        [TIMES[2], "later"]
    ]);
    for name in ["keyed", "plain"] {
        assert_eq!(put(&db, name, &rows), (200, json!({"count": 3})));
        assert_eq!(put(&db, name, json!([[TIMES[1], null]])).0, 200);
    }
    assert_eq!(
        db.rows("keyed"),
        json!([[TIMES[1], null], [TIMES[2], "later"]])
    );
    assert_eq!(db.rows("plain").as_array().unwrap().len(), 4);
    assert_refused(
        put(&db, "keyed", json!([[null, "x"]])),
        (400, 0, "Null is not allowed"),
        "null key",
    );
}

#[test]
fn a_request_may_hold_20_mib_of_values() {
    let db = GridDb::new();
    db.collection("c", "v STRING");
    let mut rows = vec![["x".repeat(20 << 10)]; 1024];
    assert_eq!(put(&db, "c", json!(rows)).0, 200);
    rows.push(["x".to_owned()]);
    assert_refused(
        put(&db, "c", json!(rows)),
        (400, 0, "Too many rows data"),
        "one byte more",
    );
}

#[test]
fn a_put_is_checked_in_order() {
    let db = GridDb::new();
    let mut request = Call {
        target: "/griddb/v2/elsewhere/dbs/public/containers/c/rows".to_owned(),
        authorization: String::new(),
        content_type: "text/plain".to_owned(),
        ..call("PUT", "", "[[1],]")
    };
    let good = call("PUT", "/containers/c/rows", "[[1,2]]");
    assert_refused(db.send(&request), (415, 0, "not supported"), "content type");
    request.content_type.clone_from(&good.content_type);
    assert_refused(db.send(&request), (400, 0, ""), "syntax");
    request.body = "[1]".to_owned();
    assert_refused(
        db.send(&request),
        (401, 0, "Basic authentication not found"),
        "no login",
    );
    request.authorization = "Basic YWRtaW46eA==".to_owned();
    assert_refused(
        db.send(&request),
        (400, 0, "Rows data is empty"),
        "flat array",
    );
    request.body.clone_from(&good.body);
    assert_refused(
        db.send(&request),
        (400, 0, "Cluster not found in repository"),
        "cluster",
    );
    request.target.clone_from(&good.target);
    assert_refused(
        db.send(&request),
        (401, 10_005, "TXN_AUTH_FAILED"),
        "password",
    );
    assert_refused(
        db.send(&good),
        (404, 0, "Container not existed"),
        "container",
    );
    db.collection("c", "v LONG");
    assert_refused(db.send(&good), (400, 0, "Row data is invalid"), "row");
    assert_refused(
        db.ask("GET", "/containers/c/rows", ""),
        (405, 0, "not supported"),
        "method",
    );
}

#[test]
fn info_describes_a_container_under_any_case_of_its_name() {
    let db = GridDb::new();
    db.time_series(
        "Cpu",
        "at TIMESTAMP, exact TIMESTAMP NANOSECOND, a.b/c-d=e DOUBLE",
    );
    let columns = json!([
        {"name": "at", "type": "TIMESTAMP", "index": [], "timePrecision": "MILLISECOND"},
        {"name": "exact", "type": "TIMESTAMP", "index": [], "timePrecision": "NANOSECOND"},
        {"name": "a.b/c-d=e", "type": "DOUBLE", "index": []},
    ]);
    let info = json!({"container_name": "Cpu", "container_type": "TIME_SERIES", "rowkey": true, "columns": columns});
    assert_eq!(db.ask("GET", "/containers/CPU/info", ""), (200, info));
    assert_refused(
        db.ask("GET", "/containers/gpu/info", ""),
        (404, 0, "Container not existed"),
        "missing",
    );
}

#[test]
fn creation_has_rules_and_answers_500_to_some_mistakes() {
    let db = GridDb::new();
    db.collection("taken", "v LONG");
    let mut indexed = layout("c", "TIME_SERIES", true, "at TIMESTAMP");
    indexed["columns"][0]["index"] = json!(["TREE"]);
    let mut unknown_key = layout("c", "COLLECTION", false, "v LONG");
    unknown_key["columns"][0]["nullable"] = json!(false);
    let cases = [
        (
            layout("TAKEN", "COLLECTION", false, "v LONG"),
            (409, 0, "Container already existed"),
        ),
        (
            layout("", "COLLECTION", false, "v LONG"),
            (400, 0, "Container name is invalid"),
        ),
        (
            layout("a b", "COLLECTION", false, "v LONG"),
            (400, 145_007, "Illegal character"),
        ),
        (
            layout("c", "COLLECTION", false, "v"),
            (400, 0, "Empty column type"),
        ),
        (layout("c", "COLLECTION", false, "é LONG"), (400, 1008, "")),
        (
            layout("c", "COLLECTION", false, "v LONG, V LONG"),
            (500, 145_023, "Duplicate column name"),
        ),
        (
            layout("c", "COLLECTION", true, "v DOUBLE"),
            (500, 145_009, ""),
        ),
        (
            layout("c", "TIME_SERIES", true, "at TIMESTAMP MICROSECOND"),
            (500, 145_009, ""),
        ),
        (
            layout("c", "TIME_SERIES", false, "at TIMESTAMP"),
            (500, 145_023, "Key must be required"),
        ),
        (indexed, (400, 60_081, "")),
        (unknown_key, (400, 0, "nullable")),
    ];
    for (body, refusal) in cases {
        assert_refused(
            db.ask("POST", "/containers", &body),
            refusal,
            &body.to_string(),
        );
    }
}

#[test]
fn a_name_with_a_slash_can_be_created_but_not_reached() {
    let db = GridDb::new();
    for name in ["a-b", "a.b", "a=b", "1a"] {
        assert_eq!(
            put(db.collection(name, "v LONG"), name, "[[1]]").0,
            200,
            "{name}"
        );
    }
    db.collection("a/b", "v LONG");
    assert_eq!(
        [put(&db, "a/b", "[[1]]").0, put(&db, "a%2Fb", "[[1]]").0],
        [404, 400]
    );
}
