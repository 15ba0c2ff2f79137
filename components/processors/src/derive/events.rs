//! What can cost a sample its rate.

use freshet_runtime::Event;

const NO_RATE: &str = "they get no rate";

pub(super) const LATE: Event = Event::warning("derive_late_samples", "late samples")
    .advice("in a replay, a longer reorder_window gives them rates");
pub(super) const CLASHING: Event = Event::warning(
    "derive_clashing_samples",
    "samples with the time of another in their series",
)
.advice("if they belong to different log series, list what tells those apart under identity");
pub(super) const REPEATED: Event =
    Event::warning("derive_repeated_samples", "samples that came twice")
        .advice("the first has the rate");
pub(super) const OUT_OF_ORDER: Event = Event::warning(
    "derive_unordered_samples",
    "samples no newer than the one before",
)
.advice(NO_RATE);
pub(super) const MIXED: Event = Event::warning(
    "derive_mixed_samples",
    "samples of series that cannot be told apart",
)
.advice(NO_RATE);
pub(super) const UNUSABLE: Event = Event::warning(
    "derive_unusable_samples",
    "samples without a usable number or time",
)
.advice(NO_RATE);
pub(super) const EVICTED: Event =
    Event::warning("derive_evicted_series", "series forgotten for lack of room")
        .advice("raise max_series");
pub(super) const RELEASED_EARLY: Event = Event::warning(
    "derive_early_records",
    "records sent on before reorder_window had passed",
)
.advice("raise max_held_records");
