//! Files that a database's client reads on first use. Running short of file descriptors passes, so
//! it is an outage.

use std::fs::File;

use freshet_runtime::ExportError;
use jiff::tz::TimeZone;

/// `ENFILE` and `EMFILE`, which have these numbers on every Unix.
const SHORTAGE_CODES: [i32; 2] = [23, 24];

/// Whether `error` says that the process or the machine has no file descriptor to spare.
pub fn is_descriptor_shortage(error: &std::io::Error) -> bool {
    error
        .raw_os_error()
        .is_some_and(|code| SHORTAGE_CODES.contains(&code))
}

/// The error for a client that could not be made, as when its certificates cannot be read.
pub fn client_error(why: impl Into<String>) -> ExportError {
    let why = why.into();
    let is_shortage = SHORTAGE_CODES
        .iter()
        .any(|code| why.ends_with(&format!("(os error {code})")));
    if is_shortage {
        ExportError::Unavailable(why)
    } else {
        ExportError::Fatal(why)
    }
}

/// The zone that a server names, or `None` if this machine's zone database has no such zone.
pub fn zone_named(name: &str) -> Result<Option<TimeZone>, ExportError> {
    if let Ok(zone) = TimeZone::get(name) {
        return Ok(Some(zone));
    }
    // The library does not tell a zone that is unknown from one whose file it could not open.
    match File::open("/dev/null") {
        Err(error) if is_descriptor_shortage(&error) => Err(ExportError::Unavailable(format!(
            "cannot read the time zone {name}: {error}"
        ))),
        spare => {
            drop(spare);
            Ok(TimeZone::get(name).ok())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shortage_of_descriptors_is_worth_another_try() {
        let refusal = |code| {
            client_error(format!(
                "tls.ca_file: {}",
                std::io::Error::from_raw_os_error(code)
            ))
        };
        assert!(matches!(refusal(24), ExportError::Unavailable(_)));
        assert!(matches!(refusal(2), ExportError::Fatal(_)));
    }
}
