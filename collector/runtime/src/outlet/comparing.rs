//! A replay's handle on the exporters that compare its records with their tables.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use freshet_model::{JobId, RowCount, Signal, TableMinute, minute_of};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::ReplayControl;
use crate::export::ExportStage;
use crate::{Comparer, ExportError, ReadBack, Terms};

/// The exporters that compare one signal of one replay.
pub struct Comparers {
    comparers: Vec<(Arc<ExportStage>, Arc<dyn Comparer>)>,
    stop: CancellationToken,
    /// Why some of what is sent cannot be read back. Without one, sending again doubles nothing.
    pub obstacle: Option<String>,
}

impl ReplayControl<'_> {
    /// Why `signal` cannot all be read back, as far as the config tells.
    pub fn obstacle(&self, signal: Signal) -> Option<String> {
        let blind = |stage: &Arc<ExportStage>| format!("{} cannot be read back", stage.id);
        let reads_back = self.storing(signal).any(|stage| stage.policy.reads_back);
        let first = self.storing(signal).next().filter(|_| !reads_back);
        first.map(blind).or(self.variation(signal))
    }

    fn variation(&self, signal: Signal) -> Option<String> {
        let mut inlets = self.outlet.inlets(signal);
        let processor =
            inlets.find_map(|inlet| inlet.stateful.as_ref().or(inlet.varies.as_ref()))?;
        Some(format!("what {processor} gives can differ between runs"))
    }

    /// From now on, the exporters that can do so send only what their tables lack of `signal`.
    ///
    /// `columns` decide whether two rows are the same. If there are none, all do.
    pub async fn compare(
        &self,
        job: JobId,
        signal: Signal,
        columns: &[String],
    ) -> Result<Comparers, ExportError> {
        let mut all = Comparers {
            comparers: Vec::new(),
            stop: self.context.stop.clone(),
            obstacle: self.obstacle(signal),
        };
        if all.obstacle.is_some() {
            return Ok(all);
        }
        for stage in Vec::from_iter(self.storing(signal)) {
            let terms = Terms {
                signal,
                columns: columns.to_vec(),
                verification: self.context.options.verification.clone(),
                timeout: stage.policy.timeout,
                cpu: self.context.cpu.clone(),
            };
            let reading = || async { stage.open().await?.read_back(&terms).await };
            let read_back = if stage.policy.reads_back {
                persist(stage, &all.stop, reading).await?
            } else if stage.may_store(signal) {
                ReadBack::Impossible("it has no tables".to_owned())
            } else {
                continue;
            };
            let obstacle = match read_back {
                ReadBack::Impossible(why) => Some(why),
                ReadBack::Possible(comparer) => {
                    stage.set_comparer(job, signal, comparer.clone());
                    let is_known = comparer.knows_every_table();
                    all.comparers.push((stage.clone(), comparer));
                    (!is_known).then(|| "its records name their tables".to_owned())
                }
            };
            if let Some(why) = obstacle.filter(|_| all.obstacle.is_none()) {
                all.obstacle = Some(format!("{} cannot be read back: {why}", stage.id));
            }
        }
        if all.obstacle.is_none()
            && self
                .outlet
                .inlets(signal)
                .any(|inlet| inlet.signal != signal)
        {
            all.obstacle = Some(format!("a connector makes another signal of the {signal}"));
        }
        Ok(all)
    }
}

impl Comparers {
    /// Whether no exporter compares.
    pub fn is_empty(&self) -> bool {
        self.comparers.is_empty()
    }

    /// See [`Comparer::reset`].
    pub fn reset(&self, credited: &HashMap<TableMinute, RowCount>) {
        for (stage, comparer) in &self.comparers {
            let own = credited
                .iter()
                .filter(|(place, _)| place.exporter == stage.name)
                .map(|(place, count)| ((place.table.clone(), place.minute), *count));
            comparer.reset(own.collect());
        }
    }

    /// Counts the rows in `places`, which are in order. One that has none is left out.
    pub async fn count(
        &self,
        places: &[TableMinute],
    ) -> Result<HashMap<TableMinute, RowCount>, ExportError> {
        let mut counts = HashMap::new();
        for (stage, comparer) in &self.comparers {
            let mut tables = BTreeMap::<_, Vec<_>>::new();
            for place in places.iter().filter(|place| place.exporter == stage.name) {
                tables.entry(&place.table).or_default().push(place.minute);
            }
            for (table, minutes) in tables {
                let found = persist(stage, &self.stop, || comparer.count(table, &minutes)).await?;
                for ((table, minute), count) in found {
                    let place = TableMinute {
                        exporter: stage.name.clone(),
                        table,
                        minute,
                    };
                    counts.insert(place, count);
                }
            }
        }
        Ok(counts)
    }

    /// See [`Comparer::count_range`].
    pub async fn count_range(&self, range: &std::ops::Range<Timestamp>) -> Result<(), ExportError> {
        let first = minute_of(range.start.as_nanosecond());
        let last = minute_of(range.end.as_nanosecond() - 1);
        for (stage, comparer) in &self.comparers {
            persist(stage, &self.stop, || comparer.count_range(first..=last)).await?;
        }
        Ok(())
    }
}

/// Waits out an outage of the exporter, for as long as its `retry_on_failure` allows.
async fn persist<T, F: Future<Output = Result<T, ExportError>>>(
    stage: &ExportStage,
    stop: &CancellationToken,
    attempt: impl Fn() -> F,
) -> Result<T, ExportError> {
    let id = &stage.id;
    let since = Instant::now();
    let mut failures = 0;
    loop {
        let error = match attempt().await {
            Err(error) if error.may_pass() && !stop.is_cancelled() => error,
            other => return other.map_err(|error| ExportError::Fatal(format!("{id}: {error}"))),
        };
        failures += 1;
        let Some(wait) = stage.policy.retry.wait(failures, since.elapsed(), false) else {
            return Err(ExportError::Fatal(format!(
                "{id}: {error} (retry_on_failure allows no more tries, after {failures})"
            )));
        };
        tracing::warn!(exporter = %id, "{error}; trying again in {wait:.1?}");
        stop.run_until_cancelled(sleep(wait)).await;
    }
}
