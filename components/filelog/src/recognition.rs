//! Which of the listed files are the known ones: renamed, copied and truncated, or compressed.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::config::Config;
use crate::content::Content;
use crate::file::{Failure, Followed};
use crate::identity::{Inode, Position};
use crate::listing::Found;
use crate::losses::{Cause, Loss};
use crate::names::Packing;
use crate::scan::Scan;

/// File times are coarser than the clock, and some programs keep only their seconds.
const TIME_SLACK: Duration = Duration::from_secs(2);

/// How well another file stands in for one that has vanished. Better is greater.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Likeness {
    /// It was copied before the last lines that have been read.
    EndsBeforePosition,
    /// It was copied before the last lines that have been seen.
    HoldsPosition,
    HoldsAll,
}

pub struct Recognition<'a> {
    pub config: &'a Config,
    pub scan: &'a mut Scan,
    pub losses: &'a mut Vec<Loss>,
}

impl Recognition<'_> {
    /// Takes the known files out of the listing. Says whether one has vanished since the last call.
    pub fn run(&mut self, files: &mut BTreeMap<u64, Followed>) -> bool {
        let mut missing = Vec::new();
        // Newest first: after a truncation, the inode belongs to the file that took it over.
        for file in files.values_mut().rev() {
            if !self.find_by_inode(file) {
                missing.push(file);
            }
        }
        // Oldest first, as copies are, but those that were given up have the last choice.
        missing.reverse();
        missing.sort_by_key(|file| file.is_gone());
        let mut has_vanished = false;
        for file in missing {
            if !self.find_copy(file) {
                has_vanished |= self.note_missing(file);
            }
        }
        has_vanished
    }

    fn find_by_inode(&mut self, file: &mut Followed) -> bool {
        let failed = file.failure.take().is_some();
        let Some(found) = self.scan.listing.files.remove(&file.inode) else {
            return false;
        };
        match self.is_same(file, &found, failed) {
            Ok(true) => file.move_to(&found),
            Ok(false) => {
                file.handle = None;
                self.scan.listing.files.insert(found.inode, found);
                return false;
            }
            Err(error) => {
                file.failure = Some(Failure::of(&error));
                self.scan.postpone(&found, &error);
            }
        }
        true
    }

    fn is_same(&mut self, file: &mut Followed, found: &Found, failed: bool) -> io::Result<bool> {
        // An inode is not given to another file while it is open.
        if file.handle.is_none() && is_younger(found, file) {
            return Ok(false);
        }
        let is_unchanged = Some(found.stamp) == file.stamp && file.location.is_some() && !failed;
        if is_unchanged && (file.compressed || found.stamp.age() > TIME_SLACK) {
            return Ok(true);
        }
        // Without its time of birth, nothing but its name tells an empty file from another with its
        // inode.
        let is_another = found.path != file.path && found.included && found.originals.is_empty();
        if !file.has_had_text() && file.handle.is_none() && file.created.is_none() && is_another {
            return Ok(false);
        }
        if file.compressed {
            file.handle = None;
        }
        let content = file
            .handle
            .clone()
            .map_or_else(|| found.open().map(Arc::new), Ok)?;
        let Some(length) = file.observe(self.config, &content)? else {
            return Ok(false);
        };
        self.losses.extend(file.shrink_to(length));
        Ok(true)
    }

    /// Looks for the text of a file whose inode is gone or holds other text.
    fn find_copy(&mut self, file: &mut Followed) -> bool {
        if !file.has_had_text() || file.ignored {
            return false;
        }
        let is_truncated = self.scan.listing.files.contains_key(&file.inode);
        let listed = self.scan.listing.files.values();
        let mut candidates =
            Vec::from_iter(listed.filter(|found| self.may_be_copy(file, found, is_truncated)));
        candidates.sort_by_cached_key(|found| found.seniority());
        let candidates = Vec::from_iter(candidates.iter().map(|found| found.inode));

        let mut best: Option<(Likeness, Inode, Content)> = None;
        for inode in candidates {
            let Some(found) = self.scan.listing.files.remove(&inode) else {
                continue;
            };
            match found
                .open()
                .and_then(|content| Ok((likeness(file, &found, &content)?, content)))
            {
                Ok((Some(likeness), content))
                    if best.as_ref().is_none_or(|best| likeness > best.0) =>
                {
                    best = Some((likeness, inode, content));
                }
                Ok(_) => {}
                Err(error) => self.scan.postpone(&found, &error),
            }
            self.scan.listing.files.insert(inode, found);
            if best
                .as_ref()
                .is_some_and(|best| best.0 == Likeness::HoldsAll)
            {
                break;
            }
        }
        let Some((likeness, inode, content)) = best else {
            return false;
        };
        // The one that could not be examined may be better.
        if likeness < Likeness::HoldsAll && self.scan.postponed.contains(&file.resolved) {
            return false;
        }
        let Some(found) = self.scan.listing.files.remove(&inode) else {
            return false;
        };
        let taken = self.take_copy(file, &found, &content, likeness);
        taken
            .inspect_err(|error| self.scan.postpone(&found, error))
            .is_ok()
    }

    fn may_be_copy(&self, file: &Followed, found: &Found, is_truncated: bool) -> bool {
        if found.is_spare || found.packing() == Some(Packing::Unsupported) {
            return false;
        }
        if found.is_rotated_from(&file.resolved) {
            let is_recent = file
                .stamp
                .is_none_or(|stamp| found.stamp.modified + TIME_SLACK >= stamp.modified);
            let is_wanted = match found.packing() {
                // Its writer may go on in the deleted file, which is followed for as long as it is
                // open.
                Some(_) => file.handle.is_none(),
                None => !file.is_gone(),
            };
            return is_wanted
                && (is_recent || self.scan.is_news(found) || is_noted_copy(file, found));
        }
        let is_distinct = file.position.head.length >= self.config.fingerprint_size;
        let is_remounted = found.inode.1 == file.inode.1 && !is_younger(found, file);
        // As when a longer version is renamed over the file. One that was not read yet proves too
        // little.
        let replaces =
            found.path == file.path && (is_remounted || is_distinct && file.position.offset > 0);
        let is_new_neighbour =
            is_truncated && found.included && found.path.parent() == file.path.parent();
        replaces || is_new_neighbour && is_distinct
    }

    fn take_copy(
        &mut self,
        file: &mut Followed,
        found: &Found,
        content: &Content,
        likeness: Likeness,
    ) -> io::Result<()> {
        let length = content.length()?;
        if likeness == Likeness::EndsBeforePosition {
            let end = Position::end_of(content, self.config.fingerprint_size)?;
            self.losses.extend(file.shrink_to(length));
            file.position = Position {
                records: file.position.records,
                ..end
            };
            file.size = length;
        }
        file.observe(self.config, content)?
            .ok_or(io::ErrorKind::NotFound)?;
        if content.is_damaged()? {
            self.losses
                .push(Loss::of_unknown_size(&found.path, Cause::Damaged));
        }
        self.losses.extend(file.shrink_to(length));
        file.move_to(found);
        Ok(())
    }

    /// Says whether this is news.
    fn note_missing(&mut self, file: &mut Followed) -> bool {
        file.included = false;
        file.copy = file.copy.filter(|(inode, _)| {
            file.handle.is_some() && self.scan.listing.files.contains_key(inode)
        });
        if let Some(content) = file.handle.clone().filter(|_| !file.compressed)
            && let Ok(None) = file.observe(self.config, &content)
        {
            file.handle = None;
        }
        let is_news = file.location.take().is_some();
        if is_news {
            file.changed = Instant::now();
        }
        is_news
    }
}

fn is_younger(found: &Found, file: &Followed) -> bool {
    found
        .created
        .zip(file.created)
        .is_some_and(|(found, known)| found != known)
}

fn is_noted_copy(file: &Followed, found: &Found) -> bool {
    file.copy.is_some_and(|(inode, _)| inode == found.inode)
}

fn likeness(file: &Followed, found: &Found, content: &Content) -> io::Result<Option<Likeness>> {
    let has_head = file.position.has_head_of(content)?;
    if !has_head && !is_noted_copy(file, found) {
        return Ok(None);
    }
    let length = content.length()?;
    if length >= file.size {
        return Ok(file.position.is_in(content)?.then_some(Likeness::HoldsAll));
    }
    // A later generation may start in the same way, but it was not written before this one's last
    // line.
    let is_earlier = file
        .stamp
        .is_some_and(|stamp| found.stamp.modified <= stamp.modified);
    let is_copy = is_noted_copy(file, found) || is_earlier && found.is_rotated_from(&file.resolved);
    if file.position.is_in(content)? {
        return Ok((is_copy || file.position.offset > 0).then_some(Likeness::HoldsPosition));
    }
    Ok((is_copy && length < file.position.offset).then_some(Likeness::EndsBeforePosition))
}
