//! OTLP archives. The `awss3` exporter writes one; `awss3rehydration` and `awss3` replay it from S3, and
//! `filerehydration` from a directory.

mod config;
#[cfg(feature = "s3")]
mod contrib;
#[cfg(feature = "s3")]
mod exporter;
mod layout;
mod listing;
mod period;
mod progress;
mod receiver;
mod replay;
mod store;

use freshet_model::Signal;
#[cfg(feature = "s3")]
use freshet_runtime::ExporterFactory;
use freshet_runtime::ReceiverFactory;

use crate::config::Selection;
use crate::receiver::ArchiveReceiver;

/// The `awss3rehydration` receiver.
#[cfg(feature = "s3")]
pub const S3_REHYDRATION: ReceiverFactory = ReceiverFactory {
    name: "awss3rehydration",
    signals: &Signal::OTLP,
    build: |mut settings| {
        let bucket = store::s3::Bucket::take(&mut settings, "", None)?;
        Ok(Box::new(ArchiveReceiver::new(Box::new(bucket), Selection::parse(settings)?)))
    },
};

/// The `awss3` receiver.
#[cfg(feature = "s3")]
pub const AWSS3_RECEIVER: ReceiverFactory =
    ReceiverFactory { name: "awss3", signals: &Signal::OTLP, build: contrib::build };

/// The `awss3` receiver under its newer name.
#[cfg(feature = "s3")]
pub const AWS_S3_RECEIVER: ReceiverFactory = ReceiverFactory { name: "aws_s3", ..AWSS3_RECEIVER };

/// The `awss3` exporter.
#[cfg(feature = "s3")]
pub const AWSS3_EXPORTER: ExporterFactory =
    ExporterFactory { name: "awss3", signals: &Signal::OTLP, build: exporter::build };

/// The `awss3` exporter under its newer name.
#[cfg(feature = "s3")]
pub const AWS_S3_EXPORTER: ExporterFactory = ExporterFactory { name: "aws_s3", ..AWSS3_EXPORTER };

/// The `filerehydration` receiver.
pub const FILE_REHYDRATION: ReceiverFactory = ReceiverFactory {
    name: "filerehydration",
    signals: &Signal::OTLP,
    build: |mut settings| {
        let directory = store::directory::Directory::take(&mut settings)?;
        Ok(Box::new(ArchiveReceiver::new(Box::new(directory), Selection::parse(settings)?)))
    },
};
