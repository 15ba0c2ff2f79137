//! What an exporter supplies. Queueing, timeouts and retries are the runtime's.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use freshet_model::{Data, Origin, Signal};

/// Writes data to a destination. One instance serves every pipeline that names it.
#[async_trait]
pub trait Exporter: Send + Sync {
    /// The extension that its `auth` key names.
    fn authenticator(&self) -> Option<&freshet_config::ComponentId> {
        None
    }

    /// Checks whether its settings suit a pipeline of `signal`. Touches nothing outside the process.
    fn check(&self, _signal: Signal) -> Result<(), String> {
        Ok(())
    }

    /// Gets ready to [`encode`](Self::encode): connects, creates tables, reads their columns.
    ///
    /// Called at start, and retried before any data is encoded until it has succeeded. A fatal error at start stops the
    /// collector; a retryable one does not.
    async fn prepare(&self, usage: &Usage) -> Result<(), ExportError>;

    /// Turns data into what will be sent. Runs on the CPU pool, and must not wait for anything.
    ///
    /// `origin` is set for replayed data. The request owns all that it needs, so the data can be freed.
    fn encode(&self, data: &Data, origin: Option<&Origin>) -> Result<Box<dyn Request>, ExportError>;

    /// For each record of live `data`, its lane. Asked only of an exporter with [`ExporterDefaults::ordered_lanes`].
    fn lanes(&self, _data: &Data) -> Option<Vec<Arc<str>>> {
        None
    }

    /// Once prepared, what tells the place where `signal` is stored from any other, and from a new one of its name.
    ///
    /// A replay deletes only what went to the destinations that it has now. `None` if nothing can be read back.
    fn destination(&self, _signal: Signal) -> Option<String> {
        Some(String::new())
    }

    /// Whether the place for `signal` held nothing when it was prepared, so that what earlier runs stored is gone.
    fn was_empty(&self, _signal: Signal) -> bool {
        false
    }

    /// Releases the destination, after the last request.
    async fn shutdown(&self) {}

    /// Lines for the final summary, such as a query to try.
    fn summary(&self) -> Vec<String> {
        Vec::new()
    }
}

/// How the graph uses an exporter.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Usage {
    /// The signals that reach it.
    pub signals: Vec<Signal>,
    /// The replays that reach it.
    pub replays: Vec<Replay>,
    /// A live receiver reaches it.
    pub is_live: bool,
    /// The collector takes over from another in the same process, whose output must be kept.
    pub reloaded: bool,
    /// What [`Exporter::authenticator`] asked for.
    pub authenticator: Option<Arc<dyn crate::Authenticator>>,
}

/// What a receiver of archived data tells the exporters downstream.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Replay {
    /// The receiver's id.
    pub receiver: String,
    /// The signals that it sends to this exporter.
    pub signals: Vec<Signal>,
    /// The time range asked for, the end excluded.
    pub range: std::ops::Range<jiff::Timestamp>,
    /// The range selects records by their own time. Otherwise it selects objects by their partition's.
    pub by_record_time: bool,
    /// It deletes what has been delivered.
    pub deletes_source: bool,
    /// It keeps a checkpoint, and may send a unit again after a restart.
    pub resumable: bool,
    /// An earlier run of the same job has already sent data.
    pub resuming: bool,
    /// Other collectors replay the rest of the range, so their rows are to be expected.
    pub sharded: bool,
    /// What it reads: the real path of a local folder, or `s3://bucket/prefix`.
    pub source: Option<std::path::PathBuf>,
    /// How far out of the order of their time its records may come. `None` if there is no telling.
    pub disorder: Option<Duration>,
    /// Shared with the receiver's own copy, as is the next.
    pub(crate) met_rows: Arc<AtomicBool>,
    pub(crate) reach: Arc<Mutex<Reach>>,
}

/// How much of its range a replay has read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// It is under way, or has stopped early.
    Partial,
    /// Every object of the range.
    Whole {
        /// Records of the range's last so much may be in later objects, which were not read.
        upload_delay: Duration,
    },
}

impl Replay {
    /// A replay of `range`. The graph fills in the receiver and the signals.
    pub fn new(range: std::ops::Range<jiff::Timestamp>) -> Self {
        let (receiver, signals) = Default::default();
        Self {
            receiver,
            signals,
            range,
            by_record_time: false,
            deletes_source: false,
            resumable: false,
            resuming: false,
            sharded: false,
            source: None,
            disorder: None,
            met_rows: Arc::default(),
            reach: Arc::new(Mutex::new(Reach::Whole { upload_delay: Duration::ZERO })),
        }
    }

