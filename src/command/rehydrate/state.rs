//! Where a replay keeps its progress: a folder for each source, target and selection, with a store
//! for each shard.

use std::fs;
use std::path::{Path, PathBuf};

use freshet_archive::Shard;
use freshet_config::{Config, InvalidValue};

use super::history::{History, PastRun, RunOutcome, replay_folders};
use super::identity;
use crate::Failure;

/// Ends the name of an empty file that says into how many shards the replay is divided.
const SHARDS_MARK: &str = "-shards";
/// Stands for the lack of an API key.
const NO_KEY: &str = "none";

/// What the user says of an API key that is not the one of earlier runs.
#[derive(Clone, Copy)]
pub enum NewKey {
    Unexplained,
    Renewed,
    OtherTenant,
}

pub struct State {
    replay: PathBuf,
    shard: Shard,
    history: History,
    run: PastRun,
    /// The histories of the other replays from the same source to the same target.
    related: Vec<History>,
}

/// The folder that holds every replay's.
pub fn root(chosen: Option<&Path>) -> Result<PathBuf, InvalidValue> {
    let root = chosen
        .map(Path::to_owned)
        .or_else(crate::state_home::user_folder);
    let root = root.ok_or("there is no home directory to keep progress in; give --state DIR")?;
    Ok(std::path::absolute(root).map_err(|error| format!("--state: {error}"))?)
}

impl State {
    /// `config` is whole but for its storage. `about` and `run` are what is entered in the history.
    pub fn locate(
        root: &Path,
        config: &Config,
        about: History,
        mut run: PastRun,
        new_key: NewKey,
    ) -> Result<Self, Failure> {
        let shard = config
            .receivers
            .values()
            .find_map(|settings| identity::text(settings, "shard")?.parse().ok());
        let route = identity::route(config);
        let selection = identity::selection(config);
        let mut replay = root.join(identity::folder_name(config));
        let mut own = History::read(&replay)?;
        let mut related = Vec::new();
        for folder in replay_folders(root).unwrap_or_default() {
            // Another replay's damage is no reason to stop this one.
            let history = History::read(&folder).ok().flatten();
            let Some(history) =
                history.filter(|history| history.route == route && folder != replay)
            else {
                continue;
            };
            if history.selection == selection && !replay.exists() {
                // It is the same replay, with its target tuned in another way.
                replay = folder;
                own = Some(history);
            } else {
                related.push(history);
            }
        }
        let mut history = History {
            route,
            selection,
            reading: identity::reading(config),
            processing: identity::processing(config),
            ..about
        };
        for known in related.iter().chain(&own) {
            history.tenants.extend(known.tenants.clone());
        }
        history.runs = own.map(|own| own.runs).unwrap_or_default();
        run.tenant = tenant(&mut history, config, new_key)?;
        run.shard = shard.map(|shard: Shard| shard.to_string());
        Ok(Self {
            replay,
            shard: shard.unwrap_or(Shard::WHOLE),
            history,
            run,
            related,
        })
    }

    /// The directory of this shard's `file_storage`.
    pub fn directory(&self) -> PathBuf {
        self.tenant_folder()
            .join(format!("shard-{}", self.shard.index))
    }

    fn tenant_folder(&self) -> PathBuf {
        match self.run.tenant.as_str() {
            "" => self.replay.clone(),
            tenant => self.replay.join(format!("tenant-{tenant}")),
        }
    }

    /// Why this run may send records that an earlier one has sent, and that its progress does not
    /// know of.
    pub fn repetition(&self) -> Option<String> {
        // The user has allowed that run, and this one adds only what is new to its progress.
        let has_done_it =
            |run: &PastRun| run.outcome == RunOutcome::Complete && run.covers(&self.run);
        if self.run.limit.is_none() && self.history.runs.iter().any(has_done_it) {
            return None;
        }
        let keeps_progress = |run: &PastRun| run.limit.is_none();
        let own = self
            .history
            .runs
            .iter()
            .filter(|run| !keeps_progress(run) || !keeps_progress(&self.run));
        let own = own.map(|run| (&self.history, run));
        let others = self
            .related
            .iter()
            .flat_map(|history| history.runs.iter().map(move |run| (history, run)));
        let (history, run) = own.chain(others).find(|(_, run)| run.overlaps(&self.run))?;
        let selection = match (&history.condition, run.limit) {
            (_, Some(limit)) => format!("with --limit {limit}"),
            (Some(condition), None) => format!("with --where '{condition}'"),
            (None, None) => format!(
                "with {}",
                history.filter.as_deref().unwrap_or("other options")
            ),
        };
        Some(format!(
            "a run {selection} has sent records from {} until {} to this target, and this one would \
             send them again. Choose another range, or give --allow-duplicates",
            run.from, run.until
        ))
    }

