//! OTLP as flat Parquet tables, with a row for each record, and such tables as OTLP.
//!
//! docs/exporters/parquet.md describes the layout. Files outlast releases, so a change that an
//! older reader would misread needs a new [`LAYOUT`].

mod checksum;
mod footer;
mod read;
mod write;

pub use self::footer::{Footer, Tail};
pub(crate) use self::read::split;
pub use self::write::{TableFile, write};
use freshet_model::Signal;
use freshet_model::view::Kind;

pub(crate) const MAGIC: &[u8] = b"PAR1";
/// In the footer of the files that we write.
const LAYOUT_KEY: &str = "freshet.layout";
const LAYOUT: u32 = 1;

const TABLES: [(Kind, Signal, &str); 7] = [
    (Kind::Log, Signal::Logs, "otlp_logs"),
    (Kind::Span, Signal::Traces, "otlp_traces"),
    (Kind::Gauge, Signal::Metrics, "otlp_metrics_gauge"),
    (Kind::Sum, Signal::Metrics, "otlp_metrics_sum"),
    (Kind::Histogram, Signal::Metrics, "otlp_metrics_histogram"),
    (
        Kind::ExponentialHistogram,
        Signal::Metrics,
        "otlp_metrics_exp_histogram",
    ),
    (Kind::Summary, Signal::Metrics, "otlp_metrics_summary"),
];

/// The folder of the table for records of this kind.
pub fn table_name(kind: Kind) -> &'static str {
    TABLES[kind as usize].2
}

/// The signal of the table whose folder `key` is in.
pub fn signal_of_key(key: &str) -> Option<Signal> {
    let of_folder = |folder| TABLES.iter().find(|(.., name)| *name == folder);
    let table = key.rsplit('/').find_map(of_folder)?;
    key.ends_with(".parquet").then_some(table.1)
}

fn signal_of(kind: Kind) -> Signal {
    TABLES[kind as usize].1
}

/// The field of a `Metric` that holds points of this kind.
fn metric_field(kind: Kind) -> u64 {
    match kind {
        Kind::Sum => 7,
        Kind::Histogram => 9,
        Kind::ExponentialHistogram => 10,
        Kind::Summary => 11,
        _ => 5,
    }
}

/// Why a file cannot be written or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The library's reason.
    #[error("damaged or unusual Parquet: {0}")]
    Parquet(#[from] parquet::errors::ParquetError),
    /// The file cannot be had, or cannot wait on disk.
    #[error("{0}")]
    Io(#[from] std::io::Error),
    /// It is a table of something else.
    #[error("it is Parquet, but its columns are not those of OpenTelemetry logs, spans or metrics")]
    UnknownColumns,
    /// It is in a later layout.
    #[error("it is in layout {0} of a later release of Freshet; upgrade to read it")]
    LaterLayout(String),
    /// The library has given up on it.
    #[error("damaged Parquet: a page contradicts itself")]
    Contradictory,
    /// It is not as it was written.
    #[error("damaged Parquet: it does not match its checksum")]
    Checksum,
    /// Its columns do not agree.
    #[error("damaged Parquet: the column {0} has fewer rows than the file")]
    ShortColumn(String),
}
