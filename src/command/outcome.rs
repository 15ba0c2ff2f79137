//! How a run ended, for scripts: the exit code, and the JSON of `--summary`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use freshet_model::escape;
use freshet_runtime::Summary;
use serde_json::{Map, Value, json};

use crate::{CANNOT_START, Failure, NOT_ALL_DELIVERED, Usage, WRONG_USAGE, terminal};

const FORMAT: u32 = 1;

pub fn exit_code(ended: Result<&Summary, &Failure>) -> u8 {
    match ended {
        Ok(summary) if summary.is_complete() => 0,
        Ok(_) => NOT_ALL_DELIVERED,
        Err(error) if error.is::<Usage>() => WRONG_USAGE,
        Err(_) => CANNOT_START,
    }
}

#[derive(Default)]
pub struct Outcome {
    /// What was asked for, as far as the command knows.
    pub about: Map<String, Value>,
}

impl Outcome {
    /// Runs `work`, and writes how it ended to any `file`, also if it could not start.
    pub fn record(
        file: Option<&Path>,
        work: impl FnOnce(&mut Self) -> Result<Summary, Failure>,
    ) -> Result<ExitCode, Failure> {
        // Emptied first, so that a bad path shows at once and a kill never leaves an earlier run's
        // outcome.
        let create = |path| {
            File::create(path)
                .map_err(|error| format!("--summary {}: {error}", Path::display(path)))
        };
        let file = file.map(create).transpose()?;
        let started = Instant::now();
        let mut outcome = Self::default();
        let ended = work(&mut outcome);
        if let Some(mut file) = file {
            let json = format!("{:#}\n", outcome.json(ended.as_ref(), started));
            if let Err(error) = file.write_all(escape::lines(json).to_string().as_bytes()) {
                terminal::error(format_args!("cannot write the summary: {error}"));
            }
        }
        Ok(exit_code(Ok(&ended?)).into())
    }

    fn json(self, ended: Result<&Summary, &Failure>, started: Instant) -> Value {
        let sections = ended.map_or(&[][..], |summary| &summary.sections);
        let mut totals = BTreeMap::<_, u64>::new();
        for (name, figure) in sections.iter().flat_map(|section| &section.figures) {
            *totals.entry(*name).or_default() += figure;
        }
        let components = sections.iter().map(|section| {
            json!({"headline": section.headline, "details": section.details, "complete": section.complete})
        });
        let mut outcome = json!({
            "format": FORMAT,
            "complete": ended.is_ok_and(Summary::is_complete),
            "exit_code": exit_code(ended),
            "error": ended.err().map(ToString::to_string),
            "seconds": started.elapsed().as_millis() as f64 / 1000.0,
            "totals": totals,
            "components": Vec::from_iter(components),
        });
        self.about
            .into_iter()
            .for_each(|(name, value)| outcome[name] = value);
        outcome
    }
}
