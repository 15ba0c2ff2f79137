//! A replay's progress, as metrics.

use freshet_runtime::{Context, Meter};

use super::passed::Passed;

pub(super) struct Meters {
    pub done: Meter,
    pub failed: Meter,
    pub bytes: Meter,
    pub done_bytes: Meter,
    pub total_bytes: Meter,
    pub records: Meter,
    listed: Peak,
    skipped: Peak,
    resumed: Peak,
    partition_second: Peak,
}

/// Each pass starts over and meets the same objects again, so only what goes beyond the earlier
/// ones counts.
struct Peak {
    meter: Meter,
    highest: u64,
}

impl Peak {
    fn of(meter: Meter) -> Self {
        Self { meter, highest: 0 }
    }

    fn reach(&mut self, value: u64) {
        self.meter.add(value.saturating_sub(self.highest));
        self.highest = self.highest.max(value);
    }
}

impl Meters {
    pub fn new(context: &Context) -> Self {
        let id = context.id.to_string();
        let counter = |name| context.status.counter(name, &[("receiver", &id)]);
        let gauge = |name| context.status.gauge(name, &[("receiver", &id)]);
        let done = counter("freshet_replay_objects_done");
        let partition_second = gauge("freshet_replay_partition_time_seconds");
        // A reload leaves the number of the replay before.
        partition_second.set(0);
        Self {
            failed: gauge("freshet_replay_objects_failed"),
            bytes: counter("freshet_replay_read_bytes"),
            done_bytes: counter("freshet_replay_done_bytes"),
            total_bytes: gauge("freshet_replay_range_bytes"),
            records: counter("freshet_replay_records_delivered"),
            listed: Peak::of(counter("freshet_replay_objects_listed")),
            skipped: Peak::of(counter("freshet_replay_objects_skipped")),
            resumed: Peak::of(done.clone()),
            partition_second: Peak::of(partition_second),
            done,
        }
    }

    /// Shows how far a pass has come.
    pub fn show(&mut self, passed: &Passed) {
        self.listed.reach(passed.listed);
        self.skipped
            .reach(passed.done + passed.other_signals + passed.ruled_out);
        self.resumed.reach(passed.resumed);
    }

    pub fn reach_partition(&mut self, second: i64) {
        self.partition_second.reach(second.max(0).cast_unsigned());
    }
}
