//! Which files there are: those that the patterns match, and rotated ones beside them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::content::Content;
use crate::identity::{Inode, inode};
use crate::names::{Packing, Rotation, packing, rotations, unpacked};

/// A file that has not changed for this long is no longer being copied or compressed.
pub const LINGER: Duration = Duration::from_secs(5);

/// What changes when a file is written to.
#[derive(Serialize, Deserialize, Clone, Copy, PartialEq)]
pub struct Stamp {
    pub length: u64,
    pub modified: SystemTime,
}

impl Stamp {
    pub fn age(self) -> Duration {
        self.modified.elapsed().unwrap_or_default()
    }
}

/// A regular file, as it was when listed.
pub struct Found {
    pub path: PathBuf,
    pub inode: Inode,
    pub created: Option<SystemTime>,
    pub stamp: Stamp,
    pub included: bool,
    /// The watched files whose rotated name it has, by their paths without links.
    pub originals: Vec<(PathBuf, Rotation)>,
    /// It is the compressed copy of a rotated file that is still there.
    pub is_spare: bool,
}

impl Found {
    /// Fails with `WouldBlock` while it is being compressed.
    pub fn open(&self) -> io::Result<Content> {
        let content = Content::open(&self.path, self.inode)?;
        if self.stamp.age() < LINGER && content.is_damaged()? {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(content)
    }

    pub fn packing(&self) -> Option<Packing> {
        packing(&self.path.to_string_lossy())
    }

    pub fn is_rotated_from(&self, resolved: &Path) -> bool {
        self.originals
            .iter()
            .any(|(original, _)| original == resolved)
    }

    /// The date in its rotated name.
    pub fn date(&self) -> Option<&str> {
        self.originals.first()?.1.date()
    }

    /// Sorts the generations of a file, oldest first. Names go before times, which compressing may
    /// change.
    pub fn seniority(&self) -> impl Ord + use<> {
        let count = self
            .originals
            .first()
            .and_then(|(_, rotation)| rotation.stamp.parse::<u64>().ok());
        (
            self.originals.is_empty(),
            self.packing().is_none(),
            self.date().map(str::to_owned),
            self.stamp.modified,
            Reverse(count),
            self.path.clone(),
        )
    }
}

/// One entry for each file, however many names it has.
#[derive(Default)]
pub struct Listing {
    pub files: HashMap<Inode, Found>,
    /// Files moved while it was made, so it may lack some.
    pub unsteady: bool,
}

impl Listing {
    pub fn add(&mut self, path: PathBuf, included: bool) -> Option<&mut Found> {
        let metadata = fs::metadata(&path).ok().filter(Metadata::is_file)?;
        let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        Some(self.files.entry(inode(&metadata)).or_insert(Found {
            path,
            inode: inode(&metadata),
            created: metadata.created().ok(),
            stamp: Stamp {
                length: metadata.len(),
                modified,
            },
            included,
            originals: Vec::new(),
            is_spare: false,
        }))
    }

    /// Adds the files in `directory` that have one of `inodes` or a rotated form of one of `names`.
    pub fn add_rotated(
        &mut self,
        directory: &Path,
        names: &HashSet<String>,
        inodes: &HashSet<u64>,
    ) -> io::Result<()> {
        let entries = related_entries(directory, names, inodes)?;
        for name in entries.keys() {
            let Some(found) = self.add(directory.join(name), false) else {
                continue;
            };
            // A file that also matches under another name, as through a link, goes by that one.
            if found.included && found.path.file_name() != Some(name) {
                continue;
            }
            let name = name.to_string_lossy();
            let watched = rotations(&name)
                .into_iter()
                .filter(|rotation| names.contains(&rotation.original));
            found.originals = watched
                .map(|rotation| (directory.join(&rotation.original), rotation))
                .collect();
            found.is_spare = found
                .originals
                .iter()
                .any(|(_, rotation)| !rotation.stamp.is_empty())
                && unpacked(&name).is_some_and(|plain| entries.contains_key(OsStr::new(plain)));
        }
        // The directory's own time is too coarse to show a rename since the first reading.
        self.unsteady |= related_entries(directory, names, inodes)? != entries;
        Ok(())
    }
}

/// Names and inode numbers.
fn related_entries(
    directory: &Path,
    names: &HashSet<String>,
    inodes: &HashSet<u64>,
) -> io::Result<BTreeMap<OsString, u64>> {
    let is_rotated = |name: &str| {
        rotations(name)
            .iter()
            .any(|rotation| names.contains(&rotation.original))
    };
    let mut related = BTreeMap::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name();
        if inodes.contains(&entry.ino()) || name.to_str().is_some_and(is_rotated) {
            related.insert(name, entry.ino());
        }
    }
    Ok(related)
}
