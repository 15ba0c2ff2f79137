//! What an error means for the rows that met it.

use freshet_runtime::ExportError;
use mysql_async::{DriverError, Error, IoError, ServerError};

/// A unique key is taken, without and with the key's name.
pub(crate) const DUPLICATE_KEY: [u16; 3] = [1022, 1062, 1586];
/// Warnings that a value was changed to fit: out of range, truncated, a wrong time or number, a
/// wrong string.
pub(crate) const VALUE_CHANGED: [u16; 4] = [1264, 1265, 1292, 1366];
/// The user lacks a privilege on a database, a table or a column.
pub(crate) const DENIED: [u16; 3] = [1044, 1142, 1143];

/// Errors about a value that have no SQLSTATE of that class: a row too large, truncation, a wrong
/// string, a view's check, no partition, a trigger's signal, JSON too deep, a check constraint, a
/// functional index.
const OF_A_ROW: [u16; 13] = [
    1118, 1265, 1366, 1369, 1526, 1643, 1644, 1748, 3157, 3751, 3752, 3819, 3907,
];
/// Likewise about a table: names that no table can have, a column left without a value, a view or a
/// generated column that takes no insert, a broken view or trigger.
const OF_A_TABLE: [u16; 14] = [
    1036, 1267, 1288, 1300, 1356, 1364, 1423, 1442, 1449, 1471, 1906, 3105, 3854, 3988,
];
/// A host that is not allowed, an unsupported login, an unknown zone, an expired password, a locked
/// account, TLS required.
const OF_THE_SETTINGS: [u16; 8] = [1130, 1251, 1298, 1820, 1862, 3118, 3159, 4151];
/// Limits on a user's connections and queries. They pass, though their SQLSTATE is that of a wrong
/// statement.
const OVER_QUOTA: [u16; 2] = [1203, 1226];

pub(crate) fn has_code(error: &Error, codes: &[u16]) -> bool {
    matches!(error, Error::Server(error) if codes.contains(&error.code))
}

/// For an error before the commit. One that is not known is taken for an outage, which gives up
/// nothing.
pub(crate) fn refusal(error: Error) -> ExportError {
    match error {
        Error::Server(ServerError {
            code,
            message,
            state,
        }) => {
            let text = format!("{message} (MySQL error {code})");
            match state.get(..2).unwrap_or_default() {
                _ if OVER_QUOTA.contains(&code) => ExportError::Unavailable(text),
                class if class == "28" || OF_THE_SETTINGS.contains(&code) => {
                    ExportError::Fatal(text)
                }
                _ if OF_A_TABLE.contains(&code) => ExportError::Table(text),
                class if matches!(class, "22" | "23") || OF_A_ROW.contains(&code) => {
                    ExportError::Records(text)
                }
                "21" | "42" => ExportError::Table(text),
                _ => ExportError::Unavailable(text),
            }
        }
        Error::Io(IoError::Io(error)) => {
            match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(_)) => {
                    ExportError::Fatal(format!("TLS: {error}"))
                }
                _ => ExportError::Unavailable(error.to_string()),
            }
        }
        Error::Io(IoError::Tls(error)) => ExportError::Fatal(format!("TLS: {error}")),
        Error::Driver(DriverError::NoClientSslFlagFromServer) => {
            ExportError::Fatal("it does not offer TLS".to_owned())
        }
        Error::Driver(
            error @ (DriverError::UnknownAuthPlugin { .. }
            | DriverError::CleartextPluginDisabled
            | DriverError::MysqlOldPasswordDisabled),
        ) => ExportError::Fatal(error.to_string()),
        other => ExportError::Unavailable(other.to_string()),
    }
}

/// The same refusal after rows may have been stored, when it would be wrong to say that none was.
pub(crate) fn unclear(refusal: ExportError) -> ExportError {
    match refusal {
        ExportError::Unavailable(text) | ExportError::Records(text) | ExportError::Table(text) => {
            ExportError::Unclear(text)
        }
        other => other,
    }
}

/// Names the server in refusals that are about it.
pub(crate) fn placed(refusal: ExportError, address: impl std::fmt::Display) -> ExportError {
    let placed = |text| format!("MySQL at {address}: {text}");
    match refusal {
        ExportError::Unavailable(text) => ExportError::Unavailable(placed(text)),
        ExportError::Unclear(text) => ExportError::Unclear(placed(text)),
        ExportError::Fatal(text) => ExportError::Fatal(placed(text)),
        other => other,
    }
}
