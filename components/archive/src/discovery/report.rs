//! What an inspection has found, for scripts and for people.

use std::fmt::{self, Display, Formatter};

use freshet_model::escape;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::Finding;
use super::explore::Explored;
use crate::allowance::Skew;
use crate::location::Location;
use crate::period::Period;
use crate::words::{objects, size};

pub(super) const TIME_IN_NAME: &str = "the time is in each file's name";
const MOST_ARCHIVES_SHOWN: usize = 30;

/// The archives under a prefix. Scripts rely on its serialised names.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The store's address and the prefix.
    pub source: String,
    /// By their folders.
    pub archives: Vec<ArchiveReport>,
    /// How many keys are no telemetry, or none that can be read.
    pub other_keys: u64,
    /// A few of them.
    pub other_examples: Vec<String>,
    /// How many folders were not listed to their end. They may hold further archives.
    pub unfinished_folders: usize,
    /// How far the sampled records are from their keys.
    #[serde(skip)]
    pub(crate) skew: Skew,
}

/// The objects of one writer in one folder.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ArchiveReport {
    /// The folder, as a key's beginning.
    pub folder: String,
    /// Its address.
    pub source: String,
    /// The command that replays it, which is the caller's to fill in.
    pub command: String,
    writer: Option<&'static str>,
    layout: Option<String>,
    zone: Option<String>,
    formats: Vec<&'static str>,
    #[serde(skip)]
    format_words: String,
    signals: Vec<&'static str>,
    first: Option<String>,
    last: Option<String>,
    objects: u64,
    bytes: u64,
    /// Its size was worked out from some of its folders.
    is_estimate: bool,
    /// It may be larger, and reach further.
    is_partial: bool,
    services: Vec<String>,
    fault: Option<String>,
}

impl Inspection {
    pub(super) fn new(location: &Location, findings: &[Finding], explored: &Explored) -> Self {
        Self {
            source: location.name(),
            archives: findings
                .iter()
                .map(|finding| ArchiveReport::new(location, finding, explored))
                .collect(),
            other_keys: explored.others.round() as u64,
            other_examples: explored.examples.clone(),
            unfinished_folders: explored.unfinished.len(),
            skew: Skew::default(),
        }
    }

    /// One line for each archive.
    pub(crate) fn lines(&self) -> Vec<String> {
        let shown = self.archives.iter().take(MOST_ARCHIVES_SHOWN);
        let is_partial = self.archives.len() > MOST_ARCHIVES_SHOWN || self.unfinished_folders > 0;
        let rest = is_partial.then(|| "further folders, which are searched too".to_owned());
        shown.map(ArchiveReport::line).chain(rest).collect()
    }

    pub(crate) fn has_keys(&self) -> bool {
        !self.archives.is_empty() || !self.other_examples.is_empty()
    }

    /// Whether every archive has the Collector's keys.
    pub(crate) fn has_only_partitions(&self) -> bool {
        let layouts = self
            .archives
            .iter()
            .map(|archive| archive.layout.as_deref().unwrap_or_default());
        layouts
            .into_iter()
            .all(|layout| layout.starts_with("year=%Y/month=%m/day=%d/hour=%H"))
    }
}

impl ArchiveReport {
    fn new(location: &Location, finding: &Finding, explored: &Explored) -> Self {
        let family = &finding.family;
        let is_dated = family.last.period != Period::ALWAYS && !finding.is_misleading;
        let (first, last) = match is_dated {
            true => span_of_keys(finding),
            false => finding
                .times
                .as_ref()
                .and_then(|times| instant(*times.start()).zip(instant(*times.end())))
                .unzip(),
        };
        let zone = match (location.selection.layout.zone().iana_name(), finding.offset) {
            _ if !is_dated => None,
            (_, Some(Offset::UTC)) => Some("UTC".to_owned()),
            (_, Some(offset)) => Some(format!("UTC{offset}")),
            (name, None) => name
                .filter(|_| location.selection.key_reader().has_named_zone())
                .map(str::to_owned),
        };
        let descriptions = finding.formats.iter().map(|format| format.description());
        let touches =
            |folder: &String| folder.starts_with(&family.root) || family.root.starts_with(folder);
        Self {
            folder: family.root.clone(),
            source: format!("{}{}", location.store.address(), family.root),
            command: String::new(),
            writer: family
                .writer
                .map(|writer| writer.name)
                .filter(|name| !name.is_empty()),
            layout: is_dated.then(|| family.layout.clone()),
            zone,
            formats: finding.formats.iter().map(|format| format.name()).collect(),
            format_words: Vec::from_iter(descriptions).join(", "),
            signals: finding.signals.iter().map(|signal| signal.name()).collect(),
            first: first.map(|time| format!("{time:.0}")),
            last: last.map(|time| format!("{time:.0}")),
            objects: (family.objects.round() as u64).max(1),
            bytes: family.bytes.round() as u64,
            is_estimate: explored.is_estimate
                && family.objects > location.selection.page_size as f64,
            is_partial: explored.unfinished.iter().any(touches),
            services: finding.services.iter().cloned().collect(),
            fault: finding.fault.as_ref().map(ToString::to_string),
        }
    }

