//! From a config to components that are wired together and not yet started.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_config::{ComponentId, Config, ConfigError, Pipeline as Wiring, Settings, nearest};
use freshet_model::Signal;

use crate::export::{self, ExportQueue, PolicySettings, Senders};
use crate::pipeline::{Inlet, Link, Pipeline, Step};
use crate::{
    Connector, Exporter, ExporterDefaults, Extension, Factory, Outlet, Processor, Receiver, Registry, Side,
    Status,
};

/// Components that a program has made itself. Each takes the place of the one that the config declares under its id.
#[derive(Default)]
#[non_exhaustive]
pub struct Instances {
    /// Receivers.
    pub receivers: BTreeMap<ComponentId, Box<dyn Receiver>>,
    /// Processors, each for one pipeline.
    pub processors: BTreeMap<ComponentId, Box<dyn Processor>>,
    /// Exporters. The config may give them the settings that all exporters share.
    pub exporters: BTreeMap<ComponentId, Box<dyn Exporter>>,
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
    pub fn build(config: &Config, registry: &Registry, given: Instances) -> Result<Self, ConfigError> {
        let status = Status::default();
        let Instances { receivers, processors, exporters } = given;
        let given = BTreeSet::from_iter(receivers.keys().chain(exporters.keys()).cloned());
        let mut extensions =
            build_all("extensions", &config.extensions, &registry.extensions, BTreeMap::new())?;
        let receivers = build_all("receivers", &config.receivers, &registry.receivers, receivers)?;
        // An instance made for checking serves the first pipeline that names it, so that warnings come once.
        let mut spare_processors =
            build_all("processors", &config.processors, &registry.processors, processors)?;
        let connectors = build_all("connectors", &config.connectors, &registry.connectors, BTreeMap::new())?;
        let (queues, mut exporters) = build_exporters(config, registry, exporters)?;

        // Every pipeline comes after those that it feeds.
        let mut inlets: Vec<Inlet> = Vec::new();
        let mut pipelines = Vec::new();
        let mut memory_limits = Vec::new();
        for (id, wiring) in downstream_first(config) {
            for (section, ids) in [("receivers", &wiring.receivers), ("exporters", &wiring.exporters)] {
                let (linked, mut plain): (Vec<_>, Vec<_>) =
                    ids.iter().cloned().partition(|id| connectors.contains_key(id));
                check_signal(id, wiring.signal, section, &linked, &registry.connectors)?;
                plain.retain(|id| !given.contains(id));
                match section {
                    "receivers" => check_signal(id, wiring.signal, section, &plain, &registry.receivers)?,
                    _ => check_signal(id, wiring.signal, section, &plain, &registry.exporters)?,
                }
            }
            let steps = build_steps(config, registry, id, wiring, &mut spare_processors, &status)?;
            memory_limits.extend(steps.iter().filter_map(|step| step.processor.memory_limit()));
            // An id listed twice is still one component, which must not see the data twice.
            let outputs = queues.iter().filter(|queue| wiring.exporters.contains(&queue.stage.id));
            for ExportQueue { stage, .. } in outputs.clone() {
                let misfit = |message| ConfigError::new(format!("exporters::{}", stage.id), message);
                stage.exporter.check(wiring.signal).map_err(misfit)?;
                if wiring.signal == Signal::Rows && stage.policy.persistence.is_some() {
                    let why = "sending_queue.storage cannot hold rows, whose senders are told what each exporter did \
                               with them; give rows an exporter without it, and set the receiver's `wait_for_delivery`";
                    return Err(misfit(why.to_owned()));
                }
            }
            let links = connectors.iter().filter(|(connector, _)| wiring.exporters.contains(connector));
            let links =
                links.map(|(connector, router)| link(config, connector, router, wiring.signal, &inlets));
            let links = links.collect::<Result<_, _>>()?;
            let inputs = count_inputs(config, id, wiring)?;
            let (inlet, pipeline) =
                Pipeline::new(id, wiring.signal, inputs, steps, outputs.cloned().collect(), links);
            inlets.push(inlet);
            pipelines.push(pipeline);
        }

        let mut wired = Vec::new();
        for (id, receiver) in receivers {
            let names_it = |inlet: &Inlet| config.service.pipelines[&inlet.id].receivers.contains(&id);
            let Some(outlet) = Outlet::new(&id, &status, &inlets, names_it) else { continue };
            check_storage(format!("receivers::{id}::storage"), receiver.storage(), &extensions)?;
            for authenticator in receiver.authenticators() {
                check_authenticator(&format!("receivers::{id}"), authenticator, Side::Server, &extensions)?;
            }
            receiver
                .check(&outlet)
                .map_err(|message| ConfigError::new(format!("receivers::{id}"), message))?;
            wired.push((id, receiver, outlet));
        }
        exporters.retain(|senders| {
            config.service.pipelines.values().any(|wiring| wiring.exporters.contains(&senders.stage.id))
        });
        let mut needed = BTreeSet::from_iter(config.service.extensions.iter().cloned());
        for Senders { stage, .. } in &exporters {
            let storage = stage.policy.persistence.as_ref().map(|persistence| &persistence.storage);
            check_storage(format!("exporters::{}::sending_queue::storage", stage.id), storage, &extensions)?;
            needed.extend(storage.cloned());
            if let Some(authenticator) = stage.exporter.authenticator() {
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
            needed.extend(receiver.authenticators().into_iter().chain(receiver.storage()).cloned());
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

fn factory<'a, T>(
    section: &str,
    id: &ComponentId,
    known: &'a [Factory<T>],
) -> Result<&'a Factory<T>, ConfigError> {
    known.iter().find(|factory| factory.name == id.kind()).ok_or_else(|| {
        let names: Vec<_> = known.iter().map(|factory| factory.name).collect();
        let hint = nearest(id.kind(), names.iter().copied()).map(|name| format!(" did you mean {name:?}?"));
        let available = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        let message =
            format!("unknown type {:?};{} available: {available}", id.kind(), hint.unwrap_or_default());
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
            given.insert(id.clone(), (factory(section, id, known)?.build)(settings.clone())?);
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
    mut given: BTreeMap<ComponentId, Box<dyn Exporter>>,
) -> Result<(Vec<ExportQueue>, Vec<Senders>), ConfigError> {
    let build = |(id, settings): (&ComponentId, &Settings)| {
        let mut settings = settings.clone();
        let policy = PolicySettings::take(&mut settings)?;
        let (exporter, defaults) = match given.remove(id) {
            Some(exporter) => (exporter, ExporterDefaults::default()),
            None => (factory("exporters", id, &registry.exporters)?.build)(settings)?,
        };
        Ok(export::channel(id.clone(), exporter, policy.with_defaults(&defaults)))
    };
    config.exporters.iter().map(build).collect()
}

fn check_authenticator(
    path: &str,
    id: &ComponentId,
    side: Side,
    extensions: &BTreeMap<ComponentId, Box<dyn Extension>>,
) -> Result<(), ConfigError> {
    let problem = match (extensions.get(id).map(|extension| extension.authenticator(side)), side) {
        (Some(Some(_)), _) => return Ok(()),
        (Some(None), Side::Server) => "is not set up to check credentials",
        (Some(None), Side::Client) => "is not set up to present credentials",
        (None, _) => "is not configured under extensions",
    };
    Err(ConfigError::new(path, format!("the authenticator \"{id}\" {problem}")))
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
            return Err(ConfigError::new(path, format!("{id} does not handle {signal}")));
        }
    }
    Ok(())
}

fn check_storage(
    path: String,
    storage: Option<&ComponentId>,
    extensions: &BTreeMap<ComponentId, Box<dyn Extension>>,
) -> Result<(), ConfigError> {
    let Some(storage) = storage else { return Ok(()) };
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
    typed.retain(|id| !spare.contains_key(id) || factory("processors", id, &registry.processors).is_ok());
    check_signal(pipeline, wiring.signal, "processors", &typed, &registry.processors)?;
    let step = |(id, settings): (&ComponentId, &Settings)| {
        let processor = match spare.remove(id) {
            Some(processor) => processor,
            None => (factory("processors", id, &registry.processors)?.build)(settings.clone())?,
        };
        let labels = [("processor", &*id.to_string()), ("otel_signal", wiring.signal.name())];
        let [incoming, outgoing] = ["incoming", "outgoing"]
            .map(|way| status.counter(&format!("otelcol_processor_{way}_items"), &labels));
        Ok(Step { id: id.clone(), processor, settings: settings.canonical(), incoming, outgoing })
    };
    wiring.processors.iter().filter_map(|id| config.processors.get_key_value(id)).map(step).collect()
}

fn feeds(config: &Config, upstream: &Wiring, downstream: &Wiring) -> bool {
    let joins = |id: &ComponentId| config.connectors.contains_key(id) && downstream.receivers.contains(id);
    upstream.signal == downstream.signal && upstream.exporters.iter().any(joins)
}

/// Loading a config has refused cycles, so this leaves no pipeline out.
fn downstream_first(config: &Config) -> Vec<(&ComponentId, &Wiring)> {
    let all = Vec::from_iter(&config.service.pipelines);
    let mut unplaced: Vec<_> =
        all.iter().map(|(_, from)| all.iter().filter(|(_, to)| feeds(config, from, to)).count()).collect();
    let mut order: Vec<_> =
        all.iter().zip(&unplaced).filter(|(_, count)| **count == 0).map(|(entry, _)| *entry).collect();
    let mut next = 0;
    while let Some(&(_, placed)) = order.get(next) {
        for (entry, count) in
            all.iter().zip(&mut unplaced).filter(|((_, from), _)| feeds(config, from, placed))
        {
            *count -= 1;
            order.extend((*count == 0).then_some(*entry));
        }
        next += 1;
    }
    order
}

/// How many receivers and other pipelines send to a pipeline.
fn count_inputs(config: &Config, id: &ComponentId, wiring: &Wiring) -> Result<usize, ConfigError> {
    let mut inputs = 0;
    for receiver in &wiring.receivers {
        let sends = |other: &&Wiring| other.signal == wiring.signal && other.exporters.contains(receiver);
        inputs += match config.service.pipelines.values().filter(sends).count() {
            _ if !config.connectors.contains_key(receiver) => 1,
            0 => {
                let why =
                    format!("{receiver} is a receiver here, but not used in any supported exporter pipeline");
                return Err(ConfigError::new(format!("service::pipelines::{id}"), why));
            }
            senders => senders,
        };
    }
    Ok(inputs)
}

fn link(
    config: &Config,
    id: &ComponentId,
    connector: &Arc<dyn Connector>,
    signal: Signal,
    built: &[Inlet],
) -> Result<Link, ConfigError> {
    let receives =
        |inlet: &&Inlet| inlet.signal == signal && config.service.pipelines[&inlet.id].receivers.contains(id);
    let targets: Vec<_> = built.iter().filter(receives).cloned().collect();
    let settings = &config.connectors[id];
    if targets.is_empty() {
        return Err(
            settings.error("", format!("takes {signal}, but is not used in any supported receiver pipeline"))
        );
    }
    let pipelines: Arc<[_]> = targets.iter().map(|inlet| inlet.id.clone()).collect();
    connector.check(signal, &pipelines).map_err(|why| settings.error("", why))?;
    let label = format!("connector {id} {}", settings.canonical());
    Ok(Link { connector: connector.clone(), label, pipelines, targets })
}
