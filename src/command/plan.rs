//! `freshet plan`: what a replay would do. Nothing is written or deleted, and no exporter is
//! started.

use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use freshet_archive::plan::{Planner, ReplayPlan};
use freshet_config::Config;
use freshet_runtime::InMemory;
use serde_json::json;

use crate::cli::Sources;
use crate::rehydrate::{Job, Purpose, Replay};
use crate::source::SourceArgs;
use crate::{Failure, Usage, load, print};

const FORMAT: u32 = 1;
const USUAL_COLUMNS: usize = 80;

#[derive(Args)]
#[command(mut_arg("sources", |sources| sources.required(false).required_unless_present("config")))]
pub struct Planning {
    #[command(flatten)]
    source: Option<SourceArgs>,
    #[command(flatten)]
    job: Job,
    /// Plan the replays of a config, in place of SOURCE and its options. Beside SOURCE, a file of
    /// processors, as for rehydrate
    #[arg(long, short, value_name = "FILE")]
    config: Vec<String>,
    /// Override one value of the config
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Plan as if no progress had been made
    #[arg(long)]
    restart: bool,
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(
    Planning {
        source,
        mut job,
        config,
        set,
        restart,
        json,
    }: Planning,
) -> Result<ExitCode, Failure> {
    match source {
        Some(mut source) if !source.typed().is_empty() => {
            job.complete(&mut source, config)?;
            of_replay(
                &Replay::new(&source, &job, set, Purpose::Storing)?,
                restart,
                json,
            )
        }
        _ if source.is_some() || job != Job::default() => Err(Usage(
            "the options of a replay need its SOURCE; a config has its own".into(),
        )
        .into()),
        _ => show(
            &Sources {
                config,
                set,
                feature_gates: Vec::new(),
            },
            restart,
            json,
            None,
        ),
    }
}

pub fn of_replay(replay: &Replay, restart: bool, json: bool) -> Result<ExitCode, Failure> {
    let state = replay
        .state
        .as_ref()
        .filter(|_| !restart && replay.keeps_progress);
    state.map_or(Ok(()), |state| state.check_shards())?;
    let directory = state.map(|state| state.directory().display().to_string());
    let code = show(&replay.sources, restart, json, directory.as_deref())?;
    if !replay.has_target && !json {
        print("  Progress belongs to a target: add --into to see what is already done.\n");
    }
    Ok(code)
}

fn show(
    sources: &Sources,
    restart: bool,
    json: bool,
    state: Option<&str>,
) -> Result<ExitCode, Failure> {
    let loaded = load(sources)?;
    let planning = plans(&loaded.config, restart, loaded.collector.reads_back());
    let plans = tokio::runtime::Runtime::new()?.block_on(planning)?;
    if json {
        print(format_args!(
            "{:#}\n",
            json!({"format": FORMAT, "state": state, "plans": plans})
        ));
    } else {
        let terminal = rustix::termios::tcgetwinsize(std::io::stdout())
            .ok()
            .filter(|size| size.ws_col > 0);
        let columns = terminal.map_or(USUAL_COLUMNS, |size| size.ws_col.into());
        print(Vec::from_iter(plans.iter().map(|plan| format!("{plan:columns$}"))).join("\n"));
        state.inspect(|state| print(format_args!("  state:            {state}\n")));
    }
    Ok(ExitCode::SUCCESS)
}

async fn plans(
    config: &Config,
    restart: bool,
    reads_back: bool,
) -> Result<Vec<ReplayPlan>, Failure> {
    let mut plans = Vec::new();
    for (id, settings) in &config.receivers {
        let fed = config
            .service
            .pipelines
            .values()
            .filter(|pipeline| pipeline.receivers.contains(id));
        let signals: Vec<_> = fed.map(|pipeline| pipeline.signal).collect();
        let Some(mut planner) =
            Planner::new(id, settings, &config.extensions)?.filter(|_| !signals.is_empty())
        else {
            continue;
        };
        if reads_back {
            planner.expect_comparing();
        }
        let progress = match planner
            .storage()
            .and_then(|id| config.extensions.get(id))
            .filter(|_| !restart)
        {
            Some(storage) => freshet_storage::read_copy(storage.clone()).await?,
            None => InMemory::new(false),
        };
        let plan = planner.plan(signals, Arc::new(progress)).await;
        plans.push(plan.map_err(|cause| format!("receiver {id}: {cause}"))?);
    }
    if plans.is_empty() {
        return Err(
            "there is nothing to plan: no pipeline has a receiver that replays an archive".into(),
        );
    }
    Ok(plans)
}
