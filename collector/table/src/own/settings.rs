//! The keys that every database exporter has for its users' own tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_config::{ConfigError, InvalidValue, Settings};
use freshet_model::Signal;
use freshet_runtime::ExporterDefaults;
use jiff::tz::TimeZone;

use super::mapping::Mapping;

const DEFAULT_OPEN_TABLES: usize = 10_000;

/// `table`, `columns`, `timezone` and `max_open_tables`.
#[derive(Clone)]
pub struct OwnTableSettings {
    pub(crate) mapping: Option<Arc<Mapping>>,
    pub(crate) timezone: Option<TimeZone>,
    pub(crate) max_open_tables: usize,
}

impl OwnTableSettings {
    /// `defaults` for a database with these settings. Its standard tables are written from bytes.
    pub fn defaults(&self, defaults: ExporterDefaults) -> ExporterDefaults {
        match self.mapping {
            Some(_) => defaults.reading_back(),
            None => defaults.reading_back().reading_bytes(),
        }
    }

    /// Whether `signal` goes to the user's own tables, and not to the standard ones.
    pub fn handles(&self, signal: Signal) -> bool {
        signal == Signal::Rows || self.mapping.is_some()
    }

    /// Whether `columns` can be worked out for the records of `signal`.
    pub fn check(&self, signal: Signal) -> Result<(), InvalidValue> {
        match &self.mapping {
            Some(mapping) if signal != Signal::Rows => Ok(mapping.check(signal)?),
            _ => Ok(()),
        }
    }

    /// Removes those keys from an exporter's settings.
    pub fn take(settings: &mut Settings) -> Result<Self, ConfigError> {
        let table: Option<String> = settings.take("table")?;
        let columns: BTreeMap<String, String> = settings.take("columns")?.unwrap_or_default();
        let mapping = match (table, columns.is_empty()) {
            (None, true) => None,
            (None, false) => {
                return Err(
                    settings.error("table", "required with columns: the table that has them")
                );
            }
            (Some(_), true) => {
                let why = "required with table: a map from column name to OTTL expression, as in \
                           `message: log.body`";
                return Err(settings.error("columns", why));
            }
            (Some(table), false) => Some(Arc::new(
                Mapping::new(&table, columns).map_err(|why| settings.error("table", why))?,
            )),
        };
        Ok(Self {
            mapping,
            ..Self::take_unmapped(settings)?
        })
    }

    /// Removes only `timezone` and `max_open_tables`, for an exporter that makes its own
    /// [rows](crate::Tabulated).
    pub fn take_unmapped(settings: &mut Settings) -> Result<Self, ConfigError> {
        let timezone = settings.take::<String>("timezone")?.map(|name| {
            let why =
                format!("unknown time zone {name:?}; use a name such as UTC or Europe/Berlin");
            TimeZone::get(&name).map_err(|_| settings.error("timezone", why))
        });
        let timezone = timezone.transpose()?;
        match settings
            .take("max_open_tables")?
            .unwrap_or(DEFAULT_OPEN_TABLES)
        {
            0 => Err(settings.error("max_open_tables", "must be above 0")),
            max_open_tables => Ok(Self {
                mapping: None,
                timezone,
                max_open_tables,
            }),
        }
    }
}
