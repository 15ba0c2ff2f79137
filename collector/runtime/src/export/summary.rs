//! An exporter's part of the summary.

use super::tally::Tally;
use super::{ExportStage, Shared};
use crate::{AnySink, RecordCounts, Section};

const IN_PART: &str = "if you change the table to store those whole, first delete the rows that \
    they have now, or each gets a second one";

impl Tally {
    pub fn section(&self, stage: &ExportStage, shared: &Shared) -> Section {
        let sent = match (self.sent.total(), self.stored_in_part.total()) {
            (0, 0) => "nothing".to_owned(),
            (0, _) => "nothing whole".to_owned(),
            _ => self.sent.to_string(),
        };
        let mut section = Section::new(&stage.id, format_args!("wrote {sent}"));
        let remarks = [
            ("in the table already", &self.found),
            ("left out on purpose", &self.dropped),
            ("in a table that may merge or expire them", &self.may_vanish),
            ("may be stored twice", &self.maybe_twice),
            ("not verified", &self.unverified),
            (
                "stored only in part, and so not delivered",
                &self.stored_in_part,
            ),
            ("rejected", &self.rejected),
            ("could not write", &self.failed),
        ];
        let line = |(what, counts): (&str, &RecordCounts)| {
            (counts.total() > 0).then(|| format!("{what}: {counts}"))
        };
        section.details.extend(remarks.into_iter().filter_map(line));
        if self.stored_in_part.total() > 0 {
            section.details.push(IN_PART.to_owned());
        }
        section.complete = !self.incomplete;
        section.figures.extend([
            ("records_written", self.sent.total()),
            ("records_already_stored", self.found.total()),
        ]);
        if let Some(letters) = stage
            .policy
            .dead_letter
            .as_ref()
            .or(shared.dead_letters.as_ref())
        {
            let folder = letters.folder_of(&stage.name);
            section.details.extend(self.dead_lettered.lines(&folder));
        }
        stage
            .usage
            .get()
            .inspect(|usage| usage.counters.add_to(&mut section));
        section
            .details
            .extend(stage.sink.get().into_iter().flat_map(AnySink::summary));
        section
    }
}
