//! Receivers that replay an OTLP archive: `awss3rehydration` from S3, and `filerehydration` from a directory.

mod config;
mod layout;
mod listing;
mod period;
mod progress;
mod receiver;
mod replay;
mod store;

use freshet_model::Signal;
use freshet_runtime::ReceiverFactory;

use crate::config::Selection;
use crate::receiver::ArchiveReceiver;

/// The `awss3rehydration` receiver.
#[cfg(feature = "s3")]
pub const S3_REHYDRATION: ReceiverFactory = ReceiverFactory {
    name: "awss3rehydration",
    signals: &Signal::OTLP,
    build: |mut settings| {
        let bucket = store::s3::Bucket::take(&mut settings)?;
        Ok(Box::new(ArchiveReceiver::new(Box::new(bucket), Selection::parse(settings)?)))
    },
};

/// The `filerehydration` receiver.
pub const FILE_REHYDRATION: ReceiverFactory = ReceiverFactory {
    name: "filerehydration",
    signals: &Signal::OTLP,
    build: |mut settings| {
        let directory = store::directory::Directory::take(&mut settings)?;
        Ok(Box::new(ArchiveReceiver::new(Box::new(directory), Selection::parse(settings)?)))
    },
};
