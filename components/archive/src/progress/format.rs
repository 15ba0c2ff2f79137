//! The stored form of a replay's progress, as protobuf values under keys that begin with the
//! replay's scope.
//!
//! | Key after the scope | Value |
//! |---|---|
//! | `j` | [`JobRecord`] |
//! | `u`, unit id | [`UnitRecord`], while the unit is pending |
//! | `f`, folder hash, unit id | [`FinishedRecord`]: what that unit held of that folder's objects |
//! | `c`, signal number, unit id | [`CreditRecord`], for a finished unit whose records were compared |
//! | `p`, signal number | the token of the processors that the signal's units have passed |
//! | `h`, signal number | nothing; it is there while stateful processors have held back all of the signal |
//! | `s`, name | a processor's snapshot |
//!
//! Users' checkpoints are in this form: tags and meanings never change, and a new meaning needs a
//! new version. Version 2 added the `c`, `p` and `h` keys, the job's seconds, units' versions and
//! `is_unsent`, members' stamps, skews and reasons to keep, and totals that are not known yet. Their
//! absence means what version 1 did, so that is read as it is.

use freshet_model::{Signal, Token};
use prost::Message;

use crate::layout::split_key;
use crate::store::Object;

pub(super) const VERSION: u32 = 2;
pub(super) const OLDEST_VERSION: u32 = 1;

/// The signals, in the order of their stored numbers.
pub(crate) const SIGNALS: [Signal; 3] = [Signal::Logs, Signal::Metrics, Signal::Traces];

