//! What a processor supplies.

use freshet_model::Batch;
use tokio::time::Instant;

/// Changes, holds or drops data on its way through one pipeline. Calls come one at a time, and in order.
pub trait Processor: Send {
    /// Takes a batch, and pushes whatever is ready to go on.
    fn process(&mut self, batch: Batch, out: &mut Vec<Batch>);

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
