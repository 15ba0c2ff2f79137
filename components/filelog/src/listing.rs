//! Which files there are: those that the patterns match, and rotated ones beside them.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::identity::{Inode, inode};

/// A file's size and time, which change when it is written to.
pub type Stamp = (u64, SystemTime);

pub fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.len(), metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH))
}

/// A regular file, as it was when listed.
pub struct Found {
    pub path: PathBuf,
    pub inode: Inode,
    pub stamp: Stamp,
    pub included: bool,
    /// The path, without links, of the followed file whose rotated name it has.
    pub rotated_from: Option<PathBuf>,
}

impl Found {
    pub fn open(&self) -> io::Result<File> {
        open_inode(&self.path, self.inode)
    }
}

/// Opens `path`. If it is another file by now, the one wanted is not found.
pub fn open_inode(path: &Path, wanted: Inode) -> io::Result<File> {
    let file = File::open(path)?;
    if inode(&file.metadata()?) == wanted { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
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
        let (inode, stamp) = (inode(&metadata), stamp(&metadata));
        Some(self.files.entry(inode).or_insert(Found { path, inode, stamp, included, rotated_from: None }))
    }

    /// Adds the files in `directory` that have one of `inodes` or a rotated form of one of `names`.
    ///
    /// Does nothing unless names in it have changed `since`.
    pub fn add_rotated(
        &mut self,
        directory: &Path,
        names: &HashSet<&str>,
        inodes: &HashSet<u64>,
        since: SystemTime,
    ) {
        let changed = || fs::metadata(directory).and_then(|metadata| metadata.modified()).ok();
        let Some(before) = changed().filter(|time| *time >= since) else { return };
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let original =
                name.to_str().and_then(|name| originals(name).find(|original| names.contains(&**original)));
            if original.is_some() || inodes.contains(&entry.ino()) {
                match self.add(entry.path(), false) {
                    Some(found) => found.rotated_from = original.map(|name| directory.join(name)),
                    None => self.unsteady |= !entry.path().exists() && !entry.path().is_symlink(),
                }
            }
        }
        self.unsteady |= changed() != Some(before);
    }
}

/// The names that `name` may be a rotated form of: `a.log` for `a.log.1`, `a.log-20260102` or `a-2026-01-02.log`.
fn originals(name: &str) -> impl Iterator<Item = String> {
    let is_stamp = |text: &str| {
        text == "old"
            || text.starts_with(|c: char| c.is_ascii_digit())
                && text.chars().all(|c| c.is_ascii_digit() || ".-_:TZ".contains(c))
    };
    let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
    [(name, ""), (stem, extension)].into_iter().flat_map(move |(text, extension)| {
        let separators =
            text.rmatch_indices(['.', '-', '_']).filter(move |(at, _)| is_stamp(&text[at + 1..]));
        // `worker-2.log` is as likely to be another program's log as a rotated one, unlike a name with a date.
        let separators =
            separators.filter(move |(at, mark)| extension.is_empty() || *mark == "." || text.len() - at > 8);
        separators.map(move |(at, _)| [&text[..at], extension].concat())
    })
}
