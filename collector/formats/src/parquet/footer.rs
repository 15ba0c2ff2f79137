//! What the end of a file says about its rows.

use std::ops::RangeInclusive;

use bytes::Bytes;
use parquet::bloom_filter::Sbbf;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::statistics::Statistics;

use super::Error;
use super::read::cells::nanos_per_unit;
use super::read::layout::Layout;
use super::read::roles::Role;

/// A file's schema and statistics.
pub struct Footer {
    metadata: ParquetMetaData,
    layout: Layout,
}

/// What the last bytes of a file have shown.
pub enum Tail {
    /// They hold all of the footer.
    Footer(Box<Footer>),
    /// So many are needed.
    TooShort(u64),
}

impl Footer {
    /// Reads the last bytes of a file that has `size` in all.
    pub fn read(tail: &Bytes, size: u64) -> Result<Tail, Error> {
        let mut reader = ParquetMetaDataReader::new();
        match reader.try_parse_sized(tail, size) {
            Err(ParquetError::NeedMoreData(bytes)) => return Ok(Tail::TooShort(bytes as u64)),
            outcome => outcome?,
        }
        let metadata = reader.finish()?;
        let layout = Layout::of(metadata.file_metadata())?;
        Ok(Tail::Footer(Box::new(Self { metadata, layout })))
    }

    fn chunks(&self, role: Role) -> Option<impl Iterator<Item = &ColumnChunkMetaData>> {
        let column = self.layout.column(role)?;
        Some(
            self.metadata
                .row_groups()
                .iter()
                .map(move |group| group.column(column)),
        )
    }

    /// Every record has a time within this, in nanoseconds since 1970. `None` if that is not known.
    pub fn times(&self) -> Option<RangeInclusive<u64>> {
        let mut spans = self.chunks(Role::Time)?.map(times_of);
        let first = spans.next()??;
        spans.try_fold(first, |all, span| {
            let span = span?;
            Some(*all.start().min(span.start())..=*all.end().max(span.end()))
        })
    }

    /// Where the filters of its trace ids begin. Other writers' are of no use, because it is not
    /// known how they spell an id.
    pub fn trace_filters_start(&self) -> Option<u64> {
        let chunks = self.chunks(Role::TraceId).filter(|_| self.layout.is_ours)?;
        let first = chunks.map(|chunk| chunk.bloom_filter_offset()).min()??;
        first.try_into().ok()
    }

    /// A test for whether a record may be of a trace. `tail` is the file from the byte `start` on,
    /// which is no later than [`Self::trace_filters_start`].
    pub fn trace_filter(
        &self,
        tail: &[u8],
        start: u64,
    ) -> Option<impl Fn(&[u8; 16]) -> bool + use<>> {
        let read = |chunk: &ColumnChunkMetaData| {
            let offset = u64::try_from(chunk.bloom_filter_offset()?).ok()?;
            let from_filter = tail.get(offset.checked_sub(start)? as usize..)?;
            Sbbf::from_bytes(from_filter.get(..chunk.bloom_filter_length()? as usize)?).ok()
        };
        let filters: Vec<Sbbf> = self
            .chunks(Role::TraceId)?
            .map(read)
            .collect::<Option<_>>()?;
        Some(move |id: &[u8; 16]| {
            let digits = hex::encode(id);
            filters.iter().any(|filter| filter.check(digits.as_str()))
        })
    }
}

fn times_of(chunk: &ColumnChunkMetaData) -> Option<RangeInclusive<u64>> {
    let Statistics::Int64(statistics) = chunk.statistics()? else {
        return None;
    };
    let unit = nanos_per_unit(chunk.column_descr())
        .unwrap_or(1)
        .cast_unsigned();
    let nanos = |time: &i64| u64::try_from(*time).ok()?.checked_mul(unit);
    let first = nanos(statistics.min_opt()?)?;
    // The exact time may be up to a unit later.
    let last = nanos(statistics.max_opt()?)?.checked_add(unit - 1)?;
    // A log record without a time goes by when it was observed.
    (first != 0 && statistics.null_count_opt() == Some(0)).then_some(first..=last)
}
