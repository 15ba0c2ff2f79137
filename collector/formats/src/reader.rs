//! Reading one object of any format: whole if it is small, and otherwise part by part.

use std::cell::OnceCell;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use freshet_codec::{
    Damage, DecodeError, Flaws, Limits, Segment, Splitter, decode_object_lenient, with_expanded,
};
use freshet_model::{Content, Form, Signal};

use crate::detect::{self, HEAD_BYTES};
use crate::lines::{self, Framing, MOST_LINE_BYTES};
use crate::mapping::Mapping;
use crate::protobuf::{self, Undelimited};
use crate::times::Clock;
use crate::{Expectation, Format, Naming, Options, Prefilter, parquet};

const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();
const SNAPPY_FRAMES: &[u8] = b"\xFF\x06\0\0sNaPpY";
/// Fewer zeros at the start are a part of a length.
const LEAST_PADDING: u64 = 16;
/// Parquet grows tenfold or so, and more than this is read as a stream.
const MOST_WHOLE_PARQUET_BYTES: usize = 1 << 20;
const NOT_TELEMETRY: &str = "not recognised as telemetry: it is no OTLP, and its first lines have \
    no time. To read it as logs, give --format json or --format text (format), with --time-field \
    or --time-format if it has times";

/// Reads one object.
#[derive(Clone)]
pub struct ObjectReader {
    options: Arc<Options>,
    naming: Naming,
    limits: Limits,
    prefilter: Option<Prefilter>,
}

/// Some records of an object, not yet decoded.
pub struct Part(Inside);

enum Inside {
    Otlp(Segment, Format),
    Lines(Vec<u8>, Arc<Mapping>),
    /// Rows of Parquet, as a request that is not checked.
    Rows(Vec<u8>, Signal),
    /// None of its records can match.
    RuledOut,
}

/// What an object or a part of one holds.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Found {
    /// The records.
    pub contents: Vec<Content>,
    /// Their format.
    pub format: Format,
    /// Their malformed fields.
    pub damage: Option<Damage>,
    /// The first thing in a part that could not be read.
    pub unreadable: Option<DecodeError>,
    /// How many lines did not fit the format, and became records with the line as their body.
    pub unparsed: usize,
    /// How many other records showed no time.
    pub untimed: usize,
    /// Bytes that are not UTF-8 were escaped, or zeros at the end were left out.
    pub is_repaired: bool,
    /// Records that cannot match were passed over.
    pub is_thinned: bool,
}

impl Part {
    /// Its size.
    pub fn size(&self) -> usize {
        match &self.0 {
            Inside::Otlp(segment, _) => segment.size(),
            Inside::Lines(bytes, _) | Inside::Rows(bytes, _) => bytes.len(),
            Inside::RuledOut => 0,
        }
    }

    /// Decodes all that can be.
    pub fn decode(&self, form: Form) -> Found {
        match &self.0 {
            Inside::Otlp(segment, format) => {
                let found = segment.decode(form);
                Found {
                    contents: found.contents,
                    format: *format,
                    damage: found.damage,
                    unreadable: found.unreadable,
                    ..Found::default()
                }
            }
            Inside::Lines(bytes, mapping) => mapping.decode(bytes, form),
            Inside::Rows(request, signal) => {
                let mut limits = Limits::default();
                limits.max_expanded_bytes = request.len();
                let mut found = Found {
                    format: Format::Parquet,
                    ..Found::default()
                };
                match decode_object_lenient(request, Some(*signal), &limits, form) {
                    Ok(salvaged) => {
                        (found.contents, found.damage) = (salvaged.data, salvaged.damage)
                    }
                    Err(error) => found.unreadable = Some(error),
                }
                found
            }
            Inside::RuledOut => Found {
                is_thinned: true,
                ..Found::default()
            },
        }
    }
}

impl Found {
    fn add(&mut self, later: Self) {
        self.contents.extend(later.contents);
        self.format = later.format;
        match (&mut self.damage, later.damage) {
            (Some(earlier), Some(later)) => earlier.add(&later),
            (earlier, later) => *earlier = earlier.take().or(later),
        }
        self.unreadable = self.unreadable.take().or(later.unreadable);
        self.unparsed += later.unparsed;
        self.untimed += later.untimed;
        self.is_repaired |= later.is_repaired;
        self.is_thinned |= later.is_thinned;
    }
}

type Take<'a> = &'a mut dyn FnMut(Part) -> bool;

impl ObjectReader {
    /// One for the object with this `naming`.
    pub fn new(options: Arc<Options>, naming: Naming, limits: Limits) -> Self {
        Self {
            options,
            naming,
            limits,
            prefilter: None,
        }
    }

