//! Appending to a file that others append to as well, and may rename at any time.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

/// Finds out whether `path` could be appended to, and makes no file there.
pub(crate) fn check(path: &Path) -> io::Result<()> {
    match options().open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            tempfile::tempfile_in(folder(path)).map(drop)
        }
        opened => opened.map(drop),
    }
}

/// Adds what `write` writes, on a new line, and syncs it. After an error none of it is there.
pub(crate) fn append(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let file = lock(path, options().create(true))?;
    let length = file.metadata()?.len();
    let append = || {
        let mut last = [b'\n'];
        if length > 0 {
            file.read_exact_at(&mut last, length - 1)?;
        }
        let mut out = BufWriter::new(&file);
        // A crash can leave half an entry, which must not spoil the next.
        if last != [b'\n'] {
            out.write_all(b"\n")?;
        }
        write(&mut out)?;
        out.flush()?;
        file.sync_all()?;
        if length == 0 {
            File::open(folder(path))?.sync_all()
        } else {
            Ok(())
        }
    };
    // If this fails too, the retry leaves a torn or repeated entry, and nothing is lost.
    append().inspect_err(|_| drop(file.set_len(length)))
}

/// The file that is at `path` once its lock is ours. Whoever held the lock before may have renamed
/// it.
pub(crate) fn lock(path: &Path, options: &OpenOptions) -> io::Result<File> {
    loop {
        let file = options.open(path)?;
        file.lock()?;
        let ours = file.metadata()?;
        match fs::metadata(path) {
            Ok(there) if (there.dev(), there.ino()) == (ours.dev(), ours.ino()) => return Ok(file),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
}

fn options() -> OpenOptions {
    let mut options = File::options();
    options.read(true).append(true).mode(0o600);
    options
}

pub(crate) fn folder(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn checking_makes_no_file_and_finds_a_missing_folder() {
        let folder = tempfile::tempdir().unwrap();
        check(&folder.path().join("log")).unwrap();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
        assert!(check(&folder.path().join("missing/log")).is_err());
        assert!(check(folder.path()).is_err());
    }

    #[test]
    fn a_failed_write_leaves_nothing_and_a_torn_line_is_ended() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        fs::write(&path, "torn").unwrap();
        append(&path, |out| {
            out.write_all(&[b'x'; 100_000])
                .and(Err(ErrorKind::StorageFull.into()))
        })
        .unwrap_err();
        append(&path, |out| out.write_all(b"whole\n")).unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), "torn\nwhole\n");
    }

    #[test]
    fn no_line_is_missed_by_a_reader_that_locks_and_renames() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let taken = folder.path().join("taken");
        let take = || {
            let _locked = lock(&path, options().create(true)).unwrap();
            fs::rename(&path, &taken).unwrap();
            fs::read_to_string(&taken).unwrap()
        };
        let mut read = String::new();
        thread::scope(|scope| {
            let write =
                || (0..20).for_each(|_| append(&path, |out| out.write_all(b"line\n")).unwrap());
            let writers = [scope.spawn(write), scope.spawn(write)];
            while !writers.iter().all(|writer| writer.is_finished()) {
                read += &take();
            }
        });
        assert_eq!(read + &take(), "line\n".repeat(40));
    }
}
