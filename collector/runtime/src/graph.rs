//! From a config to components that are wired together and not yet started.

use std::collections::{BTreeMap, BTreeSet};

use freshet_config::{ComponentId, Config, ConfigError, Settings, nearest};
use freshet_model::Signal;

use crate::export::{self, ExportQueue, PolicySettings, Senders};
use crate::pipeline::{Inlet, Pipeline, Step};
use crate::{Extension, Factory, Outlet, Receiver, Registry};

pub(crate) struct Graph {
    pub extensions: BTreeMap<ComponentId, Box<dyn Extension>>,
    pub receivers: Vec<(ComponentId, Box<dyn Receiver>, Outlet)>,
    pub pipelines: Vec<Pipeline>,
    pub exporters: Vec<Senders>,
    /// The lowest that any processor in use sets.
    pub memory_limit: Option<usize>,
}

impl Graph {
    /// Builds every declared component, which checks its settings, and keeps those that are used.
    pub fn build(config: &Config, registry: &Registry) -> Result<Self, ConfigError> {
        let mut extensions = build_all("extensions", &config.extensions, &registry.extensions)?;
        let receivers = build_all("receivers", &config.receivers, &registry.receivers)?;
        // An instance made for checking serves the first pipeline that names it, so that warnings come once.
        let mut spare_processors = build_all("processors", &config.processors, &registry.processors)?;
        build_all::<()>("connectors", &config.connectors, &[])?;
        let (queues, mut exporters) = build_exporters(config, registry)?;

        let mut inlets: BTreeMap<&ComponentId, Vec<Inlet>> = BTreeMap::new();
        let mut pipelines = Vec::new();
        let mut memory_limits = Vec::new();
        for (id, wiring) in &config.service.pipelines {
            check_signal(id, wiring.signal, "receivers", &wiring.receivers, &registry.receivers)?;
            check_signal(id, wiring.signal, "processors", &wiring.processors, &registry.processors)?;
            check_signal(id, wiring.signal, "exporters", &wiring.exporters, &registry.exporters)?;
            let mut steps = Vec::new();
            for (id, settings) in
                wiring.processors.iter().filter_map(|id| config.processors.get_key_value(id))
            {
                let processor = match spare_processors.remove(id) {
                    Some(processor) => processor,
                    None => (factory("processors", id, &registry.processors)?.build)(settings.clone())?,
                };
                memory_limits.extend(processor.memory_limit());
                steps.push(Step { id: id.clone(), processor, settings: settings.canonical() });
            }
            // An id listed twice is still one component, which must not see the data twice.
            let outputs = queues.iter().filter(|queue| wiring.exporters.contains(&queue.stage.id));
            let (inlet, pipeline) = Pipeline::new(id, wiring, steps, outputs.cloned().collect());
            for receiver in wiring.receivers.iter().collect::<BTreeSet<_>>() {
                inlets.entry(receiver).or_default().push(inlet.clone());
            }
            pipelines.push(pipeline);
        }

        let mut wired = Vec::new();
        for (id, receiver) in receivers {
            let Some(inlets) = inlets.remove(&id) else { continue };
            let outlet = Outlet::new(inlets);
            check_storage(&id, receiver.storage(), &extensions)?;
            receiver
                .check(&outlet)
                .map_err(|message| ConfigError::new(format!("receivers::{id}"), message))?;
            wired.push((id, receiver, outlet));
        }
        extensions.retain(|id, _| {
            config.service.extensions.contains(id)
                || wired.iter().any(|(_, receiver, _)| receiver.storage() == Some(id))
        });
        exporters.retain(|senders| {
            config.service.pipelines.values().any(|wiring| wiring.exporters.contains(&senders.stage.id))
        });
        Ok(Self {
            extensions,
            receivers: wired,
            pipelines,
            exporters,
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
) -> Result<BTreeMap<ComponentId, T>, ConfigError> {
    let build = |(id, settings): (&ComponentId, &Settings)| {
        Ok((id.clone(), (factory(section, id, known)?.build)(settings.clone())?))
    };
    declared.iter().map(build).collect()
}

fn build_exporters(
    config: &Config,
    registry: &Registry,
) -> Result<(Vec<ExportQueue>, Vec<Senders>), ConfigError> {
    let build = |(id, settings): (&ComponentId, &Settings)| {
        let factory = factory("exporters", id, &registry.exporters)?;
        let mut settings = settings.clone();
        let policy = PolicySettings::take(&mut settings)?;
        let (exporter, defaults) = (factory.build)(settings)?;
        Ok(export::channel(id.clone(), exporter, policy.with_defaults(&defaults)))
    };
    config.exporters.iter().map(build).collect()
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
    receiver: &ComponentId,
    storage: Option<&ComponentId>,
    extensions: &BTreeMap<ComponentId, Box<dyn Extension>>,
) -> Result<(), ConfigError> {
    let Some(storage) = storage else { return Ok(()) };
    let problem = match extensions.get(storage) {
        Some(extension) if extension.storage().is_some() => return Ok(()),
        Some(_) => "is not a storage extension",
        None => "is not configured under extensions",
    };
    Err(ConfigError::new(format!("receivers::{receiver}::storage"), format!("\"{storage}\" {problem}")))
}
