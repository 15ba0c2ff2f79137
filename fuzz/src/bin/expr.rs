//! An expression of `filelog`'s operators is refused or becomes OTTL, in which its strings stay strings.

#![no_main]

// These modules are private to their crate, so they are compiled into this one.
#[path = "../../../components/filelog/src/operators/expr/mod.rs"]
mod expr;
#[path = "../../../components/filelog/src/operators/record.rs"]
#[expect(dead_code)]
mod record;

use freshet_ottl::{Context, Formula};

use record::{Record, as_text};

freshet_model::reason! {
    pub struct Fault;
}

libfuzzer_sys::fuzz_target!(|source: &str| {
    if let Ok(ottl) = expr::condition(source)
        && let Ok(condition) = Formula::compile(&ottl, Context::Log)
    {
        let _ = Record::default().meets(&condition);
    }
    if !source.contains('`')
        && let Ok(ottl) = expr::value(&format!("`{source}`"))
    {
        let string = Formula::compile(&ottl, Context::Log).expect("a string");
        let value = Record::default().value_of(&string).expect("a constant");
        assert_eq!(as_text(&value), Some(source));
    }
});
