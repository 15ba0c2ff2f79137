//! What the command itself writes for people. Control characters are escaped here, whatever they
//! came from.
//!
//! A reader that has gone away, as `head` does, changes no outcome.

use std::fmt::Display;
use std::io::{Write, stderr, stdout};

use freshet_model::escape;

/// Writes text that is laid out in lines to standard output.
pub fn out(text: impl Display) {
    let _ = stdout().write_all(escape::lines(text).to_string().as_bytes());
}

/// The same to standard error.
pub fn err(text: impl Display) {
    let _ = stderr().write_all(escape::lines(text).to_string().as_bytes());
}

/// Writes one message to standard error, on one line apart from an excerpt that points at a
/// mistake.
pub fn error(message: impl Display) {
    err(format_args!(
        "freshet: {}\n",
        laid_out(&message.to_string())
    ));
}

fn laid_out(message: &str) -> String {
    match Vec::from_iter(message.rsplitn(3, "\n  "))[..] {
        [pointer, excerpt, cause] if is_pointer(pointer) => {
            format!(
                "{}\n  {}\n  {pointer}",
                escape::line(cause),
                escape::line(excerpt)
            )
        }
        _ => escape::line(message).to_string(),
    }
}

fn is_pointer(line: &str) -> bool {
    let carets = line.trim_start_matches(' ');
    !carets.is_empty() && carets.chars().all(|c| c == '^')
}
