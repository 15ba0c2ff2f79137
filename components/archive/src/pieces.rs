//! Decoding an object, and cutting what is unfinished of it into pieces that fit a unit.

use std::ops::Range;

use freshet_codec::{Salvaged, decode_object_lenient};
use freshet_model::{Data, Reservation, Signal};
use freshet_runtime::Undecodable;

use crate::allowance::Skew;
use crate::config::Selection;
use crate::period::Period;
use crate::progress::{ObjectProgress, Times, signal_number};
use crate::record_filter::{LeftOut, RecordRange};
use crate::record_time::{record_times, stamp_untimed_logs};

/// Every piece gets a copy of its resource and scope, so there may be only so many pieces that the
/// copies fit in this.
const MOST_COPIED_BYTES: usize = 256 << 20;

/// The most that a unit holds, unless one record alone is more.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Capacity {
    pub records: usize,
    pub weight: usize,
}

impl Capacity {
    pub const UNLIMITED: Self = Self {
        records: usize::MAX,
        weight: usize::MAX,
    };
}

pub(crate) struct Piece {
    /// The numbers of its records in the object.
    pub range: Range<usize>,
    /// Only those that have these times.
    pub times: Times,
    /// How many of them it holds.
    pub records: usize,
    /// The number of each in the object.
    pub numbers: Vec<u32>,
    pub left_out: LeftOut,
    /// The observed time that its object's log records without a time were given, or 0.
    pub stamp: u64,
    pub data: Data,
    pub memory: Reservation,
    /// Its bytes in memory or as rows of a table, whichever is more.
    pub weight: usize,
}

impl Piece {
    /// Stands for an object that has nothing to send.
    pub fn empty(signal: Signal, memory: Reservation) -> Self {
        Self {
            range: 0..0,
            times: Times::ALL,
            records: 0,
            numbers: Vec::new(),
            left_out: LeftOut::default(),
            stamp: 0,
            data: Data::empty(signal),
            memory,
            weight: 0,
        }
    }

    /// Keeps its first `records`.
    pub fn truncated(mut self, records: usize) -> Self {
        if self.records <= records {
            return self;
        }
        self.numbers.truncate(records);
        Self {
            data: self.data.select(|number| number < records),
            records,
            ..self
        }
    }
}

pub(crate) struct Cutter<'a> {
    pub signals: &'a [Signal],
    pub selection: &'a Selection,
    /// `None` for a unit that is sent again, whose members say which times they hold.
    pub record_range: Option<&'a RecordRange>,
    pub capacity: Capacity,
    /// The object's partition.
    pub partition: Period,
    /// The observed time for log records that have no time. With 0 they stay as they are.
    pub stamp: u64,
}

impl Cutter<'_> {
    /// Sets the totals, skews and damage of `progress`, and returns what it lacks with the bytes
    /// that the whole object took in memory.
    pub fn cut(
        &self,
        bytes: Vec<u8>,
        named: Option<Signal>,
        progress: &mut ObjectProgress,
        mut memory: Reservation,
    ) -> Result<(Vec<Piece>, usize), Undecodable> {
        let limits = &self.selection.limits;
        let Salvaged {
            data: decoded,
            damage,
        } = decode_object_lenient(&bytes, named, limits).map_err(|error| error.to_string())?;
        progress.damage = damage;
        drop(bytes);
        let heaps: Vec<_> = decoded.iter().map(Data::heap_bytes).collect();
        let whole = heaps.iter().sum();
        memory.resize(whole);

        let mut pieces = Vec::new();
        for (mut data, heap) in decoded.into_iter().zip(heaps) {
            let signal = data.signal();
            let total = data.records();
            progress.totals[signal_number(signal)] = total;
            if total == 0 || !self.signals.contains(&signal) {
                continue;
            }
            let repeated = data.repeated_bytes();
            if repeated
                > limits
                    .max_expanded_bytes
                    .saturating_mul(4)
                    .max(MOST_COPIED_BYTES)
            {
                return Err(format!(
                    "repeating its resources and scopes beside each record would take {} MiB, \
                     over four times max_expanded_mib",
                    repeated >> 20
                )
                .into());
            }
            let weight_each = heap.max(repeated).div_ceil(total).max(1);
            let most = self
                .capacity
                .records
                .min(self.capacity.weight / weight_each)
                .max(1 + repeated / MOST_COPIED_BYTES);
            // Progress knows records by the times that they have in the archive, so those are taken
            // before stamping.
            let all_times = record_times(&data);
            let stamp = if stamp_untimed_logs(&mut data, self.stamp) {
                self.stamp
            } else {
                0
            };
            progress.note_skew(signal, Skew::of(&all_times, &self.partition));
            let wanted = self.record_range.map_or(Times::ALL, |range| {
                range.widened(&all_times, &self.partition)
            });
            let (ranges, times): (Vec<_>, Vec<_>) = (progress.missing(signal, &wanted).into_iter())
                .flat_map(|(range, times)| {
                    evenly(range, most).map(move |range| (range, times.clone()))
                })
                .unzip();
            for ((mut data, range), times) in divide(data, total, &ranges)
                .into_iter()
                .zip(ranges)
                .zip(times)
            {
                let mut left_out = LeftOut::default();
                let mut numbers = Vec::from_iter(range.start as u32..range.end as u32);
                if times != Times::ALL || self.selection.condition.is_some() {
                    let mut kept = vec![true; range.len()];
                    for (kept, time) in kept.iter_mut().zip(all_times.iter().skip(range.start)) {
                        *kept = times.contains(*time);
                        left_out.outside_range += u64::from(!wanted.contains(*time));
                    }
                    if let Some(condition) = &self.selection.condition {
                        condition.apply(&mut data, &mut kept, &mut left_out);
                    }
                    data = data.select(|number| kept[number]);
                    numbers.retain(|number| kept[*number as usize - range.start]);
                }
                let records = data.records();
                let memory = memory.split_off(heap.div_ceil(total) * records);
                let weight = weight_each.saturating_mul(records);
                pieces.push(Piece {
                    range,
                    times,
                    records,
                    numbers,
                    left_out,
                    stamp,
                    data,
                    memory,
                    weight,
                });
            }
        }
        Ok((pieces, whole))
    }
}

/// `range` in the fewest parts of at most `most`, with no small one left over.
fn evenly(range: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let size = range.len().div_ceil(range.len().div_ceil(most));
    range
        .clone()
        .step_by(size)
        .map(move |start| start..range.end.min(start + size))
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
