//! Finding error logs, and claiming one for a resend.
//!
//! A log is first renamed to `NAME.resending-JOB`, so that a running collector starts a new one.
//! What is still not stored is appended to `NAME`, and the rest stays in `NAME.resent-JOB`. Tokens
//! derive from the job, so exporters can recognise what an interrupted resend had already stored.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use freshet_model::JobId;

use crate::log_file;

pub(super) const UNDER_WAY: &str = ".resending-";
pub(super) const FINISHED: &str = ".resent-";

/// A log that this process has to itself.
pub(super) struct Claimed {
    pub original: PathBuf,
    pub job: JobId,
    pub resumed: bool,
    _lock: File,
}

impl Claimed {
    pub fn new(path: &Path) -> io::Result<Self> {
        if let Some((original, job)) = interrupted(path) {
            let lock = File::open(path)?;
            lock.try_lock()
                .map_err(|_| io::Error::other("another resend is working on it"))?;
            return Ok(Self {
                original,
                job,
                resumed: true,
                _lock: lock,
            });
        }
        // Waits for a collector that is appending, or for another resend.
        let lock = log_file::lock(path, File::options().read(true))?;
        let claimed = Self {
            original: path.to_owned(),
            job: JobId::new_v4(),
            resumed: false,
            _lock: lock,
        };
        fs::rename(path, claimed.path(UNDER_WAY))?;
        File::open(log_file::folder(path))?.sync_all()?;
        Ok(claimed)
    }

    pub fn path(&self, stage: &str) -> PathBuf {
        let mut path = self.original.clone().into_os_string();
        path.push(format!("{stage}{}", self.job));
        path.into()
    }
}

/// The log that `path` was claimed from, and the job that claimed it.
fn interrupted(path: &Path) -> Option<(PathBuf, JobId)> {
    let (original, job) = path.file_name()?.to_str()?.rsplit_once(UNDER_WAY)?;
    Some((path.with_file_name(original), job.parse().ok()?))
}

/// Adds `path` or the logs below it, with what interrupted resends of them have left.
pub(super) fn find_logs(path: &Path, logs: &mut BTreeSet<PathBuf>) -> io::Result<()> {
    if path.is_dir() {
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let original =
                interrupted(&entry.path()).map_or(entry.path(), |(original, _)| original);
            if entry.file_type()?.is_dir() {
                find_logs(&entry.path(), logs)?;
            } else if original
                .extension()
                .is_some_and(|extension| extension == "log")
            {
                logs.insert(entry.path());
            }
        }
        return Ok(());
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.contains(FINISHED) {
        return Err(io::Error::other(
            "it was resent already; rename it to store its rows a second time",
        ));
    }
    let mut was_a_log = false;
    for sibling in fs::read_dir(log_file::folder(path))? {
        let sibling = path.with_file_name(sibling?.file_name());
        was_a_log |= sibling
            .to_string_lossy()
            .starts_with(&format!("{}{FINISHED}", path.display()));
        if interrupted(&sibling).is_some_and(|(original, _)| original == path) {
            logs.insert(sibling);
            was_a_log = true;
        }
    }
    match fs::metadata(path) {
        Ok(_) => _ = logs.insert(path.to_owned()),
        Err(_) if was_a_log => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::thread;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_resend_that_waited_for_another_locks_the_log_that_it_takes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("errors.log");
        fs::write(&path, "first\n").unwrap();
        let other = File::open(&path).unwrap();
        other.lock().unwrap();
        let claimed = thread::scope(|scope| {
            let waiting = scope.spawn(|| Claimed::new(&path).unwrap());
            // Lets it open the first file. If it is slower, it rightly takes the second too.
            thread::sleep(Duration::from_millis(100));
            fs::write(folder.path().join("next"), "second\n").unwrap();
            fs::rename(folder.path().join("next"), &path).unwrap();
            drop(other);
            waiting.join().unwrap()
        });
        let taken = claimed.path(UNDER_WAY);
        assert_eq!(fs::read_to_string(&taken).unwrap(), "second\n");
        assert!(
            Claimed::new(&taken).is_err(),
            "a third resend could send the same rows"
        );
    }
}