    /// The same, which passes over what `prefilter` rules out. The records that it gives then have
    /// other numbers, so no progress may be stored.
    #[must_use]
    pub fn filtering(self, prefilter: Option<Prefilter>) -> Self {
        Self { prefilter, ..self }
    }

    /// Decodes an object that is small and sound. After an error, [`Self::split`] gives what can be
    /// saved of it.
    pub fn decode_whole(&self, bytes: &[u8], form: Form) -> Result<Found, DecodeError> {
        if bytes.starts_with(parquet::MAGIC) && bytes.len() > MOST_WHOLE_PARQUET_BYTES {
            return Err(self.limits.refusal());
        }
        let may_be_otlp = matches!(self.options.format, Format::Auto | Format::Otlp);
        let Some(prefilter) = self.prefilter.as_ref().filter(|_| may_be_otlp) else {
            return self.decode_all(bytes, form);
        };
        with_expanded(bytes, &self.limits, |plain| {
            match prefilter.rules_out_otlp(plain) {
                true => Ok(Part(Inside::RuledOut).decode(form)),
                false => self.decode_all(plain, form),
            }
        })?
    }

    fn decode_all(&self, bytes: &[u8], form: Form) -> Result<Found, DecodeError> {
        let format = self.options.format;
        if format == Format::Otlp {
            return self.whole_otlp(bytes, self.naming.signal, form);
        }
        let mut refusal = None;
        if format == Format::Auto && self.naming.expectation == Expectation::Otlp {
            match self.whole_otlp(bytes, self.naming.signal, form) {
                Err(error) if !error.is_about_size() => refusal = Some(error),
                outcome => return outcome,
            }
        }
        with_expanded(bytes, &self.limits, |plain| {
            if refusal.is_none() && self.is_plain_otlp(&plain[..plain.len().min(HEAD_BYTES)]) {
                return self.whole_otlp(plain, self.signal_of(plain), form);
            }
            self.whole_by_parts(plain, form)
                .map_err(|error| refusal.unwrap_or(error))
        })?
    }

    fn whole_otlp(
        &self,
        bytes: &[u8],
        signal: Option<Signal>,
        form: Form,
    ) -> Result<Found, DecodeError> {
        let found = decode_object_lenient(bytes, signal, &self.limits, form)?;
        Ok(Found {
            contents: found.data,
            damage: found.damage,
            ..Found::default()
        })
    }

    fn whole_by_parts(&self, mut plain: &[u8], form: Form) -> Result<Found, DecodeError> {
        let mut found = Found::default();
        let mut size = 0;
        let flaws = self.split_plain(&mut plain, &mut |part| {
            size += part.size();
            found.add(part.decode(form));
            size <= self.limits.max_expanded_bytes
        });
        let padding = flaws.padding.map(DecodeError::new);
        match found.unreadable.take().or(flaws.unreadable).or(padding) {
            _ if size > self.limits.max_expanded_bytes => Err(self.limits.refusal()),
            Some(error) => Err(error),
            None => Ok(found),
        }
    }

    /// Gives `take` each part in order, for as long as that returns true.
    pub fn split(&self, source: &mut dyn Read, take: Take<'_>) -> Flaws {
        if self.options.format == Format::Otlp {
            return self.split_otlp(source, self.naming.signal, Format::Otlp, take);
        }
        Splitter::new(&self.limits).expand(source, &mut |plain| self.split_plain(plain, take))
    }

    fn split_otlp(
        &self,
        source: &mut dyn Read,
        signal: Option<Signal>,
        format: Format,
        take: Take<'_>,
    ) -> Flaws {
        let take_segment = &mut |segment: Segment| match self.prefilter.as_ref().zip(segment.json())
        {
            Some((prefilter, text)) if prefilter.rules_out_otlp(text) => {
                take(Part(Inside::RuledOut))
            }
            _ => take(Part(Inside::Otlp(segment, format))),
        };
        Splitter::new(&self.limits).split(source, signal, take_segment)
    }

