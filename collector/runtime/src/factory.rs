//! How a component type is made known to the runtime.

use freshet_config::{ConfigError, Settings};
use freshet_model::Signal;

use crate::target::UrlReader;
use crate::{AnyExporter, Connector, Extension, Processor, Receiver};

/// Makes components of one type from their settings.
///
/// Building checks the settings and nothing else. It opens no file and no connection, so `validate`
/// is always safe.
#[non_exhaustive]
pub struct Factory<T> {
    /// The type's name in a config.
    pub name: &'static str,
    /// Other names for it.
    pub aliases: &'static [&'static str],
    /// The signals that it handles. Empty for an extension.
    pub signals: &'static [Signal],
    /// The constructor.
    pub build: fn(Settings) -> Result<T, ConfigError>,
    /// Settings that work, in YAML, with which the contract suite tries it.
    pub example: Option<&'static str>,
    /// How an exporter is given as `--into URL`.
    pub read_url: Option<UrlReader>,
}

impl<T> Factory<T> {
    /// The type `name`, for pipelines of `signals`.
    pub const fn new(
        name: &'static str,
        signals: &'static [Signal],
        build: fn(Settings) -> Result<T, ConfigError>,
    ) -> Self {
        Self {
            name,
            aliases: &[],
            signals,
            build,
            example: None,
            read_url: None,
        }
    }

    /// Gives it other names.
    #[must_use]
    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// Gives it settings for the contract suite.
    #[must_use]
    pub const fn example(self, yaml: &'static str) -> Self {
        Self {
            example: Some(yaml),
            ..self
        }
    }

    /// Lets it be the target of `freshet rehydrate`.
    #[must_use]
    pub const fn url(self, read: UrlReader) -> Self {
        Self {
            read_url: Some(read),
            ..self
        }
    }

    /// Its name, and then its aliases.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}

/// Component types that a build lacks.
#[derive(Debug, Clone, Copy)]
pub struct LeftOut {
    /// The cargo feature that adds them.
    pub feature: &'static str,
    /// Their names and aliases.
    pub names: &'static [&'static str],
    /// The schemes of their `--into` URLs.
    pub schemes: &'static [&'static str],
}

impl LeftOut {
    /// What to tell someone who has asked for one of them.
    pub fn advice(&self) -> String {
        format!(
            "it is not in this build; build with `--features {}`",
            self.feature
        )
    }
}

/// Component types that the Go collector once had.
#[derive(Debug, Clone, Copy)]
pub struct Removed {
    /// Such as `exporters`.
    pub section: &'static str,
    /// Their names.
    pub names: &'static [&'static str],
    /// What to use now.
    pub successor: &'static str,
}

/// Makes receivers.
pub type ReceiverFactory = Factory<Box<dyn Receiver>>;
/// Makes processors, one for each pipeline that names the id.
pub type ProcessorFactory = Factory<Box<dyn Processor>>;
/// Makes exporters. The settings come without the keys that all exporters share.
pub type ExporterFactory = Factory<Box<dyn AnyExporter>>;
/// Makes connectors.
pub type ConnectorFactory = Factory<std::sync::Arc<dyn Connector>>;
/// Makes extensions.
pub type ExtensionFactory = Factory<Box<dyn Extension>>;
/// Makes the storage of the state directory at a path.
pub type StateStorageFactory = fn(&std::path::Path) -> Box<dyn Extension>;

/// The component types that a collector can use.
#[derive(Default)]
#[non_exhaustive]
pub struct Registry {
    /// Receiver types.
    pub receivers: Vec<ReceiverFactory>,
    /// Processor types.
    pub processors: Vec<ProcessorFactory>,
    /// Exporter types.
    pub exporters: Vec<ExporterFactory>,
    /// Connector types.
    pub connectors: Vec<ConnectorFactory>,
    /// Extension types.
    pub extensions: Vec<ExtensionFactory>,
    /// The types that another build would have.
    pub left_out: Vec<LeftOut>,
    /// The types that old configs may name.
    pub removed: Vec<Removed>,
    /// Makes the storage of a state directory. Without it, a collector has none.
    pub state_storage: Option<StateStorageFactory>,
}
