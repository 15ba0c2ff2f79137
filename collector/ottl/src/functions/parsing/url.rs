//! URLs, split as Go splits them. The `url` crate follows browsers: it refuses a bare path, drops
//! default ports and resolves `..`, all of which would change what was logged.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use freshet_model::otlp::any_value::Value as Otlp;
use freshet_model::otlp::{AnyValue, ArrayValue, KeyValueList};
use percent_encoding::{percent_decode_str, percent_encode_byte};

use crate::error::{Ran, RunError};
use crate::maps::IndexedMap;
use crate::value::Value;

// What each part holds unescaped, besides letters, digits and `-_.~`.
const IN_HOST: &[u8] = b"!\"$&'()*+,:;<=>[]";
const IN_USER: &[u8] = b"$&+,;=";
const IN_PATH: &[u8] = b"$&+,/:;=@";
const IN_FRAGMENT: &[u8] = b"!$&()*+,/:;=?@";
/// Accepted as it is written, though it would be escaped in a URL that is being built.
const TOLERATED: &[u8] = b"!$%&'()*+,:;=@";

fn invalid(problem: &str) -> RunError {
    RunError::new(format_args!("invalid URL: {problem}"))
}

pub(super) fn parse(text: &str) -> Ran<Value<'static>> {
    if let Some(query) = text.strip_prefix('?') {
        return parameters(query);
    }
    let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
    if text.is_empty() || rest.contains(|c: char| c.is_ascii_control()) {
        return Err(invalid("it is empty or has a control character"));
    }
    let (rest, query) = rest
        .split_once('?')
        .map_or((rest, None), |(rest, query)| (rest, Some(query)));
    let (scheme, mut rest) = split_scheme(rest)?;

    let mut url = Url::default();
    url.parts
        .put_text("url.scheme", scheme.to_ascii_lowercase());
    url.parts.put_text("url.domain", "");
    if !scheme.is_empty() {
        url.original = scheme.to_ascii_lowercase() + ":";
        if !rest.starts_with('/') {
            // Such as mailto:, where what follows is not a path.
            url.original.push_str(std::mem::take(&mut rest));
        }
    }
    if let Some(after) = rest
        .strip_prefix("//")
        .filter(|after| !scheme.is_empty() || !after.starts_with('/'))
    {
        let authority;
        (authority, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
        if !after.is_empty() {
            url.authority(authority)?;
        }
    }
    url.path(rest)?;
    if let Some(query) = query {
        url.original.extend(["?", query]);
        url.put_unless_empty("url.query", query);
    }
    if !fragment.is_empty() {
        url.original.push('#');
        let fragment = url.keep_or_escape(fragment, IN_FRAGMENT)?;
        url.parts.put_text("url.fragment", fragment);
    }
    url.parts.put_text("url.original", url.original);
    Ok(url.parts.into_value())
}

fn split_scheme(text: &str) -> Ran<(&str, &str)> {
    let Some((scheme, rest)) = text
        .split_once(':')
        .filter(|(before, _)| !before.contains('/'))
    else {
        return Ok(("", text));
    };
    let fits = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
    if fits {
        Ok((scheme, rest))
    } else {
        Err(invalid("what is before the first colon is not a scheme"))
    }
}

#[derive(Default)]
struct Url {
    parts: IndexedMap,
    /// The parts put together again, which escapes what should have been escaped.
    original: String,
}

impl Url {
    fn put_unless_empty(&mut self, key: &str, text: &str) {
        if !text.is_empty() {
            self.parts.put_text(key, text);
        }
    }

    fn authority(&mut self, text: &str) -> Ran {
        // Other schemes, such as those of databases, may list several hosts with their ports.
        let one_host = matches!(&*self.original, "http:" | "https:");
        self.original.push_str("//");
        let (user, host) = text
            .rsplit_once('@')
            .map_or((None, text), |(user, host)| (Some(user), host));
        user.map(|user| self.user(user)).transpose()?;

        let (domain, port) =
            split_port(host, one_host).ok_or_else(|| invalid("the host or port is malformed"))?;
        self.original.push_str(&escape(&unescape(host)?, IN_HOST));
        self.parts
            .put_text("url.domain", String::from_utf8_lossy(&unescape(domain)?));
        if !port.is_empty() {
            let port = port.parse().map_err(|_| invalid("the port is too large"))?;
            self.parts.put_value("url.port", Some(Otlp::IntValue(port)));
        }
        Ok(())
    }

