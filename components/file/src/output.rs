//! An open file that only ever grows by whole, synced requests.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use jiff::Timestamp;

use crate::layout::{Ending, Layout};

/// What becomes of the text that a file already holds. It is never erased.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Contents {
    Keep,
    /// A file in another layout is moved aside.
    KeepIfAlike,
    MoveAside,
}

pub(crate) struct Output {
    file: File,
    /// A pipe or a device, such as `/dev/stdout`, can be neither synced nor cut.
    is_regular: bool,
    /// Where a write began that has not succeeded. No other may follow until it is cut off.
    unfinished: Option<u64>,
}

impl Output {
    /// Standard output as it is. Opened by name, a file that the shell appends to would be emptied.
    pub fn standard() -> io::Result<Self> {
        Ok(Self {
            file: io::stdout().as_fd().try_clone_to_owned()?.into(),
            is_regular: false,
            unfinished: None,
        })
    }

    pub fn open(path: &Path, layout: Layout, contents: Contents) -> io::Result<Self> {
        let mut output = Self::lock(path)?;
        if !output.is_regular {
            return Ok(output);
        }
        let real_path = path.canonicalize()?;
        let length = output.file.metadata()?.len();
        // What `/dev/stdout` leads to is the shell's.
        let may_move = length > 0 && !path.starts_with("/dev") && !path.starts_with("/proc");
        let ending = match contents {
            Contents::MoveAside if may_move => None,
            _ => Some(layout.ending(&output.file, length)?),
        };
        let is_foreign = matches!(ending, Some(Ending::Foreign));
        match ending {
            Some(ending) if !(is_foreign && may_move && contents == Contents::KeepIfAlike) => {
                output.mend(ending, path, length)?;
            }
            _ => {
                move_aside(&real_path)?;
                output = Self::lock(path)?;
            }
        }
        // A new file survives a power cut only once its directory has been synced.
        if let Some(directory) = real_path.parent() {
            File::open(directory)?.sync_all()?;
        }
        Ok(output)
    }

    fn lock(path: &Path) -> io::Result<Self> {
        let is_regular = path.metadata().map_or(true, |metadata| metadata.is_file());
        let file = File::options()
            .read(is_regular)
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)?;
        if is_regular {
            file.try_lock().map_err(|error| match error {
                TryLockError::WouldBlock => io::Error::other("another exporter is writing to it"),
                TryLockError::Error(error) => error,
            })?;
        }
        Ok(Self {
            file,
            is_regular,
            unfinished: None,
        })
    }

    fn mend(&mut self, ending: Ending, path: &Path, length: u64) -> io::Result<()> {
        match ending {
            Ending::Whole => Ok(()),
            Ending::Unterminated => self.append(b"\n"),
            Ending::Torn(start) => {
                tracing::warn!(
                    "{}: removing the {} bytes of an unfinished write",
                    path.display(),
                    length - start
                );
                self.file.set_len(start)
            }
            Ending::Foreign => Err(io::Error::other(
                "it is damaged, or not in the configured format and compression; move it or \
                 choose another path",
            )),
        }
    }

    /// Whether `path` no longer leads to it, as after a rotation.
    pub fn has_left(&self, path: &Path) -> io::Result<bool> {
        if !self.is_regular {
            return Ok(false);
        }
        let inode = self.file.metadata()?.ino();
        Ok(!path
            .metadata()
            .is_ok_and(|metadata| metadata.ino() == inode))
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if !self.is_regular {
            return self.file.write_all(bytes);
        }
        self.cut_unfinished()?;
        self.unfinished = Some(self.file.metadata()?.len());
        if let Err(error) = self
            .file
            .write_all(bytes)
            .and_then(|()| self.file.sync_data())
        {
            // The write's error is the one to report. If this fails too, the next write tries it
            // again.
            let _ = self.cut_unfinished();
            return Err(error);
        }
        self.unfinished = None;
        Ok(())
    }

    /// 0 for a pipe or a device.
    pub fn length(&self) -> io::Result<u64> {
        Ok(if self.is_regular {
            self.file.metadata()?.len()
        } else {
            0
        })
    }

    pub fn cut_unfinished(&mut self) -> io::Result<()> {
        if let Some(start) = self.unfinished {
            self.file.set_len(start)?;
            self.unfinished = None;
        }
        Ok(())
    }
}

/// Gives the file a name with the present time in it, which no other file has.
fn move_aside(path: &Path) -> io::Result<()> {
    let stamp = Timestamp::now()
        .strftime("before-%Y%m%dT%H%M%SZ")
        .to_string();
    let mut aside = path.with_added_extension(&stamp);
    let mut attempts = 1;
    while aside.try_exists()? {
        attempts += 1;
        aside = path.with_added_extension(format!("{stamp}-{attempts}"));
    }
    fs::rename(path, &aside)?;
    tracing::warn!(
        "{} is begun afresh, and what it held is now in {}",
        path.display(),
        aside.display()
    );
    Ok(())
}

/// Closing is not enough: a child that the process is just starting shares the lock until it has
/// begun its own program.
impl Drop for Output {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}
