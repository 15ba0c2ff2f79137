//! `freshet status`: the replays that have progress on this machine.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use freshet_archive::time::describe_range;
use freshet_model::escape;
use serde_json::json;

use crate::rehydrate::{History, PastRun, RunOutcome, replay_folders, state_root};
use crate::{Failure, Usage, print};

const FORMAT: u32 = 1;

#[derive(Args)]
pub struct Status {
    /// Where progress is kept [default: ~/.local/state/freshet]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Delete the progress of the replay with this name. No row and no object is touched
    #[arg(long, value_name = "NAME", conflicts_with = "json")]
    forget: Option<String>,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

struct Entry {
    name: String,
    folder: PathBuf,
    history: Result<Option<History>, std::io::Error>,
}

pub fn run(command: Status) -> Result<ExitCode, Failure> {
    let root = state_root(command.state.as_deref())?;
    let folders = replay_folders(&root).map_err(|error| format!("{}: {error}", root.display()))?;
    let entry = |folder: PathBuf| Entry {
        name: folder
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        history: History::read(&folder),
        folder,
    };
    let entries = Vec::from_iter(folders.into_iter().map(entry));
    match command.forget {
        Some(name) => {
            let unknown = || {
                Usage(format!(
                    "{} has no replay named {name:?}; freshet status lists them",
                    root.display()
                ))
            };
            let entry = entries
                .iter()
                .find(|entry| entry.name == name)
                .ok_or_else(unknown)?;
            forget(&entry.folder)?;
            print(format_args!("forgot {name}\n"));
        }
        None if command.json => {
            let replays = Vec::from_iter(entries.iter().map(Entry::json));
            print(format_args!(
                "{:#}\n",
                json!({"format": FORMAT, "state": root.to_string_lossy(), "replays": replays})
            ));
        }
        None if entries.is_empty() => print(format_args!("{} holds no replay\n", root.display())),
        None => print(Vec::from_iter(entries.iter().map(Entry::text)).join("\n")),
    }
    Ok(ExitCode::SUCCESS)
}

fn forget(folder: &Path) -> Result<(), Failure> {
    if is_running(folder) {
        return Err("that replay is running; stop it first".into());
    }
    std::fs::remove_dir_all(folder)
        .map_err(|error| format!("cannot delete {}: {error}", folder.display()).into())
}

/// Whether a collector has one of the stores in `folder` open.
fn is_running(folder: &Path) -> bool {
    let inner = std::fs::read_dir(folder).into_iter().flatten().flatten();
    inner.map(|entry| entry.path()).any(|path| {
        let is_tenant = path
            .file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with("tenant-"));
        freshet_storage::is_in_use(&path) || (is_tenant && is_running(&path))
    })
}

impl Entry {
    fn json(&self) -> serde_json::Value {
        let history = self.history.as_ref().ok().and_then(Option::as_ref);
        json!({
            "name": self.name,
            "running": is_running(&self.folder),
            "source": history.map(|history| &history.source),
            "target": history.map(|history| &history.target),
            "where": history.and_then(|history| history.condition.as_ref()),
            "filter": history.and_then(|history| history.filter.as_ref()),
            "runs": history.map_or(&[][..], |history| &history.runs),
            "error": self.history.as_ref().err().map(ToString::to_string),
        })
    }

    fn text(&self) -> String {
        let mut lines = Vec::new();
        match &self.history {
            Err(error) => lines.push(error.to_string()),
            Ok(None) => lines.push("its source and target are noted at its next run".to_owned()),
            Ok(Some(history)) => {
                lines.push(format!("source: {}", history.source));
                lines.push(format!("into:   {}", history.target));
                lines.extend(
                    history
                        .condition
                        .iter()
                        .map(|condition| format!("where:  {condition}")),
                );
                lines.extend(
                    history
                        .filter
                        .iter()
                        .map(|filter| format!("filter: {filter}")),
                );
                let is_running = is_running(&self.folder);
                lines.extend(history.runs.iter().map(|run| describe(run, is_running)));
            }
        }
        let mut text = format!("{}\n", escape::line(&self.name));
        for line in lines {
            // Writing to a string cannot fail.
            let _ = writeln!(text, "  {}", escape::line(&line));
        }
        text
    }
}

fn describe(run: &PastRun, is_running: bool) -> String {
    let outcome = match run.outcome {
        RunOutcome::Complete => "complete",
        RunOutcome::Incomplete => "incomplete",
        RunOutcome::Unfinished if is_running => "running",
        RunOutcome::Unfinished => "killed",
    };
    let mut details = run.signals.clone();
    details.extend(run.shard.iter().map(|shard| format!("shard {shard}")));
    details.extend(run.limit.iter().map(|limit| format!("limit {limit}")));
    details.extend((!run.tenant.is_empty()).then(|| format!("tenant {}", run.tenant)));
    let range = run
        .range()
        .map(|range| describe_range(&range))
        .unwrap_or_default();
    format!(
        "{outcome}: {range} ({}), run at {}",
        details.join(", "),
        run.started
    )
}
