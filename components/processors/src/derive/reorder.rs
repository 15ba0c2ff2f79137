//! Choosing which records go on, and which wait for earlier ones.

use freshet_model::Data;

/// Returns the records up to `cutoff` or without a time, the rest if any, and how many went on
/// early for lack of room.
pub(super) fn divide(
    data: Data,
    times: &[Option<u64>],
    mut cutoff: u64,
    most_held: usize,
) -> (Data, Option<Data>, usize) {
    let mut later: Vec<u64> = times
        .iter()
        .flatten()
        .copied()
        .filter(|time| *time > cutoff)
        .collect();
    if let Some(last_to_go) = later.len().checked_sub(most_held.saturating_add(1)) {
        cutoff = *later.select_nth_unstable(last_to_go).1;
    }
    let waiting = later.iter().filter(|time| **time > cutoff).count();
    let signal = data.signal();
    let mut pieces =
        data.divide(|number| Some(times[number].is_some_and(|time| time > cutoff).into()));
    let held = pieces.pop_if(|_| waiting > 0);
    (
        pieces.pop().unwrap_or(Data::empty(signal)),
        held,
        later.len() - waiting,
    )
}
