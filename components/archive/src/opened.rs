//! An archive that is open for reading, with the progress made through it.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use freshet_formats::ObjectReader;
use freshet_model::Signal;
use freshet_runtime::Storage;
use jiff::Timestamp;

use crate::config::Selection;
use crate::discovery::{Inspection, detect};
use crate::halt::Halt;
use crate::index::Index;
use crate::listing::{Listed, Listing, Strays};
use crate::location::Location;
use crate::progress::{Destinations, Journal, Pipelines, ProgressCache, Restart, Unit, object_id};
use crate::store::{ObjectStore, Query, Source, StoreError};

pub(crate) struct Archive {
    pub store: Arc<dyn ObjectStore>,
    pub selection: Arc<Selection>,
    pub journal: Journal,
    /// The store's address and the prefix.
    pub name: String,
    /// The signals that have a pipeline.
    pub signals: Vec<Signal>,
    /// What was detected in it, if its layout is not configured.
    pub found: Option<Inspection>,
    pub index: Index,
    location: Location,
}

const OTHER_TOTALS: &str = "earlier runs have sent totals that count from another time, and \
    --restart would send different ones for the same instants. Begin where they began, or if the \
    destination no longer has them, give --allow-duplicates";

/// Where a replay keeps its progress.
pub(crate) struct Checkpoint<'a> {
    pub storage: Arc<dyn Storage>,
    pub receiver: &'a str,
    /// Set if what it holds of the range is to be forgotten. These are the pipelines now.
    pub restart: Option<&'a [(Signal, Pipelines)]>,
}

/// What this run has to do with a listed object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Disposition {
    Read,
    AlreadyDone,
    /// The index shows that it holds nothing that is wanted.
    RuledOut,
    OtherSignal,
    OtherShard,
}

/// Why a range holds nothing.
pub(crate) struct Explanation {
    pub lines: [String; 2],
    /// The source seems to be mistyped: no key under it is telemetry.
    pub is_prefix_empty: bool,
}

impl Archive {
    /// Also returns the units that an earlier run left pending.
    pub async fn open(
        source: &dyn Source,
        selection: Arc<Selection>,
        signals: Vec<Signal>,
        Checkpoint {
            storage,
            receiver,
            restart,
        }: Checkpoint<'_>,
    ) -> Result<(Self, Vec<Unit>), Halt> {
        let mut location = Location::open(source, selection).await?;
        let found = detect(&mut location, &signals).await;
        let selection = location.selection.clone();
        let name = location.name();
        let scope = selection.scope(&name);
        if let Some(pipelines) = restart {
            let restart = Restart::new(&*storage, receiver, &scope, &signals, selection.shard);
            if !selection.allow_duplicates
                && restart.contradicts_totals(&selection.seconds()).await?
            {
                return Err(OTHER_TOTALS.into());
            }
            if restart
                .leaves_other_ranges(&selection.seconds(), pipelines)
                .await?
            {
                let partitions = selection.first_partitions();
                let strays = Strays::new(&signals);
                let listing = Listing::new(location.clone(), partitions, strays);
                forget_range(&restart, listing, &selection).await?;
            } else {
                restart.forget_all().await?;
            }
        }
        let (journal, pending) = Journal::open(
            storage,
            receiver,
            &scope,
            selection.shard,
            selection.seconds(),
        )
        .await
        .map_err(|error| error.0)?;
        Ok((
            Self {
                store: location.store.clone(),
                selection,
                journal,
                name,
                signals,
                found,
                index: Index::open(&location).await,
                location,
            },
            pending,
        ))
    }

    /// Lists the objects whose partitions overlap `partitions`.
    pub fn list(&self, partitions: Range<Timestamp>) -> Listing {
        Listing::new(
            self.location.clone(),
            partitions,
            Strays::new(&self.signals),
        )
    }

    /// Has the index learn about `partitions`.
    pub async fn consult_index(&self, partitions: &Range<Timestamp>) {
        self.index
            .cover(partitions, &self.selection, &self.signals)
            .await;
    }

    /// The bytes that have been downloaded, those of samples and of the index included.
    pub fn fetched(&self) -> u64 {
        self.location.fetched.load(Ordering::Relaxed)
    }

    pub fn reader(&self, key: &str) -> ObjectReader {
        self.location.reader(key)
    }

    /// The path or address that no exporter may write below, as the replay would read that too.
    pub fn swept(&self) -> Option<PathBuf> {
        let include = self.selection.include.as_ref();
        include
            .is_none_or(|include| include.has_patterns())
            .then(|| self.name.clone().into())
    }

    pub fn cannot_list(&self, error: &StoreError) -> String {
        format!("cannot list {}: {error}", self.store.address())
    }

    /// Why an object is not this replay's, as far as its key tells.
    pub fn passes_over(&self, key: &str) -> Option<Disposition> {
        if !self.selection.shard.owns(key) {
            return Some(Disposition::OtherShard);
        }
        self.selection
            .signal_of(key)
            .filter(|signal| !self.signals.contains(signal))
            .map(|_| Disposition::OtherSignal)
    }

    /// Shows `visit` every object that a replay would first list, in order of time, and reads none.
    pub async fn survey(&self, mut visit: impl FnMut(Listed, Disposition)) -> Result<Strays, Halt> {
        self.consult_index(&self.selection.first_partitions()).await;
        let mut listing = self.list(self.selection.first_partitions());
        let mut progress_cache = ProgressCache::new(Destinations::new());
        while let Some(listed) = listing
            .next()
            .await
            .map_err(|error| self.cannot_list(&error))?
        {
            let disposition = self.disposition(&listed, &mut progress_cache).await?;
            visit(listed, disposition);
        }
        Ok(listing.into_strays())
    }

