//! What a replay's folder says about itself: its source, its target, and how its runs ended.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const FILE: &str = "replay.json";
const FORMAT: u32 = 1;
/// Beyond this number, the oldest runs are dropped.
const MOST_RUNS: usize = 1000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct History {
    pub(super) format: u32,
    pub source: String,
    /// For people, without secrets.
    pub target: String,
    pub condition: Option<String>,
    /// The other options that choose records, as they would be typed.
    pub filter: Option<String>,
    /// Stands for the source and the target, however they were tuned and whatever was selected.
    pub route: String,
    /// Stands for the condition, the processors and the host's name.
    pub selection: String,
    /// Stands for the options that say how objects are read.
    #[serde(default)]
    pub reading: String,
    /// Stands for the processors.
    #[serde(default)]
    pub processing: String,
    /// The API keys that it has run with, each as a digest, with the tenant that it stands for.
    pub tenants: BTreeMap<String, String>,
    pub runs: Vec<PastRun>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastRun {
    /// In RFC 3339, as are the next two.
    pub started: String,
    pub from: String,
    /// The first instant that is not in the range.
    pub until: String,
    pub signals: Vec<String>,
    pub shard: Option<String>,
    /// It was a preview, which keeps no progress.
    pub limit: Option<u32>,
    pub tenant: String,
    pub outcome: RunOutcome,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunOutcome {
    /// It is running, or was killed.
    Unfinished,
    Incomplete,
    Complete,
}

impl PastRun {
    pub fn range(&self) -> Option<std::ops::Range<jiff::Timestamp>> {
        Some(self.from.parse().ok()?..self.until.parse().ok()?)
    }

    /// Whether the two may have sent the same records to the same tenant.
    pub fn overlaps(&self, other: &Self) -> bool {
        let ranges = self.range().zip(other.range());
        self.tenant == other.tenant
            && self
                .signals
                .iter()
                .any(|signal| other.signals.contains(signal))
            && ranges
                .is_some_and(|(ours, theirs)| ours.start < theirs.end && theirs.start < ours.end)
    }

    pub fn covers(&self, other: &Self) -> bool {
        let ranges = self.range().zip(other.range());
        (&self.tenant, &self.shard) == (&other.tenant, &other.shard)
            && self.limit.is_some() == other.limit.is_some()
            && other
                .signals
                .iter()
                .all(|signal| self.signals.contains(signal))
            && ranges
                .is_some_and(|(ours, theirs)| ours.start <= theirs.start && theirs.end <= ours.end)
    }
}

impl History {
    /// `None` if the folder has none.
    pub fn read(folder: &Path) -> io::Result<Option<Self>> {
        let path = folder.join(FILE);
        let damaged = |why: String| io::Error::other(format!("{}: {why}", path.display()));
        let text = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|error| damaged(error.to_string()))?,
        };
        let history: Self =
            serde_json::from_slice(&text).map_err(|error| damaged(error.to_string()))?;
        if history.format != FORMAT {
            return Err(damaged(format!(
                "it has format {}, and this release reads format {FORMAT}",
                history.format
            )));
        }
        Ok(Some(history))
    }

    /// Enters `run` in the folder's history. Once it has ended, it takes the place of the runs that
    /// it covers.
    pub fn record(&self, folder: &Path, run: &PastRun) -> io::Result<()> {
        self.edit(folder, |runs| {
            runs.retain(|earlier| run.outcome == RunOutcome::Unfinished || !run.covers(earlier));
            runs.push(run.clone());
            runs.drain(..runs.len().saturating_sub(MOST_RUNS));
        })
    }

    /// Takes out a `run` that was entered as unfinished.
    pub fn withdraw(&self, folder: &Path, run: &PastRun) -> io::Result<()> {
        self.edit(folder, |runs| runs.retain(|earlier| earlier != run))
    }

    /// Stores `self` with the runs that the folder has, as `change` leaves them.
    fn edit(&self, folder: &Path, change: impl FnOnce(&mut Vec<PastRun>)) -> io::Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        // Shards share the folder.
        let lock = fs::File::open(folder)?;
        lock.lock()?;
        let mut history = Self {
            format: FORMAT,
            runs: Self::read(folder)?.unwrap_or_default().runs,
            ..self.clone()
        };
        change(&mut history.runs);
        if history.runs.is_empty() {
            // A key that was refused says nothing about tenants.
            history.tenants.clear();
        }
        let draft = folder.join(format!("{FILE}.new"));
        let mut file = fs::File::create(&draft)?;
        file.write_all(&serde_json::to_vec_pretty(&history)?)?;
        file.sync_all()?;
        fs::rename(draft, folder.join(FILE))
    }
}

/// The folders of the replays in `root`, in order.
pub fn replay_folders(root: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(root) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        other => other?,
    };
    let mut folders = Vec::new();
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name();
        let hash = name
            .to_str()
            .and_then(|name| name.rsplit_once('-'))
            .unwrap_or_default()
            .1;
        if hash.len() == 16
            && hash.bytes().all(|digit| digit.is_ascii_hexdigit())
            && entry.path().is_dir()
        {
            folders.push(entry.path());
        }
    }
    folders.sort();
    Ok(folders)
}
