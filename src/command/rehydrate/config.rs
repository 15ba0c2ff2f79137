//! The config that a command line stands for, and how it is put to the user.

use std::ops::Range;
use std::path::Path;

use freshet_archive::Where;
use freshet_archive::time::describe_range;
use freshet_archive::words::objects;
use freshet_config::import::literal;
use freshet_config::{Config, InvalidValue};
use freshet_model::Signal;
use freshet_runtime::{Collector, Summary};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::moment::Moment;
use super::state::State;
use super::target::Target;
use super::{Job, source};
use crate::cli::Sources;
use crate::{Failure, Usage};

pub struct Replay {
    pub sources: Sources,
    /// `None` for a run that keeps no progress.
    pub state: Option<State>,
    pub prints_records: bool,
    pub has_target: bool,
    source: String,
    range: Range<Timestamp>,
    by_record_time: bool,
    signals: Vec<Signal>,
    target: Target,
}

impl Replay {
    pub fn new(job: &Job, set: Vec<String>) -> Result<Self, Failure> {
        let now = Timestamp::now();
        let moment =
            |flag, text| Moment::parse(text, now).map_err(|why| Usage(format!("{flag}: {why}")));
        let from = moment("--from", &job.from)?;
        let to = moment("--to", job.to.as_deref().unwrap_or("now"))?;
        let range = from.period.start..to.period.end;
        if range.is_empty() {
            return Err(Usage(format!(
                "the range ends before it starts: {}",
                describe_range(&range)
            ))
            .into());
        }
        let target = match &job.into {
            Some(url) => {
                Target::parse(url, job.table_prefix.as_deref()).map_err(|why| Usage(why.0))?
            }
            None => Target::nowhere(),
        };
        let signals = signals(job).map_err(|why| Usage(format!("--where: {why}")))?;
        let by_record_time = job.by_record_time || !job.by_upload_time;
        let (receiver, mut settings) = source::receiver(job)?;
        for (key, value) in [
            ("starting_time", json!(from.absolute)),
            ("ending_time", json!(to.absolute)),
            ("max_empty_polls", json!(0)),
            ("by_record_time", json!(by_record_time.then_some(true))),
            (
                "upload_allowance",
                json!(job.upload_allowance.as_deref().map(literal::<String>)),
            ),
            (
                "ignore_other_layouts",
                json!(job.ignore_other_layouts.then_some(true)),
            ),
            (
                "allow_changed_processors",
                json!(job.allow_changed_processors.then_some(true)),
            ),
            (
                "where",
                json!(job.condition.as_deref().map(literal::<String>)),
            ),
            ("limit", json!(job.limit)),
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

        let prints_records = target.kind == "file";
        let has_target = job.into.is_some();
        let mut state = None;
        if has_target && !prints_records && job.limit.is_none() {
            let located = State::locate(
                job.state.as_deref(),
                &Config::load(&[inline(&config)?], &set)?,
            )?;
            config["extensions"]["file_storage"]["directory"] = path_value(&located.directory())?;
            config["service"]["extensions"] = json!(["file_storage"]);
            config["receivers"][receiver]["storage"] = "file_storage".into();
            state = Some(located);
        }
        Ok(Self {
            sources: Sources {
                config: vec![inline(&config)?],
                set,
                feature_gates: Vec::new(),
            },
            source: job.source.clone(),
            by_record_time,
            state,
            prints_records,
            has_target,
            range,
            signals,
            target,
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
        format!(
            "source: {} ({signals})\nrange:  {}, by {clock}\ninto:   {}\nstate:  {}\n",
            self.source,
            describe_range(&self.range),
            self.target.name,
            self.state_in_words()
        )
    }

    /// The last line of the summary.
    pub fn conclusion(&self, summary: &Summary) -> String {
        let done = summary
            .sections
            .iter()
            .filter_map(|section| section.figures.get("objects_already_done"))
            .sum();
        let restart = match &self.state {
            Some(_) if summary.is_complete() => {
                "A rerun sends only what is new; --restart sends all again"
            }
            Some(_) => "The same command resumes; --restart sends all again",
            None => "Every run starts over, as with --restart",
        };
        format!(
            "state: {}\n  {} skipped as done. {restart}\n",
            self.state_in_words(),
            objects(done)
        )
    }

    /// For `--summary`.
    pub fn about(&self) -> Map<String, Value> {
        let fields = [
            ("source", json!(self.source)),
            ("from", json!(self.range.start.to_string())),
            ("until", json!(self.range.end.to_string())),
            ("target", json!(self.target.name)),
            (
                "state",
                json!(
                    self.state
                        .as_ref()
                        .map(|state| state.directory().display().to_string())
                ),
            ),
        ];
        fields
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    fn state_in_words(&self) -> String {
        match &self.state {
            Some(state) => state.directory().display().to_string(),
            None if self.prints_records => "none is kept for standard output".to_owned(),
            None => {
                "none is kept with --limit, so a later run stores these records again".to_owned()
            }
        }
    }
}

/// Those that were asked for, or else all that the condition can test.
fn signals(job: &Job) -> Result<Vec<Signal>, InvalidValue> {
    let condition = job.condition.as_deref().map(Where::compile).transpose()?;
    if job.signal.is_empty() {
        return Ok(condition.map_or(Signal::OTLP.into(), |condition| condition.signals()));
    }
    let mut signals = Vec::from(Signal::OTLP);
    signals.retain(|signal| job.signal.iter().any(|name| Signal::from(*name) == *signal));
    condition.map_or(Ok(()), |condition| condition.check(&signals))?;
    Ok(signals)
}

/// `config` as an argument of `--config`, without the keys that have no value.
fn inline(config: &Value) -> Result<String, Failure> {
    fn pruned(value: &Value) -> Value {
        let Value::Object(entries) = value else {
            return value.clone();
        };
        entries
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), pruned(value)))
            .collect()
    }
    Ok(format!("yaml:{}", serde_yaml::to_string(&pruned(config))?))
}

pub fn path_value(path: &Path) -> Result<Value, InvalidValue> {
    path.to_str()
        .map(literal)
        .ok_or_else(|| format!("the path {} is not UTF-8", path.display()).into())
}
