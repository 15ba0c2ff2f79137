//! What becomes of the listed files that are not known: read, passed over, or left for a later
//! scan.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::content::Content;
use crate::file::Followed;
use crate::identity::Position;
use crate::listing::{Found, LINGER};
use crate::losses::{Cause, Loss};
use crate::names::{Packing, rotations, unpacked};
use crate::offsets::Bookmark;
use crate::reading::after_last_line;
use crate::scan::Scan;
use crate::tailer::Tailer;

/// Bounds the memory and the stored state.
const MAX_FILES: usize = 100_000;

/// The ids of each log's generations, by its path without links.
type Logs = HashMap<PathBuf, Vec<u64>>;

impl Tailer {
    /// Takes up the files that are left in the listing, older generations first.
    pub fn adopt_all(&mut self, scan: &mut Scan) {
        let mut unknown = Vec::from_iter(std::mem::take(&mut scan.listing.files).into_values());
        unknown.retain(|found| self.is_of_interest(found));
        if unknown.is_empty() {
            return;
        }
        unknown.sort_by_cached_key(Found::seniority);
        let mut logs = Logs::new();
        for (id, file) in &self.files {
            logs.entry(file.resolved.clone()).or_default().push(*id);
        }
        for found in unknown {
            if self.files.len() >= MAX_FILES {
                scan.troubles.insert(format!(
                    "more than {MAX_FILES} files match; the others wait until some are removed"
                ));
                scan.has_leftovers = true;
                return;
            }
            match self.adopt(&found, scan, &mut logs) {
                Ok(()) => {}
                // An old generation is wanted only to be recognised later.
                Err(error) if is_refusal(&error) && !found.included && !scan.is_news(&found) => {}
                Err(error) => scan.postpone(&found, &error),
            }
        }
    }

    fn is_of_interest(&self, found: &Found) -> bool {
        let patterns = &self.config.patterns;
        let is_excluded = |path: &Path| {
            patterns.excludes(path)
                || path
                    .to_str()
                    .and_then(unpacked)
                    .is_some_and(|plain| patterns.excludes(Path::new(plain)))
        };
        let is_wanted = found.included || !found.originals.is_empty() && !is_excluded(&found.path);
        let is_too_old = self
            .config
            .exclude_older_than
            .is_some_and(|limit| found.stamp.age() > limit);
        let is_skipped_anyway = self.scanned.is_none() && self.config.start_at_end;
        is_wanted && !found.is_spare && (!is_too_old || is_skipped_anyway)
    }

    fn adopt(&mut self, found: &Found, scan: &mut Scan, logs: &mut Logs) -> io::Result<()> {
        let original = original_of(found);
        let resolved = original.map_or_else(
            || found.path.canonicalize(),
            |original| Ok(original.to_owned()),
        )?;
        let may_be_copy = !found.originals.is_empty() || found.packing().is_some();
        let may_be_filled = may_be_copy && found.stamp.length == 0 && found.stamp.age() < LINGER;
        if self.scanned.is_some() && (may_be_filled || scan.postponed.contains(&resolved)) {
            scan.has_leftovers = true;
            return Ok(());
        }
        let generations = logs.get(&resolved).cloned().unwrap_or_default();
        let is_old = self.is_old(found, scan, &generations);
        // Nothing will be made of such a file that could pass for news.
        if is_old && found.packing().is_some() && !found.included && !scan.is_news(found) {
            return Ok(());
        }
        let relatives = Vec::from_iter(
            found
                .originals
                .iter()
                .filter_map(|(path, _)| logs.get(path))
                .flatten()
                .copied(),
        );
        let is_noted = |id: &u64| {
            self.files
                .get(id)
                .is_some_and(|file| file.copy == Some((found.inode, found.stamp)))
        };
        if relatives.iter().any(is_noted) {
            scan.has_leftovers |= found.stamp.age() < LINGER;
            return Ok(());
        }
        let content = if is_old {
            Content::open(&found.path, found.inode)?
        } else {
            found.open()?
        };
        let is_unsupported = found.packing() == Some(Packing::Unsupported);
        let is_ignored = is_unsupported || is_old && content.is_compressed();
        if !is_ignored && self.note_as_copy(found, &content, &relatives)? {
            scan.has_leftovers |= found.stamp.age() < LINGER;
            return Ok(());
        }

        let path = original
            .and_then(|original| scan.watched.get(original))
            .unwrap_or(&found.path);
        let position = match (is_old && !is_ignored, original) {
            (false, _) => Position::at(&content, 0, self.config.fingerprint_size)?,
            (true, Some(_)) => Position::end_of(&content, self.config.fingerprint_size)?,
            (true, None) => after_last_line(&self.config, &content)?,
        };
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let bookmark = Bookmark {
            path: text(path),
            resolved: text(&resolved),
            location: None,
            inode: found.inode,
            position,
            found_as: (found.included && original.is_some()).then(|| text(&found.path)),
            created: None,
            stamp: None,
            size: position.offset,
            rotated: false,
            compressed: content.is_compressed() || is_unsupported,
            ignored: is_ignored,
        };
        let mut file = Followed::new(&self.config, bookmark);
        file.observe(&self.config, &content)?
            .ok_or(io::ErrorKind::NotFound)?;
        file.move_to(found);
        if is_unsupported {
            self.report_unsupported(found);
        } else if !is_old && content.is_damaged()? {
            self.losses
                .push(Loss::of_unknown_size(&found.path, Cause::Damaged));
        }
        let id = self.insert(file);
        let generations = logs.entry(resolved).or_default();
        if original.is_some() && !is_old && !is_ignored {
            self.make_way_for_missed(generations);
        }
        generations.push(id);
        Ok(())
    }

