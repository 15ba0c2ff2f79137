//! From a config to components that are wired together and not yet started.

use std::collections::{BTreeMap, BTreeSet};

use freshet_config::{ComponentId, Config, ConfigError, Pipeline as Wiring, Settings, nearest};
use freshet_model::Signal;

use crate::export::{self, ExportQueue, PolicySettings, Senders};
use crate::pipeline::{Inlet, Pipeline, Step};
use crate::receiver::storage_of;
use crate::wiring::Connections;
use crate::{
    AnyExporter, Counters, Extension, Factory, Outlet, Processor, Receiver, Registry, Side, Status,
};

/// Components that a program has made itself. Each takes the place of the one that the config
/// declares under its id.
#[derive(Default)]
#[non_exhaustive]
pub struct Instances {
    /// Receivers.
    pub receivers: BTreeMap<ComponentId, Box<dyn Receiver>>,
    /// Processors, each for one pipeline.
    pub processors: BTreeMap<ComponentId, Box<dyn Processor>>,
    /// Exporters. The config may give them the settings that all exporters share.
    pub exporters: BTreeMap<ComponentId, Box<dyn AnyExporter>>,
}

pub(crate) struct Graph {
    pub extensions: BTreeMap<ComponentId, Box<dyn Extension>>,
    pub receivers: Vec<(ComponentId, Box<dyn Receiver>, Outlet)>,
    pub pipelines: Vec<Pipeline>,
    pub exporters: Vec<Senders>,
    /// The way into each of those, for data that a predecessor has left.
    pub queues: Vec<ExportQueue>,
    pub status: Status,
    /// The lowest that any processor in use sets.
    pub memory_limit: Option<usize>,
}

impl Graph {
    /// Builds every declared component, which checks its settings, and keeps those that are used.
    pub fn build(
        config: &Config,
        registry: &Registry,
        given: Instances,
    ) -> Result<Self, ConfigError> {
        check_left_out(config, registry)?;
        let status = Status::default();
        let Instances {
            receivers,
            processors,
            exporters,
        } = given;
        let given = BTreeSet::from_iter(receivers.keys().chain(exporters.keys()).cloned());
        let mut extensions = build_all(
            "extensions",
            &config.extensions,
            &registry.extensions,
            BTreeMap::new(),
        )?;
        let receivers = build_all(
            "receivers",
            &config.receivers,
            &registry.receivers,
            receivers,
        )?;
        // An instance made for checking serves the first pipeline that names it, so that warnings
        // come once.
        let mut spare_processors = build_all(
            "processors",
            &config.processors,
            &registry.processors,
            processors,
        )?;
        let connectors = build_all(
            "connectors",
            &config.connectors,
            &registry.connectors,
            BTreeMap::new(),
        )?;
        let (queues, mut exporters) = build_exporters(config, registry, exporters)?;

        // Every pipeline comes after those that it feeds.
        let mut inlets: Vec<Inlet> = Vec::new();
        let mut pipelines = Vec::new();
        let mut memory_limits = Vec::new();
        let connections = Connections {
            config,
            connectors: &connectors,
        };
        for (id, wiring) in connections.downstream_first() {
            for (section, ids) in [
                ("receivers", &wiring.receivers),
                ("exporters", &wiring.exporters),
            ] {
                let (linked, mut plain): (Vec<_>, Vec<_>) = ids
                    .iter()
                    .cloned()
                    .partition(|id| connectors.contains_key(id));
                check_signal(id, wiring.signal, section, &linked, &registry.connectors)?;
                plain.retain(|id| !given.contains(id));
                match section {
                    "receivers" => {
                        check_signal(id, wiring.signal, section, &plain, &registry.receivers)?
                    }
                    _ => check_signal(id, wiring.signal, section, &plain, &registry.exporters)?,
                }
            }
            let steps = build_steps(config, registry, id, wiring, &mut spare_processors, &status)?;
            memory_limits.extend(
                steps
                    .iter()
                    .filter_map(|step| step.processor.memory_limit()),
            );
            // An id listed twice is still one component, which must not see the data twice.
            let outputs = queues
                .iter()
                .filter(|queue| wiring.exporters.contains(&queue.stage.id));
            for ExportQueue { stage, .. } in outputs.clone() {
                let misfit =
                    |message| ConfigError::new(format!("exporters::{}", stage.id), message);
                stage
                    .exporter
                    .check_any(wiring.signal)
                    .map_err(|why| misfit(why.0))?;
                if wiring.signal.is_kept_by_source() && stage.policy.persistence.is_some() {
                    let why = "sending_queue.storage cannot hold rows, whose senders are told \
                               what each exporter did with them; give rows an exporter without \
                               it, and set the receiver's `wait_for_delivery`";
                    return Err(misfit(why.to_owned()));
                }
            }
            let links = connections.links(wiring, &inlets)?;
            let inputs = connections.count_inputs(id, wiring)?;
            let (inlet, pipeline) = Pipeline::new(
                id,
                wiring.signal,
                inputs,
                steps,
                outputs.cloned().collect(),
                links,
            );
            inlets.push(inlet);
            pipelines.push(pipeline);
        }

        let mut wired = Vec::new();
        for (id, mut receiver) in receivers {
            let names_it =
                |inlet: &Inlet| config.service.pipelines[&inlet.id].receivers.contains(&id);
            let Some(outlet) = Outlet::new(&id, &status, &inlets, names_it) else {
                continue;
            };
            check_storage(
                format!("receivers::{id}::storage"),
                storage_of(&*receiver).as_ref(),
                &extensions,
            )?;
            for authenticator in receiver.authenticators() {
                check_authenticator(
                    &format!("receivers::{id}"),
                    authenticator,
                    Side::Server,
                    &extensions,
                )?;
            }
            receiver
                .link(&config.extensions)
                .and_then(|()| receiver.check(&outlet))
                .map_err(|message| ConfigError::new(format!("receivers::{id}"), message))?;
            wired.push((id, receiver, outlet));
        }
        exporters.retain(|senders| {
            config
                .service
                .pipelines
                .values()
                .any(|wiring| wiring.exporters.contains(&senders.stage.id))
        });
        let mut needed = BTreeSet::from_iter(config.service.extensions.iter().cloned());
        for Senders { stage, .. } in &exporters {
            let storage = stage
                .policy
                .persistence
                .as_ref()
                .map(|persistence| &persistence.storage);
            check_storage(
                format!("exporters::{}::sending_queue::storage", stage.id),
                storage,
                &extensions,
            )?;
            needed.extend(storage.cloned());
            if let Some(authenticator) = stage.exporter.any_authenticator() {
                check_authenticator(
                    &format!("exporters::{}", stage.id),
                    authenticator,
                    Side::Client,
                    &extensions,
                )?;
                needed.insert(authenticator.clone());
            }
        }
        for (_, receiver, _) in &wired {
            needed.extend(
                receiver
                    .authenticators()
                    .into_iter()
                    .cloned()
                    .chain(storage_of(&**receiver)),
            );
        }
        extensions.retain(|id, _| needed.contains(id));
        Ok(Self {
            extensions,
            receivers: wired,
            pipelines,
            exporters,
            queues,
            status,
            memory_limit: memory_limits.into_iter().min(),
        })
    }
}

