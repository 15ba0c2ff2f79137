//! All the files of one receiver: which file is which after a rotation, and whose turn it is. Every call blocks.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::config::Config;
use crate::file::Followed;
use crate::identity::{Inode, Position};
use crate::listing::{Found, Listing, stamp};
use crate::offsets::{Bookmark, Progress};
use crate::records::{Chunk, Ticket};

/// How long a file outside the patterns is remembered after its last change.
const MEMORY: Duration = Duration::from_secs(60);
/// How long a deleted file is held open after its last change, and how long a copy waits for the truncation.
const LINGER: Duration = Duration::from_secs(5);
/// File times are coarser than the clock.
const CLOCK_SLACK: Duration = Duration::from_secs(1);
/// Bounds the memory and the stored state.
const MAX_FILES: usize = 100_000;

pub struct Tailer {
    config: Arc<Config>,
    /// By id, which rises from older files to newer.
    files: BTreeMap<u64, Followed>,
    next_id: u64,
    next_chunk: u64,
    /// The id from which the next round of reading starts.
    turn: u64,
    /// Every file that had been written by then is accounted for. `None` before the very first scan.
    scanned: Option<SystemTime>,
    /// Copies of followed files, by their ids, whose originals have not been truncated yet.
    copies: HashMap<u64, Inode>,
    /// What the last scan warned of, so that a lasting trouble is logged once.
    troubles: HashSet<String>,
}

/// The working state of one scan.
struct Scan {
    /// Files leave it as they are recognised.
    listing: Listing,
    /// A file last written before this is not news.
    since: SystemTime,
    troubles: HashSet<String>,
}

impl Scan {
    fn failed(&mut self, path: &Path, error: &io::Error) {
        match error.kind() {
            io::ErrorKind::NotFound => self.listing.unsteady = true,
            _ => _ = self.troubles.insert(format!("cannot read {}: {error}", path.display())),
        }
    }
}

fn age(found: &Found) -> Duration {
    found.stamp.1.elapsed().unwrap_or_default()
}

impl Tailer {
    pub fn new(config: Arc<Config>, Progress { scanned, files }: Progress) -> Self {
        Self {
            next_id: files.keys().next_back().map_or(0, |id| id + 1),
            files: files.into_iter().map(|(id, bookmark)| (id, Followed::new(&config, bookmark))).collect(),
            config,
            next_chunk: 0,
            turn: 0,
            scanned,
            copies: HashMap::new(),
            troubles: HashSet::new(),
        }
    }

    pub fn progress(&self) -> Progress {
        Progress {
            scanned: self.scanned,
            files: self.files.iter().map(|(id, file)| (*id, file.bookmark())).collect(),
        }
    }

    /// Notes that a chunk need not be read again.
    pub fn settle(&mut self, (id, number): Ticket) {
        self.files.get_mut(&id).and_then(|file| file.undelivered.remove(&number));
    }

    /// Finds out what has been written, moved, truncated, created and deleted.
    pub fn scan(&mut self) {
        let began = SystemTime::now();
        let mut scan = self.list(self.scanned.map_or(began, |time| time - CLOCK_SLACK));
        for (id, truncated) in self.recognise_inodes(&mut scan) {
            self.recognise_copy(id, truncated, &mut scan);
        }
        self.copies.clear();
        let mut unknown = Vec::from_iter(std::mem::take(&mut scan.listing.files).into_values());
        unknown.sort_by(|a, b| (a.stamp.1, a.included, &a.path).cmp(&(b.stamp.1, b.included, &b.path)));
        for found in unknown {
            if let Err(error) = self.adopt(&found, &mut scan) {
                scan.failed(&found.path, &error);
            }
        }
        if self.scanned.is_none() || !scan.listing.unsteady && self.copies.is_empty() {
            self.scanned = Some(began);
        }
        self.forget(scan.since);
        self.keep_open();
        scan.troubles.difference(&self.troubles).for_each(|trouble| tracing::warn!("{trouble}"));
        self.troubles = scan.troubles;
    }

