//! Counting and logging what a node passes over, without filling the log.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct Tally {
    /// The UDF, and its task and node once they are known.
    pub place: String,
    counts: BTreeMap<&'static str, u64>,
    last_cause: Option<String>,
    changed: bool,
    logged: Option<Instant>,
}

impl Tally {
    pub fn new(place: &str) -> Self {
        Self {
            place: place.to_owned(),
            counts: BTreeMap::new(),
            last_cause: None,
            changed: false,
            logged: None,
        }
    }

    pub fn add(&mut self, reason: &'static str, count: usize) {
        if count > 0 {
            *self.counts.entry(reason).or_default() += count as u64;
            self.changed = true;
        }
    }

    pub fn add_with_cause(&mut self, reason: &'static str, count: usize, cause: impl Display) {
        self.add(reason, count);
        self.last_cause = Some(cause.to_string());
    }

    /// Takes over a handler's own totals.
    pub fn update(&mut self, totals: Vec<(&'static str, u64)>) {
        for (reason, total) in totals.into_iter().filter(|total| total.1 > 0) {
            self.changed |= self.counts.insert(reason, total) != Some(total);
        }
    }

    pub fn log_if_due(&mut self) {
        if self.logged.is_none_or(|last| last.elapsed() >= LOG_INTERVAL) {
            self.log();
        }
    }

    pub fn log(&mut self) {
        if std::mem::take(&mut self.changed) {
            self.logged = Some(Instant::now());
            let counts =
                Vec::from_iter(self.counts.iter().map(|(reason, count)| format!("{reason}: {count}")));
            let cause =
                self.last_cause.take().map_or(String::new(), |cause| format!("; last error: {cause}"));
            tracing::warn!("{}: passed over so far: {}{cause}", self.place, counts.join(", "));
        }
    }
}
