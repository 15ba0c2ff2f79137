//! Listing keys in the layout that the user has named.
//!
//! A *root* is a folder in which partitions begin: the prefix itself, or a tenant's folder below
//! it. From each root the listing goes down into the folders that overlap the range.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::requests::{Request, Requests, Step};
use super::{Listed, Strays};
use crate::config::Selection;
use crate::layout::{Place, is_clutter, split_key};
use crate::location::Location;
use crate::period::Period;
use crate::store::{Object, Page, Query, StoreError};

/// The keys below so many folders that are no partition are listed together.
const CROWD: usize = 64;
/// Below this many folders that are no partition, keys are listed instead. An archive in another
/// layout would otherwise cost a request for each of its minutes.
const SURVEY_DEPTH: usize = 3;
/// A page of keys that spans so many folders is cheaper than a request for each of them.
const SPARSE_FOLDERS: usize = 8;
/// The keys of a folder are held until the last has come, so one of a longer period is not read
/// over several pages.
const LONGEST_PAGED: SignedDuration = SignedDuration::from_hours(1);

enum Purpose {
    /// Names what is in a folder that is `depth` below the prefix, to see whether it is a root. If
    /// the prefix ends in what may be a partition's first folder, `partition` is that reading of
    /// it.
    Survey {
        depth: usize,
        partition: Option<Place>,
    },
    /// Reads keys until one shows a root. If none does, they are all strays.
    Probe(Strays),
    /// Names what is in a partition folder, to go on into its folders that overlap the range.
    Folder(Place),
    /// Takes every key below a partition folder if they are few, and otherwise turns to `Folder`.
    Trial(Place),
    /// Takes every key below a folder.
    Scan { root: usize },
}

pub(super) struct OneLayout {
    selection: Arc<Selection>,
    partitions: Range<Timestamp>,
    requests: Requests<Purpose>,
    /// The two roots of each prefix whose last folder is read both as a partition's and as a
    /// tenant's.
    rival_roots: Vec<usize>,
    /// The folder and root that were parsed last, and their place.
    last_folder: (String, usize, Option<Place>),
    pub strays: Strays,
}

impl OneLayout {
    pub fn new(location: Location, partitions: Range<Timestamp>, strays: Strays) -> Self {
        let mut listing = Self {
            selection: location.selection,
            partitions,
            requests: Requests::new(location.store),
            rival_roots: Vec::new(),
            last_folder: (String::new(), usize::MAX, None),
            strays,
        };
        location
            .prefixes
            .iter()
            .for_each(|prefix| listing.begin(prefix));
        listing
    }

    pub async fn next(&mut self) -> Result<Option<Listed>, StoreError> {
        loop {
            match self.requests.next().await? {
                Step::Give(listed) => return Ok(listed),
                Step::Read(request, page) => self.read(request, page),
            }
        }
    }

    fn begin(&mut self, prefix: &str) {
        let layout = &self.selection.layout;
        if layout.depth() == 0 {
            return self.ask(Timestamp::MIN, Purpose::Scan { root: 0 }, prefix);
        }
        // A prefix may reach into the partitions. Its last folder may as well be a tenant's that
        // looks like one.
        let folders_from = |root: usize| prefix[root..].matches('/').count();
        let inside = layout.find(prefix, |place| {
            place.depth == folders_from(place.root).min(layout.depth())
        });
        match inside {
            Some(place) if place.depth > 1 => self.enter(prefix, place),
            Some(place)
                if place.depth >= layout.least_depth()
                    && place.period.overlaps(&self.partitions) =>
            {
                self.enter(prefix, place);
            }
            partition => {
                self.rival_roots.extend(
                    partition
                        .into_iter()
                        .flat_map(|place| [place.root, prefix.len()]),
                );
                self.ask(
                    Timestamp::MIN,
                    Purpose::Survey {
                        depth: 0,
                        partition,
                    },
                    prefix,
                );
            }
        }
    }

    fn ask(&mut self, time: Timestamp, purpose: Purpose, folder: &str) {
        let query = Query {
            folder: folder.to_owned(),
            recursive: !matches!(purpose, Purpose::Survey { .. } | Purpose::Folder(_)),
            continuation: None,
            page_size: self.selection.page_size,
        };
        self.requests.ask(time, purpose, query);
    }

    /// Goes into a partition folder, if it can hold anything of the range.
    fn enter(&mut self, folder: &str, place: Place) {
        let Place {
            root,
            depth,
            period,
        } = place;
        let layout = &self.selection.layout;
        if !period.overlaps(&self.partitions) {
            // A folder such as `2023` may be a tenant's, and what is in it tells.
            let name = folder[root..].trim_end_matches('/');
            let is_short_number = name.len() <= 4 && name.bytes().all(|byte| byte.is_ascii_digit());
            if is_short_number && depth < layout.least_depth() {
                self.ask(Timestamp::MIN, Purpose::Folder(place), folder);
            }
        } else if depth == layout.depth() {
            self.ask(period.start, Purpose::Scan { root }, folder);
        } else if period.length() <= LONGEST_PAGED || period.lies_within(&self.partitions) {
            self.ask(period.start, Purpose::Trial(place), folder);
        } else {
            self.ask(period.start, Purpose::Folder(place), folder);
        }
    }

