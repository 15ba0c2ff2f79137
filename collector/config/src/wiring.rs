//! Checks that the pipelines and the declared components fit together.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::nearest;
use crate::{ComponentId, Config, ConfigError, Settings};

const MAX_PIPELINES: usize = 1000;

type Declared = BTreeMap<ComponentId, Settings>;

pub(crate) fn check(config: &Config) -> Vec<ConfigError> {
    // A pipeline that was left out would make the others look incomplete.
    let is_whole = config.faults().is_empty();
    if is_whole && let Err(fault) = check_not_empty(config) {
        return vec![fault];
    }
    if config.service.pipelines.len() > MAX_PIPELINES {
        return vec![ConfigError::new(
            "service::pipelines",
            format!("more than {MAX_PIPELINES} pipelines"),
        )];
    }
    let mut faults = undeclared(
        "service::extensions",
        "extension",
        &config.service.extensions,
        &[&config.extensions],
    );
    for (id, pipeline) in &config.service.pipelines {
        let path = format!("service::pipelines::{id}");
        faults.extend(undeclared(
            &path,
            "receiver",
            &pipeline.receivers,
            &[&config.receivers, &config.connectors],
        ));
        faults.extend(undeclared(
            &path,
            "processor",
            &pipeline.processors,
            &[&config.processors],
        ));
        faults.extend(undeclared(
            &path,
            "exporter",
            &pipeline.exporters,
            &[&config.exporters, &config.connectors],
        ));
    }
    if is_whole && faults.is_empty() {
        faults.extend(check_connectors(config).err());
    }
    faults
}

/// A processor that was given on the command line is meant to run, and may be all that keeps a
/// secret out of a table.
pub(crate) fn check_in_use(config: &Config, set_processors: &[String]) -> Result<(), ConfigError> {
    let pipelines = &config.service.pipelines;
    for key in set_processors {
        let id: ComponentId = key.parse()?;
        if pipelines
            .values()
            .any(|pipeline| pipeline.processors.contains(&id))
        {
            continue;
        }
        let Some((name, pipeline)) = pipelines.first_key_value() else {
            continue;
        };
        let list = Vec::from_iter(
            pipeline
                .processors
                .iter()
                .chain([&id])
                .map(ToString::to_string),
        )
        .join(",");
        return Err(ConfigError::new(
            format!("--set processors.{id}"),
            format!(
                "it is in no pipeline, so it would not run; add it to each pipeline that needs \
                 it, as in --set 'service.pipelines.{name}.processors=[{list}]'"
            ),
        ));
    }
    Ok(())
}

fn check_not_empty(config: &Config) -> Result<(), ConfigError> {
    let sections = [
        &config.receivers,
        &config.processors,
        &config.exporters,
        &config.connectors,
        &config.extensions,
    ];
    let (path, why) = if sections.iter().all(|section| section.is_empty()) {
        ("", "the configuration declares no components")
    } else if config.receivers.is_empty() {
        ("receivers", "at least one receiver is needed")
    } else if config.exporters.is_empty() {
        ("exporters", "at least one exporter is needed")
    } else if config.service.pipelines.is_empty() {
        ("service::pipelines", "at least one pipeline is needed")
    } else {
        return Ok(());
    };
    Err(ConfigError::new(path, why))
}

fn undeclared(
    path: &str,
    role: &str,
    used: &[ComponentId],
    among: &[&Declared],
) -> Vec<ConfigError> {
    let fault = |missing: &ComponentId| {
        let declared = among.iter().flat_map(|section| section.keys());
        let declared = Vec::from_iter(declared.map(ToString::to_string));
        let meant = nearest(&missing.to_string(), declared.iter().map(String::as_str));
        let advice = meant
            .map(|id| format!("; did you mean `{id}`?"))
            .unwrap_or_default();
        ConfigError::new(
            path,
            format!("references {role} \"{missing}\" which is not configured{advice}"),
        )
    };
    let is_missing = |id: &&ComponentId| !among.iter().any(|section| section.contains_key(id));
    used.iter().filter(is_missing).map(fault).collect()
}

/// A point in the graph that connectors make of pipelines.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stop<'a> {
    Pipeline(&'a ComponentId),
    Connector(&'a ComponentId),
}

type Links<'a> = BTreeMap<Stop<'a>, Vec<Stop<'a>>>;

fn check_connectors(config: &Config) -> Result<(), ConfigError> {
    let mut links = Links::new();
    let is_connector = |id: &&ComponentId| config.connectors.contains_key(id);
    for (id, pipeline) in &config.service.pipelines {
        for connector in pipeline.receivers.iter().filter(is_connector) {
            links
                .entry(Stop::Connector(connector))
                .or_default()
                .push(Stop::Pipeline(id));
        }
        links.insert(
            Stop::Pipeline(id),
            pipeline
                .exporters
                .iter()
                .filter(is_connector)
                .map(Stop::Connector)
                .collect(),
        );
    }
    let fed: BTreeSet<Stop<'_>> = links.values().flatten().copied().collect();
    for (id, settings) in &config.connectors {
        let why = match (
            fed.contains(&Stop::Connector(id)),
            links.contains_key(&Stop::Connector(id)),
        ) {
            _ if config.receivers.contains_key(id) || config.exporters.contains_key(id) => {
                "ambiguous ID: a receiver or an exporter has it too; give one of them a `/name`"
            }
            (true, false) => "used as an exporter but not used in any supported receiver pipeline",
            (false, true) => "used as a receiver but not used in any supported exporter pipeline",
            _ => continue,
        };
        return Err(settings.error("", why));
    }
    let mut cleared = BTreeSet::new();
    links
        .keys()
        .try_for_each(|stop| check_no_cycle(*stop, &links, &mut Vec::new(), &mut cleared))
}

/// Recursion is bounded by twice the number of pipelines.
fn check_no_cycle<'a>(
    stop: Stop<'a>,
    links: &Links<'a>,
    trail: &mut Vec<Stop<'a>>,
    cleared: &mut BTreeSet<Stop<'a>>,
) -> Result<(), ConfigError> {
    if cleared.contains(&stop) {
        return Ok(());
    }
    if let Some(start) = trail.iter().position(|earlier| *earlier == stop) {
        let name = |(Stop::Pipeline(id) | Stop::Connector(id)): &Stop<'_>| id.to_string();
        let names: Vec<String> = trail[start..].iter().chain([&stop]).map(name).collect();
        return Err(ConfigError::new(
            "service::pipelines",
            format!("cycle detected: {}", names.join(" -> ")),
        ));
    }
    trail.push(stop);
    for next in links.get(&stop).into_iter().flatten() {
        check_no_cycle(*next, links, trail, cleared)?;
    }
    trail.pop();
    cleared.insert(stop);
    Ok(())
}
