//! Archives of telemetry, in S3, Google Cloud Storage, Azure Blob Storage or a directory: the
//! receivers that replay one, and the exporters that write one.

mod allowance;
#[cfg(feature = "clouds")]
mod clouds;
mod config;
#[cfg(feature = "s3")]
mod contrib;
mod discovery;
mod encodings;
#[cfg(feature = "s3")]
mod events;
mod excerpt;
#[cfg(feature = "s3")]
mod exporter;
mod filter;
mod formats;
mod halt;
mod include;
mod index;
mod keys;
mod layout;
mod listing;
mod location;
mod moment;
mod naming;
mod opened;
mod parquet;
mod period;
mod pieces;
pub mod plan;
mod progress;
mod read_error;
mod receiver;
mod record_filter;
mod record_time;
mod replay;
mod segments;
mod shard;
#[cfg(feature = "s3")]
mod sigv4;
mod store;
pub mod time;
pub mod words;

#[cfg(feature = "s3")]
pub use sigv4::SIGV4_AUTH;

use freshet_config::{ConfigError, Settings};
use freshet_model::Signal;
use freshet_runtime::{ExporterFactory, ReceiverFactory};

#[cfg(feature = "clouds")]
pub use crate::clouds::{AZURE_EXPORTER, AZURE_REHYDRATION, GOOGLE_EXPORTER, GOOGLE_REHYDRATION};
pub use crate::config::ANY_LAYOUT;
use crate::config::Selection;
pub use crate::discovery::{ArchiveReport, Inspection, inspect};
pub use crate::encodings::{
    AWS_LOGS_ENCODING, AZURE_ENCODING, GOOGLE_CLOUD_ENCODING, METRIC_STREAMS_ENCODING,
};
pub use crate::filter::{Entry, Filter, FilterSettings};
pub use crate::formats::format_identity;
pub use crate::halt::Halt;
pub use crate::include::is_pattern;
pub use crate::index::{IndexOptions, Indexed, build_index};
use crate::receiver::ArchiveReceiver;
pub use crate::record_filter::Where;
pub use crate::shard::Shard;
#[cfg(feature = "s3")]
pub use crate::store::s3::AwsEnvironment;

/// The `awss3rehydration` receiver.
#[cfg(feature = "s3")]
pub const S3_REHYDRATION: ReceiverFactory =
    ReceiverFactory::new("awss3rehydration", &Signal::OTLP, |settings| {
        Ok(Box::new(in_bucket(settings)?))
    });

/// The `awss3` receiver.
#[cfg(feature = "s3")]
pub const AWSS3_RECEIVER: ReceiverFactory =
    ReceiverFactory::new("awss3", &Signal::OTLP, contrib::build).aliases(&["aws_s3"]);

/// The `awss3` exporter.
#[cfg(feature = "s3")]
pub const AWSS3_EXPORTER: ExporterFactory =
    ExporterFactory::new("awss3", &Signal::OTLP, exporter::build)
        .aliases(&["aws_s3"])
        .url(exporter::url::read_s3);

/// The `parquet` exporter.
pub const PARQUET: ExporterFactory =
    ExporterFactory::new("parquet", &Signal::OTLP, parquet::build).url(parquet::read_url);

/// The `filerehydration` receiver.
pub const FILE_REHYDRATION: ReceiverFactory =
    ReceiverFactory::new("filerehydration", &Signal::OTLP, |settings| {
        Ok(Box::new(in_directory(settings)?))
    });

#[cfg(feature = "s3")]
fn in_bucket(mut settings: Settings) -> Result<ArchiveReceiver, ConfigError> {
    let bucket = store::s3::Bucket::take(&mut settings, "", None)?;
    Ok(ArchiveReceiver::new(
        Box::new(bucket),
        Selection::parse(settings)?,
    ))
}

fn in_directory(mut settings: Settings) -> Result<ArchiveReceiver, ConfigError> {
    let directory = store::directory::Directory::take(&mut settings)?;
    Ok(ArchiveReceiver::new(
        Box::new(directory),
        Selection::parse(settings)?,
    ))
}

/// The receiver of that type, if it reads an archive.
fn receiver(kind: &str, settings: Settings) -> Result<Option<ArchiveReceiver>, ConfigError> {
    match kind {
        _ if kind == FILE_REHYDRATION.name => in_directory(settings).map(Some),
        #[cfg(feature = "s3")]
        _ if kind == S3_REHYDRATION.name => in_bucket(settings).map(Some),
        #[cfg(feature = "s3")]
        _ if AWSS3_RECEIVER.names().any(|name| name == kind) && !settings.contains("sqs") => {
            contrib::of_range(settings).map(Some)
        }
        #[cfg(feature = "clouds")]
        _ if kind == GOOGLE_REHYDRATION.name => clouds::in_google(settings).map(Some),
        #[cfg(feature = "clouds")]
        _ if kind == AZURE_REHYDRATION.name => clouds::in_azure(settings).map(Some),
        _ => Ok(None),
    }
}
