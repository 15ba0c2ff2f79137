//! What a collector says when it ends.

use std::collections::BTreeMap;
use std::fmt;

use freshet_model::{Signal, escape};

/// The outcome of a run.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Summary {
    /// One section for each receiver, then one for each exporter.
    pub sections: Vec<Section>,
}

impl Summary {
    /// Whether everything was delivered.
    pub fn is_complete(&self) -> bool {
        self.sections.iter().all(|section| section.complete)
    }
}

/// What one component did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Section {
    /// One line, which starts with the component's id.
    pub headline: String,
    /// Further lines.
    pub details: Vec<String>,
    /// It knows of nothing that was not delivered.
    pub complete: bool,
    /// The numbers in those lines, by name, for programs.
    pub figures: BTreeMap<&'static str, u64>,
}

impl Section {
    /// A section that is complete and has no details yet.
    pub fn new(id: impl fmt::Display, headline: impl fmt::Display) -> Self {
        Self {
            headline: format!("{id}: {headline}"),
            details: Vec::new(),
            complete: true,
            figures: BTreeMap::new(),
        }
    }

    /// Adds a line about something that was not delivered.
    pub fn add_problem(&mut self, line: String) {
        self.details.push(line);
        self.complete = false;
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for section in &self.sections {
            writeln!(f, "{}", escape::line(&section.headline))?;
            section
                .details
                .iter()
                .try_for_each(|line| writeln!(f, "  {}", escape::line(line)))?;
        }
        Ok(())
    }
}

/// Numbers of records by signal, shown as `3 log records, 0 metric points, 1 span`.
#[derive(Debug, Clone, Default)]
pub struct RecordCounts(BTreeMap<Signal, u64>);

impl RecordCounts {
    /// Zero for each of `signals`, which are then shown even if they stay so.
    pub fn of(signals: &[Signal]) -> Self {
        Self(signals.iter().map(|signal| (*signal, 0)).collect())
    }

    /// Counts `records` more.
    pub fn add(&mut self, signal: Signal, records: usize) {
        if records > 0 {
            *self.0.entry(signal).or_default() += records as u64;
        }
    }

    /// The number for `signal`.
    pub fn get(&self, signal: Signal) -> u64 {
        self.0.get(&signal).copied().unwrap_or(0)
    }

    /// The sum over all signals.
    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

impl fmt::Display for RecordCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self
            .0
            .iter()
            .map(|(signal, count)| signal.count(*count))
            .collect();
        f.write_str(&parts.join(", "))
    }
}
