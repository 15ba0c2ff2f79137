//! The components for Google Cloud Storage and Azure Blob Storage, under Bindplane's names and keys.

use freshet_config::{ConfigError, Settings};
use freshet_model::Signal;
use freshet_runtime::{ExporterFactory, ReceiverFactory};

use crate::config::{Dialect, REHYDRATION, Selection};
use crate::exporter::{cloud, url};
use crate::receiver::ArchiveReceiver;
use crate::store::cloud::{Container, GoogleBucket};

/// The `googlecloudstoragerehydration` receiver.
pub const GOOGLE_REHYDRATION: ReceiverFactory =
    ReceiverFactory::new("googlecloudstoragerehydration", &Signal::OTLP, |settings| {
        Ok(Box::new(in_google(settings)?))
    });

/// The `azureblobrehydration` receiver.
pub const AZURE_REHYDRATION: ReceiverFactory =
    ReceiverFactory::new("azureblobrehydration", &Signal::OTLP, |settings| {
        Ok(Box::new(in_azure(settings)?))
    });

/// The `googlecloudstorage` exporter.
pub const GOOGLE_EXPORTER: ExporterFactory =
    ExporterFactory::new("googlecloudstorage", &Signal::OTLP, |mut settings| {
        let bucket = GoogleBucket::take(&mut settings)?;
        cloud::build(Box::new(bucket), settings, "folder_name", "object_prefix")
    })
    .url(|url| url::read_cloud(url, "gs", "bucket_name", "folder_name"));

/// The `azureblob` exporter.
pub const AZURE_EXPORTER: ExporterFactory =
    ExporterFactory::new("azureblob", &Signal::OTLP, |mut settings| {
        let container = Container::take(&mut settings)?;
        cloud::build(Box::new(container), settings, "root_folder", "blob_prefix")
    })
    .url(|url| url::read_cloud(url, "az", "container", "root_folder"));

const GOOGLE: Dialect = Dialect {
    prefix_key: "folder_name",
    layout_key: "partition_format",
    zone_key: "partition_timezone",
    default_empty_polls: 0,
    ..REHYDRATION
};

const AZURE: Dialect = Dialect {
    prefix_key: "root_folder",
    ..GOOGLE
};

pub(crate) fn in_google(mut settings: Settings) -> Result<ArchiveReceiver, ConfigError> {
    let bucket = GoogleBucket::take(&mut settings)?;
    Ok(ArchiveReceiver::new(
        Box::new(bucket),
        Selection::parse_as(settings, &GOOGLE)?,
    ))
}

pub(crate) fn in_azure(mut settings: Settings) -> Result<ArchiveReceiver, ConfigError> {
    let container = Container::take(&mut settings)?;
    let page_size: Option<usize> = settings.take("page_size")?;
    let mut selection = Selection::parse_as(settings, &AZURE)?;
    selection.page_size = page_size.map_or(selection.page_size, |size| {
        size.clamp(1, selection.page_size)
    });
    Ok(ArchiveReceiver::new(Box::new(container), selection))
}
