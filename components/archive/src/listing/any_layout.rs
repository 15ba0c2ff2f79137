//! Listing keys in any layout.
//!
//! The walk passes over each folder that spells a date outside the range. In any other it first
//! tries to take all keys at once, and names the folders instead when that needs fewer requests.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use super::requests::{Request, Requests, Step};
use super::{Class, Listed, Strays, class_of};
use crate::keys::KeyReader;
use crate::location::Location;
use crate::period::Period;
use crate::store::{Object, Page, Query, StoreError};

/// Keys are taken page by page while each page stands for so many folders.
const FOLDERS_PER_PAGE: usize = 4;
/// A trial holds its keys back for so many pages at most, and then goes on to the end.
const MOST_TRIAL_PAGES: usize = 100;
/// The keys of a folder are held until the last has come, so one of a longer period is not read
/// over several pages.
const LONGEST_PAGED: SignedDuration = SignedDuration::from_hours(1);
/// Of the folders side by side that begin a date outside the range, so many are looked into.
const MOST_PEEKS: usize = 4;
const KEYS_IN_A_PEEK: usize = 20;

enum Purpose {
    /// Takes every key below a folder if that is cheap, and otherwise turns to `Names`.
    Trial(Trial),
    /// Takes the keys in a folder, and goes on into its folders.
    Names,
    /// Takes every key below a folder.
    Scan,
    /// Looks whether a folder is named for its keys' date. A tenant or a backup may only look so,
    /// and then all of these folders are walked.
    Peek(Vec<String>),
}

struct Trial {
    period: Option<Period>,
    objects: Vec<Object>,
    /// The folders in it that would each take a request.
    folders: HashSet<String>,
    pages: usize,
}

pub(super) struct AnyLayout {
    location: Location,
    keys: KeyReader,
    partitions: Range<Timestamp>,
    requests: Requests<Purpose>,
    /// Objects of which only their contents can tell whether they are telemetry.
    unsure: Vec<Listed>,
    /// The folders that were walked although they look like a date outside the range.
    disguised: HashSet<String>,
    pub strays: Strays,
}

impl AnyLayout {
    pub fn new(location: Location, partitions: Range<Timestamp>, strays: Strays) -> Self {
        let mut walk = Self {
            keys: location.selection.key_reader(),
            requests: Requests::new(location.store.clone()),
            partitions,
            unsure: Vec::new(),
            disguised: HashSet::new(),
            strays,
            location: location.clone(),
        };
        for prefix in &location.prefixes {
            walk.enter(prefix, None);
        }
        walk
    }

    pub async fn next(&mut self) -> Result<Option<Listed>, StoreError> {
        loop {
            while let Some(listed) = self.unsure.pop() {
                if self
                    .location
                    .verdicts
                    .is_telemetry(&self.location, &listed.object)
                    .await
                {
                    self.requests.add_found(listed);
                } else {
                    self.strays
                        .add_unrecognised(&listed.object.key, listed.period != Period::ALWAYS);
                }
            }
            match self.requests.next().await? {
                Step::Give(listed) => return Ok(listed),
                Step::Read(request, page) => self.read(request, page),
            }
        }
    }

    fn ask(&mut self, time: Timestamp, purpose: Purpose, folder: &str) {
        let query = Query {
            folder: folder.to_owned(),
            recursive: !matches!(purpose, Purpose::Names),
            continuation: None,
            page_size: match purpose {
                Purpose::Peek(_) => KEYS_IN_A_PEEK,
                _ => self.location.selection.page_size,
            },
        };
        self.requests.ask(time, purpose, query);
    }

    fn enter(&mut self, folder: &str, period: Option<Period>) {
        let time = period.map_or(Timestamp::MIN, |period| period.start);
        let is_mostly_wanted = |period: Period| {
            period.length() <= LONGEST_PAGED || period.lies_within(&self.partitions)
        };
        // Beside a file that was named, there may be anything.
        if self.location.selection.include.is_some() || !period.is_none_or(is_mostly_wanted) {
            return self.ask(time, Purpose::Names, folder);
        }
        let trial = Trial {
            period,
            objects: Vec::new(),
            folders: HashSet::new(),
            pages: 0,
        };
        self.ask(time, Purpose::Trial(trial), folder);
    }

