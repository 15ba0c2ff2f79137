//! `freshet index`: summing up an archive's objects, so that searches and replays read fewer.

use std::process::ExitCode;

use clap::Args;
use freshet_archive::time::{FIRST_DAY, LAST_DAY};
use freshet_archive::words::{objects, size};
use freshet_archive::{IndexOptions, Indexed};
use freshet_config::Settings;
use freshet_config::import::literal;
use indicatif::ProgressBar;
use serde_json::json;

use crate::progress::SCREEN;
use crate::rehydrate::without_nulls;
use crate::source::SourceArgs;
use crate::{Failure, NOT_ALL_DELIVERED, Usage, logging, print, signals, state_home};

/// The rest are counted.
const MOST_KEYS_SHOWN: usize = 20;

pub const EXAMPLES: &str = "\
Examples:
  freshet index s3://archive/otel --from yesterday
  freshet index s3://archive/otel --all --words --store s3://team/index

Run it again to add new objects. The exit code is 3 if some could not be read.";

#[derive(Args)]
pub struct Index {
    #[command(flatten)]
    source: SourceArgs,
    /// The start of the uploads to index, written as for a search
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    from: Option<String>,
    /// Their end [default: now]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    to: Option<String>,
    /// Every object. A bucket needs this or --from
    #[arg(long, conflicts_with = "from")]
    all: bool,
    /// Index words too, for searches by text. The index is then several times as large
    #[arg(long)]
    words: bool,
    /// A directory, or a bucket's URL that a team shares [default: FRESHET_INDEX, else
    /// ~/.cache/freshet/index]
    #[arg(long, value_name = "URL", alias = "index")]
    store: Option<String>,
}

/// Where the index of `source` is: where it is `named`, or else in the user's cache.
pub fn place(named: Option<&str>, source: &SourceArgs) -> Option<String> {
    let from_environment = std::env::var("FRESHET_INDEX")
        .ok()
        .filter(|place| !place.is_empty());
    match named.map(str::to_owned).or(from_environment) {
        Some(place) => Some(source.beside(&place)),
        None => Some(
            state_home::cache_folder()?
                .join("index")
                .to_str()?
                .to_owned(),
        ),
    }
}

pub fn run(command: Index) -> Result<ExitCode, Failure> {
    let (kind, settings) = command.receiver()?;
    let _ =
        tracing::subscriber::set_global_default(logging::subscriber(tracing::Level::WARN, false));
    let spinner = SCREEN.add(ProgressBar::new_spinner());
    let shown = spinner.clone();
    let watch = Box::new(move |indexed: &Indexed| shown.set_message(headline(indexed)));
    let built = signals::until_done(async |stop| {
        let options = IndexOptions::new(command.words, stop, watch);
        Ok(freshet_archive::build_index(kind, settings, options).await?)
    });
    spinner.finish_and_clear();
    report(&built?)
}

impl Index {
    /// The type and the settings of the receiver that reads the source.
    fn receiver(&self) -> Result<(&'static str, Settings), Failure> {
        if self.source.is_stream() {
            return Err(
                Usage("a pipe cannot be read again, so it has no use for an index".into()).into(),
            );
        }
        let has_range = self.from.is_some() || self.all;
        let mut source = self.source.source(has_range)?;
        if source.needs_range && !has_range {
            return Err(Usage("a bucket needs --from TIME, or --all for everything".into()).into());
        }
        let place = place(self.store.as_deref(), &self.source);
        let place = place.ok_or_else(|| {
            Usage("there is no home directory for the index; give --store".into())
        })?;
        let last = if self.from.is_some() { "now" } else { LAST_DAY };
        let settings = &mut source.settings;
        settings["starting_time"] = literal(self.from.as_deref().unwrap_or(FIRST_DAY));
        settings["ending_time"] = literal(self.to.as_deref().unwrap_or(last));
        // It then covers the margins that a search of the same range reads.
        settings["by_record_time"] = json!(true);
        settings["index"] = literal(&place);
        let yaml = serde_yaml::to_string(&without_nulls(settings))?;
        Ok((source.kind, Settings::from_yaml("source", &yaml)?))
    }
}

fn headline(indexed: &Indexed) -> String {
    let known = match indexed.known {
        0 => String::new(),
        known => format!("; {known} were in the index already"),
    };
    format!(
        "indexed {} ({}){known}",
        objects(indexed.objects),
        size(indexed.bytes)
    )
}

fn report(indexed: &Indexed) -> Result<ExitCode, Failure> {
    print(format_args!(
        "{}\nindex: {}, {} larger\n",
        headline(indexed),
        indexed.place,
        size(indexed.index_bytes)
    ));
    let mut problems = Vec::new();
    for (key, why) in indexed.unreadable.iter().take(MOST_KEYS_SHOWN) {
        problems.push(format!("not indexed: {}: {why}", key.escape_debug()));
    }
    if let more @ 1.. = indexed.unreadable.len().saturating_sub(MOST_KEYS_SHOWN) {
        problems.push(format!("not indexed: {more} more"));
    }
    if signals::has_stopped() {
        problems.push("stopped early; the same command goes on from here".to_owned());
    } else if indexed.objects + indexed.known == 0 && problems.is_empty() {
        problems.push("no object was found; freshet inspect shows what is there".to_owned());
    }
    for problem in &problems {
        print(format_args!("{problem}\n"));
    }
    Ok(match problems.is_empty() {
        true => ExitCode::SUCCESS,
        false => ExitCode::from(NOT_ALL_DELIVERED),
    })
}
