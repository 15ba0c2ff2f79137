//! A store that is open, and the part of it that is read.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use freshet_formats::{Found, ObjectReader};
use freshet_model::Form;

use crate::config::Selection;
use crate::halt::Halt;
use crate::include::Include;
use crate::layout::split_key;
use crate::listing::Verdicts;
use crate::parquet::{is_parquet, read_footer};
use crate::read_error::ReadError;
use crate::segments::Segments;
use crate::store::{Object, ObjectStore, Page, Query, Source, StoreError, Throttled};

#[derive(Clone)]
pub(crate) struct Location {
    pub store: Arc<dyn ObjectStore>,
    pub selection: Arc<Selection>,
    /// The spellings of the prefix that can be listed, each empty or with a final slash.
    pub prefixes: Vec<String>,
    pub verdicts: Verdicts,
    /// The bytes that have been downloaded.
    pub fetched: Arc<AtomicU64>,
}

impl Location {
    pub async fn open(source: &dyn Source, selection: Arc<Selection>) -> Result<Self, Halt> {
        let store = source.open(selection.poll_timeout).await?;
        let mut location = Self::of(store, selection);
        let is_empty = location.find_prefixes().await?;
        if is_empty && location.selection.keys.is_some() && location.selection.include.is_none() {
            location.take_prefix_as_key().await?;
        }
        Ok(location)
    }

    /// One that is not listed.
    pub fn of(store: Arc<dyn ObjectStore>, selection: Arc<Selection>) -> Self {
        let fetched = Arc::<AtomicU64>::default();
        Self {
            store: Arc::new(Throttled::new(store, fetched.clone())),
            fetched,
            selection,
            prefixes: Vec::new(),
            verdicts: Verdicts::default(),
        }
    }

    /// The store's address and the prefix.
    pub fn name(&self) -> String {
        format!("{}{}", self.store.address(), self.folder())
    }

    fn folder(&self) -> &str {
        self.selection.prefix.trim_matches('/')
    }

    /// `key` up to the end of its first folder below the prefix, or else of the prefix.
    pub fn first_folder_of<'a>(&self, key: &'a str) -> &'a str {
        let prefix = self.prefixes.iter().find(|prefix| key.starts_with(*prefix));
        let start = prefix.map_or(0, String::len);
        &key[..key[start..]
            .find('/')
            .map_or(start, |slash| start + slash + 1)]
    }

    pub fn reader(&self, key: &str) -> ObjectReader {
        self.selection
            .reader(&self.store.address(), key, self.selection.limits.clone())
    }

    /// The first records of an object.
    pub async fn sample(&self, object: &Object) -> Result<Found, ReadError> {
        // Its first records cannot be had without all of it, and a table of something else may be huge.
        if is_parquet(&object.key) {
            read_footer(&*self.store, object).await?;
        }
        let mut segments = Segments::start(&self.store, object, None, self.reader(&object.key));
        let Some(part) = segments.next().await else {
            return match segments.finish().await?.unreadable {
                Some(error) => Err(ReadError::Content(error.to_string())),
                None => Ok(Found::default()),
            };
        };
        let decoding = tokio::task::spawn_blocking(move || part.decode(Form::Decoded));
        decoding
            .await
            .map_err(|panic| ReadError::Content(panic.to_string()))
    }

    async fn first_entries(&self, folder: &str, page_size: usize) -> Result<Page, StoreError> {
        let query = Query {
            folder: folder.to_owned(),
            recursive: false,
            continuation: None,
            page_size,
        };
        self.store.list(&query).await
    }

    /// Some writers put a slash before the prefix, so both spellings are searched, unless one is
    /// refused. Says whether nothing is under either.
    async fn find_prefixes(&mut self) -> Result<bool, Halt> {
        let spellings = match self.folder() {
            "" => vec![String::new()],
            folder => vec![format!("{folder}/"), format!("/{folder}/")],
        };
        let mut refusal = None;
        let mut is_empty = true;
        for folder in spellings {
            let cannot_list =
                |error| format!("cannot list {}{folder}: {error}", self.store.address());
            let answer = self.first_entries(&folder, 1).await;
            let has_nothing = answer
                .as_ref()
                .is_ok_and(|page| page.objects.is_empty() && page.folders.is_empty());
            match answer {
                // Only a leading slash that has keys under it can stand in for a prefix that was
                // refused.
                Ok(_) if refusal.is_some() && has_nothing => {}
                Ok(_) | Err(StoreError::Unavailable(_)) => {
                    is_empty &= has_nothing;
                    self.prefixes.push(folder);
                }
                Err(error @ StoreError::Unreachable(_)) => return Err(cannot_list(error).into()),
                Err(error) => refusal = refusal.or(Some(cannot_list(error))),
            }
        }
        match refusal.filter(|_| self.prefixes.is_empty()) {
            Some(cause) => Err(Halt(cause)),
            None => Ok(is_empty),
        }
    }

    /// If the prefix is the key of an object, that alone is read.
    async fn take_prefix_as_key(&mut self) -> Result<(), Halt> {
        let key = self.folder().to_owned();
        let page = self
            .first_entries(&key, self.selection.page_size)
            .await
            .unwrap_or_default();
        if page.objects.iter().any(|object| object.key == key) {
            self.prefixes = vec![split_key(&key).0.to_owned()];
            Arc::make_mut(&mut self.selection).include = Some(Arc::new(Include::new(vec![key])?));
        }
        Ok(())
    }
}
