//! Telemetry seen as rows. Nothing is copied.

use freshet_model::Encoded;
use freshet_model::view::{
    self, Attributes, ExponentialPoint, Group, HistogramPoint, Kind, Log, Metric, NumberPoint,
    Span, SummaryPoint,
};
use freshet_model::wire::Repeated;

use crate::Table;

/// One record, as a row of its standard table. [`Column::value`](crate::Column::value) reads its
/// cells.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    /// The table that it belongs in.
    pub table: Table,
    /// The record's number in the data.
    pub number: usize,
    /// Rows with the same number here have the same resource and scope. It never falls.
    pub group: usize,
    /// The value of the table's [time column](Table::time_column).
    pub time: u64,
    /// About how large it is.
    pub bytes: usize,
    pub(crate) shared: &'a Group<'a>,
    pub(crate) metric: &'a Metric<'a>,
    pub(crate) record: Record<'a>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Record<'a> {
    Log(&'a Log<'a>),
    Span(&'a Span<'a>),
    Point(&'a Point<'a>),
}

/// A data point of any metric type, with zeros for what its type lacks.
#[derive(Debug, Default)]
pub(crate) struct Point<'a> {
    pub attributes: Attributes<'a>,
    pub start: u64,
    pub flags: u32,
    pub exemplars: Repeated<'a>,
    pub value: f64,
    pub count: u64,
    pub sum: f64,
    pub min: f64,
    pub max: f64,
    pub bucket_counts: &'a [u8],
    pub bounds: &'a [u8],
    pub scale: i32,
    pub zero_count: u64,
    pub positive: &'a [u8],
    pub negative: &'a [u8],
    pub quantiles: Repeated<'a>,
}

/// Visits every record in document order, until `visit` returns an error.
#[inline]
pub fn for_each_row<E>(
    records: &Encoded,
    mut visit: impl FnMut(&Row<'_>) -> Result<(), E>,
) -> Result<(), E> {
    records.try_for_each(|record| with_row(record, &mut visit))
}

/// Shows `visit` the row of `record`.
#[inline]
pub fn with_row<T>(record: &view::Record<'_>, visit: impl FnOnce(&Row<'_>) -> T) -> T {
    let log;
    let span;
    let point;
    let fields = match record.kind {
        Kind::Log => {
            log = Log::new(record.bytes);
            Record::Log(&log)
        }
        Kind::Span => {
            span = Span::new(record.bytes);
            Record::Span(&span)
        }
        kind => {
            point = Point::new(kind, record.bytes);
            Record::Point(&point)
        }
    };
    visit(&Row {
        table: record.kind.into(),
        number: record.number,
        group: record.group.number,
        time: record.time(),
        bytes: record.bytes.len() + record.shared_bytes(),
        shared: record.group,
        metric: record.metric,
        record: fields,
    })
}

impl From<Kind> for Table {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Log => Self::Logs,
            Kind::Span => Self::Traces,
            Kind::Gauge => Self::Gauge,
            Kind::Sum => Self::Sum,
            Kind::Histogram => Self::Histogram,
            Kind::ExponentialHistogram => Self::ExponentialHistogram,
            Kind::Summary => Self::Summary,
        }
    }
}

/// A point or an exemplar has at most one of the two.
pub(crate) fn number(as_double: f64, as_int: i64) -> f64 {
    if as_int == 0 {
        as_double
    } else {
        as_int as f64
    }
}

impl<'a> Point<'a> {
    #[inline]
    fn new(kind: Kind, bytes: &'a [u8]) -> Self {
        // The kinds of data point have these fields in common, but no trait.
        macro_rules! common {
            ($point:ident) => {
                Self {
                    attributes: $point.attributes(),
                    start: $point.start_time_unix_nano(),
                    flags: $point.flags(),
                    ..Self::default()
                }
            };
        }
        macro_rules! distribution {
            ($point:ident) => {
                Self {
                    exemplars: $point.exemplars(),
                    count: $point.count(),
                    sum: $point.sum(),
                    min: $point.min(),
                    max: $point.max(),
                    ..common!($point)
                }
            };
        }
        match kind {
            Kind::Histogram => {
                let point = HistogramPoint::new(bytes);
                Self {
                    bucket_counts: point.bucket_counts(),
                    bounds: point.explicit_bounds(),
                    ..distribution!(point)
                }
            }
            Kind::ExponentialHistogram => {
                let point = ExponentialPoint::new(bytes);
                Self {
                    scale: point.scale().0,
                    zero_count: point.zero_count(),
                    positive: point.positive(),
                    negative: point.negative(),
                    ..distribution!(point)
                }
            }
            Kind::Summary => {
                let point = SummaryPoint::new(bytes);
                Self {
                    count: point.count(),
                    sum: point.sum(),
                    quantiles: point.quantile_values(),
                    ..common!(point)
                }
            }
            _ => {
                let point = NumberPoint::new(bytes);
                Self {
                    value: number(point.as_double(), point.as_int()),
                    exemplars: point.exemplars(),
                    ..common!(point)
                }
            }
        }
    }
}
