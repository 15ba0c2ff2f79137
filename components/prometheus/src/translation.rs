//! From OTLP's points to Prometheus's series, for both exporters.

use std::collections::BTreeMap;

use freshet_config::{ConfigError, Settings};
use freshet_model::otlp::{AggregationTemporality, Exemplar};
use freshet_model::text::{hex, otlp_text, written};
use freshet_model::view::{Any, Attributes, Group, Kind, Record};
use freshet_model::wire::Fields;
use serde::Deserialize;

use crate::labels::{LabelSet, Rank, put_pair};
use crate::names::{Strategy, Type};

/// They become `job` and `instance`.
const IDENTIFYING: [&[u8]; 3] = [
    b"service.name",
    b"service.namespace",
    b"service.instance.id",
];
/// Prometheus's limit on the names and values of an exemplar's labels.
const MAX_EXEMPLAR_LETTERS: usize = 128;

/// Which of a resource's attributes every series gets.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ResourceLabels {
    enabled: bool,
    exclude_service_attributes: bool,
    included: Vec<String>,
    excluded: Vec<String>,
}

/// The settings that both exporters have.
pub(crate) struct Rules {
    pub strategy: Strategy,
    pub namespace: String,
    has_scope_labels: bool,
    is_chosen_by_default: bool,
    included: Vec<glob::Pattern>,
    excluded: Vec<glob::Pattern>,
    /// Added to every series that lacks them.
    constant_labels: BTreeMap<String, String>,
}

impl Rules {
    /// The two exporters have other names for `constant_labels`, and for leaving out the scope.
    pub fn take(
        settings: &mut Settings,
        labels_key: &str,
        no_scope_key: &str,
    ) -> Result<Self, ConfigError> {
        let by_suffixes = match settings.take("add_metric_suffixes")? {
            Some(false) => Strategy::UnderscoreEscapingWithoutSuffixes,
            _ => Strategy::default(),
        };
        let older: Option<ResourceLabels> = settings.take("resource_to_telemetry_conversion")?;
        let newer: Option<ResourceLabels> = settings.take("resource_constant_labels")?;
        let mut chosen = newer.or(older).unwrap_or_default();
        if chosen.exclude_service_attributes {
            chosen
                .excluded
                .extend(IDENTIFYING.map(|key| key.escape_ascii().to_string()));
        }
        let patterns = |texts: &[String]| {
            let patterns: Result<Vec<_>, _> =
                texts.iter().map(|text| glob::Pattern::new(text)).collect();
            patterns.map_err(|error| settings.error("resource_constant_labels", error.msg))
        };
        Ok(Self {
            is_chosen_by_default: chosen.included.is_empty()
                && (chosen.enabled
                    || (!chosen.excluded.is_empty() && !chosen.exclude_service_attributes)),
            included: patterns(&chosen.included)?,
            excluded: patterns(&chosen.excluded)?,
            strategy: settings
                .take("translation_strategy")?
                .unwrap_or(by_suffixes),
            namespace: settings.take("namespace")?.unwrap_or_default(),
            has_scope_labels: !settings.take(no_scope_key)?.unwrap_or(false),
            constant_labels: settings.take(labels_key)?.unwrap_or_default(),
        })
    }

    fn chooses(&self, key: &[u8]) -> bool {
        let matches = |patterns: &[glob::Pattern]| {
            patterns
                .iter()
                .any(|pattern| pattern.matches(&String::from_utf8_lossy(key)))
        };
        (self.is_chosen_by_default || matches(&self.included)) && !matches(&self.excluded)
    }

    pub fn target_info_name(&self) -> String {
        self.strategy
            .metric_name(&self.namespace, "target_info", "", Type::Gauge)
    }

    #[inline]
    fn add(&self, rank: Rank, key: &[u8], value: Any<'_>, labels: &mut LabelSet) {
        labels.add_with(
            rank,
            |out| self.strategy.put_label_name(key, out),
            |out| otlp_text(value, out),
        );
    }

