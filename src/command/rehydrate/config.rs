//! The config that a command line stands for, and how it is put to the user.

use std::ops::Range;
use std::path::Path;

use freshet_archive::FilterSettings;
use freshet_archive::time::{FIRST_DAY, LAST_DAY, Moment, describe_range};
use freshet_archive::words::objects;
use freshet_config::import::literal;
use freshet_config::{Config, InvalidValue};
use freshet_model::Signal;
use freshet_runtime::{Collector, Summary};
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::history::{History, PastRun, RunOutcome};
use super::state::{self, NewKey, State};
use super::target::Target;
use super::{Job, Selection, processing};
use crate::cli::Sources;
use crate::source::SourceArgs;
use crate::{Failure, Usage};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Storing,
    Verifying,
    Searching,
}

pub struct Replay {
    pub sources: Sources,
    /// `None` for a run that leaves no trace.
    pub state: Option<State>,
    pub keeps_progress: bool,
    purpose: Purpose,
    pub prints_records: bool,
    pub has_target: bool,
    source: String,
    range: Range<Timestamp>,
    by_record_time: bool,
    /// What it asks of a record, apart from `--where`.
    filter: Option<String>,
    signals: Vec<Signal>,
    target: Target,
    /// The copy of its input, if that is a stream.
    spool: Option<TempDir>,
}

impl Replay {
    pub fn new(
        args: &SourceArgs,
        job: &Job,
        set: Vec<String>,
        purpose: Purpose,
    ) -> Result<Self, Failure> {
        let now = Timestamp::now();
        let selection = &job.selection;
        let (from, to) = ends(
            selection,
            job.shard.is_some_and(|shard| shard.count > 1),
            now,
        )?;
        let range = from.period.start..to.period.end;
        let target = match &job.into {
            Some(url) => {
                Target::parse(url, job.table_prefix.as_deref()).map_err(|why| Usage(why.0))?
            }
            None if purpose == Purpose::Searching => Target::results(),
            None => Target::nowhere(),
        };
        let mut signals = selection.signals().map_err(|why| Usage(why.0))?;
        signals.retain(|signal| target.signals.contains(signal));
        if signals.is_empty() {
            let taken =
                Vec::from_iter(target.signals.iter().map(|signal| signal.name())).join(" and ");
            return Err(Usage(format!("--into: {} takes only {taken}", target.name)).into());
        }
        let filter =
            Some(selection.filter()?).filter(|filter| *filter != FilterSettings::default());
        let by_record_time = !selection.by_upload_time;
        let match_columns = Vec::from_iter(
            job.match_columns
                .iter()
                .map(|name| literal::<String>(name.trim())),
        );
        let has_range = selection.from.is_some() || selection.all;
        let source = args.source(has_range)?;
        if source.needs_range && !has_range {
            return Err(Usage("a bucket needs --from TIME, or --all for everything; freshet inspect shows what it holds".into()).into());
        }
        if let Some(path) = target.name.strip_prefix("file:")
            && source.includes(Path::new(path))
        {
            return Err(Usage(format!(
                "--into: {path} is inside the source, and would be read too; choose another folder"
            ))
            .into());
        }
        let index = selection.index(args).map_err(|why| Usage(why.0))?;
        let receiver = source.kind;
        let mut settings = source.settings;
        for (key, value) in [
            ("starting_time", json!(from.absolute)),
            ("ending_time", json!(to.absolute)),
            ("max_empty_polls", json!(0)),
            ("by_record_time", json!(by_record_time.then_some(true))),
            (
                "upload_allowance",
                json!(selection.upload_allowance.as_deref().map(literal::<String>)),
            ),
            (
                "ignore_other_layouts",
                json!(selection.ignore_other_layouts.then_some(true)),
            ),
            (
                "allow_changed_processors",
                json!(job.allow_changed_processors.then_some(true)),
            ),
            (
                "where",
                json!(selection.condition.as_deref().map(literal::<String>)),
            ),
            (
                "allow_duplicates",
                json!(job.allow_duplicates.then_some(true)),
            ),
            (
                "match",
                json!((!match_columns.is_empty()).then_some(match_columns)),
            ),
            ("limit", json!(selection.limit)),
            ("filter", literally(json!(filter))),
            (
                "skim",
                json!((purpose == Purpose::Searching || selection.scan).then_some(!selection.scan)),
            ),
            ("index", literally(json!(index))),
            ("rate", json!(job.rate)),
            ("shard", json!(job.shard.map(|shard| shard.to_string()))),
        ] {
            settings[key] = value;
        }
        // Several replays often share a machine, and none outlives its work.
        let mut config = json!({"receivers": {receiver: settings}, "service": {"telemetry": {"metrics": {"level": "none"}}}});
        // Every signal's exporter is declared, so that the choice of signals does not change where
        // progress is kept.
        for signal in Signal::OTLP {
            let (exporter, settings) = target.exporter(signal);
            config["exporters"][&exporter] = settings;
            if signals.contains(&signal) {
                config["service"]["pipelines"][signal.name()] =
                    json!({"receivers": [receiver], "exporters": [exporter]});
            }
        }

        processing::add(&job.processors, &job.transform, &mut config)
            .map_err(|why| Usage(why.0))?;
        if let Some(processor) = target.last_processor {
            processing::add_last(processor, &mut config);
        }
        if purpose == Purpose::Searching {
            config["service"]["telemetry"]["logs"]["level"] = json!("warn");
        }
        let with_files = |config: &Value| {
            Ok::<_, Failure>([job.processors.clone(), vec![inline(config)?]].concat())
        };

        let prints_records = job.into.as_deref().map(str::trim) == Some("-");
        let has_target = job.into.is_some();
        let mut state = None;
        let root = state::root(job.state.as_deref());
        // A preview is only noted, and so can do without a place.
        let needs_place = selection.limit.is_none() || root.is_ok();
        let is_repeatable = has_target && !prints_records && source.spool.is_none();
        if is_repeatable && purpose == Purpose::Storing && needs_place {
            let about = History {
                source: args.name(),
                target: target.name.clone(),
                condition: selection.condition.clone(),
                filter: selection.in_words(),
                ..History::default()
            };
            let run = PastRun {
                started: format!("{now:.0}"),
                from: range.start.to_string(),
                until: range.end.to_string(),
                signals: signals
                    .iter()
                    .map(|signal| signal.name().to_owned())
                    .collect(),
                shard: None,
                limit: selection.limit,
                tenant: String::new(),
                outcome: RunOutcome::Unfinished,
            };
            let config = Config::load(&with_files(&config)?, &set)?;
            state = Some(State::locate(&root?, &config, about, run, new_key(job))?);
        }
        let progress = state.as_ref().filter(|_| selection.limit.is_none());
        let keeps_progress = progress.is_some();
        if let Some(located) = progress {
            config["extensions"]["file_storage"]["directory"] = path_value(&located.directory())?;
            config["service"]["extensions"] = json!(["file_storage"]);
            config["receivers"][receiver]["storage"] = "file_storage".into();
        }
        Ok(Self {
            sources: Sources {
                config: with_files(&config)?,
                set,
                feature_gates: Vec::new(),
            },
            source: args.name(),
            by_record_time,
            filter: selection.in_words(),
            state,
            keeps_progress,
            purpose,
            prints_records,
            has_target,
            range,
            signals,
            target,
            spool: source.spool,
        })
    }

