//! Cells gathered by column, and a file of some of their rows.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type,
};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{BloomFilterPosition, EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::ColumnPath;

use crate::parquet::{LAYOUT, LAYOUT_KEY, checksum};

const ROW_GROUP_ROWS: usize = 100_000;
/// Higher levels take twice as long, for a few percent.
const ZSTD_LEVEL: i32 = 1;
/// A column whose different values take more is written plainly.
const DICTIONARY_BYTES: usize = 128 << 10;
/// Such a page is still in the processor's cache when it is compressed.
const PAGE_BYTES: usize = 256 << 10;
const BLOOM_FALSE_POSITIVES: f64 = 0.02;

/// A column's type, and what its values are like.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Type {
    Bool,
    Int32,
    Int64,
    Double,
    /// Microseconds since 1970.
    Timestamp,
    /// Nanoseconds since 1970.
    Nanos,
    /// Text that queries select by.
    Label,
    /// Text that is nearly always different.
    Id,
    /// Long text, whose order means nothing.
    Text,
    Binary,
    Int64List,
    DoubleList,
}

struct Column {
    name: &'static str,
    kind: Type,
    /// A number's bits, or where its bytes lie.
    cells: Vec<Cell>,
}

#[derive(Clone, Copy, Default)]
pub(super) enum Cell {
    #[default]
    Null,
    Bits(u64),
    Stored {
        start: usize,
        length: u32,
    },
}

/// Every row must add the same columns in the same order. The first decides which there are.
#[derive(Default)]
pub(super) struct Columns {
    columns: Vec<Column>,
    next: usize,
    /// Texts, and the numbers of lists.
    bytes: Vec<u8>,
}

/// Columns that take no more rows.
pub(super) struct Finished {
    columns: Vec<Column>,
    bytes: Bytes,
}

impl Columns {
    /// Growing would copy the texts, and hold them twice.
    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(bytes),
            ..Self::default()
        }
    }

    #[inline]
    pub fn add(&mut self, name: &'static str, kind: Type, cell: Cell) {
        if self.next == self.columns.len() {
            let cells = Vec::new();
            self.columns.push(Column { name, kind, cells });
        }
        self.columns[self.next].cells.push(cell);
        self.next += 1;
    }

    /// A cell of what `write` appends. If that is nothing, it is null.
    #[inline]
    pub fn store(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Cell {
        let start = self.bytes.len();
        write(&mut self.bytes);
        match (self.bytes.len() - start) as u32 {
            0 => Cell::Null,
            length => Cell::Stored { start, length },
        }
    }

    pub fn end_row(&mut self) {
        self.next = 0;
    }

    pub fn finish(self) -> Finished {
        Finished {
            columns: self.columns,
            bytes: self.bytes.into(),
        }
    }
}

impl Finished {
    /// The file that has these `rows`, in this order.
    pub fn file(&self, rows: &[usize]) -> Result<Vec<u8>> {
        let fields = String::from_iter(self.columns.iter().map(Column::declaration));
        let schema = parse_message_type(&format!("message otlp {{ {fields} }}"))?;
        let properties = self.properties(rows.len().min(ROW_GROUP_ROWS))?;
        let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), Arc::new(properties))?;
        for rows in rows.chunks(ROW_GROUP_ROWS) {
            let mut group = file.next_row_group()?;
            for column in &self.columns {
                if let Some(mut writer) = group.next_column()? {
                    column.write(rows, &self.bytes, &mut writer)?;
                    writer.close()?;
                }
            }
            group.close()?;
        }
        let mut bytes = file.into_inner()?;
        checksum::seal(&mut bytes);
        Ok(bytes)
    }

    fn properties(&self, rows: usize) -> Result<WriterProperties> {
        let layout = KeyValue::new(LAYOUT_KEY.to_owned(), LAYOUT.to_string());
        let sum = KeyValue::new(checksum::KEY.to_owned(), checksum::BLANK.to_owned());
        let mut properties = WriterProperties::builder()
            .set_created_by(checksum::CREATOR.to_owned())
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_data_page_size_limit(PAGE_BYTES)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            // A search then gets the filters with the footer, as the end of the file.
            .set_bloom_filter_position(BloomFilterPosition::End)
            .set_key_value_metadata(Some(vec![layout, sum]));
        for column in &self.columns {
            let path = || ColumnPath::from(column.name);
            properties = match column.kind {
                Type::Timestamp | Type::Nanos => properties
                    .set_column_dictionary_enabled(path(), false)
                    .set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED),
                Type::Id | Type::Binary => properties
                    .set_column_dictionary_enabled(path(), false)
                    .set_column_statistics_enabled(path(), EnabledStatistics::None),
                Type::Text => {
                    properties.set_column_statistics_enabled(path(), EnabledStatistics::None)
                }
                _ => properties,
            };
            if column.name == "trace_id" {
                properties = properties
                    .set_column_bloom_filter_fpp(path(), BLOOM_FALSE_POSITIVES)
                    .set_column_bloom_filter_max_ndv(path(), rows as u64);
            }
        }
        Ok(properties.build())
    }
}

