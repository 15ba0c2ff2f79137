//! Walking a part of a bucket that stands for the whole.
//!
//! A folder whose keys fit on one page is taken whole. Of the dated folders in a larger one, the
//! first and the last are visited, and one from the middle stands for the rest. So do a few of many
//! undated folders that are named alike.

use std::collections::{BTreeMap, VecDeque};

use freshet_model::Signal;
use futures::future::try_join_all;
use jiff::SignedDuration;

use crate::keys::{KeyReader, Writer, family, otlp_signal};
use crate::listing::{Class, Listed, class_of};
use crate::location::Location;
use crate::period::Period;
use crate::store::{Object, Query, StoreError};

const VISITS_AT_ONCE: usize = 8;
/// The most pages of names that are read in one folder.
const MOST_PAGES: usize = 4;
/// Of many undated folders that are named alike, so many are visited.
const MOST_ALIKE: usize = 3;
/// Up to so many are all visited.
const FEW_ALIKE: usize = 8;
const MOST_EXAMPLES: usize = 3;

#[derive(Clone, Copy)]
pub(super) struct Effort {
    /// The most list requests.
    pub lists: usize,
    /// The most objects to download.
    pub samples: usize,
    /// It looks for the first and last key of each archive, and estimates its size.
    pub finds_ends: bool,
}

/// Keys that share their root, their writer and their layout.
pub(super) struct Family {
    pub root: String,
    pub writer: Option<&'static Writer>,
    pub layout: String,
    /// Only its contents can tell whether it is telemetry.
    pub is_unsure: bool,
    pub objects: f64,
    pub bytes: f64,
    pub first: Listed,
    pub last: Listed,
    pub by_signal: BTreeMap<Signal, Listed>,
}

impl Family {
    /// The objects to sample, the best first.
    pub fn candidates(&self) -> impl Iterator<Item = &Listed> {
        [&self.last, &self.first]
            .into_iter()
            .chain(self.by_signal.values())
    }
}

#[derive(Default)]
pub(super) struct Explored {
    pub families: BTreeMap<(String, &'static str, String, bool), Family>,
    /// How many keys are no telemetry, with a few of them.
    pub others: f64,
    pub examples: Vec<String>,
    /// Some folders stand for others.
    pub is_estimate: bool,
    /// The folders that were left out or cut short for want of requests.
    pub unfinished: Vec<String>,
}

/// Which ends of its archive a dated folder lies at.
#[derive(Clone, Copy)]
struct Ends {
    first: bool,
    last: bool,
}

struct Visit {
    folder: String,
    /// How many folders it stands for.
    weight: f64,
    ends: Ends,
    /// It is not worth trying whether its keys fit on a page.
    is_large: bool,
}

/// What a visit has found.
#[derive(Default)]
struct Seen {
    /// Keys that will be counted elsewhere.
    glimpsed: Vec<Object>,
    objects: Vec<Object>,
    folders: Vec<String>,
    requests: usize,
    is_cut_short: bool,
}

pub(super) async fn explore(location: &Location, effort: Effort) -> Result<Explored, StoreError> {
    let mut explorer = Explorer {
        location,
        keys: location.selection.key_reader(),
        effort,
        undated: VecDeque::new(),
        dated: VecDeque::new(),
        explored: Explored::default(),
    };
    for prefix in &location.prefixes {
        explorer.add_undated(prefix.clone(), 1.0);
    }
    let mut lists_left = effort.lists;
    loop {
        let visits = explorer.next_visits((lists_left / (1 + MOST_PAGES)).min(VISITS_AT_ONCE));
        if visits.is_empty() {
            break;
        }
        let answers = try_join_all(visits.iter().map(|visit| look(location, visit))).await?;
        for (visit, seen) in visits.iter().zip(answers) {
            lists_left -= seen.requests;
            explorer.add(visit, seen);
        }
    }
    let left_out = explorer.undated.into_iter().chain(explorer.dated);
    explorer
        .explored
        .unfinished
        .extend(left_out.map(|visit| visit.folder));
    Ok(explorer.explored)
}

async fn look(location: &Location, visit: &Visit) -> Result<Seen, StoreError> {
    let mut seen = Seen::default();
    let mut query = Query {
        folder: visit.folder.clone(),
        recursive: true,
        continuation: None,
        page_size: location.selection.page_size,
    };
    if !visit.is_large && location.selection.include.is_none() {
        let page = location.store.list(&query).await?;
        seen.requests += 1;
        if page.continuation.is_none() {
            seen.objects = page.objects;
            return Ok(seen);
        }
        seen.glimpsed = page.objects;
    }
    query.recursive = false;
    for _ in 0..MOST_PAGES {
        let page = location.store.list(&query).await?;
        seen.requests += 1;
        seen.objects.extend(page.objects);
        seen.folders.extend(page.folders);
        query.continuation = page.continuation;
        if query.continuation.is_none() {
            break;
        }
    }
    seen.is_cut_short = query.continuation.is_some();
    Ok(seen)
}

struct Explorer<'a> {
    location: &'a Location,
    keys: KeyReader,
    effort: Effort,
    undated: VecDeque<Visit>,
    dated: VecDeque<Visit>,
    explored: Explored,
}