    /// Whether its present text is not to be read.
    fn is_old(&self, found: &Found, scan: &Scan, generations: &[u64]) -> bool {
        if self.scanned.is_none() {
            return self.config.start_at_end || !found.included;
        }
        if self.forgets_generations && found.packing().is_some() {
            return !scan.is_news(found) || self.precedes_known(found, generations);
        }
        // Outside the patterns, only a generation that came and went between two scans is wanted.
        !found.included && !scan.is_news(found)
    }

    /// Whether the date in its name is before that of a generation which the stored progress knew.
    fn precedes_known(&self, found: &Found, generations: &[u64]) -> bool {
        let Some(date) = found.date() else {
            return false;
        };
        let locations = generations
            .iter()
            .filter_map(|id| self.files.get(id)?.location.as_ref()?.file_name());
        let mut known = locations.flat_map(|name| rotations(&name.to_string_lossy()));
        known.any(|rotation| rotation.date().is_some_and(|known| date < known))
    }

    /// If `content` is the start of a file that is still followed, leaves it to take that one's
    /// place later.
    fn note_as_copy(
        &mut self,
        found: &Found,
        content: &Content,
        relatives: &[u64],
    ) -> io::Result<bool> {
        for id in relatives {
            let Some(file) = self.files.get_mut(id) else {
                continue;
            };
            let is_deleted = file.location.is_none() && file.handle.is_some();
            if !file.is_live() && !is_deleted {
                continue;
            }
            let end = Position::end_of(content, self.config.fingerprint_size)?;
            let original = file.open()?;
            if end.offset > 0 && end.is_in(&original)? {
                file.copy = Some((found.inode, found.stamp));
                file.rotated |= is_deleted;
                return Ok(true);
            }
            // It has been truncated since it was recognised, so the next scan has to match the two.
            if !is_deleted && !file.position.is_in(&original)? {
                return Err(io::ErrorKind::NotFound.into());
            }
        }
        Ok(false)
    }

    /// Fits a generation that was missed in among the known `generations` of its log.
    fn make_way_for_missed(&mut self, generations: &mut [u64]) {
        for id in generations {
            let Some(file) = self.files.get_mut(id) else {
                continue;
            };
            let has_vanished = file.location.is_none() && file.handle.is_none() && !file.is_gone();
            file.outrun |= has_vanished && !file.rotated && file.has_had_text();
            // An empty file that was copied and truncated unseen is newer than its copies.
            if file.is_live()
                && file.is_untouched()
                && let Some(file) = self.files.remove(id)
            {
                *id = self.insert(file);
            }
        }
    }

    fn report_unsupported(&mut self, found: &Found) {
        let was_written_unseen = |scanned: SystemTime| found.stamp.modified > scanned;
        if self.after_pause
            && !found.originals.is_empty()
            && self.scanned.is_some_and(was_written_unseen)
        {
            self.losses.push(Loss::of_unknown_size(
                &found.path,
                Cause::UnsupportedCompression,
            ));
        } else if found.included {
            tracing::warn!(
                "{} is skipped: only gzip and zstd can be unpacked",
                found.path.display()
            );
        }
    }
}

/// The log that `found` is a generation of, if it is not a log of its own.
fn original_of(found: &Found) -> Option<&Path> {
    let (original, rotation) = found.originals.first()?;
    let name = found.path.file_name()?.to_string_lossy();
    // `worker.1.log` may well be written at the same time as `worker.log`, unlike `worker.log.1`.
    let is_clear =
        !found.included || found.packing().is_some() || name.starts_with(&rotation.original);
    is_clear.then_some(original.as_path())
}

fn is_refusal(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}
