//! What an error says about whether to try again, and about what may have been stored.

use std::error::Error as _;

use clickhouse::error::Error;
use freshet_runtime::ExportError;

/// A value could not be parsed or converted, or broke a constraint. These arise before a block is
/// written.
const DATA_CODES: &[u32] = &[
    6, 26, 27, 38, 41, 53, 69, 70, 72, 117, 131, 153, 321, 349, 376, 395, 407, 469, 675, 676, 691,
];
/// Credentials, and limits on the whole account.
const ACCESS_CODES: &[u32] = &[164, 192, 193, 194, 195, 516];
/// A table or column that is missing, forbidden, or takes no inserts.
const TABLE_CODES: &[u32] = &[8, 10, 15, 16, 44, 47, 48, 60, 81, 291, 497];
/// A statement or setting that the server does not take.
const SETUP_CODES: &[u32] = &[
    36, 42, 43, 46, 50, 56, 62, 80, 115, 139, 170, 336, 450, 452, 701,
];
/// A server's message can quote whole rows.
const MAX_MESSAGE_CHARS: usize = 600;
/// A shorter value, such as a setting's `1`, is also part of ordinary words and numbers.
const SHORTEST_SECRET: usize = 4;

/// A variant of [`ExportError`], before its text is known.
pub(crate) type Kind = fn(String) -> ExportError;

/// `error` from the server at `url`, without `secrets`.
pub(crate) fn classify(url: &str, error: &Error, secrets: &[String]) -> ExportError {
    let (kind, text): (Kind, String) = match error {
        Error::BadResponse(text) => (kind_of_answer(text), text.clone()),
        Error::Network(inner) => {
            let chain = std::iter::successors(error.source(), |&error| error.source());
            let text = chain
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(": ");
            let connecting = inner
                .downcast_ref()
                .is_some_and(hyper_util::client::legacy::Error::is_connect);
            match connecting {
                true if text.contains("invalid peer certificate") => (ExportError::Fatal, text),
                true => (ExportError::Unavailable, text),
                false => (ExportError::Unclear, text),
            }
        }
        Error::InvalidParams(_) => (ExportError::Fatal, error.to_string()),
        _ => (ExportError::Unclear, error.to_string()),
    };
    explain(kind, url, text, secrets)
}

pub(crate) fn explain(kind: Kind, url: &str, text: String, secrets: &[String]) -> ExportError {
    let text = without(secrets, text);
    let words: Vec<_> = text.split_whitespace().collect();
    let text: String = words.join(" ").chars().take(MAX_MESSAGE_CHARS).collect();
    kind(format!("ClickHouse at {url}: {text}"))
}

fn without(secrets: &[String], mut text: String) -> String {
    for secret in secrets
        .iter()
        .filter(|secret| secret.len() >= SHORTEST_SECRET)
    {
        text = text.replace(secret, "[REDACTED]");
    }
    text
}

pub(crate) fn kind_of_answer(text: &str) -> Kind {
    let code = text
        .split_once("Code: ")
        .and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    let Some(code) = code else {
        // A proxy, or the native port. The client gives the status only when the answer has no
        // body.
        let refusals = [
            "401 Unauthorized",
            "401 Authorization",
            "403 Forbidden",
            "404 Not Found",
            "is for clickhouse-client",
            "<?xml",
        ];
        return if refusals.iter().any(|words| text.contains(words)) {
            ExportError::Fatal
        } else {
            ExportError::Unclear
        };
    };
    let is_from_elsewhere =
        text.contains("while pushing to view") || text.contains("Received from ");
    if ACCESS_CODES.contains(&code) || SETUP_CODES.contains(&code) {
        if is_from_elsewhere {
            ExportError::Broken
        } else {
            ExportError::Fatal
        }
    } else if is_from_elsewhere {
        // The table itself, or another shard, may have taken rows before a view or this shard
        // failed.
        if TABLE_CODES.contains(&code) {
            ExportError::Broken
        } else {
            ExportError::Unclear
        }
    } else if TABLE_CODES.contains(&code) || code == 53 && text.contains("Cannot convert") {
        // With 53, the types in the insert are no longer the table's.
        ExportError::Table
    } else if DATA_CODES.contains(&code) || code == 252 && text.contains("Too many partitions") {
        ExportError::Records
    } else {
        ExportError::Unclear
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_errors_known_to_store_nothing_blame_the_data() {
        for (answer, kind) in [
            (
                "Code: 469. DB::Exception: Constraint `c` is violated at row 2",
                ExportError::Records as Kind,
            ),
            ("Code: 469", ExportError::Records),
            (
                "Code: 395. DB::Exception: no: while pushing to view default.v",
                ExportError::Unclear,
            ),
            (
                "Code: 53. DB::Exception: Cannot convert: String to UInt8",
                ExportError::Table,
            ),
            (
                "Code: 497. DB::Exception: u: Not enough privileges",
                ExportError::Table,
            ),
            (
                "Code: 60. DB::Exception: no table: while pushing to view default.v",
                ExportError::Broken,
            ),
            (
                "Code: 469. DB::Exception: Received from shard2:9000. Constraint `c` is violated",
                ExportError::Unclear,
            ),
            (
                "Code: 252. DB::Exception: Too many partitions for single INSERT block",
                ExportError::Records,
            ),
            (
                "Code: 516. DB::Exception: Authentication failed",
                ExportError::Fatal,
            ),
            (
                "Code: 252. DB::Exception: Too many parts",
                ExportError::Unclear,
            ),
            (
                "Code: 242. DB::Exception: Table is in readonly mode",
                ExportError::Unclear,
            ),
            ("502 Bad Gateway", ExportError::Unclear),
            (
                "Port 9000 is for clickhouse-client program",
                ExportError::Fatal,
            ),
        ] {
            assert_eq!(
                kind_of_answer(answer)(String::new()),
                kind(String::new()),
                "{answer}"
            );
        }
    }
}