    /// Adds `job`, `instance` and the constant labels. False if the resource has neither of the two.
    fn add_identity(&self, resource: Attributes<'_>, labels: &mut LabelSet) -> bool {
        let text = |key| written(|out| otlp_text(resource.get(key), out));
        let mut job = text("service.name");
        let namespace = text("service.namespace");
        if !job.is_empty() && !namespace.is_empty() {
            job = format!("{namespace}/{job}");
        }
        let instance = text("service.instance.id");
        labels.add(Rank::Reserved, "job", &job);
        labels.add(Rank::Reserved, "instance", &instance);
        for (name, value) in &self.constant_labels {
            self.add(
                Rank::Default,
                name.as_bytes(),
                Any::Text(value.as_bytes()),
                labels,
            );
        }
        !job.is_empty() || !instance.is_empty()
    }

    /// The labels of a resource's `target_info`, if it has anything to say.
    pub fn target_info(
        &self,
        resource: Attributes<'_>,
        name_label: Option<&str>,
    ) -> Option<Vec<u8>> {
        let mut labels = LabelSet::default();
        let mut has_others = false;
        resource.for_each_by_key(|key, value| {
            if !IDENTIFYING.contains(&key) {
                has_others = true;
                self.add(Rank::Attribute, key, value, &mut labels);
            }
        });
        labels.add(Rank::Reserved, "__name__", name_label.unwrap_or_default());
        (self.add_identity(resource, &mut labels) && has_others).then(|| {
            let mut out = Vec::new();
            labels.finish(&mut out);
            out
        })
    }

    fn add_shared(&self, group: &Group<'_>, labels: &mut LabelSet) {
        self.add_identity(group.resource_attributes, labels);
        group.resource_attributes.for_each_by_key(|key, value| {
            if self.chooses(key) {
                self.add(Rank::Resource, key, value, labels);
            }
        });
        if self.has_scope_labels {
            labels.add(Rank::Reserved, "otel_scope_name", group.scope.name());
            labels.add(Rank::Reserved, "otel_scope_version", group.scope.version());
            labels.add(
                Rank::Reserved,
                "otel_scope_schema_url",
                group.scope_schema_url,
            );
            group.scope.attributes().for_each_by_key(|key, value| {
                self.add(
                    Rank::Resource,
                    &[b"otel_scope_", key].concat(),
                    value,
                    labels,
                );
            });
        }
    }
}

/// Follows the records of a request, and keeps what neighbours share.
pub(crate) struct Translator<'a> {
    rules: &'a Rules,
    labels: LabelSet,
    scope: usize,
    /// Where the metric's name lies in the request, which tells one metric from the next.
    metric: Option<(*const u8, Kind, i32)>,
    pub name: String,
    pub kind: Type,
}

/// What is new about a record.
pub(crate) struct Changes {
    pub scope: bool,
    pub metric: bool,
}

impl<'a> Translator<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        Self {
            rules,
            labels: LabelSet::default(),
            scope: 0,
            metric: None,
            name: String::new(),
            kind: Type::Unknown,
        }
    }

    /// Moves on to `record`.
    #[inline]
    pub fn enter(&mut self, record: &Record<'_>) -> Changes {
        let scope = std::mem::replace(&mut self.scope, record.group.number) != self.scope;
        if scope {
            self.labels.clear();
            self.rules.add_shared(record.group, &mut self.labels);
            self.labels.keep();
        }
        let place = (
            record.metric.name.as_ptr(),
            record.kind,
            record.metric.aggregation_temporality,
        );
        let metric = self.metric.replace(place) != Some(place) || scope;
        if metric {
            let (kind, suffix) = type_of(record);
            let [name, unit] =
                [record.metric.name, record.metric.unit].map(String::from_utf8_lossy);
            self.kind = kind;
            self.name = self
                .rules
                .strategy
                .metric_name(&self.rules.namespace, &name, &unit, kind);
            if !self.name.ends_with(suffix) {
                self.name.push_str(suffix);
            }
        }
        Changes { scope, metric }
    }

    /// Appends the labels of the present record, with some that are `reserved`.
    #[inline]
    pub fn put_labels(
        &mut self,
        record: &Record<'_>,
        reserved: &[(&str, &str)],
        out: &mut Vec<u8>,
    ) {
        let own_label: &[u8] = match self.kind {
            Type::Histogram => b"le",
            Type::Summary => b"quantile",
            _ => b"__name__",
        };
        record
            .attributes()
            .for_each_by_key(|key, value| match key == own_label {
                true => self.rules.add(
                    Rank::Attribute,
                    &[b"exported_", key].concat(),
                    value,
                    &mut self.labels,
                ),
                false => self
                    .rules
                    .add(Rank::Attribute, key, value, &mut self.labels),
            });
        for (name, value) in reserved {
            self.labels.add(Rank::Reserved, name, value);
        }
        self.labels.finish(out);
    }
}

