//! What a server's answer means, whichever protocol carried it.

use std::time::Duration;

use freshet_net::SendError;
use freshet_runtime::ExportError;

use crate::wire::{ExportResponse, PartialSuccess};

pub(super) const MAX_ANSWER_BYTES: usize = 4 << 20;

#[derive(Debug, PartialEq)]
pub(super) struct Answer {
    pub verdict: Verdict,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    /// All was taken, but for this many records.
    Taken {
        refused: usize,
    },
    /// The records are at fault.
    Invalid,
    TooLarge,
    /// Nothing was stored, and a later try may do better.
    Busy(Option<Duration>),
    /// It may have been stored, and a later try may do better.
    Unclear(Option<Duration>),
    /// Nothing was stored, and a person must put something right.
    Denied,
    /// It may have been stored, and the specification allows no retry.
    Broken,
}

impl Verdict {
    pub fn because(self, text: impl Into<String>) -> Answer {
        Answer {
            verdict: self,
            text: text.into(),
        }
    }

    /// For any verdict but [`Self::Taken`].
    pub fn error(self, cause: String) -> ExportError {
        match self {
            Self::Invalid => ExportError::Records(cause),
            Self::TooLarge => ExportError::TooLarge(cause),
            Self::Busy(None) => ExportError::Unavailable(cause),
            Self::Unclear(None) => ExportError::Unclear(cause),
            Self::Busy(Some(wait)) => ExportError::Throttled {
                cause,
                wait,
                is_unclear: false,
            },
            Self::Unclear(Some(wait)) => ExportError::Throttled {
                cause,
                wait,
                is_unclear: true,
            },
            Self::Denied => ExportError::Fatal(cause),
            Self::Broken | Self::Taken { .. } => ExportError::Broken(cause),
        }
    }
}

impl From<SendError> for Answer {
    fn from(error: SendError) -> Self {
        let is_unsent = matches!(error, SendError::Unsent(_));
        if is_unsent {
            Verdict::Busy(None)
        } else {
            Verdict::Unclear(None)
        }
        .because(error.to_string())
    }
}

impl From<ExportResponse> for Answer {
    fn from(reply: ExportResponse) -> Self {
        let PartialSuccess {
            rejected,
            error_message,
        } = reply.partial_success.unwrap_or_default();
        Verdict::Taken {
            refused: rejected.try_into().unwrap_or(0),
        }
        .because(error_message)
    }
}
