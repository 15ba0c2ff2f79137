//! Finding the objects in a time range with few requests, and giving them in partition-time order.
//!
//! A *root* is a folder in which partitions begin: the prefix itself, or a tenant's folder below it. Roots are found
//! first. Each is then read from the range's first partition to its last, or folder by folder if its format does not
//! sort by time.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use crate::config::Selection;
use crate::layout::{Place, is_clutter, split_key};
use crate::period::Period;
use crate::store::{Object, ObjectStore, Page, Query, StoreError};

const REQUESTS_AT_ONCE: usize = 16;
/// Below this many folders that are no partition, keys are listed instead. An archive in another layout would
/// otherwise cost a request for each of its minutes.
const SURVEY_DEPTH: usize = 3;

#[derive(Debug, Clone)]
enum Purpose {
    /// Names the folders in a folder that is `depth` below the prefix, to see whether it is a root.
    Survey { depth: usize },
    /// Reads keys until one shows a root.
    Probe,
    /// Takes the files in a partition folder, and goes `onward` into its folders that overlap the range.
    Folder { root: usize, onward: bool },
    /// Takes every key up to those in the folder `last`, apart from those in the hours `except` and in no minute.
    Scan { root: usize, last: Option<String>, except: Arc<[String]> },
}

struct Request {
    purpose: Purpose,
    query: Query,
    answer: AbortOnDropHandle<Result<Page, StoreError>>,
}

/// An object that is wanted, and its partition.
#[derive(Debug)]
pub(crate) struct Listed {
    pub object: Object,
    pub period: Period,
}

pub(crate) struct Listing {
    store: Arc<dyn ObjectStore>,
    selection: Arc<Selection>,
    slots: Arc<Semaphore>,
    found: BTreeMap<(Timestamp, String), Listed>,
    /// Under the earliest time that each can find, and in the order asked.
    requests: BTreeMap<(Timestamp, usize), Request>,
    asked: usize,
    surveyed: HashSet<String>,
    roots: HashSet<String>,
    last_folder: (String, usize, Option<Place>),
}

impl Listing {
    /// Lists below each of `prefixes`, which are empty or end in a slash.
    pub fn new(store: Arc<dyn ObjectStore>, selection: Arc<Selection>, prefixes: &[String]) -> Self {
        let (found, requests, asked, surveyed, roots) = Default::default();
        let (slots, last_folder) =
            (Arc::new(Semaphore::new(REQUESTS_AT_ONCE)), (String::new(), usize::MAX, None));
        let mut listing =
            Self { store, selection, slots, found, requests, asked, surveyed, roots, last_folder };
        prefixes.iter().for_each(|prefix| listing.begin(prefix));
        listing
    }

    pub async fn next(&mut self) -> Result<Option<Listed>, StoreError> {
        loop {
            let earliest_found = self.found.first_key_value().map(|((time, _), _)| *time);
            let due = |(time, _): &(Timestamp, usize)| earliest_found.is_none_or(|found| *time < found);
            let Some(request) = self.requests.first_entry().filter(|request| due(request.key())) else {
                return Ok(self.found.pop_first().map(|(_, listed)| listed));
            };
            let ((time, _), Request { purpose, query, answer }) = request.remove_entry();
            let page = answer.await.map_err(|error| StoreError::Refused(error.to_string()))??;
            self.read(time, purpose, query, page);
        }
    }

    fn begin(&mut self, prefix: &str) {
        let layout = &self.selection.layout;
        if layout.depth() == 0 {
            return self.scan_all(Timestamp::MIN, prefix, 0);
        }
        // A prefix may reach into the partitions. Its last folder may as well be a tenant's that looks like one.
        let folders_from = |root: usize| prefix[root..].matches('/').count();
        let inside = layout.find(prefix, |place| place.depth == folders_from(place.root).min(layout.depth()));
        match inside {
            Some(place) if place.depth > 1 => self.enter(prefix, place),
            Some(place) => {
                self.enter(prefix, place);
                self.survey(prefix, 0);
            }
            None => self.survey(prefix, 0),
        }
    }

    fn ask(&mut self, time: Timestamp, purpose: Purpose, query: Query) {
        let (store, slots, sent) = (self.store.clone(), self.slots.clone(), query.clone());
        let answer = AbortOnDropHandle::new(tokio::spawn(async move {
            let _slot = slots.acquire().await;
            store.list(&sent).await
        }));
        self.asked += 1;
        self.requests.insert((time, self.asked), Request { purpose, query, answer });
    }

    fn query(&self, folder: &str, recursive: bool) -> Query {
        Query {
            folder: folder.to_owned(),
            recursive,
            after: None,
            continuation: None,
            page_size: self.selection.page_size,
        }
    }

    fn survey(&mut self, folder: &str, depth: usize) {
        if self.surveyed.insert(folder.to_owned()) {
            self.ask(Timestamp::MIN, Purpose::Survey { depth }, self.query(folder, false));
        }
    }

    fn scan_all(&mut self, time: Timestamp, folder: &str, root: usize) {
        self.ask(time, Purpose::Scan { root, last: None, except: Arc::default() }, self.query(folder, true));
    }

    fn enter(&mut self, folder: &str, Place { root, depth, period }: Place) {
        if !period.overlaps(&self.selection.partitions) {
            return;
        }
        if depth == self.selection.layout.depth() {
            self.scan_all(period.start, folder, root);
        } else {
            self.ask(period.start, Purpose::Folder { root, onward: true }, self.query(folder, false));
        }
    }

