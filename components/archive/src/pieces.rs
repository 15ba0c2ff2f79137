//! Decoding an object, and cutting what is unfinished of it into pieces that fit a unit.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use freshet_codec::in_form;
use freshet_formats::{Format, Found};
use freshet_model::{Content, Data, Form, Reservation, Signal};
use freshet_runtime::Undecodable;

use crate::allowance::Skew;
use crate::config::Selection;
use crate::period::Period;
use crate::progress::{KeepReasons, ObjectProgress, Times, Totals, UNKNOWN_TOTALS, signal_number};
use crate::record_filter::LeftOut;
use crate::record_time::record_times;

/// Every piece gets a copy of its resource and scope, so there may be only so many pieces that the
/// copies fit in this.
const MOST_COPIED_BYTES: usize = 256 << 20;
/// The most that an object or a segment may grow to as the rows of a table.
const MOST_REPEATED_BYTES: usize = 8 << 30;

/// The most that a unit holds, unless one record alone is more.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Capacity {
    pub records: usize,
    pub weight: usize,
}

impl Capacity {
    pub const UNLIMITED: Self = Self {
        records: usize::MAX,
        weight: usize::MAX,
    };
}

pub(crate) struct Piece {
    /// The numbers of its records in the object.
    pub range: Range<usize>,
    /// Only those that have these times.
    pub times: Times,
    /// See [`Span::slot`].
    pub slot: usize,
    /// How many of them it holds.
    pub records: usize,
    /// The number of each in the object.
    pub numbers: Vec<usize>,
    pub left_out: LeftOut,
    /// The observed time that its object's log records without a time were given, or 0.
    pub stamp: u64,
    pub content: Content,
    pub memory: Reservation,
    /// Its bytes in memory or as rows of a table, whichever is more.
    pub weight: usize,
}

impl Piece {
    /// Stands for an object that has nothing to send.
    pub fn empty(signal: Signal, memory: Reservation) -> Self {
        Self {
            range: 0..0,
            times: Times::ALL,
            slot: 0,
            records: 0,
            numbers: Vec::new(),
            left_out: LeftOut::default(),
            stamp: 0,
            content: Data::empty(signal).into(),
            memory,
            weight: 0,
        }
    }

    /// Keeps its first `records`.
    pub fn truncated(mut self, records: usize) -> Self {
        if self.records <= records {
            return self;
        }
        self.numbers.truncate(records);
        Self {
            content: self.content.select(|number| number < records),
            records,
            ..self
        }
    }
}

/// Some records of an object that are wanted together.
#[derive(Debug, Clone)]
pub(crate) struct Span {
    pub signal: Signal,
    pub range: Range<usize>,
    /// Only those that have these times.
    pub times: Times,
    /// The observed time for log records that have no time. With 0 they stay as they are.
    pub stamp: u64,
    /// Which member of the pending units it is.
    pub slot: usize,
}

/// Which of an object's records are wanted.
#[derive(Debug, Clone)]
pub(crate) enum Choice {
    /// Those of the range that are not finished.
    Unfinished {
        capacity: Capacity,
        partition: Period,
        /// See [`Span::stamp`].
        stamp: u64,
    },
    /// Those of units that are sent again, as they were.
    Pending(Vec<Span>),
}

/// Cuts one object. It is given all of that at once, or one segment after another.
pub(crate) struct Cutter {
    selection: Arc<Selection>,
    /// The signals that have a pipeline, each with the form that it is wanted in.
    forms: Arc<BTreeMap<Signal, Form>>,
    choice: Choice,
    /// No format is configured for it.
    detects_format: bool,
    /// It is told the object's skews, its damage and, at the end, its totals.
    pub progress: ObjectProgress,
    /// How many records of each signal have been met.
    pub counted: Totals,
}

