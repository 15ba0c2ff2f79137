//! Describing a collector, in YAML or in code.

use std::collections::BTreeMap;
use std::path::Path;

use freshet_config::{ComponentId, Config};
use freshet_runtime::{Collector, Exporter, Feed, Instances, Processor, Receiver, Registry};
use serde::Serialize;
use serde_json::{Map, json};

use crate::{Error, Running};

/// Describes a collector. Later settings override earlier ones, and mistakes are reported by
/// [`Self::start`].
#[must_use]
pub struct Builder {
    registry: Registry,
    sources: Vec<String>,
    instances: Instances,
    inputs: BTreeMap<String, Feed>,
    mistake: Option<Error>,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// An empty config, which may use every built-in component.
    pub fn new() -> Self {
        Self {
            registry: crate::components::registry(),
            sources: Default::default(),
            instances: Default::default(),
            inputs: Default::default(),
            mistake: Default::default(),
        }
    }

    /// Adds a config, in which `${…}` is expanded.
    pub fn yaml(mut self, text: &str) -> Self {
        self.sources.push(format!("yaml:{text}"));
        self
    }

    /// Adds the config in a file.
    pub fn file(mut self, path: impl AsRef<Path>) -> Self {
        self.sources
            .push(format!("file:{}", path.as_ref().display()));
        self
    }

    /// Sets the value at a path such as `exporters::sqlite::path`. Text is taken as it is.
    pub fn set(mut self, path: &str, value: impl Serialize) -> Self {
        match serde_json::to_string(&value) {
            Ok(value) => self.yaml(&format!(
                "{{{}: {}}}",
                json!(path),
                value.replace('$', "$$")
            )),
            Err(error) => {
                self.mistake
                    .get_or_insert(Error::new(format_args!("{path}: {error}")));
                self
            }
        }
    }

    /// Adds a pipeline. Its id is its signal, perhaps followed by `/name`.
    pub fn pipeline<'a>(
        self,
        id: &str,
        receivers: impl IntoIterator<Item = &'a str>,
        processors: impl IntoIterator<Item = &'a str>,
        exporters: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let lists = [
            Vec::from_iter(receivers),
            Vec::from_iter(processors),
            Vec::from_iter(exporters),
        ];
        let wiring = BTreeMap::from_iter(
            ["receivers", "processors", "exporters"]
                .into_iter()
                .zip(lists),
        );
        self.set(&format!("service::pipelines::{id}"), wiring)
    }

    /// Declares a receiver whose data comes from [`Running::push`].
    pub fn input(mut self, id: &str) -> Self {
        let (feed, receiver) = Feed::new();
        self.inputs.insert(id.to_owned(), feed);
        self.declare("receivers", id, |instances, id| {
            drop(instances.receivers.insert(id, receiver))
        })
    }

    /// Declares a receiver of your own.
    pub fn receiver(self, id: &str, receiver: impl Receiver + 'static) -> Self {
        self.declare("receivers", id, |instances, id| {
            drop(instances.receivers.insert(id, Box::new(receiver)))
        })
    }

    /// Declares a processor of your own, for one pipeline.
    pub fn processor(self, id: &str, processor: impl Processor + 'static) -> Self {
        self.declare("processors", id, |instances, id| {
            drop(instances.processors.insert(id, Box::new(processor)))
        })
    }

    /// Declares an exporter of your own. The config may give it a queue, retries, a timeout and
    /// dead letters.
    pub fn exporter(self, id: &str, exporter: impl Exporter + 'static) -> Self {
        self.declare("exporters", id, |instances, id| {
            drop(instances.exporters.insert(id, Box::new(exporter)))
        })
    }

    /// Changes the component types that the config may name, as by adding a
    /// [`Factory`](crate::component::Factory).
    pub fn types(mut self, change: impl FnOnce(&mut Registry)) -> Self {
        change(&mut self.registry);
        self
    }

    /// Checks the config, and starts every component on the current tokio runtime.
    pub async fn start(self) -> Result<Running, Error> {
        self.mistake.map_or(Ok(()), Err)?;
        let config = Config::load(&self.sources, &[]).map_err(Error::new)?;
        let collector = Collector::with_instances(&config, &self.registry, self.instances)
            .map_err(Error::new)?;
        Running::start(collector, self.inputs).await
    }

    fn declare(
        mut self,
        section: &str,
        id: &str,
        add: impl FnOnce(&mut Instances, ComponentId),
    ) -> Self {
        // Loading the config reports an id that is not valid.
        if let Ok(id) = id.parse() {
            add(&mut self.instances, id);
        }
        self.set(&format!("{section}::{id}"), Map::new())
    }
}
