//! Sending logged rows again, each to the exporter that did not store it.

mod logs;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use freshet_codec::error_log::{self, Entry, MAY_BE_STORED};
use freshet_config::{ComponentId, Config};
use freshet_model::{Data, Origin, Outcome, Signal, Token};
use freshet_runtime::{Collector, Feed, Instances, Registry, Section, StartError, Summary};
use futures::StreamExt;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use self::logs::{Claimed, FINISHED, UNDER_WAY, find_logs};
use crate::log_file;

const ENTRIES_IN_FLIGHT: usize = 8;
/// A log is read whole.
const MAX_LOG_BYTES: u64 = 2 << 30;

/// What `freshet resend` was asked for.
pub struct Resend<'a> {
    /// The config that declares the exporters.
    pub config: &'a Config,
    /// The exporters' types.
    pub registry: &'a Registry,
    /// Send only this exporter's rows, and those that name none.
    pub exporter: Option<ComponentId>,
    /// Also send rows whose insert was never answered, which may store them twice.
    pub in_doubt: bool,
    /// Ends the resend early. What is left stays in its log.
    pub stop: CancellationToken,
}

/// What became of the entries of one log.
#[derive(Default)]
struct LogOutcome {
    stored: usize,
    /// The entries to keep, as they will be written.
    left: Vec<u8>,
    problems: BTreeSet<String>,
    notes: BTreeSet<String>,
}

