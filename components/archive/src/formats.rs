//! The settings that say how objects are read, and the reader for each object.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_config::{ComponentId, ConfigError, InvalidValue, Settings};
use freshet_formats::{Format, Options, check_time_format};
use serde::Deserialize;

use crate::encodings;
use crate::time::parse_zone;

/// The keys that change which records an object holds.
const FORMAT_KEYS: [&str; 5] = [
    "format",
    "time_field",
    "time_format",
    "body_field",
    "record_timezone",
];

#[derive(Clone)]
pub(crate) struct Formats {
    usual: Arc<Options>,
    encodings: Vec<Encoding>,
    /// For the ends of keys, once the extensions are known.
    by_suffix: Vec<(String, Arc<Options>)>,
    identity: String,
}

/// An entry of the `awss3` receiver's `encodings`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Encoding {
    extension: String,
    #[serde(default)]
    suffix: String,
}

/// Stands for what a receiver's `settings` say about reading objects. It is empty if every OTLP
/// object is read as OTLP, and any other as what it is or not at all.
///
/// Progress is stored under it, so it never changes.
pub fn format_identity(settings: &Settings) -> String {
    let mut identity = String::new();
    for key in FORMAT_KEYS {
        let value: String = settings
            .clone()
            .take(key)
            .ok()
            .flatten()
            .unwrap_or_default();
        let value = match value.parse() {
            Ok(Format::Auto | Format::Otlp) if key == "format" => continue,
            Ok(format) if key == "format" => Format::name(format),
            _ if value.is_empty() => continue,
            _ => &value,
        };
        identity.extend(["\0", key, "=", value]);
    }
    identity
}

impl Formats {
    pub fn take(settings: &mut Settings) -> Result<Self, ConfigError> {
        let identity = format_identity(settings);
        let [format, time_field, time_format, body_field, zone] = FORMAT_KEYS.map(|key| {
            Ok::<_, ConfigError>(
                settings
                    .take::<String>(key)?
                    .filter(|text| !text.is_empty()),
            )
        });
        let format = format?.map(|name| name.parse::<Format>()).transpose();
        let options = Options {
            format: format
                .map_err(|why| settings.error("format", why.to_string()))?
                .unwrap_or_default(),
            time_field: time_field?,
            time_format: time_format?,
            body_field: body_field?,
            zone: parse_zone(zone?.as_deref())
                .map_err(|why| settings.error("record_timezone", why))?,
        };
        if let Some(format) = &options.time_format {
            check_time_format(format)
                .map_err(|why| settings.error("time_format", why.to_string()))?;
        }
        if options.format == Format::Otlp && !identity.is_empty() {
            let why =
                "is otlp, whose records have their own time and body; set it to auto, json or text";
            return Err(settings.error("format", why));
        }
        Ok(Self {
            usual: Arc::new(options),
            encodings: Vec::new(),
            by_suffix: Vec::new(),
            identity,
        })
    }

    #[cfg_attr(not(feature = "s3"), expect(dead_code))]
    pub fn set_encodings(&mut self, encodings: Vec<Encoding>) {
        self.encodings = encodings;
    }

    /// Looks up the extensions that its encodings name.
    pub fn link(
        &mut self,
        extensions: &BTreeMap<ComponentId, Settings>,
    ) -> Result<(), InvalidValue> {
        for Encoding { extension, suffix } in std::mem::take(&mut self.encodings) {
            let declared = extensions
                .iter()
                .find(|(id, _)| id.to_string() == extension);
            let (id, settings) =
                declared.ok_or_else(|| format!("encodings: no extension is called {extension}"))?;
            let format =
                encodings::format_of(id, settings).map_err(|why| format!("encodings: {why}"))?;
            self.identity.extend(["\0", &suffix, "=", format.name()]);
            let options = Options {
                format,
                ..Options::clone(&self.usual)
            };
            self.by_suffix.push((suffix, Arc::new(options)));
        }
        Ok(())
    }

    pub fn identity(&self) -> &str {
        &self.identity
    }

    pub fn options(&self, key: &str) -> &Arc<Options> {
        let special = self
            .by_suffix
            .iter()
            .find(|(suffix, _)| key.ends_with(suffix));
        special.map_or(&self.usual, |(_, options)| options)
    }
}
