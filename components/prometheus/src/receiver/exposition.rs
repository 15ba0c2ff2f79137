//! Reading the lines of Prometheus's text format and of OpenMetrics.

use std::borrow::Cow;

pub(super) type Label<'a> = (Cow<'a, str>, Cow<'a, str>);

/// The most that one sample may have.
const MAX_LABELS: usize = 1000;

#[derive(Debug, PartialEq)]
pub(super) enum Line<'a> {
    /// A comment, or nothing.
    Blank,
    End,
    Help(Cow<'a, str>, Cow<'a, str>),
    Type(Cow<'a, str>, &'a str),
    Unit(Cow<'a, str>, &'a str),
    Sample(Sample<'a>),
}

/// Its labels are given apart.
#[derive(Debug, PartialEq)]
pub(super) struct Sample<'a> {
    pub name: Cow<'a, str>,
    pub value: f64,
    pub nanos: Option<u64>,
    pub exemplar: Option<Exemplar<'a>>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Exemplar<'a> {
    pub labels: Vec<Label<'a>>,
    pub value: f64,
    pub nanos: Option<u64>,
}

/// What was expected. It quotes nothing, since the text may be anything.
type Expected = &'static str;

/// Reads one line, and adds a sample's labels to `labels`.
#[inline]
pub(super) fn read_line<'a>(
    text: &'a str,
    is_open_metrics: bool,
    labels: &mut Vec<Label<'a>>,
) -> Result<Line<'a>, Expected> {
    let mut cursor = Cursor {
        rest: text.trim_ascii(),
        is_open_metrics,
    };
    if cursor.rest.is_empty() {
        Ok(Line::Blank)
    } else if cursor.take(b'#') {
        cursor.comment()
    } else {
        cursor.sample(labels).map(Line::Sample)
    }
}

/// Seconds since 1970, which Prometheus keeps to the millisecond.
pub(super) fn nanos_of_seconds(seconds: f64) -> u64 {
    ((seconds * 1e3).round() as u64).saturating_mul(crate::NANOS_PER_MILLI)
}

struct Cursor<'a> {
    rest: &'a str,
    is_open_metrics: bool,
}

impl<'a> Cursor<'a> {
    /// Passes over `byte` and the space after it, if it comes next.
    #[inline]
    fn take(&mut self, byte: u8) -> bool {
        let is_next = self.rest.as_bytes().first() == Some(&byte);
        if is_next {
            self.rest = self.rest[1..].trim_ascii_start();
        }
        is_next
    }

    /// The text up to the first ASCII byte that `ends` it. The space after it is passed over.
    #[inline]
    fn until(&mut self, ends: impl Fn(u8) -> bool) -> &'a str {
        let length = self.rest.bytes().position(ends).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(length);
        self.rest = rest.trim_ascii_start();
        word
    }

    fn word(&mut self) -> &'a str {
        self.until(|byte| byte.is_ascii_whitespace())
    }

    #[inline]
    fn name(&mut self) -> Result<Cow<'a, str>, Expected> {
        let name = match self.rest.starts_with('"') {
            true => self.quoted()?,
            false if self.rest.starts_with(|first: char| first.is_ascii_digit()) => {
                return Err("a name");
            }
            false => self
                .until(|byte| !(byte.is_ascii_alphanumeric() || byte == b'_' || byte == b':'))
                .into(),
        };
        if name.is_empty() {
            Err("a name")
        } else {
            Ok(name)
        }
    }

    #[inline]
    fn quoted(&mut self) -> Result<Cow<'a, str>, Expected> {
        let inside = self.rest.strip_prefix('"').ok_or("a value in quotes")?;
        let mut end = 0;
        let mut has_escapes = false;
        loop {
            let ahead = inside.as_bytes().get(end..).unwrap_or_default();
            end += memchr::memchr2(b'"', b'\\', ahead).ok_or("a closing quote")?;
            if inside.as_bytes()[end] == b'"' {
                break;
            }
            has_escapes = true;
            end += 2;
        }
        self.rest = inside[end + 1..].trim_ascii_start();
        Ok(if has_escapes {
            unescaped(&inside[..end], true)
        } else {
            inside[..end].into()
        })
    }

    fn comment(&mut self) -> Result<Line<'a>, Expected> {
        Ok(match self.word() {
            "EOF" if self.is_open_metrics && self.rest.is_empty() => Line::End,
            "HELP" => Line::Help(self.name()?, unescaped(self.rest, self.is_open_metrics)),
            "TYPE" => Line::Type(self.name()?, self.rest),
            "UNIT" if self.is_open_metrics => Line::Unit(self.name()?, self.rest),
            _ => Line::Blank,
        })
    }

    /// Reads up to the closing brace. Returns the metric's name, if that is among the labels.
    #[inline]
    fn labels(&mut self, labels: &mut Vec<Label<'a>>) -> Result<Option<Cow<'a, str>>, Expected> {
        let mut metric = None;
        while !self.take(b'}') {
            let is_quoted = self.rest.starts_with('"');
            let name = self.name()?;
            match self.take(b'=') {
                true if name == "__name__" => metric = Some(self.quoted()?),
                true if labels.len() >= MAX_LABELS => return Err("at most 1,000 labels"),
                true => labels.push((name, self.quoted()?)),
                false if is_quoted && metric.is_none() => metric = Some(name),
                false => return Err("= after a label's name"),
            }
            if !self.take(b',') && !self.rest.starts_with('}') {
                return Err("a comma or a closing brace");
            }
        }
        Ok(metric)
    }

    #[inline]
    fn value_and_time(&mut self) -> Result<(f64, Option<u64>), Expected> {
        let value = self.word().parse().map_err(|_| "a number")?;
        if self.rest.is_empty() || self.rest.starts_with('#') {
            return Ok((value, None));
        }
        let time = self.word();
        let nanos = match self.is_open_metrics {
            true => time
                .parse()
                .ok()
                .filter(|seconds: &f64| seconds.is_finite() && *seconds >= 0.0)
                .map(nanos_of_seconds),
            false => time
                .parse()
                .ok()
                .map(|millis: u64| millis.saturating_mul(crate::NANOS_PER_MILLI)),
        };
        Ok((value, Some(nanos.ok_or("a time since 1970")?)))
    }

    #[inline]
    fn sample(&mut self, labels: &mut Vec<Label<'a>>) -> Result<Sample<'a>, Expected> {
        let outside = (!self.rest.starts_with('{'))
            .then(|| self.name())
            .transpose()?;
        let inside = if self.take(b'{') {
            self.labels(labels)?
        } else {
            None
        };
        let name = outside
            .xor(inside)
            .filter(|name| !name.is_empty())
            .ok_or("one name for the metric")?;
        let (value, nanos) = self.value_and_time()?;
        let exemplar = (self.is_open_metrics && self.take(b'#'))
            .then(|| self.exemplar())
            .transpose()?;
        match self.rest {
            "" => Ok(Sample {
                name,
                value,
                nanos,
                exemplar,
            }),
            _ => Err("the end of the line"),
        }
    }

    fn exemplar(&mut self) -> Result<Exemplar<'a>, Expected> {
        let mut labels = Vec::new();
        if !self.take(b'{') {
            return Err("an exemplar's labels");
        }
        self.labels(&mut labels)?;
        let (value, nanos) = self.value_and_time()?;
        Ok(Exemplar {
            labels,
            value,
            nanos,
        })
    }
}

