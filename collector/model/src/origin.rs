//! Where replayed data came from, and the tokens that let a database recognise it.
//!
//! Tokens are compared with ones stored by earlier releases, so what goes into them must never
//! change.

use std::fmt;
use std::ops::Range;

use sha2::{Digest, Sha256};
use uuid::Uuid;

/// Identifies a replay. It is made with the replay's checkpoint, so a replay on purpose gets a new
/// one.
pub type JobId = Uuid;

/// A name for one insert. Different rows never share a token; the same rows sent again get the same
/// one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Token([u8; 16]);

impl Token {
    /// A token that was never used, for data that cannot be replayed.
    pub fn fresh() -> Self {
        Self(Uuid::new_v4().into_bytes())
    }

    /// The token of the part of this token's rows that `label` names.
    #[must_use]
    pub fn child(&self, label: impl AsRef<[u8]>) -> Self {
        let digest = Sha256::new()
            .chain_update(self.0)
            .chain_update(label)
            .finalize();
        Self(std::array::from_fn(|index| digest[index]))
    }

    /// The token that [`Self::as_bytes`] gave.
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    /// The token as bytes.
    pub fn as_bytes(&self) -> &[u8; 16] {
        &self.0
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// The identity of a unit of replayed data, or of a piece of one, at some point in the graph.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The replay.
    pub job: JobId,
    /// The unit, whose id the job never reuses.
    pub unit: u64,
    /// The job's lowest unfinished unit, as last synced. No unit below it will be sent again.
    pub lowest_unfinished: u64,
    /// An earlier run may already have sent this unit.
    pub resent: bool,
    /// Some of its objects were stored before, so a row that has expired since is no fault.
    pub is_reread: bool,
    /// Its records have just been looked for in their tables, and are missing there.
    pub is_compared: bool,
    /// Its checkpoint stored it in format 1. To be recognised, it must become what the defaults
    /// then made of it.
    pub sealed_in_format_1: bool,
    /// When its first object was archived, in seconds since 1970.
    pub partition_second: i64,
    /// Its records no longer have the numbers that they had in the unit.
    pub(crate) renumbered: bool,
    token: Token,
    members: Token,
}

impl Origin {
    /// The origin of a whole unit. `members` is a digest of the objects that are still in it.
    pub fn new(job: JobId, unit: u64, members: Token) -> Self {
        let token = Token(job.into_bytes()).child(unit.to_be_bytes());
        Self {
            job,
            unit,
            lowest_unfinished: 0,
            resent: false,
            is_reread: false,
            is_compared: false,
            sealed_in_format_1: false,
            renumbered: false,
            partition_second: 0,
            token,
            members,
        }
    }

    /// An origin for data that is not replayed. Its job is nil, and its token was never used
    /// before.
    pub fn live() -> Self {
        Self::new(JobId::nil(), 0, Token::default()).through(Token::fresh().as_bytes())
    }

    /// This origin after one more step: a pipeline, a processor's settings, an exporter, a table or
    /// a partition.
    ///
    /// `label` must select records by what they are, never by their position: use [`Self::slice`]
    /// for that.
    #[must_use]
    pub fn through(&self, label: impl AsRef<[u8]>) -> Self {
        Self {
            token: self.token.child(label),
            ..self.clone()
        }
    }

    /// The origin of the records numbered `range`.
    ///
    /// When an object leaves a unit the remaining records are a subset of those sent before, so the
    /// whole may keep its token. Their numbers shift, though, so a slice's token also depends on
    /// who the members are.
    #[must_use]
    pub fn slice(&self, range: Range<usize>) -> Self {
        self.through(format!(
            "records {}..{} of {}",
            range.start, range.end, self.members
        ))
    }

    /// The token for inserting exactly this data.
    pub fn token(&self) -> Token {
        self.token
    }
}
