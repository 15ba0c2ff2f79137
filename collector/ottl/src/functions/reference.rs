//! Keeps the page of functions in the docs true to the table.

use std::collections::HashSet;

use super::{Function, GROUPS, UNSUPPORTED, all};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/ottl-functions.md");
const REWRITE: &str = "FRESHET_UPDATE_DOCS=1 cargo test -p freshet-ottl --lib";

fn row(function: &Function) -> String {
    let contexts: Vec<_> = function
        .contexts
        .iter()
        .map(|context| format!("`{context}`"))
        .collect();
    let place = if contexts.is_empty() {
        String::new()
    } else {
        format!(" Context: {}.", contexts.join(", "))
    };
    format!(
        "| `{}` | {}{place} |\n",
        function.signature,
        function.summary.replace('|', "\\|")
    )
}

fn page() -> String {
    let mut page = format!(
        "# OTTL functions\n\n<!-- Made from the table in collector/ottl/src/functions, by: \
         {REWRITE} -->\n\nEditors begin with a small letter and change the data. Converters begin \
         with a capital and give a value. A `?` marks\nan optional parameter. [OTTL](ottl.md) \
         describes the language.\n"
    );
    for (heading, functions) in GROUPS {
        page += &format!("\n## {heading}\n\n| Function | What it does |\n|---|---|\n");
        page.extend(functions.iter().map(row));
    }
    page += "\n## Unsupported\n\nThe Go collector has these too. Freshet refuses them at load, by \
             name.\n\n";
    let lines: Vec<_> = UNSUPPORTED
        .chunks(4)
        .map(|names| format!("`{}`", names.join("`, `")))
        .collect();
    page + &lines.join(",\n") + ".\n"
}

#[test]
fn the_page_lists_the_table() {
    if std::env::var_os("FRESHET_UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, page()).unwrap();
    }
    assert!(
        std::fs::read_to_string(PAGE).unwrap() == page(),
        "docs/ottl-functions.md is stale; run {REWRITE}"
    );
}

#[test]
fn no_name_is_listed_twice() {
    let mut seen = HashSet::new();
    for name in all().map(Function::name).chain(UNSUPPORTED.iter().copied()) {
        assert!(seen.insert(name), "{name}");
    }
}
