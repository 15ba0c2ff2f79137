//! Length-prefixed parts, of which group keys and packed points are made.

pub(crate) fn put(out: &mut Vec<u8>, part: impl AsRef<[u8]>) {
    let part = part.as_ref();
    prost::encoding::encode_varint(part.len() as u64, out);
    out.extend_from_slice(part);
}

/// What is still to be read. Each method returns `None` if the bytes are damaged.
#[derive(Clone)]
pub(crate) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn part(&mut self) -> Option<&'a [u8]> {
        let length = prost::encoding::decode_varint(&mut self.0).ok()?;
        self.0.split_off(..usize::try_from(length).ok()?)
    }

    pub fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.part()?).ok()
    }
}
