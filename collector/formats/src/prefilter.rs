//! Telling from text, without parsing it, that none of its records can match.
//!
//! Every doubt is answered by parsing. Protobuf is never passed over, because checking it and
//! reading it through views costs no more than this.

use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem;
use regex::bytes::{Regex, RegexBuilder};

use crate::{Format, detect};

/// Words that a record can have although its text does not: they are how a value is spelled, or a
/// mapping has added them.
const MADE_UP: &str = "true false NaN -Infinity";
const MADE_UP_FOR_LINES: &str = "trace debug info warn error fatal aws";
/// Of the lines that cannot match, one in so many is still read, to see when it was written.
const LINES_PER_SAMPLE: usize = 64;
/// The digits of a time in nanoseconds, from 2001 to 2286.
const TIME_DIGITS: usize = 19;

/// A number may be written in other ways, as `1e3` is.
static PART_OF_NUMBER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i)^-?\d*\.?\d*e?-?\d*$").ok());

/// What a record must hold if it is to match. Case is ignored.
#[derive(Debug, Clone, PartialEq)]
pub enum Need {
    /// Each of these. With none, nothing is needed.
    All(Vec<Need>),
    /// At least one of these.
    Any(Vec<Need>),
    /// A value that has this in it, when it is written as text.
    Text(String),
    /// This trace id or span id.
    Id(Vec<u8>),
}

impl Need {
    /// What every record meets.
    pub const NOTHING: Self = Self::All(Vec::new());
}

/// A [`Need`], as bytes to look for.
#[derive(Clone)]
pub struct Prefilter {
    test: Arc<Test>,
    /// A record with any other time shows that the search must go further, so it is parsed.
    usual_times: RangeInclusive<u64>,
}

enum Test {
    All(Vec<Test>),
    Any(Vec<Test>),
    Piece(Regex),
}

impl Prefilter {
    /// `None` if it could rule nothing out.
    pub fn new(need: &Need) -> Option<Self> {
        Some(Self {
            test: Arc::new(Test::of(need)?),
            usual_times: 0..=u64::MAX,
        })
    }

    /// The same, for an object whose records are expected to have these times.
    #[must_use]
    pub fn expecting(&self, usual_times: RangeInclusive<u64>) -> Self {
        Self {
            test: self.test.clone(),
            usual_times,
        }
    }

    /// Whether `text` is whole OTLP/JSON in which nothing can match.
    pub(crate) fn rules_out_otlp(&self, text: &[u8]) -> bool {
        // Bytes are written as base64, and a search looks inside them.
        let has_bytes = || {
            [&b"ytesV"[..], b"ytes_v"]
                .iter()
                .any(|key| memmem::find(text, key).is_some())
        };
        detect::is_otlp_json(&text[..text.len().min(detect::HEAD_BYTES)])
            && !self.test.passes(&[MADE_UP.as_bytes(), text])
            && !hides_pieces(text)
            && !has_bytes()
            && looks_whole(text)
            && self.has_usual_times(text)
    }

    /// If no line of `block` can match, a sample of them. `address` is that of its object.
    pub(crate) fn thin_lines(
        &self,
        block: &[u8],
        format: Format,
        address: &str,
    ) -> Option<Vec<u8>> {
        // The others decode their fields, or give numbers a name.
        let keeps_its_words = matches!(
            format,
            Format::Json
                | Format::Text
                | Format::Fluentd
                | Format::Logstash
                | Format::CloudWatchExport
                | Format::Elb
        );
        let texts = [
            MADE_UP.as_bytes(),
            MADE_UP_FOR_LINES.as_bytes(),
            address.as_bytes(),
            block,
        ];
        let is_ruled_out = keeps_its_words
            && !self.test.passes(&texts)
            && !hides_pieces(block)
            && memchr::memchr(0, block).is_none()
            && simdutf8::basic::from_utf8(block).is_ok();
        is_ruled_out.then(|| sample_of(block))
    }

    fn has_usual_times(&self, text: &[u8]) -> bool {
        let digits = |time: &u64| format!("{:0TIME_DIGITS$}", time.min(&9_999_999_999_999_999_999));
        let first = digits(self.usual_times.start());
        let last = digits(self.usual_times.end());
        let has_spans = LazyLock::new(|| memmem::find(text, b"\"resourceSpans\"").is_some());
        let mut has_times = false;
        let key = b"UnixNano\"";
        for at in memmem::find_iter(text, key) {
            let rest = &text[at + key.len()..];
            let start = rest.iter().position(|byte| !b": \"".contains(byte));
            let time = &rest[start.unwrap_or_default()..];
            let is_usual = time.get(..TIME_DIGITS).is_some_and(|time| {
                time.iter().all(u8::is_ascii_digit)
                    && first.as_bytes() <= time
                    && time <= last.as_bytes()
            });
            has_times |= is_usual;
            let is_start_of_series = || text[..at].ends_with(b"\"startTime") && !*has_spans;
            if !is_usual && !time.starts_with(b"0\"") && !is_start_of_series() {
                return false;
            }
        }
        has_times
    }
}

