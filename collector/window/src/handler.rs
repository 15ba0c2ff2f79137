//! What a handler supplies.

use arrow_array::RecordBatch;

/// Turns record batches of [points](crate::columns) into others, and may hold rows or state between
/// calls.
pub trait RecordBatchHandler: Send {
    /// Takes batches, and returns those that are ready. A row that it cannot use is passed over,
    /// and is no error.
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError>;

    /// Returns what it holds and `reason` calls for.
    fn flush(&mut self, _reason: Flush) -> Result<Vec<RecordBatch>, HandlerError> {
        Ok(Vec::new())
    }

    /// All that it needs to go on from here, in a versioned form. Empty if it has no state.
    fn snapshot(&self) -> Result<Vec<u8>, HandlerError> {
        Ok(Vec::new())
    }

    /// Goes on from a snapshot. After an error its state is as it was.
    fn restore(&mut self, _snapshot: &[u8]) -> Result<(), HandlerError> {
        Ok(())
    }

    /// How many rows it has passed over so far, for each reason.
    fn passed_over(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }
}

/// Why a handler is asked for what it holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flush {
    /// So much time has passed on the clock since the last tick. Handlers never read the clock
    /// themselves, so a replay, which has no ticks, depends on its data alone. Groups that have
    /// long been idle are closed and forgotten.
    Tick(std::time::Duration),
    /// No more rows will come.
    EndOfInput,
}

/// Why a handler could not be built, or could not handle a batch.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct HandlerError(String);

impl HandlerError {
    /// An error that says `cause`.
    pub fn new(cause: impl std::fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

impl From<arrow_schema::ArrowError> for HandlerError {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::new(error)
    }
}
