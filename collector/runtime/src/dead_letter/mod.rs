//! Keeping records that were not stored.

mod allowance;
mod kept;

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use freshet_codec::dead_letter::Letter;
use freshet_model::{Origin, Payload};
use jiff::Timestamp;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use self::allowance::Allowance;
pub(crate) use self::kept::KeptLetters;
use crate::{RawRequest, Replay, StorageError};

/// The most that the dead letters of a state directory may take.
const DEFAULT_MAX_BYTES: u64 = 1 << 30;

/// A directory with a folder for each owner, so that one's dead letters can be replayed without
/// another's.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DeadLetters {
    pub directory: PathBuf,
    /// A directory that the user has named has no limit.
    #[serde(skip)]
    allowance: Option<Arc<Allowance>>,
}

/// The numbers of some records, each with what is wrong with it.
pub(crate) type Reasons = Vec<(usize, Arc<str>)>;

/// The same `reason` for every record of `data`.
pub(crate) fn reason_for_all(records: usize, reason: &str) -> Reasons {
    let reason = Arc::<str>::from(reason);
    (0..records)
        .map(|record| (record, reason.clone()))
        .collect()
}

impl DeadLetters {
    pub fn in_state_directory(state: &Path) -> Self {
        let directory = state.join("dead-letters");
        let allowance = Allowance::new(directory.clone(), DEFAULT_MAX_BYTES);
        Self {
            directory,
            allowance: Some(Arc::new(allowance)),
        }
    }

    /// Fails now, and not at the first bad record, if the directory cannot be written.
    pub fn check(&self, owner: &str, replays: &[Replay]) -> io::Result<()> {
        let folder = self.folder_of(owner);
        create_private_folder(&folder)?;
        tempfile::NamedTempFile::new_in(&folder)?;
        let folder = folder.canonicalize()?;
        let overlaps = |read: &PathBuf| read.starts_with(&folder) || folder.starts_with(read);
        match replays
            .iter()
            .find(|replay| replay.source.as_ref().is_some_and(overlaps))
        {
            Some(Replay { receiver, .. }) => Err(io::Error::other(format!(
                "{receiver} reads there, and would replay them again; use another directory"
            ))),
            None => Ok(()),
        }
    }

    pub fn folder_of(&self, owner: &str) -> PathBuf {
        self.directory.join(owner.replace('/', "-"))
    }

    /// Writes and syncs the `rejected` records of `payload`, and returns the time of their
    /// partition.
    ///
    /// A unit that is sent again writes the same file again, and so adds no second copy.
    pub async fn keep(
        &self,
        owner: &str,
        payload: Payload,
        origin: Option<Origin>,
        rejected: Reasons,
    ) -> Result<Timestamp, StorageError> {
        let name = owner.to_owned();
        let letter = move || Letter::new(&name, payload.data(), origin.as_ref(), &rejected);
        Ok(self.write(owner, letter).await?.1)
    }

    /// Writes and syncs a request that cannot be decoded, as it was received. Returns the file's
    /// path.
    pub async fn keep_undecoded(
        &self,
        owner: &str,
        request: RawRequest,
        reason: &str,
    ) -> Result<PathBuf, StorageError> {
        let reason = reason.to_owned();
        let letter = move || Letter::undecoded(&request.body, &request.metadata, &reason);
        Ok(self.write(owner, letter).await?.0)
    }

    /// Returns the letter's path and time.
    async fn write(
        &self,
        owner: &str,
        make: impl FnOnce() -> Letter + Send + 'static,
    ) -> Result<(PathBuf, Timestamp), StorageError> {
        let letters = self.clone();
        let folder = self.folder_of(owner);
        let writing = spawn_blocking(move || {
            let letter = make();
            let folder = folder.join(&letter.folder);
            letters.store(
                &folder,
                &letter.name,
                &letter.content,
                letter.explanation.as_deref(),
            )?;
            Ok((folder.join(letter.name), letter.time))
        });
        writing
            .await
            .unwrap_or_else(|panic| Err(panic.into()))
            .map_err(|error: io::Error| {
                StorageError(format!(
                    "cannot write dead letters in {}: {error}",
                    self.directory.display()
                ))
            })
    }

    fn store(
        &self,
        folder: &Path,
        name: &str,
        content: &[u8],
        explanation: Option<&str>,
    ) -> io::Result<()> {
        if let Some(allowance) = &self.allowance {
            allowance.take(&[content.len(), explanation.map_or(0, str::len)])?;
        }
        create_private_folder(folder)?;
        if let Some(explanation) = explanation {
            write_whole(folder, &format!("{name}.reason"), explanation.as_bytes())?;
        }
        write_whole(folder, name, content)?;
        // Any of the folders may be new, and the directory itself too.
        let depth = folder
            .strip_prefix(&self.directory)
            .map_or(0, |inner| inner.components().count());
        let folder = std::path::absolute(folder)?;
        folder
            .ancestors()
            .take(depth + 2)
            .try_for_each(|folder| File::open(folder)?.sync_all())
    }
}

pub(crate) fn create_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).recursive(true).create(folder)
}

/// The temporary name begins with a dot, so a replay passes over what a crash leaves behind.
fn write_whole(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(folder.join(name))?;
    Ok(())
}
