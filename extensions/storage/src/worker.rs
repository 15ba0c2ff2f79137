//! The thread that owns a store.
//!
//! Requests are served in the order that they were sent, whether or not their sender still waits.
//! Commits that queue up during a sync share the next one.

use std::collections::BTreeSet;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use freshet_runtime::{Change, DurableQueue, StorageError};
use tokio::sync::oneshot;

use crate::config::Config;
use crate::directory;
use crate::error::Fault;
use crate::queue::{self, Queue};
use crate::recovery::{Health, RecoveringStore};
use crate::store::{Entries, Store};

/// How often a store that has failed is tried again, if no request does that.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) type Reply<T> = oneshot::Sender<Result<T, StorageError>>;

pub(crate) enum Request {
    Get(Vec<u8>, Reply<Option<Vec<u8>>>),
    Scan(Vec<u8>, Reply<Entries>),
    Commit(Vec<Change>, Reply<()>),
    OpenQueue(String, Reply<Box<dyn DurableQueue>>),
    UnopenedQueues(Reply<Vec<String>>),
    Close(Reply<()>),
}

/// When the database is opened. It costs threads and memory, which a user of queues alone is
/// spared.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Opening {
    AtStart,
    OnFirstUse,
}

struct Worker {
    config: Config,
    store: RecoveringStore,
    opened_queues: BTreeSet<String>,
    /// Declared last, so that it is released after the database is closed.
    _lock: File,
}

/// Takes the directory, says how that went, and serves until it is closed or nobody can ask any
/// more.
pub(crate) fn run(
    config: Config,
    opening: Opening,
    health: Health,
    opened: Reply<()>,
    requests: &Receiver<Request>,
) {
    let mut worker = match Worker::open(&config, opening, health) {
        Ok(worker) => worker,
        Err(fault) => return answer(opened, Err(fault.report(&config.directory))),
    };
    answer(opened, Ok(()));
    let mut queued = None;
    while let Some(request) = queued.take().or_else(|| worker.next_request(requests)) {
        match request {
            Request::Get(key, reply) => answer(reply, worker.attempt(|store| store.get(&key))),
            Request::Scan(prefix, reply) => {
                answer(reply, worker.attempt(|store| store.scan(&prefix)))
            }
            Request::Commit(changes, reply) => {
                queued = worker.commit_with_waiting(changes, reply, requests)
            }
            Request::OpenQueue(name, reply) => answer(reply, worker.open_queue(name)),
            Request::UnopenedQueues(reply) => answer(reply, worker.unopened_queues()),
            Request::Close(reply) => {
                drop(worker);
                return answer(reply, Ok(()));
            }
        }
    }
}

impl Worker {
    fn open(config: &Config, opening: Opening, health: Health) -> Result<Self, Fault> {
        let lock = directory::claim(config)?;
        let mut store = RecoveringStore::new(config.clone(), health);
        if opening == Opening::AtStart {
            match store.attempt(|_| Ok(())) {
                // Opening sled writes. A queue that has filled the disk must be able to drain after
                // a restart.
                Err(fault) if fault.is_lack_of_space() => {}
                opened => opened?,
            }
        }
        Ok(Self {
            config: config.clone(),
            store,
            opened_queues: BTreeSet::new(),
            _lock: lock,
        })
    }

    fn next_request(&mut self, requests: &Receiver<Request>) -> Option<Request> {
        while self.store.health.failure().is_some() {
            match requests.recv_timeout(RETRY_INTERVAL) {
                Err(RecvTimeoutError::Timeout) => drop(self.store.attempt(|_| Ok(()))),
                received => return received.ok(),
            }
        }
        requests.recv().ok()
    }

    fn open_queue(&mut self, name: String) -> Result<Box<dyn DurableQueue>, StorageError> {
        let queue = Queue::open(&self.config, &name)
            .map_err(|fault| fault.report(&self.config.directory))?;
        self.opened_queues.insert(name);
        Ok(Box::new(queue))
    }

    fn unopened_queues(&self) -> Result<Vec<String>, StorageError> {
        let directory = &self.config.directory;
        let mut names =
            queue::names(directory).map_err(|error| Fault::from(error).report(directory))?;
        names.retain(|name| !self.opened_queues.contains(name));
        Ok(names)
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
        let outcome = self.attempt(|store| store.commit(changes.clone()));
        replies
            .into_iter()
            .for_each(|reply| answer(reply, outcome.clone()));
        other
    }

    fn attempt<T>(
        &mut self,
        work: impl Fn(&mut Store) -> Result<T, Fault>,
    ) -> Result<T, StorageError> {
        self.store
            .attempt(work)
            .map_err(|fault| fault.report(&self.config.directory))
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
