//! A replay's checkpoint: the units that are pending, and what is finished of each object.
//!
//! A unit is written when sealed, before it is sent. Finishing it swaps that record for its
//! members' entries in one commit, so every record of an object is always in one state: unread, in
//! exactly one pending unit, or finished.

mod cache;
mod credits;
mod emptied;
mod format;
mod object;
mod processors;
mod restart;
mod times;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use freshet_model::{JobId, Origin, Signal, Token};
use freshet_runtime::{Change, Snapshot, Storage, StorageError};
use prost::Message;

pub(crate) use self::cache::ProgressCache;
pub(crate) use self::credits::{Credited, UnitCredit, long_key_hash};
use self::format::{
    EntryRecord, FinishedRecord, JobRecord, Keys, MemberRecord, SIGNALS, UnitRecord, key_hash,
};
pub(crate) use self::format::{ObjectId, object_id, signal_number};
pub(crate) use self::object::{KeepReasons, ObjectProgress, Totals, UNKNOWN_TOTALS};
pub(crate) use self::processors::Pipelines;
pub(crate) use self::restart::Restart;
pub(crate) use self::times::Times;
use crate::allowance::Skew;
use crate::layout::split_key;
use crate::shard::Shard;
use crate::store::Object;

/// Some records of one object, all of the unit's signal.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Member {
    pub object: Object,
    pub range: Range<usize>,
    pub totals: Totals,
    /// Only the records of the range that have these times.
    pub times: Times,
    /// How many records of the range are not sent, for their time or by the condition.
    pub left_out: usize,
    /// The observed time that its log records without a time were given, or 0. A unit that is sent
    /// again needs the same.
    pub stamp: u64,
    pub skew: Skew,
    /// What malformed fields in its object have earned it.
    pub keep_reasons: KeepReasons,
    /// For an object that is read as a stream in this run, the stored bytes that it stands for.
    pub streamed_bytes: Option<u64>,
}

impl Member {
    pub fn records(&self) -> usize {
        self.range.len().saturating_sub(self.left_out)
    }

