//! The storage directory: making it, holding it, and noticing what else is in it.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::config::Config;
use crate::error::Fault;

/// The folder that holds the seal and the database.
pub(crate) const STORE: &str = "freshet.store";
pub(crate) const LOCK: &str = "freshet.lock";

/// Takes the directory for this process, until the returned file is closed or the process dies.
pub(crate) fn claim(config: &Config) -> Result<File, Fault> {
    let directory = &config.directory;
    if !directory.try_exists()? {
        if !config.create_directory {
            return Err(Fault::NoDirectory);
        }
        create(directory, config.directory_permissions)?;
    }
    let file = File::options()
        .create(true)
        .truncate(false)
        .write(true)
        .open(directory.join(LOCK))?;
    lock(&file, config.timeout.0)?;
    warn_of_go_checkpoints(directory)?;
    Ok(file)
}

/// Whether a collector has the storage at `directory` open.
pub fn is_in_use(directory: &Path) -> bool {
    let lock = File::open(directory.join(LOCK));
    lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Makes a directory and any missing parents, so that they survive a power cut.
pub(crate) fn create(directory: &Path, mode: u32) -> io::Result<()> {
    let directory = std::path::absolute(directory)?;
    let missing = directory
        .ancestors()
        .take_while(|ancestor| !ancestor.exists())
        .count();
    DirBuilder::new()
        .mode(mode)
        .recursive(true)
        .create(&directory)?;
    directory
        .ancestors()
        .skip(1)
        .take(missing)
        .try_for_each(sync)
}

/// Syncs a file, or a directory's list of names.
pub(crate) fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

pub(crate) fn lock(file: &File, patience: Duration) -> Result<(), Fault> {
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Err(TryLockError::WouldBlock) if started.elapsed() >= patience => {
                return Err(Fault::InUse);
            }
            Err(TryLockError::WouldBlock) => sleep(Duration::from_millis(10)),
        }
    }
}

fn warn_of_go_checkpoints(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_file() && is_bbolt(&path) {
            tracing::warn!(
                "{} belongs to a Go collector and is left alone; its progress is not carried over, \
                 so a replay of the same range sends that data again",
                path.display()
            );
        }
    }
    Ok(())
}

/// A bbolt file has its magic number after a page header of 16 bytes.
fn is_bbolt(path: &Path) -> bool {
    const MAGIC: u32 = 0xED0C_DAED;
    let mut start = [0; 20];
    File::open(path)
        .and_then(|mut file| file.read_exact(&mut start))
        .is_ok()
        && start[16..] == MAGIC.to_ne_bytes()
}