/// Names the feature that a component of `config` needs, if this build lacks one.
fn check_left_out(config: &Config, registry: &Registry) -> Result<(), ConfigError> {
    let receivers = Vec::from_iter(registry.receivers.iter().flat_map(Factory::names));
    let exporters = Vec::from_iter(registry.exporters.iter().flat_map(Factory::names));
    let sections = [
        ("receivers", &config.receivers, receivers),
        ("exporters", &config.exporters, exporters),
    ];
    for (section, declared, known) in sections {
        for id in declared.keys().filter(|id| !known.contains(&id.kind())) {
            if let Some(left_out) = registry
                .left_out
                .iter()
                .find(|left_out| left_out.names.contains(&id.kind()))
            {
                return Err(ConfigError::new(
                    format!("{section}::{id}"),
                    left_out.advice(),
                ));
            }
        }
    }
    Ok(())
}

fn factory<'a, T>(
    section: &str,
    id: &ComponentId,
    known: &'a [Factory<T>],
) -> Result<&'a Factory<T>, ConfigError> {
    known
        .iter()
        .find(|factory| factory.names().any(|name| name == id.kind()))
        .ok_or_else(|| {
            let names: Vec<_> = known.iter().flat_map(Factory::names).collect();
            let hint = nearest(id.kind(), names.iter().copied())
                .map(|name| format!(" did you mean {name:?}?"));
            let available = if names.is_empty() {
                "none".to_owned()
            } else {
                names.join(", ")
            };
            let message = format!(
                "unknown type {:?};{} available: {available}",
                id.kind(),
                hint.unwrap_or_default()
            );
            ConfigError::new(format!("{section}::{id}"), message)
        })
}

