//! The thread that owns a store.
//!
//! Requests are served in the order that they were sent, whether or not their sender still waits. Commits that queue
//! up during a sync share the next one.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Receiver;

use freshet_runtime::{Change, DurableQueue, StorageError};
use tokio::sync::oneshot;

use crate::config::Config;
use crate::directory;
use crate::error::Fault;
use crate::queue::{self, Queue};
use crate::store::{Entries, Store};

pub(crate) type Reply<T> = oneshot::Sender<Result<T, StorageError>>;

pub(crate) enum Request {
    Get(Vec<u8>, Reply<Option<Vec<u8>>>),
    Scan(Vec<u8>, Reply<Entries>),
    Commit(Vec<Change>, Reply<()>),
    OpenQueue(String, Reply<Box<dyn DurableQueue>>),
    ListQueues(Reply<Vec<String>>),
    Close(Reply<()>),
}

struct Worker {
    config: Config,
    /// After a failed write or sync, what is on disk is known only by opening the store again.
    store: Result<Store, StorageError>,
    /// Declared last, so that it is released after the database is closed.
    _lock: File,
}

/// Opens the store, says how that went, and serves until it is closed or nobody can ask any more.
pub(crate) fn run(config: Config, opened: Reply<()>, requests: &Receiver<Request>) {
    let mut worker = match Worker::open(&config) {
        Ok(worker) => worker,
        Err(fault) => return answer(opened, Err(fault.report(&config.directory))),
    };
    answer(opened, Ok(()));
    let mut queued = None;
    while let Some(request) = queued.take().or_else(|| requests.recv().ok()) {
        match request {
            Request::Get(key, reply) => answer(reply, worker.attempt(|store| store.get(&key))),
            Request::Scan(prefix, reply) => answer(reply, worker.attempt(|store| store.scan(&prefix))),
            Request::Commit(changes, reply) => queued = worker.commit_with_waiting(changes, reply, requests),
            Request::OpenQueue(name, reply) => {
                let queue = Queue::open(&config, &name).map_err(|fault| fault.report(&config.directory));
                answer(reply, queue.map(|queue| Box::new(queue) as _));
            }
            Request::ListQueues(reply) => {
                answer(reply, queue::names(&config).map_err(|fault| fault.report(&config.directory)))
            }
            Request::Close(reply) => {
                drop(worker);
                return answer(reply, Ok(()));
            }
        }
    }
}

impl Worker {
    fn open(config: &Config) -> Result<Self, Fault> {
        let lock = directory::claim(config)?;
        let store = match contain_panic(|| Store::open(config)) {
            // Opening sled writes. A queue that has filled the disk must be able to drain after a restart.
            Err(fault) if fault.is_lack_of_space() => Err(fault.report(&config.directory)),
            store => Ok(store?),
        };
        Ok(Self { config: config.clone(), store, _lock: lock })
    }

    /// Returns the request that ended the run of waiting commits, if one did.
    fn commit_with_waiting(
        &mut self,
        mut changes: Vec<Change>,
        reply: Reply<()>,
        requests: &Receiver<Request>,
    ) -> Option<Request> {
        let mut replies = vec![reply];
        let other = loop {
            match requests.try_recv().ok() {
                Some(Request::Commit(more, reply)) => {
                    changes.extend(more);
                    replies.push(reply);
                }
                other => break other,
            }
        };
        let outcome = self.attempt(|store| store.commit(changes));
        replies.into_iter().for_each(|reply| answer(reply, outcome.clone()));
        other
    }

    fn attempt<T>(&mut self, work: impl FnOnce(&mut Store) -> Result<T, Fault>) -> Result<T, StorageError> {
        let store = self.store.as_mut().map_err(|failure| failure.clone())?;
        let outcome = contain_panic(|| work(store)).map_err(|fault| fault.report(&self.config.directory));
        outcome.inspect_err(|failure| self.store = Err(failure.clone()))
    }
}

/// sled panics on some damaged files.
pub(crate) fn contain_panic<T>(work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Fault::damaged("the database cannot be read")))
}

fn answer<T>(reply: Reply<T>, outcome: Result<T, StorageError>) {
    // The sender may have been cancelled.
    let _ = reply.send(outcome);
}