impl Cell {
    fn bits(self) -> Option<u64> {
        match self {
            Self::Bits(bits) => Some(bits),
            _ => None,
        }
    }

    fn range(self) -> Option<Range<usize>> {
        match self {
            Self::Stored { start, length } => Some(start..start + length as usize),
            _ => None,
        }
    }
}

impl Column {
    fn declaration(&self) -> String {
        let name = self.name;
        let list = |element| {
            format!(
                "required group {name} (LIST) {{ repeated group list {{ required {element} element; }} }}"
            )
        };
        match self.kind {
            Type::Bool => format!("optional boolean {name};"),
            Type::Int32 => format!("optional int32 {name};"),
            Type::Int64 | Type::Nanos => format!("optional int64 {name};"),
            Type::Double => format!("optional double {name};"),
            Type::Timestamp => format!("optional int64 {name} (TIMESTAMP(MICROS,true));"),
            Type::Label | Type::Id | Type::Text => format!("optional binary {name} (STRING);"),
            Type::Binary => format!("optional binary {name};"),
            Type::Int64List => list("int64"),
            Type::DoubleList => list("double"),
        }
    }

    fn write(
        &self,
        rows: &[usize],
        bytes: &Bytes,
        out: &mut SerializedColumnWriter<'_>,
    ) -> Result<()> {
        let cells = Vec::from_iter(rows.iter().map(|row| self.cells[*row]));
        match self.kind {
            Type::Bool => scalars::<BoolType>(&cells, |cell| Some(cell.bits()? != 0), out),
            Type::Int32 => scalars::<Int32Type>(&cells, |cell| Some(cell.bits()? as i32), out),
            Type::Int64 | Type::Nanos | Type::Timestamp => {
                scalars::<Int64Type>(&cells, |cell| cell.bits().map(u64::cast_signed), out)
            }
            Type::Double => {
                scalars::<DoubleType>(&cells, |cell| cell.bits().map(f64::from_bits), out)
            }
            Type::Label | Type::Id | Type::Text | Type::Binary => {
                let value = |cell: Cell| Some(ByteArray::from(bytes.slice(cell.range()?)));
                scalars::<ByteArrayType>(&cells, value, out)
            }
            Type::Int64List => lists::<Int64Type>(&cells, bytes, i64::from_le_bytes, out),
            Type::DoubleList => lists::<DoubleType>(&cells, bytes, f64::from_le_bytes, out),
        }
    }
}

fn scalars<T: DataType>(
    cells: &[Cell],
    value: impl Fn(Cell) -> Option<T::T>,
    out: &mut SerializedColumnWriter<'_>,
) -> Result<()> {
    let is_defined = |cell: &Cell| i16::from(!matches!(cell, Cell::Null));
    let definitions = Vec::from_iter(cells.iter().map(is_defined));
    let values = Vec::from_iter(cells.iter().copied().filter_map(value));
    out.typed::<T>()
        .write_batch(&values, Some(&definitions), None)
        .map(drop)
}

fn lists<T: DataType>(
    cells: &[Cell],
    bytes: &[u8],
    value: fn([u8; 8]) -> T::T,
    out: &mut SerializedColumnWriter<'_>,
) -> Result<()> {
    let mut values = Vec::new();
    let mut definitions = Vec::new();
    let mut repetitions = Vec::new();
    for cell in cells {
        let (numbers, _) = bytes[cell.range().unwrap_or_default()].as_chunks();
        values.extend(numbers.iter().copied().map(value));
        // An empty list still takes one level.
        definitions.push(i16::from(!numbers.is_empty()));
        repetitions.push(0);
        let further = numbers.len().saturating_sub(1);
        definitions.extend(std::iter::repeat_n(1, further));
        repetitions.extend(std::iter::repeat_n(1, further));
    }
    out.typed::<T>()
        .write_batch(&values, Some(&definitions), Some(&repetitions))
        .map(drop)
}
