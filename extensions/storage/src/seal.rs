//! The record of what a store must hold.
//!
//! | Bytes | Content |
//! |---|---|
//! | 8 | `FRESHETS` |
//! | 4 | the store's format, big-endian |
//! | 16 | the store's id |
//! | 8 | the number of writes, big-endian |
//! | 32 | the digest of the entries |
//! | 32 | the SHA-256 of all before it |
//!
//! Every format keeps the first two fields and the last, so that a later format can be told from
//! damage.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use sha2::{Digest as _, Sha256};
use uuid::Uuid;

use crate::error::Fault;

const MAGIC: &[u8; 8] = b"FRESHETS";
const FORMAT: u32 = 1;
/// A seal is overwritten in place, which is atomic only within one disk sector.
const MAX_BYTES: u64 = 512;

/// The XOR of the entries' hashes, which a write can update without reading the other entries.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Digest([u8; 32]);

impl Digest {
    /// Adds an entry that is absent, or removes one that is present.
    pub fn toggle(&mut self, key: &[u8], value: &[u8]) {
        let length = (key.len() as u64).to_be_bytes();
        let hash = Sha256::new()
            .chain_update(length)
            .chain_update(key)
            .chain_update(value)
            .finalize();
        self.0
            .iter_mut()
            .zip(hash)
            .for_each(|(ours, theirs)| *ours ^= theirs);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Seal {
    pub store: Uuid,
    /// 0 until the store has been completely made.
    pub sequence: u64,
    pub digest: Digest,
}

impl Seal {
    pub fn of_new_store() -> Self {
        Self {
            store: Uuid::new_v4(),
            sequence: 0,
            digest: Digest::default(),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let fields: [&[u8]; 5] = [
            MAGIC,
            &FORMAT.to_be_bytes(),
            self.store.as_bytes(),
            &self.sequence.to_be_bytes(),
            &self.digest.0,
        ];
        let body = fields.concat();
        [body.as_slice(), &Sha256::digest(&body)].concat()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Fault> {
        let broken = || Fault::damaged("its seal is cut short or altered");
        let (body, checksum) = bytes.split_last_chunk::<32>().ok_or_else(broken)?;
        if Sha256::digest(body)[..] != checksum[..] {
            return Err(broken());
        }
        let (format, rest) = body
            .strip_prefix(MAGIC)
            .and_then(<[u8]>::split_first_chunk)
            .ok_or_else(broken)?;
        let format = u32::from_be_bytes(*format);
        if format > FORMAT {
            return Err(Fault::Newer(format));
        }
        let (store, rest) = rest.split_first_chunk().ok_or_else(broken)?;
        let (sequence, digest) = rest.split_first_chunk().ok_or_else(broken)?;
        let digest = Digest(digest.try_into().map_err(|_| broken())?);
        Ok(Self {
            store: Uuid::from_bytes(*store),
            sequence: u64::from_be_bytes(*sequence),
            digest,
        })
    }

    pub fn read(path: &Path) -> Result<Self, Fault> {
        if !path.try_exists()? {
            return Err(Fault::damaged("its seal is missing"));
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
        Self::decode(&bytes)
    }

    /// Replaces the seal at `path` in one write, and syncs it.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let mut file = File::options()
            .create(true)
            .truncate(false)
            .write(true)
            .open(path)?;
        file.write_all(&self.encode())?;
        file.sync_data()
    }
}
