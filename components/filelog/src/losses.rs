//! Lines that are gone for good: the log, the metrics and the summary of them.

use std::fmt;
use std::path::{Path, PathBuf};

use freshet_runtime::{Counters, Event, Section};

const FILES: Event = Event::loss("filelog_lost_files", "files that lost lines");
const LINES: Event = Event::metric("filelog_lost_lines");
const BYTES: Event = Event::metric("filelog_lost_bytes");
pub const EVENTS: [Event; 3] = [FILES, LINES, BYTES];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    /// The file was deleted or truncated, and no copy has its last lines.
    Removed,
    /// The file is gone, and newer generations show that it was written on in the meantime.
    RotatedAway,
    /// It was in use when the collector stopped, and was gone at the start.
    VanishedUnseen,
    Damaged,
    UnsupportedCompression,
}

#[derive(Debug)]
pub struct Loss {
    pub path: PathBuf,
    pub cause: Cause,
    /// Both are lower bounds, since what was never seen cannot be counted.
    pub lines: u64,
    pub bytes: u64,
}

impl Loss {
    pub fn report(&self, counters: &Counters) {
        counters.add_named(&FILES, 1, self.to_string());
        counters.add(&LINES, self.lines as usize);
        counters.add(&BYTES, self.bytes as usize);
    }

    pub fn of_unknown_size(path: &Path, cause: Cause) -> Self {
        Self {
            path: path.to_owned(),
            cause,
            lines: 0,
            bytes: 0,
        }
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.cause {
            Cause::VanishedUnseen => {
                let path = self.path.display();
                return write!(
                    f,
                    "{path} vanished while the collector was stopped: any lines written to it \
                     then are lost"
                );
            }
            Cause::Removed => "was deleted or truncated before all of it was delivered",
            Cause::RotatedAway => "was rotated out of its directory before its end was seen",
            Cause::Damaged => "cannot be unpacked to its end",
            Cause::UnsupportedCompression => {
                "has unread lines, and only gzip and zstd can be unpacked"
            }
        };
        write!(f, "{} {what}: ", self.path.display())?;
        match (self.lines, self.bytes) {
            (0, 0) => write!(f, "lost an unknown number of lines"),
            (1, bytes) => write!(f, "lost at least 1 line ({bytes} bytes)"),
            (lines, bytes) => write!(f, "lost at least {lines} lines ({bytes} bytes)"),
        }
    }
}

pub fn add_figures(counters: &Counters, section: &mut Section) {
    for (name, event) in [
        ("lost_files", FILES),
        ("lost_lines", LINES),
        ("lost_bytes", BYTES),
    ] {
        section.figures.insert(name, counters.get(&event));
    }
}
