//! How a file is recognised: by its inode, its first bytes, and the bytes just before where reading stopped.
//!
//! The inode alone is reused and survives truncation. The first bytes alone are shared by files with a banner.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

/// How many bytes before an offset vouch for it.
const TAIL_BYTES: usize = 1024;

/// The device and the inode number.
pub type Inode = (u64, u64);

pub fn inode(metadata: &Metadata) -> Inode {
    (metadata.dev(), metadata.ino())
}

/// Stands for some bytes, so that no log text is stored.
#[derive(Serialize, Deserialize, Clone, Copy, PartialEq)]
pub struct Digest {
    pub length: usize,
    hash: u64,
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), hash: XxHash64::oneshot(0, bytes) }
    }

    pub fn of_tail(bytes: &[u8]) -> Self {
        Self::of(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..])
    }

    pub fn starts(self, bytes: &[u8]) -> bool {
        bytes.get(..self.length).is_some_and(|start| Self::of(start) == self)
    }
}

/// A place in a file, with the evidence that a file is the one that it was in.
#[derive(Serialize, Deserialize, Clone, Copy, PartialEq)]
pub struct Position {
    pub offset: u64,
    pub head: Digest,
    pub tail: Digest,
    /// How many records were read before it.
    pub records: u64,
    /// It is inside a record that was too long.
    pub cut: bool,
}

impl Position {
    pub fn start() -> Self {
        Self { offset: 0, head: Digest::of(&[]), tail: Digest::of(&[]), records: 0, cut: false }
    }

    pub fn end_of(file: &File, fingerprint_size: usize) -> io::Result<Self> {
        let from = file.metadata()?.len().saturating_sub(TAIL_BYTES as u64);
        let tail = read_at(file, from, TAIL_BYTES)?;
        let head = Digest::of(&read_at(file, 0, fingerprint_size)?);
        Ok(Self { offset: from + tail.len() as u64, head, tail: Digest::of(&tail), ..Self::start() })
    }

    pub fn tail_offset(&self) -> u64 {
        self.offset.saturating_sub(self.tail.length as u64)
    }

    pub fn is_in(&self, file: &File) -> io::Result<bool> {
        Ok(self.head.starts(&read_at(file, 0, self.head.length)?)
            && self.tail.starts(&read_at(file, self.tail_offset(), self.tail.length)?))
    }
}

/// Up to `length` bytes: fewer if the file ends first.
pub fn read_at(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let (mut bytes, mut filled) = (vec![0; length], 0);
    while filled < length {
        match file.read_at(&mut bytes[filled..], offset + filled as u64)? {
            0 => break,
            count => filled += count,
        }
    }
    bytes.truncate(filled);
    Ok(bytes)
}
