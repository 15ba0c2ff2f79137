//! A checksum of a whole file, kept in its footer. The library writes none for pages, and a flipped
//! bit in one often gives other values and no error.

use std::hash::Hasher;
use std::ops::Range;

use memchr::memmem;
use parquet::file::metadata::FileMetaData;
use parquet::file::reader::ChunkReader;
use twox_hash::XxHash64;

use super::Error;

pub(super) const KEY: &str = "freshet.xxh64";
/// The value while the file is being written. Its bytes are the only ones that are not summed.
pub(super) const BLANK: &str = "----------------";
/// Other programs copy a footer's notes into the files that they make, under their own name.
pub(super) const CREATOR: &str = "freshet";
/// The footer's length, and the magic number.
const TRAILER_BYTES: u64 = 8;
const CHUNK_BYTES: u64 = 1 << 20;

/// Fills in the checksum of a finished file.
pub(super) fn seal(file: &mut [u8]) {
    if let Some(start) = memmem::rfind(file, BLANK.as_bytes()) {
        let end = start + BLANK.len();
        let mut sum = XxHash64::default();
        sum.write(&file[..start]);
        sum.write(&file[end..]);
        file[start..end].copy_from_slice(digits(&sum).as_bytes());
    }
}

/// Passes any file that is not ours.
pub(super) fn check(file: &impl ChunkReader, metadata: &FileMetaData) -> Result<(), Error> {
    let mut notes = metadata.key_value_metadata().into_iter().flatten();
    let note = notes.find(|note| note.key == KEY);
    let stated = note.and_then(|note| note.value.as_deref());
    let Some(stated) = stated.filter(|_| metadata.created_by() == Some(CREATOR)) else {
        return Ok(());
    };
    let place = place_of(stated, file)?;
    let mut sum = XxHash64::default();
    for part in [0..place.start, place.end..file.len()] {
        for start in part.clone().step_by(CHUNK_BYTES as usize) {
            sum.write(&file.get_bytes(start, CHUNK_BYTES.min(part.end - start) as usize)?);
        }
    }
    match digits(&sum) == stated {
        true => Ok(()),
        false => Err(Error::Checksum),
    }
}

/// The footer of `file` has been read, so its length is sound.
fn place_of(stated: &str, file: &impl ChunkReader) -> Result<Range<u64>, Error> {
    let footer_end = file.len() - TRAILER_BYTES;
    let length = file.get_bytes(footer_end, size_of::<u32>())?;
    let length = u32::from_le_bytes(*length.first_chunk().ok_or(Error::Checksum)?);
    let footer_start = footer_end - u64::from(length);
    let footer = file.get_bytes(footer_start, length as usize)?;
    let offset = memmem::rfind(&footer, stated.as_bytes()).ok_or(Error::Checksum)?;
    let start = footer_start + offset as u64;
    Ok(start..start + stated.len() as u64)
}

fn digits(sum: &XxHash64) -> String {
    format!("{:016x}", sum.finish())
}
