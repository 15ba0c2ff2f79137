//! Summing up the objects that an index does not know yet.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use freshet_codec::{MOST_WHOLE_BYTES, expanded_size_hint};
use freshet_config::Settings;
use freshet_formats::Found;
use freshet_model::{Form, Signal};
use futures::future::LocalBoxFuture;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::files::{self, Draft};
use super::{Summarizer, Summary};
use crate::discovery::detect;
use crate::halt::Halt;
use crate::listing::{Listed, Listing, Strays};
use crate::location::Location;
use crate::progress::{ObjectId, object_id};
use crate::read_error::ReadError;
use crate::segments::Segments;
use crate::store::{Folder, Object, StoreError, read_from};

const OBJECTS_AT_ONCE: usize = 64;
/// The mebibytes that may be downloaded and not yet summed up.
const MOST_HELD_MIB: usize = 64;

/// How to build an index.
#[non_exhaustive]
pub struct IndexOptions {
    /// Words are indexed too.
    pub with_words: bool,
    /// Once it is cancelled, what has been read so far is stored.
    pub stop: CancellationToken,
    /// It is shown how far the work has come, after each object.
    pub watch: Box<dyn Fn(&Indexed)>,
}

impl IndexOptions {
    /// With these fields.
    pub fn new(with_words: bool, stop: CancellationToken, watch: Box<dyn Fn(&Indexed)>) -> Self {
        Self {
            with_words,
            stop,
            watch,
        }
    }
}

/// What building an index has done.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Indexed {
    /// Where the index is.
    pub place: String,
    /// The objects that were summed up.
    pub objects: u64,
    /// Their size.
    pub bytes: u64,
    /// The objects that it knew already.
    pub known: u64,
    /// What it has grown by.
    pub index_bytes: u64,
    /// The key of each object that could not be read, and why. Searches go on reading those.
    pub unreadable: Vec<(String, String)>,
}

/// Adds to the `index` of a receiver of type `kind` the objects in the partitions of its range.
pub fn build_index(
    kind: &str,
    settings: Settings,
    options: IndexOptions,
) -> LocalBoxFuture<'static, Result<Indexed, Halt>> {
    let receiver = crate::receiver(kind, settings);
    // Boxed, so that the caller's crate does not compile the listing again.
    Box::pin(async move {
        let receiver = receiver
            .map_err(|error| error.to_string())?
            .ok_or("it reads no archive")?;
        let mut location = Location::open(&*receiver.source, receiver.selection).await?;
        detect(&mut location, &Signal::OTLP).await;
        let selection = location.selection.clone();
        let place = selection.index.as_ref().ok_or("no index is named")?;
        let index = place.open(selection.poll_timeout, Arc::default()).await?;
        let builder = Builder {
            folder: files::folder_for(
                &index,
                &location.store.address(),
                selection.formats.identity(),
            ),
            room: Semaphore::new(MOST_HELD_MIB),
            cores: Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)),
            location,
            options,
        };
        let indexed = builder.run(selection.first_partitions()).await?;
        Ok(Indexed {
            place: place.to_string(),
            ..indexed
        })
    })
}

struct Builder {
    location: Location,
    folder: Folder,
    options: IndexOptions,
    room: Semaphore,
    cores: Semaphore,
}

impl Builder {
    async fn run(&self, partitions: Range<Timestamp>) -> Result<Indexed, Halt> {
        let of_index = |error| format!("cannot use {}: {error}", self.folder.address());
        let known = &self.known(&partitions).await.map_err(of_index)?;
        let listing = Listing::new(
            self.location.clone(),
            partitions,
            Strays::new(&Signal::OTLP),
        );
        let listed = futures::stream::try_unfold(listing, async |mut listing| {
            Ok::<_, StoreError>(listing.next().await?.map(|listed| (listed, listing)))
        });
        let summing = listed.map_ok(async |listed: Listed| {
            match known.contains(&object_id(&listed.object)) {
                true => Ok((None, listed)),
                false => Ok((Some(self.summary_of(&listed.object).await), listed)),
            }
        });
        let summaries = summing
            .try_buffered(OBJECTS_AT_ONCE)
            .take_until(self.options.stop.cancelled());
        let mut summaries = std::pin::pin!(summaries);
        let mut indexed = Indexed::default();
        let mut draft = Draft::default();
        let listed = loop {
            let (summary, Listed { object, period }) = match summaries.try_next().await {
                Ok(Some(next)) => next,
                end => break end,
            };
            match summary {
                None => indexed.known += 1,
                Some(Err(error)) => indexed.unreadable.push((object.key, error.to_string())),
                Some(Ok(summary)) => {
                    indexed.objects += 1;
                    indexed.bytes += object.size;
                    draft.add(&summary.of(&object), period.reach());
                }
            }
            if draft.is_full() {
                indexed.index_bytes += std::mem::take(&mut draft)
                    .store(&self.folder)
                    .await
                    .map_err(of_index)?;
            }
            (self.options.watch)(&indexed);
        };
        indexed.index_bytes += draft.store(&self.folder).await.map_err(of_index)?;
        listed.map_err(|error| format!("cannot list {}: {error}", self.location.name()))?;
        Ok(indexed)
    }

