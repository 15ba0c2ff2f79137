//! Text that cannot drive a terminal or forge a line.
//!
//! Control characters are spelled as in JSON, so JSON stays valid and means the same. A backslash
//! is left alone, so text that passes through here twice is escaped once.

use std::fmt::{self, Display, Write};

/// `text` on one line, with every control character escaped.
pub fn line(text: impl Display) -> impl Display {
    fmt::from_fn(move |out| write!(Escaping { out, kept: &[] }, "{text}"))
}

/// Text that is already laid out, such as JSON or a table. Its newlines and tabs stay.
pub fn lines(text: impl Display) -> impl Display {
    fmt::from_fn(move |out| {
        write!(
            Escaping {
                out,
                kept: &['\n', '\t']
            },
            "{text}"
        )
    })
}

struct Escaping<W> {
    out: W,
    kept: &'static [char],
}

impl<W: Write> Write for Escaping<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let mut written = 0;
        for (at, character) in text.char_indices() {
            if !character.is_control() || self.kept.contains(&character) {
                continue;
            }
            self.out.write_str(&text[written..at])?;
            written = at + character.len_utf8();
            match character {
                '\n' => self.out.write_str("\\n")?,
                '\r' => self.out.write_str("\\r")?,
                '\t' => self.out.write_str("\\t")?,
                other => write!(self.out, "\\u{:04x}", u32::from(other))?,
            }
        }
        self.out.write_str(&text[written..])
    }
}

/// `text` as one argument of a command that will be pasted into a shell.
pub fn shell_word(text: &str) -> String {
    let text = if text.starts_with('-') {
        format!("./{text}")
    } else {
        text.to_owned()
    };
    let is_plain = text
        .chars()
        .all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain {
        text
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_control_character_is_escaped_once() {
        let all = String::from_iter('\0'..='\u{ff}');
        let escaped = line(&all).to_string();
        assert!(!escaped.contains(char::is_control), "{escaped}");
        assert_eq!(line(&escaped).to_string(), escaped);
        assert_eq!(
            line("é\u{1b}[2J\n\u{7f}\u{9b}\\").to_string(),
            r"é\u001b[2J\n\u007f\u009b\"
        );
    }

    #[test]
    fn text_that_is_laid_out_keeps_its_lines() {
        assert_eq!(lines("a\r\n\tb\u{85}\n").to_string(), "a\\r\n\tb\\u0085\n");
    }
}