    /// The part of its object's stored size that it stands for, in a replay of `signals`.
    pub fn share_of_bytes(&self, signals: &[Signal]) -> u64 {
        if self.streamed_bytes.is_some() || self.totals == UNKNOWN_TOTALS {
            return self.streamed_bytes.unwrap_or_default();
        }
        let total: usize = signals
            .iter()
            .map(|signal| self.totals[signal_number(*signal)])
            .sum();
        (self.object.size as f64
            * if total == 0 {
                1.0
            } else {
                self.range.len() as f64 / total as f64
            }) as u64
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Unit {
    pub id: u64,
    /// The format in which it was sealed.
    pub version: u32,
    pub signal: Signal,
    pub fingerprint: Vec<u8>,
    pub partition_second: i64,
    pub members: Vec<Member>,
    /// It has failed before any of it could be stored.
    pub is_unsent: bool,
}

/// A unit that needs no more sending.
pub(crate) struct Finished {
    pub unit: Unit,
    /// Of each member.
    pub keep_reasons: Vec<KeepReasons>,
    pub destination: Option<Token>,
    /// For each member, the numbers of the records that stay unread, in order.
    pub to_retry: Option<Vec<Vec<usize>>>,
    pub credit: Option<UnitCredit>,
}

#[derive(Debug)]
struct Job {
    id: JobId,
    next_unit: u64,
    /// The seconds that its runs' ranges lie in, if that is known.
    covered: Option<Range<i64>>,
}

/// Where each signal is stored now, with `None` for nowhere. A signal that has no pipeline, or
/// whose exporters could not be prepared, has no entry.
pub(crate) type Destinations = BTreeMap<Signal, Option<Token>>;

pub(crate) struct Journal {
    storage: Arc<dyn Storage>,
    keys: Keys,
    pub job: JobId,
    shards: u32,
    /// The seconds that the ranges of this run and the earlier ones lie in.
    covered: Range<i64>,
    /// Lower ids belong to earlier runs.
    pub first_unit: u64,
    /// The units that earlier runs left pending.
    pub inherited: BTreeSet<u64>,
    units: Mutex<UnitIds>,
}

struct UnitIds {
    next: u64,
    pending: BTreeSet<u64>,
    /// For each signal whose tables decide, the finished units that they bear out.
    trusted: BTreeMap<Signal, HashSet<u64>>,
}

impl Journal {
    /// Opens the progress of `receiver` through `source`, and returns it with the units that are
    /// pending.
    pub async fn open(
        storage: Arc<dyn Storage>,
        receiver: &str,
        source: &str,
        shard: Shard,
        seconds: Range<i64>,
    ) -> Result<(Self, Vec<Unit>), StorageError> {
        let keys = Keys::new(receiver, source);
        let job = match storage.get(&keys.job()).await? {
            Some(stored) => read_job(&stored, shard)?,
            None => Job {
                id: JobId::new_v4(),
                next_unit: 0,
                covered: None,
            },
        };
        let first_unit = job.next_unit;
        let earlier = job.covered.unwrap_or(seconds.clone());
        let pending = read_pending(&*storage, &keys).await?;
        let inherited: BTreeSet<_> = pending.iter().map(|unit| unit.id).collect();
        let units = Mutex::new(UnitIds {
            next: first_unit,
            pending: inherited.clone(),
            trusted: BTreeMap::new(),
        });
        Ok((
            Self {
                storage,
                keys,
                job: job.id,
                covered: earlier.start.min(seconds.start)..earlier.end.max(seconds.end),
                shards: shard.count,
                first_unit,
                inherited,
                units,
            },
            pending,
        ))
    }

    /// Gives the members an id and stores them. Calls must not overlap, or the stored next id could
    /// go back.
    pub async fn seal(
        &self,
        signal: Signal,
        pipelines: Pipelines,
        partition_second: i64,
        members: Vec<Member>,
    ) -> Result<Unit, StorageError> {
        let id = {
            let mut units = self.units();
            let id = units.next;
            units.next += 1;
            units.pending.insert(id);
            id
        };
        let fingerprint = pipelines.fingerprint.as_bytes().to_vec();
        let unit = Unit {
            id,
            version: format::VERSION,
            signal,
            fingerprint,
            partition_second,
            members,
            is_unsent: false,
        };
        let job = JobRecord {
            version: format::VERSION,
            id: self.job.as_bytes().to_vec(),
            next_unit: id + 1,
            shards: self.shards,
            first_second: self.covered.start,
            end_second: self.covered.end,
        };
        let put_job = Change::Put(self.keys.job(), job.encode_to_vec());
        self.storage
            .commit(vec![
                put_job,
                self.put_processors(signal, pipelines),
                self.put_unit(&unit),
            ])
            .await?;
        Ok(unit)
    }

    /// Stores a pending unit that members have left. A member must never come back under a token
    /// sent without it.
    pub async fn reseal(&self, unit: &Unit) -> Result<(), StorageError> {
        self.storage.commit(vec![self.put_unit(unit)]).await
    }

    /// The units that are pending now.
    pub async fn pending(&self) -> Result<Vec<Unit>, StorageError> {
        read_pending(&*self.storage, &self.keys).await
    }

    /// Makes the records of a pending unit unread again.
    pub async fn abandon(&self, unit: &Unit) -> Result<(), StorageError> {
        let key = format::with_unit(self.keys.units(), unit.id);
        self.storage.commit(vec![Change::Delete(key)]).await?;
        self.units().pending.remove(&unit.id);
        Ok(())
    }

    /// Whether this run or an earlier one has sealed a unit.
    pub fn has_sealed(&self) -> bool {
        self.units().next > 0
    }

    pub fn origin(&self, unit: &Unit) -> Origin {
        let mut members = Vec::new();
        for Member { object, range, .. } in &unit.members {
            members.extend(object_id(object));
            members.extend(
                [range.start, range.end]
                    .into_iter()
                    .flat_map(|end| (end as u64).to_be_bytes()),
            );
        }
        let mut origin = Origin::new(self.job, unit.id, Token::default().child(members))
            .through(unit.signal.name());
        origin.lowest_unfinished = self.units().pending.first().copied().unwrap_or(unit.id);
        origin.partition_second = unit.partition_second;
        origin.sealed_in_format_1 = unit.version == 1;
        origin
    }

    /// Finishes `units` and stores `snapshots`, all at once.
    pub async fn finish(
        &self,
        units: &[Finished],
        snapshots: Vec<Snapshot>,
    ) -> Result<(), StorageError> {
        let mut changes = Vec::new();
        for finished in units {
            let unit = &finished.unit;
            let destination = &finished.destination;
            let mut folders: BTreeMap<&str, Vec<EntryRecord>> = BTreeMap::new();
            for (place, member) in unit.members.iter().enumerate() {
                let unread = finished
                    .to_retry
                    .as_ref()
                    .map_or(&[][..], |unread| &unread[place]);
                let entries = entries(member, finished.keep_reasons[place], unread);
                folders
                    .entry(split_key(&member.object.key).0)
                    .or_default()
                    .extend(entries);
            }
            folders.retain(|_, entries| !entries.is_empty());
            changes.extend(
                finished
                    .credit
                    .iter()
                    .map(|credit| self.put_credit(unit, credit)),
            );
            changes.push(Change::Delete(format::with_unit(
                self.keys.units(),
                unit.id,
            )));
            changes.extend(folders.into_iter().map(|(folder, entries)| {
                let signal = signal_number(unit.signal) as u32;
                let destination = stored_form(*destination);
                let record = FinishedRecord {
                    signal,
                    entries,
                    destination,
                };
                Change::Put(
                    format::with_unit(self.keys.folder(folder), unit.id),
                    record.encode_to_vec(),
                )
            }));
        }
        changes.extend(
            snapshots
                .into_iter()
                .map(|snapshot| Change::Put(self.keys.snapshot(&snapshot.name), snapshot.bytes)),
        );
        self.storage.commit(changes).await?;
        for Finished { unit, .. } in units {
            let mut ids = self.units();
            ids.pending.remove(&unit.id);
            if let Some(trusted) = ids.trusted.get_mut(&unit.signal) {
                trusted.insert(unit.id);
            }
        }
        Ok(())
    }

    /// The progress of every object in `folder` of which anything is finished.
    pub async fn folder(
        &self,
        folder: &str,
        now: &Destinations,
    ) -> Result<HashMap<ObjectId, ObjectProgress>, StorageError> {
        let mut objects = HashMap::new();
        for (key, value) in self.storage.scan(&self.keys.folder(folder)).await? {
            self.read_finished(&key, &value, now, &mut objects)
                .ok_or_else(|| damaged(&format!("the folder {folder:?}")))?;
        }
        Ok(objects)
    }

    /// Whether an earlier run had finished what is finished of an object, and left none of it
    /// pending.
    pub fn was_done_before(&self, progress: &ObjectProgress) -> bool {
        self.was_finished_earlier(progress.last_unit)
    }

    fn was_finished_earlier(&self, unit: u64) -> bool {
        unit < self.first_unit && !self.inherited.contains(&unit)
    }

    pub async fn snapshots(&self) -> Result<Vec<Snapshot>, StorageError> {
        let prefix = self.keys.snapshot("");
        let stored = self.storage.scan(&prefix).await?.into_iter();
        Ok(stored
            .map(|(key, bytes)| Snapshot {
                name: String::from_utf8_lossy(&key[prefix.len()..]).into(),
                bytes,
            })
            .collect())
    }

    fn read_finished(
        &self,
        key: &[u8],
        value: &[u8],
        now: &Destinations,
        objects: &mut HashMap<ObjectId, ObjectProgress>,
    ) -> Option<()> {
        let record = FinishedRecord::decode(value).ok()?;
        let unit = format::unit_of(key)?;
        let signal = *SIGNALS.get(record.signal as usize)?;
        let is_trusted = self
            .units()
            .trusted
            .get(&signal)
            .map(|units| units.contains(&unit));
        let whereabouts = match (is_trusted, now.get(&signal)) {
            (Some(false), _) => return Some(()),
            (Some(true), _) => KeepReasons::default(),
            (None, Some(now)) => {
                KeepReasons::ELSEWHERE.when(stored_form(*now) != record.destination)
            }
            (None, None) => KeepReasons::UNCHECKED,
        };
        for entry in record.entries {
            let progress = objects.entry(entry.object.try_into().ok()?).or_default();
            progress.learn_totals(read_totals(&entry.totals)?);
            progress.keep_reasons |= whereabouts;
            progress.key_hash = entry.key_hash;
            progress.note_skew(
                signal,
                Skew {
                    early: entry.seconds_early,
                    late: entry.seconds_late,
                },
            );
            let range = entry.start as usize..entry.end as usize;
            progress.finish(
                unit,
                signal,
                range,
                Times(entry.times),
                KeepReasons(entry.keep_reasons),
            );
        }
        Some(())
    }

    fn put_unit(&self, unit: &Unit) -> Change {
        let members = unit.members.iter().map(
            |Member {
                 object,
                 range,
                 totals,
                 times,
                 left_out,
                 stamp,
                 skew,
                 keep_reasons,
                 ..
             }| MemberRecord {
                key: object.key.clone(),
                version: object.version.clone(),
                size: object.size,
                start: range.start as u64,
                end: range.end as u64,
                totals: totals.map(|total| total as u64).to_vec(),
                times: times.0.clone(),
                left_out: *left_out as u64,
                stamp: *stamp,
                keep_reasons: keep_reasons.0,
                seconds_early: skew.early,
                seconds_late: skew.late,
            },
        );
        let signal = signal_number(unit.signal) as u32;
        let record = UnitRecord {
            version: unit.version,
            signal,
            fingerprint: unit.fingerprint.clone(),
            partition_second: unit.partition_second,
            members: members.collect(),
            is_unsent: unit.is_unsent,
        };
        Change::Put(
            format::with_unit(self.keys.units(), unit.id),
            record.encode_to_vec(),
        )
    }

    fn units(&self) -> MutexGuard<'_, UnitIds> {
        self.units.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The entries that finish `member`, all but its records that are numbered `unread`.
fn entries(member: &Member, keep_reasons: KeepReasons, unread: &[usize]) -> Vec<EntryRecord> {
    let starts = std::iter::once(member.range.start).chain(unread.iter().map(|number| number + 1));
    let ends = unread.iter().copied().chain([member.range.end]);
    let ranges = starts
        .zip(ends)
        .filter(|(start, end)| start < end || unread.is_empty());
    let entry = |(start, end): (usize, usize)| EntryRecord {
        object: object_id(&member.object).to_vec(),
        key_hash: key_hash(&member.object.key),
        start: start as u64,
        end: end as u64,
        totals: member.totals.map(|total| total as u64).to_vec(),
        keep_reasons: keep_reasons.0 & !KeepReasons::TO_RETRY.0,
        times: member.times.0.clone(),
        left_out: member.left_out as u64,
        seconds_early: member.skew.early,
        seconds_late: member.skew.late,
    };
    ranges.map(entry).collect()
}

async fn read_pending(storage: &dyn Storage, keys: &Keys) -> Result<Vec<Unit>, StorageError> {
    let stored = storage.scan(&keys.units()).await?;
    let read = |(key, value): &(Vec<u8>, Vec<u8>)| {
        read_unit(key, value).ok_or_else(|| damaged("a pending unit"))
    };
    stored.iter().map(read).collect()
}

fn damaged(what: &str) -> StorageError {
    StorageError(format!(
        "the checkpoint is damaged: its record of {what} cannot be read"
    ))
}

fn read_job(stored: &[u8], shard: Shard) -> Result<Job, StorageError> {
    let job = JobRecord::decode(stored).map_err(|_| damaged("the job"))?;
    if !(format::OLDEST_VERSION..=format::VERSION).contains(&job.version) {
        let found = job.version;
        let known = format::VERSION;
        return Err(StorageError(format!(
            "the checkpoint has format {found}, and this release reads up to format {known}"
        )));
    }
    if job.shards.max(1) != shard.count {
        return Err(StorageError(shard.refusal(job.shards.max(1))));
    }
    Ok(Job {
        id: JobId::from_slice(&job.id).map_err(|_| damaged("the job"))?,
        next_unit: job.next_unit,
        covered: Some(job.first_second..job.end_second).filter(|seconds| !seconds.is_empty()),
    })
}

fn read_totals(stored: &[u64]) -> Option<Totals> {
    Some(
        <[u64; SIGNALS.len()]>::try_from(stored)
            .ok()?
            .map(|total| total as usize),
    )
}

fn read_unit(key: &[u8], value: &[u8]) -> Option<Unit> {
    let UnitRecord {
        signal,
        fingerprint,
        members,
        partition_second,
        version,
        is_unsent,
    } = UnitRecord::decode(value).ok()?;
    let members = members.into_iter().map(|member| {
        Some(Member {
            totals: read_totals(&member.totals)?,
            object: Object::new(member.key, member.version, member.size),
            range: member.start as usize..member.end as usize,
            times: Times(member.times),
            left_out: member.left_out as usize,
            stamp: member.stamp,
            keep_reasons: KeepReasons(member.keep_reasons),
            streamed_bytes: None,
            skew: Skew {
                early: member.seconds_early,
                late: member.seconds_late,
            },
        })
    });
    let signal = *SIGNALS.get(signal as usize)?;
    Some(Unit {
        version: version.max(format::OLDEST_VERSION),
        id: format::unit_of(key)?,
        signal,
        fingerprint,
        partition_second,
        members: members.collect::<Option<_>>()?,
        is_unsent,
    })
}

fn stored_form(destination: Option<Token>) -> Vec<u8> {
    destination
        .map(|token| token.as_bytes().to_vec())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(key: &str, range: Range<usize>) -> Member {
        let object = Object::new(key.into(), "v".into(), 9);
        let skew = Skew { early: 1, late: 2 };
        Member {
            object,
            range,
            totals: [0, 0, 10],
            times: Times::ALL,
            left_out: 0,
            stamp: 3,
            skew,
            keep_reasons: KeepReasons::REPAIRED,
            streamed_bytes: None,
        }
    }

    #[tokio::test]
    async fn a_reopened_journal_has_the_same_pending_units_tokens_and_progress() {
        let storage = Arc::new(freshet_runtime::InMemory::new(true));
        let (journal, _) = Journal::open(storage.clone(), "r", "s3://b/", Shard::WHOLE, 0..60)
            .await
            .unwrap();
        let first = journal
            .seal(
                Signal::Traces,
                Pipelines::default(),
                7,
                vec![member("p/a", 0..4)],
            )
            .await
            .unwrap();
        let second = journal
            .seal(
                Signal::Traces,
                Pipelines::default(),
                7,
                vec![member("p/a", 4..10)],
            )
            .await
            .unwrap();
        let now = Destinations::from([(Signal::Traces, None)]);
        journal
            .finish(
                &[Finished {
                    unit: second,
                    keep_reasons: vec![KeepReasons::DROPPED],
                    destination: None,
                    to_retry: None,
                    credit: None,
                }],
                Vec::new(),
            )
            .await
            .unwrap();

        let (reopened, pending) =
            Journal::open(storage.clone(), "r", "s3://b/", Shard::WHOLE, 0..60)
                .await
                .unwrap();
        assert_eq!(pending, std::slice::from_ref(&first));
        assert_eq!(
            (reopened.first_unit, reopened.origin(&first).token()),
            (2, journal.origin(&first).token())
        );
        let progress =
            &reopened.folder("p/", &now).await.unwrap()[&object_id(&first.members[0].object)];
        assert_eq!(
            (
                progress.missing(Signal::Traces, &Times::ALL),
                progress.keep_reasons
            ),
            (vec![(0..4, Times::ALL)], KeepReasons::DROPPED)
        );
        assert_eq!(progress.skew(&[Signal::Traces]), first.members[0].skew);

        let (other, pending) = Journal::open(storage, "r", "s3://other/", Shard::WHOLE, 0..60)
            .await
            .unwrap();
        assert!(pending.is_empty() && other.folder("p/", &now).await.unwrap().is_empty());
    }

    #[test]
    fn a_later_format_is_refused() {
        let stored = JobRecord {
            version: 3,
            id: vec![0; 16],
            ..JobRecord::default()
        }
        .encode_to_vec();
        assert!(
            read_job(&stored, Shard::WHOLE)
                .unwrap_err()
                .0
                .contains("has format 3")
        );
    }
}
