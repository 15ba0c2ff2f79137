//! Gathering the samples of one scrape into metrics and their points.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::LazyLock;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use freshet_model::put;
use indexmap::IndexMap;

use super::Labels;
use super::config::JobConfig;
use super::exposition::{Exemplar, Label, Line, Sample, nanos_of_seconds, read_line};
use super::relabel::relabel;
use super::scraping::Failure;
use super::target::Target;

/// Two hashes make a series' identity, so that no two series ever share one.
static HASHERS: LazyLock<[RandomState; 2]> = LazyLock::new(Default::default);
const SCOPE_PREFIX: &str = "otel_scope_";

/// A type that an exposition can declare.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Declared {
    Counter,
    Gauge,
    Histogram,
    GaugeHistogram,
    Summary,
    Info,
    StateSet,
    #[default]
    Unknown,
}

impl Declared {
    const NAMES: [(Self, &str); 9] = [
        (Self::Counter, "counter"),
        (Self::Gauge, "gauge"),
        (Self::Histogram, "histogram"),
        (Self::GaugeHistogram, "gaugehistogram"),
        (Self::Summary, "summary"),
        (Self::Info, "info"),
        (Self::StateSet, "stateset"),
        (Self::Unknown, "unknown"),
        (Self::Unknown, "untyped"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }
}

#[derive(Clone, Default)]
pub(super) struct Metadata {
    pub declared: Declared,
    pub help: String,
    pub unit: String,
}

/// What a sample is to its point.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Value,
    Sum,
    Count,
    Created,
    /// A bucket or a quantile, by the label of this name.
    Part(&'static str),
}

/// Whose metrics some are. Both are empty for the target's own.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Owner {
    /// `job` and `instance`.
    pub resource: [String; 2],
    /// The labels that begin with `otel_scope_`, without that.
    pub scope: Labels,
}

impl Owner {
    /// Whether no label has named another. Comparing empty strings instead is slow on some CPUs.
    fn is_target(&self) -> bool {
        self.resource.iter().all(String::is_empty) && self.scope.is_empty()
    }
}

pub(super) struct Family {
    pub metadata: Metadata,
    pub points: Vec<Point>,
}

#[derive(Clone, Default)]
pub(super) struct Point {
    identity: u128,
    /// In [`Series::attributes`].
    pub attributes: Range<usize>,
    pub time: u64,
    pub value: f64,
    pub is_stale: bool,
    /// It is marked as stale when it is no longer there.
    is_tracked: bool,
    /// How many samples it was made from.
    samples: u32,
    pub more: Option<Box<More>>,
}

/// What few points have.
#[derive(Clone, Default)]
pub(super) struct More {
    pub start: u64,
    pub sum: Option<f64>,
    pub count: Option<f64>,
    /// Each bound or quantile, and its value.
    pub parts: Vec<(f64, f64)>,
    /// Each is an `Exemplar` of OTLP.
    pub exemplars: Vec<Vec<u8>>,
}

/// All that one scrape has found.
#[derive(Default)]
pub(super) struct Series {
    pub families: IndexMap<(Owner, String), Family, RandomState>,
    /// Points' attributes, each as field 7.
    pub attributes: Vec<u8>,
    /// By `job` and `instance`, the labels of its `target_info`.
    pub resources: HashMap<[String; 2], Labels>,
}

pub(super) struct Scrape<'a> {
    job: &'a JobConfig,
    target: &'a Target,
    time: u64,
    series: Series,
    metadata: HashMap<String, Metadata>,
    /// For each identity, the numbers of its family and its point.
    places: HashMap<u128, (u32, u32)>,
    /// What the last sample's name and owner have led to.
    last: Option<(String, Owner, usize, Role)>,
    pub scraped: usize,
    pub kept: usize,
}

impl<'a> Scrape<'a> {
    pub fn new(job: &'a JobConfig, target: &'a Target, time: u64) -> Self {
        Self {
            job,
            target,
            time,
            series: Series::default(),
            metadata: HashMap::default(),
            places: HashMap::default(),
            last: None,
            scraped: 0,
            kept: 0,
        }
    }