    fn list(&self, since: SystemTime) -> Scan {
        let mut scan = Scan { listing: Listing::default(), since, troubles: HashSet::new() };
        for matched in self.config.patterns.matches() {
            match matched {
                Ok(path) => _ = scan.listing.add(path, true),
                Err(error) => scan.failed(error.path(), error.error()),
            }
        }
        if scan.listing.files.is_empty() && self.files.is_empty() {
            scan.troubles.insert("no file matches `include` yet".to_owned());
        }
        let mut directories = HashMap::<&Path, (HashSet<&str>, bool)>::new();
        for file in self.files.values() {
            if let Some(location) =
                file.location.as_ref().filter(|_| !scan.listing.files.contains_key(&file.inode))
            {
                scan.listing.add(location.clone(), false);
            }
            let listed = scan.listing.files.get(&file.inode);
            let (names, disturbed) =
                directories.entry(file.resolved.parent().unwrap_or(&file.resolved)).or_default();
            names.extend(file.resolved.file_name().and_then(|name| name.to_str()));
            *disturbed |=
                file.location.is_some() && listed.is_none_or(|found| found.stamp.0 < file.position.offset);
        }
        let inodes = self.files.values().map(|file| file.inode.1).collect();
        for (directory, (names, disturbed)) in directories {
            let since = if disturbed { SystemTime::UNIX_EPOCH } else { since };
            scan.listing.add_rotated(directory, &names, &inodes, since);
        }
        scan
    }

    /// Returns the files that were not found, and for each whether its inode now holds other text.
    fn recognise_inodes(&mut self, scan: &mut Scan) -> Vec<(u64, bool)> {
        let mut missing = Vec::new();
        // Newest first: after a truncation, the inode belongs to the file that took it over.
        for (id, file) in self.files.iter_mut().rev() {
            let Some(found) = scan.listing.files.remove(&file.inode) else {
                missing.push((*id, false));
                continue;
            };
            let is_same =
                if found.stamp == file.stamp && file.location.is_some() && age(&found) > CLOCK_SLACK * 2 {
                    Ok(true)
                } else if file.position.head.length == 0 && file.handle.is_none() {
                    // Nothing but its name tells an empty file from another that was given its inode.
                    Ok(found.path == file.path || !found.included || found.rotated_from.is_some())
                } else {
                    let handle = file.handle.clone().map_or_else(|| found.open().map(Arc::new), Ok);
                    handle.and_then(|handle| file.position.is_in(&handle))
                };
            match is_same {
                Ok(true) => file.move_to(&found),
                Ok(false) => {
                    file.handle = None;
                    missing.push((*id, true));
                    scan.listing.files.insert(found.inode, found);
                }
                Err(error) => scan.failed(&found.path, &error),
            }
        }
        missing
    }

    /// Looks for the text of a file whose inode is gone or holds other text.
    fn recognise_copy(&mut self, id: u64, truncated: bool, scan: &mut Scan) {
        let Some(file) = self.files.get_mut(&id) else { return };
        let (position, fingerprint_size) = (file.position, self.config.fingerprint_size);
        let holds_it = |found: &&Found| {
            let is_rotated =
                found.rotated_from.as_ref() == Some(&file.resolved) && found.stamp.1 >= scan.since - MEMORY;
            // As when a volume is mounted anew, or a longer version is renamed over the file.
            let replaces = found.path == file.path
                && (found.inode.1 == file.inode.1 || position.head.length >= fingerprint_size);
            let is_new_neighbour = truncated && found.included && found.path.parent() == file.path.parent();
            (is_rotated || replaces || is_new_neighbour && position.head.length >= fingerprint_size)
                && position.head.length > 0
                && found.open().and_then(|copy| position.is_in(&copy)).unwrap_or(false)
        };
        let mut copy = scan.listing.files.values().filter(holds_it).max_by_key(|found| found.stamp.1);
        // Lines written between the copy and the truncation have been read, but are not in the copy.
        if copy.is_none()
            && let Some(short) = self.copies.get(&id).and_then(|inode| scan.listing.files.get(inode))
            && short.stamp.0 < position.offset
            && let Ok(end) = short.open().and_then(|copy| Position::end_of(&copy, fingerprint_size))
        {
            (file.position, copy) = (end, Some(short));
        }
        if let Some(found) = copy.map(|found| found.inode).and_then(|inode| scan.listing.files.remove(&inode))
        {
            return file.move_to(&found);
        }
        if file.location.take().is_some() {
            (file.included, file.changed) = (false, Instant::now());
        }
        if let Some(metadata) = file.handle.as_ref().and_then(|handle| handle.metadata().ok()) {
            file.note(stamp(&metadata));
        }
    }

