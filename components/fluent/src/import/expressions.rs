//! Writing OTTL. All of it is in the form that goes into YAML, with each `$` doubled.

use freshet_config::import::literal;

use super::ruby::TagPiece;

pub(super) const TAG: &str = r#"log.attributes["fluent.tag"]"#;

/// A string that is exactly `text`.
pub(super) fn quote(text: &str) -> String {
    let escaped = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    literal(&format!(
        "\"{}\"",
        String::from_iter(text.chars().map(escaped))
    ))
}

pub(super) fn subscripts(keys: &[String]) -> String {
    keys.iter().map(|key| format!("[{}]", quote(key))).collect()
}

pub(super) fn matches_tag(pattern: &str) -> String {
    format!("MatchesTag({TAG}, {})", quote(pattern))
}

/// A map that holds the piece under `it`, and is empty if the tag is too short.
pub(super) fn piece_of_tag(piece: TagPiece, index: i8) -> String {
    let count = if index < 0 { !index } else { index };
    let before = format!(r"(?:[^.]*\.){{{count}}}");
    let after = format!(r"(?:\.[^.]*){{{count}}}");
    let regex = match (piece, index >= 0) {
        (TagPiece::Part, true) => format!("^{before}(?P<it>[^.]*)"),
        (TagPiece::Part, false) => format!("(?P<it>[^.]*){after}$"),
        (TagPiece::Prefix, true) => format!("^(?P<it>[^.]*{after})"),
        (TagPiece::Prefix, false) => format!("^(?P<it>.*){after}$"),
        (TagPiece::Suffix, true) => format!("^{before}(?P<it>.*)"),
        (TagPiece::Suffix, false) => format!("(?P<it>[^.]*{after})$"),
    };
    format!("ExtractPatterns({TAG}, {})", quote(&regex))
}

/// The time, in the machine's zone, of a number of Unix seconds that may have a fraction.
pub(super) fn local_time(seconds: &str) -> String {
    format!("Unix(Int({seconds}), Int(({seconds} - Int({seconds})) * 1000000000))")
}

/// A sum keeps the zone of its time, and OTTL has no other way to change zone.
pub(super) fn in_utc(time: &str) -> String {
    format!(r#"Time("1970-01-01", "%F", "UTC") + ({time} - Unix(0))"#)
}

/// Whether a format has a `Z` that is not the directive `%Z`.
pub(super) fn claims_utc(format: &str) -> bool {
    format.replace("%%", "").replace("%Z", "").contains('Z')
}

/// Ruby's `strftime`, if every directive has an equivalent. `FormatTime` alone would drop a
/// fraction's last zeros.
pub(super) fn strftime(time: &str, mut rest: &str) -> Option<String> {
    const SAME_IN_BOTH: &str = "YymdeHIMSbBhaApPFTRZ";
    let format_time = |layout: &str| format!("FormatTime({time}, {})", quote(layout));
    let fraction = |divisor: u32| format!("Nanosecond({time}) / {divisor}");
    let mut template = String::new();
    let mut values = Vec::new();
    let mut layout = String::new();
    loop {
        let mut characters = rest.chars();
        let taken = match (characters.next(), characters.next()) {
            (Some('%'), Some(letter)) if SAME_IN_BOTH.contains(letter) => 2,
            (Some('-' | ':' | '/' | ' ' | 'T'), _) if !layout.is_empty() => 1,
            _ => 0,
        };
        if taken > 0 {
            layout += &rest[..taken];
            rest = &rest[taken..];
            continue;
        }
        if !layout.is_empty() {
            template += "%s";
            values.push(format_time(&std::mem::take(&mut layout)));
        }
        let Some(next) = rest.chars().next() else {
            return Some(format!(
                "Format({}, [{}])",
                quote(&template),
                values.join(", ")
            ));
        };
        let length = match next {
            '%' if rest[1..].starts_with(['3', '6', '9', ':']) => 3,
            '%' => 2,
            other => other.len_utf8(),
        };
        let (verb, value) = match rest.get(..length)? {
            "%L" | "%3N" => ("%03d", Some(fraction(1_000_000))),
            "%6N" => ("%06d", Some(fraction(1000))),
            "%N" | "%9N" => ("%09d", Some(fraction(1))),
            "%s" => ("%d", Some(format!("UnixSeconds({time})"))),
            "%z" => ("%.5s", Some(format_time("%w"))),
            "%:z" => ("%s", Some(format_time("%j"))),
            text if next != '%' || text == "%%" => (text, None),
            _ => return None,
        };
        template += verb;
        values.extend(value);
        rest = &rest[length..];
    }
}
