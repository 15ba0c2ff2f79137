//! The error that ends a replay.

use freshet_config::InvalidValue;
use freshet_runtime::{StartError, StateError, StorageError, Undecodable};

freshet_model::reason! {
    /// Why a replay or a plan cannot go on. What was delivered before it stays checkpointed.
    pub struct Halt from InvalidValue, StartError, StateError, StorageError, Undecodable;
}

impl From<Halt> for StartError {
    fn from(halt: Halt) -> Self {
        Self(halt.0)
    }
}
