//! A `LowCardinality` column: each different value once, and for each cell the number of its value.

use foldhash::HashMap;

use super::Spans;
use super::singles::{Shape, Singles};
use crate::cells::Cells;
use crate::frames::FrameWriter;

/// The block brings its own values, in place of any that came before.
const OWN_VALUES: u64 = 1 << 9 | 1 << 10;

#[derive(Debug, Clone)]
pub(crate) struct Dictionary {
    /// The first stands for null, and is otherwise unused.
    values: Singles,
    numbers: HashMap<Box<[u8]>, u32>,
    /// For each value, the one that came after it last time. The keys of maps mostly repeat their
    /// order, so this spares hashing them.
    successors: Vec<u32>,
    latest: u32,
    pub cells: Vec<u32>,
    scratch: Vec<u8>,
}

impl Dictionary {
    pub fn new(shape: Shape) -> Self {
        let mut values = Singles::new(shape);
        values.push_default();
        Self {
            values,
            numbers: HashMap::default(),
            successors: vec![0],
            latest: 0,
            cells: Vec::new(),
            scratch: Vec::new(),
        }
    }

    pub fn push<E>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
        self.scratch.clear();
        write(&mut self.scratch)?;
        self.push_scratch();
        Ok(())
    }

    #[inline(always)]
    pub fn push_string(&mut self, text: &[u8]) {
        let expected = self.successors[self.latest as usize];
        let value = self.values.get(expected as usize..expected as usize + 1);
        if expected != 0 && value[0] < 0x80 && value[1..] == *text {
            self.latest = expected;
            self.cells.push(expected);
        } else {
            self.scratch.clear();
            self.scratch.string(text);
            self.push_scratch();
        }
    }

    #[inline(never)]
    fn push_scratch(&mut self) {
        let number = match self.numbers.get(&self.scratch[..]) {
            Some(number) => *number,
            None => {
                let number = self.values.len() as u32;
                let Ok(()) = self.values.push::<std::convert::Infallible>(|out| {
                    out.extend_from_slice(&self.scratch);
                    Ok(())
                });
                self.numbers.insert(self.scratch[..].into(), number);
                self.successors.push(0);
                number
            }
        };
        self.successors[self.latest as usize] = number;
        self.latest = number;
        self.cells.push(number);
    }

    pub fn write(&self, cells: &Spans, out: &mut FrameWriter) {
        let count: usize = cells.iter().map(|span| span.cells.len() * span.times).sum();
        if count == 0 {
            return;
        }
        let (size_class, write_numbers): (u64, fn(&Self, &Spans, &mut FrameWriter)) =
            match self.values.len() {
                ..=0xFF => (0, Self::write_numbers::<1>),
                0x100..=0xFFFF => (1, Self::write_numbers::<2>),
                _ => (2, Self::write_numbers::<4>),
            };
        out.put(&(OWN_VALUES | size_class).to_le_bytes());
        out.put(&(self.values.len() as u64).to_le_bytes());
        out.put(self.values.get(0..self.values.len()));
        out.put(&(count as u64).to_le_bytes());
        write_numbers(self, cells, out);
    }

    fn write_numbers<const N: usize>(&self, cells: &Spans, out: &mut FrameWriter) {
        let narrow = self
            .cells
            .iter()
            .map(|number| std::array::from_fn(|byte| number.to_le_bytes()[byte]));
        let narrow: Vec<[u8; N]> = narrow.collect();
        for span in cells {
            out.repeat(narrow[span.cells.clone()].as_flattened(), span.times);
        }
    }

    pub fn sort_keys(&self, ticks: u64) -> Option<Vec<u64>> {
        let by_value = self.values.sort_keys(ticks)?;
        Some(
            self.cells
                .iter()
                .map(|number| by_value[*number as usize])
                .collect(),
        )
    }
}
