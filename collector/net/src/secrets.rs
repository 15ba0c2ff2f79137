//! Keeping what a request may hold of secrets out of messages, since some servers repeat it in
//! their errors.

use std::cmp::Reverse;

use hyper::Uri;
use hyper::header::HeaderMap;

const REDACTED: &str = "[REDACTED]";
const MAX_SHOWN_CHARACTERS: usize = 400;
/// A shorter text, such as a tenant's number, would match by chance inside other words.
const DISTINCT_BYTES: usize = 6;

/// A server's words as one short line, without the header values, path and query that it was sent.
///
/// `standard_path` is the end of the path that the protocol itself prescribes.
pub fn fit_for_logs(text: &str, url: &Uri, standard_path: &str, headers: &HeaderMap) -> String {
    let mut secrets = header_secrets(headers);
    for written in url_secrets(url, standard_path) {
        secrets.push(written.to_owned());
        secrets.push(
            percent_encoding::percent_decode_str(written)
                .decode_utf8_lossy()
                .into_owned(),
        );
    }
    secrets.retain(|secret| !secret.is_empty());
    // One secret may be part of another.
    secrets.sort_by_key(|secret| Reverse(secret.len()));
    let text = secrets
        .iter()
        .fold(text.to_owned(), |text, secret| redact(&text, secret));
    text.trim()
        .chars()
        .take(MAX_SHOWN_CHARACTERS)
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}

fn header_secrets(headers: &HeaderMap) -> Vec<String> {
    let mut secrets = Vec::new();
    for value in headers.values().filter(|value| value.is_sensitive()) {
        let value = String::from_utf8_lossy(value.as_bytes());
        // The token after a scheme such as `Bearer`.
        secrets.extend(value.rsplit_once(' ').map(|(_, token)| token.to_owned()));
        secrets.push(value.into_owned());
    }
    secrets
}

fn url_secrets<'a>(url: &'a Uri, standard_path: &str) -> Vec<&'a str> {
    let own_path = url
        .path()
        .strip_suffix(standard_path)
        .unwrap_or(url.path())
        .trim_end_matches('/');
    let mut secrets = vec![own_path];
    // Short segments are words such as `api` and `logs`, which a message needs.
    secrets.extend(
        own_path
            .split('/')
            .filter(|segment| segment.len() >= DISTINCT_BYTES),
    );
    if let Some(query) = url.query() {
        secrets.push(query);
        secrets.extend(
            query
                .split('&')
                .map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value)),
        );
    }
    secrets
}

fn redact(text: &str, secret: &str) -> String {
    let mut redacted = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let continues_word = secret.starts_with(char::is_alphanumeric)
            && text[..start].ends_with(char::is_alphanumeric);
        let is_inside_word = continues_word || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= DISTINCT_BYTES || !is_inside_word {
            redacted.push_str(&text[copied..start]);
            redacted.push_str(REDACTED);
            copied = end;
        }
    }
    redacted + &text[copied..]
}

#[cfg(test)]
mod tests {
    use hyper::header::HeaderValue;

    use super::*;

    #[test]
    fn whatever_part_of_the_request_a_server_repeats_is_hidden() {
        let url = "http://host/in/path-secret/v1/logs?key=a%2Fb&bare-secret"
            .parse()
            .unwrap();
        let mut headers = HeaderMap::new();
        for (name, value) in [("authorization", "Bearer tökén-secret"), ("x-tenant", "40")] {
            let mut value = HeaderValue::from_bytes(value.as_bytes()).unwrap();
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        for (said, shown) in [
            (
                "no /in/path-secret/v1/logs?key=a%2Fb&bare-secret",
                "no [REDACTED]/v1/logs?[REDACTED]",
            ),
            (
                "path-secret, a/b and bare-secret",
                "[REDACTED], [REDACTED] and [REDACTED]",
            ),
            (
                "HTTP 401: tenant 40 has no tökén-secret",
                "HTTP 401: tenant [REDACTED] has no [REDACTED]",
            ),
            ("no logs in\nthere", "no logs in there"),
        ] {
            assert_eq!(fit_for_logs(said, &url, "/v1/logs", &headers), shown);
        }
    }
}