    /// The objects that need no new summary. Files that are damaged are deleted.
    async fn known(&self, partitions: &Range<Timestamp>) -> Result<HashSet<ObjectId>, StoreError> {
        let mut known = HashSet::new();
        for file in files::list(&self.folder, partitions).await? {
            let Some(mut summaries) = files::read(&self.folder, &file).await? else {
                self.folder.store.delete(&file).await?;
                continue;
            };
            summaries.retain(|summary| summary.has_words() || !self.options.with_words);
            known.extend(summaries.iter().map(|summary| object_id(&summary.object())));
        }
        Ok(known)
    }

    async fn summary_of(&self, object: &Object) -> Result<Summary, ReadError> {
        let is_small = object.size <= MOST_WHOLE_BYTES as u64;
        let mebibytes = object.size.min(MOST_WHOLE_BYTES as u64).div_ceil(1 << 20);
        let _room = self.room.acquire_many(mebibytes as u32).await;
        let mut bytes = None;
        if is_small {
            bytes = Some(read_from(&*self.location.store, object, 0).await?);
        }
        let _core = self.cores.acquire().await;
        if let Some(whole) = bytes.take_if(|bytes| expanded_size_hint(bytes) <= MOST_WHOLE_BYTES) {
            let reader = self
                .location
                .selection
                .whole_reader(&self.location.store.address(), &object.key);
            let summarizer = Summarizer::new(self.options.with_words);
            let summing =
                spawn_blocking(move || match reader.decode_whole(&whole, Form::Encoded) {
                    Ok(found) => Ok(add(summarizer, &found).map(Summarizer::finish)),
                    Err(_) => Err(whole),
                });
            match summing
                .await
                .map_err(|panic| ReadError::Content(panic.to_string()))?
            {
                Ok(summary) => return summary,
                Err(whole) => bytes = Some(whole),
            }
        }
        self.streamed(object, bytes).await
    }

    async fn streamed(
        &self,
        object: &Object,
        bytes: Option<Vec<u8>>,
    ) -> Result<Summary, ReadError> {
        let mut segments = Segments::start(
            &self.location.store,
            object,
            bytes,
            self.location.reader(&object.key),
        );
        let mut summarizer = Summarizer::new(self.options.with_words);
        while let Some(part) = segments.next().await {
            let adding = spawn_blocking(move || add(summarizer, &part.decode(Form::Encoded)));
            summarizer = adding
                .await
                .map_err(|panic| ReadError::Content(panic.to_string()))??;
        }
        match segments.finish().await?.unreadable {
            Some(error) => Err(ReadError::Content(error.to_string())),
            None => Ok(summarizer.finish()),
        }
    }
}

/// An object with damage gets no summary, so that every search meets the damage and reports it.
fn add(mut summarizer: Summarizer, found: &Found) -> Result<Summarizer, ReadError> {
    let malformed = found
        .damage
        .as_ref()
        .filter(|damage| damage.fields > damage.repaired_strings);
    let flaw = found
        .unreadable
        .as_ref()
        .map(ToString::to_string)
        .or(malformed.map(ToString::to_string));
    if let Some(flaw) = flaw {
        return Err(ReadError::Content(flaw));
    }
    found
        .contents
        .iter()
        .for_each(|content| summarizer.add(content));
    Ok(summarizer)
}
