//! What a replay tells the processors and exporters downstream.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use freshet_model::Signal;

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
    /// The range selects records by their own time. Otherwise it selects objects by their
    /// partition's.
    pub by_record_time: bool,
    /// It deletes what has been delivered.
    pub deletes_source: bool,
    /// It keeps a checkpoint, and may send a unit again after a restart.
    pub resumable: bool,
    /// An earlier run of the same job has already sent data.
    pub resuming: bool,
    /// Other collectors replay the rest of the range, so their rows are to be expected.
    pub sharded: bool,
    /// It sends without looking at the tables, although the user has not allowed duplicates.
    pub is_blind: bool,
    /// The columns that decide whether a row is a record's. Empty for all.
    pub match_columns: Vec<String>,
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
        Self {
            receiver: Default::default(),
            signals: Default::default(),
            range,
            by_record_time: false,
            deletes_source: false,
            resumable: false,
            resuming: false,
            sharded: false,
            is_blind: false,
            match_columns: Vec::new(),
            source: None,
            disorder: None,
            met_rows: Arc::default(),
            reach: Arc::new(Mutex::new(Reach::Whole {
                upload_delay: Duration::ZERO,
            })),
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

    /// Whether rows that the destination has in the range must be someone else's, and may be doubled.
    pub fn expects_no_rows(&self) -> bool {
        self.is_blind && !self.resuming && !self.sharded
    }
}
