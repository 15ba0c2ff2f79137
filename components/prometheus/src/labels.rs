//! A series' labels.
//!
//! Finished labels are protobuf: field 1 repeated, with a name and a value, in the order of the
//! names. Remote write and the protobuf exposition both take them so.

use std::ops::Range;

use freshet_model::put;
use freshet_model::wire::Fields;

/// Whose label it is. Of two with one name, the earlier in this list keeps it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    /// Such as `job` and `le`.
    Reserved,
    Resource,
    /// It is renamed if it is in the way, because it may be all that tells two series apart.
    Attribute,
    /// Such as an external label, which only fills a gap.
    Default,
}

#[derive(Clone)]
struct Label {
    name: Range<usize>,
    value: Range<usize>,
    rank: Rank,
}

/// Gathers labels. Those that many series share are added once, and [kept](Self::keep).
#[derive(Default)]
pub(crate) struct LabelSet {
    text: Vec<u8>,
    labels: Vec<Label>,
    /// How much of both is shared.
    kept: (usize, usize),
    sorted: Vec<Label>,
}

impl LabelSet {
    pub fn clear(&mut self) {
        self.kept = (0, 0);
        self.rewind();
    }

    /// Makes the labels so far outlast [`Self::finish`].
    pub fn keep(&mut self) {
        self.kept = (self.text.len(), self.labels.len());
    }

    fn rewind(&mut self) {
        self.text.truncate(self.kept.0);
        self.labels.truncate(self.kept.1);
    }

    /// Adds what `name` and `value` append. To Prometheus, a label without a value is none.
    #[inline]
    pub fn add_with(
        &mut self,
        rank: Rank,
        name: impl FnOnce(&mut Vec<u8>),
        value: impl FnOnce(&mut Vec<u8>),
    ) {
        let start = self.text.len();
        name(&mut self.text);
        let middle = self.text.len();
        value(&mut self.text);
        if self.text.len() > middle {
            self.labels.push(Label {
                name: start..middle,
                value: middle..self.text.len(),
                rank,
            });
        }
    }

    pub fn add(&mut self, rank: Rank, name: &str, value: impl AsRef<[u8]>) {
        self.add_with(
            rank,
            |out| out.extend_from_slice(name.as_bytes()),
            |out| out.extend_from_slice(value.as_ref()),
        );
    }

    /// Appends the finished labels, and forgets all but those that are kept.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.sorted.clone_from(&self.labels);
        self.sort();
        while self.move_aside() {
            self.sort();
        }
        let text = &self.text;
        for alike in self
            .sorted
            .chunk_by(|label, next| text[label.name.clone()] == text[next.name.clone()])
        {
            put::message(1, out, |out| {
                put::text(1, &text[alike[0].name.clone()], out);
                put::message(2, out, |out| {
                    // Attributes whose keys have become alike share their label.
                    for label in alike.iter().filter(|label| label.rank == alike[0].rank) {
                        out.extend_from_slice(&text[label.value.clone()]);
                        out.push(b';');
                    }
                    out.pop();
                });
            });
        }
        self.rewind();
    }

    fn sort(&mut self) {
        let text = &self.text;
        self.sorted
            .sort_by_key(|label| (&text[label.name.clone()], label.rank));
    }

    /// Puts `exported_` before each label that would otherwise be lost. False if there is none.
    fn move_aside(&mut self) -> bool {
        let mut has_moved = false;
        let mut first = 0;
        for place in 1..self.sorted.len() {
            let [holder, label] = [first, place].map(|place| self.sorted[place].clone());
            if self.text[holder.name] != self.text[label.name.clone()] {
                first = place;
            } else if label.rank > holder.rank
                && label.rank < Rank::Default
                && self.text[holder.value] != self.text[label.value]
            {
                let start = self.text.len();
                self.text.extend_from_slice(b"exported_");
                self.text.extend_from_within(label.name);
                self.sorted[place].name = start..self.text.len();
                has_moved = true;
            }
        }
        has_moved
    }
}

/// The names and values of finished labels.
#[inline]
pub(crate) fn pairs(labels: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    Fields(labels).filter_map(|label| {
        let mut parts = Fields(label.bytes?);
        Some((parts.next()?.bytes?, parts.next()?.bytes?))
    })
}

pub(crate) fn put_pair(name: impl AsRef<[u8]>, value: impl AsRef<[u8]>, out: &mut Vec<u8>) {
    put::message(1, out, |out| {
        put::text(1, name, out);
        put::text(2, value, out);
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_attribute_is_lost_to_a_label_of_the_same_name() {
        let mut set = LabelSet::default();
        set.add(Rank::Reserved, "job", "shop");
        set.add(Rank::Resource, "host", "a");
        set.add(Rank::Default, "zone", "none");
        set.keep();
        for (name, value) in [
            ("job", "nightly"),
            ("host", "a"),
            ("zone", "b"),
            ("k", "1"),
            ("k", "2"),
            ("empty", ""),
        ] {
            set.add(Rank::Attribute, name, value);
        }
        let mut shown =
            || {
                let mut out = Vec::new();
                set.finish(&mut out);
                String::from_iter(pairs(&out).map(|(name, value)| {
                    format!("{}={} ", name.escape_ascii(), value.escape_ascii())
                }))
            };
        assert_eq!(
            shown(),
            "exported_job=nightly host=a job=shop k=1;2 zone=b "
        );
        assert_eq!(shown(), "host=a job=shop zone=none ");
    }
}
