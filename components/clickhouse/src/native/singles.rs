//! Values that have no parts, one after another.

use std::ops::Range;

use super::Spans;
use crate::cells::Cells;
use crate::frames::FrameWriter;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    Unsigned(usize),
    Signed(usize),
    /// So many bytes, by which rows are not sorted here.
    Opaque(usize),
    String,
    /// JSON, which is sent as a string.
    Json,
}

#[derive(Debug, Clone)]
pub(crate) struct Singles {
    pub shape: Shape,
    /// 0 if the values differ in size.
    width: usize,
    bytes: Vec<u8>,
    /// Where each value begins, and where the last ends, if they differ in size.
    bounds: Vec<usize>,
    count: usize,
}

impl Singles {
    pub fn new(shape: Shape) -> Self {
        let width = match shape {
            Shape::Unsigned(width) | Shape::Signed(width) | Shape::Opaque(width) => width,
            Shape::String | Shape::Json => 0,
        };
        Self {
            shape,
            width,
            bytes: Vec::new(),
            bounds: vec![0],
            count: 0,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn push<E>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
        let outcome = write(&mut self.bytes);
        self.end_value();
        outcome
    }

    #[inline(always)]
    pub fn push_string(&mut self, text: &[u8]) {
        self.bytes.string(text);
        self.end_value();
    }

    /// Adds what stands in the place of a null.
    pub fn push_default(&mut self) {
        match self.shape {
            Shape::String => self.bytes.string(b""),
            Shape::Json => self.bytes.string(b"{}"),
            _ => self.bytes.resize(self.bytes.len() + self.width, 0),
        }
        self.end_value();
    }

    #[inline(always)]
    fn end_value(&mut self) {
        self.count += 1;
        if self.width == 0 {
            self.bounds.push(self.bytes.len());
        }
    }

    pub fn truncate(&mut self, count: usize) {
        self.bytes.truncate(self.start_of(count));
        self.bounds.truncate(count + 1);
        self.count = count;
    }

    #[inline]
    fn start_of(&self, value: usize) -> usize {
        if self.width == 0 {
            self.bounds[value]
        } else {
            value * self.width
        }
    }

    #[inline]
    pub fn get(&self, values: Range<usize>) -> &[u8] {
        &self.bytes[self.start_of(values.start)..self.start_of(values.end)]
    }

    pub fn write(&self, values: &Spans, out: &mut FrameWriter) {
        for span in values {
            out.repeat(self.get(span.cells.clone()), span.times);
        }
    }

    /// Makes room for `growth` times what it holds.
    pub fn reserve(&mut self, growth: usize) {
        self.bytes.reserve(self.bytes.len() * growth);
        self.bounds.reserve((self.bounds.len() - 1) * growth);
    }

    /// For each value, a number that sorts as it does when it is cut to a multiple of `ticks`.
    pub fn sort_keys(&self, ticks: u64) -> Option<Vec<u64>> {
        let numbers = || {
            self.bytes
                .chunks_exact(self.width)
                .map(|bytes| match bytes.first_chunk() {
                    Some(word) => u64::from_le_bytes(*word),
                    None => bytes
                        .iter()
                        .rfold(0, |number, byte| number << 8 | u64::from(*byte)),
                })
        };
        match self.shape {
            Shape::Unsigned(..=8) => Some(numbers().map(|number| number / ticks).collect()),
            Shape::Signed(width @ ..=8) => {
                let unused = 64 - 8 * width;
                let signed = numbers().map(|number| (number << unused).cast_signed() >> unused);
                let cut = signed.map(|number| number.div_euclid(ticks.cast_signed()));
                Some(cut.map(|number| number.cast_unsigned() ^ 1 << 63).collect())
            }
            Shape::String => Some(self.ranks()),
            _ => None,
        }
    }

    fn ranks(&self) -> Vec<u64> {
        let text = |value: usize| {
            let mut text = self.get(value..value + 1);
            freshet_model::wire::take_varint(&mut text);
            text
        };
        let mut order = Vec::from_iter(0..self.count);
        order.sort_unstable_by_key(|value| text(*value));
        let mut ranks = vec![0; self.count];
        for (rank, equal) in order
            .chunk_by(|value, next| text(*value) == text(*next))
            .enumerate()
        {
            equal.iter().for_each(|value| ranks[*value] = rank as u64);
        }
        ranks
    }
}
