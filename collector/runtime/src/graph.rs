//! From a config to components that are wired together and not yet started.

use std::collections::{BTreeMap, BTreeSet};

use freshet_config::{ComponentId, Config, ConfigError, Pipeline as Wiring};
use freshet_model::Signal;

use crate::building::{Builder, build_again, find};
use crate::export::{ExportQueue, Senders};
use crate::pipeline::{Inlet, Pipeline, Step};
use crate::receiver::storage_of;
use crate::time_order::{self, TimeOrder};
use crate::wiring::{Built, Connections};
use crate::{AnyExporter, Extension, Factory, Outlet, Processor, Receiver, Registry, Side, Status};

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

type Extensions = BTreeMap<ComponentId, Box<dyn Extension>>;

impl Graph {
    /// Builds every declared component, which checks its settings, and keeps those that are used.
    ///
    /// The error has every fault that can be found without mending another.
    pub fn build(
        config: &Config,
        registry: &Registry,
        given: Instances,
    ) -> Result<Self, ConfigError> {
        let status = Status::of(&config.service);
        let mut builder = Builder::new(config, registry);
        builder.faults.extend(config.faults().iter().cloned());
        check_signals(config, registry, &given, &mut builder.faults);
        let mut extensions = builder.build_all(
            "extensions",
            &config.extensions,
            &registry.extensions,
            BTreeMap::new(),
        );
        let receivers = builder.build_all(
            "receivers",
            &config.receivers,
            &registry.receivers,
            given.receivers,
        );
        // An instance made for checking serves the first pipeline that names it, so that warnings
        // come once.
        let mut spare = builder.build_all(
            "processors",
            &config.processors,
            &registry.processors,
            given.processors,
        );
        let connectors = builder.build_all(
            "connectors",
            &config.connectors,
            &registry.connectors,
            BTreeMap::new(),
        );
        let (queues, mut exporters) = builder.build_exporters(given.exporters);

        let mut faults = builder.faults;
        let wirings = || config.service.pipelines.values();
        exporters
            .retain(|senders| wirings().any(|wiring| wiring.exporters.contains(&senders.stage.id)));
        let mut needed = BTreeSet::from_iter(config.service.extensions.iter().cloned());
        for senders in &exporters {
            faults.extend(check_exporter(senders, config).err());
            needed.extend(extensions_of_exporter(
                senders,
                config,
                &extensions,
                &mut faults,
            ));
        }
        let is_used = |id: &ComponentId| wirings().any(|wiring| wiring.receivers.contains(id));
        let receivers = Vec::from_iter(receivers.into_iter().filter(|(id, _)| is_used(id)));
        for (id, receiver) in &receivers {
            needed.extend(extensions_of_receiver(
                id,
                &**receiver,
                config,
                &extensions,
                &mut faults,
            ));
        }
        extensions.retain(|id, _| needed.contains(id));
        ConfigError::of_all(faults)?;

        let has_replay = receivers.iter().any(|(_, receiver)| receiver.is_replay());
        let mut built = Built::default();
        let mut memory_limits = Vec::new();
        let connections = Connections {
            config,
            connectors: &connectors,
        };
        for (id, wiring) in connections.downstream_first() {
            let mut steps = build_steps(config, registry, wiring, &mut spare, &status)?;
            memory_limits.extend(
                steps
                    .iter()
                    .filter_map(|step| step.processor.memory_limit()),
            );
            // An id listed twice is still one component, which must not see the data twice.
            let outputs = queues
                .iter()
                .filter(|queue| wiring.exporters.contains(&queue.stage.id));
            let outputs = Vec::from_iter(outputs.cloned());
            if has_replay {
                put_in_time_order(&mut steps, &outputs, &status)?;
            }
            let links = connections.links(wiring, &mut built, &status)?;
            let inputs = connections.count_inputs(id, wiring)?;
            built.add(Pipeline::new(
                id,
                wiring.signal,
                inputs,
                steps,
                outputs,
                links,
            ));
        }

        let mut wired = Vec::new();
        let mut faults = Vec::new();
        for (id, mut receiver) in receivers {
            let names_it = |inlet: &Inlet| {
                let wiring = config.service.pipelines.get(&inlet.id);
                wiring.is_some_and(|wiring| wiring.receivers.contains(&id))
            };
            let Some(outlet) = Outlet::new(&id, &status, &built.inlets, names_it) else {
                continue;
            };
            let checked = receiver
                .link(&config.extensions)
                .and_then(|()| receiver.check(&outlet));
            faults.extend(
                checked
                    .err()
                    .map(|why| ConfigError::new(format!("receivers::{id}"), why)),
            );
            wired.push((id, receiver, outlet));
        }
        ConfigError::of_all(faults)?;
        Ok(Self {
            extensions,
            receivers: wired,
            pipelines: built.pipelines,
            exporters,
            queues,
            status,
            memory_limit: memory_limits.into_iter().min(),
        })
    }
}

