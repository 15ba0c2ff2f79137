//! What an exporter tells the collector's status.

use std::sync::Arc;

use freshet_model::Signal;

use super::ExportStage;
use crate::Status;
use crate::status::items;

impl ExportStage {
    /// Why it is not delivering, if it is not.
    pub fn trouble(&self) -> Option<String> {
        let failing = self.tally().last_error.clone();
        let trouble =
            match (self.why_full().filter(|_| self.is_full() || self.persistent.get().is_some()), failing) {
                (Some(full), Some(error)) => format!("{full}: {error}"),
                (full, failing) => full.or(failing)?,
            };
        Some(format!("exporter {}: {trouble}", self.id))
    }

    pub fn report_to(self: &Arc<Self>, status: &Status, signals: &[Signal]) {
        let id = self.id.to_string();
        let observe = |name: &str, labels: &[_], is_counter, signal, read: fn(&Self, Signal) -> u64| {
            let stage = Arc::downgrade(self);
            status.observe(name, labels, is_counter, move || {
                stage.upgrade().map_or(0, |stage| read(&stage, signal))
            });
        };
        for &signal in signals {
            let (items, labels) = (items(signal), [("exporter", &*id), ("data_type", signal.name())]);
            let [sent, failed] =
                ["sent", "send_failed"].map(|what| format!("otelcol_exporter_{what}_{items}"));
            observe(&sent, &labels[..1], true, signal, |stage, signal| stage.tally().sent.get(signal));
            observe(&failed, &labels[..1], true, signal, |stage, signal| stage.tally().not_stored(signal));
            // A full queue holds back the receivers, so this stays at 0. Dashboards expect it to exist.
            status.counter(&format!("otelcol_exporter_enqueue_failed_{items}"), &labels[..1]);
            observe("otelcol_exporter_queue_size", &labels, false, signal, |stage, _| stage.fill().0);
            observe("otelcol_exporter_queue_capacity", &labels, false, signal, |stage, _| stage.fill().1);
        }
        let stage = Arc::downgrade(self);
        status.add_check(move || stage.upgrade()?.trouble());
    }
}
