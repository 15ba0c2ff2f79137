//! Names and values as SQL. Inserts are plain text, so no limit on placeholders or prepared statements applies.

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

/// A quote is doubled, not escaped, so the literal ends in the same place whatever the session's `sql_mode`.
pub(crate) fn push_string(text: &str, out: &mut String) {
    out.push('\'');
    for piece in text.split_inclusive(['\'', '\\']) {
        out.push_str(piece);
        out.extend(piece.chars().next_back().filter(|last| matches!(last, '\'' | '\\')));
    }
    out.push('\'');
}

pub(crate) fn bytes(bytes: &[u8]) -> String {
    format!("X'{}'", hex::encode(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(string(r"a'; --\'\"), r"'a''; --\\''\\'");
        assert_eq!(qualified("a`.`b", "c"), "`a``.``b`.`c`");
    }
}
