//! The schemas of the tables in use.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use freshet_model::Shape;
use freshet_runtime::ExportError;
use jiff::tz::TimeZone;

use crate::{Database, Schema};

pub(crate) type Shared<D> = Arc<Schema<<D as Database>::Plan>>;

pub(crate) struct Schemas<D: Database> {
    pub database: D,
    pub timezone: Option<TimeZone>,
    capacity: usize,
    open: Mutex<Open<D>>,
}

struct Open<D: Database> {
    schemas: HashMap<Arc<Shape>, Shared<D>>,
    /// Each of those once, oldest first.
    opened: VecDeque<(Instant, Arc<Shape>)>,
}

impl<D: Database> Schemas<D> {
    pub fn new(database: D, capacity: usize, timezone: Option<TimeZone>) -> Self {
        let open = Mutex::new(Open {
            schemas: HashMap::new(),
            opened: VecDeque::new(),
        });
        Self {
            database,
            timezone,
            capacity,
            open,
        }
    }

    pub fn known(&self, shape: &Shape) -> Option<Shared<D>> {
        self.open().schemas.get(shape).cloned()
    }

    /// Asks the server, and remembers its answer.
    pub async fn read(&self, shape: &Arc<Shape>) -> Result<Shared<D>, ExportError> {
        let schema = Arc::new(self.database.describe(shape).await?);
        let mut open = self.open();
        if open.schemas.insert(shape.clone(), schema.clone()).is_none() {
            open.opened.push_back((Instant::now(), shape.clone()));
        }
        Ok(schema)
    }

    fn open(&self) -> MutexGuard<'_, Open<D>> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let Open { schemas, opened } = &mut *open;
        while let Some((_, shape)) = opened.pop_front_if(|(since, _)| {
            schemas.len() > self.capacity || since.elapsed() >= D::SCHEMA_LIFETIME
        }) {
            schemas.remove(&shape);
        }
        open
    }
}