impl Cutter {
    /// One for the object that has `key`, of which `progress` is finished.
    pub fn new(
        selection: &Arc<Selection>,
        key: &str,
        forms: Arc<BTreeMap<Signal, Form>>,
        choice: Choice,
        mut progress: ObjectProgress,
    ) -> Self {
        progress.totals = UNKNOWN_TOTALS;
        progress.marks |= KeepReasons::DETECTED.when(selection.has_detected(key));
        Self {
            selection: selection.clone(),
            forms,
            choice,
            detects_format: selection.formats.options(key).format == Format::Auto,
            progress,
            counted: Totals::default(),
        }
    }

    /// The form to decode into.
    pub fn form(&self) -> Form {
        if self.forms.values().any(|form| *form == Form::Decoded) {
            Form::Decoded
        } else {
            Form::Encoded
        }
    }

    /// Notes that the object has no more records, and that all of it could be read.
    pub fn end(&mut self) {
        self.progress.totals = self.counted;
    }

    /// Whether the rest of the object holds nothing that is wanted.
    pub fn has_enough(&self) -> bool {
        let is_past = |span: &Span| span.range.end <= self.counted[signal_number(span.signal)];
        matches!(&self.choice, Choice::Pending(spans) if spans.iter().all(is_past))
    }

    /// What is wanted of the object's next records.
    pub fn cut(
        &mut self,
        found: Found,
        mut memory: Reservation,
    ) -> Result<Vec<Piece>, Undecodable> {
        self.progress.add_damage(found.damage);
        self.progress.unparsed += found.unparsed;
        self.progress.untimed += found.untimed;
        self.progress.is_thinned |= found.is_thinned;
        self.progress.marks |= KeepReasons::REPAIRED.when(found.is_repaired);
        self.progress.marks |=
            KeepReasons::DETECTED.when(self.detects_format && found.format != Format::Otlp);
        let contents = found.contents;
        let heaps = Vec::from_iter(contents.iter().map(Content::heap_bytes));
        memory.resize(heaps.iter().sum());
        let mut pieces = Vec::new();
        for (content, heap) in contents.into_iter().zip(heaps) {
            let signal = content.signal();
            let count = content.records();
            let first = self.counted[signal_number(signal)];
            self.counted[signal_number(signal)] += count;
            if count == 0 || !self.forms.contains_key(&signal) {
                continue;
            }
            let repeated = content.repeated_bytes();
            if repeated > self.most_repeated_bytes() {
                let mebibytes = repeated >> 20;
                let limit = self.most_repeated_bytes() >> 20;
                return Err(format!(
                    "repeating its resources and scopes beside each record would take {mebibytes} \
                     MiB, over the limit of {limit}"
                )
                .into());
            }
            let run = Run {
                first,
                times: record_times(&content),
                heap_each: heap.div_ceil(count),
                weight_each: heap.max(repeated).div_ceil(count).max(1),
            };
            let (spans, in_range) = self.choose(signal, &run, 1 + repeated / MOST_COPIED_BYTES);
            for (content, span) in divide(content, &run, &spans).into_iter().zip(spans) {
                pieces.push(self.piece(content, span, &run, &in_range, &mut memory));
            }
        }
        Ok(pieces)
    }

    fn most_repeated_bytes(&self) -> usize {
        let by_setting = self.selection.limits.max_expanded_bytes.saturating_mul(4);
        by_setting.clamp(MOST_COPIED_BYTES, MOST_REPEATED_BYTES)
    }

    /// The spans of `run` to make pieces of, and the times that count as inside the range.
    fn choose(&mut self, signal: Signal, run: &Run, least_records: usize) -> (Vec<Span>, Times) {
        let numbers = run.first..run.first + run.times.len();
        let (capacity, partition, stamp) = match &self.choice {
            Choice::Unfinished {
                capacity,
                partition,
                stamp,
            } => (capacity, partition, *stamp),
            Choice::Pending(spans) => {
                let clipped = spans
                    .iter()
                    .filter(|span| span.signal == signal)
                    .map(|span| Span {
                        range: span.range.start.max(numbers.start)..span.range.end.min(numbers.end),
                        ..span.clone()
                    });
                let mut spans = Vec::from_iter(clipped.filter(|span| !span.range.is_empty()));
                spans.sort_by_key(|span| span.range.start);
                return (spans, Times::ALL);
            }
        };
        self.progress
            .note_skew(signal, Skew::of(&run.times, partition));
        let record_range = self.selection.by_record_time.as_ref();
        let in_range =
            record_range.map_or(Times::ALL, |range| range.widened(&run.times, partition));
        let most = capacity
            .records
            .min(capacity.weight / run.weight_each)
            .max(least_records);
        let mut spans = Vec::new();
        for (missing, times) in self.progress.missing_in(signal, numbers, &in_range) {
            spans.extend(evenly(missing, most).map(|range| Span {
                signal,
                range,
                times: times.clone(),
                stamp,
                slot: 0,
            }));
        }
        (spans, in_range)
    }

