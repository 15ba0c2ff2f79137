//! Noticing rows that are the archive's records in all but a column or two.
//!
//! Such rows went through other processors, or into an older table. Their records are not missing,
//! and sending them would store each twice. But hosts that log the same line at the same time, or
//! report the same series, are alike too, and their records are missing indeed.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::images::Detail;
use super::subject::show_time;
use super::{Images, Subject};

/// With so many pairs, chance is no explanation.
const CONVINCING_PAIRS: usize = 3;
const MOST_COLUMNS_SHOWN: usize = 3;
const RESOURCE: &str = "ResourceAttributes";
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
    /// The hashes of the records that have no row.
    pub missing: HashSet<u64>,
    /// The hashes of the rows that have no record.
    pub strangers: HashSet<u64>,
}

/// The numbers of a record and a row.
type Pair = (usize, usize);

/// The records and the rows that agree in their time and in some columns, each kind only once.
#[derive(Default)]
struct Group {
    records: Vec<usize>,
    rows: Vec<usize>,
}

impl Sample<'_> {
    /// Describes a pair, if most of the sample's missing records have one.
    pub fn near_match(&self) -> Option<String> {
        let identifying = self.positions(|name| IDENTIFYING.contains(&name));
        let resource = self.positions(|name| name == RESOURCE);
        let mut pairs = self.enriched_pairs();
        if !identifying.is_empty() {
            let alone = self.lone_pairs(&identifying).into_iter();
            pairs.extend(alone.filter(|pair| self.may_share_a_source(*pair, &resource)));
            pairs.extend(self.lone_pairs(&[identifying, resource.clone()].concat()));
        }
        let is_most_of_batch = 2 * self.kinds(&pairs) > self.missing.len();
        // A redacted body identifies nothing, but then the other columns agree.
        let alone_at_their_time = self.lone_pairs(&resource).into_iter();
        pairs.extend(alone_at_their_time.filter(|pair| self.differing(*pair).len() == 1));
        let hashes = self.records.rows.iter().map(|image| image.hash);
        let sampled: HashSet<_> = hashes.filter(|hash| self.missing.contains(hash)).collect();
        let paired = self.kinds(&pairs);
        let is_convincing = paired >= CONVINCING_PAIRS || is_most_of_batch;
        let first = pairs
            .into_iter()
            .min()
            .filter(|_| is_convincing && 2 * paired > sampled.len());
        first.map(|pair| self.describe(pair))
    }

    /// The places of the standard columns whose names are `chosen`.
    fn positions(&self, chosen: impl Fn(&str) -> bool) -> Vec<usize> {
        let columns = self.subject.columns().enumerate();
        let columns =
            columns.filter(|(_, column)| column.standard.is_some_and(|column| chosen(column.name)));
        columns.map(|(position, _)| position).collect()
    }

    /// How many different records `pairs` have.
    fn kinds(&self, pairs: &[Pair]) -> usize {
        BTreeSet::from_iter(pairs.iter().map(|(record, _)| record)).len()
    }

    /// Groups by time, and by the columns at `positions`.
    fn groups(&self, positions: &[usize]) -> Vec<Group> {
        let key = |images: &Images, number: usize| {
            let details = images.details_of(number);
            let hashes = Vec::from_iter(positions.iter().map(|position| details[*position].hash));
            (images.rows[number].time, hashes)
        };
        let mut groups = HashMap::<_, Group>::new();
        for record in first_of_each_kind(&self.records) {
            groups
                .entry(key(&self.records, record))
                .or_default()
                .records
                .push(record);
        }
        for row in first_of_each_kind(&self.rows) {
            groups
                .entry(key(&self.rows, row))
                .or_default()
                .rows
                .push(row);
        }
        groups.into_values().collect()
    }

    fn is_unmatched(&self, (record, row): Pair) -> bool {
        self.missing.contains(&self.records.rows[record].hash)
            && self.strangers.contains(&self.rows.rows[row].hash)
    }

    /// The pairs that agree in the columns at `positions`, where no other record or row does.
    fn lone_pairs(&self, positions: &[usize]) -> Vec<Pair> {
        let pair = |group: Group| match (&group.records[..], &group.rows[..]) {
            (&[record], &[row]) => Some((record, row)),
            _ => None,
        };
        let pairs = self.groups(positions).into_iter().filter_map(pair);
        pairs.filter(|pair| self.is_unmatched(*pair)).collect()
    }

    /// The pairs that differ only in attributes that one of them lacks.
    fn enriched_pairs(&self) -> Vec<Pair> {
        let columns = self.subject.columns().enumerate();
        let (maps, plain): (Vec<_>, Vec<_>) = columns.partition(|(_, column)| column.is_map());
        let plain = Vec::from_iter(plain.into_iter().map(|(position, _)| position));
        let maps = Vec::from_iter(maps.into_iter().map(|(position, _)| position));
        let mut pairs = Vec::new();
        for mut group in self.groups(&plain) {
            for record in group.records {
                let fits = |row: &usize| {
                    self.is_unmatched((record, *row))
                        && self.may_share_a_source((record, *row), &maps)
                };
                let place = group.rows.iter().position(fits);
                pairs.extend(place.map(|place| (record, group.rows.swap_remove(place))));
            }
        }
        pairs
    }

    /// Whether, in each of the `maps`, one of the pair has all that the other has.
    fn may_share_a_source(&self, (record, row): Pair, maps: &[usize]) -> bool {
        maps.iter().all(|position| {
            let ours = &self.records.details_of(record)[*position].entries;
            let theirs = &self.rows.details_of(row)[*position].entries;
            ours.is_subset(theirs) || theirs.is_subset(ours)
        })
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

fn first_of_each_kind(images: &Images) -> impl Iterator<Item = usize> {
    let mut seen = HashSet::new();
    (0..images.rows.len()).filter(move |number| seen.insert(images.rows[*number].hash))
}