    fn adopt(&mut self, found: &Found, scan: &mut Scan) -> io::Result<()> {
        let config = &*self.config;
        let skip_old_text = self.scanned.is_none() && config.start_at_end;
        // Outside the patterns, only a generation that came and went between two scans is wanted.
        let is_wanted = found.included
            || found.rotated_from.is_some()
                && found.stamp.1 >= scan.since
                && !config.patterns.excludes(&found.path);
        if !is_wanted || !skip_old_text && config.exclude_older_than.is_some_and(|limit| age(found) > limit) {
            return Ok(());
        }
        if self.files.len() >= MAX_FILES {
            scan.troubles
                .insert(format!("more than {MAX_FILES} files match; the others wait until some are removed"));
            return Ok(());
        }
        let end = Position::end_of(&found.open()?, config.fingerprint_size)?;
        let (mut path, mut resolved) = (found.path.clone(), found.path.canonicalize()?);
        if let Some(original) = &found.rotated_from {
            for (id, file) in self.files.iter().filter(|(_, file)| file.resolved == *original) {
                let is_live = file.location.as_ref() == Some(&file.path);
                let is_copy = is_live && file.open().and_then(|file| end.is_in(&file)).unwrap_or(false);
                if is_copy && age(found) < LINGER {
                    self.copies.insert(*id, found.inode);
                    return Ok(());
                } else if is_copy && !found.included {
                    return Ok(());
                } else if !found.included {
                    (path, resolved) = (file.path.clone(), original.clone());
                }
            }
        }
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        let position = if skip_old_text { end } else { Position::start() };
        let bookmark = Bookmark {
            path: text(path),
            resolved: text(resolved),
            location: None,
            inode: found.inode,
            position,
        };
        let mut file = Followed::new(config, bookmark);
        file.move_to(found);
        self.files.insert(self.next_id, file);
        self.next_id += 1;
        Ok(())
    }

    /// Lets go of finished files outside the patterns, once they are too old to be adopted again.
    fn forget(&mut self, since: SystemTime) {
        self.files.retain(|_, file| {
            let (quiet, is_read) = (file.changed.elapsed(), file.position.offset >= file.stamp.0);
            if file.location.is_none() && file.handle.is_none() && !is_read && quiet > LINGER {
                file.warn_once(
                    "was truncated or removed before its last lines were read, and no copy was found",
                );
            }
            if file.location.is_none() && is_read && quiet > LINGER {
                file.handle = None;
            }
            let is_old = file.location.is_none() || file.stamp.1 < since;
            file.included
                || quiet < MEMORY
                || !is_old
                || file.has_work(&self.config)
                || !file.undelivered.is_empty()
        });
    }

    /// An open file can be finished after it is deleted. Past the limit, files are opened for each read.
    fn keep_open(&mut self) {
        let is_active = |file: &Followed| file.behind || file.changed.elapsed() < MEMORY;
        let mut open = self.files.values().filter(|file| file.handle.is_some()).count();
        let is_crowded = self.files.len() > self.config.max_open_files;
        for file in self.files.values_mut().filter(|file| file.location.is_some()) {
            if is_crowded && !is_active(file) {
                open -= usize::from(file.handle.take().is_some());
            } else if file.handle.is_none() && open < self.config.max_open_files {
                file.handle = file.open().ok();
                open += usize::from(file.handle.is_some());
            }
        }
    }

    /// Gives files a turn each, until about `room` bytes are read. Also says whether more is waiting.
    pub fn read(&mut self, mut room: usize) -> (Vec<Chunk>, bool) {
        let (mut ready, mut paths) = (Vec::new(), HashSet::new());
        let mut more = false;
        for (id, file) in self.files.iter().filter(|(_, file)| file.has_work(&self.config)) {
            // The generations of one path go in order.
            if paths.insert(&file.path) { ready.push(*id) } else { more = true }
        }
        let had_turns = ready.partition_point(|id| *id < self.turn);
        ready.rotate_left(had_turns);
        let (mut chunks, mut stuck) = (Vec::new(), false);
        for id in ready {
            let Some(file) = self.files.get_mut(&id) else { continue };
            if room == 0 {
                return (chunks, true);
            }
            (self.turn, self.next_chunk) = (id + 1, self.next_chunk + 1);
            match file.read(&self.config, (id, self.next_chunk)) {
                Ok(chunk) => {
                    room = room.saturating_sub(chunk.as_ref().map_or(0, Chunk::bytes));
                    chunks.extend(chunk);
                    more |= file.behind;
                }
                Err(error) => {
                    if error.kind() != io::ErrorKind::NotFound {
                        file.warn_once(&format!("cannot be read: {error}"));
                    }
                    // The next scan finds it changed, so it is tried again then.
                    (file.behind, file.stamp.1, stuck) = (false, SystemTime::UNIX_EPOCH, true);
                }
            }
        }
        let more = more && !(stuck && chunks.is_empty());
        (chunks, more)
    }
}