    fn piece(
        &self,
        mut content: Content,
        span: Span,
        run: &Run,
        in_range: &Times,
        memory: &mut Reservation,
    ) -> Piece {
        // Progress knows records by the times that they have in the archive, so those were taken
        // before this.
        let is_stamped = span.stamp != 0 && content.has_untimed_logs();
        if is_stamped {
            content.data_mut().date_untimed_logs(span.stamp);
        }
        let mut left_out = LeftOut::default();
        let mut numbers = Vec::from_iter(span.range.clone());
        if span.times != Times::ALL || self.selection.is_narrowed() {
            let times = &run.times[span.range.start - run.first..span.range.end - run.first];
            let mut kept = Vec::from_iter(times.iter().map(|time| span.times.contains(*time)));
            left_out.outside_range = times
                .iter()
                .filter(|time| !in_range.contains(**time))
                .count() as u64;
            let timely = kept.clone();
            if let Some(condition) = &self.selection.condition {
                condition.apply(&mut content, &mut kept, &mut left_out);
            }
            if let Some(filter) = &self.selection.filter {
                filter.apply(&content, &timely, &mut kept);
                let count = |marks: &[bool]| marks.iter().filter(|mark| **mark).count() as u64;
                left_out.unmatched = count(&timely) - count(&kept);
            }
            if kept.contains(&false) {
                content = content.select(|number| kept[number]);
                numbers.retain(|number| kept[number - span.range.start]);
            }
        }
        let records = numbers.len();
        let mut memory = memory.split_off(run.heap_each * records);
        let mut weight = run.weight_each.saturating_mul(records);
        let form = self.forms[&span.signal];
        if content.form() != form {
            content = in_form(content, form);
            memory.resize(content.heap_bytes());
            weight = memory.bytes().max(content.repeated_bytes());
        }
        Piece {
            range: span.range,
            times: span.times,
            slot: span.slot,
            records,
            numbers,
            left_out,
            stamp: if is_stamped { span.stamp } else { 0 },
            content,
            memory,
            weight,
        }
    }
}

/// The records of one signal in one object or segment.
struct Run {
    /// The number of the first in its object.
    first: usize,
    times: Vec<u64>,
    heap_each: usize,
    weight_each: usize,
}

/// `range` in the fewest parts of at most `most`, with no small one left over.
fn evenly(range: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let size = range.len().div_ceil(range.len().div_ceil(most));
    range
        .clone()
        .step_by(size)
        .map(move |start| start..range.end.min(start + size))
}

/// The records of each of `spans`, which are in order.
fn divide(content: Content, run: &Run, spans: &[Span]) -> Vec<Content> {
    match spans {
        [] => return Vec::new(),
        [only] if only.range.len() == run.times.len() => return vec![content],
        _ => {}
    }
    // Runs with different ranges can leave the same records pending, each for other times.
    if spans
        .windows(2)
        .any(|pair| pair[0].range.end > pair[1].range.start)
    {
        let select = |span: &Span| {
            content
                .clone()
                .select(|number| span.range.contains(&(run.first + number)))
        };
        return spans.iter().map(select).collect();
    }
    let mut index = 0;
    content.divide(|number| {
        let number = run.first + number;
        while spans.get(index)?.range.end <= number {
            index += 1;
        }
        spans[index].range.contains(&number).then_some(index)
    })
}
