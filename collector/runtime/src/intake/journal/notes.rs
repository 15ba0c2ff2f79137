//! Which exporters are done with the requests that are still in a journal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_model::Trail;

use super::JournalEntry;
use super::record::{EntryId, Note, Progress};

/// Most requests are released long before this, and are not worth a note.
const WORTH_NOTING: Duration = Duration::from_secs(1);

/// What the exporters have said about a request.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Answers {
    pub settled: BTreeSet<String>,
    pub owing: BTreeSet<String>,
}

/// Requests that are under way as one batch.
struct Watch {
    entries: Arc<[JournalEntry]>,
    trail: Trail,
    /// Every exporter that the batch can reach.
    exporters: Arc<BTreeSet<String>>,
    since: Instant,
}

#[derive(Default)]
pub(crate) struct Notes {
    known: BTreeMap<EntryId, Arc<Answers>>,
    /// By the id of the first request.
    watched: BTreeMap<EntryId, Watch>,
    changed: bool,
}

impl Notes {
    /// The stored notes about those of the requests that are still `present`.
    pub(super) fn load(progress: Progress, present: &[JournalEntry]) -> Self {
        let present = BTreeSet::from_iter(present.iter().map(|entry| entry.id));
        let mut known = BTreeMap::new();
        for note in progress.notes {
            let settled = note.settled.into_iter().collect();
            let answers = Arc::new(Answers {
                settled,
                owing: note.owing.into_iter().collect(),
            });
            for id in note.requests.into_iter().filter(|id| present.contains(id)) {
                known.insert(id, answers.clone());
            }
        }
        Self {
            known,
            watched: BTreeMap::new(),
            changed: true,
        }
    }

    pub fn answers(&self, entry: &JournalEntry) -> Arc<Answers> {
        self.known.get(&entry.id).cloned().unwrap_or_default()
    }

    pub fn watch(
        &mut self,
        entries: Arc<[JournalEntry]>,
        trail: Trail,
        exporters: Arc<BTreeSet<String>>,
    ) {
        if let Some(first) = entries.first() {
            self.watched.insert(
                first.id,
                Watch {
                    entries,
                    trail,
                    exporters,
                    since: Instant::now(),
                },
            );
        }
    }

    pub(super) fn forget(&mut self, entries: &[JournalEntry]) {
        if let Some(first) = entries.first() {
            self.watched.remove(&first.id);
        }
        if !self.known.is_empty() {
            for entry in entries {
                self.changed |= self.known.remove(&entry.id).is_some();
            }
        }
    }

    /// What should be stored, if that has changed. With `all`, young requests are looked at too.
    pub(super) fn update(&mut self, all: bool) -> Option<Progress> {
        for (first, watch) in &self.watched {
            let is_due = all || watch.since.elapsed() >= WORTH_NOTING;
            let Some(owing) = is_due.then(|| watch.trail.owing()).flatten() else {
                continue;
            };
            let before = self.known.get(first).cloned().unwrap_or_default();
            let mut settled = &*watch.exporters - &owing;
            settled.extend(before.settled.iter().cloned());
            let answers = Arc::new(Answers { settled, owing });
            if answers != before {
                self.known.extend(
                    watch
                        .entries
                        .iter()
                        .map(|entry| (entry.id, answers.clone())),
                );
                self.changed = true;
            }
        }
        std::mem::take(&mut self.changed).then(|| self.progress())
    }

    /// Makes the next [`Self::update`] give the notes again, because they could not be stored.
    pub(super) fn mark_unstored(&mut self) {
        self.changed = true;
    }

    fn progress(&self) -> Progress {
        let mut groups: BTreeMap<&Answers, Vec<EntryId>> = BTreeMap::new();
        for (id, answers) in &self.known {
            groups.entry(answers).or_default().push(*id);
        }
        let note = |(answers, requests): (&Answers, Vec<EntryId>)| Note {
            settled: answers.settled.iter().cloned().collect(),
            owing: answers.owing.iter().cloned().collect(),
            requests,
        };
        Progress {
            notes: groups.into_iter().map(note).collect(),
        }
    }
}
