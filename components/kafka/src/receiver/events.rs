//! What the receiver counts.

use freshet_runtime::Event;

/// The offset has moved past a message that was not stored whole.
pub const SKIPPED: Event = Event::loss(
    "kafka_skipped_messages",
    "messages passed over, which stay in their topics",
);
/// A partition no longer had the offset that was to be read next.
pub const GAPS: Event = Event::loss(
    "kafka_offset_resets",
    "offsets that were gone before they were read",
);
pub const MALFORMED: Event = Event::warning(
    "kafka_malformed_fields",
    "malformed fields, whose records were delivered",
);
/// They were handed to the pipelines, and stay uncommitted because the collector stops.
pub const UNFINISHED: Event = Event::routine(
    "kafka_unfinished_messages",
    "messages that the group will read again",
);
