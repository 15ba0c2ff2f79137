//! What the receiver has done, for the summary.

use freshet_config::ComponentId;
use freshet_runtime::{RecordCounts, Section};

#[derive(Default)]
pub(super) struct Tally {
    /// Records whose senders were told yes.
    pub received: RecordCounts,
    pub refused_requests: u64,
    /// Records that were accepted, in requests that then failed.
    pub lost: RecordCounts,
}

impl Tally {
    pub fn section(&self, id: &ComponentId) -> Section {
        let mut section = Section::new(id, format!("received {}", self.received));
        if self.refused_requests > 0 {
            section.details.push(format!("requests answered with an error: {}", self.refused_requests));
        }
        if self.lost.total() > 0 {
            section.add_problem(format!("accepted, and not delivered to every exporter: {}", self.lost));
        }
        section
    }
}
