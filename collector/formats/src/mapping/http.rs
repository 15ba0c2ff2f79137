//! The parts of an HTTP request that several formats write alike.

use crate::record::Attributes;

/// Adds the version of a protocol such as `HTTP/1.1`, and returns its name.
pub(super) fn add_version<'a>(protocol: &'a str, out: &mut Attributes<6>) -> Option<&'a str> {
    let (name, version) = protocol.split_once('/')?;
    out.add("network.protocol.version", version);
    Some(name)
}

/// Adds the name and the version of a protocol.
pub(super) fn add_protocol(protocol: &str, out: &mut Attributes<6>) {
    let name = add_version(protocol, out).unwrap_or(protocol);
    if !matches!(name, "" | "-") {
        out.add("network.protocol.name", &*name.to_lowercase());
    }
}

/// The method, target and protocol of a request line. The target may have spaces.
pub(super) fn split_request(line: &str) -> Option<(&str, &str, &str)> {
    let (method, rest) = line.trim_end().split_once(' ')?;
    let (target, protocol) = rest.rsplit_once(' ').unwrap_or((rest, "-"));
    Some((method, target, protocol))
}

/// `1.2` for `TLSv1.2`.
pub(super) fn tls_version(protocol: &str) -> &str {
    let version = protocol.strip_prefix("TLS");
    version.map_or(protocol, |version| version.trim_start_matches(['v', 'V']))
}
