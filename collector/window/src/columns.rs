//! The names of a record batch's columns. A row is a point, and one batch may hold rows of many
//! groups.
//!
//! Tags and fields have prefixes, so that they cannot clash with each other or with the fixed
//! columns. A null is a tag or field that the point lacks.

/// `Timestamp(Nanosecond)`, never null.
pub const TIME: &str = "time";
/// `Dictionary(UInt32, Binary)`, never null. Rows with equal bytes are one group, in any batch.
pub const GROUP: &str = "group";
/// `Utf8`: the measurement. May be absent, as may the next two.
pub const NAME: &str = "name";
/// `Utf8`.
pub const DATABASE: &str = "database";
/// `Utf8`.
pub const RETENTION_POLICY: &str = "retention_policy";

pub(crate) const TAG_PREFIX: &str = "tag:";
pub(crate) const FIELD_PREFIX: &str = "field:";

/// The column of a tag, which is `Utf8`.
pub fn tag(key: &str) -> String {
    [TAG_PREFIX, key].concat()
}

/// The column of a field, which is `Int64`, `Float64`, `Utf8` or `Boolean`.
pub fn field(key: &str) -> String {
    [FIELD_PREFIX, key].concat()
}

/// `Binary`: tags and fields for which a batch that must stay whole had no column.
/// [`crate::points::Rows`] reads them.
pub(crate) const OVERFLOW: &str = "overflow";
