//! A request's rows: all are added or none, and what is accepted reads the same once written.

#![no_main]

use freshet_codec::{decode_rows, write_cell};
use freshet_model::text::json_array;
use freshet_model::{Rows, Shape};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let shape = Shape::new(
        "t".parse().expect("a name"),
        vec!["a".to_owned(), "b".to_owned()],
    );
    let empty = Rows::new(shape.into());
    let mut rows = empty.clone();
    let mut again = empty.clone();
    if decode_rows(body, &mut rows).is_err() {
        return assert_eq!(rows, empty);
    }
    let mut written = Vec::new();
    json_array(rows.iter(), &mut written, |row, out| {
        json_array(row, out, write_cell)
    });
    decode_rows(&written, &mut again).expect("what was written");
    assert_eq!(rows, again);
});
