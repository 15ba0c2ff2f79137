//! Reading certificates again, for `reload_interval`.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use freshet_config::InvalidValue;

type Load<T> = Box<dyn Fn() -> Result<T, InvalidValue> + Send + Sync>;

/// What was made from some files, and is made anew when it is wanted after an interval.
pub(crate) struct Renewed<T> {
    load: Load<T>,
    /// Zero for never.
    interval: Duration,
    current: Mutex<(Instant, Arc<T>)>,
}

impl<T> Renewed<T> {
    pub fn new(
        interval: Duration,
        load: impl Fn() -> Result<T, InvalidValue> + Send + Sync + 'static,
    ) -> Result<Self, InvalidValue> {
        let current = Mutex::new((Instant::now(), Arc::new(load()?)));
        Ok(Self {
            load: Box::new(load),
            interval,
            current,
        })
    }

    /// Files that cannot be used, as when only one of a pair has been replaced, change nothing.
    pub fn get(&self) -> Arc<T> {
        let (loaded, value) = &mut *self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.interval.is_zero() && loaded.elapsed() >= self.interval {
            *loaded = Instant::now();
            match (self.load)() {
                Ok(renewed) => *value = Arc::new(renewed),
                Err(why) => tracing::warn!("{why}; the earlier certificate stays in use"),
            }
        }
        value.clone()
    }
}

impl<T> fmt::Debug for Renewed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Renewed")
    }
}
