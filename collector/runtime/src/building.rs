//! Making a config's components, and finding every fault in their settings.

use std::collections::{BTreeMap, BTreeSet};

use freshet_config::{ComponentId, Config, ConfigError, Settings, nearest};

use crate::export::{self, ExportQueue, PolicySettings, Senders};
use crate::{AnyExporter, Factory, Registry};

/// After so many in one component, the rest are likely to follow from them.
const MAX_FAULTS_PER_COMPONENT: usize = 20;

/// Builds components, and notes why others cannot be built.
pub(crate) struct Builder<'a> {
    config: &'a Config,
    registry: &'a Registry,
    pub faults: Vec<ConfigError>,
}

impl<'a> Builder<'a> {
    pub fn new(config: &'a Config, registry: &'a Registry) -> Self {
        Self {
            config,
            registry,
            faults: Vec::new(),
        }
    }

    /// Adds the `declared` components to those that are `given`.
    pub fn build_all<T>(
        &mut self,
        section: &str,
        declared: &BTreeMap<ComponentId, Settings>,
        known: &[Factory<T>],
        mut given: BTreeMap<ComponentId, T>,
    ) -> BTreeMap<ComponentId, T> {
        for (id, settings) in declared {
            if !given.contains_key(id)
                && let Some(factory) = self.factory(section, id, known)
                && let Some(built) = self.attempt(settings, factory.build)
            {
                given.insert(id.clone(), built);
            }
        }
        given
    }

    pub fn build_exporters(
        &mut self,
        mut given: BTreeMap<ComponentId, Box<dyn AnyExporter>>,
    ) -> (Vec<ExportQueue>, Vec<Senders>) {
        let mut channels = Vec::new();
        for (id, settings) in &self.config.exporters {
            let built = match given.remove(id) {
                Some(exporter) => {
                    let take = |mut settings| PolicySettings::take(&mut settings);
                    self.attempt(settings, take)
                        .map(|policy| (policy, exporter))
                }
                None => self
                    .factory("exporters", id, &self.registry.exporters)
                    .and_then(|factory| {
                        self.attempt(settings, |mut settings| {
                            Ok((
                                PolicySettings::take(&mut settings)?,
                                (factory.build)(settings)?,
                            ))
                        })
                    }),
            };
            if let Some((policy, exporter)) = built {
                let policy = policy.with_defaults(&exporter.any_defaults());
                channels.push(export::channel(id.clone(), exporter, policy));
            }
        }
        channels.into_iter().unzip()
    }

    /// A constructor stops at its first fault. So it is run again without the key at fault, until
    /// it has nothing new to say.
    fn attempt<T>(
        &mut self,
        settings: &Settings,
        build: impl Fn(Settings) -> Result<T, ConfigError>,
    ) -> Option<T> {
        let mut found = match build(settings.clone()) {
            Ok(built) => return Some(built),
            Err(fault) => vec![fault],
        };
        let mut rest = settings.clone();
        while found.len() < MAX_FAULTS_PER_COMPONENT
            && found.last().is_some_and(|fault| rest.leave_out(fault))
            && let Err(fault) = build(rest.clone())
            && !found.iter().any(|earlier| fault.may_follow_from(earlier))
        {
            found.push(fault);
        }
        self.faults.append(&mut found);
        None
    }

    /// A type that is not there is a fault only if something uses the component.
    fn factory<'f, T>(
        &mut self,
        section: &str,
        id: &ComponentId,
        known: &'f [Factory<T>],
    ) -> Option<&'f Factory<T>> {
        let found = find(id, known);
        if found.is_none() {
            let fault = ConfigError::new(
                format!("{section}::{id}"),
                self.why_missing(section, id.kind(), known),
            );
            if self.used(section).contains(id) {
                self.faults.push(fault);
            } else {
                tracing::warn!("{fault} (ignored, since nothing uses it)");
            }
        }
        found
    }

    fn used(&self, section: &str) -> BTreeSet<&ComponentId> {
        let service = &self.config.service;
        if section == "extensions" {
            return service.extensions.iter().collect();
        }
        let lists = service.pipelines.values().map(|pipeline| match section {
            "receivers" => &pipeline.receivers,
            "processors" => &pipeline.processors,
            _ => &pipeline.exporters,
        });
        lists.flatten().collect()
    }

    fn why_missing<T>(&self, section: &str, kind: &str, known: &[Factory<T>]) -> String {
        let mut removed = self.registry.removed.iter();
        if let Some(removed) =
            removed.find(|removed| removed.section == section && removed.names.contains(&kind))
        {
            return format!(
                "unknown type {kind:?}, which the Go collector has removed too; use {}",
                removed.successor
            );
        }
        let mut left_out = self.registry.left_out.iter();
        if let Some(left_out) = left_out.find(|left_out| left_out.names.contains(&kind)) {
            return left_out.advice();
        }
        let names = Vec::from_iter(known.iter().flat_map(Factory::names));
        match nearest(kind, names.iter().copied()) {
            Some(name) => format!("unknown type {kind:?}; did you mean {name:?}?"),
            None => format!(
                "unknown type {kind:?}; `freshet components` lists those that are available"
            ),
        }
    }
}

pub(crate) fn find<'a, T>(id: &ComponentId, known: &'a [Factory<T>]) -> Option<&'a Factory<T>> {
    known
        .iter()
        .find(|factory| factory.names().any(|name| name == id.kind()))
}

/// Another instance of a component that has been built once.
pub(crate) fn build_again<T>(
    id: &ComponentId,
    settings: &Settings,
    known: &[Factory<T>],
) -> Result<T, ConfigError> {
    let factory = find(id, known)
        .ok_or_else(|| settings.error("", format!("unknown type {:?}", id.kind())))?;
    (factory.build)(settings.clone())
}