impl Resend<'_> {
    /// Resends each log in `paths`, and each `.log` file below those that are directories.
    pub async fn run(&self, paths: &[PathBuf]) -> Result<Summary, StartError> {
        self.exporter
            .iter()
            .try_for_each(|exporter| self.collector(exporter).map(drop))?;
        let mut logs = BTreeSet::new();
        for path in paths {
            find_logs(path, &mut logs)
                .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        }
        let mut summary = Summary::default();
        for path in &logs {
            let mut section = Section::new(path.display(), "not resent");
            match self.resend(path).await {
                Ok(done) => section = done,
                Err(error) => section.add_problem(error.to_string()),
            }
            summary.sections.push(section);
        }
        if logs.is_empty() {
            summary
                .sections
                .push(Section::new("resend", "there are no rows to resend"));
        }
        Ok(summary)
    }

    async fn resend(&self, path: &Path) -> io::Result<Section> {
        if self.stop.is_cancelled() {
            return Err(io::Error::other("stopped before its turn"));
        } else if fs::metadata(path)?.len() > MAX_LOG_BYTES {
            return Err(io::Error::other(
                "it is larger than 2 GiB; split it between entries",
            ));
        }
        // A file that is no log, or has nothing for this run, is left as it is.
        let sendable = |(_, entry): (_, Result<Entry, _>)| {
            entry.is_ok_and(|entry| self.target(&entry).is_ok())
        };
        let log = fs::read(path)?;
        let claimed = error_log::read(&log)
            .any(sendable)
            .then(|| Claimed::new(path))
            .transpose()?;
        let log = claimed
            .as_ref()
            .map_or(Ok(log), |claimed| fs::read(claimed.path(UNDER_WAY)))?;

        let mut outcome = LogOutcome::default();
        let mut by_exporter = BTreeMap::<_, Vec<_>>::new();
        for (number, (place, entry)) in error_log::read(&log).enumerate() {
            let entry = entry.map_err(|error| Some(error.to_string()));
            match entry.and_then(|entry| Ok((self.target(&entry)?, entry))) {
                Ok((exporter, entry)) => by_exporter
                    .entry(exporter)
                    .or_default()
                    .push((number, entry)),
                Err(problem) => {
                    outcome.left.extend_from_slice(log[place].trim_ascii_end());
                    outcome.left.push(b'\n');
                    match problem {
                        Some(problem) => outcome.problems.insert(problem),
                        None => outcome
                            .notes
                            .insert("the rows of other exporters stay in it".to_owned()),
                    };
                }
            }
        }
        let original = claimed.as_ref().map_or(path, |claimed| &claimed.original);
        if let Some(claimed) = &claimed {
            for (exporter, entries) in by_exporter {
                self.send(claimed, &exporter, entries, &mut outcome).await;
            }
            if !outcome.left.is_empty() {
                log_file::append(original, |out| out.write_all(&outcome.left))?;
            }
            if outcome.stored == 0 {
                fs::remove_file(claimed.path(UNDER_WAY))?;
            } else {
                fs::rename(claimed.path(UNDER_WAY), claimed.path(FINISHED))?;
                outcome.notes.insert(format!(
                    "a copy is kept as {}",
                    claimed.path(FINISHED).display()
                ));
            }
        }
        let mut section = Section::new(
            original.display(),
            format_args!("resent {}", Signal::Rows.count(outcome.stored as u64)),
        );
        section.details.extend(outcome.notes);
        outcome
            .problems
            .into_iter()
            .for_each(|problem| section.add_problem(format!("left in it: {problem}")));
        Ok(section)
    }

    /// Where an entry goes. The error is `None` if it is simply not this run's.
    fn target(&self, entry: &Entry) -> Result<ComponentId, Option<String>> {
        let declared = |name: &str| {
            self.config
                .exporters
                .keys()
                .find(|id| id.to_string() == name)
                .cloned()
        };
        match (&entry.exporter, &self.exporter) {
            (Some(name), Some(chosen)) if *name != chosen.to_string() => Err(None),
            _ if entry.error.starts_with(MAY_BE_STORED) && !self.in_doubt => Err(Some(format!(
                "rows that {} may hold already; look, then delete their entries or add --in-doubt",
                entry.rows.shape().table
            ))),
            (None, Some(chosen)) => Ok(chosen.clone()),
            (None, None) => Err(Some(
                "rows that name no exporter; choose one with --exporter".to_owned(),
            )),
            (Some(name), _) => declared(name)
                .ok_or_else(|| Some(format!("rows for {name}, which the config lacks"))),
        }
    }

    fn collector(&self, exporter: &ComponentId) -> Result<(Collector, Feed), StartError> {
        let source: ComponentId = "resend".parse().map_err(|error| format!("{error}"))?;
        let mut config = self
            .config
            .only_exporter(exporter, Signal::Rows, &source)
            .map_err(|error| error.to_string())?;
        // What fails again stays in the log that it came from, and a person is waiting to hear of
        // it.
        config
            .exporters
            .values_mut()
            .for_each(|settings| settings.discard(&["dead_letter", "sending_queue"]));
        let (feed, receiver) = Feed::new();
        let mut instances = Instances::default();
        instances.receivers.insert(source, receiver);
        let collector = Collector::with_instances(&config, self.registry, instances);
        Ok((collector.map_err(|error| error.to_string())?, feed))
    }

    async fn send(
        &self,
        log: &Claimed,
        exporter: &ComponentId,
        entries: Vec<(usize, Entry)>,
        outcome: &mut LogOutcome,
    ) {
        let (collector, feed) = match self.collector(exporter) {
            Ok(built) => built,
            Err(cause) => {
                return entries
                    .iter()
                    .for_each(|(_, entry)| outcome.keep(entry, &cause.0));
            }
        };
        let pushing = async {
            let feed = feed;
            let pushes = entries.iter().map(async |(number, entry)| {
                let mut origin = Origin::new(log.job, *number as u64, Token::default());
                origin.resent = log.resumed;
                feed.push(Data::Rows(vec![entry.rows.clone()]), Some(origin))
                    .await
                    .wait()
                    .await
            });
            futures::stream::iter(pushes)
                .buffered(ENTRIES_IN_FLIGHT)
                .collect::<Vec<_>>()
                .await
        };
        let (ran, settlements) = tokio::join!(collector.run(self.stop.child_token()), pushing);
        for ((_, entry), settlement) in entries.iter().zip(settlements) {
            if settlement.unverified {
                outcome.notes.insert(format!(
                    "{exporter} could not confirm that it holds each row of {} once",
                    entry.rows.shape().table
                ));
            }
            match (settlement.outcome, settlement.faults.first()) {
                (Outcome::Delivered, _) => outcome.stored += entry.rows.len(),
                (_, Some(fault)) => {
                    outcome.stored += entry.rows.len() - fault.records.len();
                    let left = Entry::of(
                        Some(&fault.exporter),
                        std::slice::from_ref(&entry.rows),
                        &fault.records,
                    );
                    left.iter().for_each(|entry| {
                        outcome.keep(entry, &format!("{exporter}: {}", entry.error))
                    });
                }
                (_, None) => outcome.keep(
                    entry,
                    &ran.as_ref()
                        .map_or_else(ToString::to_string, |_| settlement.reason),
                ),
            }
        }
    }
}

impl LogOutcome {
    /// As many reasons as a person will read. The log has them all.
    const MOST_PROBLEMS: usize = 10;

    fn keep(&mut self, entry: &Entry, cause: &str) {
        entry.write(Timestamp::now(), false, &mut self.left);
        if self.problems.len() < Self::MOST_PROBLEMS {
            self.problems.insert(cause.to_owned());
        }
    }
}
