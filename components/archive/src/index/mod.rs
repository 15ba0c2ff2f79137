//! Summaries of an archive's objects, by which a replay passes over those that hold nothing for it,
//! and finds those that were filed far from their records' times.
//!
//! An index only saves work and adds objects. Whatever it does not know is read.

mod bloom;
mod build;
mod files;
mod summary;
mod words;
#[cfg(feature = "s3")]
mod writer;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use freshet_model::Signal;
use futures::StreamExt;
use jiff::Timestamp;

pub use self::build::{IndexOptions, Indexed, build_index};
pub(crate) use self::summary::{Summarizer, Summary};
#[cfg(feature = "s3")]
pub(crate) use self::writer::IndexWriter;
use crate::allowance::Skew;
use crate::config::Selection;
use crate::location::Location;
use crate::period::Period;
use crate::progress::{ObjectId, object_id};
use crate::store::{Folder, Object, StoreError};

const FILES_AT_ONCE: usize = 8;

/// What an index says about the objects of one replay.
#[derive(Default)]
pub(crate) struct Index {
    folder: Option<Folder>,
    /// The keys of the files that have been read. It is held while more are.
    files: tokio::sync::Mutex<HashSet<String>>,
    verdicts: Mutex<Verdicts>,
}

#[derive(Default)]
struct Verdicts {
    known: HashMap<ObjectId, Verdict>,
    /// The keys that may have wanted records, and are not in the partitions that are read at first.
    far: BTreeMap<String, Period>,
}

#[derive(Clone, Copy)]
pub(crate) struct Verdict {
    pub is_ruled_out: bool,
    pub skew: Skew,
}

impl Index {
    /// One that knows nothing, if none is set or it could rule nothing out.
    pub async fn open(location: &Location) -> Self {
        let selection = &location.selection;
        let is_of_use = selection.filter.is_some() || selection.by_record_time.is_some();
        let Some(place) = selection.index.as_ref().filter(|_| is_of_use) else {
            return Self::default();
        };
        let opened = place
            .open(selection.poll_timeout, location.fetched.clone())
            .await;
        let opened =
            opened.inspect_err(|error| tracing::warn!("the index in {place} is not used: {error}"));
        let address = location.store.address();
        Self {
            folder: opened
                .ok()
                .map(|index| files::folder_for(&index, &address, selection.formats.identity())),
            ..Self::default()
        }
    }

    fn verdicts(&self) -> MutexGuard<'_, Verdicts> {
        self.verdicts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Learns about the objects that have a partition or records in `range`.
    pub async fn cover(&self, range: &Range<Timestamp>, selection: &Selection, signals: &[Signal]) {
        let Some(folder) = &self.folder else { return };
        let unusable = |what: &str, why: &dyn std::fmt::Display| {
            tracing::warn!(
                "the index {} cannot be used, so its objects are read: {why}",
                what.escape_debug()
            );
        };
        let mut read = self.files.lock().await;
        let mut wanted = match files::list(folder, range).await {
            Ok(wanted) => wanted,
            Err(error) => return unusable(&folder.address(), &error),
        };
        wanted.retain(|file| !read.contains(&file.key));
        let reading = Vec::from_iter(
            wanted
                .iter()
                .map(|file| async move { (file, files::read(folder, file).await) }),
        );
        let mut reading = futures::stream::iter(reading).buffer_unordered(FILES_AT_ONCE);
        while let Some((file, outcome)) = reading.next().await {
            read.insert(file.key.clone());
            match outcome {
                Ok(Some(summaries)) => summaries
                    .iter()
                    .for_each(|summary| self.judge(summary, selection, signals)),
                Ok(None) => unusable(&file.key, &"it is damaged; freshet index repairs that"),
                Err(StoreError::Missing) => {}
                Err(error) => unusable(&file.key, &error),
            }
        }
    }

    fn judge(&self, summary: &Summary, selection: &Selection, signals: &[Signal]) {
        let object = summary.object();
        let partition = selection.period_of(&object.key);
        let is_timely = summary
            .times
            .is_some_and(|[first, last]| selection.takes_any_of(&(first..=last)))
            || (summary.has_untimed && selection.times_in(&partition).contains(0));
        let has_signal = signals.iter().any(|signal| summary.has(*signal));
        let is_wanted = is_timely
            && has_signal
            && selection
                .filter
                .as_ref()
                .is_none_or(|filter| filter.may_choose(summary));
        let times = summary.times.filter(|_| has_signal).unwrap_or_default();
        let mut verdicts = self.verdicts();
        let verdict = verdicts.known.entry(object_id(&object)).or_insert(Verdict {
            is_ruled_out: false,
            skew: Skew::of(&times, &partition),
        });
        // An object may have a second summary, with its words.
        verdict.is_ruled_out |= !is_wanted && !selection.reads_all;
        if is_wanted
            && selection.by_record_time.is_some()
            && !partition.may_hold(&selection.first_partitions())
        {
            verdicts.far.insert(object.key, partition);
        }
    }

    /// `None` if it does not know this version of the object.
    pub fn verdict(&self, object: &Object) -> Option<Verdict> {
        let known = &self.verdicts().known;
        (!known.is_empty())
            .then(|| known.get(&object_id(object)).copied())
            .flatten()
    }

    /// The keys that may have wanted records, and that a listing of `searched` does not find. Each
    /// has its partition, and they are in the order of those.
    pub fn beyond(&self, searched: &Range<Timestamp>) -> Vec<(Period, String)> {
        let verdicts = self.verdicts();
        let far = verdicts
            .far
            .iter()
            .filter(|(_, partition)| !partition.may_hold(searched));
        let mut far = Vec::from_iter(far.map(|(key, partition)| (*partition, key.clone())));
        far.sort_by_key(|(partition, _)| partition.start);
        far
    }
}
