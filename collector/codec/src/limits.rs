//! What an input may cost.

use crate::DecodeError;

/// How deep arrays and maps may nest, in a value or in an unknown field.
pub(crate) const MAX_DEPTH: usize = 100;

/// How a refusal ends that a higher [`Limits::max_list_bytes`] would lift.
pub(crate) const SHORTAGE: &str = "of memory that it may have";

pub(crate) const TOO_LARGE: &str = "the expanded size is over the limit";

/// Bounds on one input.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Limits {
    /// The most bytes that it may hold once decompressed. Decoded, its lists may take 4 times as
    /// many, or 256 MiB.
    pub max_expanded_bytes: usize,
    /// A stricter limit on what its lists may take, for a caller that has less memory.
    pub max_list_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_expanded_bytes: 2 << 30,
            max_list_bytes: usize::MAX,
        }
    }
}

impl Limits {
    pub(crate) fn check_size(&self, expanded: usize) -> Result<(), DecodeError> {
        if expanded > self.max_expanded_bytes {
            return Err(self.refusal());
        }
        Ok(())
    }

    /// The error for an input that expands to more.
    pub fn refusal(&self) -> DecodeError {
        DecodeError::new(too_large(self.max_expanded_bytes))
    }
}

pub(crate) fn too_large(limit: usize) -> String {
    format!("{TOO_LARGE} of {limit} bytes")
}

pub(crate) fn too_deep() -> String {
    format!("arrays and maps are nested more than {MAX_DEPTH} deep")
}

/// Counts the memory taken by the items of lists, the only things that can be far larger decoded
/// than encoded.
///
/// It grows with the input read so far, not with the whole, so that a huge run of `{},` is refused
/// near its start.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Allowance {
    spent: usize,
    earlier_input: usize,
    /// So much is allowed whatever the input's size.
    floor: usize,
    ceiling: usize,
}

impl Allowance {
    const FLOOR: usize = 256 << 20;
    const PER_INPUT_BYTE: usize = 32;
    const PER_BYTE_OF_LIMIT: usize = 4;

    pub const UNLIMITED: Self = Self {
        spent: 0,
        earlier_input: 0,
        floor: usize::MAX,
        ceiling: usize::MAX,
    };

    pub fn new(limits: &Limits) -> Self {
        let ceiling = limits
            .max_expanded_bytes
            .saturating_mul(Self::PER_BYTE_OF_LIMIT)
            .max(Self::FLOOR);
        let floor = Self::FLOOR.min(limits.max_list_bytes);
        let ceiling = ceiling.min(limits.max_list_bytes);
        Self {
            spent: 0,
            earlier_input: 0,
            floor,
            ceiling,
        }
    }

    /// Whether `bytes` more may be taken, `position` bytes into the current request.
    #[inline]
    pub fn take(&mut self, bytes: usize, position: usize) -> bool {
        self.spent = self.spent.saturating_add(bytes);
        self.spent <= self.floor
            || (self.spent <= self.ceiling
                && self.spent / Self::PER_INPUT_BYTE <= self.earlier_input + position)
    }

    /// Why [`Self::take`] has just refused.
    #[cold]
    pub fn refusal(&self) -> String {
        if self.floor < Self::FLOOR {
            return format!(
                "decoding would take over the {} MiB {SHORTAGE}",
                self.floor >> 20
            );
        }
        let (most, times, what) = if self.spent > self.ceiling {
            (
                self.ceiling,
                Self::PER_BYTE_OF_LIMIT,
                "the limit on the expanded size",
            )
        } else {
            (Self::FLOOR, Self::PER_INPUT_BYTE, "the size of the input")
        };
        format!(
            "decoding would take over {} MiB of memory, and over {times} times {what}",
            most >> 20
        )
    }

    pub fn finish_request(&mut self, length: usize) {
        self.earlier_input += length;
    }
}
