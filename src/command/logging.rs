//! The collector's own log, on standard error.

use std::fmt::Debug;
use std::io::{self, IsTerminal, Write, stderr};

use freshet_model::escape;
use tracing::field::Field;
use tracing::{Level, Subscriber};
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt, registry};

use crate::progress::SCREEN;
use crate::terminal;

/// Takes one whole entry in each write.
struct AboveTheBar {
    json: bool,
}

impl Write for AboveTheBar {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        if self.json {
            // JSON may hold DEL and the C1 controls as they are.
            SCREEN.suspend(|| terminal::err(String::from_utf8_lossy(entry)));
        } else {
            SCREEN.suspend(|| stderr().write_all(entry))?;
        }
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Text is escaped field by field, because the rest of its line has colours of our own.
fn write_field(out: &mut Writer<'_>, field: &Field, value: &dyn Debug) -> std::fmt::Result {
    if field.name() != "message" {
        write!(out, "{field}=")?;
    }
    write!(out, "{}", escape::line(format_args!("{value:?}")))
}

pub fn subscriber(level: Level, json: bool) -> impl Subscriber + Send + Sync {
    // Libraries stay silent at every level: they log requests and credentials, and their errors
    // reach ours anyway.
    let ours = Targets::new().with_target("freshet", level);
    let lines = fmt::layer()
        .with_writer(move || AboveTheBar { json })
        .with_target(false)
        .log_internal_errors(false);
    let lines = if json {
        lines.json().flatten_event(true).boxed()
    } else {
        lines
            .fmt_fields(debug_fn(write_field).delimited(" "))
            .with_ansi(stderr().is_terminal())
            .boxed()
    };
    registry().with(ours).with(lines)
}
