//! Idle connections. One is used again only if its holder gives it back, so that a failed or
//! cancelled call closes its own, and the server rolls back what it had begun. The driver's pool
//! would take it back and first wait for its answer.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use freshet_runtime::ExportError;
use freshet_table::client_error;
use mysql_async::Opts;
use mysql_async::prelude::Queryable;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use crate::config::Config;
use crate::connection::{Connection, options};

/// Below the session's `wait_timeout`.
const LONGEST_IDLE: Duration = Duration::from_secs(50);

pub(crate) struct Pool {
    options: OnceCell<Opts>,
    permits: Semaphore,
    idle: Mutex<Vec<(Connection, Instant)>>,
}

pub(crate) struct Lease<'a> {
    pub connection: Connection,
    pool: &'a Pool,
    _permit: SemaphorePermit<'a>,
}

impl Lease<'_> {
    /// The connection must be outside any transaction.
    pub fn give_back(self) {
        lock(&self.pool.idle).push((self.connection, Instant::now()));
    }
}

/// Nothing here leaves what a lock guards half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    pub fn new(max_connections: usize) -> Self {
        Self {
            options: OnceCell::new(),
            permits: Semaphore::new(max_connections),
            idle: Mutex::default(),
        }
    }

    pub async fn lease(&self, config: &Config) -> Result<Lease<'_>, ExportError> {
        let permit = self
            .permits
            .acquire()
            .await
            .map_err(|error| ExportError::Fatal(error.to_string()))?;
        while let Some(mut connection) = self.take_idle() {
            // The server may have been restarted meanwhile.
            if connection.driver.ping().await.is_ok() {
                return Ok(Lease {
                    connection,
                    pool: self,
                    _permit: permit,
                });
            }
        }
        let options = self
            .options
            .get_or_try_init(|| async { options(config) })
            .await
            .map_err(client_error)?;
        Ok(Lease {
            connection: Connection::open(options, config).await?,
            pool: self,
            _permit: permit,
        })
    }

    pub fn take_idle(&self) -> Option<Connection> {
        let mut idle = lock(&self.idle);
        idle.retain(|(_, since)| since.elapsed() < LONGEST_IDLE);
        idle.pop().map(|(connection, _)| connection)
    }
}