    /// For someone who has asked for a range that it does not have.
    pub(crate) fn hint(&self) -> String {
        let time = self
            .last
            .as_ref()
            .map(|last| format!(", for example of {last}"));
        format!("there are {}{}", self.line(), time.unwrap_or_default())
    }

    fn line(&self) -> String {
        let mut line = match self.format_words.as_str() {
            "" => "objects".to_owned(),
            "OTLP" => "OTLP objects".to_owned(),
            formats => formats.to_owned(),
        };
        line.extend(self.writer.map(|writer| format!(" ({writer})")));
        line += &format!(" in {}", escape::line(&self.source));
        match &self.layout {
            Some(layout) if layout != TIME_IN_NAME => line += &format!(", under {layout}"),
            Some(_) => {}
            None => line += ", whose keys do not tell the time, so all are read",
        }
        if let Some(zone) = self
            .zone
            .as_ref()
            .filter(|zone| zone.starts_with("UTC") && *zone != "UTC")
        {
            line += &format!(
                "; the keys seem to be in {zone}, so those hours are read too (--zone names it)"
            );
        }
        line
    }
}

/// The first and the last second that the keys stand for.
fn span_of_keys(finding: &Finding) -> (Option<Timestamp>, Option<Timestamp>) {
    let ahead = SignedDuration::from_secs(finding.offset.map_or(0, Offset::seconds).into());
    let first = finding.family.first.period.start - ahead;
    let last = finding.family.last.period.end - ahead - SignedDuration::from_secs(1);
    let Some(sampled) = &finding.times else {
        return (Some(first), Some(last));
    };
    let first_sampled = instant(*sampled.start()).unwrap_or(first);
    let last_sampled = instant(*sampled.end()).unwrap_or(last);
    (Some(first.min(first_sampled)), Some(last.max(last_sampled)))
}

fn instant(nanos: u64) -> Option<Timestamp> {
    Timestamp::from_nanosecond(nanos.into()).ok()
}

impl Display for ArchiveReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let time = self
            .first
            .as_ref()
            .zip(self.last.as_ref())
            .map(|(first, last)| match &self.layout {
                None => format!("{first} to {last}, in a sample"),
                Some(_) if self.is_partial => format!("{first} to {last}, or longer"),
                Some(_) => format!("{first} to {last}"),
            });
        let qualifier = match (self.is_partial, self.is_estimate) {
            (true, _) => "at least ",
            (_, true) => "about ",
            _ => "",
        };
        let unknown_zone = self.layout.as_ref().map(|_| "not known".to_owned());
        let rows = [
            (
                "writer",
                Some(self.writer.unwrap_or("not known").to_owned()),
            ),
            (
                "layout",
                Some(
                    self.layout
                        .as_deref()
                        .unwrap_or("the keys do not tell the time")
                        .to_owned(),
                ),
            ),
            ("zone", self.zone.clone().or(unknown_zone)),
            ("format", Some(self.format_words.clone())),
            ("signals", Some(self.signals.join(", "))),
            ("time", time),
            (
                "size",
                Some(format!(
                    "{qualifier}{}, {}",
                    objects(self.objects),
                    size(self.bytes)
                )),
            ),
            ("services", Some(self.services.join(", "))),
            (
                "problem",
                self.fault
                    .as_ref()
                    .map(|fault| format!("a sample could not be read: {fault}")),
            ),
            ("replay", Some(self.command.clone())),
        ];
        writeln!(f, "{}", escape::line(&self.source))?;
        for (label, value) in rows {
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                writeln!(f, "  {:<9} {}", format!("{label}:"), escape::line(&value))?;
            }
        }
        Ok(())
    }
}

impl Display for Inspection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for archive in self.archives.iter().take(MOST_ARCHIVES_SHOWN) {
            writeln!(f, "{archive}")?;
        }
        match self.archives.len() {
            0 => writeln!(
                f,
                "No telemetry was found in {}.",
                escape::line(&self.source)
            )?,
            count if count > MOST_ARCHIVES_SHOWN => {
                writeln!(
                    f,
                    "There are {} more archives, which --json shows.",
                    count - MOST_ARCHIVES_SHOWN
                )?;
            }
            _ => {}
        }
        if !self.other_examples.is_empty() {
            let examples = self.other_examples.join(", ");
            let count = objects(self.other_keys.max(1));
            writeln!(
                f,
                "Not telemetry, or not readable: {count}, such as {}.",
                escape::line(&examples)
            )?;
        }
        if self.unfinished_folders > 0 {
            writeln!(
                f,
                "Some folders were too large or too many to list. To see more of one, inspect it by itself."
            )?;
        }
        Ok(())
    }
}