    /// The config, checked and with its secrets hidden, such that `--config` reads the same from
    /// it.
    pub fn yaml(&self) -> Result<String, Failure> {
        let config = Config::load(&self.sources.config, &self.sources.set)?;
        Collector::new(&config, &freshet::component::built_in())?;
        Ok(serde_yaml::to_string(&config.redacted())?)
    }

    /// How the command line was understood.
    pub fn introduction(&self) -> String {
        let signals = Vec::from_iter(self.signals.iter().map(|signal| signal.name())).join(", ");
        let clock = if self.by_record_time {
            "the records' own times"
        } else {
            "time of upload"
        };
        let mut text = format!(
            "source: {} ({signals})\nrange:  {}, by {clock}\n",
            self.source,
            describe_range(&self.range),
        );
        text.extend(
            self.filter
                .as_ref()
                .map(|filter| format!("filter: {filter}\n")),
        );
        if self.purpose != Purpose::Searching {
            text += &format!("into:   {}\n", self.target.name);
        }
        if self.purpose == Purpose::Storing {
            text += &format!("state:  {}\n", self.state_in_words());
        }
        text
    }

    /// `--into` as it was `typed`, unless that may hold a secret.
    pub fn target_without_secrets(&self, typed: &str) -> String {
        let Some((scheme, rest)) = typed.split_once("://") else {
            return typed.to_owned();
        };
        let credentials = rest.rsplit_once('@').unwrap_or_default().0;
        let password = credentials.split_once(':').unwrap_or_default().1;
        let is_reference =
            password.starts_with("${") && password.find('}') == Some(password.len() - 1);
        let place = self.target.name.split_once("://").unwrap_or_default().1;
        let query = if typed.contains('?') { "?..." } else { "" };
        match credentials {
            _ if query.is_empty() && (password.is_empty() || is_reference) => typed.to_owned(),
            "" => format!("{scheme}://{place}{query}"),
            _ => format!("{scheme}://USER:PASSWORD@{place}{query}"),
        }
    }