    fn read(&mut self, mut request: Request<Purpose>, page: Page) {
        let folder = request.query.folder.clone();
        match &mut request.purpose {
            Purpose::Trial(trial) => {
                self.add_to_trial(trial, &folder, page.objects);
                let is_leaf = trial.period.is_some() && trial.folders.is_empty();
                let is_short = trial
                    .period
                    .is_none_or(|period| period.length() <= LONGEST_PAGED);
                let is_cheap = is_short && trial.folders.len() >= FOLDERS_PER_PAGE * trial.pages;
                if page.continuation.is_none()
                    || is_leaf
                    || (is_cheap && trial.pages == MOST_TRIAL_PAGES)
                {
                    self.take(std::mem::take(&mut trial.objects));
                    request.purpose = Purpose::Scan;
                } else if !is_cheap {
                    return self.ask(request.time, Purpose::Names, &folder);
                }
            }
            Purpose::Names => {
                self.enter_each(page.folders);
                self.take(page.objects);
            }
            Purpose::Scan => self.take(page.objects),
            Purpose::Peek(folders) => return self.read_peek(&folder, &page.objects, folders),
        }
        self.requests.go_on(request, page.continuation);
    }

    fn add_to_trial(&self, trial: &mut Trial, folder: &str, objects: Vec<Object>) {
        let inner = objects.iter().filter_map(|object| {
            let slash = object.key[folder.len()..].find('/')?;
            Some(&object.key[..=folder.len() + slash])
        });
        for inner in HashSet::<&str>::from_iter(inner) {
            // In an undated folder, naming the dated ones lets most of them be passed over.
            if trial.period.is_some()
                || self
                    .keys
                    .read_folder(inner)
                    .is_none_or(|(dated, _)| !dated.digits.has_month())
            {
                trial.folders.insert(inner.to_owned());
            }
        }
        trial.objects.extend(objects);
        trial.pages += 1;
    }

    fn enter_each(&mut self, folders: Vec<String>) {
        let selection = self.location.selection.clone();
        let include = selection.include.as_deref();
        // By the shape of their names.
        let mut passed_over = BTreeMap::<usize, Vec<String>>::new();
        for folder in folders {
            if include.is_some_and(|include| !include.enters(&folder)) {
                continue;
            }
            let is_named = include.is_some_and(|include| include.leads_to_name(&folder));
            match self.keys.read_folder(&folder).filter(|_| !is_named) {
                None => self.enter(&folder, None),
                Some((_, period)) if period.may_hold(&self.partitions) => {
                    self.enter(&folder, Some(period))
                }
                Some((dated, _)) if is_doubtful_date(&folder[dated.start..]) => {
                    passed_over.entry(folder.len()).or_default().push(folder);
                }
                Some(_) => {}
            }
        }
        for folders in passed_over.into_values() {
            for folder in folders.iter().step_by(folders.len().div_ceil(MOST_PEEKS)) {
                self.ask(Timestamp::MIN, Purpose::Peek(folders.clone()), folder);
            }
        }
    }

    fn read_peek(&mut self, folder: &str, objects: &[Object], alike: &[String]) {
        let has_other_date = |object: &Object| {
            let reading = self.keys.read(&object.key);
            let is_read = matches!(
                class_of(&self.location.selection, &object.key, &reading),
                Class::Read | Class::Unsure
            );
            is_read && reading.root >= folder.len()
        };
        if !objects.iter().any(has_other_date) {
            return;
        }
        for folder in alike {
            if self.disguised.insert(folder.clone()) {
                self.enter(folder, None);
            }
        }
    }

    fn take(&mut self, objects: Vec<Object>) {
        let selection = &self.location.selection;
        for object in objects {
            let reading = self.keys.read(&object.key);
            let is_named = selection
                .include
                .as_ref()
                .is_some_and(|include| include.names(&object.key));
            let period = if is_named {
                Period::ALWAYS
            } else {
                reading.period
            };
            if !period.may_hold(&self.partitions) {
                continue;
            }
            match class_of(selection, &object.key, &reading) {
                Class::Ignored => {}
                Class::Unrelated => self.strays.add_unrecognised(&object.key, false),
                Class::Unreadable => self
                    .strays
                    .add_unrecognised(&object.key, period != Period::ALWAYS),
                Class::Read => self.requests.add_found(Listed { object, period }),
                Class::Unsure => self.unsure.push(Listed { object, period }),
            }
        }
    }
}

/// Whether dated folders are a single one that does not call itself a year's.
fn is_doubtful_date(folders: &str) -> bool {
    folders.matches('/').count() == 1 && !folders.starts_with("year=") && !folders.starts_with("y=")
}
