//! All the files of one receiver, from scan to scan. Every call blocks.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::config::Config;
use crate::file::{ABSENCES_TO_BE_GONE, Followed};
use crate::listing::LINGER;
use crate::losses::{Cause, Loss};
use crate::offsets::{Bookmark, Progress};
use crate::reading::{self, TURN_BYTES};
use crate::recognition::Recognition;
use crate::records::{Chunk, Ticket};
use crate::scan::Scan;
use crate::turns::{Generation, Planner, Turn};

/// How long a file is remembered after it has vanished, and counts as busy after it was written to.
const MEMORY: Duration = Duration::from_secs(60);
/// File times are coarser than the clock.
const CLOCK_SLACK: Duration = Duration::from_secs(1);
/// How often one scan lists the files, if they move meanwhile.
const MAX_LISTINGS: usize = 3;
/// After this many scans in which files moved, new ones are taken up even so.
const MAX_UNSTEADY_SCANS: usize = 5;

pub struct Tailer {
    pub config: Arc<Config>,
    /// By id, which rises from the older generations of a log to the newer.
    pub files: BTreeMap<u64, Followed>,
    /// Every file that had been written by then is accounted for. `None` before the very first
    /// scan.
    pub scanned: Option<SystemTime>,
    /// No scan since the start has been complete.
    pub after_pause: bool,
    /// See [`Progress::forgets_generations`].
    pub forgets_generations: bool,
    /// Losses that have not been reported yet.
    pub losses: Vec<Loss>,
    /// The places in files that the patterns no longer match, which may be a typo that is soon put
    /// right.
    dormant: BTreeMap<u64, Bookmark>,
    next_id: u64,
    next_chunk: u64,
    /// The id from which the next round of reading starts.
    turn: u64,
    /// How many scans in a row have been incomplete.
    unsteady_scans: usize,
    stopping: bool,
    /// What the last scan warned of, so that a lasting trouble is logged once.
    troubles: HashSet<String>,
}

/// What a stop leaves in files that are still there.
#[derive(Default)]
pub struct Leftovers {
    /// Records that were read and not delivered.
    pub undelivered: u64,
    /// The files whose last record is waiting for its end.
    pub unfinished: Vec<PathBuf>,
}

impl Tailer {
    pub fn new(
        config: Arc<Config>,
        Progress {
            scanned,
            files,
            forgets_generations,
        }: Progress,
    ) -> Self {
        let next_id = files.keys().next_back().map_or(0, |id| id + 1);
        let (files, mut dormant): (BTreeMap<_, _>, BTreeMap<_, _>) = files
            .into_iter()
            .partition(|(_, bookmark)| bookmark.matches(&config.patterns));
        dormant.retain(|_, bookmark| {
            bookmark
                .location
                .as_ref()
                .is_some_and(|path| Path::new(path).exists())
        });
        Self {
            next_id,
            files: files
                .into_iter()
                .map(|(id, bookmark)| (id, Followed::new(&config, bookmark)))
                .collect(),
            dormant,
            config,
            scanned,
            after_pause: true,
            forgets_generations,
            losses: Vec::new(),
            next_chunk: 0,
            turn: 0,
            unsteady_scans: 0,
            stopping: false,
            troubles: HashSet::new(),
        }
    }

    pub fn progress(&self) -> Progress {
        let followed = self.files.iter().map(|(id, file)| (*id, file.bookmark()));
        Progress {
            scanned: self.scanned,
            files: followed.chain(self.dormant.clone()).collect(),
            forgets_generations: false,
        }
    }

    /// Adds a file as the newest, and returns its id.
    pub fn insert(&mut self, file: Followed) -> u64 {
        let id = self.next_id;
        self.next_id += 1;
        self.files.insert(id, file);
        id
    }

    /// Notes that a chunk need not be read again.
    pub fn settle(&mut self, ticket: &Ticket) {
        for id in &ticket.files {
            self.files
                .get_mut(id)
                .and_then(|file| file.undelivered.remove(&ticket.number));
        }
    }

