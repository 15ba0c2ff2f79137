//! The processors that `--transform` and `--config` put into a one-line replay.

use freshet_config::InvalidValue;
use freshet_config::import::literal;
use freshet_model::Signal;
use serde_json::{Value, json};

const TRANSFORM: &str = "transform/command_line";

/// Adds the processors of `files` in the order that they are written there, and then one for the
/// `statements`, to each pipeline of `config` that they can work in.
pub fn add(
    files: &[String],
    statements: &[String],
    config: &mut Value,
) -> Result<(), InvalidValue> {
    let registry = freshet::component::built_in();
    for file in files {
        for id in processors_in(file).map_err(|why| format!("--config {file}: {why}"))? {
            let kind = id.split('/').next().unwrap_or_default();
            let mut factories = registry.processors.iter();
            let factory = factories.find(|factory| factory.names().any(|name| name == kind));
            // Loading the config says what is wrong with an unknown type.
            let signals = factory.map_or(&Signal::OTLP[..], |factory| factory.signals);
            signals
                .iter()
                .for_each(|signal| append(&id, *signal, config));
        }
    }
    for statement in statements {
        let context =
            freshet_ottl::require_prefixes(statement).and(freshet_ottl::infer_context(statement));
        let context = context.map_err(|why| format!("--transform: {why}"))?;
        let context =
            context.ok_or("--transform: the statement names no field, such as log.body")?;
        for (signal, key) in [
            (Signal::Logs, "log_statements"),
            (Signal::Metrics, "metric_statements"),
            (Signal::Traces, "trace_statements"),
        ] {
            if context.occurs_in(signal) {
                push(
                    &mut config["processors"][TRANSFORM][key],
                    literal(statement),
                );
                append(TRANSFORM, signal, config);
            }
        }
    }
    Ok(())
}

/// Adds a processor of this type after all others, unless the user has given one.
pub fn add_last(kind: &str, config: &mut Value) {
    config["processors"][kind] = json!({});
    Signal::OTLP
        .into_iter()
        .for_each(|signal| append(kind, signal, config));
}

/// Puts the processor at the end of the pipeline for `signal`, if there is one and it lacks it.
fn append(id: &str, signal: Signal, config: &mut Value) {
    let Some(pipeline) = config["service"]["pipelines"].get_mut(signal.name()) else {
        return;
    };
    let processors = &mut pipeline["processors"];
    if processors
        .as_array()
        .is_none_or(|ids| !ids.contains(&json!(id)))
    {
        push(processors, json!(id));
    }
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

/// A config that is loaded has lost the order of its keys.
fn processors_in(file: &str) -> Result<Vec<String>, InvalidValue> {
    let text = std::fs::read_to_string(file).map_err(|error| error.to_string())?;
    let sections: serde_yaml::Mapping =
        serde_yaml::from_str(&text).map_err(|error| error.to_string())?;
    let processors = sections
        .get("processors")
        .and_then(|section| section.as_mapping());
    let Some(processors) = processors.filter(|_| sections.len() == 1) else {
        return Err("beside a source, the file holds only processors; run a whole config with freshet --config FILE".into());
    };
    Ok(processors
        .keys()
        .filter_map(|id| id.as_str())
        .map(str::to_owned)
        .collect())
}
