//! Puts a piece of YAML before the built binary, together with what a fragment needs to be a whole
//! configuration.

use serde_json::{Value, json};

use crate::support::job::Job;

const IN_PIPELINES: [&str; 3] = ["receivers", "processors", "exporters"];

/// Validates `yaml` as it is.
pub fn check_whole(yaml: &str) -> Result<(), String> {
    run(yaml, &json!({}), None)
}

/// Validates `yaml`, completed unless it is whole already, and then runs `cases` of `freshet test`
/// on it.
pub fn check_block(yaml: &str, cases: Option<&str>) -> Result<(), String> {
    let written = parse(yaml)?;
    if ["/receivers", "/exporters", "/service/pipelines"]
        .iter()
        .all(|part| written.pointer(part).is_some())
    {
        return run(yaml, &json!({}), cases);
    }
    // A fragment does not say which signal it is for, so one that suits it is enough.
    let mut refusals = Vec::new();
    for signal in ["logs", "metrics", "traces", "rows"] {
        match run(yaml, &completion(&written, signal), cases) {
            Ok(()) => return Ok(()),
            Err(refusal) => refusals.push(refusal),
        }
    }
    let to_the_point = refusals
        .iter()
        .find(|refusal| !refusal.contains("does not handle"));
    Err(to_the_point.unwrap_or(&refusals[0]).clone())
}

pub fn holds_cases(yaml: &str) -> bool {
    parse(yaml).is_ok_and(|written| written.get("cases").is_some())
}

/// Whether `yaml` declares a receiver or an exporter of this type.
pub fn declares(yaml: &str, component: &str) -> bool {
    let written = parse(yaml).unwrap_or_default();
    IN_PIPELINES
        .iter()
        .flat_map(|section| declared(&written, section))
        .any(|id| type_of(id) == component)
}

fn parse(yaml: &str) -> Result<Value, String> {
    serde_yaml::from_str(yaml).map_err(|error| error.to_string())
}

/// A pipeline for the components that `fragment` leaves out of its own, and stand-ins for those
/// that it only names.
fn completion(fragment: &Value, signal: &str) -> Value {
    let mut rest = json!({});
    if fragment["extensions"].get("file_storage").is_none() {
        rest["extensions"] = json!({"file_storage": {}});
    }
    let [mut receivers, processors, mut exporters] =
        IN_PIPELINES.map(|section| Vec::from_iter(unused(fragment, &Value::Null, section)));
    if receivers.is_empty() {
        receivers.push(if signal == "rows" {
            "dbatcher/stand-in"
        } else {
            "filerehydration/stand-in"
        });
    }
    if exporters.is_empty() {
        exporters.push("debug/stand-in");
    }
    let id = if fragment["service"]["pipelines"].is_null() {
        signal.into()
    } else {
        format!("{signal}/rest")
    };
    let pipeline =
        json!({"receivers": receivers, "processors": processors, "exporters": exporters});
    rest["service"] = json!({"pipelines": {id: pipeline}});

    let pipelines = rest.clone();
    for section in IN_PIPELINES {
        for id in named(fragment, section).chain(named(&pipelines, section)) {
            if fragment[section].get(id).is_none() && fragment["connectors"].get(id).is_none() {
                rest[section][id] = stand_in(section, type_of(id));
            }
        }
    }
    rest
}

/// The least that a component of this type needs.
fn stand_in(section: &str, component: &str) -> Value {
    let day = "2024-03-01";
    match (section, component) {
        ("receivers", "awss3rehydration") => {
            json!({"region": "us-east-1", "s3_bucket": "archive", "starting_time": day, "ending_time": day})
        }
        ("receivers", "filerehydration") => {
            json!({"directory": "archive", "starting_time": day, "ending_time": day})
        }
        ("receivers", "otlp") => json!({"protocols": {"grpc": {}}}),
        ("exporters", "clickhouse") => json!({"endpoint": "http://localhost:8123"}),
        ("exporters", "file" | "sqlite") => json!({"path": "output"}),
        _ => json!({}),
    }
}

/// The text goes to the binary untouched, and wins over `rest`. A warning fails too: no page should
/// teach one.
fn run(yaml: &str, rest: &Value, cases: Option<&str>) -> Result<(), String> {
    let mut job = Job::empty();
    for reference in yaml.split("${env:").skip(1) {
        if let Some((name, _)) = reference
            .split_once('}')
            .filter(|(name, _)| !name.contains(":-"))
        {
            job.env(name, sample_value(name));
        }
    }
    job.write("rest.json", rest.to_string());
    job.write("written.yaml", yaml);
    job.write("cases.yaml", cases.unwrap_or_default());
    let command: &[&str] = if cases.is_some() {
        &["test", "cases.yaml"]
    } else {
        &["validate"]
    };
    let output = job.run_with(
        &[
            command,
            &["--config", "rest.json", "--config", "written.yaml"],
        ]
        .concat(),
    );
    if output.code != Some(0) || output.stderr.contains("WARN") {
        return Err(format!("{}{}", output.stderr, output.stdout)
            .trim()
            .to_owned());
    }
    // Outside a pipeline a component's own keys are checked, but not its signal, storage or
    // authenticator.
    let written = parse(yaml)?;
    let mut idle = [&IN_PIPELINES[..], &["connectors"]].concat().into_iter();
    match idle.find_map(|section| unused(&written, rest, section).next()) {
        Some(id) => Err(format!(
            "{id} is in no pipeline, so it is not fully checked"
        )),
        None => Ok(()),
    }
}

fn sample_value(variable: &str) -> &'static str {
    match variable {
        "FROM" | "TO" => "2024-03-01T13:00",
        _ => "sample",
    }
}

fn type_of(id: &str) -> &str {
    id.split_once('/').map_or(id, |(component, _)| component)
}

fn declared<'a>(config: &'a Value, section: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    config[section]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(id, _)| id.as_str())
}

/// The ids that the pipelines list under `section`.
fn named<'a>(config: &'a Value, section: &'a str) -> impl Iterator<Item = &'a str> {
    let pipelines = config["service"]["pipelines"]
        .as_object()
        .into_iter()
        .flatten();
    pipelines
        .filter_map(move |(_, pipeline)| pipeline[section].as_array())
        .flatten()
        .filter_map(Value::as_str)
}

/// The components that `written` declares under `section`, and that neither it nor `rest` puts in a
/// pipeline.
fn unused<'a>(
    written: &'a Value,
    rest: &'a Value,
    section: &'a str,
) -> impl Iterator<Item = &'a str> {
    let role = if section == "connectors" {
        "exporters"
    } else {
        section
    };
    declared(written, section).filter(move |id| {
        !named(written, role)
            .chain(named(rest, role))
            .any(|used| used == *id)
    })
}