fn build_all<T>(
    section: &str,
    declared: &BTreeMap<ComponentId, Settings>,
    known: &[Factory<T>],
    mut given: BTreeMap<ComponentId, T>,
) -> Result<BTreeMap<ComponentId, T>, ConfigError> {
    for (id, settings) in declared {
        if !given.contains_key(id) {
            given.insert(
                id.clone(),
                (factory(section, id, known)?.build)(settings.clone())?,
            );
        }
    }
    Ok(given)
}

pub(crate) fn build_extension(
    config: &Config,
    registry: &Registry,
    id: &ComponentId,
) -> Result<Box<dyn Extension>, ConfigError> {
    (factory("extensions", id, &registry.extensions)?.build)(config.extensions[id].clone())
}

fn build_exporters(
    config: &Config,
    registry: &Registry,
    mut given: BTreeMap<ComponentId, Box<dyn AnyExporter>>,
) -> Result<(Vec<ExportQueue>, Vec<Senders>), ConfigError> {
    let build = |(id, settings): (&ComponentId, &Settings)| {
        let mut settings = settings.clone();
        let policy = PolicySettings::take(&mut settings)?;
        let exporter = match given.remove(id) {
            Some(exporter) => exporter,
            None => (factory("exporters", id, &registry.exporters)?.build)(settings)?,
        };
        let policy = policy.with_defaults(&exporter.any_defaults());
        Ok(export::channel(id.clone(), exporter, policy))
    };
    config.exporters.iter().map(build).collect()
}

fn check_authenticator(
    path: &str,
    id: &ComponentId,
    side: Side,
    extensions: &BTreeMap<ComponentId, Box<dyn Extension>>,
) -> Result<(), ConfigError> {
    let problem = match (
        extensions
            .get(id)
            .map(|extension| extension.authenticator(side)),
        side,
    ) {
        (Some(Some(_)), _) => return Ok(()),
        (Some(None), Side::Server) => "is not set up to check credentials",
        (Some(None), Side::Client) => "is not set up to present credentials",
        (None, _) => "is not configured under extensions",
    };
    Err(ConfigError::new(
        path,
        format!("the authenticator \"{id}\" {problem}"),
    ))
}

fn check_signal<T>(
    pipeline: &ComponentId,
    signal: Signal,
    section: &str,
    ids: &[ComponentId],
    known: &[Factory<T>],
) -> Result<(), ConfigError> {
    for id in ids {
        if !factory(section, id, known)?.signals.contains(&signal) {
            let path = format!("service::pipelines::{pipeline}::{section}");
            return Err(ConfigError::new(
                path,
                format!("{id} does not handle {signal}"),
            ));
        }
    }
    Ok(())
}

fn check_storage(
    path: String,
    storage: Option<&ComponentId>,
    extensions: &BTreeMap<ComponentId, Box<dyn Extension>>,
) -> Result<(), ConfigError> {
    let Some(storage) = storage else {
        return Ok(());
    };
    let problem = match extensions.get(storage) {
        Some(extension) if extension.storage().is_some() => return Ok(()),
        Some(_) => "is not a storage extension",
        None => "is not configured under extensions",
    };
    Err(ConfigError::new(path, format!("\"{storage}\" {problem}")))
}

/// The pipeline's processors. An instance in `spare` is used before a new one is made.
pub(crate) fn build_steps(
    config: &Config,
    registry: &Registry,
    pipeline: &ComponentId,
    wiring: &Wiring,
    spare: &mut BTreeMap<ComponentId, Box<dyn Processor>>,
    status: &Status,
) -> Result<Vec<Step>, ConfigError> {
    let mut typed = wiring.processors.clone();
    typed.retain(|id| {
        !spare.contains_key(id) || factory("processors", id, &registry.processors).is_ok()
    });
    check_signal(
        pipeline,
        wiring.signal,
        "processors",
        &typed,
        &registry.processors,
    )?;
    let step = |(id, settings): (&ComponentId, &Settings)| {
        let processor = match spare.remove(id) {
            Some(processor) => processor,
            None => (factory("processors", id, &registry.processors)?.build)(settings.clone())?,
        };
        let labels = [
            ("processor", &*id.to_string()),
            ("otel_signal", wiring.signal.name()),
        ];
        let [incoming, outgoing] = ["incoming", "outgoing"]
            .map(|way| status.counter(&format!("otelcol_processor_{way}_items"), &labels));
        Ok(Step {
            id: id.clone(),
            processor,
            settings: settings.canonical(),
            incoming,
            outgoing,
            counters: Counters::new(status, "processor", id),
        })
    };
    wiring
        .processors
        .iter()
        .filter_map(|id| config.processors.get_key_value(id))
        .map(step)
        .collect()
}
