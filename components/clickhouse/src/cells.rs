//! Where encoded values go.
//!
//! A single value has the same bytes in Native, in which rows are sent, and in RowBinary, in which
//! the server hashes them. The two differ only in where lengths and nulls stand.

use freshet_model::wire::put_varint;

pub(crate) trait Cells {
    /// A mark to [go back](Self::truncate) to, after a value that did not fit.
    fn mark(&self) -> usize;
    fn truncate(&mut self, mark: usize);

    /// Adds the single value that `write` appends.
    fn single<E>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E>;
    fn string(&mut self, text: &[u8]);
    fn null(&mut self);
    /// Where the value of a `Nullable` goes that is not null.
    fn not_null(&mut self) -> &mut Self;
    /// Where the `count` elements of an array go, or the entries of a map.
    fn items(&mut self, count: usize) -> &mut Self;
    /// Where the key of an entry goes, and then its value.
    fn key(&mut self) -> &mut Self;
    fn value(&mut self) -> &mut Self;
}

/// RowBinary.
impl Cells for Vec<u8> {
    fn mark(&self) -> usize {
        self.len()
    }

    fn truncate(&mut self, mark: usize) {
        Vec::truncate(self, mark);
    }

    #[inline]
    fn single<E>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
        write(self)
    }

    #[inline]
    fn string(&mut self, text: &[u8]) {
        put_varint(text.len() as u64, self);
        self.extend_from_slice(text);
    }

    fn null(&mut self) {
        self.push(1);
    }

    fn not_null(&mut self) -> &mut Self {
        self.push(0);
        self
    }

    fn items(&mut self, count: usize) -> &mut Self {
        put_varint(count as u64, self);
        self
    }

    fn key(&mut self) -> &mut Self {
        self
    }

    fn value(&mut self) -> &mut Self {
        self
    }
}
