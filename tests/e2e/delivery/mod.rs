//! What the runtime promises, whatever the components.

mod contract;
mod dead_letters;
mod fatal_requests;
mod journal;
mod live_kills;
mod persistent_queue;
mod released;
mod reload;
mod storage;
