//! Rows reduced to hashes, in one way for those in a table and those that are bound for it.

use std::collections::BTreeSet;

use twox_hash::XxHash64;

use super::json;

/// How much of a value is shown to people.
pub const MOST_SHOWN_CHARS: usize = 300;

/// A row's time, and the hash of the columns that are compared.
#[derive(Debug, Clone, Copy)]
pub(super) struct Image {
    pub time: i128,
    pub hash: u64,
}

/// One column of one row.
#[derive(Debug, Clone)]
pub(super) struct Detail {
    pub hash: u64,
    pub shown: String,
    /// If it is shown as a JSON object, the hash of each leaf.
    pub entries: BTreeSet<u64>,
}

/// Gathers rows.
///
/// A row's hash is the XXH64 of its plain columns' bytes. The hash of each JSON column is then
/// folded in, since a server can work out only the first part.
pub struct Images {
    columns: Vec<usize>,
    is_json: Vec<bool>,
    /// Set if each column is kept too, for at most so many rows.
    detail_limit: Option<usize>,
    pub(super) rows: Vec<Image>,
    /// For each row, one for each column.
    pub(super) details: Vec<Detail>,
    plain: Vec<u8>,
    documents: Vec<u64>,
}

impl Images {
    pub(super) fn new(columns: Vec<usize>, is_json: Vec<bool>) -> Self {
        Self {
            columns,
            is_json,
            detail_limit: None,
            rows: Vec::new(),
            details: Vec::new(),
            plain: Vec::new(),
            documents: Vec::new(),
        }
    }

    pub(super) fn with_details(self, limit: usize) -> Self {
        Self {
            detail_limit: Some(limit),
            ..self
        }
    }

    /// The numbers of the columns to read, in order.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// If this is set, rows must be given field by field, and no more than so many are needed.
    pub fn detail_limit(&self) -> Option<usize> {
        self.detail_limit
    }

    /// Adds the next field of a row. `position` is its place in [`Self::columns`], and `bytes` are
    /// as [`Reader::spell`](super::Reader::spell) gives them.
    pub fn add_field(&mut self, position: usize, bytes: &[u8], shown: impl FnOnce() -> String) {
        if self.is_json[position] {
            return self.add_document(json::hash(bytes), shown);
        }
        self.plain.extend_from_slice(bytes);
        self.add_detail(|| XxHash64::oneshot(0, bytes), shown);
    }

    /// Adds the next field, which is JSON of this hash.
    pub(super) fn add_document(&mut self, hash: u64, shown: impl FnOnce() -> String) {
        self.documents.push(hash);
        self.add_detail(|| hash, shown);
    }

    fn add_detail(&mut self, hash: impl FnOnce() -> u64, shown: impl FnOnce() -> String) {
        if self.detail_limit.is_some() {
            let shown = shown();
            let mut entries = BTreeSet::new();
            json::for_each_leaf(shown.as_bytes(), &mut |leaf| _ = entries.insert(leaf));
            self.details.push(Detail {
                hash: hash(),
                entries,
                shown: shown.chars().take(MOST_SHOWN_CHARS).collect(),
            });
        }
    }

    /// Ends the row whose fields were added.
    pub fn end_row(&mut self, time: i128) {
        let hash = XxHash64::oneshot(0, &self.plain);
        self.plain.clear();
        self.push(time, hash);
    }

    /// Adds a row whose plain columns the server has hashed, with the text of its JSON columns.
    pub fn add_hashed_row(&mut self, time: i128, hash: u64, documents: &[String]) {
        let hashes = documents.iter().map(|text| json::hash(text.as_bytes()));
        self.documents.extend(hashes);
        self.push(time, hash);
    }

    /// Forgets the fields that were added since the last row.
    pub(super) fn abandon_row(&mut self) {
        self.plain.clear();
        self.documents.clear();
        self.details.truncate(self.rows.len() * self.columns.len());
    }

    pub(super) fn details_of(&self, row: usize) -> &[Detail] {
        &self.details[row * self.columns.len()..][..self.columns.len()]
    }

    fn push(&mut self, time: i128, plain: u64) {
        let fold = |hash, document: u64| XxHash64::oneshot(hash, &document.to_le_bytes());
        // The lowest bit is left free for the use of those who keep hashes.
        let hash = self.documents.drain(..).fold(plain, fold) & !1;
        self.rows.push(Image { time, hash });
    }
}