/// A backslash before anything else stays.
fn unescaped(text: &str, escapes_quotes: bool) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        let is_escape = |next: &char| {
            letter == '\\' && (matches!(next, 'n' | '\\') || (escapes_quotes && *next == '"'))
        };
        plain.push(match letters.next_if(is_escape) {
            Some('n') => '\n',
            escaped => escaped.unwrap_or(letter),
        });
    }
    plain.into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn quote(text: &str) -> String {
        format!(
            "\"{}\"",
            text.replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n")
        )
    }

    #[test]
    fn mistakes_are_named() {
        for (line, expected) in [
            ("<html>", "a name"),
            ("a{b=c} 1", "a value in quotes"),
            (r#"a{b="c\"} 1"#, "a closing quote"),
            (r#"a{b="c" d="e"} 1"#, "a comma or a closing brace"),
            (r#"a{"b"} 1"#, "one name for the metric"),
            ("a one", "a number"),
            ("a 1 -5", "a time since 1970"),
            ("a 1 5 6", "the end of the line"),
        ] {
            assert_eq!(
                read_line(line, false, &mut Vec::new()),
                Err(expected),
                "{line}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_name_and_value_come_back(name in "[a-z.\"\\\\\n é]{1,6}", text in "[a-z\"\\\\\n ,}#é]{0,9}", value: f64, is_open_metrics: bool) {
            let line = format!("{{{} , {} = {}, }} {value:e} 3\r", quote(&name), quote(&name), quote(&text));
            let mut labels = Vec::new();
            let nanos = Some(if is_open_metrics { 3_000_000_000 } else { 3_000_000 });
            let sample = Sample { name: name.as_str().into(), value, nanos, exemplar: None };
            prop_assert_eq!(read_line(&line, is_open_metrics, &mut labels), Ok(Line::Sample(sample)));
            prop_assert_eq!(labels, [(name.as_str().into(), text.as_str().into())]);
        }

        #[test]
        fn whatever_is_read_is_sound_otlp(lines in prop::collection::vec(
            r#"(# TYPE [ab] (counter|histogram|summary|info)|[ab](_bucket|_sum|_count|_total|_created)?(\{(le|quantile|job|é)="(1|2|\+Inf|NaN|\\é)?"\})? (1|-1|NaN|1e300)( 5)?( # \{trace_id="1"\} 1)?|[a{}"\\ é]{0,5})"#, 0..8)
        ) {
            let body = lines.join("\n") + "\n# EOF\n";
            for encoded in crate::receiver::read_exposition(body.as_bytes(), true).into_iter().flatten() {
                let read = freshet_codec::decode_protobuf(&encoded.requests().concat(), encoded.signal(), &Default::default());
                prop_assert_eq!(read.map_or(0, |data| data.records()), encoded.records());
            }
        }
    }
}
