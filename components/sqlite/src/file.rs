//! Making the database file, which holds telemetry and so is private to its owner.

use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rustix::fs::{Access, access};

/// Closing a file drops every lock that the process has on it, so no exporter may open one that
/// another is making.
static CREATING: Mutex<()> = Mutex::new(());

/// Creates the file and its folders, unless they exist. SQLite gives its write-ahead log the file's
/// mode.
pub(crate) fn create_private(path: &Path) -> io::Result<()> {
    let _creating = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
    if path.try_exists()? {
        return Ok(());
    }
    if let Some(folder) = path.parent() {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
    }
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
        .map(drop)
}

/// Whether the file's and its folder's permissions allow writing. Asking takes no file descriptor.
pub(crate) fn is_writable(path: &Path) -> bool {
    let Ok(path) = std::path::absolute(path) else {
        return false;
    };
    let may_write = |path: &Path| access(path, Access::READ_OK | Access::WRITE_OK).is_ok();
    path.is_file() && may_write(&path) && path.parent().is_some_and(may_write)
}
