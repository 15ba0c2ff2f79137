//! The records of one batch that are bound for one table, beside the rows that it has at their times.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use freshet_model::{Minute, minute_of};
use freshet_runtime::{Counts, ExportError, Terms, timed};

use super::images::Image;
use super::minutes::Minutes;
use super::near_match::Sample;
use super::subject::{Imager, describe};
use super::{Images, Part, Times};

/// How many times are sampled for rows that nearly match, and how many rows they may have.
const SAMPLED_TIMES: usize = 100;
const SAMPLED_ROWS: usize = 2000;

pub(super) struct Lookup {
    pub part: Part,
    minutes: Arc<Minutes>,
    /// Those that may have a row, in the order of minute, hash and number.
    records: Vec<Candidate>,
    /// The rows at their times, in the order of their hashes.
    rows: Vec<Image>,
}

struct Candidate {
    number: usize,
    image: Image,
    loss: Option<String>,
}

/// What a table has of one record that may have had a row.
pub(super) struct Match {
    pub record: usize,
    pub image: Image,
    pub is_found: bool,
    /// The batch or the table has several that are equal to it.
    pub has_twin: bool,
    /// Why a row would hold less than the record.
    pub loss: Option<String>,
    /// How many equal rows are still unmatched.
    pub surplus: u64,
}

impl Lookup {
    /// Reads the rows that the records may match, which are those in the `open` minutes.
    pub async fn read(
        part: Part,
        minutes: Arc<Minutes>,
        open: &BTreeMap<Minute, u64>,
        credited: &Arc<Counts>,
        terms: &Terms,
    ) -> Result<Self, ExportError> {
        let mut lookup = Self {
            part,
            minutes,
            records: Vec::new(),
            rows: Vec::new(),
        };
        if open.is_empty() {
            return Ok(lookup);
        }
        let all = lookup.part.times.iter().copied();
        let wanted = Vec::from_iter(all.filter(|(_, time)| open.contains_key(&minute_of(*time))));
        let mut times = Vec::from_iter(wanted.iter().map(|(_, time)| *time));
        let part = lookup.part.clone();
        let hashing = terms.cpu.run(move || {
            let (mut records, _) = candidates(&part, &wanted, part.subject.images());
            records.sort_by_key(|record| (minute_of(record.image.time), record.image.hash));
            records
        });
        times.sort_unstable();
        let reading =
            lookup
                .minutes
                .read(&lookup.part.subject, &times, open, credited, terms.timeout);
        lookup.rows = reading.await?;
        lookup.rows.sort_unstable_by_key(|row| row.hash);
        lookup.records = hashing.await.map_err(ExportError::fatal)?;
        Ok(lookup)
    }

    fn stored(&self, hash: u64) -> u64 {
        let first = self.rows.partition_point(|row| row.hash < hash);
        self.rows[first..].partition_point(|row| row.hash == hash) as u64
    }

    /// Matches the records with the rows that are still free, leaving out those that are `settled`.
    pub fn claim(&mut self, settled: impl Fn(usize) -> bool) -> Vec<Match> {
        let mut records = std::mem::take(&mut self.records);
        records.retain(|record| !settled(record.number));
        let mut matches = Vec::with_capacity(records.len());
        let mut all_claims = self.minutes.claims();
        let minute = |record: &Candidate| minute_of(record.image.time);
        for of_minute in records.chunk_by_mut(|record, next| minute(record) == minute(next)) {
            let Some(claims) = all_claims.get_mut(&minute(&of_minute[0])) else {
                continue;
            };
            let first = matches.len();
            for equal in of_minute.chunk_by_mut(|record, next| record.image.hash == next.image.hash)
            {
                let hash = equal[0].image.hash;
                let stored = self.stored(hash);
                let has_twin = stored > 1 || equal.len() > 1;
                let mut free = claims.free(hash, stored);
                for record in equal {
                    let is_found = free > 0;
                    free -= u64::from(is_found);
                    matches.push(Match {
                        record: record.number,
                        image: record.image,
                        is_found,
                        has_twin,
                        loss: record.loss.take(),
                        surplus: free,
                    });
                }
            }
            claims.add(
                matches[first..]
                    .iter()
                    .map(|found| (found.image.hash, found.is_found)),
            );
        }
        matches
    }