    /// Finds out what has been written, moved, truncated, compressed, created and deleted.
    pub fn scan(&mut self) {
        let began = SystemTime::now();
        let mut scan = self.recognise(self.scanned.unwrap_or(began) - CLOCK_SLACK);
        let is_first = self.scanned.is_none();
        let is_impatient = self.unsteady_scans >= MAX_UNSTEADY_SCANS;
        // A generation that is taken up after a newer one would be read out of order.
        if is_first || !scan.is_blind && (!scan.listing.unsteady || is_impatient) {
            self.adopt_all(&mut scan);
        }
        let is_complete = !scan.is_blind && !scan.listing.unsteady;
        self.unsteady_scans = if is_complete {
            0
        } else {
            self.unsteady_scans + 1
        };
        if is_first || is_complete && !scan.has_leftovers {
            self.scanned = Some(began);
        }
        if is_complete {
            self.after_pause = false;
            self.forgets_generations = false;
        }
        if is_complete || is_impatient && !scan.is_blind {
            self.give_up_missing(&scan);
            self.forget(scan.since);
        }
        self.keep_open();
        scan.troubles
            .difference(&self.troubles)
            .for_each(|trouble| tracing::warn!("{trouble}"));
        self.troubles = scan.troubles;
    }

    fn recognise(&mut self, since: SystemTime) -> Scan {
        let mut listings = 0;
        loop {
            let mut scan = Scan::new(&self.config, &self.files, since, self.after_pause);
            let mut recognition = Recognition {
                config: &self.config,
                scan: &mut scan,
                losses: &mut self.losses,
            };
            // The copy of a file that has just vanished may have been made after the listing.
            let has_vanished = recognition.run(&mut self.files);
            listings += 1;
            if !has_vanished && !scan.listing.unsteady {
                return scan;
            }
            if listings == MAX_LISTINGS {
                scan.listing.unsteady = true;
                return scan;
            }
        }
    }

    /// Counts what is lost with the files that can be neither found nor read.
    fn give_up_missing(&mut self, scan: &Scan) {
        let is_missing = |file: &&mut Followed| {
            file.location.is_none() && !scan.postponed.contains(&file.resolved)
        };
        for file in self.files.values_mut().filter(is_missing) {
            file.absences = file.absences.saturating_add(1);
            if !file.is_gone() || file.handle.is_some() {
                continue;
            }
            let loss = file.shrink_to(file.remnant.as_ref().map_or(0, |remnant| remnant.end()));
            let gap = std::mem::take(&mut file.outrun)
                .then(|| Loss::of_unknown_size(&file.path, Cause::RotatedAway));
            let doubt = std::mem::take(&mut file.unseen)
                .then(|| Loss::of_unknown_size(&file.path, Cause::VanishedUnseen));
            if let Some(loss) = loss.or(gap).or(doubt) {
                self.losses.push(loss);
                // What is left of it does not lead up to the next generation.
                file.rotated = false;
            }
        }
    }

    /// Lets go of the finished files that could not be taken for new ones.
    fn forget(&mut self, since: SystemTime) {
        self.files.retain(|_, file| {
            // An uncompressed generation may be written to, or come back compressed and with a new
            // time.
            let may_return = match file.location {
                Some(_) => {
                    !file.compressed || file.stamp.is_some_and(|stamp| stamp.modified >= since)
                }
                None => !file.is_gone() || file.changed.elapsed() < MEMORY,
            };
            file.included || may_return || file.has_unread() || !file.undelivered.is_empty()
        });
    }

    /// An open file can be finished after it is deleted. Past the limit, files are opened for each
    /// read.
    fn keep_open(&mut self) {
        let is_crowded = self.files.len() > self.config.max_open_files;
        let is_wanted = |file: &Followed| {
            let is_busy = file.stamp.is_some_and(|stamp| stamp.age() < MEMORY);
            file.has_unread() || !file.compressed && (is_busy || !file.rotated && !is_crowded)
        };
        for file in self.files.values_mut().filter(|file| file.handle.is_some()) {
            let is_read = !file.has_unread() || file.copy.is_some() && file.tried_alone.is_some();
            if file.location.is_none() && is_read && file.changed.elapsed() > LINGER {
                file.close();
            } else if file.location.is_some() && !is_wanted(file) {
                file.handle = None;
            }
        }
        let mut open = self
            .files
            .values()
            .filter(|file| file.handle.is_some())
            .count();
        for file in self
            .files
            .values_mut()
            .filter(|file| file.location.is_some() && file.handle.is_none())
        {
            if open < self.config.max_open_files && is_wanted(file) {
                file.handle = file.open().ok();
                open += usize::from(file.handle.is_some());
            }
        }
    }