    /// Takes off the kinds of compression that only other writers use.
    fn split_plain(&self, source: &mut dyn BufRead, take: Take<'_>) -> Flaws {
        let mut start = Start::read(source);
        let limit = self.limits.max_expanded_bytes as u64;
        let mut expanded: Box<dyn Read> = match start.head[..] {
            _ if start.zeros > 0 => return self.split_expanded(start, source, take),
            [0x78, 0x01 | 0x9C | 0xDA, ..] if protobuf::first_delimited(&start.head).is_none() => {
                Box::new(flate2::bufread::ZlibDecoder::new(start.before(source)))
            }
            _ if start.head.starts_with(SNAPPY_FRAMES) => {
                Box::new(snap::read::FrameDecoder::new(start.before(source)))
            }
            _ if self.naming.address.ends_with(".snappy") => match raw_snappy(start.before(source))
            {
                Ok(plain) => Box::new(io::Cursor::new(plain)),
                Err(error) => {
                    return DecodeError::new(format!("damaged Snappy data: {error}")).into();
                }
            },
            _ => return self.split_expanded(start, source, take),
        };
        let mut plain = BufReader::new(expanded.by_ref().take(limit));
        start = Start::read(&mut plain);
        let flaws = self.split_expanded(start, &mut plain, take);
        match plain.get_ref().limit() {
            0 => self.limits.refusal().into(),
            _ => flaws,
        }
    }

    fn split_expanded(&self, mut start: Start, rest: &mut dyn BufRead, take: Take<'_>) -> Flaws {
        if let Some(name) = detect::unreadable(&start.head) {
            return DecodeError::new(format!("it is {name}, which cannot be read")).into();
        }
        let zeros = start.zeros;
        let is_parquet = match self.options.format {
            Format::Auto => {
                zeros == 0
                    && start.head.starts_with(parquet::MAGIC)
                    && !detect::is_text(&start.head)
            }
            format => format == Format::Parquet,
        };
        if is_parquet {
            return self.split_parquet(&mut start.before(rest), take);
        }
        if let Some(request) = protobuf::first_delimited(&start.head).filter(|_| zeros == 0) {
            let signal = protobuf::signal_of(request).or(self.naming.signal);
            let mut source = start.before(rest);
            return self.split_otlp(
                &mut Undelimited::new(&mut source),
                signal,
                Format::OtlpDelimited,
                take,
            );
        }
        let is_binary = (1..LEAST_PADDING).contains(&zeros) || !detect::is_text(&start.head);
        if is_binary && !matches!(self.options.format, Format::Auto | Format::OtlpDelimited) {
            let format = self.options.format;
            return DecodeError::new(format!(
                "it is not text in UTF-8, which the format {format} is"
            ))
            .into();
        }
        let is_empty = start.head.trim_ascii().is_empty();
        let is_wrongly_empty =
            is_empty && (zeros > 0 || self.naming.expectation == Expectation::Otlp);
        if is_binary || is_wrongly_empty || self.is_plain_otlp(&start.head) {
            let signal = self.signal_of(&start.head);
            let mut source = io::repeat(0).take(zeros).chain(start.before(rest));
            return self.split_otlp(&mut source, signal, Format::Otlp, take);
        }
        if start.head.starts_with(BYTE_ORDER_MARK) {
            start.head.drain(..BYTE_ORDER_MARK.len());
        }
        let head = String::from_utf8_lossy(&start.head).into_owned();
        let flaw = self.split_text(&head, &mut start.before(rest), take);
        let mut flaws = flaw.map(Flaws::from).unwrap_or_default();
        if zeros > 0 {
            flaws.note_padding(0, zeros);
        }
        flaws
    }

    fn split_parquet(&self, source: &mut dyn Read, take: Take<'_>) -> Flaws {
        let mut size = 0;
        let splitting = parquet::split(source, &mut |signal, request| {
            size += request.len();
            size <= self.limits.max_expanded_bytes && take(Part(Inside::Rows(request, signal)))
        });
        match splitting {
            Ok(()) if size > self.limits.max_expanded_bytes => self.limits.refusal().into(),
            Ok(()) => Flaws::default(),
            Err(error) => DecodeError::new(error.to_string()).into(),
        }
    }

    fn is_plain_otlp(&self, head: &[u8]) -> bool {
        let is_protobuf = head.starts_with(b"\n") && !detect::is_text(head);
        match self.options.format {
            Format::Auto => is_protobuf || (detect::is_text(head) && detect::is_otlp_json(head)),
            format => format == Format::OtlpDelimited && protobuf::first_delimited(head).is_none(),
        }
    }

    /// The signal of protobuf, which may have a length of four bytes before it.
    fn signal_of(&self, head: &[u8]) -> Option<Signal> {
        let named = self
            .naming
            .signal
            .filter(|_| self.naming.expectation == Expectation::Otlp);
        let seen = || (0..=4).find_map(|skipped| protobuf::signal_of(head.get(skipped..)?));
        named.or_else(seen).or(self.naming.signal)
    }

