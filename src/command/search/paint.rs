//! Colours and widths of standard output.

use std::env;
use std::fmt::Display;
use std::io::{IsTerminal, stdout};

const USUAL_COLUMNS: usize = 100;

#[derive(Clone, Copy)]
pub enum Colour {
    Dim = 2,
    Marked = 7,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Blue = 34,
    Cyan = 36,
}

#[derive(Clone, Copy)]
pub struct Paint {
    has_colours: bool,
    pub columns: usize,
}

impl Paint {
    pub fn for_standard_output() -> Self {
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        let measured = rustix::termios::tcgetwinsize(stdout())
            .ok()
            .map(|size| size.ws_col.into());
        let named = || {
            env::var("COLUMNS")
                .ok()?
                .parse::<u16>()
                .ok()
                .map(usize::from)
        };
        Self {
            has_colours: !is_set("NO_COLOR")
                && (stdout().is_terminal() || is_set("CLICOLOR_FORCE")),
            columns: measured
                .filter(|columns| *columns > 0)
                .or_else(named)
                .unwrap_or(USUAL_COLUMNS),
        }
    }

    /// `text` must have no control characters of its own.
    pub fn with(self, colour: Colour, text: impl Display) -> String {
        match self.has_colours {
            true => format!("\x1B[{}m{text}\x1B[0m", colour as u8),
            false => text.to_string(),
        }
    }
}

pub fn of_severity(number: i32) -> Colour {
    match number {
        17.. => Colour::Red,
        13.. => Colour::Yellow,
        9.. => Colour::Green,
        _ => Colour::Dim,
    }
}

/// `text` in at most so many columns.
pub fn clipped(text: &str, columns: usize) -> String {
    console::truncate_str(text, columns, "…").into_owned()
}

/// `text` in exactly so many columns.
pub fn fitted(text: &str, columns: usize) -> String {
    console::pad_str(
        &clipped(text, columns),
        columns,
        console::Alignment::Left,
        None,
    )
    .into_owned()
}

/// Nanoseconds, to three digits or so.
pub fn length(nanos: u64) -> String {
    let nanos = nanos as f64;
    match nanos {
        ..1e6 => format!("{:.0}µs", nanos / 1e3),
        ..1e8 => format!("{:.1}ms", nanos / 1e6),
        ..1e9 => format!("{:.0}ms", nanos / 1e6),
        _ => format!("{:.2}s", nanos / 1e9),
    }
}

/// Nanoseconds since 1970, as RFC 3339 with so many digits after the second.
pub fn moment(nanos: u64, digits: usize) -> String {
    let time = jiff::Timestamp::from_nanosecond(nanos.into()).unwrap_or_default();
    format!("{time:.digits$}")
}
