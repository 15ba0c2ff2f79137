//! The names of a table's files: `year=…/month=…/day=…/hour=…/FIRST-LAST-ID.parquet`.
//!
//! The two times are those of the file's records, in seconds since 1970.

use std::ops::RangeInclusive;

use freshet_formats::parquet::TableFile;
use freshet_model::Token;
use jiff::Timestamp;
use twox_hash::XxHash64;

use super::is_parquet;
use crate::layout::{is_clutter, split_key};
use crate::store::{Folder, Object, StoreError};

const NANOS_PER_SECOND: i128 = 1_000_000_000;
const SECONDS_PER_HOUR: i64 = 3600;
/// For more hours than this, a whole table is listed.
const MOST_HOURS_LISTED: usize = 48;

pub(super) fn second_of(nanos: impl Into<i128>) -> i64 {
    (nanos.into().clamp(0, u64::MAX.into()) / NANOS_PER_SECOND) as i64
}

fn hour_folder(second: i64) -> String {
    let time = Timestamp::from_second(second).unwrap_or_default();
    time.strftime("year=%Y/month=%m/day=%d/hour=%H").to_string()
}

/// The same rows under the same `token` get the same key, so a file that is sent again replaces
/// itself. No other file does.
pub(super) fn key_of(file: &TableFile, token: Token) -> String {
    let first = second_of(*file.times.start());
    let last = second_of(*file.times.end());
    let id = token.child(XxHash64::oneshot(0, &file.bytes).to_be_bytes());
    format!("{}/{first}-{last}-{id}.parquet", hour_folder(first))
}

/// `None` for a file that another tool has named, which may hold any time.
fn seconds_of(key: &str) -> Option<RangeInclusive<i64>> {
    let mut parts = split_key(key).1.strip_suffix(".parquet")?.splitn(3, '-');
    let seconds = parts.next()?.parse().ok()?..=parts.next()?.parse().ok()?;
    let is_ours = parts.next()?.len() == 32 && key.contains(&hour_folder(*seconds.start()));
    is_ours.then_some(seconds)
}

pub(super) fn is_table_file(object: &Object) -> bool {
    is_parquet(&object.key) && !is_clutter(&object.key)
}

/// The files of `table` that may have rows in any of `spans`, which are in seconds.
pub(super) async fn overlapping(
    table: &Folder,
    spans: &[RangeInclusive<i64>],
) -> Result<Vec<Object>, StoreError> {
    let is_wanted = |file: &Object| {
        let overlaps = |seconds: RangeInclusive<i64>| {
            spans
                .iter()
                .any(|span| span.start() <= seconds.end() && seconds.start() <= span.end())
        };
        is_table_file(file) && seconds_of(&file.key).is_none_or(overlaps)
    };
    let hours_of = |span: &RangeInclusive<i64>| {
        (span.start() / SECONDS_PER_HOUR..=span.end() / SECONDS_PER_HOUR)
            .take(MOST_HOURS_LISTED + 1)
    };
    let mut hours = Vec::from_iter(spans.iter().flat_map(hours_of));
    hours.sort_unstable();
    hours.dedup();
    if hours.len() > MOST_HOURS_LISTED {
        return table.list(is_wanted, usize::MAX).await;
    }
    let mut files = Vec::new();
    for hour in hours {
        let folder = table.inside(&hour_folder(hour * SECONDS_PER_HOUR));
        files.extend(folder.list(is_wanted, usize::MAX).await?);
    }
    Ok(files)
}

/// Whether `file` is in the folder of an hour.
pub(super) fn is_partitioned(file: &Object) -> bool {
    let folder = split_key(&file.key).0;
    let names = folder
        .rsplit('/')
        .skip(1)
        .map(|name| name.split('=').next().unwrap_or_default());
    names.take(4).eq(["hour", "day", "month", "year"])
}
