//! Noticing that what passes for one series of a log is several, such as the counters of two
//! interfaces.
//!
//! The sign is *disorder*: values that fall, or differ at one time. It proves a mixture when
//! sorting the samples by some of their records' other fields makes it go away. A counter that
//! restarts, or a gauge, stays as disorderly as it was.

use std::collections::{BTreeSet, HashMap, HashSet};

use freshet_model::Token;
use freshet_model::otlp::KeyValue;
use freshet_model::otlp::any_value::Value;

use super::identity::{Identity, SeriesId};

/// Of one series, and of all. A history that is full begins again.
const MAX_HISTORY: usize = 4096;
const MAX_REMEMBERED: usize = 100_000;
const MAX_LABELS: usize = 32;
const MAX_FIELDS_NAMED: usize = 4;
/// Two values at one time say more than a value that falls.
const CLASH_WEIGHT: usize = 2;
const LEAST_DISORDER: usize = 4;
/// So many samples must follow one of their own kind without disorder, which a gauge seldom does by
/// chance.
const LEAST_STEPS: usize = 8;
/// Sorting may leave this share of the disorder, for counters that restart.
const DISORDER_LEFT: usize = 8;

/// A sample's time and value.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub time: u64,
    pub value: f64,
}

struct Label {
    field: String,
    is_text: bool,
    value: Token,
}

struct Entry {
    point: Point,
    labels: Vec<Label>,
}

/// What a history looks like when its samples are sorted by some fields.
#[derive(Default)]
struct Shape {
    disorder: usize,
    clashes: usize,
    /// How many samples follow one of their own kind, and how many of those with another kind in
    /// between.
    steps: usize,
    returns: usize,
}

#[derive(Default)]
pub(super) struct Mixtures {
    /// The samples of each series since it showed disorder.
    histories: HashMap<SeriesId, Vec<Entry>>,
    remembered: usize,
    /// The series with disorder that has not been looked into.
    unexamined: HashSet<SeriesId>,
    mixed: HashSet<SeriesId>,
    /// What would tell them apart.
    pub fields: BTreeSet<String>,
}

impl Mixtures {
    pub fn contains(&self, series: &SeriesId) -> bool {
        self.mixed.contains(series)
    }

    /// Takes the sample of `series` that follows `previous`. Unless `falls_count`, only clashes are
    /// disorder.
    pub fn observe<'a>(
        &mut self,
        series: SeriesId,
        (previous, point): (Option<Point>, Point),
        labels: impl Iterator<Item = &'a KeyValue>,
        falls_count: bool,
    ) {
        let is_disorderly =
            previous.is_some_and(|previous| disorder(previous, point, falls_count) > 0);
        if self.contains(&series) || !(is_disorderly || self.histories.contains_key(&series)) {
            return;
        }
        let history = self.histories.entry(series).or_default();
        history.push(Entry {
            point,
            labels: labels.filter_map(label).take(MAX_LABELS).collect(),
        });
        self.remembered += 1;
        // A long history is looked at only when it has doubled, so that the time stays linear.
        let length = history.len();
        if length.is_power_of_two() && length > LEAST_STEPS {
            self.examine(series, falls_count);
        } else if length < MAX_LABELS {
            self.unexamined.insert(series);
        }
        if length >= MAX_HISTORY {
            self.remembered -= self
                .histories
                .remove(&series)
                .map_or(0, |history| history.len());
        }
        if self.remembered >= MAX_REMEMBERED {
            self.end_batch(falls_count);
            self.histories.clear();
            self.remembered = 0;
        }
    }

    pub fn end_batch(&mut self, falls_count: bool) {
        for series in std::mem::take(&mut self.unexamined) {
            self.examine(series, falls_count);
        }
    }

    fn examine(&mut self, series: SeriesId, falls_count: bool) {
        let Some(history) = self.histories.get(&series) else {
            return;
        };
        let Some(fields) = explain(history, falls_count) else {
            return;
        };
        self.fields.extend(fields.into_iter().map(str::to_owned));
        self.mixed.insert(series);
        self.remembered -= self
            .histories
            .remove(&series)
            .map_or(0, |history| history.len());
    }
}

fn label(field: &KeyValue) -> Option<Label> {
    let is_text = match field.value.as_ref()?.value.as_ref()? {
        Value::StringValue(_) => true,
        Value::IntValue(_) | Value::BoolValue(_) => false,
        _ => return None,
    };
    let value = Identity::default()
        .value(field.value.as_ref())
        .below(Token::default());
    Some(Label {
        field: field.key.clone(),
        is_text,
        value,
    })
}

fn disorder(previous: Point, next: Point, falls_count: bool) -> usize {
    if next.time == previous.time && next.value != previous.value {
        return CLASH_WEIGHT;
    }
    usize::from(falls_count && next.time > previous.time && next.value < previous.value)
}

/// The fewest fields that tell the series in `history` apart, if it holds several.
fn explain(history: &[Entry], falls_count: bool) -> Option<Vec<&str>> {
    let whole = shape(history, &[], falls_count);
    // The disorder that began the history is not in it.
    if whole.disorder + 1 < LEAST_DISORDER {
        return None;
    }
    let least_steps = if whole.clashes > 0 { 1 } else { LEAST_STEPS }.max(history.len() / 4);
    let labels = history.iter().flat_map(|entry| &entry.labels);
    // Text comes first, and so wins a tie with another counter that happens to differ.
    let candidates: BTreeSet<(bool, &str)> = labels
        .map(|label| (!label.is_text, &*label.field))
        .collect();
    let mut chosen = Vec::new();
    let mut left = whole.disorder;
    while chosen.len() < MAX_FIELDS_NAMED {
        let tried = candidates.iter().take(MAX_LABELS).map(|(_, field)| {
            (
                shape(history, &[&chosen[..], &[*field]].concat(), falls_count),
                *field,
            )
        });
        let helpful =
            tried.filter(|(sorted, _)| sorted.steps >= least_steps && sorted.disorder < left);
        let (sorted, field) = helpful.min_by_key(|(sorted, _)| sorted.disorder)?;
        chosen.push(field);
        left = sorted.disorder;
        if left * DISORDER_LEFT <= whole.disorder {
            // Series that follow each other, as those of restarted pods do, are one counter with
            // its restarts.
            return (sorted.returns * 2 >= sorted.steps.min(whole.disorder)).then_some(chosen);
        }
    }
    None
}

fn shape(history: &[Entry], fields: &[&str], falls_count: bool) -> Shape {
    let mut shape = Shape::default();
    let mut last_of_kind: HashMap<Vec<Option<Token>>, usize> = HashMap::new();
    for (index, entry) in history.iter().enumerate() {
        let value_of = |field: &&str| {
            Some(
                entry
                    .labels
                    .iter()
                    .find(|label| label.field == *field)?
                    .value,
            )
        };
        let Some(before) = last_of_kind.insert(fields.iter().map(value_of).collect(), index) else {
            continue;
        };
        let weight = disorder(history[before].point, entry.point, falls_count);
        shape.disorder += weight;
        shape.clashes += usize::from(weight == CLASH_WEIGHT);
        shape.steps += 1;
        shape.returns += usize::from(before + 1 < index);
    }
    shape
}
