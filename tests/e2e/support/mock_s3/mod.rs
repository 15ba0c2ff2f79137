//! S3 and STS in this process, for what MinIO cannot do: any key, a log of requests, and faults.

mod protocol;

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::http;
use super::job::Source;

/// The only bucket that exists.
pub const BUCKET: &str = "my-bucket";
/// What [`Fault::Taken`] stores.
pub const ANOTHERS: &[u8] = b"from another writer";
/// The access key that `AssumeRole` hands out.
pub const ASSUMED_ACCESS_KEY: &str = "ASIAASSUMEDROLE";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    List,
    Head,
    Get,
    Put,
    /// One key of `DeleteObject` or `DeleteObjects`.
    Delete,
    AssumeRole,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// An HTTP status and an error code. In `DeleteObjects` it is that key's result in an answer of
    /// 200.
    Error(u16, &'static str),
    /// No answer until [`MockS3::release`] or [`MockS3::heal`].
    Stall,
    /// The connection closes with no answer.
    HangUp,
    /// The request takes effect, and then the connection closes with no answer.
    LoseAnswer,
    /// Another writer stores an object under the key just before.
    Taken,
    /// The connection closes half way through the body.
    Truncate,
    /// Like [`Self::Error`], with one header.
    ErrorWithHeader(u16, &'static str, (&'static str, &'static str)),
    /// An object stored with gzip is expanded, unless the request accepts gzip without signing
    /// that.
    Expand,
}

impl Fault {
    pub const DENIED: Self = Self::Error(403, "AccessDenied");
}

/// One request, as the mock saw it.
#[derive(Clone, Debug)]
pub struct Call {
    pub op: Op,
    /// The key, the listed prefix or the role.
    pub target: String,
    /// The access key that signed it.
    pub signer: String,
    pub headers: HashMap<String, String>,
}

#[derive(Clone, Default)]
pub struct Object {
    pub bytes: Vec<u8>,
    pub storage_class: Option<&'static str>,
    pub content_encoding: Option<&'static str>,
}

struct Rule {
    op: Op,
    target: String,
    fault: Fault,
    remaining: usize,
}

#[derive(Default)]
struct State {
    /// Each object with its ETag.
    objects: BTreeMap<String, (Object, String)>,
    /// The exporter's metadata on each key that it has uploaded.
    marks: HashMap<String, String>,
    rules: Vec<Rule>,
    calls: Vec<Call>,
    releases: usize,
    is_directory_bucket: bool,
}

#[derive(Default)]
struct Store {
    state: Mutex<State>,
    released: Condvar,
}

impl Store {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Logs a call and sits out a stall. Returns any other fault that the call meets.
    fn admit(&self, call: Call) -> Option<Fault> {
        let mut state = self.lock();
        state.calls.push(call.clone());
        let applies = |rule: &&mut Rule| rule.op == call.op && call.target.contains(&rule.target);
        let rule = state
            .rules
            .iter_mut()
            .filter(applies)
            .find(|rule| rule.remaining > 0)?;
        rule.remaining -= 1;
        let Fault::Stall = rule.fault else {
            return Some(rule.fault);
        };
        let releases = state.releases;
        drop(
            self.released
                .wait_while(state, |state| state.releases == releases)
                .unwrap(),
        );
        None
    }
}

/// A server of its own with one empty bucket. It notes who signed a request, but checks no
/// signature.
pub struct MockS3 {
    pub address: SocketAddr,
    store: Arc<Store>,
}

impl MockS3 {
    pub fn new() -> Self {
        let store = Arc::new(Store::default());
        let shared = Arc::clone(&store);
        Self {
            address: http::serve(move |request| protocol::answer(&shared, request)),
            store,
        }
    }

    /// A server whose bucket has these keys and contents.
    pub fn holding(objects: impl IntoIterator<Item = (String, impl Into<Vec<u8>>)>) -> Self {
        let s3 = Self::new();
        objects
            .into_iter()
            .for_each(|(key, bytes)| s3.put(&key, bytes));
        s3
    }

    /// The URL of both S3 and STS.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn put(&self, key: &str, bytes: impl Into<Vec<u8>>) {
        self.put_object(
            key,
            Object {
                bytes: bytes.into(),
                ..Object::default()
            },
        );
    }

    pub fn put_object(&self, key: &str, object: Object) {
        let etag = protocol::etag(&object.bytes);
        self.store
            .lock()
            .objects
            .insert(key.to_owned(), (object, etag));
    }

    /// From now on it lists as a directory bucket does: in no order, and not from a given key.
    pub fn become_directory_bucket(&self) {
        self.store.lock().is_directory_bucket = true;
    }

    pub fn remove(&self, key: &str) {
        self.store.lock().objects.remove(key);
    }

    pub fn get(&self, key: &str) -> Vec<u8> {
        self.store.lock().objects[key].0.bytes.clone()
    }

    /// Every key, in order.
    pub fn keys(&self) -> Vec<String> {
        self.store.lock().objects.keys().cloned().collect()
    }

    /// From now on, `op` meets `fault` when its target contains `target`.
    pub fn inject(&self, op: Op, target: &str, fault: Fault) {
        self.inject_times(usize::MAX, op, target, fault);
    }

    /// Like [`Self::inject`], for the next `times` such requests only.
    pub fn inject_times(&self, times: usize, op: Op, target: &str, fault: Fault) {
        self.store.lock().rules.push(Rule {
            op,
            target: target.to_owned(),
            fault,
            remaining: times,
        });
    }

    /// Answers the requests that are stalled now. Faults stay in force.
    pub fn release(&self) {
        self.store.lock().releases += 1;
        self.store.released.notify_all();
    }

    /// Removes every fault, and answers the stalled requests.
    pub fn heal(&self) {
        self.store.lock().rules.clear();
        self.release();
    }

    /// Every request so far, in order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        self.store.lock().calls.clone()
    }

    /// How many `op` requests so far had a target that contains `target`.
    pub fn count(&self, op: Op, target: &str) -> usize {
        self.store
            .lock()
            .calls
            .iter()
            .filter(|call| call.op == op && call.target.contains(target))
            .count()
    }
}

impl Source for MockS3 {
    fn receiver(&self) -> (&'static str, Value) {
        let settings = json!({
            "region": "us-east-1", "s3_bucket": BUCKET,
            "endpoint": self.endpoint(), "s3_force_path_style": true,
        });
        ("awss3rehydration", settings)
    }
}

impl Drop for MockS3 {
    fn drop(&mut self) {
        self.heal();
    }
}
