//! What the receiver has done, for the summary.

use freshet_codec::Damage;
use freshet_config::ComponentId;
use freshet_runtime::{RecordCounts, Section};

#[derive(Default)]
pub(super) struct Tally {
    /// Records whose senders were told yes.
    pub received: RecordCounts,
    pub refused_requests: u64,
    /// Requests that were taken although some of their fields were malformed.
    pub damaged_requests: u64,
}

impl Tally {
    pub fn note_damage(&mut self, damage: &Damage) {
        self.damaged_requests += 1;
        // A sender with this fault usually has it in every request.
        if self.damaged_requests.is_power_of_two() {
            tracing::warn!("{damage} (requests with malformed fields so far: {})", self.damaged_requests);
        }
    }

    pub fn section(&self, id: &ComponentId) -> Section {
        let mut section = Section::new(id, format!("received {}", self.received));
        if self.refused_requests > 0 {
            section.details.push(format!("requests answered with an error: {}", self.refused_requests));
        }
        if self.damaged_requests > 0 {
            let count = self.damaged_requests;
            section
                .details
                .push(format!("requests with malformed fields, of which the senders were told: {count}"));
        }
        section
    }
}