    fn user(&mut self, text: &str) -> Ran {
        if !text.bytes().all(|byte| is_plain(byte, TOLERATED)) {
            return Err(invalid(
                "the user or password has a character that must be escaped",
            ));
        }
        let (name, password) = text
            .split_once(':')
            .map_or((text, None), |(name, rest)| (name, Some(rest)));
        let name = unescape(name)?;
        let mut info = escape(&name, IN_USER);
        self.put_unless_empty("url.username", &String::from_utf8_lossy(&name));
        if let Some(password) = password.map(unescape).transpose()? {
            info.extend([":", &escape(&password, IN_USER)]);
            self.parts
                .put_text("url.password", String::from_utf8_lossy(&password));
        }
        self.original.extend([&info, "@"]);
        self.parts.put_text("url.user_info", info);
        Ok(())
    }

    fn path(&mut self, text: &str) -> Ran {
        let path = self.keep_or_escape(text, IN_PATH)?;
        self.put_unless_empty(
            "url.extension",
            path.rsplit_once('.').map_or("", |(_, extension)| extension),
        );
        self.parts.put_text("url.path", path);
        Ok(())
    }

    /// Adds `text` to the original, escaped afresh unless it is all in order, and gives it
    /// unescaped.
    fn keep_or_escape(&mut self, text: &str, plain: &[u8]) -> Ran<String> {
        let bytes = unescape(text)?;
        if text
            .bytes()
            .all(|byte| is_plain(byte, plain) || TOLERATED.contains(&byte) || b"[]".contains(&byte))
        {
            self.original.push_str(text);
        } else {
            self.original.push_str(&escape(&bytes, plain));
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn split_port(host: &str, one_host: bool) -> Option<(&str, &str)> {
    let (domain, port) = match host.strip_prefix('[') {
        Some(inside) => {
            let (domain, after) = inside.rsplit_once(']')?;
            let (address, zone) = domain.split_once("%25").unwrap_or((domain, "none"));
            address
                .parse::<Ipv6Addr>()
                .ok()
                .filter(|_| !zone.is_empty())?;
            (
                domain,
                if after.is_empty() {
                    after
                } else {
                    after.strip_prefix(':')?
                },
            )
        }
        None if one_host => host.split_once(':').unwrap_or((host, "")),
        None => host.rsplit_once(':').unwrap_or((host, "")),
    };
    let plain = domain
        .bytes()
        .all(|byte| !byte.is_ascii() || byte == b'%' || is_plain(byte, IN_HOST));
    let escapes_ascii =
        |after: &str| after.starts_with(|c| ('0'..'8').contains(&c)) && !after.starts_with("25");
    let fits = plain && !domain.contains('[') && !domain.split('%').skip(1).any(escapes_ascii);
    (fits && port.bytes().all(|byte| byte.is_ascii_digit())).then_some((domain, port))
}

/// A query alone gives `{"query": {name: [values]}}`.
fn parameters(query: &str) -> Ran<Value<'static>> {
    if query.contains(';') {
        return Err(invalid("a semicolon in a query must be escaped"));
    }
    let decode = |text: &str| {
        Ran::Ok(String::from_utf8_lossy(&unescape(&text.replace('+', " "))?).into_owned())
    };
    let mut lists = BTreeMap::<_, ArrayValue>::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let value = Some(Otlp::StringValue(decode(value)?));
        lists
            .entry(decode(name)?)
            .or_default()
            .values
            .push(AnyValue { value });
    }
    let mut inner = IndexedMap::default();
    let mut outer = IndexedMap::default();
    lists
        .into_iter()
        .for_each(|(name, list)| inner.put_value(name, Some(Otlp::ArrayValue(list))));
    let values = inner.into_entries();
    if !values.is_empty() {
        outer.put_value("query", Some(Otlp::KvlistValue(KeyValueList { values })));
    }
    Ok(outer.into_value())
}

fn is_plain(byte: u8, also: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || also.contains(&byte)
}

fn escape(bytes: &[u8], plain: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        if is_plain(byte, plain) {
            text.push(byte.into())
        } else {
            text.push_str(percent_encode_byte(byte))
        }
    }
    text
}

fn unescape(text: &str) -> Ran<Cow<'_, [u8]>> {
    let is_hex = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !text.split('%').skip(1).all(is_hex) {
        return Err(invalid("a percent sign is not followed by two hex digits"));
    }
    Ok(percent_decode_str(text).into())
}