    fn scan_between(&mut self, root: &str, first: &str, last: &str) {
        let (first, last) = (format!("{root}{first}"), format!("{root}{last}/"));
        let layout = &self.selection.layout;
        // Files directly in an hour's folder sort before and after its minutes, so the scan would miss some at each end.
        let mut hours = Vec::new();
        if layout.least_depth() < layout.depth() {
            hours = [first.as_str(), last.trim_end_matches('/')]
                .map(|minute| split_key(minute).0.to_owned())
                .into();
            hours.dedup();
        }
        for hour in &hours {
            self.ask(
                Timestamp::MIN,
                Purpose::Folder { root: root.len(), onward: false },
                self.query(hour, false),
            );
        }
        let common = last
            .match_indices('/')
            .map(|(slash, _)| &last[..=slash])
            .take_while(|folder| first.starts_with(folder));
        let query =
            Query { after: Some(first.clone()), ..self.query(common.last().unwrap_or_default(), true) };
        self.ask(
            Timestamp::MIN,
            Purpose::Scan { root: root.len(), last: Some(last), except: hours.into() },
            query,
        );
    }

    fn read(&mut self, mut time: Timestamp, purpose: Purpose, query: Query, mut page: Page) {
        match &purpose {
            Purpose::Survey { depth } => self.read_survey(&query.folder, *depth, &page.folders),
            Purpose::Probe => {
                let layout = &self.selection.layout;
                let root_of = |object: &Object| {
                    let place = layout.find(&object.key, |place| {
                        place.root >= query.folder.len() && place.depth >= layout.least_depth()
                    });
                    Some(object.key[..place?.root].to_owned())
                };
                if let Some(root) = page.objects.iter().find_map(root_of) {
                    self.survey(&root, SURVEY_DEPTH);
                    if root != query.folder {
                        // `0` follows `/`, so this passes over everything in the root.
                        let after = Some(format!("{}0", &root[..root.len() - 1]));
                        self.ask(time, purpose, Query { after, continuation: None, ..query });
                    }
                    return;
                }
            }
            Purpose::Folder { root, onward } => {
                page.folders.iter().for_each(|folder| self.read_subfolder(folder, *root, *onward));
                for object in page.objects {
                    self.take(object, *root);
                }
            }
            Purpose::Scan { root, last, except } => {
                for object in page.objects {
                    if last.as_ref().is_some_and(|last| object.key > *last && !object.key.starts_with(last)) {
                        page.continuation = None;
                        break;
                    }
                    let place = self.place(&object.key, *root);
                    time = time.max(place.map_or(time, |place| place.period.start));
                    let whole = place.is_some_and(|place| place.depth == self.selection.layout.depth());
                    if whole || !except.iter().any(|hour| object.key.starts_with(hour)) {
                        self.take(object, *root);
                    }
                }
            }
        }
        if page.continuation.is_some() {
            self.ask(time, purpose, Query { continuation: page.continuation, ..query });
        }
    }

    fn read_subfolder(&mut self, folder: &str, root: usize, onward: bool) {
        let layout = &self.selection.layout;
        let Some(place) = layout.place_under(folder, root) else { return };
        if place.depth == folder[root..].matches('/').count() {
            if onward {
                self.enter(folder, place);
            }
        } else if place.depth >= layout.least_depth() {
            // A folder in an hour's folder that is no minute belongs to the hour.
            self.scan_all(place.period.start, folder, root);
        }
    }

    fn read_survey(&mut self, parent: &str, depth: usize, folders: &[String]) {
        let bounds = self.selection.layout.bounds(&self.selection.partitions);
        for folder in folders {
            match (self.selection.layout.place_under(folder, parent.len()), &bounds) {
                (Some(_), Some((first, last))) => {
                    if self.roots.insert(parent.to_owned()) {
                        self.scan_between(parent, first, last);
                    }
                }
                (Some(place), None) => self.enter(folder, place),
                // A doubled slash is no tenant's folder.
                (None, _) if self.selection.only.is_some() && folder[parent.len()..] != *"/" => {}
                (None, _) if depth < SURVEY_DEPTH => self.survey(folder, depth + 1),
                (None, _) => self.ask(Timestamp::MIN, Purpose::Probe, self.query(folder, true)),
            }
        }
    }

    /// Parses a folder once for all the files in it.
    fn place(&mut self, key: &str, root: usize) -> Option<Place> {
        let (layout, folder) = (&self.selection.layout, split_key(key).0);
        if layout.depth() == 0 {
            return Some(Place { root, depth: 0, period: Period::ALWAYS });
        }
        if (folder, root) != (&self.last_folder.0, self.last_folder.1) {
            let place = layout.place_under(folder, root).filter(|place| place.depth >= layout.least_depth());
            self.last_folder = (folder.to_owned(), root, place);
        }
        self.last_folder.2
    }

    fn take(&mut self, object: Object, root: usize) {
        let place =
            self.place(&object.key, root).filter(|place| place.period.overlaps(&self.selection.partitions));
        let wanted = |place: &Place| self.selection.wants_name(place.name(&object.key));
        if let Some(place) = place.filter(|place| wanted(place) && !is_clutter(&object.key)) {
            self.found
                .insert((place.period.start, object.key.clone()), Listed { object, period: place.period });
        }
    }
}

#[cfg(test)]
mod tests;
