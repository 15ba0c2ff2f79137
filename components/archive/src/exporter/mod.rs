//! The `awss3` exporter, which writes the archive that the receivers replay.

#[cfg(feature = "clouds")]
pub(crate) mod cloud;
mod config;
mod format;
mod keys;
mod routes;
mod upload;
pub(crate) mod url;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::error::ProvideErrorMetadata;
use freshet_config::{ConfigError, InvalidValue, Settings};
use freshet_model::{Data, Payload, Signal};
use freshet_runtime::{
    AnyExporter, Attempt, Capabilities, Destination, ExportError, Exporter, ExporterDefaults,
    Pieces, Replay, Sink, Stored, Usage,
};
use jiff::Timestamp;
use tokio::sync::OnceCell;

use self::config::Config;
use self::config::{Attributes, PartitionBy};
use self::keys::Id;
use self::routes::{Route, Routes};
use self::upload::Upload;
use crate::index::{IndexWriter, Summarizer, Summary};
use crate::store::StoreError;
use crate::store::s3::Connection;
use crate::store::s3::errors::{Correction, Failure, classify};

/// A replay's unit can be tens of megabytes.
const TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn build(settings: Settings) -> Result<Box<dyn AnyExporter>, ConfigError> {
    Ok(Box::new(S3Exporter {
        config: Arc::new(Config::parse(settings)?),
        connection: OnceCell::new(),
    }))
}

struct S3Exporter {
    config: Arc<Config>,
    /// It outlives an opening that fails, with what that has learnt of the bucket's region.
    connection: OnceCell<Arc<Connection>>,
}

struct Uploader {
    config: Arc<Config>,
    connection: Arc<Connection>,
    replays: Vec<Replay>,
    was_empty: bool,
    index: Option<IndexWriter>,
}

impl Uploader {
    /// Where records go whose resource does not say otherwise.
    fn home(&self) -> Route {
        Route {
            bucket: self.config.bucket.name.clone(),
            folder: self.config.keys.root(None),
        }
    }

    fn add_to_index(&self, upload: &mut Upload) {
        if let (Some(index), Some(object), Some((summary, filed))) =
            (&self.index, &upload.stored, upload.summary.take())
        {
            index.add(
                format!("s3://{}/", upload.route.bucket),
                summary.of(object),
                filed,
            );
        }
    }

