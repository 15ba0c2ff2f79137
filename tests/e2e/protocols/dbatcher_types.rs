//! What dbatcher's clients send, as each database stores it.

use serde_json::json;

use crate::support::dbatcher::{Batcher, HELD, SYNC, job, logged};
use crate::support::{clickhouse, mysql};

/// A column's type, a value as JSON, and that value as the database prints it.
type Case = (String, String, String);

const ENUM_VALUES: &str = "('a' = 1, 'b' = 2)";
const UNSIGNED: [&str; 4] = ["4", "512", "131072", "18446744073709551615"];
const SIGNED: [&str; 4] = ["-4", "-512", "-131072", "-4611686018427387904"];

fn cases(list: &[(&str, &str, &str)]) -> Vec<Case> {
    list.iter()
        .map(|&(kind, sent, stored)| (kind.into(), sent.into(), stored.into()))
        .collect()
}

/// Each value as a number and inside a string.
fn numbers<const N: usize>(kinds: [impl ToString; N], values: [&str; N]) -> Vec<Case> {
    let both = |(kind, value): (String, &str)| {
        [value.to_owned(), format!("\"{value}\"")]
            .map(|sent| (kind.clone(), sent, value.to_owned()))
    };
    kinds
        .iter()
        .map(ToString::to_string)
        .zip(values)
        .flat_map(both)
        .collect()
}

/// Sends one row with a column for each case, from a process in a zone that nothing else has.
#[track_caller]
fn round_trip(
    exporters: serde_json::Value,
    query: impl Fn(&str) -> String,
    engine: &str,
    cases: &[Case],
) {
    let names = Vec::from_iter((0..cases.len()).map(|index| format!("c{index}")));
    let columns = Vec::from_iter(
        names
            .iter()
            .zip(cases)
            .map(|(name, case)| format!("{name} {}", case.0)),
    );
    query(&format!("CREATE TABLE t ({}) {engine}", columns.join(", ")));
    let batcher = Batcher::start(job(exporters).env("TZ", "Pacific/Chatham"));
    let row = Vec::from_iter(cases.iter().map(|case| case.1.as_str())).join(",");
    batcher.send("t", &names.join(","), SYNC, format!("[[{row}]]"));
    batcher.stop().exits(0);

    let stored = query("SELECT * FROM t");
    assert_eq!(stored.split('\t').count(), cases.len(), "{stored}");
    for ((kind, sent, expected), stored) in cases.iter().zip(stored.split('\t')) {
        assert_eq!(stored, expected, "{sent} into {kind}");
    }
}

#[track_caller]
fn into_clickhouse(timezone: Option<&str>, cases: &[Case]) {
    let database = clickhouse::Database::new();
    let mut exporter = database.exporter();
    exporter["timezone"] = timezone.into();
    round_trip(
        json!({"clickhouse": exporter}),
        |sql| database.query(sql),
        "ORDER BY ()",
        cases,
    );
}

#[track_caller]
fn into_mysql(timezone: Option<&str>, cases: &[Case]) {
    let database = mysql::Database::new();
    let mut exporter = database.exporter();
    exporter["timezone"] = timezone.into();
    round_trip(
        json!({"mysql": exporter}),
        |sql| database.query(sql),
        "",
        cases,
    );
}

