//! Rows as JSON, and the error log.

use std::sync::Arc;

use freshet_codec::error_log::{self, Entry};
use freshet_codec::{RowsError, decode_rows, write_cell};
use freshet_model::{Cell, Rows, Shape};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn no_rows(columns: &[&str]) -> Rows {
    let columns = columns.iter().map(|column| column.to_string()).collect();
    Rows::new(Arc::new(Shape::new("db.`t.1`".parse().unwrap(), columns)))
}

fn entry(rows: Rows) -> Entry {
    let faulty = Vec::from_iter((0..rows.len()).map(|row| (row, "no\n{good".into())));
    Entry::of(Some("mysql/a"), &[rows], &faulty).remove(0)
}

#[test]
fn numbers_keep_every_digit() {
    let mut rows = no_rows(&["a", "b"]);
    decode_rows(
        b" [[18446744073709551615, -7] , [0.10,{\"a_b\":null}]]\n",
        &mut rows,
    )
    .unwrap();
    assert_eq!(
        rows.row(0),
        [Cell::Number("18446744073709551615".into()), Cell::Int(-7)]
    );
    assert_eq!(
        rows.row(1),
        [
            Cell::Number("0.10".into()),
            Cell::Map(vec![("a_b".into(), Cell::Null)])
        ]
    );
}

#[test]
fn a_whole_float_is_not_written_as_an_integer() {
    let mut out = Vec::new();
    write_cell(
        &Cell::List([-2.0, 0.5, 2e19, 1e21].map(Cell::Float).into()),
        &mut out,
    );
    assert_eq!(
        String::from_utf8(out).unwrap(),
        "[-2.0,0.5,20000000000000000000.0,1e+21]"
    );
}

#[test]
fn a_bad_body_adds_nothing() {
    let mut rows = no_rows(&["a"]);
    let deep = format!("[[{}", "[".repeat(100_000));
    for body in [
        "",
        "[[1],2]",
        "[[1],[01]]",
        "[[1],[1.]]",
        "[[1]] [[2]]",
        "[[1],",
        "{}",
        &deep,
    ] {
        assert!(
            matches!(
                decode_rows(body.as_bytes(), &mut rows),
                Err(RowsError::Syntax(_))
            ),
            "{body}"
        );
    }
    assert!(
        matches!(decode_rows(b"[[1],[2,3]]", &mut rows), Err(RowsError::Length(cells)) if cells.len() == 2)
    );
    assert!(rows.is_empty());
}

#[test]
fn entries_after_a_torn_one_are_read() {
    let mut rows = no_rows(&["a"]);
    decode_rows(b"[[1]]", &mut rows).unwrap();
    let entry = entry(rows);
    let mut log = b"{\"table\":\"t\",\"rows\":[[1\n".to_vec();
    entry.write(jiff::Timestamp::UNIX_EPOCH, true, &mut log);
    let read = Vec::from_iter(
        error_log::read(&log).map(|(_, entry)| entry.map_err(|error| error.to_string())),
    );
    assert!(
        read[0]
            .as_ref()
            .unwrap_err()
            .starts_with("the entry at line 1: truncated"),
        "{read:?}"
    );
    assert_eq!(read[1..], [Ok(entry)]);
}

fn cell() -> impl Strategy<Value = Cell> {
    let leaf = prop_oneof![
        Just(Cell::Null),
        any::<bool>().prop_map(Cell::Bool),
        any::<i64>().prop_map(Cell::Int),
        "-?[1-9][0-9]{0,30}\\.[0-9]{1,9}(e-?[0-9]{1,3})?"
            .prop_map(|text| Cell::Number(text.into())),
        "(?s).{0,8}".prop_map(Cell::Text),
    ];
    leaf.prop_recursive(2, 8, 3, |inner| {
        let entries = prop::collection::vec((".{0,3}", inner.clone()), 0..3);
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(Cell::List),
            entries.prop_map(Cell::Map)
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_log_gives_back_what_was_written(cells in prop::collection::vec([cell(), cell()], 1..4), pretty: bool) {
        let mut rows = no_rows(&["a, b", "`"]);
        cells.into_iter().for_each(|row| rows.push(row).unwrap());
        let entry = entry(rows);
        let mut log = Vec::new();
        (0..2).for_each(|_| entry.write(jiff::Timestamp::UNIX_EPOCH, pretty, &mut log));
        prop_assert_eq!(Vec::from_iter(error_log::read(&log).map(|(_, entry)| entry.unwrap())), [entry.clone(), entry]);
    }
}
