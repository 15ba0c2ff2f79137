//! The settings that say when a sender is told yes: `wait_for_delivery`, `journal` and `storage`.

use freshet_config::{ComponentId, ConfigError, Settings};
use serde::Deserialize;

/// What every receiver with an [`Intake`](super::Intake) may be configured with.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct IntakeSettings {
    /// Senders are answered only once their data is delivered.
    pub wait_for_delivery: bool,
    /// The extension that holds the journal, in place of the state directory.
    pub storage: Option<ComponentId>,
    pub(super) journal: JournalSettings,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct JournalSettings {
    pub enabled: bool,
    pub max_size_mib: u32,
}

impl Default for JournalSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            max_size_mib: 1024,
        }
    }
}

impl IntakeSettings {
    /// Removes the three keys from a receiver's settings.
    pub fn take(settings: &mut Settings) -> Result<Self, ConfigError> {
        let wait_for_delivery = settings.take("wait_for_delivery")?.unwrap_or(false);
        Ok(Self {
            wait_for_delivery,
            ..Self::take_without_senders(settings)?
        })
    }

    /// Removes `journal` and `storage`, for a receiver that answers nobody.
    pub fn take_without_senders(settings: &mut Settings) -> Result<Self, ConfigError> {
        let journal: JournalSettings = settings.take("journal")?.unwrap_or_default();
        if journal.max_size_mib == 0 {
            return Err(settings.error("journal.max_size_mib", "must be above 0"));
        }
        Ok(Self {
            wait_for_delivery: false,
            storage: settings.take("storage")?,
            journal,
        })
    }
}
