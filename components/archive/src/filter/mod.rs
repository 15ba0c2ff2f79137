//! Choosing records by a text, a service, a severity, a trace or an attribute, in any signal.

mod entry;
mod need;

use std::collections::HashSet;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use freshet_config::InvalidValue;
use freshet_formats::Need;
use freshet_model::view::Any;
use freshet_model::{Content, Signal, Token, text};
use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

pub use self::entry::Entry;

type TraceId = [u8; 16];

/// Looking for the bytes of more traces than this takes longer than parsing.
const MOST_NEEDED_TRACES: usize = 16;

/// A receiver's `filter`, as it is written. Progress is stored under a digest of it, so an empty
/// setting is never serialised.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FilterSettings {
    /// Must occur in the body or in an attribute's value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The text is a regular expression.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub regex: bool,
    /// For the text, the services and the attributes' values.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ignore_case: bool,
    /// Any of these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<String>,
    /// This or a higher one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<String>,
    /// Any of these ids.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub traces: Vec<String>,
    /// Each of these, as `KEY=VALUE` or `KEY`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<String>,
    /// The records of these traces are chosen too, whatever else is asked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub whole_traces: Vec<String>,
    /// Beside `whole_traces`, the only signals whose other records can be chosen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<String>,
}

impl FilterSettings {
    /// Stands for what it chooses. It is empty if that is everything.
    pub fn identity(&self) -> String {
        if *self == Self::default() {
            return String::new();
        }
        let written = serde_json::to_string(self).unwrap_or_default();
        format!("\0filter={}", Token::default().child(written))
    }
}

/// A compiled filter.
pub struct Filter {
    text: Option<Regex>,
    /// Each matches a whole name.
    services: Vec<Regex>,
    least_severity: i32,
    traces: HashSet<TraceId>,
    attributes: Vec<WantedAttribute>,
    whole_traces: HashSet<TraceId>,
    signals: Vec<Signal>,
    /// What its text and its attributes ask for.
    text_need: Need,
    service_need: Need,
    identity: String,
}

struct WantedAttribute {
    key: String,
    /// Matches the whole value as text. Without it, any will do.
    value: Option<Regex>,
}

impl Filter {
    /// Fails with the setting that is wrong.
    pub fn new(settings: &FilterSettings) -> Result<Self, InvalidValue> {
        let compile = |pattern: &str| {
            let built = RegexBuilder::new(pattern)
                .case_insensitive(settings.ignore_case)
                .build();
            built.map_err(|error| {
                let cause = error.to_string();
                let cause = cause
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .trim_start_matches("error: ");
                InvalidValue(format!("the text is no regular expression: {cause}"))
            })
        };
        let whole = |text: &str| compile(&format!("^{}$", regex::escape(text)));
        let text = settings.text.as_deref().map(|text| match settings.regex {
            true => compile(text),
            false => compile(&regex::escape(text)),
        });
        let attribute = |written: &String| {
            let (key, value) = written
                .split_once('=')
                .map_or((&**written, None), |(key, value)| (key, Some(value)));
            if key.trim().is_empty() {
                return Err(format!("{written:?} names no attribute; write KEY=VALUE").into());
            }
            Ok::<_, InvalidValue>(WantedAttribute {
                key: key.trim().to_owned(),
                value: value.map(whole).transpose()?,
            })
        };
        let is_named = |signal: &Signal| {
            settings.signals.is_empty() || settings.signals.iter().any(|name| name == signal.name())
        };
        let values = settings
            .attributes
            .iter()
            .filter_map(|written| written.split_once('='));
        let mut text_needs = Vec::from_iter(values.map(|(_, value)| Need::Text(value.to_owned())));
        text_needs.extend(settings.text.as_deref().map(match settings.regex {
            true => need::of_pattern,
            false => need::of_text,
        }));
        let services = settings
            .services
            .iter()
            .map(|name| Need::Text(name.trim().to_owned()));
        Ok(Self {
            text_need: Need::All(text_needs),
            service_need: any_or_nothing(services.collect()),
            text: text.transpose()?,
            services: settings
                .services
                .iter()
                .map(|name| whole(name.trim()))
                .collect::<Result<_, _>>()?,
            least_severity: settings
                .severity
                .as_deref()
                .map_or(Ok(i32::MIN), severity)?,
            traces: settings
                .traces
                .iter()
                .map(|id| trace_id(id))
                .collect::<Result<_, _>>()?,
            attributes: settings
                .attributes
                .iter()
                .map(attribute)
                .collect::<Result<_, _>>()?,
            whole_traces: settings
                .whole_traces
                .iter()
                .map(|id| trace_id(id))
                .collect::<Result<_, _>>()?,
            signals: Signal::OTLP.into_iter().filter(is_named).collect(),
            identity: settings.identity(),
        })
    }

