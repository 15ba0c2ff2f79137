//! Finding and hiding the secrets in one value, as it was written.
//!
//! No URL parser is used, because a password that makes the URL invalid must be hidden too.

use std::ops::Range;

use crate::expand::is_name;
use crate::secret::REDACTED;

/// Parts of a key's name, once lowercased and stripped of punctuation.
const SECRET_WORDS: [&str; 15] = [
    "connectionstring",
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "secret",
    "token",
    "credential",
    "authorization",
    "signature",
    "apikey",
    "accesskey",
    "privatekey",
    "keypem",
    "sharedkey",
];
/// What stands before the secret in an `Authorization` header.
const AUTH_SCHEMES: [&str; 2] = ["Bearer ", "Basic "];
/// Stands for each byte of a reference, so that its punctuation is not taken for an address's.
const BLANK: &str = "\0";

/// What a value's key says of it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sensitivity {
    Plain,
    Address,
    Secret,
}

pub(crate) fn names_secret(key: &str) -> bool {
    let key = key.to_lowercase().replace(['_', '-', '.'], "");
    SECRET_WORDS.iter().any(|word| key.contains(word))
}

/// Whether `text` starts as a URL does.
pub(crate) fn is_address(text: &str) -> bool {
    let is_scheme = |word: &str| {
        word.chars()
            .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    text.trim_start()
        .split_once("://")
        .is_some_and(|(scheme, _)| is_scheme(scheme))
}

/// `written` with [`REDACTED`] for each part that may be a secret, unless that part is only a
/// reference.
pub(crate) fn hide(written: &str, sensitivity: Sensitivity) -> String {
    if let Some((name, fallback)) = reference_with_fallback(written) {
        return format!("${{env:{name}:-{}}}", hide(fallback, sensitivity));
    }
    let text = without_references(written);
    let mut parts = Vec::new();
    if sensitivity == Sensitivity::Secret {
        let scheme = AUTH_SCHEMES
            .into_iter()
            .find(|scheme| text.starts_with(scheme));
        parts.push(scheme.map_or(0, str::len)..text.len());
    } else {
        parts.extend(userinfo(&text));
        parts.extend(secret_parameters(&text));
        if sensitivity == Sensitivity::Address || is_address(&text) {
            parts.extend(query_values(&text));
        }
    }
    parts.retain(|part| !is_blank(&text[part.clone()]));
    parts.sort_by_key(|part| part.start);

    let mut shown = String::new();
    let mut copied = 0;
    for part in parts {
        // Parts overlap where the text can be read in two ways.
        if part.start >= copied {
            shown.push_str(&written[copied..part.start]);
            shown.push_str(REDACTED);
        }
        copied = copied.max(part.end);
    }
    shown + &written[copied..]
}

/// The two parts of `${env:NAME:-fallback}`.
fn reference_with_fallback(written: &str) -> Option<(&str, &str)> {
    let body = written.strip_prefix("${env:")?.strip_suffix('}')?;
    body.split_once(":-")
        .filter(|(name, fallback)| is_name(name) && !fallback.contains('}'))
}

/// Text of the same length, in which each reference that holds no value of its own is blanked out.
fn without_references(written: &str) -> String {
    let mut text = String::with_capacity(written.len());
    let mut rest = written;
    while let Some(at) = rest.find('$') {
        text.push_str(&rest[..at]);
        rest = &rest[at..];
        let piece = match reference_length(rest) {
            Some(length) => BLANK.repeat(length),
            None if rest.starts_with("$$") => "$$".to_owned(),
            None => "$".to_owned(),
        };
        text.push_str(&piece);
        rest = &rest[piece.len()..];
    }
    text + rest
}

fn reference_length(text: &str) -> Option<usize> {
    let inside = text.strip_prefix("${")?;
    let body = &inside[..inside.find('}')?];
    let is_file = body.starts_with("file:") && !body.contains('$');
    let is_variable = is_name(body.strip_prefix("env:").unwrap_or(body));
    (is_file || is_variable).then_some(body.len() + "${}".len())
}

fn is_blank(text: &str) -> bool {
    text.trim_start_matches(BLANK).is_empty()
}

/// What comes before the host in `scheme://user:password@host` or `user:password@host`.
fn userinfo(text: &str) -> Option<Range<usize>> {
    let end = text.rfind('@')?;
    let start = match text[..end].split_once("://") {
        Some((scheme, _)) if !scheme.contains(':') => scheme.len() + "://".len(),
        _ if text[..end].contains(':') => 0,
        _ => return None,
    };
    // A user's name is no secret when the password is known to be elsewhere.
    let password = text[start..end]
        .split_once(':')
        .map(|(_, password)| password);
    let is_reference = password.is_some_and(|password| !password.is_empty() && is_blank(password));
    (!is_reference).then_some(start..end)
}

/// Each stretch between `&`s from `start` on.
fn parameters(text: &str, mut start: usize) -> Vec<Range<usize>> {
    let mut parameters = Vec::new();
    for parameter in text[start..].split('&') {
        parameters.push(start..start + parameter.len());
        start += parameter.len() + 1;
    }
    parameters
}

/// What follows `password=` and the like, in any text.
fn secret_parameters(text: &str) -> impl Iterator<Item = Range<usize>> {
    parameters(text, 0).into_iter().filter_map(move |range| {
        let parameter = &text[range.clone()];
        let equals = parameter.match_indices('=').map(|(at, _)| at).find(|at| {
            let name = parameter[..*at]
                .rsplit(['?', '/', ';', ' ', '='])
                .next()
                .unwrap_or_default();
            names_secret(name)
        })?;
        Some(range.start + equals + 1..range.end)
    })
}

/// Every value after the `?`. A parameter without `=` may be a bare token, so all of it counts.
fn query_values(text: &str) -> Vec<Range<usize>> {
    let Some(mark) = text.find('?') else {
        return Vec::new();
    };
    let value = |range: Range<usize>| {
        let name_length = text[range.clone()].find('=').map_or(0, |equals| equals + 1);
        range.start + name_length..range.end
    };
    parameters(text, mark + 1).into_iter().map(value).collect()
}
