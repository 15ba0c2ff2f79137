//! What a selection makes of an object's key.

use freshet_codec::{Limits, MOST_WHOLE_BYTES};
use freshet_formats::{Expectation, Format, Naming, ObjectReader, Prefilter, parquet};
use freshet_model::Signal;
use jiff::tz::TimeZone;

use crate::allowance::Skew;
use crate::config::{Only, Selection};
use crate::keys::{KeyReader, is_named_as_logs, otlp_signal};
use crate::layout::named_signal;
use crate::period::Period;
use crate::record_time::unix_nanos;

/// An object whose lists take more is read as a stream.
const MOST_WHOLE_LIST_BYTES: usize = 64 << 20;

impl Selection {
    /// Whether to read a file whose key goes on with `name` after its partition.
    pub fn wants_name(&self, name: &str) -> bool {
        self.only
            .as_ref()
            .is_none_or(|Only(starts)| starts.iter().any(|start| name.starts_with(start)))
    }

    pub fn includes(&self, key: &str) -> bool {
        self.include
            .as_ref()
            .is_none_or(|include| include.takes(key))
    }

    /// For keys of any layout.
    pub fn key_reader(&self) -> KeyReader {
        self.keys
            .clone()
            .unwrap_or_else(|| KeyReader::new(None, false))
    }

    /// Whether the folders of `key` are those of the configured layout, from `root` on.
    pub fn is_in_layout(&self, key: &str, root: usize) -> bool {
        let place = self.layout.place_under(key, root);
        place.is_some_and(|place| place.depth >= self.layout.least_depth())
    }

    /// Whether `key` is read only because its layout was detected.
    pub fn has_detected(&self, key: &str) -> bool {
        self.keys
            .as_ref()
            .is_some_and(|keys| !self.is_in_layout(key, keys.read(key).root))
    }

    pub fn period_of(&self, key: &str) -> Period {
        if let Some(keys) = &self.keys {
            return keys.read(key).period;
        }
        let place = self
            .layout
            .find(key, |place| place.depth >= self.layout.least_depth());
        place.map_or(Period::ALWAYS, |place| place.period)
    }

    /// The only signal that the object can hold. Other writers may have such a word in a name for
    /// any reason.
    pub fn signal_of(&self, key: &str) -> Option<Signal> {
        match self.formats.options(key).format {
            Format::Otlp => named_signal(key),
            Format::Auto => otlp_signal(key).or_else(|| parquet::signal_of_key(key)),
            Format::Parquet => parquet::signal_of_key(key),
            _ => None,
        }
    }

    /// For an object of `partition`. It lets through whatever shows more skew than was `seen`.
    pub fn prefilter_for(&self, partition: &Period, seen: Skew) -> Option<Prefilter> {
        let prefilter = self.prefilter.as_ref()?;
        if self.by_record_time.is_none() || *partition == Period::ALWAYS {
            return Some(prefilter.clone());
        }
        let known = seen.max(self.allowance.first);
        // Records that are filed late have times before their partition.
        let reversed = Skew {
            early: known.late,
            late: known.early,
        };
        let usual = reversed.around(&partition.reach());
        Some(prefilter.expecting(unix_nanos(usual.start)..=unix_nanos(usual.end).saturating_sub(1)))
    }

    /// A [reader](Self::reader) that refuses what is too large to be decoded whole.
    pub fn whole_reader(&self, address: &str, key: &str) -> ObjectReader {
        let mut limits = self.limits.clone();
        limits.max_expanded_bytes = limits.max_expanded_bytes.min(MOST_WHOLE_BYTES);
        limits.max_list_bytes = MOST_WHOLE_LIST_BYTES;
        self.reader(address, key, limits)
    }

    /// The reader for the object that has `key` in the store at `address`.
    pub fn reader(&self, address: &str, key: &str, limits: Limits) -> ObjectReader {
        let options = self.formats.options(key);
        let mut naming = Naming {
            signal: named_signal(key),
            ..Naming::default()
        };
        if options.format != Format::Otlp {
            let reading = KeyReader::new(None, false).read(key);
            let is_logs = self.include.is_some()
                || reading.writer.is_some_and(|writer| writer.writes_logs)
                || is_named_as_logs(key);
            naming.expectation = match otlp_signal(key) {
                Some(_) => Expectation::Otlp,
                None if is_logs => Expectation::Logs,
                None => Expectation::Nothing,
            };
            naming.address = format!("{address}{key}");
            naming.date = (reading.period != Period::ALWAYS)
                .then(|| TimeZone::UTC.to_datetime(reading.period.end).date());
        }
        ObjectReader::new(options.clone(), naming, limits)
    }
}
