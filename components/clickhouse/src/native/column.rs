//! The cells of one column, laid out as its type wants them.

use clickhouse_types::DataTypeNode;
use clickhouse_types::data_types::{DecimalType, EnumType};

use super::dictionary::Dictionary;
use super::singles::{Shape, Singles};
use super::{Span, Spans, joined};
use crate::cells::Cells;
use crate::frames::FrameWriter;

/// What `LowCardinality` begins with, and what says that `JSON` comes as strings.
const LAYOUT_VERSION: u64 = 1;

#[derive(Debug, Clone)]
pub(crate) enum Column {
    Plain(Singles),
    Dictionary(Box<Dictionary>),
    Nullable {
        nulls: Vec<u8>,
        values: Box<Self>,
    },
    /// `bounds` are where each array begins among the items, and where the last ends.
    Array {
        bounds: Vec<usize>,
        items: Box<Self>,
    },
    /// The entries of a map.
    Entries(Box<[Self; 2]>),
}

impl Column {
    /// An empty one. `None` if the type cannot be written.
    pub fn new(data_type: &DataTypeNode) -> Option<Self> {
        let array = |items| Self::Array {
            bounds: vec![0],
            items: Box::new(items),
        };
        Some(match data_type {
            DataTypeNode::SimpleAggregateFunction(_, inner) => Self::new(inner)?,
            DataTypeNode::LowCardinality(inner) => {
                let value = match &**inner {
                    DataTypeNode::Nullable(value) => value,
                    value => value,
                };
                Self::Dictionary(Box::new(Dictionary::new(shape(value)?)))
            }
            DataTypeNode::Nullable(inner) => Self::Nullable {
                nulls: Vec::new(),
                values: Box::new(Self::Plain(Singles::new(shape(inner)?))),
            },
            DataTypeNode::Array(items) => array(Self::new(items)?),
            DataTypeNode::Map([key, value]) => array(Self::Entries(Box::new([
                Self::new(key)?,
                Self::new(value)?,
            ]))),
            other => Self::Plain(Singles::new(shape(other)?)),
        })
    }

    /// What comes before all of the column's data.
    pub(super) fn write_prefix(&self, out: &mut Vec<u8>) {
        match self {
            Self::Plain(values) if values.shape != Shape::Json => {}
            Self::Plain(_) | Self::Dictionary(_) => out.extend(LAYOUT_VERSION.to_le_bytes()),
            Self::Nullable { values: inner, .. } | Self::Array { items: inner, .. } => {
                inner.write_prefix(out)
            }
            Self::Entries(parts) => parts.iter().for_each(|part| part.write_prefix(out)),
        }
    }

    pub(super) fn write(&self, cells: &Spans, out: &mut FrameWriter) {
        match self {
            Self::Plain(values) => values.write(cells, out),
            Self::Dictionary(dictionary) => dictionary.write(cells, out),
            Self::Nullable { nulls, values } => {
                for span in cells {
                    out.repeat(&nulls[span.cells.clone()], span.times);
                }
                values.write(cells, out);
            }
            Self::Array { bounds, items } => {
                let mut end = 0;
                for span in cells {
                    let bounds = &bounds[span.cells.start..=span.cells.end];
                    for _ in 0..span.times {
                        for cell in bounds.windows(2) {
                            end += (cell[1] - cell[0]) as u64;
                            out.put(&end.to_le_bytes());
                        }
                    }
                }
                let of_items = cells.iter().map(|span| Span {
                    cells: bounds[span.cells.start]..bounds[span.cells.end],
                    times: span.times,
                });
                items.write(&joined(of_items), out);
            }
            Self::Entries(parts) => parts.iter().for_each(|part| part.write(cells, out)),
        }
    }

    /// Makes room for `growth` times what it holds.
    pub(super) fn reserve(&mut self, growth: usize) {
        match self {
            Self::Plain(values) => values.reserve(growth),
            Self::Dictionary(dictionary) => {
                dictionary.cells.reserve(dictionary.cells.len() * growth)
            }
            Self::Nullable { values, .. } => values.reserve(growth),
            Self::Array { bounds, items } => {
                bounds.reserve(bounds.len() * growth);
                items.reserve(growth);
            }
            Self::Entries(parts) => parts.iter_mut().for_each(|part| part.reserve(growth)),
        }
    }

