//! Protobuf's wire format, for bytes that have been checked. Bad bytes only end a message early.

/// The highest field number in an OTLP message.
const LAST_FIELD: usize = 16;

/// One field of a message.
#[derive(Debug, Clone, Copy)]
pub struct Field<'a> {
    /// Its number.
    pub number: u64,
    /// Its value, if it is a number.
    pub bits: u64,
    /// Its contents, if it is text, bytes, a packed list or a message.
    pub bytes: Option<&'a [u8]>,
}

/// The fields that are left of a message.
#[derive(Debug, Clone, Copy, Default)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        let tag = take_varint(&mut self.0)?;
        let mut field = Field {
            number: tag >> 3,
            bits: 0,
            bytes: None,
        };
        match tag & 7 {
            2 => {
                let length = take_varint(&mut self.0)?;
                field.bytes = Some(self.0.split_off(..length as usize)?);
            }
            0 => field.bits = take_varint(&mut self.0)?,
            1 => field.bits = u64::from_le_bytes(take_fixed(&mut self.0)?),
            5 => field.bits = u32::from_le_bytes(take_fixed(&mut self.0)?).into(),
            _ => return None,
        }
        Some(field)
    }
}

/// Splits a number of variable length off `bytes`.
#[inline(always)]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let first = *bytes.split_off_first()?;
    if first < 0x80 {
        return Some(first.into());
    }
    let mut number = u64::from(first & 0x7F);
    for shift in (7..70).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[inline(always)]
fn take_fixed<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (fixed, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*fixed)
}

/// Appends a number of variable length.
#[inline(always)]
pub fn put_varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Appends a field whose contents are `parts`, joined.
pub fn put_delimited(number: u64, parts: &[&[u8]], out: &mut Vec<u8>) {
    put_varint(number << 3 | 2, out);
    put_varint(parts.iter().map(|part| part.len() as u64).sum(), out);
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

/// Appends what `write` does, after its length. One byte is left for that, which is enough for most
/// values. The others are moved up afterwards.
#[inline(always)]
pub fn put_with_length<T>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    out.push(0);
    let start = out.len();
    let outcome = write(out);
    match out.len() - start {
        length @ ..0x80 => out[start - 1] = length as u8,
        _ => widen_length(start, out),
    }
    outcome
}

fn widen_length(start: usize, out: &mut Vec<u8>) {
    let end = out.len();
    let mut length = end - start;
    let further_bytes = length.ilog2() as usize / 7;
    out.resize(end + further_bytes, 0);
    out.copy_within(start..end, start + further_bytes);
    for byte in &mut out[start - 1..start + further_bytes] {
        *byte = length as u8 | 0x80;
        length >>= 7;
    }
    out[start - 1 + further_bytes] &= 0x7F;
}

/// A message whose fields have been found in one pass.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Message<'a> {
    bytes: &'a [u8],
    /// By field number: a number's value. For any other field, how often it occurs in the upper
    /// half, and where it first does in the lower.
    slots: [u64; LAST_FIELD + 1],
}

impl<'a> Message<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let mut slots = [0; LAST_FIELD + 1];
        let mut fields = Fields(bytes);
        let mut start = 0;
        while let Some(field) = fields.next() {
            if let Some(slot) = slots.get_mut(field.number as usize) {
                *slot = match field.bytes {
                    None => field.bits,
                    Some(_) if *slot == 0 => 1 << 32 | start,
                    Some(_) => *slot + (1 << 32),
                };
            }
            start = (bytes.len() - fields.0.len()) as u64;
        }
        Self { bytes, slots }
    }

    #[inline]
    pub fn bits(&self, number: usize) -> u64 {
        self.slots[number]
    }

    #[inline]
    pub fn repeated(&self, number: usize) -> Repeated<'a> {
        let slot = self.slots[number];
        Repeated {
            rest: self.bytes.get(slot as u32 as usize..).unwrap_or_default(),
            number: number as u32,
            left: (slot >> 32) as u32,
        }
    }
}

/// The contents of each occurrence of one field.
#[derive(Debug, Clone, Copy, Default)]
pub struct Repeated<'a> {
    rest: &'a [u8],
    number: u32,
    left: u32,
}

impl<'a> Iterator for Repeated<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.left = self.left.checked_sub(1)?;
        let mut fields = Fields(self.rest);
        loop {
            let field = fields.next()?;
            if field.number == u64::from(self.number) {
                self.rest = fields.0;
                return field.bytes;
            }
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left as usize, Some(self.left as usize))
    }
}

impl ExactSizeIterator for Repeated<'_> {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_that_is_written_afterwards_is_the_same_as_one_written_before() {
        for length in [0, 1, 127, 128, 16_383, 16_384, 1 << 21] {
            let contents = Vec::from_iter((0..length).map(|at| at as u8));
            let mut before = vec![9];
            put_varint(length, &mut before);
            before.extend(&contents);
            let mut afterwards = vec![9];
            put_with_length(&mut afterwards, |out| out.extend(&contents));
            assert!(afterwards == before, "{length}");
        }
    }
}