impl Test {
    /// `None` if it always passes.
    fn of(need: &Need) -> Option<Self> {
        match need {
            Need::All(needs) => Self::all(needs.iter().filter_map(Self::of)),
            Need::Any(needs) => needs
                .iter()
                .map(Self::of)
                .collect::<Option<_>>()
                .map(Self::Any),
            Need::Text(text) => {
                let is_number = |piece: &str| {
                    PART_OF_NUMBER
                        .as_ref()
                        .is_none_or(|number| number.is_match(piece.as_bytes()))
                };
                let pieces = text.split(|letter| !is_plain(letter));
                Self::all(
                    pieces
                        .filter(|piece| !is_number(piece))
                        .filter_map(|piece| Self::pattern(&regex::escape(piece))),
                )
            }
            Need::Id(id) => Self::pattern(&spellings_of(id).join("|")),
        }
    }

    fn all(tests: impl Iterator<Item = Self>) -> Option<Self> {
        Some(Vec::from_iter(tests))
            .filter(|tests| !tests.is_empty())
            .map(Self::All)
    }

    fn pattern(pattern: &str) -> Option<Self> {
        let pattern = RegexBuilder::new(pattern).case_insensitive(true).build();
        pattern.ok().map(Self::Piece)
    }

    fn passes(&self, texts: &[&[u8]]) -> bool {
        match self {
            Self::All(tests) => tests.iter().all(|test| test.passes(texts)),
            Self::Any(tests) => tests.iter().any(|test| test.passes(texts)),
            Self::Piece(pattern) => texts.iter().any(|text| pattern.is_match(text)),
        }
    }
}

/// Whether writers of JSON leave it as it is, as a rule.
fn is_plain(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || " _.:-".contains(letter)
}

/// Whether `text` has an escape for a plain letter, or for one that is the same in another case.
fn hides_pieces(text: &[u8]) -> bool {
    memmem::find_iter(text, br"\u").any(|at| {
        let digits = text
            .get(at + 2..at + 6)
            .and_then(|digits| str::from_utf8(digits).ok());
        let letter =
            digits.and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?));
        letter.is_some_and(|letter| is_plain(letter) || matches!(letter, '\u{17F}' | '\u{212A}'))
    })
}

/// However an id is written, one of these is a part of it.
fn spellings_of(id: &[u8]) -> Vec<String> {
    // An id of 64 bits is the lower half of a longer one, and may be in decimal.
    let (upper, lower) = id.split_last_chunk().unwrap_or((&[], &[0; 8]));
    let mut spellings = vec![hex::encode(lower)];
    if upper.iter().all(|byte| *byte == 0) {
        spellings.push(u64::from_be_bytes(*lower).to_string());
    }
    // The last digit of base64 has spare bits, and two of its signs differ between alphabets.
    let base64 = STANDARD.encode(id);
    let runs = base64[..id.len() * 8 / 6].split(['+', '/']);
    spellings.extend(runs.max_by_key(|run| run.len()).map(str::to_owned));
    spellings
}

/// Whether JSON shows no sign of having been cut short, or of a write that was lost.
fn looks_whole(text: &[u8]) -> bool {
    let mut open = 0_isize;
    let mut least = u8::MAX;
    // A byte holds the sum of so many, and the compiler then uses vector instructions.
    for chunk in text.chunks(96) {
        let step = |byte: &u8| i8::from(*byte == b'{') - i8::from(*byte == b'}');
        open += isize::from(chunk.iter().map(step).fold(0, i8::wrapping_add));
        least = chunk.iter().copied().fold(least, u8::min);
    }
    open == 0 && least > 0 && text.trim_ascii_end().ends_with(b"}")
}

fn sample_of(block: &[u8]) -> Vec<u8> {
    let mut sample = Vec::new();
    let mut start = 0;
    for (number, end) in memchr::memchr_iter(b'\n', block).enumerate() {
        if number % LINES_PER_SAMPLE == 0 || end + 1 == block.len() {
            sample.extend_from_slice(&block[start..=end]);
        }
        start = end + 1;
    }
    sample.extend_from_slice(&block[start..]);
    sample
}
