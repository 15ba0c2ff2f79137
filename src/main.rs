//! The `freshet` command.

mod cases;
mod cli;
mod components;
#[cfg(any(feature = "dbatcher", feature = "fluent"))]
mod import;
mod logging;

use std::error::Error;
use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use freshet_config::Config;
use freshet_runtime::{Collector, Summary};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::cli::{Cli, Command, Format, Sources};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Each keeps a heap of its own, and left alone a directory of small files starts hundreds.
const FILE_THREADS: usize = 8;

const CANNOT_START: u8 = 1;
const NOT_ALL_DELIVERED: u8 = 3;
/// `timeout` and other wrappers signal both the process and its group.
const SAME_SIGNAL: Duration = Duration::from_millis(200);

type Failure = Box<dyn Error>;

fn main() -> ExitCode {
    execute(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("freshet: {error}");
        ExitCode::from(CANNOT_START)
    })
}

fn execute(cli: Cli) -> Result<ExitCode, Failure> {
    match cli.command {
        None => return run(load(&cli.sources)?.1.restart(cli.restart), cli.keep_running),
        Some(Command::Validate(sources)) => {
            load(&sources)?;
            print("the config is valid\n");
        }
        Some(Command::PrintConfig { sources, format }) => {
            let redacted = load(&sources)?.0.redacted();
            match format {
                Format::Yaml => print(serde_yaml::to_string(&redacted)?),
                Format::Json => print(serde_json::to_string_pretty(&redacted)? + "\n"),
            }
        }
        Some(Command::Test { sources, cases }) => {
            let (report, passed) = cases::run(&load(&sources)?.0, &components::registry(), &cases)?;
            print(report);
            return Ok(if passed { ExitCode::SUCCESS } else { ExitCode::from(NOT_ALL_DELIVERED) });
        }
        #[cfg(feature = "dbatcher")]
        Some(Command::Resend { sources, exporter, in_doubt, logs }) => {
            let (config, registry) = (&load(&sources)?.0, &components::registry());
            return until_done(async |stop| {
                let summary = freshet_dbatcher::Resend { config, registry, exporter, in_doubt, stop }
                    .run(&logs)
                    .await?;
                print(&summary);
                Ok(summary)
            });
        }
        #[cfg(any(feature = "dbatcher", feature = "fluent"))]
        Some(Command::Import(tool)) => return import::run(tool),
        Some(Command::Components) => {
            print(serde_yaml::to_string(&components::describe(&components::registry()))?)
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn load(sources: &Sources) -> Result<(Config, Collector), Failure> {
    // The config says how to log, so warnings about the config itself need a log of their own.
    let early = logging::subscriber(tracing::Level::INFO, false);
    let config = tracing::subscriber::with_default(early, || Config::load(&sources.config, &sources.set))?;
    tracing::subscriber::set_global_default(logging::subscriber(
        config.service.logs.level,
        config.service.logs.json,
    ))?;
    if !sources.feature_gates.is_empty() {
        tracing::warn!("--feature-gates has no effect in Freshet");
    }
    let collector = Collector::new(&config, &components::registry())?;
    Ok((config, collector))
}

fn run(collector: Collector, keep_running: bool) -> Result<ExitCode, Failure> {
    until_done(async |stop| {
        let report = async |summary: &Summary| {
            print(summary);
            if keep_running && !stop.is_cancelled() {
                tracing::info!("every receiver has finished; running on until stopped");
                stop.cancelled().await;
            }
        };
        Ok(collector.run_then(stop.clone(), report).await?)
    })
}

/// Runs `work` with a token that signals cancel. Its summary decides the exit code.
fn until_done(
    work: impl AsyncFnOnce(CancellationToken) -> Result<Summary, Failure>,
) -> Result<ExitCode, Failure> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .max_blocking_threads(FILE_THREADS)
        .build()?;
    let outcome = runtime.block_on(async {
        let summary = work(stop_on_signal()?).await?;
        Ok(if summary.is_complete() { ExitCode::SUCCESS } else { ExitCode::from(NOT_ALL_DELIVERED) })
    });
    // Work that was given up on, such as a read from a hung mount, must not hold the exit.
    runtime.shutdown_background();
    outcome
}

/// The first SIGINT or SIGTERM drains the collector, and a second ends it at once.
fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stop = CancellationToken::new();
    let stopping = stop.clone();
    tokio::spawn(async move {
        let mut first: Option<Instant> = None;
        loop {
            let signal = tokio::select! {
                _ = interrupt.recv() => "SIGINT",
                _ = terminate.recv() => "SIGTERM",
            };
            match first {
                None => {
                    tracing::info!(
                        "stopping on {signal}: finishing what is under way; signal again to stop at once"
                    );
                    first = Some(Instant::now());
                    stopping.cancel();
                }
                Some(first) if first.elapsed() < SAME_SIGNAL => {}
                Some(_) => {
                    tracing::warn!("stopped without draining");
                    std::process::exit(NOT_ALL_DELIVERED.into());
                }
            }
        }
    });
    Ok(stop)
}

/// A reader that has gone away, as `head` does, changes no outcome.
fn print(text: impl Display) {
    let _ = write!(std::io::stdout(), "{text}");
}
