//! What the receiver has done, for the summary.

use std::sync::atomic::{AtomicU64, Ordering};

use freshet_config::ComponentId;
use freshet_model::Signal;
use freshet_runtime::Section;

#[derive(Default)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Ordering::Relaxed);
    }

    fn above_zero(&self) -> Option<u64> {
        Some(self.0.load(Ordering::Relaxed)).filter(|count| *count > 0)
    }
}

/// A row that failed counts once for each exporter that it failed in.
#[derive(Default)]
pub(super) struct Tally {
    pub received_rows: Counter,
    pub refused_requests: Counter,
    pub logged_rows: Counter,
    /// The error log could not be written, up to the end.
    pub printed_rows: Counter,
    /// The error log is off.
    pub lost_rows: Counter,
}

impl Tally {
    pub fn section(&self, id: &ComponentId, error_log: &str) -> Section {
        let rows = |counter: &Counter| counter.above_zero().map(|count| Signal::Rows.count(count));
        let received = Signal::Rows.count(self.received_rows.above_zero().unwrap_or(0));
        let mut section = Section::new(id, format!("received {received}"));
        if let Some(count) = self.refused_requests.above_zero() {
            section.details.push(format!("requests answered with an error: {count}"));
        }
        if let Some(rows) = rows(&self.logged_rows) {
            section.details.push(format!("not stored, and kept in {error_log} for `freshet resend`: {rows}"));
        }
        if let Some(rows) = rows(&self.printed_rows) {
            section.add_problem(format!(
                "not stored, and printed on standard error because {error_log} could not be written: {rows}"
            ));
        }
        if let Some(rows) = rows(&self.lost_rows) {
            section.add_problem(format!("not stored, and lost because error_log is off: {rows}"));
        }
        section
    }
}
