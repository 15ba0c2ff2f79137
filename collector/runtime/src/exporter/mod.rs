//! What an exporter supplies.
//!
//! An [`Exporter`] is a checked config, which opens a [`Sink`]. The sink encodes data into
//! pieces and sends one piece at a time. Queueing, timeouts, retries, the search for bad records,
//! dead letters and receipts are the runtime's.

mod comparer;
mod erased;
mod error;
mod pieces;
mod sink;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use freshet_config::{ComponentId, InvalidValue};
use freshet_model::{Data, Signal};

pub use self::comparer::{Comparer, Comparison, Counts, Place, ReadBack, Terms};
pub(crate) use self::erased::AnyBody;
pub use self::erased::{AnyExporter, AnySink};
pub use self::error::ExportError;
pub(crate) use self::pieces::Note;
pub use self::pieces::{Body, Piece, Pieces, Rejection};
pub use self::sink::{Attempt, Capabilities, Destination, Findings, Sink, Stored};
use crate::{Authenticator, Buffer, Counters, Replay};

/// The settings of a destination. One instance serves every pipeline that names it.
#[async_trait]
pub trait Exporter: Send + Sync + 'static {
    /// The destination, once it is open.
    type Sink: Sink;

    /// Connects, creates tables and reads their columns.
    ///
    /// An error that [may pass](ExportError::may_pass) is tried again while the collector runs.
    /// Any other stops the start.
    async fn open(&self, usage: &Usage) -> Result<Self::Sink, ExportError>;

    /// Its own defaults for the settings that all exporters share.
    fn defaults(&self) -> ExporterDefaults {
        ExporterDefaults::default()
    }

    /// Checks whether its settings suit a pipeline of `signal`. Touches nothing outside the
    /// process.
    fn check(&self, _signal: Signal) -> Result<(), InvalidValue> {
        Ok(())
    }

    /// The extension that its `auth` key names.
    fn authenticator(&self) -> Option<&ComponentId> {
        None
    }

    /// The lane of each record of live `data`, for [`ExporterDefaults::ordered_lanes`].
    fn lanes(&self, _data: &Data) -> Option<Vec<Arc<str>>> {
        None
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
    /// It will be sent nothing, and must create nothing.
    pub is_read_only: bool,
    /// What [`Exporter::authenticator`] asked for.
    pub authenticator: Option<Arc<dyn Authenticator>>,
    /// For events of its own. The runtime counts the records.
    pub counters: Counters,
}

/// An exporter's own defaults for the settings that all exporters share.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ExporterDefaults {
    /// For `timeout`.
    pub timeout: Duration,
    /// The destination takes one request at a time and in order, whatever
    /// `sending_queue.num_consumers` says.
    pub sequential: bool,
    /// Data is kept apart by [lane](Exporter::lanes), such as its table, and each lane is sent in
    /// order.
    pub ordered_lanes: bool,
    /// How live data is gathered, unless `sending_queue.batch` says otherwise.
    pub buffer: Option<Buffer>,
    /// Its sink implements [`Sink::read_back`].
    pub reads_back: bool,
    /// Its sink works on [`Encoded`](freshet_model::Encoded) telemetry, so sources need not build
    /// the structs for it.
    pub reads_bytes: bool,
    /// A replay's batches go one at a time and in order, unless `sending_queue.num_consumers` is
    /// set.
    pub orders_replays: bool,
    /// It needs metric points [in the order of their time](crate::Processor::needs_time_order).
    pub needs_time_order: bool,
}

impl Default for ExporterDefaults {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(5),
            sequential: false,
            ordered_lanes: false,
            buffer: None,
            reads_back: false,
            reads_bytes: false,
            orders_replays: false,
            needs_time_order: false,
        }
    }
}

impl ExporterDefaults {
    /// The defaults, with another `timeout`.
    pub fn with_timeout(timeout: Duration) -> Self {
        Self {
            timeout,
            ..Self::default()
        }
    }

    /// The same, for a destination whose tables can be read back.
    #[must_use]
    pub fn reading_back(self) -> Self {
        Self {
            reads_back: true,
            ..self
        }
    }

    /// The same, for a sink that [reads bytes](Self::reads_bytes).
    #[must_use]
    pub fn reading_bytes(self) -> Self {
        Self {
            reads_bytes: true,
            ..self
        }
    }

    /// The same, for a destination that may refuse data which is older than what it has.
    #[must_use]
    pub fn ordering_replays(self) -> Self {
        Self {
            orders_replays: true,
            ..self
        }
    }

    /// The same, for a destination that takes one request at a time.
    #[must_use]
    pub fn sequential(self) -> Self {
        Self {
            sequential: true,
            ..self
        }
    }
}
