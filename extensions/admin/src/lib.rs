//! What operators use to watch and guard a collector: its health check, its metrics, and
//! authenticators.

mod auth;
mod health;
mod metrics;
mod pages;

pub use auth::{BASIC_AUTH, BEARER_TOKEN_AUTH};
pub use health::HEALTH_CHECK;
pub use metrics::serve_metrics;
