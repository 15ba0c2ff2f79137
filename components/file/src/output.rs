//! An open file that only ever grows by whole, synced requests.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;

use crate::layout::{Ending, Layout};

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

    pub fn open(path: &Path, layout: Layout, keep_contents: bool) -> io::Result<Self> {
        let is_regular = path.metadata().map_or(true, |metadata| metadata.is_file());
        let file = File::options().read(is_regular).append(true).create(true).open(path)?;
        let mut output = Self { file, is_regular, unfinished: None };
        if !is_regular {
            return Ok(output);
        }
        output.file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another exporter is writing to it"),
            TryLockError::Error(error) => error,
        })?;
        if keep_contents {
            output.mend_ending(path, layout)?;
        } else {
            output.file.set_len(0)?;
        }
        // A new file survives a power cut only once its directory has been synced.
        #[cfg(unix)]
        if let Some(directory) = path.canonicalize()?.parent() {
            File::open(directory)?.sync_all()?;
        }
        Ok(output)
    }

    fn mend_ending(&mut self, path: &Path, layout: Layout) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        match layout.ending(&self.file, length)? {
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
                "it is damaged, or not in the configured format and compression; move it or choose another path",
            )),
        }
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if !self.is_regular {
            return self.file.write_all(bytes);
        }
        self.cut_unfinished()?;
        self.unfinished = Some(self.file.metadata()?.len());
        if let Err(error) = self.file.write_all(bytes).and_then(|()| self.file.sync_data()) {
            // The write's error is the one to report. If this fails too, the next write tries it again.
            let _ = self.cut_unfinished();
            return Err(error);
        }
        self.unfinished = None;
        Ok(())
    }

    fn cut_unfinished(&mut self) -> io::Result<()> {
        if let Some(start) = self.unfinished {
            self.file.set_len(start)?;
            self.unfinished = None;
        }
        Ok(())
    }
}

/// Closing is not enough: a child that the process is just starting shares the lock until it has begun its own program.
impl Drop for Output {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}
