//! A store that is opened again after a failure, because only that shows what is on the disk.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use freshet_runtime::StorageError;

use crate::config::Config;
use crate::error::Fault;
use crate::store::Store;
use crate::worker::contain_panic;

/// How long a request waits for file descriptors, which others free as their work ends.
const DESCRIPTOR_PATIENCE: Duration = Duration::from_secs(20);
const DESCRIPTOR_PAUSE: Duration = Duration::from_millis(50);

/// Why the store cannot be used, until it can. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Health(Arc<Mutex<Option<StorageError>>>);

impl Health {
    pub fn failure(&self) -> Option<StorageError> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    fn note(&self, failure: Option<StorageError>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = failure;
    }
}

pub(crate) struct RecoveringStore {
    config: Config,
    /// `None` until it is first used, and after a failure.
    store: Option<Store>,
    pub health: Health,
}

impl RecoveringStore {
    pub fn new(config: Config, health: Health) -> Self {
        Self {
            config,
            store: None,
            health,
        }
    }

    /// `work` may be done more than once, and after an error it may or may not have taken effect.
    pub fn attempt<T>(
        &mut self,
        work: impl Fn(&mut Store) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let started = Instant::now();
        let was_open = self.store.is_some();
        let mut outcome = self.attempt_once(&work);
        // sled keeps a failure of its own threads, and reports it long after its cause has passed.
        if was_open && matches!(outcome, Err(Fault::Io(_))) {
            outcome = self.attempt_once(&work);
        }
        while outcome.as_ref().is_err_and(Fault::is_lack_of_descriptors)
            && started.elapsed() < DESCRIPTOR_PATIENCE
        {
            sleep(DESCRIPTOR_PAUSE);
            outcome = self.attempt_once(&work);
        }
        self.health.note(
            outcome
                .as_ref()
                .err()
                .map(|fault| fault.report(&self.config.directory)),
        );
        outcome
    }

    fn attempt_once<T>(
        &mut self,
        work: impl Fn(&mut Store) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        contain_panic(|| {
            let mut store = self
                .store
                .take()
                .map_or_else(|| Store::open(&self.config), Ok)?;
            let value = work(&mut store)?;
            self.store = Some(store);
            Ok(value)
        })
    }
}
