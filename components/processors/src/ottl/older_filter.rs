//! The `include` and `exclude` of `filter`, which are older than OTTL.

use freshet_config::{ConfigError, Settings};
use freshet_model::otlp::SeverityNumber;
use freshet_model::{Batch, Data, Signal, point_count};
use serde::Deserialize;

use crate::attributes::{AttributeConfig, MatchConfig, MatchType, Record, Selection, Severity};

const SECTIONS: [(Signal, &str); 3] = [
    (Signal::Logs, "logs"),
    (Signal::Metrics, "metrics"),
    (Signal::Traces, "spans"),
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Logs {
    match_type: Option<MatchType>,
    resource_attributes: Vec<AttributeConfig>,
    record_attributes: Vec<AttributeConfig>,
    severity_texts: Vec<String>,
    severity_number: Option<LeastSeverity>,
    bodies: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LeastSeverity {
    /// A name such as `WARN2`, or a number.
    min: String,
    match_undefined: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Metrics {
    match_type: Option<MatchType>,
    metric_names: Vec<String>,
    resource_attributes: Vec<AttributeConfig>,
}

/// Keeps the records of one signal that a selection admits.
pub(super) struct OlderFilter {
    pub signal: Signal,
    selection: Selection,
}

impl OlderFilter {
    pub fn take_all(settings: &mut Settings) -> Result<Vec<Self>, ConfigError> {
        let mut filters = Vec::new();
        for (signal, section) in SECTIONS {
            for include in take_side(settings, signal, &format!("{section}.include"))? {
                let selection =
                    Selection::load_below(settings, &format!("{section}."), Some(include), None)?;
                filters.push(Self { signal, selection });
            }
            for exclude in take_side(settings, signal, &format!("{section}.exclude"))? {
                let selection =
                    Selection::load_below(settings, &format!("{section}."), None, Some(exclude))?;
                filters.push(Self { signal, selection });
            }
        }
        match filters
            .iter()
            .find_map(|filter| filter.selection.misfit(filter.signal))
        {
            Some(misfit) => Err(ConfigError::new("", misfit)),
            None => Ok(filters),
        }
    }

    pub fn apply(&self, batch: &mut Batch) {
        let mut keep = Vec::with_capacity(batch.records());
        // The three signals' messages have these fields in common, but no trait.
        macro_rules! judge {
            ($groups:ident, $scopes:ident, $records:ident, $kind:ident, $count:expr) => {
                for group in $groups {
                    let resource = group
                        .resource
                        .as_ref()
                        .map_or(&[][..], |resource| &resource.attributes);
                    for inner in &group.$scopes {
                        for record in &inner.$records {
                            let is_kept = self.selection.admits(
                                resource,
                                inner.scope.as_ref(),
                                Record::$kind(record),
                            );
                            keep.extend(std::iter::repeat_n(is_kept, $count(record)));
                        }
                    }
                }
            };
        }
        match batch.data() {
            Data::Logs(groups) => judge!(groups, scope_logs, log_records, Log, |_| 1),
            Data::Traces(groups) => judge!(groups, scope_spans, spans, Span, |_| 1),
            Data::Metrics(groups) => judge!(groups, scope_metrics, metrics, Metric, point_count),
            _ => {}
        }
        if keep.contains(&false) {
            batch.note_dropped_records((0..keep.len()).filter(|number| !keep[*number]).collect());
            batch.data_mut().retain(|number| keep[number]);
            batch.note_renumbered();
        }
    }
}

/// The matches under `key`, each of which applies by itself.
fn take_side(
    settings: &mut Settings,
    signal: Signal,
    key: &str,
) -> Result<Vec<MatchConfig>, ConfigError> {
    settings.ignore_go_only(&[&format!("{key}.regexp")]);
    settings.refuse(
        &format!("{key}.expressions"),
        "write OTTL conditions for what to drop, under metric_conditions",
    )?;
    match signal {
        Signal::Logs => {
            let Some(logs): Option<Logs> = settings.take(key)? else {
                return Ok(Vec::new());
            };
            let severity = |LeastSeverity {
                                min,
                                match_undefined,
                            }| {
                let unknown = || {
                    settings.error(
                        &format!("{key}.severity_number.min"),
                        "expected a name such as WARN, or 1 to 24",
                    )
                };
                Ok::<_, ConfigError>(Severity {
                    min: severity_number(&min).ok_or_else(unknown)?,
                    match_undefined,
                })
            };
            Ok(vec![MatchConfig {
                match_type: logs.match_type.or(Some(MatchType::Strict)),
                resources: logs.resource_attributes,
                attributes: logs.record_attributes,
                log_severity_texts: logs.severity_texts,
                log_severity_number: logs.severity_number.map(severity).transpose()?,
                log_bodies: logs.bodies,
                ..MatchConfig::default()
            }])
        }
        // As in Go, names and resources are two filters: either can exclude a metric.
        Signal::Metrics => {
            let Metrics {
                match_type,
                metric_names,
                resource_attributes,
            } = settings.take(key)?.unwrap_or_default();
            let empty = || MatchConfig {
                match_type,
                ..MatchConfig::default()
            };
            let by_name = (!metric_names.is_empty()).then(|| MatchConfig {
                metric_names,
                ..empty()
            });
            let by_resource = (!resource_attributes.is_empty()).then(|| MatchConfig {
                resources: resource_attributes,
                ..empty()
            });
            Ok(by_name.into_iter().chain(by_resource).collect())
        }
        _ => Ok(Vec::from_iter(settings.take(key)?)),
    }
}

fn severity_number(text: &str) -> Option<i32> {
    let named = SeverityNumber::from_str_name(&format!("SEVERITY_NUMBER_{}", text.to_uppercase()));
    let number = named.map(i32::from).or(text.parse().ok());
    number.filter(|number| (1..=24).contains(number))
}
