//! The files of an index.
//!
//! A file is `v1/SCOPE/FIRST-LAST-DIGEST.freshet-index`. The scope stands for a store and the way
//! its objects are read. The two times, in seconds since 1970, enclose the records and the
//! partitions of the file's objects. The file holds their summaries in postcard's encoding, and is
//! known to be whole by its digest. It is never changed, so any number of writers can share an index.

use std::ops::{Range, RangeInclusive};

use freshet_model::Token;
use jiff::Timestamp;

use super::Summary;
use crate::layout::{INDEX_EXTENSION, split_key};
use crate::store::{Folder, Object, StoreError, read_from};

const VERSION: &str = "v1";
/// A file is closed at this size. A search then fetches little that it does not need.
const FILE_BYTES: usize = 1 << 20;
/// No file that we write is larger.
const MOST_FILE_BYTES: u64 = 64 << 20;

/// The files about the store at `address`, whose objects are read as `formats` says.
pub(crate) fn folder_for(index: &Folder, address: &str, formats: &str) -> Folder {
    let scope = Token::default().child(address).child(formats);
    index.inside(VERSION).inside(&scope.to_string()[..16])
}

/// Those files in `folder` that may know an object with records or a partition in `range`.
pub(super) async fn list(
    folder: &Folder,
    range: &Range<Timestamp>,
) -> Result<Vec<Object>, StoreError> {
    let overlaps = |file: &Object| {
        parse_name(&file.key).is_some_and(|(seconds, _)| {
            *seconds.start() <= range.end.as_second() && range.start.as_second() <= *seconds.end()
        })
    };
    folder.list(overlaps, usize::MAX).await
}

fn parse_name(key: &str) -> Option<(RangeInclusive<i64>, &str)> {
    let mut parts = split_key(key)
        .1
        .strip_suffix(INDEX_EXTENSION)?
        .splitn(3, '-');
    let seconds = parts.next()?.parse().ok()?..=parts.next()?.parse().ok()?;
    Some((seconds, parts.next()?))
}

fn digest(bytes: &[u8]) -> String {
    Token::default().child(bytes).to_string()
}

/// `None` if the file is damaged.
pub(super) async fn read(
    folder: &Folder,
    file: &Object,
) -> Result<Option<Vec<Summary>>, StoreError> {
    if file.size > MOST_FILE_BYTES {
        return Ok(None);
    }
    let bytes = read_from(&*folder.store, file, 0).await?;
    let is_whole = parse_name(&file.key).is_some_and(|(_, named)| named == digest(&bytes));
    Ok(is_whole.then(|| decode(&bytes)).flatten())
}

fn decode(mut bytes: &[u8]) -> Option<Vec<Summary>> {
    let mut summaries = Vec::new();
    while !bytes.is_empty() {
        let (summary, rest) = postcard::take_from_bytes(bytes).ok()?;
        summaries.push(summary);
        bytes = rest;
    }
    Some(summaries)
}

/// A file that is being filled.
#[derive(Default)]
pub(crate) struct Draft {
    bytes: Vec<u8>,
    seconds: Option<[i64; 2]>,
}

impl Draft {
    /// `partition` is where a listing finds its object.
    pub fn add(&mut self, summary: &Summary, partition: Range<Timestamp>) {
        let of_records = summary
            .times
            .into_iter()
            .flatten()
            .map(|nanos| (nanos / 1_000_000_000).cast_signed());
        let of_partition = [partition.start, partition.end].map(|time| time.as_second().max(0));
        for second in of_records.chain(of_partition) {
            let [first, last] = self.seconds.unwrap_or([second; 2]);
            self.seconds = Some([first.min(second), last.max(second)]);
        }
        // Writing to a vector cannot fail.
        self.bytes
            .extend(postcard::to_allocvec(summary).unwrap_or_default());
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= FILE_BYTES
    }

    /// Stores it unless it is empty, and returns its size.
    pub async fn store(self, folder: &Folder) -> Result<u64, StoreError> {
        let Some([first, last]) = self.seconds else {
            return Ok(0);
        };
        let size = self.bytes.len() as u64;
        let name = format!("{first}-{last}-{}{INDEX_EXTENSION}", digest(&self.bytes));
        folder.put(&name, self.bytes.into()).await?;
        Ok(size)
    }
}
