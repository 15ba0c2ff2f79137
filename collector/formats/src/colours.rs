//! The codes that colour a line for a terminal. A body keeps them, and times and levels are read
//! through them.

use std::borrow::Cow;

const ESCAPE: char = '\x1B';

pub(crate) fn without_colours(line: &str) -> Cow<'_, str> {
    let Some((first, rest)) = line.split_once(ESCAPE) else {
        return Cow::Borrowed(line);
    };
    let mut plain = first.to_owned();
    for part in rest.split(ESCAPE) {
        let after_code = part
            .strip_prefix('[')
            .map(|code| code.trim_start_matches(|sign: char| sign.is_ascii_digit() || sign == ';'))
            .and_then(|end| end.strip_prefix('m'));
        plain.push_str(after_code.unwrap_or(part));
    }
    Cow::Owned(plain)
}