#[test]
fn the_documented_request_reaches_both_databases() {
    let mysql = mysql::Database::new();
    // The request names its database, so both need the same one.
    let clickhouse = clickhouse::Database::new();
    mysql.query(&format!("CREATE DATABASE {}", clickhouse.name));
    let table = format!("{}.`table`", clickhouse.name);
    mysql.query(&format!(
        "CREATE TABLE {table} (int_field INT, string_field TEXT)"
    ));
    clickhouse.query(&format!(
        "CREATE TABLE {table} (int_field Int32, string_field String) ORDER BY ()"
    ));
    let mut job = job(json!({"clickhouse": clickhouse.exporter(), "mysql": mysql.exporter()}));
    job.tune_exporter(json!({"database": null}));

    let batcher = Batcher::start(&mut job);
    let query =
        "table=db.%60table%60&fields=string_field%2Cint_field&timeout_ms=10000&max_rows=10000";
    let query = query.replace("db.", &format!("{}.", clickhouse.name));
    assert_eq!(
        batcher.post_raw(&query, r#"[["foo",123],["bar",321]]"#),
        (200, String::new())
    );
    batcher.stop().exits(0);

    let select = format!("SELECT string_field, int_field FROM {table} ORDER BY int_field");
    assert_eq!(
        [clickhouse.query(&select), mysql.query(&select)],
        ["foo\t123\nbar\t321"; 2]
    );
    mysql.query(&format!("DROP DATABASE {}", clickhouse.name));
}

#[test]
fn every_cell_of_the_clickhouse_table_holds() {
    let enums = ["Enum8", "Enum16"].map(|kind| {
        let kind = &format!("{kind}{ENUM_VALUES}");
        cases(&[
            (kind, "1", "a"),
            (kind, r#""a""#, "a"),
            (kind, "2", "b"),
            (kind, r#""b""#, "b"),
        ])
    });
    let others = cases(&[
        ("Float32", "34435.353535", "34435.355"),
        ("Float64", "34454435.353535", "34454435.353535"),
        ("String", r#""жé \ud83d\ude00""#, "жé 😀"),
        (
            "FixedString(16)",
            r#""0123456789abcdef""#,
            "0123456789abcdef",
        ),
        ("FixedString(3)", r#""a""#, r"a\0\0"),
        ("Date", r#""2021-09-29""#, "2021-09-29"),
        ("Date", "1632880336", "2021-09-29"),
        ("Date", r#""1632880336""#, "2021-09-29"),
        (
            "DateTime",
            r#""2021-09-29 01:52:16""#,
            "2021-09-29 01:52:16",
        ),
        ("DateTime", "1632880336", "2021-09-29 01:52:16"),
        ("DateTime", r#""1632880336""#, "2021-09-29 01:52:16"),
        (
            "DateTime64(3)",
            r#""2021-09-29 01:52:16.123""#,
            "2021-09-29 01:52:16.123",
        ),
        (
            "DateTime64(3)",
            r#""2021-09-29 01:52:16""#,
            "2021-09-29 01:52:16.000",
        ),
    ]);
    let unsigned = numbers(["UInt8", "UInt16", "UInt32", "UInt64"], UNSIGNED);
    let signed = numbers(["Int8", "Int16", "Int32", "Int64"], SIGNED);
    let ends = numbers(
        ["Int64"; 2],
        ["-9223372036854775808", "9223372036854775807"],
    );
    into_clickhouse(
        None,
        &[unsigned, signed, ends, enums.concat(), others].concat(),
    );
}

#[test]
fn clickhouse_types_that_dbatcher_lacks_hold() {
    const UUID: &str = "61f0c404-5cb3-11e7-907b-a6006ad3dba0";
    let added = cases(&[
        ("Nullable(Int32)", "null", r"\N"),
        ("Nullable(Int32)", "7", "7"),
        ("LowCardinality(String)", r#""x""#, "x"),
        ("LowCardinality(Nullable(String))", "null", r"\N"),
        ("Bool", "true", "true"),
        ("Bool", "false", "false"),
        ("Decimal(9, 2)", "-12.34", "-12.34"),
        ("UUID", &format!("\"{UUID}\""), UUID),
        ("Date32", r#""1925-01-02""#, "1925-01-02"),
        ("IPv4", r#""192.0.2.1""#, "192.0.2.1"),
        ("IPv6", r#""2001:db8::1""#, "2001:db8::1"),
        (
            "Array(UInt64)",
            "[1,18446744073709551615]",
            "[1,18446744073709551615]",
        ),
        (
            "Array(Array(Nullable(String)))",
            r#"[["a",null],[]]"#,
            "[['a',NULL],[]]",
        ),
        (
            "Map(String, Array(Int8))",
            r#"{"b":[1],"a":[]}"#,
            "{'b':[1],'a':[]}",
        ),
    ]);
    let decimals = numbers(
        ["Decimal(38, 10)"],
        ["1234567890123456789012345678.0123456789"],
    );
    into_clickhouse(None, &[added, decimals].concat());
}

#[test]
fn every_cell_of_the_mysql_table_holds() {
    let kinds = ["TINYINT", "SMALLINT", "INT", "BIGINT"];
    let others = cases(&[
        ("FLOAT", "34435.353535", "34435.4"),
        ("FLOAT", r#""34435.353535""#, "34435.4"),
        ("CHAR(8)", r#""abc""#, "abc"),
        ("BINARY(8)", r#""01234567""#, "01234567"),
        ("VARCHAR(8) CHARSET utf8mb4", r#""жé 😀""#, "жé 😀"),
        ("TEXT", r#""some text""#, "some text"),
        ("DATE", r#""2021-09-29""#, "2021-09-29"),
        (
            "DATETIME",
            r#""2021-09-29 01:52:16""#,
            "2021-09-29 01:52:16",
        ),
        (
            "TIMESTAMP",
            r#""2021-09-29 01:52:16""#,
            "2021-09-29 01:52:16",
        ),
        ("ENUM('ASD', 'ZXC')", r#""ZXC""#, "ZXC"),
        ("ENUM('ASD', 'ZXC')", "1", "ASD"),
    ]);
    let unsigned = numbers(kinds.map(|kind| format!("{kind} UNSIGNED")), UNSIGNED);
    let double = numbers(["DOUBLE"], ["34454435.353535"]);
    into_mysql(
        None,
        &[unsigned, numbers(kinds, SIGNED), double, others].concat(),
    );
}

#[test]
fn mysql_stores_null_decimal_and_json() {
    let added = cases(&[
        ("INT", "null", "NULL"),
        ("BOOL", "true", "1"),
        // These print the same whether the server keeps JSON as text or not.
        (
            "JSON",
            "[[18446744073709551615]]",
            "[[18446744073709551615]]",
        ),
        ("JSON", "{}", "{}"),
    ]);
    let decimals = numbers(
        ["DECIMAL(38, 10)"],
        ["1234567890123456789012345678.0123456789"],
    );
    into_mysql(None, &[added, decimals].concat());
}

#[test]
fn date_text_is_read_in_the_exporters_zone_or_the_columns_or_the_servers() {
    const NOON: &str = r#""2021-09-29 12:00:00""#;
    let tokyo = "DateTime('Asia/Tokyo')";
    let tokyo64 = "DateTime64(1, 'Asia/Tokyo')";
    let unset = [
        ("DateTime", NOON, "2021-09-29 12:00:00"),
        (tokyo, NOON, "2021-09-29 12:00:00"),
        (tokyo64, NOON, "2021-09-29 12:00:00.0"),
    ];
    into_clickhouse(None, &cases(&unset));
    let in_berlin = [
        ("DateTime", NOON, "2021-09-29 10:00:00"),
        (tokyo, NOON, "2021-09-29 19:00:00"),
        (tokyo64, NOON, "2021-09-29 19:00:00.0"),
        ("DateTime", "1632880336", "2021-09-29 01:52:16"),
        ("Date", r#""2021-09-29""#, "2021-09-29"),
    ];
    into_clickhouse(Some("Europe/Berlin"), &cases(&in_berlin));
    // A DATETIME is a clock's reading, and has no zone to be converted to.
    let in_berlin = [
        ("TIMESTAMP", NOON, "2021-09-29 10:00:00"),
        ("DATETIME", NOON, "2021-09-29 12:00:00"),
    ];
    into_mysql(Some("Europe/Berlin"), &cases(&in_berlin));
}

#[test]
fn a_value_that_does_not_fit_is_set_aside_and_never_wrapped_or_clipped() {
    let clickhouse = clickhouse::Database::new();
    let mysql = mysql::Database::new();
    clickhouse
        .query("CREATE TABLE t (n Int8, code FixedString(2), at DateTime, price Decimal(3, 1)) ORDER BY ()");
    mysql.query("CREATE TABLE t (n TINYINT, code CHAR(2), at TIMESTAMP, price DECIMAL(3, 1))");
    let mut job = job(json!({"clickhouse": clickhouse.exporter(), "mysql": mysql.exporter()}));
    let good = json!([127, "ab", "2021-09-29 01:52:16", 99.9]);
    let misfits = [
        (0, json!(300)),
        (1, json!("abc")),
        (2, json!("2021-02-30 00:00:00")),
        (2, json!("2200-01-01 00:00:00")),
        (3, json!(100)),
    ];
    let bad = misfits.map(|(column, value)| {
        let mut row = good.clone();
        row[column] = value;
        row
    });
    let batcher = Batcher::start(&mut job);
    batcher.send("t", "n,code,at,price", HELD, json!(bad));
    batcher.send("t", "n,code,at,price", HELD, json!([good]));
    batcher.stop();

    let stored = [
        clickhouse.query("SELECT * FROM t"),
        mysql.query("SELECT * FROM t"),
    ];
    assert_eq!(stored, ["127\tab\t2021-09-29 01:52:16\t99.9"; 2]);
    for exporter in ["clickhouse", "mysql"] {
        let entries = logged(&job)
            .into_iter()
            .filter(|entry| entry["exporter"] == exporter);
        let rows =
            Vec::from_iter(entries.flat_map(|entry| entry["rows"].as_array().unwrap().clone()));
        assert!(
            rows.len() == bad.len() && bad.iter().all(|row| rows.contains(row)),
            "{exporter}: {rows:?}"
        );
    }
}

#[test]
fn quotes_backticks_and_semicolons_stay_text() {
    let clickhouse = clickhouse::Database::new();
    let mysql = mysql::Database::new();
    // Both databases and the receiver read a doubled backtick as one.
    let table = r#"`t``; DROP TABLE kept; -- '".?`"#;
    let columns = [r#"`a'b"c;``d`"#, "`) VALUES (1), (?); /* {x}`"];
    let [first, second] = columns;
    clickhouse.query(&format!(
        "CREATE TABLE {table} ({first} String, {second} String) ORDER BY ()"
    ));
    clickhouse.query("CREATE TABLE kept (n Int8) ORDER BY ()");
    mysql.query(&format!(
        "CREATE TABLE {table} ({first} TEXT, {second} TEXT); CREATE TABLE kept (n INT)"
    ));
    let values = ["'); DROP TABLE kept; -- \\", "`\"\\' ? \\N \t\n\0 ${HOME};"];

    let batcher = Batcher::start(&mut job(
        json!({"clickhouse": clickhouse.exporter(), "mysql": mysql.exporter()}),
    ));
    batcher.send(table, &columns.join(","), SYNC, json!([values]));
    for (table, fields) in [
        ("kept (n) VALUES (1); --", "n"),
        ("kept", "n) VALUES (1); --"),
        ("kept' OR '1'='1", "n"),
    ] {
        assert_eq!(
            batcher.post(table, fields, SYNC, "[[1]]").0,
            400,
            "{table}: {fields}"
        );
    }
    batcher.stop();

    let hex = values
        .map(|value| String::from_iter(value.bytes().map(|byte| format!("{byte:02X}"))))
        .join("\t");
    let select =
        format!("SELECT hex({first}), hex({second}), (SELECT count(*) FROM kept) FROM {table}");
    assert_eq!(
        [clickhouse.query(&select), mysql.query(&select)],
        [format!("{hex}\t0").as_str(); 2]
    );
}
