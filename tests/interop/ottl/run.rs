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
    /// At load, with this message.
    Refused(String),
    Wrote(Leaves),
}

pub fn in_go(cases: &[Case], request: &Request) -> Vec<Outcome> {
    outcomes(cases, request.signal, "otlp", |config| {
        Peer::validate(config.clone())?;
        let peer = Peer::start(config);
        // A pipeline that propagates an error makes this a refusal. The others still get the data.
        let _ = peer.try_send(request);
        peer.stop();
        Ok(())
    })
}

pub fn in_freshet(cases: &[Case], request: &Request) -> Vec<Outcome> {
    let archive = TempDir::new().unwrap();
    write_file(&archive.path().join(key("13:00", &format!("{}_0.json", request.signal))), &request.json);
    outcomes(cases, request.signal, "filerehydration", |config| {
        let mut job = Job::replay(archive.path());
        let output = job.config(json!({"exporters": {"sqlite": null}})).config(config).run();
        // 3 follows a propagated error.
        if matches!(output.code, Some(0 | 3)) { Ok(()) } else { Err(output.stderr) }
    })
}

/// `attempt` runs a configuration or says why it cannot. It is repeated without the cases that it names.
fn outcomes(
    cases: &[Case],
    signal: &str,
    receiver: &str,
    attempt: impl Fn(Value) -> Result<(), String>,
) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for cases in cases.chunks(CASES_PER_START) {
        let directory = TempDir::new().unwrap();
        let mut refusals = BTreeMap::new();
        loop {
            let left = cases.iter().enumerate().filter(|(number, _)| !refusals.contains_key(number));
            let Err(message) = attempt(config(left, signal, receiver, directory.path())) else { break };
            let known = refusals.len();
            for number in 0..cases.len() {
                if let Some((_, why)) = message.split_once(&name(number)) {
                    let why = why.split("processors::").next().unwrap().trim_matches([':', ' ', '\n']);
                    refusals.insert(number, why.to_owned());
                }
            }
            assert!(refusals.len() > known, "{message}");
        }
        outcomes.extend((0..cases.len()).map(|number| match refusals.remove(&number) {
            Some(why) => Outcome::Refused(why),
            None => {
                Outcome::Wrote(leaves::of(&fs::read_to_string(directory.path().join(name(number))).unwrap()))
            }
        }));
    }
    outcomes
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
    let mut config = json!({"service": {"pipelines": {"logs": null, "metrics": null, "traces": null}}});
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
