//! Where a pipeline's output goes: a copy to each exporter and connector.

use freshet_model::Batch;

use super::Link;
use crate::export::{ExportQueue, Shared};
use crate::live_state::Member;
use crate::{Intake, Outlet, Section};

pub(super) struct Outputs {
    pub exporters: Vec<ExportQueue>,
    pub links: Vec<Link>,
    /// Set in place of those two, if they are behind a journal.
    pub journal: Option<(Intake, Outlet)>,
    pub member: Option<Member>,
}

impl Outputs {
    pub fn resume(&self) {
        if let Some((intake, outlet)) = &self.journal {
            intake.resume(outlet);
        }
    }

    pub async fn send(&self, batch: Batch, shared: &Shared) {
        if batch.records() == 0 {
            return batch.delivered();
        }
        if let Some((intake, outlet)) = &self.journal {
            // A sender that waits wants to hear of delivery, and has the data meanwhile.
            return match self.followed(batch) {
                batch if batch.is_accepted() => intake.forward(outlet, batch).await,
                batch => outlet.send(batch).await,
            };
        }
        // The original goes first, so that a single output has the data to itself and need not copy
        // it.
        let copies: Vec<_> = (0..self.exporters.len() + self.links.len())
            .map(|_| batch.fork())
            .collect();
        batch.delivered();
        let mut copies = copies.into_iter();
        for (exporter, copy) in self.exporters.iter().zip(&mut copies) {
            exporter.push(self.followed(copy)).await;
        }
        for (link, copy) in self.links.iter().zip(copies) {
            link.pass(copy, shared).await;
        }
    }

    fn followed(&self, mut batch: Batch) -> Batch {
        if let Some(receipt) = self.member.as_ref().and_then(Member::receipt_for_output) {
            batch.also_report_to(receipt);
        }
        batch
    }

    /// Lets the exporters drain, and says what the journal has to say.
    pub async fn finish(self, name: &str) -> Option<Section> {
        let Self {
            exporters,
            links,
            journal,
            member,
        } = self;
        drop((exporters, links, member));
        let (intake, outlet) = journal?;
        drop(outlet);
        let mut section = Section::new(name, "its processors' results");
        intake.finish(&mut section).await;
        (!section.details.is_empty()).then_some(section)
    }
}
