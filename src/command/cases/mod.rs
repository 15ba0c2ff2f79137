//! `freshet test`: sample records through a pipeline's processors, and a diff against what was
//! expected.

mod records;

use std::fmt::Write;
use std::path::Path;

use freshet_config::{ComponentId, Config};
use freshet_model::escape;
use freshet_runtime::{Registry, try_processors};
use serde::Deserialize;
use serde_json::Value;
use serde_yaml::Value as Yaml;

use self::records::Record;

freshet_model::reason! {
    /// A file of cases that cannot be run, as opposed to a case that fails.
    pub struct CaseError;
}

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cases {
    pipeline: Option<ComponentId>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    pipeline: Option<ComponentId>,
    input: Vec<Record>,
    expect: Vec<Record>,
}

/// The report, and whether every case passed.
pub fn run(config: &Config, registry: &Registry, path: &Path) -> Result<(String, bool), CaseError> {
    let in_file = |why: String| format!("{}: {why}", path.display());
    let Cases { pipeline, cases } = read(path).map_err(|why| in_file(why.0))?;
    let mut report = String::new();
    let mut failed = 0;
    for case in &cases {
        let pipeline = case.pipeline.as_ref().or(pipeline.as_ref());
        let differences = try_case(config, registry, pipeline, case);
        let differences =
            differences.map_err(|why| in_file(format!("case {:?}: {why}", case.name)))?;
        failed += usize::from(!differences.is_empty());
        let verdict = if differences.is_empty() {
            "ok  "
        } else {
            "FAIL"
        };
        let _ = writeln!(report, "{verdict} {}", escape::line(&case.name));
        report.extend(
            differences
                .iter()
                .map(|line| format!("       {}\n", escape::line(line))),
        );
    }
    let _ = writeln!(report, "{} passed, {failed} failed", cases.len() - failed);
    Ok((report, failed == 0))
}

fn read(path: &Path) -> Result<Cases, CaseError> {
    if path.metadata().map_err(|error| error.to_string())?.len() > MAX_FILE_BYTES {
        return Err("is larger than 16 MiB".into());
    }
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    let text = text.trim_start_matches('\u{feff}');
    let cases: Cases = serde_yaml::from_str(text).map_err(|error| error.to_string())?;
    check_numbers(
        &serde_yaml::from_str(text).map_err(|error| error.to_string())?,
        "",
    )?;
    if cases.cases.is_empty() {
        Err("has no cases".into())
    } else {
        Ok(cases)
    }
}

/// Refuses the numbers that would reach the processors as something else, so that no case passes on
/// another value.
fn check_numbers(value: &Yaml, place: &str) -> Result<(), CaseError> {
    match value {
        Yaml::Number(number) if !number.is_finite() => {
            Err(format!("{place}: a number must be finite").into())
        }
        Yaml::Number(number) if number.is_u64() && !number.is_i64() => {
            Err(format!("{place}: the number is too large for an int; put it in quotes").into())
        }
        Yaml::Sequence(items) => items
            .iter()
            .enumerate()
            .try_for_each(|(index, item)| check_numbers(item, &format!("{place}[{index}]"))),
        Yaml::Mapping(entries) => entries.iter().try_for_each(|(key, child)| {
            let separator = if place.is_empty() { "" } else { "." };
            check_numbers(
                child,
                &format!("{place}{separator}{}", key.as_str().unwrap_or("?")),
            )
        }),
        _ => Ok(()),
    }
}

fn try_case(
    config: &Config,
    registry: &Registry,
    pipeline: Option<&ComponentId>,
    case: &Case,
) -> Result<Vec<String>, CaseError> {
    if case.input.is_empty() {
        return Err("has no input".into());
    }
    let pipelines = &config.service.pipelines;
    let found = match pipeline {
        Some(id) => pipelines.get_key_value(id),
        None => pipelines.first_key_value().filter(|_| pipelines.len() == 1),
    };
    let names = || Vec::from_iter(pipelines.keys().map(ToString::to_string)).join(", ");
    let (id, wiring) = found.ok_or_else(|| format!("pipeline must be one of {}", names()))?;
    let input =
        records::to_data(wiring.signal, &case.input).map_err(|why| format!("input: {why}"))?;
    // Taking the expected records through OTLP and back spells their values as the actual ones are
    // spelled.
    let spelled =
        records::to_data(wiring.signal, &case.expect).map_err(|why| format!("expect: {why}"))?;
    Ok(match try_processors(config, registry, id, input) {
        Ok(output) => compare(
            &case.expect,
            &records::from_data(&spelled)?,
            &records::from_data(&output)?,
        ),
        Err(reason) => vec![format!("not every record was passed on: {reason}")],
    })
}

/// Only the fields that were `written` are compared, but each of those whole.
fn compare(written: &[Record], expected: &[Record], actual: &[Record]) -> Vec<String> {
    let mut lines = Vec::new();
    for (number, ((written, expected), actual)) in
        written.iter().zip(expected).zip(actual).enumerate()
    {
        for key in written.keys() {
            differ(
                &format!("record {}, {key}", number + 1),
                expected.get(key),
                actual.get(key),
                &mut lines,
            );
        }
    }
    let whole = |record: &Record| Value::Object(record.clone());
    let extra = actual.iter().enumerate().skip(written.len());
    lines.extend(
        extra.map(|(number, record)| format!("+ record {}: {}", number + 1, whole(record))),
    );
    let missing = written.iter().enumerate().skip(actual.len());
    lines.extend(
        missing.map(|(number, record)| format!("- record {}: {}", number + 1, whole(record))),
    );
    lines
}

fn differ(place: &str, expected: Option<&Value>, actual: Option<&Value>, lines: &mut Vec<String>) {
    let none = Record::new();
    let as_map = |value| Option::map_or(value, Some(&none), Value::as_object);
    if let (Some(expected), Some(actual)) = (as_map(expected), as_map(actual)) {
        for key in expected
            .keys()
            .chain(actual.keys().filter(|key| !expected.contains_key(*key)))
        {
            differ(
                &format!("{place}[{key:?}]"),
                expected.get(key),
                actual.get(key),
                lines,
            );
        }
    } else if expected != actual {
        lines.extend(expected.map(|value| format!("- {place}: {value}")));
        lines.extend(actual.map(|value| format!("+ {place}: {value}")));
    }
}