    pub(crate) fn identity(&self) -> &str {
        &self.identity
    }

    /// Whether a record of `signal` can be chosen other than for its whole trace.
    pub fn may_match(&self, signal: Signal) -> bool {
        let needs_more_than_points = self.least_severity != i32::MIN || !self.traces.is_empty();
        self.signals.contains(&signal) && !(signal == Signal::Metrics && needs_more_than_points)
    }

    /// What every record holds that it chooses.
    pub(crate) fn need(&self) -> Need {
        let one_of = |traces: &HashSet<TraceId>| match traces.len() {
            ..=MOST_NEEDED_TRACES => Vec::from_iter(traces.iter().map(|id| Need::Id(id.to_vec()))),
            _ => vec![Need::NOTHING],
        };
        let own = vec![
            any_or_nothing(one_of(&self.traces)),
            self.text_need.clone(),
            self.service_need.clone(),
        ];
        Need::Any([vec![Need::All(own)], one_of(&self.whole_traces)].concat())
    }

    /// Whether it may choose a record of an object of which this `outline` is known.
    pub(crate) fn may_choose(&self, outline: &dyn Outline) -> bool {
        let has_any =
            |traces: &HashSet<TraceId>| traces.iter().any(|id| outline.may_have_trace(id));
        let is_wanted = |name: &str| {
            self.services
                .iter()
                .any(|wanted| wanted.is_match(name.as_bytes()))
        };
        let has_service = || {
            outline
                .services()
                .is_none_or(|names| names.iter().any(|name| is_wanted(name)))
        };
        let may_match = outline.highest_severity() >= self.least_severity
            && (self.services.is_empty() || has_service())
            && (self.traces.is_empty() || has_any(&self.traces))
            && is_met(&self.text_need, outline);
        may_match || has_any(&self.whole_traces)
    }

    /// Where its text occurs in `text`.
    pub fn occurrences<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        let found = self
            .text
            .iter()
            .flat_map(|pattern| pattern.find_iter(text.as_bytes()));
        found
            .map(|found| found.range())
            .filter(|range| !range.is_empty() && text.get(range.clone()).is_some())
    }

    /// Whether the attribute is one that it asks for, or holds its text.
    pub fn concerns(&self, key: &[u8], value: Any<'_>) -> bool {
        let leads_to = |wanted: &WantedAttribute| match wanted.key.as_bytes().strip_prefix(key) {
            Some([b'.', ..]) => matches!(value, Any::Map(_)),
            rest => rest.is_some_and(<[u8]>::is_empty),
        };
        self.attributes.iter().any(leads_to)
            || self.text.as_ref().is_some_and(|text| occurs(text, value))
    }

    fn matches(&self, entry: &Entry<'_>) -> bool {
        let is_service = |name: &Regex| occurs(name, entry.service());
        let has = |wanted: &WantedAttribute| {
            let mut values = entry.values_of(&wanted.key);
            values.any(|value| {
                wanted
                    .value
                    .as_ref()
                    .is_none_or(|pattern| occurs(pattern, value))
            })
        };
        entry.severity >= self.least_severity
            && (self.traces.is_empty() || self.traces.contains(entry.trace_id))
            && (self.services.is_empty() || self.services.iter().any(is_service))
            && self.attributes.iter().all(has)
            && self.text.as_ref().is_none_or(|text| mentions(text, entry))
    }

    /// Of the records that `kept` marks, unmarks those that it does not choose. Those that
    /// `in_range` marks are marked again if they are of a whole trace.
    pub(crate) fn apply(&self, content: &Content, in_range: &[bool], kept: &mut [bool]) {
        let may_match = self.may_match(content.signal());
        freshet_codec::encoded(content).for_each(|record| {
            let number = record.number;
            if in_range[number] {
                let entry = Entry::of(record);
                kept[number] = (kept[number] && may_match && self.matches(&entry))
                    || self.whole_traces.contains(entry.trace_id);
            }
        });
    }
}

/// What is known of an object's records without reading them. By default, nothing is.
pub(crate) trait Outline {
    fn may_have_trace(&self, id: &TraceId) -> bool;

    /// Whether a value may have this in it, in any case.
    fn may_have_text(&self, _text: &str) -> bool {
        true
    }

    fn services(&self) -> Option<&[String]> {
        None
    }

    fn highest_severity(&self) -> i32 {
        i32::MAX
    }
}

fn any_or_nothing(needs: Vec<Need>) -> Need {
    match needs.is_empty() {
        true => Need::NOTHING,
        false => Need::Any(needs),
    }
}

