//! The processors that keep a share of traces.

mod probabilistic;
mod tail;
mod threshold;
mod trace_state;

pub use self::probabilistic::PROBABILISTIC_SAMPLER;
pub use self::tail::TAIL_SAMPLING;
