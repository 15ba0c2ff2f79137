//! The `prometheus` receiver and exporter, and the `prometheusremotewrite` exporter.

mod exporter;
mod labels;
mod names;
mod native;
mod receiver;
mod remote_write;
mod translation;

pub use exporter::PROMETHEUS_EXPORTER;
pub use receiver::PROMETHEUS_RECEIVER;
pub use remote_write::REMOTE_WRITE;

const NANOS_PER_MILLI: u64 = 1_000_000;

fn now_nanos() -> u64 {
    let since = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    since.as_nanos() as u64
}

fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