    /// See [`Singles::sort_keys`].
    pub(super) fn sort_keys(&self, ticks: u64) -> Option<Vec<u64>> {
        match self {
            Self::Plain(values) => values.sort_keys(ticks),
            Self::Dictionary(dictionary) => dictionary.sort_keys(ticks),
            _ => None,
        }
    }
}

/// An encoder and its column are made from one type, so they have the same parts.
#[cold]
fn misused() -> ! {
    unreachable!("a value does not have its column's layout")
}

impl Cells for Column {
    /// The number of cells.
    #[inline]
    fn mark(&self) -> usize {
        match self {
            Self::Plain(values) => values.len(),
            Self::Dictionary(dictionary) => dictionary.cells.len(),
            Self::Nullable { nulls, .. } => nulls.len(),
            Self::Array { bounds, .. } => bounds.len() - 1,
            Self::Entries(_) => misused(),
        }
    }

    fn truncate(&mut self, cells: usize) {
        match self {
            Self::Plain(values) => values.truncate(cells),
            Self::Dictionary(dictionary) => dictionary.cells.truncate(cells),
            Self::Nullable { nulls, values } => {
                nulls.truncate(cells);
                values.truncate(cells);
            }
            Self::Array { bounds, items } => {
                bounds.truncate(cells + 1);
                items.truncate(bounds[cells]);
            }
            Self::Entries(parts) => parts.iter_mut().for_each(|part| part.truncate(cells)),
        }
    }

    #[inline(always)]
    fn single<E>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
        match self {
            Self::Plain(values) => values.push(write),
            Self::Dictionary(dictionary) => dictionary.push(write),
            _ => misused(),
        }
    }

    #[inline(always)]
    fn string(&mut self, text: &[u8]) {
        match self {
            Self::Plain(values) => values.push_string(text),
            Self::Dictionary(dictionary) => dictionary.push_string(text),
            _ => misused(),
        }
    }

    fn null(&mut self) {
        match self {
            Self::Plain(values) => values.push_default(),
            Self::Dictionary(dictionary) => dictionary.cells.push(0),
            Self::Nullable { nulls, values } => {
                nulls.push(1);
                values.null();
            }
            _ => misused(),
        }
    }

    fn not_null(&mut self) -> &mut Self {
        match self {
            Self::Nullable { nulls, values } => {
                nulls.push(0);
                values
            }
            dictionary => dictionary,
        }
    }

    #[inline(always)]
    fn items(&mut self, count: usize) -> &mut Self {
        let Self::Array { bounds, items } = self else {
            misused()
        };
        bounds.push(bounds[bounds.len() - 1] + count);
        items
    }

    #[inline(always)]
    fn key(&mut self) -> &mut Self {
        let Self::Entries(parts) = self else {
            misused()
        };
        &mut parts[0]
    }

    #[inline(always)]
    fn value(&mut self) -> &mut Self {
        let Self::Entries(parts) = self else {
            misused()
        };
        &mut parts[1]
    }
}

fn shape(data_type: &DataTypeNode) -> Option<Shape> {
    use DataTypeNode as Type;
    Some(match data_type {
        Type::String => Shape::String,
        Type::JSON | Type::JsonWithHint(_) => Shape::Json,
        Type::Bool | Type::UInt8 => Shape::Unsigned(1),
        Type::UInt16 | Type::Date => Shape::Unsigned(2),
        Type::UInt32 | Type::DateTime(_) | Type::IPv4 => Shape::Unsigned(4),
        Type::UInt64 => Shape::Unsigned(8),
        Type::Int8 | Type::Enum(EnumType::Enum8, _) => Shape::Signed(1),
        Type::Int16 | Type::Enum(EnumType::Enum16, _) => Shape::Signed(2),
        Type::Int32 | Type::Date32 | Type::Decimal(_, _, DecimalType::Decimal32) => {
            Shape::Signed(4)
        }
        Type::Int64 | Type::DateTime64(..) | Type::Decimal(_, _, DecimalType::Decimal64) => {
            Shape::Signed(8)
        }
        Type::Float32 => Shape::Opaque(4),
        Type::Float64 => Shape::Opaque(8),
        Type::Int128
        | Type::UInt128
        | Type::UUID
        | Type::IPv6
        | Type::Decimal(_, _, DecimalType::Decimal128) => Shape::Opaque(16),
        Type::Int256 | Type::UInt256 | Type::Decimal(_, _, DecimalType::Decimal256) => {
            Shape::Opaque(32)
        }
        Type::FixedString(size) => Shape::Opaque(*size),
        _ => return None,
    })
}
