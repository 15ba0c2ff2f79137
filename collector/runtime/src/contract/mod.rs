//! The contract suite: what every component must do about failures, timeouts, cancellation,
//! rejected records, dropped records and shutdown.
//!
//! Each component is run inside a real collector. Processors, connectors and extensions are made
//! from their factory's [example](crate::Factory::example). An exporter needs a [`Backend`], and a
//! receiver a [`Source`]. A component that has neither is a breach, so none can be left out by
//! accident.
//!
//! In settings, `$directory` stands for an empty folder and `$signal` for the pipeline's signal.
//! A connector feeds the pipeline `$signal/out`.

mod exporters;
mod probe;
mod processors;
mod receivers;
mod relay;
mod rig;
mod samples;

use std::collections::BTreeMap;
use std::fmt;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};

pub use self::exporters::Backend;
pub use self::receivers::Source;
use self::rig::Finding;
use crate::{Factory, Registry};

/// The components to check, and what they talk to.
#[must_use]
pub struct Suite {
    registry: Registry,
    only: Option<String>,
    backends: BTreeMap<String, Backend>,
    sources: BTreeMap<String, Source>,
}

/// The ways in which components broke the contract, one on each line.
#[derive(Clone, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct Breaches(Vec<String>);

/// The same as `Display`, so that a test that unwraps it can be read.
impl fmt::Debug for Breaches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

impl Suite {
    /// A suite for every type in `registry`.
    pub fn new(registry: Registry) -> Self {
        Self {
            registry,
            only: None,
            backends: BTreeMap::new(),
            sources: BTreeMap::new(),
        }
    }

    /// Checks only the types called `name`.
    pub fn only(self, name: &str) -> Self {
        Self {
            only: Some(name.to_owned()),
            ..self
        }
    }

    /// Says where the exporter type `name` writes.
    pub fn exporter(mut self, name: &str, backend: Backend) -> Self {
        self.backends.insert(name.to_owned(), backend);
        self
    }

    /// Says how to get data to the receiver type `name`.
    pub fn receiver(mut self, name: &str, source: Source) -> Self {
        self.sources.insert(name.to_owned(), source);
        self
    }

    /// Checks the components, all at once.
    pub async fn run(&self) -> Result<(), Breaches> {
        let registry = &self.registry;
        let mut checks = Vec::new();
        checks.extend(
            self.checks("processor", &registry.processors, async |factory| {
                processors::check_processor(registry, factory, example(factory)?).await
            }),
        );
        checks.extend(
            self.checks("connector", &registry.connectors, async |factory| {
                processors::check_connector(registry, factory, example(factory)?).await
            }),
        );
        checks.extend(
            self.checks("extension", &registry.extensions, async |factory| {
                processors::check_extension(registry, factory, example(factory)?).await
            }),
        );
        checks.extend(
            self.checks("exporter", &registry.exporters, async |factory| {
                let backend = self
                    .backends
                    .get(factory.name)
                    .ok_or("not covered: give it a Backend")?;
                exporters::check(registry, factory, backend).await
            }),
        );
        checks.extend(
            self.checks("receiver", &registry.receivers, async |factory| {
                let source = self
                    .sources
                    .get(factory.name)
                    .ok_or("not covered: give it a Source")?;
                receivers::check(registry, factory, source).await
            }),
        );
        if checks.is_empty() {
            return Err(Breaches(vec![
                "the registry has no component to check".to_owned(),
            ]));
        }
        let breaches = Vec::from_iter(join_all(checks).await.into_iter().flatten());
        if breaches.is_empty() {
            Ok(())
        } else {
            Err(Breaches(breaches))
        }
    }

    fn checks<'a, T>(
        &self,
        kind: &'static str,
        factories: &'a [Factory<T>],
        check: impl AsyncFn(&Factory<T>) -> Result<(), Finding> + Copy + 'a,
    ) -> Vec<LocalBoxFuture<'a, Option<String>>> {
        let is_chosen =
            |factory: &&Factory<T>| self.only.as_ref().is_none_or(|name| name == factory.name);
        let breach = move |factory: &'a Factory<T>| async move {
            let finding = check(factory).await.err()?;
            Some(format!("{kind} {}: {finding}", factory.name))
        };
        factories
            .iter()
            .filter(is_chosen)
            .map(|factory| breach(factory).boxed_local())
            .collect()
    }
}

fn example<T>(factory: &Factory<T>) -> Result<&'static str, Finding> {
    factory
        .example
        .ok_or_else(|| "not covered: give its factory an example".into())
}
