//! A running collector's statistics and readiness. Each collector has its own.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use freshet_config::{ComponentId, Pipeline, Service};
use freshet_model::Signal;
use jiff::Timestamp;
use tokio::sync::watch;

use crate::{Distribution, Histogram};

type Labels = Vec<(&'static str, String)>;
type Reading = Arc<dyn Fn() -> u64 + Send + Sync>;
type Check = Arc<dyn Fn() -> Option<String> + Send + Sync>;

/// The statistics and readiness of one collector. Clones share them.
#[derive(Clone, Default)]
pub struct Status {
    entries: Arc<Mutex<Entries>>,
    phase: watch::Sender<Phase>,
    is_detailed: bool,
}

#[derive(Default)]
struct Entries {
    series: BTreeMap<(String, Labels), Series>,
    histograms: BTreeMap<(String, Labels), Histogram>,
    checks: Vec<Check>,
    pipelines: BTreeMap<ComponentId, Pipeline>,
    /// By the kind of component, and its id.
    errors: BTreeMap<(&'static str, String), LastError>,
}

#[derive(Clone)]
struct Series {
    is_counter: bool,
    meter: Meter,
    reading: Option<Reading>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Phase {
    #[default]
    Starting,
    Running,
    Stopping,
}

/// One number that a component keeps up to date.
#[derive(Debug, Clone, Default)]
pub struct Meter(Arc<AtomicU64>);

/// The present value of one series.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// As the Collector names it, where it has the like.
    pub name: String,
    /// It never falls.
    pub is_counter: bool,
    /// Names and values.
    pub labels: Vec<(&'static str, String)>,
    /// The number.
    pub value: u64,
}

/// The present counts of one histogram.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct HistogramSample {
    /// As the Collector names it.
    pub name: String,
    /// Names and values.
    pub labels: Vec<(&'static str, String)>,
    /// The counts.
    pub distribution: Distribution,
}

/// What last went wrong in one component. It quotes no record and no secret.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct LastError {
    /// Such as `exporter`.
    pub kind: &'static str,
    /// The component's id.
    pub id: String,
    /// What happened.
    pub text: String,
    /// When.
    pub time: Timestamp,
}

impl Meter {
    /// Counts `more`.
    pub fn add(&self, more: u64) {
        self.0.fetch_add(more, Ordering::Relaxed);
    }

    /// The number.
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    /// Replaces the number.
    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }
}

impl Status {
    /// The status of a collector that runs `service`.
    pub(crate) fn of(service: &Service) -> Self {
        let status = Self {
            is_detailed: service
                .metrics
                .as_ref()
                .is_some_and(|metrics| metrics.is_detailed),
            ..Self::default()
        };
        status.entries().pipelines.clone_from(&service.pipelines);
        status
    }

    /// The pipelines, as the config has them.
    pub fn pipelines(&self) -> BTreeMap<ComponentId, Pipeline> {
        self.entries().pipelines.clone()
    }

    /// The histogram of that name and labels.
    pub fn histogram(
        &self,
        name: &str,
        labels: &[(&'static str, &str)],
        bounds: &[f64],
    ) -> Histogram {
        let mut entries = self.entries();
        let entry = entries.histograms.entry(key_of(name, labels));
        entry.or_insert_with(|| Histogram::new(bounds)).clone()
    }

    /// The same, if the user has asked for detailed metrics.
    pub fn detailed_histogram(
        &self,
        name: &str,
        labels: &[(&'static str, &str)],
        bounds: &[f64],
    ) -> Option<Histogram> {
        self.is_detailed
            .then(|| self.histogram(name, labels, bounds))
    }

    /// Every histogram, in order of name.
    pub fn histograms(&self) -> Vec<HistogramSample> {
        let all = self.entries().histograms.clone();
        let sample = |((name, labels), histogram): (_, Histogram)| HistogramSample {
            name,
            labels,
            distribution: histogram.distribution().clone(),
        };
        all.into_iter().map(sample).collect()
    }

    /// The last error of each component that has had one.
    pub fn last_errors(&self) -> Vec<LastError> {
        self.entries().errors.values().cloned().collect()
    }

    pub(crate) fn note_error(&self, kind: &'static str, id: &str, text: String) {
        let error = LastError {
            kind,
            id: id.to_owned(),
            text,
            time: Timestamp::now(),
        };
        self.entries().errors.insert((kind, id.to_owned()), error);
    }

    /// The counter of that name and labels, which starts at 0.
    pub fn counter(&self, name: &str, labels: &[(&'static str, &str)]) -> Meter {
        self.series(name, labels, true, None)
    }

    /// The gauge of that name and labels.
    pub fn gauge(&self, name: &str, labels: &[(&'static str, &str)]) -> Meter {
        self.series(name, labels, false, None)
    }

    /// A series whose value is asked for when it is wanted.
    pub(crate) fn observe(
        &self,
        name: &str,
        labels: &[(&'static str, &str)],
        is_counter: bool,
        read: impl Fn() -> u64 + Send + Sync + 'static,
    ) {
        self.series(name, labels, is_counter, Some(Arc::new(read)));
    }

    /// Every series, in order of name.
    pub fn samples(&self) -> Vec<Sample> {
        let all = self.entries().series.clone();
        let sample = |((name, labels), series): (_, Series)| {
            let value = series
                .reading
                .map_or_else(|| series.meter.0.load(Ordering::Relaxed), |read| read());
            Sample {
                name,
                is_counter: series.is_counter,
                labels,
                value,
            }
        };
        all.into_iter().map(sample).collect()
    }

    /// Adds a check that says why the collector is not ready, whenever it is not.
    pub fn add_check(&self, check: impl Fn() -> Option<String> + Send + Sync + 'static) {
        self.entries().checks.push(Arc::new(check));
    }

    /// Why data is not flowing. Empty when it is.
    pub fn not_ready(&self) -> Vec<String> {
        let phase = *self.phase.borrow();
        let checks = self.entries().checks.clone();
        match phase {
            Phase::Starting => vec!["the collector is starting".to_owned()],
            Phase::Running => checks.iter().filter_map(|check| check()).collect(),
            Phase::Stopping => vec!["the collector is stopping".to_owned()],
        }
    }

    /// Completes once every component has started, which is never if one cannot.
    pub async fn started(&self) {
        // The sender is in `self`, so the channel stays open.
        let _ = self
            .phase
            .subscribe()
            .wait_for(|phase| *phase != Phase::Starting)
            .await;
    }

    pub(crate) fn enter(&self, phase: Phase) {
        self.phase.send_replace(phase);
    }

    fn series(
        &self,
        name: &str,
        labels: &[(&'static str, &str)],
        is_counter: bool,
        reading: Option<Reading>,
    ) -> Meter {
        self.entries()
            .series
            .entry(key_of(name, labels))
            .or_insert(Series {
                is_counter,
                meter: Meter::default(),
                reading,
            })
            .meter
            .clone()
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn key_of(name: &str, labels: &[(&'static str, &str)]) -> (String, Labels) {
    let labels = labels
        .iter()
        .map(|(label, value)| (*label, (*value).to_owned()));
    (name.to_owned(), labels.collect())
}

/// How the Collector's metric names end for `signal`.
pub(crate) fn items(signal: Signal) -> String {
    signal.records_noun().replace(' ', "_")
}