    /// After an error, only the counts are of any use.
    pub fn read(&mut self, body: &'a [u8], is_open_metrics: bool) -> Result<(), Failure> {
        let text = simdutf8::basic::from_utf8(body).map_err(|_| Failure::NotText)?;
        let mut labels = Vec::new();
        let mut has_ended = false;
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let syntax = |expected| Failure::Syntax {
                line: number,
                expected,
            };
            labels.clear();
            let line = read_line(line, is_open_metrics, &mut labels).map_err(syntax)?;
            if !matches!(line, Line::Sample(_)) {
                self.last = None;
            }
            match line {
                Line::Blank => {}
                _ if has_ended => return Err(syntax("nothing after # EOF")),
                Line::End => has_ended = true,
                Line::Help(name, help) => {
                    self.metadata.entry(name.into()).or_default().help = help.into()
                }
                Line::Unit(name, unit) => {
                    self.metadata.entry(name.into()).or_default().unit = unit.into()
                }
                Line::Type(name, kind) => {
                    let known = Declared::NAMES
                        .into_iter()
                        .find(|(_, own)| own.eq_ignore_ascii_case(kind));
                    self.metadata.entry(name.into()).or_default().declared =
                        known.ok_or(syntax("a type"))?.0;
                }
                Line::Sample(sample) => self
                    .take(sample, &mut labels)
                    .map_err(|failure| failure.at_line(number))?,
            }
        }
        if is_open_metrics && !has_ended {
            return Err(Failure::CutShort);
        }
        if self.job.sample_limit > 0 && self.kept > self.job.sample_limit {
            return Err(Failure::Limit("sample_limit"));
        }
        Ok(())
    }

    /// Forgets what has been read, and keeps the counts.
    pub fn discard(&mut self) {
        *self = Self {
            scraped: self.scraped,
            kept: self.kept,
            ..Self::new(self.job, self.target, self.time)
        };
    }

    #[inline]
    fn take(&mut self, mut sample: Sample<'a>, labels: &mut Vec<Label<'a>>) -> Result<(), Failure> {
        self.scraped += 1;
        labels.retain(|(_, value)| !value.is_empty());
        self.add_target_labels(labels);
        if !self.job.metric_relabel_configs.is_empty() {
            labels.push(("__name__".into(), sample.name));
            if !relabel(&self.job.metric_relabel_configs, labels) {
                return Ok(());
            }
            let name = labels.iter().position(|(name, _)| name == "__name__");
            sample.name = labels
                .swap_remove(name.ok_or(Failure::Syntax {
                    line: 0,
                    expected: "a name after relabelling",
                })?)
                .1;
        }
        self.kept += 1;
        self.check_limits(&sample.name, labels)?;
        if self.job.honor_timestamps == Some(false) {
            sample.nanos = None;
        }
        self.add(sample, labels)
    }

    /// Of two labels with one name, `honor_labels` keeps the sample's. Otherwise that is renamed.
    #[inline]
    fn add_target_labels(&self, labels: &mut Vec<Label<'a>>) {
        let own = labels.len();
        for (name, value) in &self.target.labels {
            if let Some(taken) = labels[..own].iter().position(|(other, _)| other == name) {
                if self.job.honor_labels {
                    continue;
                }
                let mut renamed = format!("exported_{name}");
                while self.target.labels.contains_key(&renamed)
                    || labels.iter().any(|(other, _)| *other == renamed)
                {
                    renamed.insert_str(0, "exported_");
                }
                labels[taken].0 = renamed.into();
            }
            labels.push((name.into(), value.into()));
        }
    }

    #[inline]
    fn check_limits(&self, name: &str, labels: &[Label<'_>]) -> Result<(), Failure> {
        let JobConfig {
            label_limit,
            label_name_length_limit: names,
            label_value_length_limit: values,
            ..
        } = *self.job;
        if label_limit > 0 && labels.len() + 1 > label_limit {
            Err(Failure::Limit("label_limit"))
        } else if names > 0 && labels.iter().any(|(name, _)| name.len() > names) {
            Err(Failure::Limit("label_name_length_limit"))
        } else if values > 0
            && (name.len() > values || labels.iter().any(|(_, value)| value.len() > values))
        {
            Err(Failure::Limit("label_value_length_limit"))
        } else {
            Ok(())
        }
    }

    /// Takes the labels that say whose the sample is out of `labels`.
    #[inline]
    fn take_owner(&self, labels: &mut Vec<Label<'a>>) -> Owner {
        let mut owner = Owner::default();
        labels.retain(|(name, value)| {
            match (&**name, name.strip_prefix(SCOPE_PREFIX)) {
                ("job" | "instance", _) if value == self.target.label(name) => {}
                ("job", _) => owner.resource[0] = value.to_string(),
                ("instance", _) => owner.resource[1] = value.to_string(),
                (_, Some(key)) => _ = owner.scope.insert(key.to_owned(), value.to_string()),
                _ => return true,
            }
            false
        });
        owner
    }

    /// The name of the metric that a sample called `name` belongs to, and what it is to that.
    fn resolve<'n>(&self, name: &'n str) -> (Cow<'n, str>, Metadata, Role) {
        if let Some(metadata) = self.metadata.get(name) {
            let role = match metadata.declared {
                Declared::Summary => Role::Part("quantile"),
                // Such a sample is no part of a histogram.
                Declared::Histogram => {
                    return (
                        format!("{name}_value").into(),
                        Metadata::default(),
                        Role::Value,
                    );
                }
                _ => Role::Value,
            };
            return (name.into(), metadata.clone(), role);
        }
        let (base, suffix) = name.rsplit_once('_').unwrap_or_default();
        let metadata = self.metadata.get(base).cloned().unwrap_or_default();
        let (family, role) = match (metadata.declared, suffix) {
            (Declared::Counter, "total") => (name.into(), Role::Value),
            (Declared::Counter, "created") => (format!("{base}_total").into(), Role::Created),
            (Declared::Histogram, "bucket") => (base.into(), Role::Part("le")),
            (Declared::Histogram | Declared::Summary, "sum") => (base.into(), Role::Sum),
            (Declared::Histogram | Declared::Summary, "count") => (base.into(), Role::Count),
            (Declared::Histogram | Declared::Summary, "created") => (base.into(), Role::Created),
            (Declared::Info, "info") | (Declared::GaugeHistogram, "bucket") => {
                (base.into(), Role::Value)
            }
            _ => return (name.into(), Metadata::default(), Role::Value),
        };
        (family, metadata, role)
    }

    #[inline]
    fn family_of(&mut self, name: &str, owner: Owner) -> (usize, Role) {
        if let Some((last_name, last_owner, family, role)) = &self.last
            && last_name == name
            && ((last_owner.is_target() && owner.is_target()) || *last_owner == owner)
        {
            return (*family, *role);
        }
        let (family, metadata, role) = self.resolve(name);
        let entry = self
            .series
            .families
            .entry((owner.clone(), family.into_owned()));
        let family = entry.index();
        entry.or_insert(Family {
            metadata,
            points: Vec::new(),
        });
        self.last = Some((name.to_owned(), owner, family, role));
        (family, role)
    }

    #[inline]
    fn add(&mut self, sample: Sample<'a>, labels: &mut Vec<Label<'a>>) -> Result<(), Failure> {
        let owner = self.take_owner(labels);
        for (name, value) in &self.job.external_labels {
            if labels.iter().all(|(own, _)| own != name) {
                labels.push((name.into(), value.into()));
            }
        }
        if sample.name == "target_info" {
            let labels = labels
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string()));
            self.series
                .resources
                .entry(owner.resource)
                .or_default()
                .extend(labels);
            return Ok(());
        } else if sample.name == "otel_scope_info" {
            return Ok(());
        }
        let (family, role) = self.family_of(&sample.name, owner);
        let mut bound = f64::NAN;
        if let Role::Part(label) = role {
            let place = labels.iter().position(|(name, _)| name == label);
            let parsed = place.and_then(|place| labels.swap_remove(place).1.parse().ok());
            bound = parsed
                .filter(|bound: &f64| !bound.is_nan())
                .ok_or(Failure::Syntax {
                    line: 0,
                    expected: "a number as le or quantile",
                })?;
        }
        let time = self.time;
        let is_tracked = sample.nanos.is_none() || self.job.track_timestamps_staleness;
        let point = self.point_of(family, labels, sample.nanos)?;
        point.samples += 1;
        point.is_tracked = is_tracked;
        match role {
            // As in Prometheus, the first of two samples of one series counts.
            Role::Value if point.time != 0 => return Ok(()),
            Role::Value => point.value = sample.value,
            Role::Sum => point.more.get_or_insert_default().sum = Some(sample.value),
            Role::Count => point.more.get_or_insert_default().count = Some(sample.value),
            Role::Part(_) => point
                .more
                .get_or_insert_default()
                .parts
                .push((bound, sample.value)),
            Role::Created => {
                point.more.get_or_insert_default().start = nanos_of_seconds(sample.value);
                return Ok(());
            }
        }
        point.time = sample.nanos.unwrap_or(time).max(1);
        if let Some(exemplar) = sample.exemplar {
            point
                .more
                .get_or_insert_default()
                .exemplars
                .push(encoded_exemplar(&exemplar, time));
        }
        Ok(())
    }

    #[inline]
    fn point_of(
        &mut self,
        family: usize,
        labels: &mut [Label<'_>],
        nanos: Option<u64>,
    ) -> Result<&mut Point, Failure> {
        labels.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        if labels.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err(Failure::Syntax {
                line: 0,
                expected: "each label only once",
            });
        }
        let Series {
            families,
            attributes,
            ..
        } = &mut self.series;
        let start = attributes.len();
        for (name, value) in &*labels {
            put::text_attribute(7, &**name, &**value, attributes);
        }
        let Some((key, own)) = families.get_index_mut(family) else {
            return Err(Failure::Internal);
        };
        // A series may have several samples, each with a time of its own.
        let nanos = nanos.filter(|_| !self.job.track_timestamps_staleness);
        let [high, low] = HASHERS
            .each_ref()
            .map(|hasher| hasher.hash_one((key, &attributes[start..], nanos)));
        let identity = u128::from(high) << 64 | u128::from(low);
        let (_, place) = *self
            .places
            .entry(identity)
            .or_insert((family as u32, own.points.len() as u32));
        if (place as usize) < own.points.len() {
            attributes.truncate(start);
        } else {
            own.points.push(Point {
                identity,
                attributes: start..attributes.len(),
                ..Point::default()
            });
        }
        Ok(&mut own.points[place as usize])
    }

    /// Ends each series that was there `before`, and is no more. Returns how many samples are of new
    /// series.
    pub fn mark_stale(&mut self, before: &Series) -> usize {
        let mut known = 0;
        for (key, family) in &before.families {
            for point in family.points.iter().filter(|point| !point.is_stale) {
                if let Some((family, place)) = self.places.get(&point.identity) {
                    known += self.series.families[*family as usize].points[*place as usize].samples
                        as usize;
                } else if point.is_tracked && point.time != 0 {
                    let Series {
                        families,
                        attributes,
                        resources,
                    } = &mut self.series;
                    // Under another resource, it would be the end of another series.
                    if let Some(labels) = before.resources.get(&key.0.resource) {
                        resources
                            .entry(key.0.resource.clone())
                            .or_insert_with(|| labels.clone());
                    }
                    let start = attributes.len();
                    attributes.extend_from_slice(&before.attributes[point.attributes.clone()]);
                    let own = families.entry(key.clone()).or_insert_with(|| Family {
                        metadata: family.metadata.clone(),
                        points: Vec::new(),
                    });
                    own.points.push(Point {
                        attributes: start..attributes.len(),
                        time: self.time,
                        is_stale: true,
                        ..point.clone()
                    });
                }
            }
        }
        self.kept.saturating_sub(known)
    }

    /// Adds a series about the scrape itself, which no rule changes.
    pub fn report(&mut self, name: &'static str, help: &str, unit: &str, value: f64) {
        let metadata = Metadata {
            declared: Declared::Gauge,
            help: help.to_owned(),
            unit: unit.to_owned(),
        };
        self.metadata.insert(name.to_owned(), metadata);
        self.last = None;
        let mut labels = Vec::new();
        self.add_target_labels(&mut labels);
        // A target's labels are all different, so nothing can be wrong with it.
        let _ = self.add(
            Sample {
                name: name.into(),
                value,
                nanos: None,
                exemplar: None,
            },
            &mut labels,
        );
    }

    pub fn finish(self) -> Series {
        self.series
    }
}

fn encoded_exemplar(exemplar: &Exemplar<'_>, default_time: u64) -> Vec<u8> {
    let mut out = Vec::new();
    put::fixed(2, exemplar.nanos.unwrap_or(default_time), &mut out);
    put::double(3, exemplar.value, &mut out);
    for (name, value) in Labels::from_iter(
        exemplar
            .labels
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string())),
    ) {
        match (&*name, hex::decode(&value)) {
            ("span_id", Ok(id)) if id.len() == 8 => put::text(4, id, &mut out),
            ("trace_id", Ok(id)) if id.len() == 16 => put::text(5, id, &mut out),
            _ => put::text_attribute(7, name, value, &mut out),
        }
    }
    out
}
