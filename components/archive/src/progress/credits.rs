//! The rows that each finished unit answers for, by which its progress is checked against the
//! tables.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use freshet_model::{RowCount, Signal, TableMinute, Token};
use freshet_runtime::{Change, StorageError};
use prost::Message;

use super::format::{self, CreditRecord, CreditedMember, MinuteRecord, signal_number};
use super::{Journal, ObjectId, Unit, damaged, object_id};

/// What is noted beside a finished unit whose records were compared.
#[derive(Debug, Clone)]
pub(crate) struct UnitCredit {
    /// Stands for the tables, and for what counts as a match. Under others, the rows prove nothing.
    pub setup: Token,
    pub rows: Vec<(TableMinute, RowCount)>,
    /// The seconds that its members' partitions lie in.
    pub partitions: Range<i64>,
    /// Its run deleted what it had stored.
    pub was_deleting: bool,
    /// Some record may be missing, or was not compared.
    pub is_in_doubt: bool,
    /// That is because a row that was found may be another record's.
    pub is_ambiguous: bool,
    /// Some record has a row that holds less than it does.
    pub has_partial_rows: bool,
}

/// A finished unit, as its credit tells of it.
pub(crate) struct Credited {
    pub unit: u64,
    pub credit: UnitCredit,
    /// Each object, with a hash of its key.
    pub members: Vec<(ObjectId, u64)>,
    /// Its progress is gone. It is remembered only because objects in its minutes may be gone.
    pub is_forgotten: bool,
    folders: Vec<Vec<u8>>,
}

/// Stands for every version of a key.
pub(crate) fn long_key_hash(key: &str) -> u64 {
    u128::from_le_bytes(*Token::default().child(key).as_bytes()) as u64
}

impl Journal {
    pub(super) fn put_credit(&self, unit: &Unit, credit: &UnitCredit) -> Change {
        let objects = || unit.members.iter().map(|member| &member.object);
        let folders = BTreeSet::from_iter(objects().map(|object| self.keys.folder(&object.key)));
        let credited = Credited {
            unit: unit.id,
            credit: credit.clone(),
            members: objects()
                .map(|object| (object_id(object), long_key_hash(&object.key)))
                .collect(),
            is_forgotten: false,
            folders: folders.into_iter().collect(),
        };
        self.put_credited(unit.signal, &credited)
    }

    fn put_credited(&self, signal: Signal, credited: &Credited) -> Change {
        let credit = &credited.credit;
        let minute = |(place, count): &(TableMinute, RowCount)| MinuteRecord {
            exporter: place.exporter.to_string(),
            table: place.table.to_string(),
            minute: place.minute,
            rows: count.rows,
            checksum: count.checksum,
        };
        let member = |(object, key_hash): &(ObjectId, u64)| CreditedMember {
            object: object.to_vec(),
            key_hash: *key_hash,
        };
        let record = CreditRecord {
            setup: credit.setup.as_bytes().to_vec(),
            minutes: credit.rows.iter().map(minute).collect(),
            first_second: credit.partitions.start,
            end_second: credit.partitions.end,
            was_deleting: credit.was_deleting,
            is_in_doubt: credit.is_in_doubt,
            is_ambiguous: credit.is_ambiguous,
            has_partial_rows: credit.has_partial_rows,
            members: credited.members.iter().map(member).collect(),
            is_forgotten: credited.is_forgotten,
            folders: credited.folders.clone(),
        };
        Change::Put(
            self.credit_key(signal, credited.unit),
            record.encode_to_vec(),
        )
    }

    fn credit_key(&self, signal: Signal, unit: u64) -> Vec<u8> {
        format::with_unit(self.keys.credits(signal_number(signal)), unit)
    }

    /// Every credit of `signal`.
    pub async fn credits(&self, signal: Signal) -> Result<Vec<Credited>, StorageError> {
        let stored = self
            .storage
            .scan(&self.keys.credits(signal_number(signal)))
            .await?;
        let read = |(key, value): (Vec<u8>, Vec<u8>)| {
            read_credit(&key, &value).ok_or_else(|| damaged("a unit's rows"))
        };
        stored.into_iter().map(read).collect()
    }

    /// Makes the records of `units` unread again. Those that are marked as forgotten stay known.
    pub async fn forget_units(
        &self,
        signal: Signal,
        units: &mut [Credited],
    ) -> Result<(), StorageError> {
        let mut changes = Vec::new();
        for unit in units {
            let entries = std::mem::take(&mut unit.folders).into_iter();
            changes
                .extend(entries.map(|folder| Change::Delete(format::with_unit(folder, unit.unit))));
            changes.push(if unit.is_forgotten {
                self.put_credited(signal, unit)
            } else {
                Change::Delete(self.credit_key(signal, unit.unit))
            });
        }
        if changes.is_empty() {
            return Ok(());
        }
        self.storage.commit(changes).await
    }

    /// From now on, only `units` and those that finish later count as progress in `signal`.
    pub fn trust_only(&self, signal: Signal, units: HashSet<u64>) {
        self.units().trusted.insert(signal, units);
    }
}

fn read_credit(key: &[u8], value: &[u8]) -> Option<Credited> {
    let record = CreditRecord::decode(value).ok()?;
    let rows = record.minutes.into_iter().map(|minute| {
        let place = TableMinute {
            exporter: minute.exporter.into(),
            table: minute.table.into(),
            minute: minute.minute,
        };
        let count = RowCount {
            rows: minute.rows,
            checksum: minute.checksum,
        };
        (place, count)
    });
    let member = |member: CreditedMember| Some((member.object.try_into().ok()?, member.key_hash));
    Some(Credited {
        unit: format::unit_of(key)?,
        credit: UnitCredit {
            setup: Token::from_bytes(record.setup.try_into().ok()?),
            rows: rows.collect(),
            partitions: record.first_second..record.end_second,
            was_deleting: record.was_deleting,
            is_in_doubt: record.is_in_doubt,
            is_ambiguous: record.is_ambiguous,
            has_partial_rows: record.has_partial_rows,
        },
        members: record
            .members
            .into_iter()
            .map(member)
            .collect::<Option<_>>()?,
        is_forgotten: record.is_forgotten,
        folders: record.folders,
    })
}
