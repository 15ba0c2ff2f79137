//! One file that is followed, under whatever name it has now.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::config::Config;
use crate::entries::{Flush, Parsed, parse};
use crate::identity::{Digest, Inode, Position, read_at};
use crate::listing::{Found, Stamp, open_inode, stamp};
use crate::offsets::Bookmark;
use crate::records::{Chunk, Labels, Ticket};

/// How much of one file is read before the next has its turn, unless one record is longer.
const TURN_BYTES: usize = 256 << 10;
/// How long the rest of a container's partial line is waited for.
const PIECE_PATIENCE: Duration = Duration::from_secs(5);
const GZIP_AND_ZSTD: [&[u8]; 2] = [b"\x1f\x8b", b"\x28\xb5\x2f\xfd"];

pub struct Followed {
    /// The path that matched, which its records keep after a rotation.
    pub path: PathBuf,
    /// That path without links: rotated files lie beside this one.
    pub resolved: PathBuf,
    pub inode: Inode,
    /// Where the last scan found it.
    pub location: Option<PathBuf>,
    pub included: bool,
    pub handle: Option<Arc<File>>,
    pub stamp: Stamp,
    /// When it was last seen to change or to move.
    pub changed: Instant,
    /// Where reading goes on.
    pub position: Position,
    /// Where each chunk starts that is not delivered yet, by number.
    pub undelivered: BTreeMap<u64, Position>,
    /// It may hold records that have not been read.
    pub behind: bool,
    /// Since when it has ended in a record that is not finished.
    unfinished: Option<Instant>,
    labels: Arc<Labels>,
    warned: bool,
}

impl Followed {
    pub fn new(config: &Config, bookmark: Bookmark) -> Self {
        let (path, resolved) = (PathBuf::from(bookmark.path), PathBuf::from(bookmark.resolved));
        Self {
            labels: Arc::new(Labels::new(config, &path, &resolved)),
            path,
            resolved,
            inode: bookmark.inode,
            location: bookmark.location.map(PathBuf::from),
            included: false,
            handle: None,
            stamp: (0, SystemTime::UNIX_EPOCH),
            changed: Instant::now(),
            position: bookmark.position,
            undelivered: BTreeMap::new(),
            behind: true,
            unfinished: None,
            warned: false,
        }
    }

    /// Where to go on after a restart: before the first chunk that is not delivered.
    pub fn bookmark(&self) -> Bookmark {
        Bookmark {
            path: self.path.to_string_lossy().into_owned(),
            resolved: self.resolved.to_string_lossy().into_owned(),
            location: self.location.as_ref().map(|path| path.to_string_lossy().into_owned()),
            inode: self.inode,
            position: *self.undelivered.values().next().unwrap_or(&self.position),
        }
    }

    pub fn move_to(&mut self, found: &Found) {
        if self.inode != found.inode {
            (self.inode, self.handle, self.behind) = (found.inode, None, true);
        }
        if self.location.as_ref() != Some(&found.path) {
            (self.location, self.changed) = (Some(found.path.clone()), Instant::now());
        }
        self.included = found.included;
        self.note(found.stamp);
    }

    pub fn note(&mut self, stamp: Stamp) {
        if self.stamp != stamp {
            (self.stamp, self.changed, self.behind) = (stamp, Instant::now(), true);
        }
    }

