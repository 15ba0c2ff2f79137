//! What an exporter tells the collector's status.

use std::sync::Arc;
use std::time::Duration;

use freshet_model::{Content, Signal};

use super::{ExportStage, Shared};
use crate::status::items;
use crate::{BYTE_BOUNDS, Histogram, RECORD_BOUNDS, Status};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// What an exporter's part of the status is kept in.
pub(crate) struct Meters {
    status: Status,
    /// The records and the bytes of each batch that is queued, if metrics are detailed.
    queued: Option<(Histogram, Histogram)>,
}

impl ExportStage {
    pub(super) fn note_error(&self, text: String) {
        if let Some(meters) = self.meters.get() {
            meters.status.note_error("exporter", &self.name, text);
        }
    }

    pub(super) fn note_queued(&self, content: &Content) {
        if let Some((records, bytes)) = self.meters.get().and_then(|meters| meters.queued.as_ref())
        {
            records.record(content.records() as f64);
            bytes.record(content.request_bytes() as f64);
        }
    }

    fn requests_in_flight(&self) -> u64 {
        u64::from(self.policy.queue.num_consumers) - self.round_trips.available_permits() as u64
    }

    /// Why it is not delivering, if it is not.
    pub fn trouble(&self) -> Option<String> {
        let failing = self.tally().last_error.clone();
        let trouble = match (
            self.why_full()
                .filter(|_| self.is_full() || self.persistent.get().is_some()),
            failing,
        ) {
            (Some(full), Some(error)) => format!("{full}: {error}"),
            (full, failing) => full.or(failing)?,
        };
        Some(format!("exporter {}: {trouble}", self.id))
    }

    pub fn report_to(self: &Arc<Self>, status: &Status, signals: &[Signal]) {
        let id = self.id.to_string();
        let histogram =
            |name, bounds| status.detailed_histogram(name, &[("exporter", &id)], bounds);
        self.meters.get_or_init(|| Meters {
            status: status.clone(),
            queued: histogram("otelcol_exporter_enqueue_size", RECORD_BOUNDS).zip(histogram(
                "otelcol_exporter_enqueue_size_bytes",
                BYTE_BOUNDS,
            )),
        });
        let observe =
            |name: &str, labels: &[_], is_counter, signal, read: fn(&Self, Signal) -> u64| {
                let stage = Arc::downgrade(self);
                status.observe(name, labels, is_counter, move || {
                    stage.upgrade().map_or(0, |stage| read(&stage, signal))
                });
            };
        for &signal in signals {
            let items = items(signal);
            let labels = [("exporter", &*id), ("data_type", signal.name())];
            let [sent, failed] =
                ["sent", "send_failed"].map(|what| format!("otelcol_exporter_{what}_{items}"));
            observe(&sent, &labels[..1], true, signal, |stage, signal| {
                stage.tally().sent.get(signal)
            });
            observe(&failed, &labels[..1], true, signal, |stage, signal| {
                stage.tally().not_stored(signal)
            });
            // A full queue holds back the receivers, so this stays at 0. Dashboards expect it to
            // exist.
            status.counter(
                &format!("otelcol_exporter_enqueue_failed_{items}"),
                &labels[..1],
            );
            observe(
                "otelcol_exporter_in_flight_requests",
                &labels,
                false,
                signal,
                |stage, _| stage.requests_in_flight(),
            );
            observe(
                "otelcol_exporter_queue_size",
                &labels,
                false,
                signal,
                |stage, _| stage.fill().0,
            );
            observe(
                "otelcol_exporter_queue_capacity",
                &labels,
                false,
                signal,
                |stage, _| stage.fill().1,
            );
        }
        let stage = Arc::downgrade(self);
        status.add_check(move || stage.upgrade()?.trouble());
    }
}

/// Says, in the log and in a gauge, when an exporter that is down keeps data from the others. Never
/// ends.
pub(crate) async fn watch_for_hold_ups(stages: Vec<Arc<ExportStage>>, shared: Shared) {
    let gauge = |stage: &Arc<ExportStage>| {
        shared.status.gauge(
            "freshet_exporter_holding_up_others",
            &[("exporter", &stage.name)],
        )
    };
    let gauges = Vec::from_iter(stages.iter().map(gauge));
    let mut were_holding = vec![false; stages.len()];
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        // Sources are refused well before the last byte, since they reserve what they will need.
        let lacks_memory = shared.budget.used() > shared.budget.limit() / 4 * 3;
        for ((stage, gauge), was_holding) in stages.iter().zip(&gauges).zip(&mut were_holding) {
            let fills_memory = lacks_memory && stage.persistent.get().is_none();
            let trouble = stage
                .trouble()
                .filter(|_| fills_memory || stage.why_full().is_some());
            match (&trouble, *was_holding) {
                (Some(trouble), false) => tracing::error!(
                    "{trouble}. Its backlog holds back the receivers, so the other exporters get \
                     no new data either; a larger `sending_queue` with `storage` would let them \
                     go on"
                ),
                (None, true) => {
                    tracing::info!(exporter = %stage.id, "it holds up the others no more")
                }
                _ => {}
            }
            *was_holding = trouble.is_some();
            gauge.set(u64::from(*was_holding));
        }
    }
}