pub(crate) fn signal_number(signal: Signal) -> usize {
    SIGNALS
        .iter()
        .position(|known| *known == signal)
        .unwrap_or_default()
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct JobRecord {
    #[prost(uint32, tag = 1)]
    pub version: u32,
    #[prost(bytes, tag = 2)]
    pub id: Vec<u8>,
    #[prost(uint64, tag = 3)]
    pub next_unit: u64,
    /// Into how many shards the replay is divided. 0 means 1.
    #[prost(uint32, tag = 4)]
    pub shards: u32,
    /// The seconds that its runs' ranges lie in, with the next. Both are 0 if that is not known.
    #[prost(int64, tag = 5)]
    pub first_second: i64,
    #[prost(int64, tag = 6)]
    pub end_second: i64,
}

/// The fields are those of [`super::Credited`] and [`super::UnitCredit`].
#[derive(Clone, PartialEq, Message)]
pub(super) struct CreditRecord {
    #[prost(bytes, tag = 1)]
    pub setup: Vec<u8>,
    #[prost(message, repeated, tag = 2)]
    pub minutes: Vec<MinuteRecord>,
    #[prost(int64, tag = 3)]
    pub first_second: i64,
    #[prost(int64, tag = 4)]
    pub end_second: i64,
    #[prost(bool, tag = 5)]
    pub was_deleting: bool,
    #[prost(bool, tag = 6)]
    pub is_in_doubt: bool,
    #[prost(message, repeated, tag = 7)]
    pub members: Vec<CreditedMember>,
    #[prost(bool, tag = 8)]
    pub is_forgotten: bool,
    /// The start of the key of each of its [`FinishedRecord`]s.
    #[prost(bytes, repeated, tag = 9)]
    pub folders: Vec<Vec<u8>>,
    #[prost(bool, tag = 10)]
    pub is_ambiguous: bool,
    #[prost(bool, tag = 11)]
    pub has_partial_rows: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct MinuteRecord {
    #[prost(string, tag = 1)]
    pub exporter: String,
    #[prost(string, tag = 2)]
    pub table: String,
    #[prost(int64, tag = 3)]
    pub minute: i64,
    #[prost(uint64, tag = 4)]
    pub rows: u64,
    /// See [`freshet_model::RowCount`].
    #[prost(uint64, tag = 5)]
    pub checksum: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct CreditedMember {
    /// See [`object_id`].
    #[prost(bytes, tag = 1)]
    pub object: Vec<u8>,
    /// See [`super::long_key_hash`].
    #[prost(fixed64, tag = 2)]
    pub key_hash: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct UnitRecord {
    #[prost(uint32, tag = 1)]
    pub signal: u32,
    /// Of the paths through the graph when the unit was sealed.
    #[prost(bytes, tag = 2)]
    pub fingerprint: Vec<u8>,
    #[prost(message, repeated, tag = 3)]
    pub members: Vec<MemberRecord>,
    /// Of the first member, and inside the range that was being replayed.
    #[prost(int64, tag = 4)]
    pub partition_second: i64,
    /// The format in which it was sealed. Format 1 left it at 0.
    #[prost(uint32, tag = 5)]
    pub version: u32,
    /// It has failed before any of it could be stored.
    #[prost(bool, tag = 6)]
    pub is_unsent: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct MemberRecord {
    #[prost(string, tag = 1)]
    pub key: String,
    #[prost(string, tag = 2)]
    pub version: String,
    #[prost(uint64, tag = 3)]
    pub size: u64,
    #[prost(uint64, tag = 4)]
    pub start: u64,
    #[prost(uint64, tag = 5)]
    pub end: u64,
    /// The object's records of each signal, or all `u64::MAX` if it had not been read to its end.
    #[prost(uint64, repeated, tag = 6)]
    pub totals: Vec<u64>,
    /// It stands only for the records from `start` to `end` that have these [`super::Times`].
    #[prost(uint64, repeated, tag = 7)]
    pub times: Vec<u64>,
    /// How many of the records from `start` to `end` are not sent.
    #[prost(uint64, tag = 8)]
    pub left_out: u64,
    /// The observed time that log records without any time were given. With 0 they were sent as
    /// they are.
    #[prost(uint64, tag = 9)]
    pub stamp: u64,
    /// The object's [`crate::allowance::Skew`] in the unit's signal, with the next.
    #[prost(uint32, tag = 10)]
    pub seconds_early: u32,
    #[prost(uint32, tag = 11)]
    pub seconds_late: u32,
    /// The reasons to keep the object that its malformed fields give.
    #[prost(uint32, tag = 12)]
    pub keep_reasons: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct FinishedRecord {
    #[prost(uint32, tag = 1)]
    pub signal: u32,
    #[prost(message, repeated, tag = 2)]
    pub entries: Vec<EntryRecord>,
    /// Stands for where the records are stored. Empty if nowhere, and [`EMPTIED`] if they have
    /// been removed from there.
    #[prost(bytes, tag = 3)]
    pub destination: Vec<u8>,
}

/// It is shorter than a token, and so equals no real destination.
pub(super) const EMPTIED: &[u8] = b"emptied";

impl FinishedRecord {
    pub fn holds_records(&self) -> bool {
        self.entries
            .iter()
            .any(|entry| entry.end.saturating_sub(entry.start) > entry.left_out)
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct EntryRecord {
    /// See [`object_id`].
    #[prost(bytes, tag = 1)]
    pub object: Vec<u8>,
    #[prost(uint64, tag = 2)]
    pub start: u64,
    #[prost(uint64, tag = 3)]
    pub end: u64,
    #[prost(uint64, repeated, tag = 4)]
    pub totals: Vec<u64>,
    /// The bits of [`super::KeepReasons`].
    #[prost(uint32, tag = 5)]
    pub keep_reasons: u32,
    /// As in [`MemberRecord`], and so is the next.
    #[prost(uint64, repeated, tag = 6)]
    pub times: Vec<u64>,
    #[prost(uint64, tag = 7)]
    pub left_out: u64,
    /// See [`key_hash`].
    #[prost(fixed32, tag = 8)]
    pub key_hash: u32,
    /// As in [`MemberRecord`], and so is the next.
    #[prost(uint32, tag = 9)]
    pub seconds_early: u32,
    #[prost(uint32, tag = 10)]
    pub seconds_late: u32,
}

/// Stands for every version of a key. It only words a warning, so it can be short.
pub(super) fn key_hash(key: &str) -> u32 {
    u128::from_le_bytes(*Token::default().child(key).as_bytes()) as u32
}

pub(crate) type ObjectId = [u8; 16];

/// Stands for one version of one key.
pub(crate) fn object_id(object: &Object) -> ObjectId {
    *Token::default()
        .child(format!(
            "{}:{}{}",
            object.key.len(),
            object.key,
            object.version
        ))
        .as_bytes()
}

pub(super) struct Keys(Vec<u8>);

impl Keys {
    pub fn new(receiver: &str, source: &str) -> Self {
        Self(
            [
                b"archive/",
                Token::default()
                    .child(receiver)
                    .child(source)
                    .as_bytes()
                    .as_slice(),
            ]
            .concat(),
        )
    }

    pub fn all(&self) -> Vec<u8> {
        self.0.clone()
    }

    fn under(&self, kind: u8, rest: &[u8]) -> Vec<u8> {
        [&self.0, [kind].as_slice(), rest].concat()
    }

    pub fn job(&self) -> Vec<u8> {
        self.under(b'j', &[])
    }

    pub fn units(&self) -> Vec<u8> {
        self.under(b'u', &[])
    }

    pub fn folders(&self) -> Vec<u8> {
        self.under(b'f', &[])
    }

    /// The start of every key about the folder that `key` is in.
    pub fn folder(&self, key: &str) -> Vec<u8> {
        self.under(
            b'f',
            &Token::default().child(split_key(key).0).as_bytes()[..8],
        )
    }

    pub fn credits(&self, signal_number: usize) -> Vec<u8> {
        self.under(b'c', &[signal_number as u8])
    }

    pub fn processors(&self, signal: Signal) -> Vec<u8> {
        self.under(b'p', &[signal_number(signal) as u8])
    }

    pub fn held_back(&self, signal: Signal) -> Vec<u8> {
        self.under(b'h', &[signal_number(signal) as u8])
    }

    pub fn snapshot(&self, name: &str) -> Vec<u8> {
        self.under(b's', name.as_bytes())
    }
}

pub(super) fn with_unit(mut key: Vec<u8>, unit: u64) -> Vec<u8> {
    key.extend(unit.to_be_bytes());
    key
}

pub(super) fn unit_of(key: &[u8]) -> Option<u64> {
    key.last_chunk().copied().map(u64::from_be_bytes)
}