fn is_met(need: &Need, outline: &dyn Outline) -> bool {
    match need {
        Need::All(needs) => needs.iter().all(|need| is_met(need, outline)),
        Need::Any(needs) => needs.iter().any(|need| is_met(need, outline)),
        Need::Text(text) => outline.may_have_text(text),
        // Nothing is known of span ids.
        Need::Id(id) => TraceId::try_from(&id[..])
            .ok()
            .is_none_or(|id| outline.may_have_trace(&id)),
    }
}

fn mentions(pattern: &Regex, entry: &Entry<'_>) -> bool {
    let is_id = |id: &[u8]| {
        let mut digits = [0; 32];
        let digits = digits
            .get_mut(..2 * id.len())
            .filter(|digits| !digits.is_empty());
        // A few digits would match some id by chance, so only a whole one counts.
        digits.is_some_and(|digits| {
            hex::encode_to_slice(id, digits).is_ok()
                && pattern
                    .find(digits)
                    .is_some_and(|found| found.len() == digits.len())
        })
    };
    occurs(pattern, entry.body)
        || [entry.remark, entry.severity_text]
            .iter()
            .any(|text| !text.is_empty() && pattern.is_match(text))
        || entry
            .all_attributes()
            .any(|(_, value)| occurs(pattern, value))
        || is_id(entry.trace_id)
        || is_id(entry.span_id)
}

/// Whether `pattern` matches `value` as text, or any value inside it.
fn occurs(pattern: &Regex, value: Any<'_>) -> bool {
    any_spelling(value, &mut |text| pattern.is_match(text))
}

/// Whether `accepts` takes any text that stands for `value`, or for a value inside it.
pub(crate) fn any_spelling(value: Any<'_>, accepts: &mut impl FnMut(&[u8]) -> bool) -> bool {
    match value {
        Any::Empty => false,
        Any::Text(text) => accepts(text),
        Any::Array(mut items) => items.any(|item| any_spelling(item, accepts)),
        Any::Map(mut members) => members.any(|(_, member)| any_spelling(member, accepts)),
        // Its own text has no fraction, and its writer's may have had one.
        Any::Double(number)
            if number.fract() == 0.0 && accepts(format!("{number:.1}").as_bytes()) =>
        {
            true
        }
        Any::Bytes(bytes) if accepts(bytes) => true,
        other => {
            let mut written = Vec::new();
            text::otlp_text(other, &mut written);
            accepts(&written)
        }
    }
}

fn severity(word: &str) -> Result<i32, InvalidValue> {
    let word = word.trim();
    let number = word.parse().ok().filter(|number| (1..=24).contains(number));
    let number = number.or_else(|| freshet_formats::severity_number(word));
    number.map(i32::from).ok_or_else(|| {
        format!("{word:?} is no severity; write trace, debug, info, warn, error, fatal, or 1 to 24")
            .into()
    })
}

/// In hex of either case, with or without dashes, in base64, or inside a `traceparent` header.
fn trace_id(typed: &str) -> Result<TraceId, InvalidValue> {
    let text = typed.trim();
    let digits = match Vec::from_iter(text.split('-'))[..] {
        ["00", id, _, _] if id.len() == 32 => id.to_owned(),
        ["1", time, rest] => [time, rest].concat(),
        _ => text.trim_start_matches("0x").replace('-', ""),
    };
    // Jaeger leaves out the zeros before an id of 64 bits.
    let padded = if digits.len() == 16 {
        format!("{digits:0>32}")
    } else {
        digits
    };
    let bytes = hex::decode(padded)
        .ok()
        .or_else(|| STANDARD.decode(text).ok());
    bytes
        .and_then(|bytes| bytes.try_into().ok())
        .ok_or_else(|| format!("{typed:?} is no trace id; one has 32 hex digits").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_id_is_read_however_it_was_copied() {
        let id = trace_id("4bf92f3577b34da6a3ce929d0e0e4736").unwrap();
        assert_eq!((id[0], id[15]), (0x4b, 0x36));
        for typed in [
            " 4BF92F3577B34DA6A3CE929D0E0E4736",
            "4bf92f35-77b3-4da6-a3ce-929d0e0e4736",
            "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
            "1-4bf92f35-77b34da6a3ce929d0e0e4736",
            "S/kvNXezTaajzpKdDg5HNg==",
        ] {
            assert_eq!(trace_id(typed).unwrap(), id, "{typed}");
        }
        assert_eq!(trace_id("a3ce929d0e0e4736").unwrap()[8..], id[8..]);
        assert!(trace_id("4bf92f35").is_err());
    }
}