    /// A replay would find its own output, and copy it again without end.
    ///
    /// One store can have many endpoints, so only the bucket's name is compared.
    fn refuse_source(&self, route: &Route) -> Result<(), ExportError> {
        // Paths are compared folder by folder, whatever slashes lie between.
        let written = route.to_string();
        let reads_it = |replay: &&Replay| {
            replay
                .source
                .as_ref()
                .is_some_and(|source| Path::new(&written).starts_with(source))
        };
        match self.replays.iter().find(reads_it) {
            Some(Replay { receiver, .. }) => Err(ExportError::Fatal(format!(
                "cannot write to {route}, which {receiver} reads; choose another bucket or prefix"
            ))),
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Exporter for S3Exporter {
    type Sink = Uploader;

    fn defaults(&self) -> ExporterDefaults {
        ExporterDefaults::with_timeout(TIMEOUT)
    }

    fn check(&self, signal: Signal) -> Result<(), InvalidValue> {
        if signal == Signal::Logs || self.config.format.is_otlp() {
            return Ok(());
        }
        Err(format!(
            "the body and sumo_ic marshalers take only logs; {signal} need otlp_json or otlp_proto"
        )
        .into())
    }

    async fn open(&self, usage: &Usage) -> Result<Uploader, ExportError> {
        let config = &self.config;
        let connect = async || Connection::open(&config.bucket, None).await.map(Arc::new);
        let connection = self
            .connection
            .get_or_try_init(connect)
            .await
            .map_err(ExportError::fatal)?;
        let mut uploader = Uploader {
            config: config.clone(),
            connection: connection.clone(),
            replays: usage.replays.clone(),
            was_empty: false,
            index: None,
        };
        let mut home = uploader.home();
        uploader.refuse_source(&home)?;
        if !config.attributes.s3_prefix.is_empty() {
            home.folder = config.keys.root(Some(""));
        }
        let client = connection.client();
        let deletes =
            config.format.is_otlp() && usage.replays.iter().any(|replay| replay.deletes_source);
        match client
            .list_objects_v2()
            .bucket(&home.bucket)
            .prefix(&home.folder)
            .max_keys(1)
            .send()
            .await
        {
            Ok(page) => uploader.was_empty = page.contents().is_empty(),
            Err(error) if error.code() != Some("AccessDenied") => {
                return Err(export_error(connection, &client, &home, classify(error)).await);
            }
            Err(_) if deletes => {
                return Err(ExportError::Fatal(format!(
                    "delete_on_read needs s3:ListBucket on {home}, to see that earlier copies are \
                     still there"
                )));
            }
            // Writing needs no right to list.
            Err(_) => {}
        }
        if !usage.replays.is_empty() && config.partition_by == Some(PartitionBy::UploadTime) {
            tracing::warn!(
                "{home}: replayed objects are merged under the first one's partition; without \
                 partition_by, a replay of the copy finds each record at its own time"
            );
        }
        if let Some(place) = &config.index {
            let index = place.open(TIMEOUT, Arc::default()).await;
            uploader.index = Some(IndexWriter::start(index.map_err(ExportError::fatal)?));
        }
        Ok(uploader)
    }
}

#[async_trait]
impl Sink for Uploader {
    type Body = Upload;

    fn encode(&self, payload: &Payload, pieces: &mut Pieces<Upload>) -> Result<(), ExportError> {
        let data = payload.data();
        let config = &self.config;
        let origin = pieces.replayed().cloned();
        let origin = origin.as_ref();
        let fatal =
            |cause: &dyn std::fmt::Display| ExportError::Fatal(format!("cannot encode: {cause}"));
        let archived = origin.map_or(Ok(Timestamp::now()), |origin| {
            Timestamp::from_second(origin.partition_second)
        });
        let archived = archived.map_err(|cause| fatal(&cause))?;
        let routes = Routes::of(data, config, origin, archived).map_err(|cause| fatal(&cause))?;
        let prepare = |data: &Data| {
            let summary = self
                .index
                .as_ref()
                .map(|_| (summary_of(data, config.index_words), archived));
            (config.format.encode(data), summary)
        };
        let bodies = if routes.taken.len() == 1 && routes.rejected.is_empty() {
            vec![prepare(data)]
        } else {
            routes.divide(data).iter().map(prepare).collect()
        };
        for ((route, records), (body, summary)) in routes.taken.into_iter().zip(bodies) {
            let id = match origin {
                Some(origin) => {
                    self.refuse_source(&route)?;
                    Id::Unique(origin.through(route.to_string()).token(), archived)
                }
                None => config.keys.fresh_id(),
            };
            let mut upload = Upload::new(route, id, body.map_err(|cause| fatal(&cause))?);
            upload.summary = summary;
            pieces.add(records, upload);
        }
        for rejection in routes.rejected {
            pieces.reject(rejection.record, rejection.reason);
        }
        Ok(())
    }

    async fn send(&self, upload: &mut Upload, attempt: &Attempt) -> Result<Stored, ExportError> {
        let connection = &self.connection;
        let client = connection.client();
        let failure = loop {
            match upload.attempt(&client, &self.config, attempt.signal).await {
                Ok(upload::Attempt::Again) => {}
                Ok(upload::Attempt::Stored { verified }) => {
                    self.add_to_index(upload);
                    let mut stored = Stored::default();
                    stored.unverified = !verified;
                    return Ok(stored);
                }
                Err(failure) => break failure,
            }
        };
        Err(match failure {
            // One tenant's missing bucket must not hold back the others.
            Failure::Store(StoreError::Refused(cause))
            | Failure::Correctable(cause, Correction::Region(_))
                if upload.route.bucket != connection.bucket.name =>
            {
                ExportError::Table(format!("cannot write to {}: {cause}", upload.route))
            }
            failure => match export_error(connection, &client, &upload.route, failure).await {
                ExportError::Unavailable(cause) if upload.may_exist => ExportError::Unclear(cause),
                ExportError::Fatal(cause) if upload.may_exist => ExportError::Broken(cause),
                error => error,
            },
        })
    }

    fn destination(&self, _: Signal) -> Option<Destination> {
        let Config {
            bucket,
            format,
            attributes:
                Attributes {
                    s3_bucket,
                    s3_prefix,
                },
            ..
        } = &*self.config;
        let endpoint = bucket
            .endpoint
            .as_deref()
            .unwrap_or_default()
            .trim_end_matches('/');
        let id = format!("awss3 {endpoint} {} {s3_bucket} {s3_prefix}", self.home());
        format
            .is_otlp()
            .then(|| Destination::new(id, self.was_empty))
    }

    async fn shutdown(&self) {
        if let Some(index) = &self.index {
            index.finish().await;
        }
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.frees_data = true;
        // An object that is sent again has the same key.
        capabilities.judges_repeats = true;
        capabilities
    }
}

fn summary_of(data: &Data, with_words: bool) -> Summary {
    let mut request = Vec::new();
    freshet_codec::encode_protobuf(data, &mut request);
    let mut summarizer = Summarizer::new(with_words);
    summarizer.add(&freshet_codec::written_protobuf(data.signal(), request).into());
    summarizer.finish()
}

/// Says why `route` cannot be written, and readies the connection for the next try.
async fn export_error(
    connection: &Connection,
    client: &Arc<Client>,
    route: &Route,
    failure: Failure,
) -> ExportError {
    let failure = match failure {
        Failure::Correctable(said, correction) => {
            connection.correct(client, said, correction).await.into()
        }
        failure => failure,
    };
    let error = StoreError::from(failure);
    let message = format!(
        "cannot write to {route} at {}: {error}",
        connection.bucket.place()
    );
    // An object that has vanished has left its key free.
    if error.is_outage() || matches!(error, StoreError::Missing) {
        ExportError::Unavailable(message)
    } else {
        ExportError::Fatal(message)
    }
}
