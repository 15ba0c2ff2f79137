//! The options that choose records, which searches and replays share.

use std::path::Path;

use clap::{Args, ValueEnum};
use freshet_archive::{Filter, FilterSettings, Where};
use freshet_config::InvalidValue;
use freshet_model::Signal;

use crate::index;
use crate::source::SourceArgs;

const HEADING: &str = "Choosing records";

/// Which records are wanted.
#[derive(Args, Clone, Default, PartialEq)]
pub struct Selection {
    /// The start: 2024-03-01, '2024-03-01 13:00', 'last tuesday 13:00', RFC 3339 or '3h ago'. UTC
    /// unless an offset or a zone's name follows [default for files: the first record]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = HEADING)]
    pub from: Option<String>,
    /// The end, which is included: all of a date's day, or of a minute. 15:00 is the next such time
    /// after the start [default: now]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = HEADING)]
    pub to: Option<String>,
    /// Every record, whatever its time. A bucket needs this or --from
    #[arg(long, conflicts_with = "from", help_heading = HEADING)]
    pub all: bool,
    /// Only these signals [default: all that the other options apply to]
    #[arg(long, value_enum, value_delimiter = ',', ignore_case = true, help_heading = HEADING)]
    signal: Vec<SignalName>,
    /// Only records with this text in their body or in an attribute. It may also follow SOURCE
    #[arg(long, allow_hyphen_values = true, help_heading = HEADING)]
    pub text: Option<String>,
    /// The text is a regular expression
    #[arg(long, help_heading = HEADING)]
    regex: bool,
    /// Ignore case in the text, in services and in attributes' values
    #[arg(long, short, help_heading = HEADING)]
    ignore_case: bool,
    /// Only these services
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = HEADING)]
    service: Vec<String>,
    /// Only this severity and those above it. A span that failed is an error
    #[arg(long, value_name = "LEVEL", help_heading = HEADING)]
    severity: Option<String>,
    /// Only the spans and logs of these traces
    #[arg(long, value_name = "ID", value_delimiter = ',', help_heading = HEADING)]
    pub trace: Vec<String>,
    /// Only records with this attribute, of their own or of their resource, whatever its type
    #[arg(long, value_name = "KEY[=VALUE]", help_heading = HEADING)]
    attr: Vec<String>,
    /// Only records of which this OTTL condition is true, such as 'log.severity_number >= 17'
    #[arg(long = "where", value_name = "CONDITION", help_heading = HEADING)]
    pub condition: Option<String>,
    /// Also every span and log in the range that shares a trace with a match. This reads twice
    #[arg(long, help_heading = HEADING)]
    pub whole_traces: bool,
    /// Select by the records' own times. This is the default
    #[arg(long, help_heading = HEADING)]
    by_record_time: bool,
    /// Select whole objects by when they were uploaded, whatever the times of their records
    #[arg(long, conflicts_with_all = ["by_record_time", "upload_allowance"], help_heading = HEADING)]
    pub by_upload_time: bool,
    /// How far from the range to look for its records [default: 1h, and up to 24h if records show
    /// the need]
    #[arg(long, value_name = "DURATION", help_heading = HEADING)]
    pub upload_allowance: Option<String>,
    /// Count the run as complete although keys in another layout look like telemetry of the range
    #[arg(long, help_heading = HEADING)]
    pub ignore_other_layouts: bool,
    /// Stop after so many records. Such a preview keeps no progress
    #[arg(long, value_name = "RECORDS", value_parser = clap::value_parser!(u32).range(1..), help_heading = HEADING)]
    pub limit: Option<u32>,
    /// Where `freshet index` has stored its index [default: FRESHET_INDEX, else
    /// ~/.cache/freshet/index]
    #[arg(long, value_name = "URL", alias = "store", help_heading = HEADING)]
    index: Option<String>,
    /// Read and parse every object of the range, whatever an index says of it
    #[arg(long, help_heading = HEADING)]
    pub scan: bool,
    /// The traces of the matches, once a first pass has found them.
    #[arg(skip)]
    matched_traces: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum SignalName {
    #[value(alias = "log")]
    Logs,
    #[value(alias = "metric")]
    Metrics,
    #[value(aliases = ["trace", "spans"])]
    Traces,
}

impl From<SignalName> for Signal {
    fn from(name: SignalName) -> Self {
        match name {
            SignalName::Logs => Self::Logs,
            SignalName::Metrics => Self::Metrics,
            SignalName::Traces => Self::Traces,
        }
    }
}

