//! What an index knows of one object.

use std::collections::BTreeSet;

use freshet_model::view::Any;
use freshet_model::{Content, Signal};
use serde::{Deserialize, Serialize};

use super::bloom::{self, Bloom};
use super::words::{self, Words};
use crate::filter::{Entry, Outline, any_spelling};
use crate::progress::signal_number;
use crate::store::Object;

/// With more of either, a summary says nothing about them.
const MOST_SERVICES: usize = 1000;
const MOST_TRACES: usize = 4 << 20;

/// It is stored field by field, so any change needs a new version of the index.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Summary {
    key: String,
    version: String,
    size: u64,
    /// By stored signal number.
    has_signal: [bool; 3],
    /// The first and the last time of its records, in nanoseconds since 1970.
    pub(super) times: Option<[u64; 2]>,
    pub(super) has_untimed: bool,
    highest_severity: i32,
    services: Option<Vec<String>>,
    traces: Option<Bloom>,
    words: Option<Bloom>,
}

impl Summary {
    pub fn object(&self) -> Object {
        Object::new(self.key.clone(), self.version.clone(), self.size)
    }

    /// Says which object it is of.
    pub fn of(self, object: &Object) -> Self {
        Self {
            key: object.key.clone(),
            version: object.version.clone(),
            size: object.size,
            ..self
        }
    }

    pub(super) fn has(&self, signal: Signal) -> bool {
        self.has_signal[signal_number(signal)]
    }

    pub(super) fn has_words(&self) -> bool {
        self.words.is_some()
    }
}

impl Outline for Summary {
    fn may_have_trace(&self, id: &[u8; 16]) -> bool {
        self.traces
            .as_ref()
            .is_none_or(|traces| traces.may_have(id))
    }

    fn may_have_text(&self, text: &str) -> bool {
        self.words
            .as_ref()
            .is_none_or(|all| words::may_have(all, text))
    }

    fn services(&self) -> Option<&[String]> {
        self.services.as_deref()
    }

    fn highest_severity(&self) -> i32 {
        self.highest_severity
    }
}

/// Makes a summary from all the records of an object.
pub(crate) struct Summarizer {
    summary: Summary,
    services: BTreeSet<String>,
    /// Their hashes.
    traces: Option<Vec<u64>>,
    words: Option<Words>,
}

impl Summarizer {
    pub fn new(with_words: bool) -> Self {
        Self {
            summary: Summary {
                highest_severity: i32::MIN,
                ..Summary::default()
            },
            services: BTreeSet::new(),
            traces: Some(Vec::new()),
            words: with_words.then(Words::new),
        }
    }

    pub fn add(&mut self, content: &Content) {
        self.summary.has_signal[signal_number(content.signal())] |= content.records() > 0;
        let mut group = 0;
        freshet_codec::encoded(content).for_each(|record| {
            let entry = Entry::of(record);
            let is_new_group = std::mem::replace(&mut group, record.group.number) != group;
            if is_new_group && self.services.len() <= MOST_SERVICES {
                any_spelling(entry.service(), &mut |name| {
                    self.services
                        .insert(String::from_utf8_lossy(name).into_owned());
                    false
                });
            }
            self.add_time(record.time());
            self.summary.highest_severity = self.summary.highest_severity.max(entry.severity);
            if let Some(traces) = self.traces.as_mut().filter(|_| !entry.trace_id.is_empty()) {
                traces.push(bloom::hash(entry.trace_id));
            }
            if let Some(words) = &mut self.words {
                add_words(&entry, is_new_group, words);
            }
        });
        if self
            .traces
            .as_ref()
            .is_some_and(|traces| traces.len() > 2 * MOST_TRACES)
        {
            self.settle_traces();
        }
    }

    fn add_time(&mut self, time: u64) {
        if time == 0 {
            self.summary.has_untimed = true;
            return;
        }
        let [first, last] = self.summary.times.unwrap_or([time; 2]);
        self.summary.times = Some([first.min(time), last.max(time)]);
    }

    fn settle_traces(&mut self) {
        if let Some(traces) = &mut self.traces {
            traces.sort_unstable();
            traces.dedup();
        }
        self.traces.take_if(|traces| traces.len() > MOST_TRACES);
    }

    pub fn finish(mut self) -> Summary {
        self.settle_traces();
        Summary {
            services: (self.services.len() <= MOST_SERVICES)
                .then(|| self.services.into_iter().collect()),
            traces: self.traces.as_deref().map(Bloom::of),
            words: self.words.as_ref().map(Words::finish),
            ..self.summary
        }
    }
}

/// Adds every text that a search looks at.
fn add_words(entry: &Entry<'_>, with_resource: bool, words: &mut Words) {
    let own = [
        entry.body,
        Any::Text(entry.remark),
        Any::Text(entry.severity_text),
    ];
    let resource = entry.resource.filter(|_| with_resource);
    let attributes = entry
        .own_attributes()
        .chain(resource)
        .map(|(_, value)| value);
    for value in own.into_iter().chain(attributes) {
        any_spelling(value, &mut |text| {
            words.add(text);
            false
        });
    }
}
