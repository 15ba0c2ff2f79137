//! How a component type is made known to the runtime.

use freshet_config::{ConfigError, Settings};
use freshet_model::Signal;

use crate::{Connector, Exporter, ExporterDefaults, Extension, Processor, Receiver};

/// Makes components of one type from their settings.
///
/// Building checks the settings and nothing else. It opens no file and no connection, so `validate` is always safe.
pub struct Factory<T> {
    /// The type's name in a config.
    pub name: &'static str,
    /// The signals that it handles. Empty for an extension.
    pub signals: &'static [Signal],
    /// The constructor.
    pub build: fn(Settings) -> Result<T, ConfigError>,
}

/// Makes receivers.
pub type ReceiverFactory = Factory<Box<dyn Receiver>>;
/// Makes processors, one for each pipeline that names the id.
pub type ProcessorFactory = Factory<Box<dyn Processor>>;
/// Makes exporters. The settings come without the keys that all exporters share.
pub type ExporterFactory = Factory<(Box<dyn Exporter>, ExporterDefaults)>;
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
    /// Makes the storage of a state directory. Without it, a collector has none.
    pub state_storage: Option<StateStorageFactory>,
}
