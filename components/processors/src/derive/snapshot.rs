//! The stored form of the state. Numbers are varints, and ids are 16 bytes.
//!
//! | Part | Contents |
//! |---|---|
//! | head | the version; the previous batch's median and latest time; the samples since a sweep; the number of series |
//! | each series | its id; its time less the median, zigzagged; 0, 1 or 2 for a natural, negative or real value; the value; the length of its stretch |
//! | parked | the number of parked stretches, then each as a series |
//! | ranges | the number of ranges that were replayed, then each one's start and end |
//! | held | 0 for none, 1 for logs or 2 for metrics; the last unit's job, number, partition second and token; OTLP in zstd |
//!
//! Version 1 has no stretches' lengths, no parked part and no ranges.

use std::collections::BTreeMap;

use freshet_codec::{Limits, decode_protobuf, encode_protobuf};
use freshet_model::Signal;
use freshet_runtime::StateError;
use prost::encoding::{decode_varint, encode_varint};

use super::ranges::Ranges;
use super::series::{Baseline, Baselines, Clock, Packed};
use super::{Held, State};
use freshet_runtime::LastUnit;

const VERSION: u64 = 2;
const ZSTD_LEVEL: i32 = 1;
const TYPICAL_SERIES_BYTES: usize = 34;

pub(super) fn encode(State { baselines, held }: &State) -> Vec<u8> {
    let Baselines {
        series,
        parked,
        ranges,
        previous_batch: Clock { median, latest },
        samples_since_sweep,
    } = baselines;
    let mut out = Vec::with_capacity(series.len() * TYPICAL_SERIES_BYTES);
    put(
        &mut out,
        [
            VERSION,
            *median,
            *latest,
            *samples_since_sweep,
            series.len() as u64,
        ],
    );
    series
        .iter()
        .for_each(|(id, baseline)| put_baseline(&mut out, id, baseline, *median));
    put(&mut out, [parked.len() as u64]);
    parked
        .iter()
        .for_each(|((id, _), baseline)| put_baseline(&mut out, id, baseline, *median));
    put(&mut out, [ranges.0.len() as u64]);
    ranges
        .0
        .iter()
        .for_each(|range| put(&mut out, [range.start, range.end]));
    let Some(Held { data, last_unit }) = held else {
        put(&mut out, [0]);
        return out;
    };
    put(
        &mut out,
        [if data.signal() == Signal::Logs { 1 } else { 2 }],
    );
    out.extend(&last_unit.job);
    put(
        &mut out,
        [last_unit.unit, last_unit.partition_second.cast_unsigned()],
    );
    out.extend(&last_unit.token);
    let mut records = Vec::new();
    encode_protobuf(data, &mut records);
    zstd::stream::copy_encode(records.as_slice(), &mut out, ZSTD_LEVEL)
        .expect("memory can be read and written");
    out
}

fn put_baseline(
    out: &mut Vec<u8>,
    id: &[u8; 16],
    Baseline { first, time, value }: &Baseline,
    median: u64,
) {
    let (kind, value) = match *value {
        Packed::Natural(value) => (0, value),
        Packed::Negative(value) => (1, !value.cast_unsigned()),
        // The low bytes of a round number are zeros, which a varint leaves out once they are the
        // high ones.
        Packed::Real(value) => (2, value.to_bits().swap_bytes()),
    };
    let offset = time.wrapping_sub(median).cast_signed();
    out.extend(id);
    put(
        out,
        [
            ((offset << 1) ^ (offset >> 63)).cast_unsigned(),
            kind,
            value,
            time.saturating_sub(*first),
        ],
    );
}

fn put<const N: usize>(out: &mut Vec<u8>, numbers: [u64; N]) {
    numbers
        .into_iter()
        .for_each(|number| encode_varint(number, out));
}

pub(super) fn decode(bytes: &[u8]) -> Result<State, StateError> {
    let damaged = || StateError::from("it is damaged");
    let mut reader = Reader(bytes);
    let version = reader.number().ok_or_else(damaged)?;
    if !(1..=VERSION).contains(&version) {
        return Err(format!(
            "it has format {version}, not {VERSION}; use the release that wrote it"
        )
        .into());
    }
    reader.state(version > 1).ok_or_else(damaged)
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn state(&mut self, has_stretches: bool) -> Option<State> {
        let previous_batch = Clock {
            median: self.number()?,
            latest: self.number()?,
        };
        let samples_since_sweep = self.number()?;
        let mut series = BTreeMap::new();
        for _ in 0..self.number()? {
            series.insert(
                self.id()?,
                self.baseline(previous_batch.median, has_stretches)?,
            );
        }
        let mut parked = BTreeMap::new();
        for _ in 0..if has_stretches { self.number()? } else { 0 } {
            let id = self.id()?;
            let baseline = self.baseline(previous_batch.median, true)?;
            parked.insert((id, baseline.first), baseline);
        }
        let mut ranges = Ranges::default();
        for _ in 0..if has_stretches { self.number()? } else { 0 } {
            ranges.0.push(self.number()?..self.number()?);
        }
        let held = match self.number()? {
            0 if self.0.is_empty() => None,
            1 => Some(self.held(Signal::Logs)?),
            2 => Some(self.held(Signal::Metrics)?),
            _ => return None,
        };
        Some(State {
            baselines: Baselines {
                series,
                parked,
                ranges,
                previous_batch,
                samples_since_sweep,
            },
            held,
        })
    }

    fn baseline(&mut self, median: u64, has_length: bool) -> Option<Baseline> {
        let zigzag = self.number()?;
        let time = median.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
        let value = match (self.number()?, self.number()?) {
            (0, value) => Packed::Natural(value),
            (1, value) => Packed::Negative((!value).cast_signed()),
            (2, value) => Packed::Real(f64::from_bits(value.swap_bytes())),
            _ => return None,
        };
        let length = if has_length { self.number()? } else { 0 };
        Some(Baseline {
            first: time.checked_sub(length)?,
            time,
            value,
        })
    }

    fn held(&mut self, signal: Signal) -> Option<Held> {
        let last_unit = LastUnit {
            job: self.id()?.to_vec(),
            unit: self.number()?,
            partition_second: self.number()?.cast_signed(),
            token: self.id()?.to_vec(),
        };
        let records = zstd::decode_all(self.0)
            .ok()
            .filter(|records| !records.is_empty())?;
        // These records were once in memory together, so no limit on input applies to them.
        let mut limits = Limits::default();
        limits.max_expanded_bytes = usize::MAX;
        Some(Held {
            data: decode_protobuf(&records, signal, &limits).ok()?,
            last_unit,
        })
    }

    fn number(&mut self) -> Option<u64> {
        decode_varint(&mut self.0).ok()
    }

    fn id(&mut self) -> Option<[u8; 16]> {
        let (id, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*id)
    }
}
