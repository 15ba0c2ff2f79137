//! The extension's settings.

use std::path::PathBuf;
use std::time::Duration;

use freshet_config::{ConfigError, GoDuration, Settings, check_directory};
use serde::{Deserialize, Deserializer, de};

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub directory: PathBuf,
    pub create_directory: bool,
    #[serde(deserialize_with = "octal_mode")]
    pub directory_permissions: u32,
    /// How long to wait for another collector to let go of the directory.
    pub timeout: GoDuration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            directory: "/var/lib/otelcol/file_storage".into(),
            create_directory: true,
            directory_permissions: 0o700,
            timeout: GoDuration(Duration::from_secs(1)),
        }
    }
}

impl Config {
    pub fn from_settings(mut settings: Settings) -> Result<Self, ConfigError> {
        settings.refuse(
            "recreate",
            "starting empty after damage would replay what has been delivered",
        )?;
        // Every commit is synced, which satisfies either value.
        settings.take::<bool>("fsync")?;
        settings.ignore_go_only(&["compaction", "max_size"]);
        let config: Self = settings.parse()?;
        check_directory(&config.directory).map_err(|why| settings.error("directory", why))?;
        Ok(config)
    }
}

fn octal_mode<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    let text = String::deserialize(deserializer)?;
    u32::from_str_radix(text.trim_start_matches("0o"), 8)
        .ok()
        .filter(|mode| *mode <= 0o777)
        .ok_or_else(|| de::Error::custom("expected octal permissions such as 0750"))
}
