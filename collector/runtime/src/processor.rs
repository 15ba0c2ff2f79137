//! What a processor supplies.

use freshet_config::ComponentId;
use freshet_model::{Batch, Data};
use tokio::time::Instant;

use crate::{Replay, Section, Status};

/// Changes, holds or drops data on its way through one pipeline. Calls come one at a time, and in order.
pub trait Processor: Send {
    /// Learns where its data will come from. Called once in a collector, before any state or data.
    fn start(&mut self, _context: &ProcessorContext) {}

    /// Takes a batch, and pushes whatever is ready to go on.
    fn process(&mut self, batch: Batch, out: &mut Vec<Batch>);

    /// The records that it took out of the batch that it has just processed, because they must not go on.
    ///
    /// Live records become dead letters, and a sender that still waits is told. A replay keeps their source, and is
    /// never called complete.
    fn take_set_aside(&mut self) -> Option<SetAside> {
        None
    }

    /// Adds its lines to the final summary, after the last flush. A section without lines is left out.
    fn summarize(&self, _section: &mut Section) {}

    /// Why its results lack part of the replayed batch that it has just processed, and what to do, if they do.
    ///
    /// The results go on, but the batch counts as rejected, so the replay is never called complete.
    fn take_shortfall(&mut self) -> Option<String> {
        None
    }

    /// When [`Self::flush`] should next be called with [`Flush::Tick`].
    fn next_tick(&self) -> Option<Instant> {
        None
    }

    /// Pushes the held data that `reason` calls for.
    fn flush(&mut self, _reason: Flush, _out: &mut Vec<Batch>) {}

    /// Whether its settings decide which rows a replayed unit becomes, and so belong in the unit's tokens.
    fn shapes_units(&self) -> bool {
        true
    }

    /// The most memory that the process may use, if this processor sets it.
    fn memory_limit(&self) -> Option<usize> {
        None
    }

    /// Its state, if what it emits depends on earlier batches.
    fn state(&mut self) -> Option<&mut dyn ProcessorState> {
        None
    }
}

/// What a processor is told when its collector starts.
#[derive(Clone)]
#[non_exhaustive]
pub struct ProcessorContext {
    /// The processor's id.
    pub id: ComponentId,
    /// The replays that reach it.
    pub replays: Vec<Replay>,
    /// A receiver that is no replay reaches it.
    pub live: bool,
    /// Where it may keep statistics of its own.
    pub status: Status,
}

impl ProcessorContext {
    /// The context of a processor that nothing reaches yet.
    pub fn new(id: ComponentId, status: Status) -> Self {
        Self { id, replays: Vec::new(), live: false, status }
    }
}

/// Records that a processor could not handle, as it received them.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SetAside {
    /// The records.
    pub data: Data,
    /// What is wrong, and what to do. It goes to the log and to senders, so it quotes no value.
    pub reason: String,
}

impl SetAside {
    /// `data`, set aside for `reason`.
    pub fn new(data: Data, reason: impl Into<String>) -> Self {
        Self { data, reason: reason.into() }
    }
}

/// Why a processor is asked for the data that it holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flush {
    /// The time that it asked for has come.
    Tick,
    /// A source is waiting for memory.
    Pressure,
    /// No more data will come.
    EndOfInput,
}

/// State that a replay stores together with its own progress.
pub trait ProcessorState {
    /// Everything needed to go on from here, held records included, in a versioned format.
    fn snapshot(&self) -> Vec<u8>;

    /// Goes on from a snapshot. Called before any data.
    fn restore(&mut self, snapshot: &[u8]) -> Result<(), String>;
}
