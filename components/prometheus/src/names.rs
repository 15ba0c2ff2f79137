//! Between OpenTelemetry's names and units and Prometheus's, as the specification says.

use serde::Deserialize;

/// Each UCUM unit, and the word for it.
const UNITS: [(&str, &str); 25] = [
    ("d", "days"),
    ("h", "hours"),
    ("min", "minutes"),
    ("s", "seconds"),
    ("ms", "milliseconds"),
    ("us", "microseconds"),
    ("ns", "nanoseconds"),
    ("By", "bytes"),
    ("KiBy", "kibibytes"),
    ("MiBy", "mebibytes"),
    ("GiBy", "gibibytes"),
    ("TiBy", "tibibytes"),
    ("KBy", "kilobytes"),
    ("MBy", "megabytes"),
    ("GBy", "gigabytes"),
    ("TBy", "terabytes"),
    ("m", "meters"),
    ("V", "volts"),
    ("A", "amperes"),
    ("J", "joules"),
    ("W", "watts"),
    ("g", "grams"),
    ("Cel", "celsius"),
    ("Hz", "hertz"),
    ("%", "percent"),
];
/// The same, after a slash.
const PER_UNITS: [(&str, &str); 7] = [
    ("s", "second"),
    ("m", "minute"),
    ("h", "hour"),
    ("d", "day"),
    ("w", "week"),
    ("mo", "month"),
    ("y", "year"),
];

/// The value of `translation_strategy`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
pub(crate) enum Strategy {
    #[default]
    #[serde(alias = "")]
    UnderscoreEscapingWithSuffixes,
    UnderscoreEscapingWithoutSuffixes,
    #[serde(rename = "NoUTF8EscapingWithSuffixes")]
    NoEscapingWithSuffixes,
    NoTranslation,
}

/// A type of metric in Prometheus.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Type {
    Counter,
    Gauge,
    Histogram,
    Summary,
    Unknown,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Gauge => "gauge",
            Self::Histogram => "histogram",
            Self::Summary => "summary",
            Self::Unknown => "unknown",
        }
    }
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_' || letter == ':'
}

/// Whether a metric's or a label's name can be written without quotes.
pub(crate) fn is_classic(name: &[u8]) -> bool {
    name.first().is_some_and(|first| !first.is_ascii_digit())
        && name.iter().all(|byte| is_name_letter(char::from(*byte)))
}

/// What a scraper that knows only classic names gets for one that is not.
pub(crate) fn escaped(name: &str) -> String {
    let is_allowed =
        |place, letter: char| is_name_letter(letter) && (place > 0 || !letter.is_ascii_digit());
    name.char_indices()
        .map(|(place, letter)| {
            if is_allowed(place, letter) {
                letter
            } else {
                '_'
            }
        })
        .collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter| letter == '_' || !is_name_letter(letter))
        .filter(|word| !word.is_empty())
}

/// The words for what comes before and after the slash. Annotations such as `{request}` have none.
fn unit_words(unit: &str, escapes: bool) -> [String; 2] {
    let (main, per) = unit.split_once('/').unwrap_or((unit, ""));
    let word = |unit: &str, known: &[(&str, &str)]| {
        let word = known
            .iter()
            .find(|(ucum, _)| *ucum == unit)
            .map_or(unit, |(_, word)| word);
        if unit.contains(['{', '}']) {
            String::new()
        } else if escapes {
            Vec::from_iter(words(word)).join("_")
        } else {
            word.to_owned()
        }
    };
    let main = if main.trim() == "1" {
        String::new()
    } else {
        word(main.trim(), &UNITS)
    };
    let per = word(per.trim(), &PER_UNITS);
    [
        main,
        if per.is_empty() {
            per
        } else {
            format!("per_{per}")
        },
    ]
}

/// Such as `bytes_per_second` for `By/s`.
pub(crate) fn unit_name(unit: &str) -> String {
    Vec::from_iter(
        unit_words(unit, true)
            .into_iter()
            .filter(|word| !word.is_empty()),
    )
    .join("_")
}

