//! Lines that are gone for good: the log, the metrics and the summary of them.

use std::fmt;
use std::path::{Path, PathBuf};

use freshet_runtime::{Meter, Section, Status};

/// How many losses the summary names. The log has them all.
const MAX_NAMED: usize = 10;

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
    pub fn of_unknown_size(path: &Path, cause: Cause) -> Self {
        Self { path: path.to_owned(), cause, lines: 0, bytes: 0 }
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.cause {
            Cause::VanishedUnseen => {
                let path = self.path.display();
                return write!(
                    f,
                    "{path} vanished while the collector was stopped: any lines written to it then are lost"
                );
            }
            Cause::Removed => "was deleted or truncated before all of it was delivered",
            Cause::RotatedAway => "was rotated out of its directory before its end was seen",
            Cause::Damaged => "cannot be unpacked to its end",
            Cause::UnsupportedCompression => "has unread lines, and only gzip and zstd can be unpacked",
        };
        write!(f, "{} {what}: ", self.path.display())?;
        match (self.lines, self.bytes) {
            (0, 0) => write!(f, "lost an unknown number of lines"),
            (1, bytes) => write!(f, "lost at least 1 line ({bytes} bytes)"),
            (lines, bytes) => write!(f, "lost at least {lines} lines ({bytes} bytes)"),
        }
    }
}

/// A number that is both a metric and a figure of the summary.
#[derive(Default)]
struct Count {
    meter: Meter,
    total: u64,
}

impl Count {
    fn add(&mut self, more: u64) {
        self.meter.add(more);
        self.total += more;
    }
}

/// All the losses of one run.
#[derive(Default)]
pub struct Losses {
    files: Count,
    lines: Count,
    bytes: Count,
    named: Vec<String>,
}

impl Losses {
    pub fn new(status: &Status, receiver: &str) -> Self {
        let count = |name| Count { meter: status.counter(name, &[("receiver", receiver)]), total: 0 };
        Self {
            files: count("freshet_filelog_lost_files"),
            lines: count("freshet_filelog_lost_lines"),
            bytes: count("freshet_filelog_lost_bytes"),
            named: Vec::new(),
        }
    }

    pub fn report(&mut self, loss: &Loss) {
        self.files.add(1);
        self.lines.add(loss.lines);
        self.bytes.add(loss.bytes);
        tracing::error!("{loss}");
        if self.named.len() < MAX_NAMED {
            self.named.push(loss.to_string());
        }
    }

    pub fn add_to(&self, section: &mut Section) {
        section.figures.insert("lost_files", self.files.total);
        section.figures.insert("lost_lines", self.lines.total);
        section.figures.insert("lost_bytes", self.bytes.total);
        self.named.iter().for_each(|loss| section.add_problem(loss.clone()));
        let others = self.files.total - self.named.len() as u64;
        if others > 0 {
            section.add_problem(format!("more files that lost lines, which the log names: {others}"));
        }
    }
}
