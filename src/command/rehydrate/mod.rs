//! `freshet rehydrate`: a replay given on one line. It becomes an ordinary config, which is run
//! like any other.

mod config;
mod history;
mod identity;
mod processing;
mod selection;
mod state;
mod target;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use freshet_archive::Shard;

pub use self::config::{Purpose, Replay, path_value, total, without_nulls};
pub use self::history::{History, PastRun, RunOutcome, replay_folders};
pub use self::selection::Selection;
pub use self::state::root as state_root;
pub use self::target::SEARCH_EXPORTER;
use crate::outcome::Outcome;
use crate::serve::{Audience, Run};
use crate::source::SourceArgs;
use crate::{Failure, Usage, plan, print, signals};

pub const EXAMPLES: &str = "\
Targets:
  clickhouse://USER:PASSWORD@HOST:8123/DATABASE      clickhouses:// for TLS
  mysql://USER:PASSWORD@HOST:3306/DATABASE           add ?tls=true for TLS
  griddb://USER:PASSWORD@HOST:8081/CLUSTER/DATABASE  griddbs:// for TLS
  sqlite:PATH
  parquet:DIR, parquet:s3://BUCKET/PREFIX            tables for DuckDB, ClickHouse and Athena
  prometheus://HOST:9090, prometheus+https://…       metrics, by remote write
  http://HOST:4318, https://HOST                     OTLP over HTTP
  grpc://HOST:4317, grpcs://HOST:4317                OTLP over gRPC
  s3://BUCKET/PREFIX, gs://…, az://…                 an archive of OTLP/JSON
  kafka://HOST:9092, kafka://HOST:9092/TOPIC
  file:PATH                                          OTLP/JSON
  -                                                  OTLP/JSON on standard output, a record on each line
  In single quotes, ${env:NAME} stands for a user or password without showing it.

Examples:
  freshet rehydrate s3://archive/otel --from '3h ago' --into clickhouse://localhost/incident
  freshet rehydrate gs://logs --from 'last tuesday 13:00' --to 15:00 --into sqlite:incident.db
  freshet rehydrate app.log.gz --where 'log.severity_number >= 17' --limit 10 --into -";

/// What to replay of a source, and where to.
#[derive(Args, Default, PartialEq)]
pub struct Job {
    #[command(flatten)]
    selection: Selection,
    /// The target: a database's URL, an OTLP endpoint, a bucket, Kafka, a file, or - for standard
    /// output
    #[arg(long, value_name = "URL")]
    into: Option<String>,
    /// Run this OTTL statement on each record, such as 'delete_key(log.attributes, "email")'
    #[arg(long, value_name = "STATEMENT")]
    transform: Vec<String>,
    /// The files of further processors.
    #[arg(skip)]
    processors: Vec<String>,
    /// Go on from progress that was made under other processors
    #[arg(long)]
    allow_changed_processors: bool,
    /// Store records without looking whether the target has them
    #[arg(long)]
    allow_duplicates: bool,
    /// The columns that decide whether a row is a record's, beside its time; or all, even where
    /// rows nearly match
    #[arg(
        long = "match",
        value_name = "COLUMNS",
        value_delimiter = ',',
        conflicts_with = "allow_duplicates"
    )]
    match_columns: Vec<String>,
    /// The API key has changed, and is for the same tenant as before: go on
    #[arg(long)]
    same_tenant: bool,
    /// The API key has changed, and is another tenant's: send everything there
    #[arg(long, conflicts_with = "same_tenant")]
    new_tenant: bool,
    /// Send at most so many records a second
    #[arg(long, value_name = "RECORDS", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Replay one of N parts, numbered from 0; the N runs together replay everything
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Put this before the names of the tables: incident_ gives incident_otel_logs
    #[arg(long, value_name = "PREFIX")]
    table_prefix: Option<String>,
    /// Where progress is kept, in a folder for each replay [default: ~/.local/state/freshet]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

impl Job {
    /// One without a target.
    pub fn of(selection: Selection) -> Self {
        Self {
            selection,
            ..Self::default()
        }
    }

    /// Takes in the files of `--config`, and what has to be read from the `source` first.
    pub fn complete(
        &mut self,
        source: &mut SourceArgs,
        processors: Vec<String>,
    ) -> Result<(), Failure> {
        self.processors = processors;
        crate::search::complete(source, &mut self.selection)
    }

    pub fn target_url(&self) -> Option<&str> {
        self.into.as_deref()
    }

    /// A flag that it was given, and with which some records would not be compared.
    pub fn flag_against_verifying(&self) -> Option<&'static str> {
        let limit = self.selection.limit.map(|_| "--limit");
        limit.or(self.allow_duplicates.then_some("--allow-duplicates"))
    }
}

#[derive(Args)]
pub struct Rehydrate {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    job: Job,
    /// A file of processors for each record to pass through, in the order that it has them
    #[arg(long, short, value_name = "FILE")]
    config: Vec<String>,
    /// Override one value of the config that --print-config shows, as in --set
    /// exporters.clickhouse.compress=zstd
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Forget the progress in this range and these signals. A database is then compared again, and
    /// any other target is sent everything again
    #[arg(long)]
    restart: bool,
    /// Write the outcome there as JSON
    #[arg(long, value_name = "FILE", conflicts_with_all = ["dry_run", "print_config"])]
    summary: Option<PathBuf>,
    /// Show the plan, and write and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run, print the plan as JSON
    #[arg(long, requires = "dry_run")]
    json: bool,
    /// Print the YAML that this command stands for, with secrets hidden, and do nothing else
    #[arg(long, conflicts_with = "dry_run")]
    print_config: bool,
}

pub fn run(command: Rehydrate) -> Result<ExitCode, Failure> {
    let Rehydrate {
        mut source,
        mut job,
        config,
        set,
        restart,
        summary,
        dry_run,
        json,
        print_config,
    } = command;
    if job.into.is_none() && !dry_run {
        return Err(Usage(
            "--into URL is missing: where should the records go? Try --into sqlite:replay.db"
                .into(),
        )
        .into());
    }
    job.complete(&mut source, config)?;
    if dry_run {
        return plan::of_replay(
            &Replay::new(&source, &job, set, Purpose::Storing)?,
            restart,
            json,
        );
    }
    if print_config {
        print(Replay::new(&source, &job, set, Purpose::Storing)?.yaml()?);
        return Ok(ExitCode::SUCCESS);
    }
    Outcome::record(summary.as_deref(), |outcome| {
        let replay = Replay::new(&source, &job, set, Purpose::Storing)?;
        outcome.about = replay.about();
        let mut loaded = crate::load(&replay.sources)?;
        let state = replay.state.as_ref();
        if let Some(state) = state.filter(|_| !restart && replay.keeps_progress) {
            state.check_shards()?;
        }
        if let Some(state) = state.filter(|_| !restart && !job.allow_duplicates) {
            state.check_reading()?;
            if loaded.collector.reads_back() && job.match_columns.is_empty() {
                state.check_processing()?;
            }
        }
        loaded.collector = loaded
            .collector
            .repeating(state.and_then(state::State::repetition));
        crate::terminal::err(replay.introduction());
        if replay.prints_records {
            signals::exit_with_reader();
        }
        let audience = Audience {
            stdout_is_data: replay.prints_records,
            follows_progress: true,
            wants_summary: true,
        };
        let run = Run {
            sources: &replay.sources,
            restart,
            keep_running: false,
            audience,
        };
        let summary = run.to_end(loaded, || replay.note_start())?;
        replay.note_end(&summary);
        audience.tell(replay.conclusion(&summary));
        Ok(summary)
    })
}
