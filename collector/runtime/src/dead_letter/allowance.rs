//! The limit on the size of a folder, from which its owner may remove files at any time.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};

/// What the smallest file takes on most disks.
const BLOCK_BYTES: u64 = 4096;
/// A full folder is measured again this often, to see whether room has been made.
const MEASURE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Allowance {
    folder: PathBuf,
    max_bytes: u64,
    /// `None` until the first file.
    usage: Mutex<Option<Usage>>,
}

#[derive(Debug, Clone, Copy)]
struct Usage {
    bytes: u64,
    measured: Instant,
}

impl Allowance {
    pub fn new(folder: PathBuf, max_bytes: u64) -> Self {
        Self {
            folder,
            max_bytes,
            usage: Mutex::default(),
        }
    }

    /// Counts files of these `lengths`, or fails if they do not fit. Blocks.
    pub fn take(&self, lengths: &[usize]) -> io::Result<()> {
        let wanted: u64 = lengths.iter().map(|length| on_disk(*length as u64)).sum();
        let fits = |usage: &Usage| usage.bytes + wanted <= self.max_bytes;
        let mut known = self.usage.lock().unwrap_or_else(PoisonError::into_inner);
        let usage = match *known {
            Some(usage) if fits(&usage) || usage.measured.elapsed() < MEASURE_INTERVAL => usage,
            _ => Usage {
                bytes: measure(&self.folder)?,
                measured: Instant::now(),
            },
        };
        let usage = known.insert(usage);
        if !fits(usage) {
            return Err(io::Error::other(format!(
                "they have reached their limit of {} MiB; replay and remove them, or set \
                 `dead_letter.directory`",
                self.max_bytes >> 20
            )));
        }
        usage.bytes += wanted;
        Ok(())
    }
}

fn on_disk(length: u64) -> u64 {
    length.next_multiple_of(BLOCK_BYTES)
}

fn measure(path: &Path) -> io::Result<u64> {
    let measure_present = || {
        let metadata = fs::symlink_metadata(path)?;
        if !metadata.is_dir() {
            return Ok(on_disk(metadata.len()));
        }
        fs::read_dir(path)?
            .map(|entry| measure(&entry?.path()))
            .sum::<io::Result<u64>>()
    };
    match measure_present() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
        measured => measured,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_earlier_runs_left_counts_and_so_does_every_small_file() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("exporter")).unwrap();
        fs::write(folder.path().join("exporter/earlier"), [0; 5000]).unwrap();
        let allowance = Allowance::new(folder.path().to_owned(), 4 * BLOCK_BYTES);
        allowance.take(&[1]).unwrap();
        assert!(
            allowance
                .take(&[1, 1])
                .unwrap_err()
                .to_string()
                .contains("limit")
        );
        allowance.take(&[4096]).unwrap();
        allowance.take(&[1]).unwrap_err();
    }
}