    /// Gives logs a turn each, until about `room` bytes are read. `None` if there is nothing to do.
    pub fn read(&mut self, mut room: usize) -> Option<Vec<Chunk>> {
        let turns = self.plan();
        if turns.is_empty() {
            return None;
        }
        let mut chunks = Vec::new();
        for Turn { files: ids, flush } in turns {
            let (Some(&first), Some(&last)) = (ids.first(), ids.last()) else {
                continue;
            };
            if room == 0 {
                break;
            }
            self.turn = first + 1;
            self.next_chunk += 1;
            let named = self
                .files
                .range_mut(first..=last)
                .filter(|(id, _)| ids.contains(id));
            let mut files = Vec::from_iter(named.map(|(_, file)| file));
            let ticket = Ticket {
                number: self.next_chunk,
                files: ids,
            };
            if let Some(chunk) = reading::read(&self.config, &mut files, flush, ticket) {
                room = room.saturating_sub(chunk.bytes());
                chunks.push(chunk);
            }
        }
        Some(chunks)
    }

    /// The next turn of each log, starting with those that have waited longest.
    fn plan(&self) -> Vec<Turn> {
        let unread = self.files.values().filter(|file| file.has_unread());
        let mut logs: HashMap<&Path, Vec<Generation>> =
            unread.map(|file| (&*file.path, Vec::new())).collect();
        for (id, file) in &self.files {
            if let Some(generations) = logs.get_mut(&*file.path) {
                generations.push((*id, file));
            }
        }
        let planner = Planner {
            config: &self.config,
            knows_all: self.unsteady_scans == 0,
            stopping: self.stopping,
        };
        let mut turns = Vec::from_iter(
            logs.values()
                .filter_map(|generations| planner.next_turn(generations)),
        );
        turns.sort_by_key(|turn| (turn.files[0] < self.turn, turn.files[0]));
        turns
    }

    /// From now on, only files that are no longer there are read.
    pub fn begin_stop(&mut self) {
        self.stopping = true;
        self.scan();
        self.confirm_absences();
    }

    pub fn has_deleted_text(&self) -> bool {
        self.files
            .values()
            .any(|file| file.location.is_none() && file.has_unread())
    }

    /// Closes the files, and counts as lost whatever the next start will not find.
    pub fn finish(&mut self) -> Leftovers {
        let mut unread_lines = HashMap::new();
        for (id, file) in &mut self.files {
            if file.location.is_none() && file.copy.is_none() {
                unread_lines.insert(*id, count_unread_lines(file));
            } else if file.location.is_none() {
                file.close();
            }
        }
        self.scan();
        self.confirm_absences();
        let mut left = Leftovers::default();
        for (id, file) in &mut self.files {
            if file.location.is_none() {
                self.losses
                    .extend(write_off(file, unread_lines.get(id).copied().unwrap_or(0)));
                continue;
            }
            left.undelivered += file
                .undelivered
                .values()
                .map(|span| span.records)
                .sum::<u64>();
            if file.has_unread()
                && file
                    .tried_alone
                    .is_some_and(|attempt| attempt.size == file.size)
            {
                left.unfinished.push(file.path.clone());
            }
        }
        left
    }

    fn confirm_absences(&mut self) {
        for _ in 0..ABSENCES_TO_BE_GONE {
            if self
                .files
                .values()
                .any(|file| file.location.is_none() && file.absences < ABSENCES_TO_BE_GONE)
            {
                self.scan();
            }
        }
    }
}

impl Followed {
    /// Closes a deleted file, after which a copy can take its place.
    fn close(&mut self) {
        self.handle = None;
        self.absences = 0;
        self.changed = Instant::now();
    }
}

/// As far as the file can still be read.
fn count_unread_lines(file: &Followed) -> u64 {
    let Some(content) = &file.handle else {
        return 0;
    };
    let offsets = (file.position.offset..file.size).step_by(TURN_BYTES);
    let blocks = offsets.map_while(|offset| content.read_at(offset, TURN_BYTES).ok());
    blocks
        .map(|block| memchr::memchr_iter(b'\n', &block).count() as u64)
        .sum()
}

/// Gives up all of a missing file that is not delivered, so that it is reported once. Its position
/// stays, should it return.
fn write_off(file: &mut Followed, unread_lines: u64) -> Option<Loss> {
    let unread_bytes = file.size.saturating_sub(file.position.offset);
    let spans = || file.undelivered.values();
    let bytes = unread_bytes
        + spans()
            .map(|span| span.end - span.start.offset)
            .sum::<u64>();
    let lines = unread_lines.max(u64::from(unread_bytes > 0))
        + spans().map(|span| span.records).sum::<u64>();
    file.position = file.bookmark().position;
    file.size = file.position.offset;
    file.undelivered.clear();
    (bytes > 0).then(|| Loss {
        path: file.path.clone(),
        cause: Cause::Removed,
        lines,
        bytes,
    })
}
