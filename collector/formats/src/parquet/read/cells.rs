//! Reading a stored column some rows at a time, whatever its type.

use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::Result;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

const NANOS_PER_SECOND: i64 = 1_000_000_000;

#[derive(Clone, Default, PartialEq)]
pub(super) enum Cell {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    Bytes(ByteArray),
}

impl Cell {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes.data(),
            _ => b"",
        }
    }

    pub fn int(&self) -> Option<i64> {
        match self {
            Self::Bool(flag) => Some((*flag).into()),
            Self::Int(number) => Some(*number),
            Self::Double(number) => Some(*number as i64),
            Self::Bytes(_) | Self::Null => str::from_utf8(self.bytes()).ok()?.parse().ok(),
        }
    }

    pub fn double(&self) -> Option<f64> {
        match self {
            Self::Double(number) => Some(*number),
            other => other.int().map(|number| number as f64),
        }
    }
}

/// A value of a row, or the place of a list that has none.
#[derive(Clone)]
pub(super) struct Entry {
    pub cell: Cell,
    /// It is an item of the innermost list, if the column has one.
    pub is_item: bool,
    /// It goes on with the list inside a list that the one before is in.
    pub continues: bool,
}

pub(super) struct Column {
    descriptor: ColumnDescPtr,
    reader: ColumnReader,
    entries: Vec<Entry>,
    /// Where each row begins in `entries`, and where the last ends.
    starts: Vec<usize>,
}

/// How many nanoseconds one of its units is, if it is a timestamp.
pub(in crate::parquet) fn nanos_per_unit(column: &ColumnDescriptor) -> Option<i64> {
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(timestamp)), _) => Some(match timestamp.unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1000,
            TimeUnit::NANOS => 1,
        }),
        (_, ConvertedType::TIMESTAMP_MILLIS) => Some(1_000_000),
        (_, ConvertedType::TIMESTAMP_MICROS) => Some(1000),
        _ => None,
    }
}

impl Column {
    pub fn new(descriptor: ColumnDescPtr, reader: ColumnReader) -> Self {
        Self {
            descriptor,
            reader,
            entries: Vec::new(),
            starts: Vec::new(),
        }
    }

    pub fn name(&self) -> String {
        self.descriptor.path().string()
    }

    pub fn is_list(&self) -> bool {
        self.descriptor.max_rep_level() > 0
    }

    /// The nanoseconds since 1970 that one of its cells stands for. ClickHouse writes seconds in 32
    /// bits, and other plain numbers are nanoseconds.
    pub fn time(&self, cell: &Cell) -> u64 {
        let unit = match self.reader {
            ColumnReader::Int32ColumnReader(_) => NANOS_PER_SECOND,
            _ => 1,
        };
        match cell {
            Cell::Bytes(text) => text
                .as_utf8()
                .ok()
                .and_then(|text| crate::times::Clock::UTC.read(text)),
            number => number
                .int()
                .map(|time| time.wrapping_mul(unit).cast_unsigned()),
        }
        .unwrap_or_default()
    }

    pub fn row(&self, row: usize) -> &[Entry] {
        &self.entries[self.starts[row]..self.starts[row + 1]]
    }

    /// Replaces the rows that it holds with up to so many more, and says how many there were.
    pub fn read(&mut self, rows: usize) -> Result<usize> {
        let descriptor = &*self.descriptor;
        let unit = nanos_per_unit(descriptor).unwrap_or(1);
        let is_unsigned = descriptor.converted_type() == ConvertedType::UINT_32;
        let widened = |number: i32| match is_unsigned {
            true => i64::from(number.cast_unsigned()),
            false => number.into(),
        };
        let batch = match &mut self.reader {
            ColumnReader::BoolColumnReader(reader) => Batch::read(reader, rows, Cell::Bool),
            ColumnReader::Int32ColumnReader(reader) => {
                Batch::read(reader, rows, |number| Cell::Int(widened(number)))
            }
            ColumnReader::Int64ColumnReader(reader) => {
                Batch::read(reader, rows, |number| Cell::Int(number.wrapping_mul(unit)))
            }
            ColumnReader::Int96ColumnReader(reader) => {
                Batch::read(reader, rows, |time| Cell::Int(time.to_nanos()))
            }
            ColumnReader::FloatColumnReader(reader) => {
                Batch::read(reader, rows, |number| Cell::Double(number.into()))
            }
            ColumnReader::DoubleColumnReader(reader) => Batch::read(reader, rows, Cell::Double),
            ColumnReader::ByteArrayColumnReader(reader) => Batch::read(reader, rows, Cell::Bytes),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                Batch::read(reader, rows, |bytes| Cell::Bytes(bytes.into()))
            }
        }?;
        self.entries.clear();
        self.starts.clear();
        let mut cells = batch.cells.into_iter();
        for level in 0..batch.levels {
            let definition = batch.definitions.get(level).copied().unwrap_or_default();
            let repetition = batch.repetitions.get(level).copied().unwrap_or_default();
            if repetition == 0 {
                self.starts.push(self.entries.len());
            }
            let cell = (definition == descriptor.max_def_level()).then(|| cells.next());
            self.entries.push(Entry {
                cell: cell.flatten().unwrap_or_default(),
                is_item: definition >= descriptor.repeated_ancestor_def_level(),
                continues: repetition > 1,
            });
        }
        self.starts.push(self.entries.len());
        Ok(self.starts.len() - 1)
    }
}

struct Batch {
    cells: Vec<Cell>,
    levels: usize,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

impl Batch {
    fn read<T: DataType>(
        reader: &mut ColumnReaderImpl<T>,
        rows: usize,
        cell: impl Fn(T::T) -> Cell,
    ) -> Result<Self> {
        let mut values = Vec::new();
        let mut definitions = Vec::new();
        let mut repetitions = Vec::new();
        let (.., levels) = reader.read_records(
            rows,
            Some(&mut definitions),
            Some(&mut repetitions),
            &mut values,
        )?;
        Ok(Self {
            cells: values.into_iter().map(cell).collect(),
            levels,
            definitions,
            repetitions,
        })
    }
}
