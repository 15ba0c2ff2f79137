//! Noticing rows that are the archive's records in all but a column or two.
//!
//! Such rows went through other processors, or into an older table. Their records are not missing,
//! and sending them would store each twice.

use std::collections::{HashMap, HashSet};

use super::images::Detail;
use super::subject::show_time;
use super::{Images, Subject};

/// With so many pairs, chance is no explanation.
const CONVINCING_PAIRS: usize = 3;
const MOST_COLUMNS_SHOWN: usize = 3;
/// Where they agree at one time, two rows of a standard table are of one record.
const IDENTIFYING: [&str; 7] = [
    "Body",
    "TraceId",
    "SpanId",
    "MetricName",
    "Attributes",
    "Value",
    "Count",
];

/// The records and rows of some times, with the details of each.
pub(super) struct Sample<'a> {
    pub subject: &'a Subject,
    pub records: Images,
    pub rows: Images,
    /// The hashes of the records that have no row, and of the rows that have no record.
    pub unmatched: HashSet<u64>,
}

/// The numbers of a record and a row.
type Pair = (usize, usize);

impl Sample<'_> {
    /// Describes a pair, if most unmatched records have one. Their batch has so many `missing`.
    pub fn near_match(&self, missing: usize) -> Option<String> {
        let identifying = self.subject.columns().enumerate().filter(|(_, column)| {
            column
                .standard
                .is_some_and(|column| IDENTIFYING.contains(&column.name))
        });
        let identifying = Vec::from_iter(identifying.map(|(position, _)| position));
        let mut pairs = Vec::new();
        if !identifying.is_empty() {
            pairs = self.pairs(&identifying);
        }
        let is_most_of_batch = 2 * pairs.len() > missing;
        // A redacted body identifies nothing, but then the other columns agree.
        let alone_at_their_time = self.pairs(&[]).into_iter();
        pairs.extend(alone_at_their_time.filter(|pair| self.differing(*pair).len() == 1));
        pairs.sort_unstable();
        pairs.dedup();
        let records = self.records.rows.iter();
        let sampled = records
            .filter(|image| self.unmatched.contains(&image.hash))
            .count();
        let is_convincing = pairs.len() >= CONVINCING_PAIRS || is_most_of_batch;
        (is_convincing && 2 * pairs.len() > sampled).then(|| self.describe(pairs[0]))
    }

    /// The unmatched records and rows that agree in time and in the columns at `positions`, where
    /// no other does. Replicas that log one line at one time are many, and so make no pair.
    fn pairs(&self, positions: &[usize]) -> Vec<Pair> {
        let mut groups = HashMap::<_, [Vec<usize>; 2]>::new();
        for (side, images) in [&self.records, &self.rows].into_iter().enumerate() {
            for (number, image) in images.rows.iter().enumerate() {
                let details = images.details_of(number);
                let key = Vec::from_iter(positions.iter().map(|position| details[*position].hash));
                groups.entry((image.time, key)).or_default()[side].push(number);
            }
        }
        let pair = |[records, rows]: [Vec<usize>; 2]| {
            let record = self.only_unmatched(&self.records, &records)?;
            Some((record, self.only_unmatched(&self.rows, &rows)?))
        };
        groups.into_values().filter_map(pair).collect()
    }

    /// The first of `numbers`, if they are all equal and unmatched.
    fn only_unmatched(&self, images: &Images, numbers: &[usize]) -> Option<usize> {
        let first = *numbers.first()?;
        let hash = images.rows[first].hash;
        let are_equal = numbers
            .iter()
            .all(|number| images.rows[*number].hash == hash);
        (are_equal && self.unmatched.contains(&hash)).then_some(first)
    }

    /// The name of each column in which a pair differs, with the record's value and the row's.
    fn differing(&self, (record, row): Pair) -> Vec<(&str, &Detail, &Detail)> {
        let values = self
            .records
            .details_of(record)
            .iter()
            .zip(self.rows.details_of(row));
        let columns = self.subject.columns().zip(values);
        columns
            .filter(|(_, (ours, theirs))| ours.hash != theirs.hash)
            .map(|(column, (ours, theirs))| (&*column.name, ours, theirs))
            .collect()
    }

    fn describe(&self, pair: Pair) -> String {
        let differing = self.differing(pair);
        let shown = differing
            .iter()
            .take(MOST_COLUMNS_SHOWN)
            .map(|(name, ours, theirs)| {
                format!(
                    "{name} is {:?} in the table, and {:?} from the archive",
                    theirs.shown, ours.shown
                )
            });
        let agreeing = self
            .subject
            .columns()
            .map(|column| column.standard.map_or(&*column.name, |column| column.name))
            .filter(|column| {
                differing
                    .iter()
                    .all(|(name, ..)| !name.eq_ignore_ascii_case(column))
            });
        let mut agreeing = Vec::from_iter(agreeing);
        agreeing.sort_unstable();
        agreeing.dedup();
        format!(
            "{} has rows that look like the archive's records, and differ. At {}, {}. If they are \
             the same records, replay through the processors that made the rows, or name the \
             columns that decide: --match {} (the receiver's match). If they are other records, \
             give --match all",
            self.subject.reader.name(),
            show_time(self.records.rows[pair.0].time),
            Vec::from_iter(shown).join("; "),
            agreeing.join(","),
        )
    }
}
