//! What operators use to watch and guard a collector: its health check, metrics and status page, and
//! authenticators.

mod auth;
mod health;
mod metrics;
mod pages;
mod pprof;
mod zpages;

pub use auth::{BASIC_AUTH, BEARER_TOKEN_AUTH};
pub use health::HEALTH_CHECK;
pub use metrics::serve_metrics;
pub use pprof::PPROF;
pub use zpages::ZPAGES;
