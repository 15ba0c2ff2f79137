//! `freshet inspect`: which archives a source holds, and the command that replays each.

use std::process::ExitCode;

use clap::Args;
use freshet_archive::Inspection;
use freshet_archive::time::{FIRST_DAY, LAST_DAY};
use freshet_config::Settings;
use serde_json::json;

use crate::rehydrate::without_nulls;
use crate::source::SourceArgs;
use crate::{Failure, NOT_ALL_DELIVERED, print};

const FORMAT: u32 = 1;
const TARGET: [&str; 3] = ["--all", "--into", "sqlite:replay.db"];

#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    source: SourceArgs,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(command: Inspect) -> Result<ExitCode, Failure> {
    let mut source = command.source.source(true)?;
    source.settings["starting_time"] = json!(FIRST_DAY);
    source.settings["ending_time"] = json!(LAST_DAY);
    // It finds any layout, and checks no other.
    for key in ["s3_partition_format", "partition_format"] {
        if let Some(layout) = source.settings.get_mut(key) {
            *layout = json!(freshet_archive::ANY_LAYOUT);
        }
    }
    let settings = Settings::from_yaml(
        "source",
        &serde_yaml::to_string(&without_nulls(&source.settings))?,
    )?;
    let inspecting = freshet_archive::inspect(source.kind, settings);
    let mut found = tokio::runtime::Runtime::new()?.block_on(inspecting)?;
    let is_narrowed = !source.settings["include"].is_null();
    let whole = replay_command(command.source.typed(), &command.source);
    let is_alone = found.archives.len() == 1;
    for archive in &mut found.archives {
        archive.command = match is_narrowed || (is_alone && archive.folder.is_empty()) {
            true => whole.clone(),
            false => replay_command(std::slice::from_ref(&archive.source), &command.source),
        };
    }
    if command.json {
        let mut report = serde_json::to_value(&found)?;
        report["format"] = json!(FORMAT);
        report["command"] = json!(whole);
        print(format_args!("{report:#}\n"));
    } else {
        show(&found, &whole);
    }
    Ok(match found.archives.is_empty() {
        true => ExitCode::from(NOT_ALL_DELIVERED),
        false => ExitCode::SUCCESS,
    })
}

fn show(found: &Inspection, whole: &str) {
    print(found);
    if found.archives.len() > 1 {
        print(format_args!("To replay them all: {whole}\n"));
    }
    if !found.archives.is_empty() {
        print("To replay a part, give --from and --to in place of --all.\n");
    }
}

fn replay_command(sources: &[String], args: &SourceArgs) -> String {
    let options = args.options();
    let words = sources
        .iter()
        .chain(&options)
        .map(String::as_str)
        .chain(TARGET);
    let quoted = words.map(|word| shlex::try_quote(word).unwrap_or(word.into()));
    format!("freshet rehydrate {}", Vec::from_iter(quoted).join(" "))
}
