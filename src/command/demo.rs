//! `freshet demo`: a small archive to try a replay on.

mod shop;
mod uploads;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::{Failure, print};

/// The contents of each object, under its path.
type Files = BTreeMap<PathBuf, Vec<u8>>;

pub fn run(directory: &Path) -> Result<(), Failure> {
    let uploads = shop::simulate();
    let records = uploads.records();
    let mut files: Files = uploads
        .into_objects()?
        .into_iter()
        .map(|(key, bytes)| (directory.join(key), bytes))
        .collect();
    let objects = files.len();

    // A replay knows a file by its modification time, so one that is written again would be stored
    // twice.
    for path in intact_files(directory, &files)? {
        files.remove(&path);
    }
    for (path, bytes) in &files {
        write(path, bytes).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }

    let source = as_argument(directory)?;
    print(format_args!(
        "{source} {} {objects} objects with {records} records:\n{}\n\n\
         Next, find the incident, see what a replay would read, and run it:\n\n  \
         freshet search {source} --severity error --count-by service\n  \
         freshet plan {source} --from {day} --to {day}\n  \
         freshet rehydrate {source} --from {day} --to {day} --into sqlite:demo.db\n",
        if files.is_empty() {
            "already holds"
        } else {
            "now holds"
        },
        shop::STORY,
        day = shop::DAY,
    ));
    Ok(())
}

/// Those of `files` that are below `folder` already. Anything else there is an error, except a file
/// that an interrupted run cut short.
fn intact_files(folder: &Path, files: &Files) -> Result<Vec<PathBuf>, Failure> {
    let unreadable = |path: &Path, error| format!("cannot read {}: {error}", path.display());
    let entries = match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries.map_err(|error| unreadable(folder, error))?,
    };
    let mut intact = Vec::new();
    for entry in entries {
        let path = entry.path();
        let foreign = || {
            format!(
                "{} is not part of the demo archive; name a new or empty directory",
                path.display()
            )
        };
        let metadata = entry.metadata().map_err(|error| unreadable(&path, error))?;
        match files.get(&path) {
            Some(ours) if metadata.is_file() && metadata.len() <= ours.len() as u64 => {
                let found = fs::read(&path).map_err(|error| unreadable(&path, error))?;
                if found == *ours {
                    intact.push(path);
                } else if !ours.starts_with(&found) {
                    return Err(foreign().into());
                }
            }
            None if metadata.is_dir() && files.keys().any(|file| file.starts_with(&path)) => {
                intact.extend(intact_files(&path, files)?);
            }
            _ => return Err(foreign().into()),
        }
    }
    Ok(intact)
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, bytes)
}

/// The directory as one word for a shell, which no command takes for a flag.
fn as_argument(directory: &Path) -> Result<String, Failure> {
    let path = directory.to_string_lossy();
    let here = if path.starts_with('-') { "./" } else { "" };
    Ok(shlex::try_quote(&format!("{here}{path}"))?.into_owned())
}