    /// Whether an object in `partitions`, and not in those that were `searched`, may hold records
    /// that are still to send.
    pub async fn has_unread(
        &self,
        partitions: Range<Timestamp>,
        searched: &Range<Timestamp>,
    ) -> Result<bool, Halt> {
        if partitions.is_empty() {
            return Ok(false);
        }
        self.consult_index(&partitions).await;
        let mut listing = self.list(partitions);
        let mut progress_cache = ProgressCache::new(Destinations::new());
        while let Some(listed) = listing
            .next()
            .await
            .map_err(|error| self.cannot_list(&error))?
        {
            // Another shard may not have met the records that gave cause to look here.
            if !listed.period.may_hold(searched)
                && self.index.verdict(&listed.object).is_none()
                && matches!(
                    self.disposition(&listed, &mut progress_cache).await?,
                    Disposition::Read | Disposition::OtherShard
                )
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether `partitions` have an object of this replay's signals, outside of `range`.
    pub async fn has_any(
        &self,
        partitions: Range<Timestamp>,
        range: &Range<Timestamp>,
    ) -> Result<bool, StoreError> {
        let mut listing = self.list(partitions);
        while let Some(listed) = listing.next().await? {
            if !listed.period.overlaps(range) && self.passes_over(&listed.object.key).is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn disposition(
        &self,
        listed: &Listed,
        progress_cache: &mut ProgressCache,
    ) -> Result<Disposition, Halt> {
        if let Some(disposition) = self.passes_over(&listed.object.key) {
            return Ok(disposition);
        }
        let progress = progress_cache
            .take(&self.journal, listed)
            .await
            .map_err(|error| error.0)?;
        let is_done = progress.is_some_and(|progress| {
            self.journal.was_done_before(&progress)
                && progress.is_finished_for(&self.signals, &self.selection.times_in(&listed.period))
        });
        Ok(if is_done {
            Disposition::AlreadyDone
        } else if self
            .index
            .verdict(&listed.object)
            .is_some_and(|verdict| verdict.is_ruled_out)
        {
            Disposition::RuledOut
        } else {
            Disposition::Read
        })
    }

    /// For a range in which nothing was listed: what was searched, and why a key that is there did
    /// not match.
    pub async fn explain_nothing(&self) -> Explanation {
        if let Some(found) = self.found.as_ref().filter(|found| found.has_keys()) {
            return self.explain_by_findings(found);
        }
        let address = self.store.address();
        let layout = &self.selection.layout;
        let prefix = self.location.prefixes.first().cloned().unwrap_or_default();
        let searched = format!(
            "nothing matched: searched {address}{prefix} from {}, for the partition format {}",
            self.selection.describe_range(),
            layout.describe(),
        );
        for folder in self
            .location
            .prefixes
            .iter()
            .cloned()
            .chain((!prefix.is_empty()).then(String::new))
        {
            let query = Query {
                folder,
                recursive: true,
                continuation: None,
                page_size: 20,
            };
            let page = self.store.list(&query).await;
            let mut keys = page
                .into_iter()
                .flat_map(|page| page.objects)
                .map(|object| object.key);
            let Some(key) = keys.find(|key| !crate::layout::is_clutter(key)) else {
                continue;
            };
            let is_prefix_empty = query.folder.is_empty() && !prefix.is_empty();
            if self.selection.include.is_some() {
                let seen = format!("no key fits the name or pattern; one that was seen is {key:?}");
                return Explanation {
                    lines: [searched, seen],
                    is_prefix_empty: true,
                };
            }
            let verdict = match layout.find(&key, |place| place.depth >= layout.least_depth()) {
                _ if is_prefix_empty => {
                    "is not under the prefix, where there is no key at all".to_owned()
                }
                Some(place) if !self.selection.wants_name(place.name(&key)) => {
                    "has a name that does not fit file_prefix".to_owned()
                }
                Some(place)
                    if self.selection.only.is_some() && place.root > query.folder.len() + 1 =>
                {
                    "is in a folder below s3_prefix, and only awss3rehydration searches those"
                        .to_owned()
                }
                Some(place) => format!("is in the partition of {}", place.period.start),
                None => "does not follow s3_partition_format".to_owned(),
            };
            return Explanation {
                lines: [searched, format!("a key that was seen, {key:?}, {verdict}")],
                is_prefix_empty,
            };
        }
        Explanation {
            lines: [searched, "no key at all was seen there".to_owned()],
            is_prefix_empty: self.selection.include.is_some(),
        }
    }

    fn explain_by_findings(&self, found: &Inspection) -> Explanation {
        let range = self.selection.describe_range();
        let seen = match found.archives.first() {
            Some(archive) => archive.hint(),
            None => "no key there is recognised as telemetry".to_owned(),
        };
        Explanation {
            lines: [
                format!("nothing matched: searched {} from {range}", self.name),
                format!("{seen}; freshet inspect shows what is there"),
            ],
            is_prefix_empty: found.archives.is_empty(),
        }
    }
}

async fn forget_range(
    restart: &Restart<'_>,
    mut listing: Listing,
    selection: &Selection,
) -> Result<(), Halt> {
    let mut listed = HashMap::new();
    let cannot_list = |error| format!("cannot list the range to restart: {error}");
    while let Some(found) = listing.next().await.map_err(cannot_list)? {
        listed.insert(object_id(&found.object), selection.times_in(&found.period));
    }
    // By record time, the range may also have records in objects that were filed far from it.
    let elsewhere = selection.by_record_time.as_ref().map(|range| range.times());
    Ok(restart.forget_range(&listed, elsewhere.as_ref()).await?)
}
