//! The `memory_limiter` processor: sets the size of the collector's memory budget.
//!
//! The budget is enforced where data enters, so the processor itself has nothing to do to data.

use freshet_config::{ConfigError, Settings};
use freshet_model::{Batch, Signal};
use freshet_runtime::{Processor, ProcessorFactory};
use serde::Deserialize;
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// The `memory_limiter` processor.
pub const MEMORY_LIMITER: ProcessorFactory =
    ProcessorFactory::new("memory_limiter", &Signal::ALL, build).example("limit_mib: 256");

/// These steer sampling and garbage collection, and a budget needs neither.
const GO_ONLY: [&str; 7] = [
    "check_interval",
    "spike_limit_mib",
    "spike_limit_percentage",
    "min_gc_interval_when_soft_limited",
    "min_gc_interval_when_hard_limited",
    "max_gc_interval_when_soft_limited",
    "max_gc_interval_when_hard_limited",
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    limit_mib: u32,
    limit_percentage: u32,
}

fn build(mut settings: Settings) -> Result<Box<dyn Processor>, ConfigError> {
    settings.ignore_go_only(&GO_ONLY);
    let bytes = match settings.parse()? {
        Config {
            limit_percentage: 101..,
            ..
        } => {
            return Err(settings.error("limit_percentage", "must be at most 100"));
        }
        Config {
            limit_mib: 0,
            limit_percentage: 0,
        } => {
            return Err(settings.error("", "set limit_mib or limit_percentage above 0"));
        }
        Config {
            limit_mib: 0,
            limit_percentage,
        } => {
            let unknown = || {
                settings.error(
                    "limit_percentage",
                    "the machine's memory is unknown; set limit_mib",
                )
            };
            total_memory().ok_or_else(unknown)? * u64::from(limit_percentage) / 100
        }
        Config { limit_mib, .. } => match (u64::from(limit_mib) << 20, total_memory()) {
            // The kernel would kill the process before such a limit held anything back.
            (asked, Some(total)) if asked > total => {
                let lowered = format!(
                    "lowered to the {} MiB that the cgroup or the machine has",
                    total >> 20
                );
                tracing::warn!("{}", settings.error("limit_mib", lowered));
                total
            }
            (asked, _) => asked,
        },
    };
    Ok(Box::new(MemoryLimiter {
        bytes: usize::try_from(bytes).unwrap_or(usize::MAX),
    }))
}

/// The machine's memory, or the limit of this process's cgroup if that is lower.
fn total_memory() -> Option<u64> {
    let mut system = System::new().ok()?;
    let pid = sysinfo::get_current_pid().ok()?;
    system.refresh_memory();
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        ProcessRefreshKind::nothing(),
    );
    let cgroup = system
        .process(pid)
        .and_then(Process::cgroup_limits)
        .or_else(|| system.cgroup_limits());
    let total = cgroup
        .map_or(u64::MAX, |limits| limits.total_memory)
        .min(system.total_memory());
    (total > 0).then_some(total)
}

struct MemoryLimiter {
    bytes: usize,
}

impl Processor for MemoryLimiter {
    fn process(&mut self, batch: Batch, out: &mut Vec<Batch>) {
        out.push(batch);
    }

    fn reads_records(&self) -> bool {
        false
    }

    fn shapes_units(&self) -> bool {
        false
    }

    fn memory_limit(&self) -> Option<usize> {
        Some(self.bytes)
    }
}
