//! Where a collector keeps what live data needs, when its config names no other place.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::dead_letter::create_private_folder;
use crate::factory::StateStorageFactory;
use crate::{Extension, StartError};

const ADVICE: &str = "set service.state_directory to a directory of this collector's own";

/// Where the state directory may be.
#[derive(Clone, Default)]
pub(crate) enum StateLocation {
    /// A library writes nothing unless it is asked to.
    #[default]
    Nowhere,
    /// The config says so.
    Exactly(PathBuf),
    /// The first of these that can be written.
    FirstOf(Vec<PathBuf>),
    /// It has been made.
    Settled(PathBuf),
}

impl StateLocation {
    /// Chooses the directory, makes it and names it in the log, once. `needed_by` cannot do without
    /// one.
    pub fn settle(&mut self, needed_by: Option<&str>) -> Result<(), StartError> {
        let path = match &*self {
            Self::Nowhere | Self::Settled(_) => return Ok(()),
            Self::Exactly(path) => {
                prepare(path).map_err(|error| {
                    format!("service.state_directory: {}", refusal(path, &error))
                })?;
                Some(path.clone())
            }
            Self::FirstOf(paths) => first_writable(paths, needed_by)?.cloned(),
        };
        if let Some(path) = &path {
            tracing::info!("keeping state in {}", path.display());
        }
        *self = path.map_or(Self::Nowhere, Self::Settled);
        Ok(())
    }
}

pub(crate) struct StateDirectory {
    pub path: PathBuf,
    pub extension: Box<dyn Extension>,
}

impl StateDirectory {
    /// Its storage is not started yet.
    pub fn at(whereabouts: &StateLocation, storage: Option<StateStorageFactory>) -> Option<Self> {
        let StateLocation::Settled(path) = whereabouts else {
            return None;
        };
        Some(Self {
            path: path.clone(),
            extension: storage?(path),
        })
    }

    pub async fn start(&self) -> Result<(), StartError> {
        self.extension
            .start()
            .await
            .map_err(|cause| format!("{cause}. To use another, {ADVICE}").into())
    }
}

fn first_writable<'a>(
    paths: &'a [PathBuf],
    needed_by: Option<&str>,
) -> Result<Option<&'a PathBuf>, StartError> {
    let mut why = "there is no home directory".to_owned();
    for path in paths {
        match prepare(path) {
            Ok(()) => return Ok(Some(path)),
            Err(error) => why = refusal(path, &error),
        }
    }
    if let Some(component) = needed_by {
        return Err(format!(
            "{component} would lose data at a restart without a state directory, and {why}; \
             {ADVICE}"
        )
        .into());
    }
    tracing::warn!("there is no state directory, so senders wait for delivery: {why}; {ADVICE}");
    Ok(None)
}

fn prepare(path: &Path) -> io::Result<()> {
    create_private_folder(path)?;
    match tempfile::tempfile_in(path) {
        // A journal that has filled its disk must be able to drain.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded
            ) =>
        {
            Ok(())
        }
        tried => tried.map(drop),
    }
}

fn refusal(path: &Path, error: &io::Error) -> String {
    format!("{} cannot be written: {error}", path.display())
}