    pub fn open(&self) -> io::Result<Arc<File>> {
        match (&self.handle, &self.location) {
            (Some(handle), _) => Ok(handle.clone()),
            (None, Some(path)) => open_inode(path, self.inode).map(Arc::new),
            (None, None) => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn flush_due(&self, config: &Config) -> Flush {
        let Some(since) = self.unfinished else { return Flush::Nothing };
        let patience = if config.container.is_some() { PIECE_PATIENCE } else { Duration::ZERO };
        // The end of a record will never come to a file that has left the pattern for good.
        let period = config.force_flush_period.or((!self.included).then_some(Duration::from_secs(1)));
        match period.map(|period| period.max(patience)) {
            Some(period) if self.changed.elapsed() >= period => Flush::Everything,
            Some(period) if config.container.is_some() && since.elapsed() >= period => Flush::Pieces,
            _ => Flush::Nothing,
        }
    }

    pub fn has_work(&self, config: &Config) -> bool {
        (self.handle.is_some() || self.location.is_some())
            && (self.behind || self.flush_due(config) > Flush::Nothing)
    }

    /// Reads one turn's worth.
    pub fn read(&mut self, config: &Config, ticket: Ticket) -> io::Result<Option<Chunk>> {
        let file = self.open()?;
        self.note(stamp(&file.metadata()?));
        let (start, due) = (self.position, self.flush_due(config));
        (self.behind, self.unfinished) = (false, self.unfinished.filter(|_| due == Flush::Nothing));
        let Some(entries) = self.advance(config, &file, due)?.map(|parsed| parsed.entries) else {
            return Ok(None);
        };
        if let Some(container) = &config.container
            && !container.quiet
            && entries.iter().any(|entry| entry.envelope.is_none())
        {
            self.warn_once("has lines in no container format, which are sent as they are");
        }
        if entries.is_empty() {
            return Ok(None);
        }
        self.undelivered.insert(ticket.1, Position { head: self.position.head, ..start });
        let labels = self.labels.clone();
        Ok(Some(Chunk {
            ticket,
            labels,
            entries,
            records_before: start.records,
            observed: SystemTime::now(),
        }))
    }

    /// `None` if it has been truncated since the scan, which the next scan will see, or is not text.
    fn advance(&mut self, config: &Config, file: &File, due: Flush) -> io::Result<Option<Parsed>> {
        let at = self.position;
        // The evidence comes in the same read as the text, so a truncation cannot slip in between.
        let from = if at.offset < config.fingerprint_size as u64 { 0 } else { at.tail_offset() };
        let before = (at.offset - from) as usize;
        let unread = usize::try_from(self.stamp.0.saturating_sub(at.offset)).unwrap_or(usize::MAX);
        // A record and the line after it, in UTF-16 or with a container's envelopes.
        let longest =
            config.framing.max_size.max(config.container.as_ref().map_or(0, |found| found.max_size));
        let (mut window, widest) = (TURN_BYTES, TURN_BYTES + 4 * longest);
        loop {
            let bytes = read_at(file, from, before + window.min(unread))?;
            let head = read_at(file, 0, at.head.length.max(4))?;
            if bytes.len() < before || Digest::of_tail(&bytes[..before]) != at.tail || !at.head.starts(&head)
            {
                return Ok(None);
            }
            if GZIP_AND_ZSTD.iter().any(|magic| head.starts_with(magic)) {
                self.warn_once("is compressed, and is skipped");
                return Ok(None);
            }
            let (charset, mark) = config.charset.of_file(&head);
            let text = if at.offset == 0 { mark.min(bytes.len()) } else { before };
            let at_end = unread <= window;
            let flush = match (at_end, window >= widest) {
                (true, _) => due,
                (false, true) => Flush::Pieces,
                (false, false) => Flush::Nothing,
            };
            let parsed = parse(config, charset, &bytes[text..], at.cut, flush);
            if parsed.consumed == 0 && !at_end && window < widest {
                window = widest.min(window * 4);
                continue;
            }
            let end = text + parsed.consumed;
            let head = &bytes[..if from == 0 { bytes.len().min(config.fingerprint_size) } else { 0 }];
            self.position = Position {
                offset: from + end as u64,
                head: if head.len() > at.head.length { Digest::of(head) } else { at.head },
                tail: Digest::of_tail(&bytes[..end]),
                records: at.records + parsed.entries.len() as u64,
                cut: parsed.cut,
            };
            let (advanced, left) = (parsed.consumed > 0, end < bytes.len());
            self.behind = advanced && (parsed.more || !at_end);
            let since = self.unfinished.filter(|_| !advanced).unwrap_or_else(Instant::now);
            self.unfinished = (left && (advanced || flush < Flush::Everything)).then_some(since);
            return Ok(Some(parsed));
        }
    }

    pub fn warn_once(&mut self, what: &str) {
        if !std::mem::replace(&mut self.warned, true) {
            tracing::warn!("{} {what}", self.path.display());
        }
    }
}
