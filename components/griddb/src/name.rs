//! Names that go into a request's path.
//!
//! A name is used as it is or not at all. Replacing characters would let two names become one.

use freshet_table::Misfit;

/// Far below what servers take in a request line.
const MAX_BYTES: usize = 1024;
const MAX_QUOTED_BYTES: usize = 80;

/// Passes only what GridDB allows and what is, unescaped, exactly one segment of a path.
pub(crate) fn check(name: &str) -> Result<(), &'static str> {
    if !name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-.=".contains(&byte))
    {
        Err("a name takes only ASCII letters, digits and _ - . =")
    } else if name.bytes().all(|byte| byte == b'.') {
        Err("a name cannot be empty or only dots")
    } else if name.len() > MAX_BYTES {
        Err("a name has at most 1024 characters")
    } else {
        Ok(())
    }
}

/// A name that came with the data, or the reason for rejecting its record.
pub(crate) fn of_container(name: String) -> Result<String, Misfit> {
    match check(&name) {
        Ok(()) => Ok(name),
        Err(why) => Err(format!("{:?} cannot name a container: {why}", shorten(&name)).into()),
    }
}

/// As much of a sender's text as a message quotes.
pub(crate) fn shorten(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)]
}
