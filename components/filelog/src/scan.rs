//! One look at the file system: what is there, and what could not be seen.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::config::Config;
use crate::file::{Failure, Followed, is_shortage};
use crate::listing::{Found, Listing};
use crate::names::rotations;

pub struct Scan {
    /// Files leave it as they are recognised.
    pub listing: Listing,
    /// A file last written before this is not news.
    pub since: SystemTime,
    /// The matching path of each log whose rotated files are wanted, by its path without links.
    pub watched: HashMap<PathBuf, PathBuf>,
    /// Descriptors ran short, so anything may have been missed.
    pub is_blind: bool,
    /// The logs, by their paths without links, with a generation that has to wait for the next
    /// scan.
    pub postponed: HashSet<PathBuf>,
    /// A file that is news was left for a later scan, for which it must still be news.
    pub has_leftovers: bool,
    pub troubles: HashSet<String>,
}

/// What to look for in one directory.
#[derive(Default)]
struct Search {
    names: HashSet<String>,
    /// A file has come, gone or shrunk, so the directory is read even if its time says that it is
    /// unchanged.
    is_disturbed: bool,
}

impl Scan {
    /// `after_pause` also finds the rotated files of logs that are neither known nor there.
    pub fn new(
        config: &Config,
        files: &BTreeMap<u64, Followed>,
        since: SystemTime,
        after_pause: bool,
    ) -> Self {
        let mut scan = Self {
            listing: Listing::default(),
            since,
            watched: HashMap::new(),
            is_blind: false,
            postponed: HashSet::new(),
            has_leftovers: false,
            troubles: HashSet::new(),
        };
        for matched in config.patterns.matches() {
            match matched {
                Ok(path) => _ = scan.listing.add(path, true),
                Err(error) => scan.note_error(error.path(), error.error()),
            }
        }
        if scan.listing.files.is_empty() && files.is_empty() {
            scan.troubles
                .insert("no file matches `include` yet".to_owned());
        }
        let mut searches = HashMap::new();
        scan.watch_known(files, &mut searches);
        scan.watch_new(config, files, &mut searches);
        if after_pause {
            scan.watch_absent(config, &mut searches);
        }
        let inodes = files.values().map(|file| file.inode.1).collect();
        for (directory, search) in searches {
            let changed = fs::metadata(&directory).and_then(|metadata| metadata.modified());
            if changed.is_ok_and(|changed| search.is_disturbed || changed >= since)
                && let Err(error) = scan.listing.add_rotated(&directory, &search.names, &inodes)
            {
                scan.note_error(&directory, &error);
            }
        }
        scan
    }

    pub fn is_news(&self, found: &Found) -> bool {
        found.stamp.modified >= self.since
    }

    pub fn note_error(&mut self, path: &Path, error: &io::Error) {
        match error.kind() {
            io::ErrorKind::NotFound => self.listing.unsteady = true,
            io::ErrorKind::WouldBlock => {}
            // One warning, since every file would have its own.
            _ if is_shortage(error) => {
                self.is_blind = true;
                self.troubles.insert(format!(
                    "cannot open log files, and will go on trying: {error}"
                ));
            }
            _ => {
                _ = self
                    .troubles
                    .insert(format!("cannot read {}: {error}", path.display()))
            }
        }
    }

    /// Notes that `found` could not be examined. Newer generations wait for it, if that will pass.
    pub fn postpone(&mut self, found: &Found, error: &io::Error) {
        self.note_error(&found.path, error);
        self.has_leftovers |= !found.originals.is_empty() && self.is_news(found);
        if Failure::of(error) == Failure::Passing {
            self.postponed
                .extend(found.originals.iter().map(|(original, _)| original.clone()));
        }
    }

    fn watch_known(
        &mut self,
        files: &BTreeMap<u64, Followed>,
        searches: &mut HashMap<PathBuf, Search>,
    ) {
        for file in files.values() {
            if let Some(location) = &file.location
                && !self.listing.files.contains_key(&file.inode)
            {
                self.listing.add(location.clone(), false);
            }
            let is_intact = self.listing.files.get(&file.inode).is_some_and(|found| {
                Some(&found.path) == file.location.as_ref()
                    && file
                        .stamp
                        .is_some_and(|stamp| found.stamp.length >= stamp.length)
            });
            self.watch(&file.path, &file.resolved, !is_intact, searches);
        }
    }

    fn watch_new(
        &mut self,
        config: &Config,
        files: &BTreeMap<u64, Followed>,
        searches: &mut HashMap<PathBuf, Search>,
    ) {
        let known: HashSet<_> = files
            .values()
            .filter_map(|file| Some((file.inode, file.location.as_ref()?)))
            .collect();
        let is_new = |found: &&Found| {
            found.included
                && !known.contains(&(found.inode, &found.path))
                && config
                    .exclude_older_than
                    .is_none_or(|limit| found.stamp.age() <= limit)
        };
        let new = Vec::from_iter(
            self.listing
                .files
                .values()
                .filter(is_new)
                .map(|found| found.path.clone()),
        );
        for path in new {
            match path.canonicalize() {
                Ok(resolved) => self.watch(&path, &resolved, true, searches),
                Err(error) => self.note_error(&path, &error),
            }
        }
    }

    fn watch_absent(&mut self, config: &Config, searches: &mut HashMap<PathBuf, Search>) {
        for neighbour in config
            .patterns
            .neighbours()
            .filter(|path| !config.patterns.includes(path))
        {
            let name = neighbour.file_name().unwrap_or_default().to_string_lossy();
            for rotation in rotations(&name) {
                let path = neighbour.with_file_name(&rotation.original);
                if config.patterns.includes(&path)
                    && !path.exists()
                    && let Ok(resolved) = neighbour.canonicalize()
                {
                    self.watch(
                        &path,
                        &resolved.with_file_name(&rotation.original),
                        true,
                        searches,
                    );
                }
            }
        }
    }

    fn watch(
        &mut self,
        path: &Path,
        resolved: &Path,
        is_disturbed: bool,
        searches: &mut HashMap<PathBuf, Search>,
    ) {
        let (Some(directory), Some(name)) = (resolved.parent(), resolved.file_name()) else {
            return;
        };
        let search = searches.entry(directory.to_owned()).or_default();
        search.is_disturbed |= is_disturbed;
        if !self.watched.contains_key(resolved) {
            search.names.insert(name.to_string_lossy().into_owned());
            self.watched.insert(resolved.to_owned(), path.to_owned());
        }
    }
}