/// With the suffix that the receiver has taken off, if it came from there.
fn type_of(record: &Record<'_>) -> (Type, &'static str) {
    let scraped_as = Attributes::Encoded(record.metric.metadata).get("prometheus.type");
    match (record.kind, scraped_as) {
        (Kind::Sum, _) if record.metric.is_monotonic => (Type::Counter, ""),
        (Kind::Sum, Any::Text(b"info")) => (Type::Gauge, "_info"),
        (Kind::Gauge, Any::Text(b"unknown")) => (Type::Unknown, ""),
        (Kind::Histogram | Kind::ExponentialHistogram, _) => (Type::Histogram, ""),
        (Kind::Summary, _) => (Type::Summary, ""),
        _ => (Type::Gauge, ""),
    }
}

pub(crate) fn is_delta(record: &Record<'_>) -> bool {
    record.metric.aggregation_temporality == AggregationTemporality::Delta as i32
}

/// The message of a point, less its attributes, which take longest to decode.
pub(crate) fn decode_values<P: prost::Message + Default>(record: &Record<'_>) -> P {
    let mut point = P::default();
    let mut fields = Fields(record.bytes);
    let mut rest = record.bytes;
    while let Some(field) = fields.next() {
        if field.number != record.kind.attributes_field() {
            // The bytes have been checked.
            let _ = point.merge(&rest[..rest.len() - fields.0.len()]);
        }
        rest = fields.0;
    }
    point
}

/// An exemplar's labels, in the form of finished ones: its ids, and its attributes if those fit.
pub(crate) fn exemplar_labels(exemplar: &Exemplar, with_attributes: bool) -> Vec<u8> {
    let ids = [
        ("trace_id", &exemplar.trace_id),
        ("span_id", &exemplar.span_id),
    ];
    let ids = ids
        .into_iter()
        .filter(|(_, id)| id.iter().any(|byte| *byte != 0));
    let mut labels =
        Vec::from_iter(ids.map(|(name, id)| (name.to_owned(), written(|out| hex(id, out)))));
    let id_count = labels.len();
    if with_attributes {
        labels.extend(
            Attributes::Decoded(&exemplar.filtered_attributes).map(|(key, value)| {
                (
                    written(|out| Strategy::default().put_label_name(key, out)),
                    written(|out| otlp_text(value, out)),
                )
            }),
        );
    }
    let letters: usize = labels
        .iter()
        .map(|(name, value)| name.chars().count() + value.chars().count())
        .sum();
    if letters > MAX_EXEMPLAR_LETTERS {
        labels.truncate(id_count);
    }
    let mut out = Vec::new();
    labels
        .iter()
        .for_each(|(name, value)| put_pair(name, value, &mut out));
    out
}

pub(crate) fn exemplar_value(exemplar: &Exemplar) -> f64 {
    use freshet_model::otlp::exemplar::Value;
    match exemplar.value {
        Some(Value::AsDouble(value)) => value,
        Some(Value::AsInt(value)) => value as f64,
        None => 0.0,
    }
}

/// Each bound of a histogram, and how many values were no larger. The infinite one is left out.
pub(crate) fn cumulative_buckets(
    point: &freshet_model::otlp::HistogramDataPoint,
) -> impl Iterator<Item = (f64, u64)> {
    let totals = point.bucket_counts.iter().scan(0_u64, |total, count| {
        *total = total.saturating_add(*count);
        Some(*total)
    });
    point
        .explicit_bounds
        .iter()
        .copied()
        .zip(totals)
        .filter(|(bound, _)| *bound < f64::INFINITY)
}
