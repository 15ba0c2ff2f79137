//! Sorting records into files.

mod columns;
mod json;
mod rows;

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use freshet_model::Encoded;
use freshet_model::view::{Any, Kind};

use self::rows::Rows;
use super::Error;

const NANOS_PER_HOUR: u64 = 3_600_000_000_000;

/// The records of one kind and one hour.
#[non_exhaustive]
pub struct TableFile {
    /// Which table it belongs to.
    pub kind: Kind,
    /// Of its records, in nanoseconds since 1970.
    pub times: RangeInclusive<u64>,
    /// The numbers of its records, in rising order.
    pub records: Vec<usize>,
    /// The file.
    pub bytes: Vec<u8>,
}

/// Where a record goes, in the order of sorting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    hour: u64,
    service: usize,
    time: u64,
    row: usize,
    record: usize,
}

/// Makes a file for each table and hour, sorted by service and time. The same records always give
/// the same bytes.
pub fn write(records: &Encoded) -> Result<Vec<TableFile>, Error> {
    let mut tables = BTreeMap::<usize, (Kind, Rows, Vec<Place>)>::new();
    let mut services = HashMap::<Vec<u8>, usize>::new();
    let mut group = 0;
    let mut service = 0;
    records.for_each(|record| {
        if std::mem::replace(&mut group, record.group.number) != group {
            let name = match record.group.resource_attributes.get("service.name") {
                Any::Text(name) => name,
                _ => b"",
            };
            let next = services.len();
            service = *services.entry(name.to_vec()).or_insert(next);
        }
        let empty = || {
            (
                record.kind,
                Rows::with_capacity(records.request_bytes()),
                Vec::new(),
            )
        };
        let (_, rows, places) = tables.entry(record.kind as usize).or_insert_with(empty);
        let time = record.time();
        rows.add(record, time);
        places.push(Place {
            hour: time / NANOS_PER_HOUR,
            service,
            time,
            row: places.len(),
            record: record.number,
        });
    });
    let ranks = ranks(services);
    let mut files = Vec::new();
    for (kind, rows, mut places) in tables.into_values() {
        let columns = rows.finish();
        for place in &mut places {
            place.service = ranks[place.service];
        }
        places.sort_unstable();
        for places in places.chunk_by(|place, next| place.hour == next.hour) {
            let times = || places.iter().map(|place| place.time);
            let mut records = Vec::from_iter(places.iter().map(|place| place.record));
            records.sort_unstable();
            files.push(TableFile {
                kind,
                times: times().min().unwrap_or_default()..=times().max().unwrap_or_default(),
                records,
                bytes: columns.file(&Vec::from_iter(places.iter().map(|place| place.row)))?,
            });
        }
    }
    Ok(files)
}

/// For each service's number, its place in the order of their names.
fn ranks(services: HashMap<Vec<u8>, usize>) -> Vec<usize> {
    let mut ranks = vec![0; services.len()];
    for (rank, number) in BTreeMap::from_iter(services).into_values().enumerate() {
        ranks[number] = rank;
    }
    ranks
}