    /// Tells the receiver that a destination had rows in the range before the replay began.
    pub fn note_rows_in_range(&self) {
        self.met_rows.store(true, Ordering::Relaxed);
    }

    /// Whether an exporter has said so.
    pub fn has_met_rows(&self) -> bool {
        self.met_rows.load(Ordering::Relaxed)
    }

    /// Tells processors how much of its range it has read.
    pub fn note_reach(&self, reach: Reach) {
        *self.reach.lock().unwrap_or_else(PoisonError::into_inner) = reach;
    }

    /// What the receiver has last said. One that says nothing has read all.
    pub fn reach(&self) -> Reach {
        *self.reach.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether rows that the destination has in the range must be someone else's.
    pub fn expects_no_rows(&self) -> bool {
        !self.resuming && !self.sharded
    }
}

/// Encoded data on its way out, in one or more steps.
#[async_trait]
pub trait Request: Send {
    /// Makes one round trip, such as one insert. The exporter's `timeout` applies to each call.
    ///
    /// After a retryable error, or after being cancelled by the timeout, the next call repeats the same step.
    async fn send_next(&mut self) -> Result<Progress, ExportError>;

    /// Does the work that [`Progress::Compute`] asked for. Runs on the CPU pool, and must not wait for anything.
    fn compute(&mut self) {}

    /// What had become of the records when the runtime gave up, so that those already stored are not kept for a resend.
    fn give_up(&mut self) -> Report {
        Report::default()
    }

    /// The memory held, in bytes.
    fn heap_bytes(&self) -> usize;
}

/// How far a [`Request`] has come.
#[derive(Debug)]
#[non_exhaustive]
pub enum Progress {
    /// There are more steps.
    More,
    /// There are more steps, after a call to [`Request::compute`].
    Compute,
    /// The destination has confirmed everything that the report does not list.
    Done(Report),
}

/// The exceptions to a finished request's success.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Records that the destination will never take.
    pub rejected: Vec<Rejection>,
    /// How many of those have a row all the same, which lacks some of what they hold.
    pub stored_in_part: usize,
    /// How many further records it refused without saying which, and why.
    pub refused: Option<(usize, String)>,
    /// After [`Request::give_up`], the numbers of the records that need not be sent again.
    pub finished: Vec<usize>,
    /// After [`Request::give_up`], the numbers of those that an unanswered attempt may have stored.
    pub in_doubt: Vec<usize>,
    /// How many records were left out on purpose.
    pub dropped: usize,
    /// How many records the destination may now hold twice.
    pub maybe_twice: usize,
    /// The destination said yes after an unclear attempt, and that could not be checked.
    pub unverified: bool,
}

/// One record that is at fault.
#[derive(Debug, Clone)]
pub struct Rejection {
    /// Its number in the data that was encoded.
    pub record: usize,
    /// What is wrong with it.
    pub reason: Arc<str>,
}

/// Why an exporter could not go on. Bad records are not errors: see [`Report::rejected`].
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    /// An outage, which may pass.
    #[error("{0}")]
    Retryable(String),
    /// The same, and the destination has said how long to wait.
    #[error("{0}")]
    Throttled(String, Duration),
    /// Something that a person must put right: credentials, a schema, a TTL.
    #[error("{0}")]
    Fatal(String),
    /// The same, for only one of the places that it writes to, such as one table. The next call tries that again.
    #[error("{0}")]
    Partial(String),
}

/// An exporter's own defaults for the settings that all exporters share.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ExporterDefaults {
    /// For `timeout`.
    pub timeout: Duration,
    /// The destination takes one request at a time and in order, whatever `sending_queue.num_consumers` says.
    pub sequential: bool,
    /// Data is kept apart by [lane](Exporter::lanes), such as its table, and each lane is sent in order.
    pub ordered_lanes: bool,
    /// How live data is gathered, unless `sending_queue.batch` says otherwise.
    pub buffer: Option<crate::Buffer>,
}

impl Default for ExporterDefaults {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(5), sequential: false, ordered_lanes: false, buffer: None }
    }
}
