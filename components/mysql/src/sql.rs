//! Names and values as SQL. Inserts are plain text, so no limit on placeholders or prepared
//! statements applies.

pub(crate) fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub(crate) fn qualified(database: &str, table: &str) -> String {
    format!("{}.{}", identifier(database), identifier(table))
}

pub(crate) fn string(text: &str) -> String {
    let mut literal = String::new();
    push_string(text, &mut literal);
    literal
}

/// A quote is doubled, not escaped, so the literal ends in the same place whatever the session's
/// `sql_mode`.
pub(crate) fn push_string(text: &str, out: &mut String) {
    out.push('\'');
    for piece in text.split_inclusive(['\'', '\\']) {
        out.push_str(piece);
        out.extend(
            piece
                .chars()
                .next_back()
                .filter(|last| matches!(last, '\'' | '\\')),
        );
    }
    out.push('\'');
}

pub(crate) fn bytes(bytes: &[u8]) -> String {
    format!("X'{}'", hex::encode(bytes))
}

/// What a literal of this module stands for, or the text of a number. `None` for null.
pub(crate) fn value_of(literal: &str) -> Option<Vec<u8>> {
    let inside = |start| literal.strip_prefix(start)?.strip_suffix('\'');
    if let Some(text) = inside("'") {
        return Some(text.replace("''", "'").replace(r"\\", r"\").into_bytes());
    }
    match inside("X'") {
        Some(digits) => hex::decode(digits).ok(),
        None => (literal != "NULL").then(|| literal.into()),
    }
}

/// Cuts a list of literals at its commas. A doubled quote ends a string and starts it again, so it
/// needs no case of its own.
pub(crate) fn literals(list: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    list.split(move |character| {
        is_quoted ^= character == '\'';
        character == ',' && !is_quoted
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_cut_only_between_its_literals() {
        let written = [
            string("a,'b',\\"),
            "NULL".to_owned(),
            string(""),
            bytes(b","),
            string("','"),
        ];
        assert_eq!(Vec::from_iter(literals(&written.join(","))), written);
    }

    #[test]
    fn text_stays_text() {
        assert_eq!(string(r"a'; --\'\"), r"'a''; --\\''\\'");
        assert_eq!(qualified("a`.`b", "c"), "`a``.``b`.`c`");
    }
}
