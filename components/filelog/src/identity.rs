//! How a file is recognised: by its inode, its first bytes, and the bytes just before where reading
//! stopped.
//!
//! The inode alone is reused and survives truncation. The first bytes alone are shared by files
//! with a banner.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use crate::content::Content;

/// How many bytes before an offset vouch for it.
pub const TAIL_BYTES: usize = 1024;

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
        Self {
            length: bytes.len(),
            hash: XxHash64::oneshot(0, bytes),
        }
    }

    pub fn of_tail(bytes: &[u8]) -> Self {
        Self::of(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..])
    }

    pub fn starts(self, bytes: &[u8]) -> bool {
        bytes
            .get(..self.length)
            .is_some_and(|start| Self::of(start) == self)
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
    /// How many records after it have been read too, while a container's partial line waits there.
    #[serde(default)]
    pub ahead: usize,
    /// Stands for the operators that made those records. Others would make other records of the
    /// same lines, so they pass over none.
    #[serde(default)]
    pub ahead_by: u64,
}

impl Position {
    pub fn start() -> Self {
        Self {
            offset: 0,
            head: Digest::of(&[]),
            tail: Digest::of(&[]),
            records: 0,
            cut: false,
            ahead: 0,
            ahead_by: 0,
        }
    }

    /// The place at `offset`, which must not be past the end.
    pub fn at(content: &Content, offset: u64, fingerprint_size: usize) -> io::Result<Self> {
        let from = offset.saturating_sub(TAIL_BYTES as u64);
        let tail = content.read_at(from, (offset - from) as usize)?;
        let head = Digest::of(&content.read_at(0, fingerprint_size)?);
        Ok(Self {
            offset: from + tail.len() as u64,
            head,
            tail: Digest::of(&tail),
            ..Self::start()
        })
    }

    pub fn end_of(content: &Content, fingerprint_size: usize) -> io::Result<Self> {
        Self::at(content, content.length()?, fingerprint_size)
    }

    pub fn tail_offset(&self) -> u64 {
        self.offset.saturating_sub(self.tail.length as u64)
    }

    pub fn has_head_of(&self, content: &Content) -> io::Result<bool> {
        Ok(self.head.starts(&content.read_at(0, self.head.length)?))
    }

    pub fn is_in(&self, content: &Content) -> io::Result<bool> {
        Ok(self.has_head_of(content)?
            && self
                .tail
                .starts(&content.read_at(self.tail_offset(), self.tail.length)?))
    }
}