    /// Read in another way, the same lines give other rows, which no comparing can tell from new
    /// ones.
    pub fn check_reading(&self) -> Result<(), InvalidValue> {
        let mut runs = self.earlier_runs(|other| other.reading != self.history.reading);
        match runs.next() {
            Some(_) => Err("an earlier run has read this source into this target with another --format, \
                --zone, --time-field, --time-format or --body-field, so its records may be stored a second \
                time. Choose another target, or delete that run's rows and give --restart".into()),
            None => Ok(()),
        }
    }

    /// The same goes for rows that other processors have changed a lot. A run that did not complete
    /// may have stopped to ask for these very processors.
    pub fn check_processing(&self) -> Result<(), InvalidValue> {
        let mut runs = self.earlier_runs(|other| other.processing != self.history.processing);
        match runs.any(|run| run.outcome != RunOutcome::Incomplete) {
            true => Err("an earlier run has stored this range through other processors, so its records \
                may be stored a second time. Choose another target, or delete that run's rows and give \
                --restart, or name the columns that decide with --match".into()),
            false => Ok(()),
        }
    }

    /// The runs that overlap this one, of the related replays that `differ`. There are none if the
    /// user has allowed such a run as this before.
    fn earlier_runs(&self, differ: impl Fn(&History) -> bool) -> impl Iterator<Item = &PastRun> {
        let is_allowed = self
            .history
            .runs
            .iter()
            .any(|run| run.limit.is_none() && run.covers(&self.run));
        let others = self
            .related
            .iter()
            .filter(move |other| !is_allowed && differ(other));
        others
            .flat_map(|other| &other.runs)
            .filter(|run| run.overlaps(&self.run))
    }

    /// A checkpoint refuses another number of shards itself, but a shard that is new has none to
    /// ask.
    pub fn check_shards(&self) -> Result<(), InvalidValue> {
        match self.other_divisions().first() {
            Some((count, _)) => {
                Err(format!("{}: {}", self.replay.display(), self.shard.refusal(*count)).into())
            }
            None => Ok(()),
        }
    }

    pub fn note_shards(&self) {
        let mark = self
            .tenant_folder()
            .join(format!("{}{SHARDS_MARK}", self.shard.count));
        // With --restart, several shards remove the same mark at once.
        self.other_divisions()
            .into_iter()
            .for_each(|(_, mark)| drop(fs::remove_file(mark)));
        if let Err(error) = fs::write(&mark, "") {
            tracing::warn!("cannot write {}: {error}", mark.display());
        }
    }

    /// Enters this run in the history.
    pub fn note_run(&self, outcome: RunOutcome) {
        let run = PastRun {
            outcome,
            ..self.run.clone()
        };
        if let Err(error) = self.history.record(&self.replay, &run) {
            tracing::warn!("cannot note this run in {}: {error}", self.replay.display());
        }
    }

    /// Takes this run out of the history again, since it has sent nothing.
    pub fn withdraw_run(&self) {
        if let Err(error) = self.history.withdraw(&self.replay, &self.run) {
            tracing::warn!("cannot note this run in {}: {error}", self.replay.display());
        }
    }

    fn other_divisions(&self) -> Vec<(u32, PathBuf)> {
        let entries = fs::read_dir(self.tenant_folder())
            .into_iter()
            .flatten()
            .flatten();
        let marks = entries.filter_map(|entry| {
            let count = entry
                .file_name()
                .to_str()?
                .strip_suffix(SHARDS_MARK)?
                .parse()
                .ok()?;
            Some((count, entry.path()))
        });
        marks
            .filter(|(count, _)| *count != self.shard.count)
            .collect()
    }
}

/// The tenant that the API key of `config` stands for, which is noted in `history`. The first has
/// the empty name.
fn tenant(history: &mut History, config: &Config, new_key: NewKey) -> Result<String, InvalidValue> {
    let key = identity::api_key(config).unwrap_or_else(|| NO_KEY.to_owned());
    let latest = history
        .runs
        .last()
        .map(|run| run.tenant.clone())
        .unwrap_or_default();
    let tenant = match (history.tenants.get(&key), new_key) {
        (Some(known), _) => known.clone(),
        (None, _) if history.tenants.is_empty() => String::new(),
        (None, NewKey::Renewed) => latest,
        (None, NewKey::OtherTenant) => key.clone(),
        (None, NewKey::Unexplained) => {
            return Err(
                "the API key is not the one that earlier runs to this target had. If it \
                        was only renewed, give --same-tenant, and the replay goes on. If it is \
                        another tenant's, give --new-tenant, and everything is sent there"
                    .into(),
            );
        }
    };
    history.tenants.insert(key, tenant.clone());
    Ok(tenant)
}
