//! Decoding an object, and cutting what is unfinished of it into pieces that fit a unit.

use std::ops::Range;

use freshet_codec::{Limits, decode_object};
use freshet_model::{Data, Reservation, Signal};

use crate::progress::{Standing, signal_number};

/// Every piece gets a copy of its resource and scope, so there may be only so many pieces that the copies fit in this.
const MOST_COPIED_BYTES: usize = 256 << 20;

/// The most that a unit holds, unless one record alone is more.
#[derive(Debug, Clone, Copy)]
pub(super) struct Capacity {
    pub records: usize,
    pub weight: usize,
}

impl Capacity {
    pub const UNLIMITED: Self = Self { records: usize::MAX, weight: usize::MAX };
}

pub(super) struct Piece {
    /// The numbers of its records in the object.
    pub range: Range<usize>,
    pub data: Data,
    pub memory: Reservation,
    /// Its bytes in memory or as rows of a table, whichever is more.
    pub weight: usize,
}

pub(super) struct Cutter<'a> {
    pub signals: &'a [Signal],
    pub capacity: Capacity,
    pub limits: &'a Limits,
}

impl Cutter<'_> {
    /// Sets the totals of `standing`, and returns what it lacks with the bytes that the whole object took in memory.
    pub fn cut(
        &self,
        bytes: Vec<u8>,
        named: Option<Signal>,
        standing: &mut Standing,
        mut memory: Reservation,
    ) -> Result<(Vec<Piece>, usize), String> {
        let decoded = decode_object(&bytes, named, self.limits).map_err(|error| error.to_string())?;
        drop(bytes);
        let heaps: Vec<_> = decoded.iter().map(Data::heap_bytes).collect();
        let whole = heaps.iter().sum();
        memory.resize(whole);

        let mut pieces = Vec::new();
        for (data, heap) in decoded.into_iter().zip(heaps) {
            let (signal, total) = (data.signal(), data.records());
            standing.totals[signal_number(signal)] = total;
            if total == 0 || !self.signals.contains(&signal) {
                continue;
            }
            let repeated = data.repeated_bytes();
            if repeated > self.limits.max_expanded_bytes.saturating_mul(4).max(MOST_COPIED_BYTES) {
                return Err(format!(
                    "repeating its resources and scopes beside each record would take {} MiB, over four times max_expanded_mib",
                    repeated >> 20
                ));
            }
            let weight_each = heap.max(repeated).div_ceil(total).max(1);
            let most = self
                .capacity
                .records
                .min(self.capacity.weight / weight_each)
                .max(1 + repeated / MOST_COPIED_BYTES);
            let ranges: Vec<_> =
                standing.missing(signal).into_iter().flat_map(|range| evenly(range, most)).collect();
            pieces.extend(divide(data, total, &ranges).into_iter().zip(ranges).map(|(data, range)| Piece {
                memory: memory.split_off(heap.div_ceil(total) * range.len()),
                weight: weight_each.saturating_mul(range.len()),
                range,
                data,
            }));
        }
        Ok((pieces, whole))
    }
}

/// `range` in the fewest parts of at most `most`, with no small one left over.
fn evenly(range: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let size = range.len().div_ceil(range.len().div_ceil(most));
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}

fn divide(data: Data, total: usize, ranges: &[Range<usize>]) -> Vec<Data> {
    if ranges.first() == Some(&(0..total)) {
        return vec![data];
    }
    let mut index = 0;
    data.divide(|number| {
        while ranges.get(index)?.end <= number {
            index += 1;
        }
        ranges[index].contains(&number).then_some(index)
    })
}
