//! The keys that a listing meets and that fit no layout. They are never read or deleted.

use std::ops::Range;

use freshet_model::Signal;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::dates::periods_in;
use crate::layout::{named_signal, split_key};
use crate::words::objects;

const MOST_EXAMPLES: usize = 5;
const OTLP_EXTENSIONS: [&str; 8] = [
    "json", "jsonl", "ndjson", "binpb", "pb", "proto", "protobuf", "otlp",
];

#[derive(Debug, Default)]
pub(crate) struct Strays {
    /// The signals that are replayed.
    signals: Vec<Signal>,
    /// How many look like telemetry of the range.
    pub suspects: u64,
    examples: Vec<String>,
    /// How many do not.
    pub others: u64,
    /// They were met in a search for any layout, so it is their contents that do not fit.
    are_unrecognised: bool,
}

impl Strays {
    pub fn new(signals: &[Signal]) -> Self {
        Self {
            signals: signals.to_vec(),
            ..Self::default()
        }
    }

    /// None yet, for the same signals.
    pub(super) fn emptied(&self) -> Self {
        Self::new(&self.signals)
    }

    pub(super) fn add(&mut self, key: &str, zone: &TimeZone, partitions: &Range<Timestamp>) {
        self.count(key, self.is_suspect(key, zone, partitions));
    }

    /// Adds a key whose object is no telemetry that can be read.
    pub(super) fn add_unrecognised(&mut self, key: &str, is_of_the_range: bool) {
        self.are_unrecognised = true;
        self.count(key, is_of_the_range);
    }

    fn count(&mut self, key: &str, is_suspect: bool) {
        if !is_suspect {
            self.others += 1;
            return;
        }
        self.suspects += 1;
        if self.examples.len() < MOST_EXAMPLES {
            self.examples.push(key.to_owned());
        }
    }

    pub(super) fn merge(&mut self, more: Self) {
        self.suspects += more.suspects;
        self.others += more.others;
        self.examples.extend(more.examples);
        self.examples.truncate(MOST_EXAMPLES);
    }

    /// It takes two signs of three: a signal's name, an extension of OTLP, a date in the range.
    /// Another signal or another date rules a key out.
    fn is_suspect(&self, key: &str, zone: &TimeZone, partitions: &Range<Timestamp>) -> bool {
        let signal = named_signal(key);
        if signal.is_some_and(|signal| !self.signals.contains(&signal)) {
            return false;
        }
        let mut extensions = split_key(key).1.split('.').skip(1);
        let has_extension = extensions.any(|extension| {
            // Azure's writer puts a number after it.
            OTLP_EXTENSIONS.contains(&extension.split('_').next().unwrap_or_default())
        });
        let periods = periods_in(key, zone);
        if periods.is_empty() {
            return signal.is_some() && has_extension;
        }
        (signal.is_some() || has_extension)
            && periods.iter().any(|period| period.overlaps(partitions))
    }

    /// For a summary or a plan.
    pub fn lines(&self, ignores_suspects: bool) -> Vec<String> {
        let mut lines = Vec::new();
        let suspects = objects(self.suspects);
        let (what, remedy, others) = match self.are_unrecognised {
            true => (
                "in no format that is recognised",
                "to read them as logs, replay their folder with --format json or --format text",
                "passed over, with no sign of telemetry",
            ),
            false => (
                "in another layout",
                "to read them, replay their folder with its --layout (s3_partition_format), or with auto",
                "outside the layout, with no sign of telemetry of the range",
            ),
        };
        if self.suspects > 0 && ignores_suspects {
            lines.push(format!("{suspects} {what}, ignored as asked"));
        } else if self.suspects > 0 {
            lines.push(format!(
                "{suspects} NOT READ: {what}, and perhaps telemetry of the range"
            ));
            lines.extend(
                self.examples
                    .iter()
                    .map(|key| format!("not read: {}", key.escape_debug())),
            );
            lines.push(format!(
                "{remedy}; to do without them, pass --ignore-other-layouts (ignore_other_layouts: true)"
            ));
        }
        if self.others > 0 {
            lines.push(format!("{} {others}", objects(self.others)));
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_suspect(key: &str) -> bool {
        let range = "2024-03-01T13:00Z".parse().unwrap().."2024-03-01T15:00Z".parse().unwrap();
        Strays::new(&[Signal::Logs]).is_suspect(key, &TimeZone::UTC, &range)
    }

    #[test]
    fn telemetry_that_may_be_of_the_range_is_suspect() {
        for key in [
            "gateway/2024/03/01/13/logs_1.json",
            "year=2024/month=03/day=01/logs_1.binpb.zst",
            "year=2024/month=3/a.json",
            "dt=20240301/hour=14/archive_1.json.gz",
            "01-03-2024/logs_1",
            "2024/061/logs_1.json",
            "2023/2024/03/01/13/logs_1.json",
            "2024/03/01/logs_07_05_00.json_4821",
            "dump-2024-03-01T14:30:00Z.json",
            "1709298000-1.json",
            "old/logs_019862ec-2023-7a31-9f0e-5b7c2d41e6aa.json",
        ] {
            assert!(is_suspect(key), "{key}");
        }
    }

    #[test]
    fn other_times_signals_and_files_are_not() {
        for key in [
            "gateway/2024/03/01/12/logs_1.json",
            "gateway/2024/03/01/13/traces_1.json",
            "year=2024/month=02/logs_1.json",
            "2024/2023/03/01/logs_1.json",
            "dt=20240302/logs_1.json",
            "logs_1609298000000.json",
            "photos/2024/03/01/cat.jpg",
            "manifest.json",
            "catalogs.csv",
        ] {
            assert!(!is_suspect(key), "{key}");
        }
    }
}