impl Selection {
    fn matching(&self) -> FilterSettings {
        let mut filter = FilterSettings::default();
        filter.text.clone_from(&self.text);
        filter.regex = self.regex;
        filter.ignore_case = self.ignore_case;
        filter.services.clone_from(&self.service);
        filter.severity.clone_from(&self.severity);
        filter.traces.clone_from(&self.trace);
        filter.attributes.clone_from(&self.attr);
        filter
    }

    /// Widens it to the `traces` that its matches are of. A limit has chosen those, and would only
    /// cut them.
    pub fn widen_to(&mut self, traces: Vec<String>) {
        if self.limit.is_none() || traces.is_empty() {
            self.matched_traces = traces;
            return;
        }
        let narrow = std::mem::take(self);
        *self = Self {
            from: narrow.from,
            to: narrow.to,
            all: narrow.all,
            by_upload_time: narrow.by_upload_time,
            upload_allowance: narrow.upload_allowance,
            ignore_other_layouts: narrow.ignore_other_layouts,
            index: narrow.index,
            scan: narrow.scan,
            trace: traces,
            ..Self::default()
        };
    }

    /// The place of the index of `source`, if there may be one.
    pub fn index(&self, source: &SourceArgs) -> Result<Option<String>, InvalidValue> {
        let place = index::place(self.index.as_deref(), source);
        let may_exist = |place: &String| place.contains("://") || Path::new(place).is_dir();
        match place {
            Some(place) if self.index.is_some() && !may_exist(&place) => {
                Err(format!("--index: {place} is no directory").into())
            }
            place => Ok(place.filter(may_exist)),
        }
    }

    /// For the receiver.
    pub fn filter(&self) -> Result<FilterSettings, InvalidValue> {
        let mut filter = self.matching();
        if !self.matched_traces.is_empty() {
            let signals = self.matching_signals()?.into_iter();
            filter.signals = signals.map(|signal| signal.name().to_owned()).collect();
            filter.whole_traces.clone_from(&self.matched_traces);
        }
        Ok(filter)
    }

    /// The signals to read.
    pub fn signals(&self) -> Result<Vec<Signal>, InvalidValue> {
        let matching = self.matching_signals()?;
        let is_in_traces =
            |signal: &Signal| !self.matched_traces.is_empty() && *signal != Signal::Metrics;
        let is_read = |signal: &Signal| matching.contains(signal) || is_in_traces(signal);
        Ok(Signal::OTLP.into_iter().filter(is_read).collect())
    }

    /// Those that were asked for, or else all whose records can match.
    fn matching_signals(&self) -> Result<Vec<Signal>, InvalidValue> {
        if self.regex && self.text.is_none() {
            return Err("--regex says how to read the text, and there is none".into());
        }
        let of_where = |why| InvalidValue(format!("--where: {why}"));
        let condition = self
            .condition
            .as_deref()
            .map(Where::compile)
            .transpose()
            .map_err(of_where)?;
        let mut signals = Vec::from(Signal::OTLP);
        if !self.signal.is_empty() {
            signals.retain(|signal| {
                self.signal
                    .iter()
                    .any(|name| Signal::from(*name) == *signal)
            });
            condition
                .map_or(Ok(()), |condition| condition.check(&signals))
                .map_err(of_where)?;
        } else if let Some(condition) = condition {
            signals = condition.signals();
        }
        let filter = Filter::new(&self.matching())?;
        signals.retain(|signal| filter.may_match(*signal));
        if signals.is_empty() {
            return Err("metrics have no severity and no trace".into());
        }
        Ok(signals)
    }

    /// What it asks of a record apart from `--where`, as that would be typed.
    pub fn in_words(&self) -> Option<String> {
        let flags = [
            ("--regex", self.regex),
            ("-i", self.ignore_case),
            ("--whole-traces", self.whole_traces),
        ];
        let values = [
            ("--text", self.text.as_slice()),
            ("--service", &self.service),
            ("--severity", self.severity.as_slice()),
            ("--trace", &self.trace),
            ("--attr", &self.attr),
        ];
        let mut words = Vec::new();
        for (option, values) in values {
            words.extend(
                values
                    .iter()
                    .map(|value| format!("{option} {}", freshet_model::escape::shell_word(value))),
            );
        }
        words.extend(
            flags
                .into_iter()
                .filter(|(_, is_given)| *is_given)
                .map(|(flag, _)| flag.to_owned()),
        );
        (!words.is_empty()).then(|| words.join(" "))
    }
}
