//! Many cases in one start of a collector: each has a pipeline and an output file of its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::cases::Case;
use super::leaves::{self, Leaves};
use crate::input::Request;
use crate::peer::Peer;
use crate::support::fixtures::{key, write_file};
use crate::support::job::Job;

/// Each case keeps a file open, and some systems allow a process only 256.
const CASES_PER_START: usize = 200;

#[derive(PartialEq)]
pub enum Outcome {
    /// At load, or by crashing.
    Refused(String),
    Wrote(Leaves),
}

pub fn in_go(cases: &[Case], request: &Request) -> Vec<Outcome> {
    outcomes(cases, request.signal, "otlp", &|config| {
        Peer::validate(config.clone())?;
        let peer = Peer::start(config);
        // A pipeline that propagates an error makes this a refusal. The others still get the data.
        let _ = peer.try_send(request);
        if peer.stop().contains("panic serving") {
            Err("it panics".into())
        } else {
            Ok(())
        }
    })
}

pub fn in_freshet(cases: &[Case], request: &Request) -> Vec<Outcome> {
    let archive = TempDir::new().unwrap();
    write_file(
        &archive
            .path()
            .join(key("13:00", &format!("{}_0.json", request.signal))),
        &request.json,
    );
    outcomes(cases, request.signal, "filerehydration", &|config| {
        let mut job = Job::replay(archive.path());
        let output = job
            .config(json!({"exporters": {"sqlite": null}}))
            .config(config)
            .run();
        // 3 follows a propagated error.
        if matches!(output.code, Some(0 | 3)) {
            Ok(())
        } else {
            Err(output.stderr)
        }
    })
}

/// `attempt` runs a configuration or says why it cannot. It is repeated without the cases that it
/// names, or on each half of them if it names none.
fn outcomes(
    cases: &[Case],
    signal: &str,
    receiver: &str,
    attempt: &dyn Fn(Value) -> Result<(), String>,
) -> Vec<Outcome> {
    let by_halves = || {
        cases
            .chunks(cases.len().div_ceil(2))
            .flat_map(|half| outcomes(half, signal, receiver, attempt))
            .collect()
    };
    if cases.len() > CASES_PER_START {
        return by_halves();
    }
    let directory = TempDir::new().unwrap();
    let mut refusals = BTreeMap::new();
    while refusals.len() < cases.len() {
        let left = cases
            .iter()
            .enumerate()
            .filter(|(number, _)| !refusals.contains_key(number));
        let Err(message) = attempt(config(left, signal, receiver, directory.path())) else {
            break;
        };
        let known = refusals.len();
        refusals.extend((0..cases.len()).filter_map(|number| {
            let why = message
                .split_once(&name(number))?
                .1
                .split("processors::")
                .next()?;
            Some((number, why.trim_matches([':', ' ', '\n']).to_owned()))
        }));
        if refusals.len() == known {
            return if cases.len() == 1 {
                vec![Outcome::Refused(message)]
            } else {
                by_halves()
            };
        }
    }
    let written =
        |number| leaves::of(&fs::read_to_string(directory.path().join(name(number))).unwrap());
    (0..cases.len())
        .map(|number| {
            refusals
                .remove(&number)
                .map_or_else(|| Outcome::Wrote(written(number)), Outcome::Refused)
        })
        .collect()
}

fn name(number: usize) -> String {
    format!("case{number:03}")
}

fn config<'a>(
    cases: impl Iterator<Item = (usize, &'a Case)>,
    signal: &str,
    receiver: &str,
    directory: &Path,
) -> Value {
    let mut config =
        json!({"service": {"pipelines": {"logs": null, "metrics": null, "traces": null}}});
    for (number, case) in cases {
        let [processor, exporter, pipeline] =
            [case.processor, "file", signal].map(|kind| format!("{kind}/{}", name(number)));
        config["processors"][&processor] = case.settings.clone();
        config["exporters"][&exporter] = json!({"path": directory.join(name(number))});
        config["service"]["pipelines"][pipeline] =
            json!({"receivers": [receiver], "processors": [processor], "exporters": [exporter]});
    }
    config
}
