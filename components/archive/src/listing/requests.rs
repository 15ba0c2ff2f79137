//! A listing's requests, which are sent ahead, and what they have found, which waits for its turn.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::Listed;
use crate::store::{ObjectStore, Page, Query, StoreError};

const REQUESTS_AT_ONCE: usize = 16;

type Answer = AbortOnDropHandle<Result<Page, StoreError>>;

pub(super) struct Request<Purpose> {
    /// The earliest partition that it can find.
    pub time: Timestamp,
    pub purpose: Purpose,
    pub query: Query,
    /// The folders of the pages before. Some stores name a folder again.
    named: HashSet<String>,
    /// `None` until it is among the next to be needed.
    answer: Option<Answer>,
}

pub(super) struct Requests<Purpose> {
    store: Arc<dyn ObjectStore>,
    slots: Arc<Semaphore>,
    /// By time, and in the order asked.
    waiting: BTreeMap<(Timestamp, usize), Request<Purpose>>,
    asked: usize,
    found: BTreeMap<(Timestamp, String), Listed>,
}

/// What a listing has to do next.
pub(super) enum Step<Purpose> {
    Read(Request<Purpose>, Page),
    /// No request can find anything earlier. `None` at the end.
    Give(Option<Listed>),
}

impl<Purpose> Requests<Purpose> {
    pub fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self {
            store,
            slots: Arc::new(Semaphore::new(REQUESTS_AT_ONCE)),
            waiting: BTreeMap::new(),
            asked: 0,
            found: BTreeMap::new(),
        }
    }

    pub fn ask(&mut self, time: Timestamp, purpose: Purpose, query: Query) {
        self.enqueue(Request {
            time,
            purpose,
            query,
            named: HashSet::new(),
            answer: None,
        });
    }

    /// Asks for the next page, if there is one.
    pub fn go_on(&mut self, mut request: Request<Purpose>, continuation: Option<String>) {
        if continuation.is_some() {
            request.query.continuation = continuation;
            self.enqueue(request);
        }
    }

    fn enqueue(&mut self, request: Request<Purpose>) {
        self.asked += 1;
        self.waiting.insert((request.time, self.asked), request);
    }

    pub fn add_found(&mut self, listed: Listed) {
        self.found
            .insert((listed.period.start, listed.object.key.clone()), listed);
    }

    pub async fn next(&mut self) -> Result<Step<Purpose>, StoreError> {
        for request in self.waiting.values_mut().take(REQUESTS_AT_ONCE) {
            request
                .answer
                .get_or_insert_with(|| send(&self.store, &self.slots, &request.query));
        }
        let earliest_found = self.found.first_key_value().map(|((time, _), _)| *time);
        let is_due =
            |(time, _): &(Timestamp, usize)| earliest_found.is_none_or(|found| *time < found);
        let Some(entry) = self
            .waiting
            .first_entry()
            .filter(|entry| is_due(entry.key()))
        else {
            return Ok(Step::Give(self.found.pop_first().map(|(_, listed)| listed)));
        };
        let mut request = entry.remove();
        let answer = request
            .answer
            .take()
            .unwrap_or_else(|| send(&self.store, &self.slots, &request.query));
        let mut page = answer
            .await
            .map_err(|error| StoreError::Refused(error.to_string()))??;
        page.folders
            .retain(|folder| request.named.insert(folder.clone()));
        Ok(Step::Read(request, page))
    }
}

fn send(store: &Arc<dyn ObjectStore>, slots: &Arc<Semaphore>, query: &Query) -> Answer {
    let store = store.clone();
    let slots = slots.clone();
    let query = query.clone();
    AbortOnDropHandle::new(tokio::spawn(async move {
        let _slot = slots.acquire().await;
        store.list(&query).await
    }))
}
