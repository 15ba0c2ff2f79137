//! From a file to OTLP requests, each of some of its rows.

pub(super) mod cells;
pub(super) mod layout;
mod lists;
mod put;
mod records;
pub(super) mod roles;
mod row;

use std::collections::HashMap;
use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use freshet_model::Signal;
use freshet_model::wire::put_delimited;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::{ChunkReader, FileReader, RowGroupReader, SerializedFileReader};

use self::cells::Column;
use self::layout::Layout;
use self::roles::Role;
use self::row::Row;
use super::{Error, checksum, metric_field, signal_of};

/// A file is read from its end, so a larger one waits in a temporary file.
const MOST_BYTES_IN_MEMORY: u64 = 16 << 20;
const ROWS_AT_ONCE: usize = 1024;
/// With the next, this decides the order of a file's records, and so never changes.
const REQUEST_BYTES: usize = 2 << 20;
const SHARED: [Role; 15] = [
    Role::Service,
    Role::ServiceNamespace,
    Role::ServiceInstance,
    Role::ResourceAttributes,
    Role::ResourceSchema,
    Role::ScopeName,
    Role::ScopeVersion,
    Role::ScopeAttributes,
    Role::ScopeDropped,
    Role::ScopeSchema,
    // The rest are shared by the points of a metric.
    Role::Name,
    Role::Description,
    Role::Unit,
    Role::Temporality,
    Role::IsMonotonic,
];
const SHARED_BY_ANY: usize = 10;

type Take<'a> = &'a mut dyn FnMut(Signal, Vec<u8>) -> bool;

/// Gives `take` each request, for as long as that returns true. They are not checked.
pub(crate) fn split(source: &mut dyn Read, take: Take<'_>) -> Result<(), Error> {
    // The library trusts some of the counts in a file.
    let splitting = catch_unwind(AssertUnwindSafe(|| hold_and_split(source, take)));
    splitting.unwrap_or(Err(Error::Contradictory))
}

fn hold_and_split(source: &mut dyn Read, take: Take<'_>) -> Result<(), Error> {
    let mut start = Vec::new();
    source.take(MOST_BYTES_IN_MEMORY).read_to_end(&mut start)?;
    if (start.len() as u64) < MOST_BYTES_IN_MEMORY {
        return split_file(Bytes::from(start), take);
    }
    let mut file = tempfile::tempfile()?;
    io::copy(&mut io::Cursor::new(start).chain(source), &mut file)?;
    split_file(file, take)
}

fn split_file(file: impl ChunkReader + 'static, take: Take<'_>) -> Result<(), Error> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file)?;
    let layout = Layout::of(footer.file_metadata())?;
    checksum::check(&file, footer.file_metadata())?;
    let file = SerializedFileReader::new(file)?;
    let signal = signal_of(layout.kind);
    let mut request = Request::default();
    for number in 0..file.num_row_groups() {
        let group = file.get_row_group(number)?;
        let mut columns = open_columns(&*group)?;
        let mut left = usize::try_from(group.metadata().num_rows()).unwrap_or_default();
        while left > 0 {
            let rows = left.min(ROWS_AT_ONCE);
            left -= rows;
            for column in &mut columns {
                if column.read(rows)? != rows {
                    return Err(Error::ShortColumn(column.name()));
                }
            }
            for number in 0..rows {
                request.add(&Row::new(&layout, &columns, number));
                if request.size >= REQUEST_BYTES
                    && !take(signal, std::mem::take(&mut request).finish(&layout))
                {
                    return Ok(());
                }
            }
        }
    }
    if request.size > 0 {
        take(signal, request.finish(&layout));
    }
    Ok(())
}

fn open_columns(group: &dyn RowGroupReader) -> Result<Vec<Column>, Error> {
    let descriptors = group.metadata().schema_descr().columns().iter().enumerate();
    descriptors
        .map(|(number, descriptor)| {
            Ok(Column::new(
                descriptor.clone(),
                group.get_column_reader(number)?,
            ))
        })
        .collect()
}

/// Records under what they share, in the order of first use.
#[derive(Default)]
struct Request {
    groups: Vec<Group>,
    /// By the cells that they share.
    positions: HashMap<Vec<u8>, usize>,
    /// The cells that the last row shares, and its group.
    latest: (Vec<u8>, usize),
    /// Requests of one record each.
    whole: Vec<u8>,
    size: usize,
    key: Vec<u8>,
}

/// The fields of each message around some records, apart from those that lead to them.
#[derive(Default)]
struct Group {
    resource: Vec<u8>,
    scope: Vec<u8>,
    metric: Vec<u8>,
    data: Vec<u8>,
    records: Vec<u8>,
}

impl Request {
    fn add(&mut self, row: &Row<'_>) {
        if let whole @ [_, ..] = row.bytes(Role::Whole) {
            self.size += whole.len();
            return self.whole.extend_from_slice(whole);
        }
        let position = self.position(row);
        let out = &mut self.groups[position].records;
        let before = out.len();
        records::put_record(row, out);
        self.size += out.len() - before;
    }

    fn position(&mut self, row: &Row<'_>) -> usize {
        let is_metric = signal_of(row.kind()) == Signal::Metrics;
        self.key.clear();
        for role in &SHARED[..if is_metric {
            SHARED.len()
        } else {
            SHARED_BY_ANY
        }] {
            row.spell(*role, &mut self.key);
        }
        if self.key == self.latest.0 {
            return self.latest.1;
        }
        let position = self
            .positions
            .get(&self.key)
            .copied()
            .unwrap_or(self.groups.len());
        if position == self.groups.len() {
            let mut group = Group::default();
            records::put_resource(row, &mut group.resource);
            records::put_scope(row, &mut group.scope);
            records::put_metric(row, &mut group.metric, &mut group.data);
            self.size += self.key.len();
            self.groups.push(group);
            self.positions.insert(self.key.clone(), position);
        }
        std::mem::swap(&mut self.key, &mut self.latest.0);
        self.latest.1 = position;
        position
    }

    fn finish(self, layout: &Layout) -> Vec<u8> {
        let mut request = Vec::with_capacity(self.size);
        for mut group in self.groups {
            if signal_of(layout.kind) == Signal::Metrics {
                put_delimited(
                    metric_field(layout.kind),
                    &[&group.records, &group.data],
                    &mut group.metric,
                );
                group.records.clear();
                put_delimited(2, &[&group.metric], &mut group.records);
            }
            put_delimited(2, &[&group.scope, &group.records], &mut group.resource);
            put_delimited(1, &[&group.resource], &mut request);
        }
        request.extend(self.whole);
        request
    }
}