/// Begins a pipeline with [`TimeOrder`], if anything in it needs that.
fn put_in_time_order(
    steps: &mut Vec<Step>,
    outputs: &[ExportQueue],
    status: &Status,
) -> Result<(), ConfigError> {
    let is_needed = steps.iter().any(|step| step.processor.needs_time_order())
        || outputs
            .iter()
            .any(|queue| queue.stage.exporter.any_defaults().needs_time_order);
    if is_needed {
        let id = time_order::ID.parse()?;
        let processor = Box::<TimeOrder>::default();
        steps.insert(
            0,
            Step::new(
                "processor",
                &id,
                processor,
                String::new(),
                Signal::Metrics,
                status,
            ),
        );
    }
    Ok(())
}

fn check_exporter(Senders { stage, .. }: &Senders, config: &Config) -> Result<(), ConfigError> {
    let misfit = |message| ConfigError::new(format!("exporters::{}", stage.id), message);
    let wirings = config.service.pipelines.values();
    for wiring in wirings.filter(|wiring| wiring.exporters.contains(&stage.id)) {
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
    Ok(())
}

/// An extension that the config starts, and that was not built, has a fault of its own.
fn has_failed(id: &ComponentId, config: &Config, extensions: &Extensions) -> bool {
    config.service.extensions.contains(id) && !extensions.contains_key(id)
}

fn extensions_of_exporter(
    Senders { stage, .. }: &Senders,
    config: &Config,
    extensions: &Extensions,
    faults: &mut Vec<ConfigError>,
) -> Vec<ComponentId> {
    let path = format!("exporters::{}", stage.id);
    let is_sound = |id: &&ComponentId| !has_failed(id, config, extensions);
    let storage = stage
        .policy
        .persistence
        .as_ref()
        .map(|persistence| &persistence.storage);
    let authenticator = stage.exporter.any_authenticator();
    faults.extend(
        check_storage(
            format!("{path}::sending_queue::storage"),
            storage.filter(is_sound),
            extensions,
        )
        .err(),
    );
    if let Some(authenticator) = authenticator.filter(is_sound) {
        faults.extend(check_authenticator(&path, authenticator, Side::Client, extensions).err());
    }
    storage.into_iter().chain(authenticator).cloned().collect()
}

fn extensions_of_receiver(
    id: &ComponentId,
    receiver: &dyn Receiver,
    config: &Config,
    extensions: &Extensions,
    faults: &mut Vec<ConfigError>,
) -> Vec<ComponentId> {
    let path = format!("receivers::{id}");
    let is_sound = |id: &&ComponentId| !has_failed(id, config, extensions);
    let storage = storage_of(receiver);
    faults.extend(
        check_storage(
            format!("{path}::storage"),
            storage.as_ref().filter(is_sound),
            extensions,
        )
        .err(),
    );
    for authenticator in receiver.authenticators().into_iter().filter(is_sound) {
        faults.extend(check_authenticator(&path, authenticator, Side::Server, extensions).err());
    }
    receiver
        .authenticators()
        .into_iter()
        .cloned()
        .chain(storage)
        .collect()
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
        (None, _) => "is not configured under extensions, or cannot be built",
    };
    Err(ConfigError::new(
        path,
        format!("the authenticator \"{id}\" {problem}"),
    ))
}

/// Finds the components in pipelines whose signal their type does not handle.
fn check_signals(
    config: &Config,
    registry: &Registry,
    given: &Instances,
    faults: &mut Vec<ConfigError>,
) {
    fn signals<T>(id: &ComponentId, known: &[Factory<T>]) -> Option<&'static [Signal]> {
        find(id, known).map(|factory| factory.signals)
    }
    for (pipeline, wiring) in &config.service.pipelines {
        let sections = [
            ("receivers", &wiring.receivers),
            ("processors", &wiring.processors),
            ("exporters", &wiring.exporters),
        ];
        for (section, ids) in sections {
            for id in ids {
                let handled = match section {
                    "processors" => signals(id, &registry.processors),
                    _ if config.connectors.contains_key(id) => signals(id, &registry.connectors),
                    _ if given.receivers.contains_key(id) || given.exporters.contains_key(id) => {
                        None
                    }
                    "receivers" => signals(id, &registry.receivers),
                    _ => signals(id, &registry.exporters),
                };
                if handled.is_some_and(|handled| !handled.contains(&wiring.signal)) {
                    let path = format!("service::pipelines::{pipeline}::{section}");
                    faults.push(ConfigError::new(
                        path,
                        format!("{id} does not handle {}", wiring.signal),
                    ));
                }
            }
        }
    }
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
    wiring: &Wiring,
    spare: &mut BTreeMap<ComponentId, Box<dyn Processor>>,
    status: &Status,
) -> Result<Vec<Step>, ConfigError> {
    let mut steps = Vec::new();
    for (id, settings) in wiring
        .processors
        .iter()
        .filter_map(|id| config.processors.get_key_value(id))
    {
        let processor = match spare.remove(id) {
            Some(processor) => processor,
            None => build_again(id, settings, &registry.processors)?,
        };
        steps.push(Step::new(
            "processor",
            id,
            processor,
            settings.canonical(),
            wiring.signal,
            status,
        ));
    }
    Ok(steps)
}
