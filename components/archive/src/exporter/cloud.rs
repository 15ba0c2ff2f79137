//! The exporters that write an archive to Google Cloud Storage or Azure Blob Storage, with the keys
//! of the `awss3` exporter.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use freshet_config::{ConfigError, Settings};
use freshet_model::{Data, Payload, Signal, Token};
use freshet_runtime::{
    AnyExporter, Attempt, Body, Capabilities, Destination, ExportError, Exporter, ExporterDefaults,
    Pieces, Sink, Stored, Usage,
};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::TIMEOUT;
use super::format::{Compression, Format, Marshaler};
use super::keys::{Id, IdKind, Keys};
use super::routes::whole_second;
use crate::layout::DEFAULT_FORMAT;
use crate::record_time::times_by_resource;
use crate::store::cloud::{Cloud, CloudSource};
use crate::store::{ObjectStore, Query, StoreError};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    partition: Partition,
    compression: Compression,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Partition {
    #[default]
    Minute,
    Hour,
}

pub(crate) fn build(
    source: Box<dyn CloudSource>,
    mut settings: Settings,
    folder_key: &str,
    name_key: &str,
) -> Result<Box<dyn AnyExporter>, ConfigError> {
    let prefix: String = settings.take(folder_key)?.unwrap_or_default();
    let file_prefix = settings.take(name_key)?.unwrap_or_default();
    let written: Written = settings.parse()?;
    let format = Format {
        marshaler: Marshaler::OtlpJson,
        compression: written.compression,
    };
    let partition_format = match written.partition {
        Partition::Minute => DEFAULT_FORMAT,
        Partition::Hour => DEFAULT_FORMAT.trim_end_matches("/minute=%M"),
    };
    let keys = Arc::new(Keys {
        base_prefix: String::new(),
        prefix: prefix.trim_matches('/').to_owned(),
        partition_format: partition_format.to_owned(),
        file_prefix,
        id_kind: IdKind::Number,
        extension: format.extension(),
    });
    Ok(Box::new(CloudExporter {
        source,
        keys,
        format,
    }))
}

struct CloudExporter {
    source: Box<dyn CloudSource>,
    keys: Arc<Keys>,
    format: Format,
}

struct Uploader {
    store: Cloud,
    keys: Arc<Keys>,
    format: Format,
    /// The store's address and the folder.
    home: String,
    was_empty: bool,
}

struct Upload {
    key: String,
    body: Bytes,
}

impl Body for Upload {
    fn heap_bytes(&self) -> usize {
        self.key.len() + self.body.len()
    }
}

#[async_trait]
impl Exporter for CloudExporter {
    type Sink = Uploader;

    fn defaults(&self) -> ExporterDefaults {
        ExporterDefaults::with_timeout(TIMEOUT)
    }

    async fn open(&self, usage: &Usage) -> Result<Uploader, ExportError> {
        let store = self.source.connect(TIMEOUT).map_err(ExportError::fatal)?;
        let query = Query {
            folder: self.keys.root(None),
            recursive: true,
            continuation: None,
            page_size: 10,
        };
        let home = format!("{}{}", store.address(), query.folder);
        // A replay would find its own output, and copy it again.
        for replay in &usage.replays {
            if replay
                .source
                .as_ref()
                .is_some_and(|source| Path::new(&home).starts_with(source))
            {
                return Err(ExportError::Fatal(format!(
                    "cannot write to {home}, which {} reads; choose another bucket or folder",
                    replay.receiver
                )));
            }
        }
        let deletes = usage.replays.iter().any(|replay| replay.deletes_source);
        let was_empty = match store.list(&query).await {
            Ok(page) => page.objects.is_empty() && page.continuation.is_none(),
            // Writing needs no right to list, and the first write shows any other fault.
            Err(error) if !error.is_outage() && !deletes => false,
            Err(error) => return Err(export_error(&home, &error, ExportError::Unavailable)),
        };
        Ok(Uploader {
            store,
            keys: self.keys.clone(),
            format: self.format,
            home,
            was_empty,
        })
    }
}

impl Uploader {
    /// The numbers of the records in each partition. Replayed ones go by their own time, and live
    /// ones by the time that they are `archived`.
    fn partitions(
        &self,
        data: &Data,
        is_replayed: bool,
        archived: Timestamp,
    ) -> Result<BTreeMap<String, Vec<usize>>, jiff::Error> {
        let mut by_minute = BTreeMap::<_, Vec<_>>::new();
        let times = times_by_resource(data)
            .into_iter()
            .flat_map(|(_, times)| times);
        for (record, nanos) in times.enumerate() {
            let time = whole_second(nanos)
                .filter(|_| is_replayed)
                .unwrap_or(archived);
            by_minute
                .entry(time.as_second() / 60)
                .or_default()
                .push(record);
        }
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for (minute, records) in by_minute {
            let time = Timestamp::from_second(minute * 60)?;
            let folder = self
                .keys
                .partition(&self.keys.root(None), time, &TimeZone::UTC)?;
            partitions.entry(folder).or_default().extend(records);
        }
        partitions
            .values_mut()
            .for_each(|records| records.sort_unstable());
        Ok(partitions)
    }
}

#[async_trait]
impl Sink for Uploader {
    type Body = Upload;

    fn encode(&self, payload: &Payload, pieces: &mut Pieces<Upload>) -> Result<(), ExportError> {
        let data = payload.data();
        let origin = pieces.replayed().cloned();
        let archived = origin.as_ref().map_or(Ok(Timestamp::now()), |origin| {
            Timestamp::from_second(origin.partition_second)
        });
        let archived = archived.map_err(ExportError::fatal)?;
        let partitions = self
            .partitions(data, origin.is_some(), archived)
            .map_err(ExportError::fatal)?;
        let mut positions = vec![None; data.records()];
        for (position, records) in partitions.values().enumerate() {
            records
                .iter()
                .for_each(|record| positions[*record] = Some(position));
        }
        let parts = data.clone().divide(|record| positions[record]);
        for ((folder, records), part) in partitions.into_iter().zip(parts) {
            let token = origin
                .as_ref()
                .map_or_else(Token::fresh, |origin| origin.through(&folder).token());
            let upload = Upload {
                key: self
                    .keys
                    .key(&folder, data.signal(), Id::Unique(token, archived)),
                body: self
                    .format
                    .encode(&part)
                    .map_err(ExportError::fatal)?
                    .into(),
            };
            pieces.add(records, upload);
        }
        Ok(())
    }

    async fn send(&self, upload: &mut Upload, _: &Attempt) -> Result<Stored, ExportError> {
        match self.store.put(&upload.key, upload.body.clone()).await {
            Ok(()) => Ok(Stored::default()),
            Err(error) => Err(export_error(&self.home, &error, ExportError::Unclear)),
        }
    }

    fn destination(&self, _: Signal) -> Option<Destination> {
        Some(Destination::new(self.home.clone(), self.was_empty))
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.frees_data = true;
        // An object that is sent again has the same key.
        capabilities.judges_repeats = true;
        capabilities
    }
}

fn export_error(home: &str, error: &StoreError, outage: fn(String) -> ExportError) -> ExportError {
    let message = format!("cannot write to {home}: {error}");
    match error.is_outage() {
        true => outage(message),
        false => ExportError::Fatal(message),
    }
}
