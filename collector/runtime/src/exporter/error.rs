//! Why a destination said no, and so what the runtime does next.

use std::time::Duration;

/// Why a piece was not stored. The text names the cause, and holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    /// Some record is at fault, and none was stored. The piece is sent again in halves, until the
    /// bad records stand alone and are rejected.
    #[error("{0}")]
    Records(String),
    /// The piece is too large, and nothing was stored. It is sent again in halves.
    #[error("{0}")]
    TooLarge(String),
    /// The body is out of date, and nothing was stored. It is [refreshed](crate::Sink::refresh),
    /// [recoded](crate::Sink::recode) and sent again.
    #[error("the destination keeps changing")]
    Stale,
    /// An earlier attempt may have stored the piece, and the destination would not notice a repeat.
    /// Nothing was sent. Only for a piece that [was compared](freshet_model::Origin::is_compared):
    /// its replay compares it again.
    #[error("an insert got no clear answer, so its rows must be looked for")]
    NeedsComparing,
    /// This table, topic or bucket is missing or forbidden, and nothing was stored. The pieces for
    /// others go first.
    #[error("{0}")]
    Table(String),
    /// An outage, and nothing was stored. The piece is tried again.
    #[error("{0}")]
    Unavailable(String),
    /// An outage, and the piece may have been stored. It is tried again.
    #[error("{0}")]
    Unclear(String),
    /// An outage, for which the destination has said how long to wait.
    #[error("{cause}")]
    Throttled {
        /// What it said.
        cause: String,
        /// The least time until the next try.
        wait: Duration,
        /// The piece may have been stored.
        is_unclear: bool,
    },
    /// A person must put something right, such as credentials. Nothing was stored.
    #[error("{0}")]
    Fatal(String),
    /// A person must put something right, and the piece may have been stored.
    #[error("{0}")]
    Broken(String),
}

impl ExportError {
    /// Whether it is an outage, which needs nobody's help.
    pub fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::Unavailable(_) | Self::Unclear(_) | Self::Throttled { .. }
        )
    }

    /// Whether the piece may have been stored all the same.
    pub fn leaves_doubt(&self) -> bool {
        matches!(
            self,
            Self::Unclear(_)
                | Self::Broken(_)
                | Self::Throttled {
                    is_unclear: true,
                    ..
                }
        )
    }

    /// The same error, saying what was being done: `cannot ACTION: CAUSE`.
    #[must_use]
    pub fn during(mut self, action: &str) -> Self {
        match &mut self {
            Self::Stale | Self::NeedsComparing => {}
            Self::Records(cause)
            | Self::TooLarge(cause)
            | Self::Table(cause)
            | Self::Unavailable(cause)
            | Self::Unclear(cause)
            | Self::Throttled { cause, .. }
            | Self::Fatal(cause)
            | Self::Broken(cause) => *cause = format!("cannot {action}: {cause}"),
        }
        self
    }

    /// An error that cannot pass by itself, whatever kind it was.
    pub fn fatal(cause: impl std::fmt::Display) -> Self {
        Self::Fatal(cause.to_string())
    }
}