    /// Notes in the state folder that a run has begun.
    pub fn note_start(&self) {
        if let Some(state) = &self.state {
            state.note_run(RunOutcome::Unfinished);
            if self.keeps_progress {
                state.note_shards();
            }
        }
    }

    /// Notes there how it has ended.
    pub fn note_end(&self, summary: &Summary) {
        let Some(state) = &self.state else { return };
        let has_read = total(summary, "objects_read") + total(summary, "objects_already_done") > 0;
        let has_found = total(summary, "records") + total(summary, "objects_already_done") > 0;
        match summary.is_complete() {
            _ if !has_read => state.withdraw_run(),
            true if !has_found => state.withdraw_run(),
            true => state.note_run(RunOutcome::Complete),
            false => state.note_run(RunOutcome::Incomplete),
        }
    }

    /// The last line of the summary.
    pub fn conclusion(&self, summary: &Summary) -> String {
        let rerun = match (self.keeps_progress, summary.is_complete()) {
            (true, true) => "A rerun sends only what is missing; --restart reads all again",
            (true, false) => "The same command resumes",
            (false, _) => "Every run starts over",
        };
        format!(
            "state: {}\n  {} skipped as done. {rerun}\n",
            self.state_in_words(),
            objects(total(summary, "objects_already_done"))
        )
    }

    /// For `--summary`.
    pub fn about(&self) -> Map<String, Value> {
        let fields = [
            ("source", json!(self.source)),
            ("from", json!(self.range.start.to_string())),
            ("until", json!(self.range.end.to_string())),
            ("target", json!(self.target.name)),
            ("state", json!(self.progress_directory())),
        ];
        fields
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    pub fn progress_directory(&self) -> Option<String> {
        let state = self.state.as_ref().filter(|_| self.keeps_progress)?;
        Some(state.directory().display().to_string())
    }

    fn state_in_words(&self) -> String {
        match self.progress_directory() {
            Some(directory) => directory,
            None if self.prints_records => "none is kept for standard output".to_owned(),
            None if self.spool.is_some() => "none is kept for a pipe".to_owned(),
            None => "none is kept with --limit".to_owned(),
        }
    }
}

/// The two ends of the range. Without `--from` it has every time, up to any `--to`.
fn ends(
    selection: &Selection,
    is_sharded: bool,
    now: Timestamp,
) -> Result<(Moment, Moment), Usage> {
    let from = Moment::parse(selection.from.as_deref().unwrap_or(FIRST_DAY), now)
        .map_err(|why| Usage(format!("--from: {why}")))?;
    let to = match (&selection.from, selection.to.as_deref()) {
        (Some(_), to) => from.parse_end(to.unwrap_or("now"), now),
        (None, to) => Moment::parse(to.unwrap_or(LAST_DAY), now),
    };
    let to = to.map_err(|why| Usage(format!("--to: {why}")))?;
    let range = from.period.start..to.period.end;
    if range.is_empty() {
        return Err(Usage(format!(
            "the range ends before it starts: {}",
            describe_range(&range)
        )));
    }
    // Each shard works out its span from the range, so they must all have the same one.
    let is_vague = from.is_relative || to.is_relative || selection.from.is_none();
    if is_sharded && is_vague {
        return Err(Usage("--shard needs --from and --to as dates or times, so that every shard has the same range".into()));
    }
    Ok((from, to))
}

/// The sum of one figure of the summary.
pub fn total(summary: &Summary, figure: &str) -> u64 {
    let sections = summary.sections.iter();
    sections
        .filter_map(|section| section.figures.get(figure))
        .sum()
}

fn new_key(job: &Job) -> NewKey {
    match (job.same_tenant, job.new_tenant) {
        (true, _) => NewKey::Renewed,
        (_, true) => NewKey::OtherTenant,
        _ => NewKey::Unexplained,
    }
}

/// `value` with no text that a config would expand.
fn literally(value: Value) -> Value {
    match value {
        Value::String(text) => literal(&text),
        Value::Array(items) => items.into_iter().map(literally).collect(),
        Value::Object(entries) => entries
            .into_iter()
            .map(|(key, value)| (key, literally(value)))
            .collect(),
        other => other,
    }
}

/// `config` as an argument of `--config`.
fn inline(config: &Value) -> Result<String, Failure> {
    Ok(format!(
        "yaml:{}",
        serde_yaml::to_string(&without_nulls(config))?
    ))
}

/// `value` without the keys that have no value.
pub fn without_nulls(value: &Value) -> Value {
    let Value::Object(entries) = value else {
        return value.clone();
    };
    entries
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key.clone(), without_nulls(value)))
        .collect()
}

pub fn path_value(path: &Path) -> Result<Value, InvalidValue> {
    path.to_str()
        .map(literal)
        .ok_or_else(|| format!("the path {} is not UTF-8", path.display()).into())
}
