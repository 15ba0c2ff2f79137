//! The text of an open file, whether or not the file is compressed.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::identity::{Inode, inode};
use crate::unpack::Unpacker;

/// Offsets and lengths are those of the text, so a position in a file holds in its compressed copy
/// too.
pub struct Content {
    file: Arc<File>,
    unpacker: Option<Mutex<Unpacker>>,
}

impl Content {
    /// Opens `path`. If it is another file by now, the one wanted is not found.
    pub fn open(path: &Path, wanted: Inode) -> io::Result<Self> {
        let file = Arc::new(File::open(path)?);
        if inode(&file.metadata()?) != wanted {
            return Err(io::ErrorKind::NotFound.into());
        }
        let codec = freshet_codec::Compression::of(&read_at(&file, 0, 4)?);
        Ok(Self {
            unpacker: codec.map(|codec| Mutex::new(Unpacker::new(file.clone(), codec))),
            file,
        })
    }

    pub fn is_compressed(&self) -> bool {
        self.unpacker.is_some()
    }

    /// Up to `length` bytes: fewer if the text ends first.
    pub fn read_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        match self.unpacker() {
            Some(mut unpacker) => unpacker.read_at(offset, length),
            None => read_at(&self.file, offset, length),
        }
    }

    pub fn length(&self) -> io::Result<u64> {
        match self.unpacker() {
            Some(mut unpacker) => Ok(unpacker.ending()?.length),
            None => Ok(self.file.metadata()?.len()),
        }
    }

    /// Whether it is compressed and cannot be unpacked to its end.
    pub fn is_damaged(&self) -> io::Result<bool> {
        self.unpacker()
            .map_or(Ok(false), |mut unpacker| Ok(unpacker.ending()?.is_damaged))
    }

    fn unpacker(&self) -> Option<MutexGuard<'_, Unpacker>> {
        self.unpacker
            .as_ref()
            .map(|unpacker| unpacker.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn read_at(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    let mut filled = 0;
    while filled < length {
        match file.read_at(&mut bytes[filled..], offset + filled as u64)? {
            0 => break,
            count => filled += count,
        }
    }
    bytes.truncate(filled);
    Ok(bytes)
}