    fn split_text(
        &self,
        head: &str,
        source: &mut dyn BufRead,
        take: Take<'_>,
    ) -> Option<DecodeError> {
        let chosen = Some(self.options.format).filter(|format| *format != Format::Auto);
        let clock = Clock::of(&self.options, &self.naming);
        let is_json = chosen.map_or_else(|| detect::is_json(head), Format::is_json);
        if chosen.is_none() && detect::is_jaeger_json(head) {
            return Some(DecodeError::new(
                "it is the JSON of Jaeger's pages; get the trace as OTLP, from /api/v3/traces/ID",
            ));
        }
        let mapping = OnceCell::new();
        let text_clock = clock.clone().looking_past(clock.leading_words(head));
        let begins_record = |line: &[u8]| text_clock.find(&String::from_utf8_lossy(line)).is_some();
        let text_format = chosen.or_else(|| detect::text_format(head, &clock, &self.naming));
        let framing = match text_format {
            _ if is_json && !detect::has_record_on_each_line(head) => Framing::Values,
            Some(format) if !is_json && format.joins_lines() => Framing::Lines(&begins_record),
            _ => Framing::Lines(&|_| true),
        };
        let flaw = lines::split(source, &framing, &mut |block| {
            let choose = || {
                let format = match chosen {
                    None if is_json => {
                        let text = simdutf8::basic::from_utf8(&block)
                            .map_or_else(|_| String::from_utf8_lossy(&block), Into::into);
                        detect::json_format(&text, &clock, &self.options)
                    }
                    _ => text_format,
                };
                let format = format.or(self.untimed_format(is_json, head))?;
                Some(Arc::new(Mapping::new(
                    format,
                    self.options.clone(),
                    self.naming.clone(),
                    head,
                )))
            };
            let mapping = mapping.get_or_init(choose).clone();
            mapping.is_some_and(|mapping| {
                let prefilter = self.prefilter.as_ref();
                let sample = prefilter.and_then(|prefilter| {
                    prefilter.thin_lines(&block, mapping.format, &self.naming.address)
                });
                take(Part(Inside::Lines(sample.unwrap_or(block), mapping)))
            })
        });
        match (mapping.get(), self.naming.expectation) {
            (Some(None), Expectation::Otlp) => {
                decode_object_lenient(head.as_bytes(), None, &self.limits, Form::Decoded)
                    .err()
                    .or(Some(DecodeError::new(NOT_TELEMETRY)))
            }
            (Some(None), _) => Some(DecodeError::new(NOT_TELEMETRY)),
            _ => flaw,
        }
    }

    /// The format for an object whose first lines have no time, if it is to be read at all.
    fn untimed_format(&self, is_json: bool, head: &str) -> Option<Format> {
        let is_wanted = self.naming.expectation == Expectation::Logs
            || self.options.describe_logs()
            || head.trim().is_empty();
        is_wanted.then_some(if is_json { Format::Json } else { Format::Text })
    }
}

/// The first bytes of a stream.
struct Start {
    /// How many zeros came before `head`.
    zeros: u64,
    head: Vec<u8>,
    /// Why the stream has failed after them.
    failure: Option<io::Error>,
}

impl Start {
    fn read(source: &mut dyn BufRead) -> Self {
        let mut zeros = 0;
        let mut head = Vec::new();
        let mut read = || loop {
            let more = source
                .fill_buf()?
                .iter()
                .take_while(|byte| **byte == 0)
                .count();
            if more == 0 {
                return Read::take(&mut *source, HEAD_BYTES as u64).read_to_end(&mut head);
            }
            source.consume(more);
            zeros += more as u64;
        };
        let failure = read().err();
        Self {
            zeros,
            head,
            failure,
        }
    }

    /// The stream again, from `head` on.
    fn before(self, rest: &mut dyn BufRead) -> impl BufRead {
        let failure = BufReader::with_capacity(1, Failure(self.failure));
        io::Cursor::new(self.head).chain(failure).chain(rest)
    }
}

/// A stream that fails with this error, or else is empty.
struct Failure(Option<io::Error>);

impl Read for Failure {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        match &self.0 {
            Some(error) => Err(io::Error::new(error.kind(), error.to_string())),
            None => Ok(0),
        }
    }
}

/// Snappy without frames cannot be read as a stream, so it has the limit of a line.
fn raw_snappy(source: impl Read) -> io::Result<Vec<u8>> {
    let mut packed = Vec::new();
    source
        .take(MOST_LINE_BYTES as u64)
        .read_to_end(&mut packed)?;
    if snap::raw::decompress_len(&packed)? > MOST_LINE_BYTES {
        let limit = MOST_LINE_BYTES >> 20;
        return Err(io::Error::other(format!("it expands to over {limit} MiB")));
    }
    Ok(snap::raw::Decoder::new().decompress_vec(&packed)?)
}
