//! The collector's own log, on standard error.

use std::io::{self, IsTerminal, Write, stderr};

use tracing::{Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt, registry};

use crate::progress::SCREEN;

struct AboveTheBar;

impl Write for AboveTheBar {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        SCREEN.suspend(|| stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn subscriber(level: Level, json: bool) -> impl Subscriber + Send + Sync {
    // Libraries stay silent at every level: they log requests and credentials, and their errors reach ours anyway.
    let ours = Targets::new().with_target("freshet", level);
    let lines = fmt::layer().with_writer(|| AboveTheBar).with_target(false).log_internal_errors(false);
    let lines = if json {
        lines.json().flatten_event(true).boxed()
    } else {
        lines.with_ansi(stderr().is_terminal()).boxed()
    };
    registry().with(ours).with(lines)
}