/// Such as `By/s` for `bytes_per_second`.
pub(crate) fn ucum_unit(name: &str) -> String {
    fn unit<'a>(name: &'a str, known: &[(&'static str, &str)]) -> &'a str {
        known
            .iter()
            .find(|(_, word)| *word == name)
            .map_or(name, |(ucum, _)| ucum)
    }
    match name.split_once("_per_") {
        Some((main, per)) => format!("{}/{}", unit(main, &UNITS), unit(per, &PER_UNITS)),
        None if name == "ratio" => "1".to_owned(),
        None => unit(name, &UNITS).to_owned(),
    }
}

impl Strategy {
    pub fn escapes(self) -> bool {
        matches!(
            self,
            Self::UnderscoreEscapingWithSuffixes | Self::UnderscoreEscapingWithoutSuffixes
        )
    }

    fn has_suffixes(self) -> bool {
        matches!(
            self,
            Self::UnderscoreEscapingWithSuffixes | Self::NoEscapingWithSuffixes
        )
    }

    pub fn metric_name(self, namespace: &str, name: &str, unit: &str, kind: Type) -> String {
        let last = match kind {
            _ if !self.has_suffixes() => None,
            Type::Counter => Some("total"),
            Type::Gauge if unit == "1" => Some("ratio"),
            _ => None,
        };
        let mut units = if self.has_suffixes() {
            unit_words(unit, self.escapes())
        } else {
            Default::default()
        };
        let mut parts = match self {
            Self::UnderscoreEscapingWithSuffixes => {
                Vec::from_iter(words(name).filter(|word| Some(*word) != last))
            }
            Self::UnderscoreEscapingWithoutSuffixes => name
                .split(|letter| !is_name_letter(letter))
                .filter(|word| !word.is_empty())
                .collect(),
            _ => vec![
                last.and_then(|last| name.strip_suffix(last)?.strip_suffix(['_', '.']))
                    .unwrap_or(name),
            ],
        };
        // A name that has its unit already does not get it again.
        let bare = format!("_{}_", parts.join("_"));
        for unit in units
            .iter_mut()
            .filter(|unit| bare.contains(&format!("_{unit}_")))
        {
            unit.clear();
        }
        parts.extend(
            units
                .iter()
                .map(String::as_str)
                .chain(last)
                .filter(|word| !word.is_empty()),
        );
        match self.escapes() {
            true => drop(parts.splice(..0, words(namespace))),
            false => drop(parts.splice(
                ..0,
                Some(namespace).filter(|namespace| !namespace.is_empty()),
            )),
        }
        let name = parts.join("_");
        match name.chars().next() {
            Some(first) if !(self.escapes() && first.is_ascii_digit()) => name,
            _ => format!("_{name}"),
        }
    }

    /// Appends the name of the label for an attribute.
    #[inline]
    pub fn put_label_name(self, key: &[u8], out: &mut Vec<u8>) {
        // Names that begin with two underscores are Prometheus's own.
        match key {
            [b'_', b'_', ..] | [] => out.extend_from_slice(b"key"),
            [b'0'..=b'9', ..] if self.escapes() => out.extend_from_slice(b"key_"),
            _ => {}
        }
        if !self.escapes() {
            return out.extend_from_slice(key);
        }
        let begins_letter = |byte: &&u8| !(0x80..0xC0).contains(*byte);
        out.extend(key.iter().filter(begins_letter).map(|byte| {
            if byte.is_ascii_alphanumeric() {
                *byte
            } else {
                b'_'
            }
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_came_from_prometheus_is_the_same_again() {
        for (name, unit, kind) in [
            ("node_cpu_seconds_total", "seconds", Type::Counter),
            ("sent_bytes_per_second", "bytes_per_second", Type::Gauge),
            ("fill_ratio", "ratio", Type::Gauge),
            ("job:errors:rate5m", "", Type::Unknown),
        ] {
            assert_eq!(
                Strategy::default().metric_name("", name, &ucum_unit(unit), kind),
                name
            );
        }
    }
}
