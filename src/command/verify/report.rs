//! The findings of `freshet verify`, for people and for scripts.

use std::collections::BTreeMap;
use std::fmt;

use freshet_model::{Minute, Signal, escape};
use freshet_runtime::{Census, Summary, Verdict};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

const FORMAT: u32 = 1;
const MOST_BUCKETS: usize = 24;
/// The lengths that a bucket can have, in minutes.
const BUCKET_MINUTES: [i64; 9] = [1, 5, 15, 60, 360, 1440, 10_080, 43_200, 525_600];
const BAR_WIDTH: u64 = 24;

pub struct Report {
    verdicts: BTreeMap<Signal, Verdict>,
    /// Why some of the range could not be compared.
    problems: Vec<String>,
    repair: String,
}

impl Report {
    pub fn new(verdicts: BTreeMap<Signal, Verdict>, summary: &Summary, repair: String) -> Self {
        let troubled = summary.sections.iter().filter(|section| !section.complete);
        let lines =
            troubled.flat_map(|section| std::iter::once(&section.headline).chain(&section.details));
        Self {
            verdicts,
            problems: lines.cloned().collect(),
            repair,
        }
    }

    fn sum(&self, figure: impl Fn(&Verdict) -> u64) -> u64 {
        self.verdicts.values().map(figure).sum()
    }

    /// Whether every record is known to be stored once.
    pub fn is_sound(&self) -> bool {
        let faults =
            self.sum(|verdict| verdict.total.missing + verdict.total.doubled + verdict.unchecked);
        let in_part = self.sum(|verdict| verdict.stored_in_part);
        faults + in_part == 0 && self.problems.is_empty()
    }

    fn repair(&self) -> Option<&str> {
        (self.sum(|verdict| verdict.total.missing) > 0).then_some(&self.repair)
    }

    pub fn json(&self, mut about: Map<String, Value>) -> Value {
        let signal = |(signal, verdict): (&Signal, &Verdict)| {
            let (minutes, buckets) = histogram(verdict);
            let bucket = |(minute, census): (Minute, Census)| {
                let mut bucket = json!(census);
                bucket["from"] = start_of(minute).to_string().into();
                bucket
            };
            let findings = json!({
                "records": verdict.total.stored + verdict.total.missing + verdict.unchecked,
                "stored": verdict.total.stored,
                "missing": verdict.total.missing,
                "doubled": verdict.total.doubled,
                "stored_in_part": verdict.stored_in_part,
                "unchecked": verdict.unchecked,
                "other_rows": verdict.other_rows,
                "bucket_seconds": minutes * 60,
                "histogram": Vec::from_iter(buckets.into_iter().map(bucket)),
                "missing_examples": verdict.missing_examples,
                "doubled_examples": verdict.doubled_examples,
                "near_match": verdict.near_match,
            });
            (signal.name().to_owned(), findings)
        };
        about.remove("state");
        let mut report = Value::Object(about);
        report["format"] = FORMAT.into();
        report["complete"] = self.is_sound().into();
        report["signals"] = Value::Object(self.verdicts.iter().map(signal).collect());
        report["problems"] = json!(self.problems);
        report["repair"] = json!(self.repair());
        report
    }

    fn conclusion(&self) -> Vec<String> {
        let mut lines = self.problems.clone();
        if let Some(repair) = self.repair() {
            lines.push(format!("To store what is missing, run: {repair}"));
        }
        if self.sum(|verdict| verdict.total.doubled) > 0 {
            lines.push("Freshet deletes no row. To be rid of doubled ones, delete the rows of their minutes and replay those.".to_owned());
        }
        match self.sum(|verdict| verdict.total.stored) {
            _ if !self.is_sound() => {}
            0 => {
                lines.push("The range and the filters select no record of the archive.".to_owned())
            }
            _ => lines.push("Every record is stored, and none twice.".to_owned()),
        }
        lines
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signals = self
            .verdicts
            .iter()
            .flat_map(|(signal, verdict)| lines_of(*signal, verdict));
        signals
            .chain(self.conclusion())
            .try_for_each(|line| writeln!(f, "{}", escape::line(&line)))
    }
}

fn lines_of(signal: Signal, verdict: &Verdict) -> Vec<String> {
    let total = verdict.total;
    let records = total.stored + total.missing + verdict.unchecked;
    if records + verdict.other_rows == 0 {
        return Vec::new();
    }
    let mut lines = vec![format!(
        "{signal}: {records} in the archive; {} stored, {} missing, {} doubled; {} other rows",
        total.stored, total.missing, total.doubled, verdict.other_rows
    )];
    if verdict.unchecked > 0 {
        lines.push(format!(
            "  {} are for tables that cannot be read back",
            verdict.unchecked
        ));
    }
    if let Some(why) = &verdict.why_in_part {
        lines.push(format!(
            "  {} lack something; of the first, {why}",
            verdict.stored_in_part
        ));
    }
    let (_, buckets) = histogram(verdict);
    let tallest = buckets
        .values()
        .map(|census| census.stored + census.missing)
        .max()
        .unwrap_or(0);
    if tallest > 0 {
        lines.push(format!(
            "  {:16}  {:>10} {:>10} {:>10}",
            "UTC", "stored", "missing", "doubled"
        ));
    }
    for (minute, census) in buckets {
        let bar = |mark: &str, records: u64| {
            mark.repeat((records * BAR_WIDTH).div_ceil(tallest.max(1)) as usize)
        };
        lines.push(format!(
            "  {}  {:>10} {:>10} {:>10}  {}{}",
            start_of(minute).strftime("%F %R"),
            census.stored,
            census.missing,
            census.doubled,
            bar("#", census.stored),
            bar(".", census.missing),
        ));
    }
    lines.extend(
        verdict
            .missing_examples
            .iter()
            .map(|example| format!("  missing: {example}")),
    );
    lines.extend(
        verdict
            .doubled_examples
            .iter()
            .map(|example| format!("  doubled: {example}")),
    );
    lines.extend(verdict.near_match.iter().map(|pair| format!("  {pair}")));
    lines.push(String::new());
    lines
}

/// The length of the buckets in minutes, and those that have any record by their first minute.
fn histogram(verdict: &Verdict) -> (i64, BTreeMap<Minute, Census>) {
    let mut histogram = (1, BTreeMap::new());
    for length in BUCKET_MINUTES {
        histogram = (length, BTreeMap::new());
        for (minute, census) in &verdict.minutes {
            *histogram
                .1
                .entry(minute - minute.rem_euclid(length))
                .or_default() += *census;
        }
        if histogram.1.len() <= MOST_BUCKETS {
            break;
        }
    }
    histogram
}

fn start_of(minute: Minute) -> Timestamp {
    Timestamp::from_second(minute * 60).unwrap_or(Timestamp::MAX)
}
