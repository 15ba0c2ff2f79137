//! Records that were not stored: telemetry as an archive for `filerehydration`, and rows as an error log.

mod allowance;
mod tally;

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use freshet_codec::error_log::Entry;
use freshet_model::{Data, Origin, Payload, Signal, Token};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use tokio::task::spawn_blocking;

use self::allowance::Allowance;
pub(crate) use self::tally::LetterTally;
use crate::{RawRequest, Replay};

const PARTITION_FORMAT: &str = "year=%Y/month=%m/day=%d/hour=%H/minute=%M";
const REASON_FORMAT: u32 = 1;
/// The most that the dead letters of a state directory may take.
const DEFAULT_MAX_BYTES: u64 = 1 << 30;

/// A directory with a folder for each owner, so that one's dead letters can be replayed without another's.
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
pub(crate) fn reason_for_all(data: &Data, reason: &str) -> Reasons {
    let reason = Arc::<str>::from(reason);
    (0..data.records()).map(|record| (record, reason.clone())).collect()
}

impl DeadLetters {
    pub fn in_state_directory(state: &Path) -> Self {
        let directory = state.join("dead-letters");
        let allowance = Allowance::new(directory.clone(), DEFAULT_MAX_BYTES);
        Self { directory, allowance: Some(Arc::new(allowance)) }
    }

    /// Fails now, and not at the first bad record, if the directory cannot be written.
    pub fn check(&self, owner: &str, replays: &[Replay]) -> io::Result<()> {
        let folder = self.folder_of(owner);
        create_private_folder(&folder)?;
        tempfile::NamedTempFile::new_in(&folder)?;
        let folder = folder.canonicalize()?;
        let overlaps = |read: &PathBuf| read.starts_with(&folder) || folder.starts_with(read);
        match replays.iter().find(|replay| replay.source.as_ref().is_some_and(overlaps)) {
            Some(Replay { receiver, .. }) => Err(io::Error::other(format!(
                "{receiver} reads there, and would replay them again; use another directory"
            ))),
            None => Ok(()),
        }
    }

    pub fn folder_of(&self, owner: &str) -> PathBuf {
        self.directory.join(owner.replace('/', "-"))
    }

    /// Writes and syncs the `rejected` records of `payload`, and returns the time of their partition.
    ///
    /// A unit that is sent again writes the same file again, and so adds no second copy.
    pub async fn keep(
        &self,
        owner: &str,
        payload: Payload,
        origin: Option<Origin>,
        rejected: Reasons,
    ) -> Result<Timestamp, String> {
        let (letters, owner) = (self.clone(), owner.to_owned());
        self.in_background(move || letters.write(&owner, payload.data(), origin.as_ref(), &rejected)).await
    }

    fn write(
        &self,
        owner: &str,
        data: &Data,
        origin: Option<&Origin>,
        rejected: &[(usize, Arc<str>)],
    ) -> io::Result<Timestamp> {
        let mut records = Vec::new();
        let mut explanation = None;
        if let Data::Rows(rows) = data {
            let entries = Entry::of(Some(owner), rows, rejected);
            entries.iter().for_each(|entry| entry.write(Timestamp::now(), false, &mut records));
        } else {
            let reasons: BTreeMap<_, _> =
                rejected.iter().map(|(record, reason)| (*record, &**reason)).collect();
            freshet_codec::encode_json(
                &data.clone().select(|number| reasons.contains_key(&number)),
                &mut records,
            );
            records.push(b'\n');
            explanation = Some(json!({
                "format": REASON_FORMAT,
                "exporter": owner,
                "rejected_at": Timestamp::now().to_string(),
                "reasons": Vec::from_iter(reasons.into_values()),
            }));
        }

        let archived = origin.and_then(|origin| Timestamp::from_second(origin.partition_second).ok());
        let time = archived.unwrap_or_else(Timestamp::now);
        let token = origin.map_or_else(Token::fresh, Origin::token).child(&records);
        let (folder, name) = match data.signal() {
            Signal::Rows => ("rows".to_owned(), format!("{}_{token}.log", time.strftime("%Y%m%dT%H%M%S"))),
            signal => (time.strftime(PARTITION_FORMAT).to_string(), format!("{signal}_{token}.json")),
        };
        let explanation = explanation.map(|explanation| format!("{explanation:#}\n"));
        self.store(&self.folder_of(owner).join(folder), &name, &records, explanation.as_deref())?;
        Ok(time)
    }

    /// Writes and syncs a request that cannot be decoded, as it was received. Returns the file's path.
    pub async fn keep_undecoded(
        &self,
        owner: &str,
        request: RawRequest,
        reason: &str,
    ) -> Result<PathBuf, String> {
        let explanation = json!({"format": REASON_FORMAT, "metadata": request.metadata, "reasons": [reason]});
        let (letters, folder) = (self.clone(), self.folder_of(owner).join("undecoded"));
        let name = format!("{}.request", Token::default().child(&request.body));
        let path = folder.join(&name);
        let writing =
            move || letters.store(&folder, &name, &request.body, Some(&format!("{explanation:#}\n")));
        self.in_background(writing).await?;
        Ok(path)
    }

    async fn in_background<T: Send + 'static>(
        &self,
        writing: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let written = spawn_blocking(writing).await.unwrap_or_else(|panic| Err(panic.into()));
        written.map_err(|error| format!("cannot write dead letters in {}: {error}", self.directory.display()))
    }

    fn store(&self, folder: &Path, name: &str, content: &[u8], explanation: Option<&str>) -> io::Result<()> {
        if let Some(allowance) = &self.allowance {
            allowance.take(&[content.len(), explanation.map_or(0, str::len)])?;
        }
        create_private_folder(folder)?;
        if let Some(explanation) = explanation {
            write_whole(folder, &format!("{name}.reason"), explanation.as_bytes())?;
        }
        write_whole(folder, name, content)?;
        // Any of the folders may be new, and the directory itself too.
        let depth = folder.strip_prefix(&self.directory).map_or(0, |inner| inner.components().count());
        let folder = std::path::absolute(folder)?;
        folder.ancestors().take(depth + 2).try_for_each(|folder| File::open(folder)?.sync_all())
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