    fn read(&mut self, mut request: Request<Purpose>, page: Page) {
        let time = request.time;
        let folder = request.query.folder.clone();
        let is_last = page.continuation.is_none();
        match &mut request.purpose {
            Purpose::Survey { depth, partition } => {
                let layout = &self.selection.layout;
                let is_unrelated =
                    |subfolder: &String| layout.place_under(subfolder, folder.len()).is_none();
                if (1..SURVEY_DEPTH).contains(depth)
                    && request.query.continuation.is_none()
                    && page.folders.len() >= CROWD
                    && page.folders.iter().all(is_unrelated)
                {
                    return self.ask(time, Purpose::Probe(self.strays.emptied()), &folder);
                }
                for subfolder in &page.folders {
                    self.read_surveyed(subfolder, folder.len(), *depth, *partition);
                }
                page.objects
                    .iter()
                    .for_each(|object| self.note_stray(&object.key));
            }
            Purpose::Probe(strays) => {
                let layout = &self.selection.layout;
                let is_below_root = |place: &Place| {
                    place.root >= folder.len() && place.depth >= layout.least_depth()
                };
                if page
                    .objects
                    .iter()
                    .any(|object| layout.find(&object.key, is_below_root).is_some())
                {
                    let survey = Purpose::Survey {
                        depth: SURVEY_DEPTH,
                        partition: None,
                    };
                    return self.ask(time, survey, &folder);
                }
                for object in page
                    .objects
                    .iter()
                    .filter(|object| self.is_stray(&object.key))
                {
                    strays.add(&object.key, layout.zone(), &self.partitions);
                }
                if is_last {
                    self.strays.merge(std::mem::take(strays));
                }
            }
            Purpose::Folder(place) => {
                page.folders
                    .iter()
                    .for_each(|subfolder| self.read_subfolder(subfolder, *place));
                self.take(page.objects, place.root);
            }
            Purpose::Trial(place) => {
                let place = *place;
                let folders: HashSet<_> = page
                    .objects
                    .iter()
                    .map(|object| split_key(&object.key).0)
                    .collect();
                let is_worth_paging =
                    place.period.length() <= LONGEST_PAGED && folders.len() >= SPARSE_FOLDERS;
                if !is_last && !is_worth_paging {
                    return self.ask(time, Purpose::Folder(place), &folder);
                }
                request.purpose = Purpose::Scan { root: place.root };
                self.take(page.objects, place.root);
            }
            Purpose::Scan { root } => self.take(page.objects, *root),
        }
        self.requests.go_on(request, page.continuation);
    }

    /// `folder` was named by the survey of its parent, whose length is `root`.
    fn read_surveyed(&mut self, folder: &str, root: usize, depth: usize, partition: Option<Place>) {
        let beginning = self.selection.layout.place_under(folder, root);
        let continuing = partition.and_then(|parent| self.next_place(folder, parent));
        for place in beginning.into_iter().chain(continuing) {
            self.enter(folder, place);
        }
        // A doubled slash is no tenant's folder.
        let is_excluded_tenant = self.selection.only.is_some() && folder[root..] != *"/";
        if beginning.is_some() || continuing.is_some() || is_excluded_tenant {
            return;
        }
        let purpose = if depth < SURVEY_DEPTH {
            Purpose::Survey {
                depth: depth + 1,
                partition: None,
            }
        } else {
            Purpose::Probe(self.strays.emptied())
        };
        self.ask(Timestamp::MIN, purpose, folder);
    }

    fn read_subfolder(&mut self, folder: &str, parent: Place) {
        match self.next_place(folder, parent) {
            Some(place) => self.enter(folder, place),
            // A folder in an hour's folder that is no minute belongs to the hour. Higher up, its
            // keys are strays.
            None => self.ask(
                parent.period.start,
                Purpose::Scan { root: parent.root },
                folder,
            ),
        }
    }

    /// The place of `folder`, if it follows the format one step further than its parent.
    fn next_place(&self, folder: &str, parent: Place) -> Option<Place> {
        self.selection
            .layout
            .place_under(folder, parent.root)
            .filter(|place| place.depth > parent.depth)
    }

    /// Parses a folder once for all the files in it.
    fn place(&mut self, key: &str, root: usize) -> Option<Place> {
        let layout = &self.selection.layout;
        let folder = split_key(key).0;
        if layout.depth() == 0 {
            return Some(Place {
                root,
                depth: 0,
                period: Period::ALWAYS,
            });
        }
        if (folder, root) != (&self.last_folder.0, self.last_folder.1) {
            let place = layout
                .place_under(folder, root)
                .filter(|place| place.depth >= layout.least_depth());
            self.last_folder = (folder.to_owned(), root, place);
        }
        self.last_folder.2
    }

    fn take(&mut self, objects: Vec<Object>, root: usize) {
        for object in objects {
            let Some(place) = self.place(&object.key, root) else {
                self.note_stray(&object.key);
                continue;
            };
            let period = place.period;
            if period.overlaps(&self.partitions)
                && self.selection.wants_name(place.name(&object.key))
                && self.selection.includes(&object.key)
                && !is_clutter(&object.key)
            {
                self.requests.add_found(Listed { object, period });
            }
        }
    }

    fn note_stray(&mut self, key: &str) {
        if self.is_stray(key) {
            self.strays
                .add(key, self.selection.layout.zone(), &self.partitions);
        }
    }

    /// Whether a key that does not fit where it was met is of any concern.
    fn is_stray(&self, key: &str) -> bool {
        let layout = &self.selection.layout;
        let fits = |root: &usize| {
            layout
                .place_under(key, *root)
                .is_some_and(|place| place.depth >= layout.least_depth())
        };
        !is_clutter(key)
            && self.selection.includes(key)
            && self.selection.wants_name(split_key(key).1)
            && !self.rival_roots.iter().any(fits)
    }
}
