//! `rotation`: giving a full file a name with the time in it, and deleting old ones.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

const STAMP: &str = "%Y-%m-%dT%H-%M-%S%.3f";
const DEFAULT_MEGABYTES: u64 = 100;

/// With `max_days` and `max_backups` at 0, nothing is deleted.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rotation {
    max_megabytes: u32,
    max_days: u16,
    max_backups: usize,
    localtime: bool,
}

impl Rotation {
    /// Whether a file of `length` must be rotated before it takes `more`. A request is never cut.
    pub fn is_due(&self, length: u64, more: usize) -> bool {
        let megabytes = if self.max_megabytes == 0 {
            DEFAULT_MEGABYTES
        } else {
            self.max_megabytes.into()
        };
        length > 0 && length + more as u64 > megabytes << 20
    }

    pub fn deletes(&self) -> bool {
        self.max_days > 0 || self.max_backups > 0
    }

    fn now(&self) -> DateTime {
        let zone = if self.localtime {
            TimeZone::system()
        } else {
            TimeZone::UTC
        };
        zone.to_datetime(Timestamp::now())
    }

    /// Renames the file at `path`, and deletes the backups that are then too many or too old.
    pub fn rotate(&self, path: &Path) -> io::Result<()> {
        let mut time = self.now();
        while backup_path(path, time).try_exists()? {
            time = time.saturating_add(SignedDuration::from_millis(1));
        }
        fs::rename(path, backup_path(path, time))?;
        if self.deletes()
            && let Err(error) = self.delete_old(path)
        {
            tracing::warn!(
                "cannot delete the old backups of {}: {error}",
                path.display()
            );
        }
        Ok(())
    }

    fn delete_old(&self, path: &Path) -> io::Result<()> {
        let oldest = self
            .now()
            .saturating_sub(SignedDuration::from_hours(24 * i64::from(self.max_days)));
        for (newer, (time, backup)) in backups(path)?.into_iter().rev().enumerate() {
            if (self.max_backups > 0 && newer >= self.max_backups)
                || (self.max_days > 0 && time < oldest)
            {
                fs::remove_file(backup)?;
            }
        }
        Ok(())
    }
}

/// What comes before and after the time in a backup's name.
fn name_parts(path: &Path) -> (String, String) {
    let stem = path.file_stem().unwrap_or_default().display();
    let extension = path
        .extension()
        .map(|extension| format!(".{}", extension.display()));
    (format!("{stem}-"), extension.unwrap_or_default())
}

fn backup_path(path: &Path, time: DateTime) -> PathBuf {
    let (before, after) = name_parts(path);
    path.with_file_name(format!("{before}{}{after}", time.strftime(STAMP)))
}

/// The backups of `path`, oldest first.
pub(crate) fn backups(path: &Path) -> io::Result<Vec<(DateTime, PathBuf)>> {
    let (before, after) = name_parts(path);
    let time_in = |name: &str| {
        DateTime::strptime(STAMP, name.strip_prefix(&before)?.strip_suffix(&after)?).ok()
    };
    let mut found = Vec::new();
    for entry in fs::read_dir(std::path::absolute(path)?.with_file_name(""))? {
        let entry = entry?;
        found.extend(
            entry
                .file_name()
                .to_str()
                .and_then(time_in)
                .map(|time| (time, entry.path())),
        );
    }
    found.sort();
    Ok(found)
}