    /// Describes a record and a row that differ only a little, if that is so of most that have no
    /// equal.
    pub async fn near_match(&self, terms: &Terms) -> Result<Option<String>, ExportError> {
        let missing = self
            .records
            .iter()
            .filter(|record| self.stored(record.image.hash) == 0);
        let missing = Vec::from_iter(missing.map(|record| record.image));
        if missing.is_empty() {
            return Ok(None);
        }
        let strangers = self.strangers();
        let stranger_times: HashSet<_> = strangers.iter().map(|row| row.time).collect();
        let mut times = Vec::from_iter(missing.iter().map(|record| record.time));
        times.retain(|time| stranger_times.contains(time));
        let times = self.sample_of(times);
        let Some(lookup) = Times::listing(&times).next() else {
            return Ok(None);
        };
        let subject = &self.part.subject;
        let reading = subject
            .reader
            .read(&lookup, subject.images().with_details(SAMPLED_ROWS));
        let rows = timed(terms.timeout, reading).await?;
        let part = self.part.clone();
        let imaging = terms.cpu.run(move || {
            let sampled = part
                .times
                .iter()
                .filter(|(_, time)| times.binary_search(time).is_ok());
            let images = part.subject.images().with_details(SAMPLED_ROWS);
            candidates(&part, &Vec::from_iter(sampled.copied()), images).1
        });
        let sample = Sample {
            subject,
            records: imaging.await.map_err(ExportError::fatal)?,
            rows,
            missing: missing.iter().map(|image| image.hash).collect(),
            strangers: strangers.iter().map(|image| image.hash).collect(),
        };
        Ok(sample.near_match())
    }

    /// Describes two records that differ only in columns which are not compared, if there are such.
    /// A row of the one could pass for the other.
    pub async fn confusion(&self, terms: &Terms) -> Result<Option<String>, ExportError> {
        let Some(images) = self.part.subject.whole_images() else {
            return Ok(None);
        };
        let alike = self
            .records
            .chunk_by(|record, next| record.image.hash == next.image.hash);
        let alike = alike.filter(|alike| alike.len() > 1 && self.stored(alike[0].image.hash) > 0);
        let images_by_number: BTreeMap<_, _> = alike
            .flatten()
            .map(|record| (record.number, record.image))
            .collect();
        let part = self.part.clone();
        let searching = terms.cpu.run(move || {
            let wanted = Vec::from_iter(images_by_number.iter().map(|(number, image)| (*number, image.time)));
            let mut whole_hashes = HashMap::new();
            let (records, _) = candidates(&part, &wanted, images);
            let confused = records.into_iter().find(|record| {
                let first = whole_hashes.entry(images_by_number[&record.number].hash);
                *first.or_insert(record.image.hash) != record.image.hash
            })?;
            Some(format!(
                "the columns in match cannot tell two different records apart, so a row of {} could \
                 pass for the wrong one. One is {}. Name more columns",
                part.subject.reader.name(),
                example(&part, confused.number, confused.image.time)
            ))
        });
        searching.await.map_err(ExportError::fatal)
    }

    /// The rows that equal no record that this run has met.
    fn strangers(&self) -> Vec<Image> {
        let ours: HashSet<_> = self
            .records
            .iter()
            .map(|record| record.image.hash)
            .collect();
        let claims = self.minutes.claims();
        let is_stranger = |row: &&Image| {
            let claims = claims.get(&minute_of(row.time));
            !ours.contains(&row.hash) && claims.is_some_and(|claims| claims.free(row.hash, 1) == 1)
        };
        self.rows.iter().filter(is_stranger).copied().collect()
    }

    /// Some of `times`, evenly spread and in order, whose rows are few enough to read in full.
    fn sample_of(&self, mut times: Vec<i128>) -> Vec<i128> {
        times.sort_unstable();
        times.dedup();
        let mut rows = HashMap::<_, usize>::new();
        for row in &self.rows {
            *rows.entry(row.time).or_default() += 1;
        }
        let step = times.len().div_ceil(SAMPLED_TIMES).max(1);
        let mut total = 0;
        let fits = |time: &i128| {
            total += rows.get(time).copied().unwrap_or_default();
            total <= SAMPLED_ROWS
        };
        times.into_iter().step_by(step).take_while(fits).collect()
    }
}

/// The images of the `wanted` records of `part`, which are in order. Those that fit no row are left
/// out.
fn candidates(part: &Part, wanted: &[(usize, i128)], images: Images) -> (Vec<Candidate>, Images) {
    let mut imager = Imager::new(&part.subject, images);
    let mut candidates = Vec::with_capacity(wanted.len());
    let mut times = vec![None; wanted.last().map_or(0, |(record, _)| record + 1)];
    for (record, time) in wanted {
        times[*record] = Some(*time);
    }
    let time_of = |record: usize| times.get(record).copied().flatten();
    part.rows
        .for_each(&|record| time_of(record).is_some(), &mut |number, row| {
            if let Some(Ok(loss)) = time_of(number).map(|time| imager.add(row, time)) {
                candidates.push(Candidate {
                    number,
                    image: imager.images.rows[candidates.len()],
                    loss,
                });
            }
        });
    (candidates, imager.images)
}

/// One record of `part`, in a few words.
pub(super) fn example(part: &Part, record: usize, time: i128) -> String {
    let mut text = String::new();
    part.rows.for_each(&|other| other == record, &mut |_, row| {
        text = describe(row, time)
    });
    text
}
