//! Replacing a running collector with another, without losing what the first has accepted.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use freshet_config::ComponentId;
use freshet_model::{Data, Signal};

use crate::export::ExportStage;
use crate::{Collector, InMemory, Storage};

/// What a collector leaves to the one that takes its place. Clones share it.
#[derive(Clone, Default)]
pub struct Succession(Arc<Mutex<Will>>);

#[derive(Default)]
struct Will {
    exporters: Vec<Weak<ExportStage>>,
    /// What the successor's exporters take. `None` until there is a successor.
    heirs: Option<BTreeSet<(ComponentId, Signal)>>,
    left: Vec<(ComponentId, Data)>,
    memory: Option<Arc<InMemory>>,
}

impl Succession {
    pub(crate) fn new(exporters: Vec<Weak<ExportStage>>) -> Self {
        Self(Arc::new(Mutex::new(Will { exporters, ..Will::default() })))
    }

    /// Once this collector is stopped, accepted data that it cannot deliver at once goes to the same exporter of `next`.
    ///
    /// Fails, and changes nothing, if that would lose or repeat data.
    pub fn appoint(&self, next: &Collector) -> Result<(), String> {
        let (heirs, mut will) = (next.exports(), self.will());
        for stage in &will.exporters {
            let stage = stage.upgrade().ok_or("a replay has finished, and would run again")?;
            let usage = stage.usage.get().ok_or("the collector is still starting")?;
            if let Some(replay) = usage.replays.first() {
                return Err(format!("{} is a replay; stop it and run it again instead", replay.receiver));
            }
            let orphan = usage.signals.iter().find(|signal| !heirs.contains(&(stage.id.clone(), **signal)));
            if let (Some(signal), Some(trouble)) = (orphan, stage.trouble()) {
                return Err(format!(
                    "{trouble}; keep that exporter for {signal}, with any settings, until what it holds is delivered"
                ));
            }
        }
        will.heirs = Some(heirs);
        Ok(())
    }

    /// How many records are still waiting for a successor to start.
    pub fn records_left(&self) -> usize {
        self.will().left.iter().map(|(_, data)| data.records()).sum()
    }

    /// An exporter that has left data, and that the appointed successor lacks.
    pub fn orphan(&self) -> Option<ComponentId> {
        let Will { heirs, left, .. } = &*self.will();
        let heirs = heirs.as_ref()?;
        left.iter()
            .map(|(id, data)| (id.clone(), data.signal()))
            .find(|key| !heirs.contains(key))
            .map(|(id, _)| id)
    }

    /// Storage that outlives a reload, though not the process.
    pub fn memory(&self) -> Arc<dyn Storage> {
        self.will().memory.get_or_insert_with(|| Arc::new(InMemory::new(true))).clone()
    }

    pub(crate) fn keep_memory_of(&self, predecessor: &Self) {
        let memory = predecessor.will().memory.clone();
        self.will().memory = memory;
    }

    /// Whether a stop is for a reload.
    pub fn has_successor(&self) -> bool {
        self.will().heirs.is_some()
    }

    pub(crate) fn leave(&self, exporter: ComponentId, data: Data) {
        self.will().left.push((exporter, data));
    }

    pub(crate) fn take(&self) -> Vec<(ComponentId, Data)> {
        std::mem::take(&mut self.will().left)
    }

    fn will(&self) -> MutexGuard<'_, Will> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