impl Explorer<'_> {
    /// Undated folders come first, because each may show another archive.
    fn next_visits(&mut self, most: usize) -> Vec<Visit> {
        let next = || self.undated.pop_front().or_else(|| self.dated.pop_front());
        std::iter::from_fn(next).take(most).collect()
    }

    fn add_undated(&mut self, folder: String, weight: f64) {
        self.undated.push_back(Visit {
            folder,
            weight,
            ends: Ends {
                first: true,
                last: true,
            },
            is_large: false,
        });
    }

    fn add(&mut self, visit: &Visit, seen: Seen) {
        self.explored
            .unfinished
            .extend(seen.is_cut_short.then(|| visit.folder.clone()));
        for object in seen.glimpsed {
            self.add_object(object, 0.0);
        }
        for object in seen.objects {
            self.add_object(object, visit.weight);
        }
        let include = self.location.selection.include.as_deref();
        let mut dated = BTreeMap::<_, Vec<_>>::new();
        let mut undated = BTreeMap::<_, Vec<_>>::new();
        for folder in seen.folders {
            match self.keys.read_folder(&folder) {
                _ if include.is_some_and(|include| !include.enters(&folder)) => {}
                Some((_, period)) => dated
                    .entry(family(&folder))
                    .or_default()
                    .push((period, folder)),
                None => undated.entry(family(&folder)).or_default().push(folder),
            }
        }
        for alike in undated.into_values() {
            let step = if alike.len() <= FEW_ALIKE {
                1
            } else {
                alike.len().div_ceil(MOST_ALIKE)
            };
            self.explored.is_estimate |= step > 1;
            for stood_for in alike.chunks(step) {
                self.add_undated(stood_for[0].clone(), visit.weight * stood_for.len() as f64);
            }
        }
        for mut folders in dated.into_values() {
            folders.sort_by_key(|(period, _)| period.start);
            self.add_dated(visit, &folders);
        }
    }

    fn add_dated(&mut self, parent: &Visit, mut folders: &[(Period, String)]) {
        let mut add = |(period, folder): &(Period, String), count: usize, first, last| {
            self.dated.push_back(Visit {
                folder: folder.clone(),
                weight: parent.weight * count as f64,
                ends: Ends { first, last },
                is_large: period.length() > SignedDuration::from_hours(25),
            });
        };
        let Ends { first, last } = parent.ends;
        match folders {
            [only] => return add(only, 1, first, last),
            [.., latest] if !self.effort.finds_ends => {
                return add(latest, folders.len(), false, true);
            }
            _ => {}
        }
        if first && let Some(earliest) = folders.split_off_first() {
            add(earliest, 1, true, false);
        }
        if last && let Some(latest) = folders.split_off_last() {
            add(latest, 1, false, true);
        }
        if let Some(middle) = folders.get(folders.len() / 2) {
            add(middle, folders.len(), false, false);
        }
        self.explored.is_estimate |= folders.len() > 1;
    }

    fn add_object(&mut self, object: Object, weight: f64) {
        let key = &object.key;
        let reading = self.keys.read(key);
        let is_unsure = match class_of(&self.location.selection, key, &reading) {
            Class::Ignored => return,
            Class::Unrelated | Class::Unreadable => return self.explored.add_others(weight, key),
            class => class == Class::Unsure,
        };
        let (root, layout) = match reading.folders {
            Some(folders) => (&key[..reading.root], folders.format(key)),
            None if reading.period == Period::ALWAYS => {
                (self.location.first_folder_of(key), String::new())
            }
            None => (&key[..reading.root], super::report::TIME_IN_NAME.to_owned()),
        };
        let writer = reading.writer.map_or("", |writer| writer.name);
        let listed = Listed {
            object: object.clone(),
            period: reading.period,
        };
        let entry =
            self.explored
                .families
                .entry((root.to_owned(), writer, layout.clone(), is_unsure));
        let family = entry.or_insert_with(|| Family {
            root: root.to_owned(),
            writer: reading.writer,
            layout,
            is_unsure,
            objects: 0.0,
            bytes: 0.0,
            first: listed.clone(),
            last: listed.clone(),
            by_signal: BTreeMap::new(),
        });
        family.objects += weight;
        family.bytes += weight * object.size as f64;
        if let Some(signal) = otlp_signal(key) {
            family
                .by_signal
                .entry(signal)
                .or_insert_with(|| listed.clone());
        }
        let order = |listed: &Listed| (listed.period.start, listed.object.modified);
        if order(&listed) < order(&family.first) {
            family.first = listed;
        } else if order(&listed) > order(&family.last) {
            family.last = listed;
        }
    }
}

impl Explored {
    pub fn add_others(&mut self, count: f64, example: &str) {
        self.others += count;
        let is_new = self
            .examples
            .iter()
            .all(|known| family(known) != family(example));
        if self.examples.len() < MOST_EXAMPLES && is_new {
            self.examples.push(example.to_owned());
        }
    }
}
