//! The `awss3` exporter, which writes the archive that the receivers replay.

mod config;
mod format;
mod keys;
mod routes;
mod upload;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::error::ProvideErrorMetadata;
use freshet_config::{ConfigError, Settings};
use freshet_model::{Data, Origin, Signal};
use freshet_runtime::{ExportError, Exporter, ExporterDefaults, Replay, Report, Request, Usage};
use jiff::Timestamp;
use tokio::sync::OnceCell;

use self::config::Config;
use self::keys::Id;
use self::routes::{Attributes, PartitionBy, Route, Routes};
use self::upload::{Upload, Uploads};
use crate::store::StoreError;
use crate::store::s3::Connection;
use crate::store::s3::errors::{Correction, Failure, classify};

pub(crate) fn build(settings: Settings) -> Result<(Box<dyn Exporter>, ExporterDefaults), ConfigError> {
    let (connection, replays, was_empty) = Default::default();
    let target = Target { config: Config::parse(settings)?, connection, replays, was_empty };
    let mut defaults = ExporterDefaults::default();
    // A replay's unit can be tens of megabytes.
    defaults.timeout = Duration::from_secs(60);
    Ok((Box::new(S3Exporter(Arc::new(target))), defaults))
}

struct S3Exporter(Arc<Target>);

struct Target {
    config: Config,
    connection: OnceCell<Connection>,
    replays: OnceLock<Vec<Replay>>,
    was_empty: OnceLock<bool>,
}

impl Target {
    async fn connection(&self) -> Result<&Connection, ExportError> {
        let open = || Connection::open(&self.config.bucket, None);
        self.connection.get_or_try_init(open).await.map_err(ExportError::Fatal)
    }

    /// Where records go whose resource does not say otherwise.
    fn home(&self) -> Route {
        Route { bucket: self.config.bucket.name.clone(), folder: self.config.keys.root(None) }
    }

    /// A replay would find its own output, and copy it again without end.
    ///
    /// One store can have many endpoints, so only the bucket's name is compared.
    fn refuse_source(&self, route: &Route) -> Result<(), ExportError> {
        // Paths are compared folder by folder, whatever slashes lie between.
        let written = route.to_string();
        let reads_it = |replay: &&Replay| {
            replay.source.as_ref().is_some_and(|source| Path::new(&written).starts_with(source))
        };
        match self.replays.get().into_iter().flatten().find(reads_it) {
            Some(Replay { receiver, .. }) => Err(ExportError::Fatal(format!(
                "cannot write to {route}, which {receiver} reads; choose another bucket or prefix"
            ))),
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Exporter for S3Exporter {
    fn check(&self, signal: Signal) -> Result<(), String> {
        if signal == Signal::Logs || self.0.config.format.is_otlp() {
            return Ok(());
        }
        Err(format!("the body and sumo_ic marshalers take only logs; {signal} need otlp_json or otlp_proto"))
    }

    async fn prepare(&self, usage: &Usage) -> Result<(), ExportError> {
        let (target, config, mut home) = (&self.0, &self.0.config, self.0.home());
        target.replays.get_or_init(|| usage.replays.clone());
        target.refuse_source(&home)?;
        if !config.attributes.s3_prefix.is_empty() {
            home.folder = config.keys.root(Some(""));
        }
        let connection = target.connection().await?;
        let client = connection.client();
        let deletes = config.format.is_otlp() && usage.replays.iter().any(|replay| replay.deletes_source);
        match client.list_objects_v2().bucket(&home.bucket).prefix(&home.folder).max_keys(1).send().await {
            Ok(page) => drop(target.was_empty.set(page.contents().is_empty())),
            Err(error) if error.code() != Some("AccessDenied") => {
                return Err(export_error(connection, &client, &home, classify(error)).await);
            }
            Err(_) if deletes => {
                return Err(ExportError::Fatal(format!(
                    "delete_on_read needs s3:ListBucket on {home}, to see that earlier copies are still there"
                )));
            }
            // Writing needs no right to list.
            Err(_) => {}
        }
        if !usage.replays.is_empty() && config.partition_by == Some(PartitionBy::UploadTime) {
            tracing::warn!(
                "{home}: replayed objects are merged under the first one's partition; \
                 without partition_by, a replay of the copy finds each record at its own time"
            );
        }
        Ok(())
    }

    fn encode(&self, data: &Data, origin: Option<&Origin>) -> Result<Box<dyn Request>, ExportError> {
        let config = &self.0.config;
        let fatal = |cause: &dyn std::fmt::Display| ExportError::Fatal(format!("cannot encode: {cause}"));
        let archived =
            origin.map_or(Ok(Timestamp::now()), |origin| Timestamp::from_second(origin.partition_second));
        let archived = archived.map_err(|cause| fatal(&cause))?;
        let routes = Routes::of(data, config, origin, archived).map_err(|cause| fatal(&cause))?;
        let bodies = if routes.taken.len() == 1 && routes.rejected.is_empty() {
            vec![config.format.encode(data)]
        } else {
            routes.divide(data).iter().map(|piece| config.format.encode(piece)).collect()
        };
        let uploads = routes.taken.into_iter().zip(bodies).map(|((route, records), body)| {
            let id = match origin {
                Some(origin) => {
                    self.0.refuse_source(&route)?;
                    Id::Unique(origin.through(route.to_string()).token(), archived)
                }
                None => config.keys.fresh_id(),
            };
            Ok(Upload::new(route, id, body.map_err(|cause| fatal(&cause))?, records))
        });
        let waiting = uploads.collect::<Result<_, ExportError>>()?;
        let mut report = Report::default();
        report.rejected = routes.rejected;
        Ok(Box::new(Uploads { target: self.0.clone(), signal: data.signal(), waiting, report }))
    }

    fn destination(&self, _: Signal) -> Option<String> {
        let Config { bucket, format, attributes: Attributes { s3_bucket, s3_prefix }, .. } = &self.0.config;
        let endpoint = bucket.endpoint.as_deref().unwrap_or_default().trim_end_matches('/');
        format.is_otlp().then(|| format!("awss3 {endpoint} {} {s3_bucket} {s3_prefix}", self.0.home()))
    }

    fn was_empty(&self, _: Signal) -> bool {
        self.0.was_empty.get() == Some(&true)
    }
}

/// Says why `route` cannot be written, and readies the connection for the next try.
async fn export_error(
    connection: &Connection,
    client: &Arc<Client>,
    route: &Route,
    failure: Failure,
) -> ExportError {
    let failure = match failure {
        // One client serves every tenant's bucket, and it stays in the region of the exporter's own.
        Failure::Correctable(said, Correction::Region(_)) if route.bucket != connection.bucket.name => {
            StoreError::Refused(said).into()
        }
        Failure::Correctable(said, correction) => connection.correct(client, said, correction).await.into(),
        failure => failure,
    };
    let error = StoreError::from(failure);
    let message = format!("cannot write to {route} at {}: {error}", connection.bucket.place());
    // An object that has vanished has left its key free.
    if error.is_outage() || matches!(error, StoreError::Missing) {
        ExportError::Retryable(message)
    } else {
        ExportError::Fatal(message)
    }
}
