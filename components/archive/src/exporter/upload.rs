//! Putting a batch's objects into S3, each once and over no other.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use bytes::Bytes;
use freshet_model::{Signal, Token};
use freshet_runtime::{ExportError, Progress, Report, Request};
use jiff::Timestamp;

use super::keys::Id;
use super::routes::Route;
use super::{Target, export_error};
use crate::store::StoreError;
use crate::store::s3::errors::{Correction, Failure, classify, classify_head, status};

/// The metadata by which an upload knows its own object.
const MARK: &str = "freshet-upload";

pub(super) struct Upload {
    route: Route,
    id: Id,
    body: Bytes,
    records: Vec<usize>,
    /// An attempt under this id may have stored it.
    in_doubt: bool,
    /// The store takes `If-None-Match`.
    conditional: bool,
    /// It was refused, and has let the others go first.
    deferred: bool,
}

/// What an answered attempt came to.
enum Attempt {
    Stored { verified: bool },
    Again,
}

impl Upload {
    pub fn new(route: Route, id: Id, body: Vec<u8>, records: Vec<usize>) -> Self {
        Self { route, id, body: body.into(), records, in_doubt: false, conditional: true, deferred: false }
    }

    async fn attempt(
        &mut self,
        client: &Client,
        target: &Target,
        signal: Signal,
    ) -> Result<Attempt, Failure> {
        let config = &target.config;
        let key = config.keys.key(&self.route.folder, signal, self.id);
        let (Id::Short(token) | Id::Unique(token, _)) = self.id;
        let request = client
            .put_object()
            .bucket(&self.route.bucket)
            .key(&key)
            .body(self.body.clone().into())
            .metadata(MARK, token.to_string())
            .set_if_none_match(self.conditional.then(|| "*".to_owned()))
            .set_content_encoding(config.format.content_encoding().map(str::to_owned))
            .set_storage_class(config.storage_class.clone())
            .set_acl(config.acl.clone());
        // Set first, because a timeout cancels this future.
        let was_in_doubt = std::mem::replace(&mut self.in_doubt, true);
        let Err(error) = request.send().await else { return Ok(Attempt::Stored { verified: true }) };
        if matches!(status(&error), Some(300..=499 | 501)) {
            self.in_doubt = was_in_doubt;
        }
        match (status(&error), self.id) {
            (Some(412), Id::Unique(..)) => return Ok(Attempt::Stored { verified: true }),
            (Some(412), Id::Short(_)) => {
                if was_in_doubt
                    && let stored @ Attempt::Stored { .. } = self.recognise(client, &key, token).await?
                {
                    return Ok(stored);
                }
                (self.id, self.in_doubt) = (config.keys.fresh_id(), false);
            }
            // Without the condition, only a longer id keeps other objects safe.
            (Some(501), id) if self.conditional => {
                self.conditional = false;
                if let Id::Short(token) = id {
                    self.id = Id::Unique(token, Timestamp::now());
                }
            }
            _ => return Err(classify(error)),
        }
        Ok(Attempt::Again)
    }

    /// Whether the object at `key` came from an attempt whose answer was lost.
    async fn recognise(&self, client: &Client, key: &str, token: Token) -> Result<Attempt, Failure> {
        match client.head_object().bucket(&self.route.bucket).key(key).send().await {
            Ok(head) if head.metadata().and_then(|marks| marks.get(MARK)) == Some(&token.to_string()) => {
                Ok(Attempt::Stored { verified: true })
            }
            Ok(_) => Ok(Attempt::Again),
            // A writer often may not read. That another drew the same number just now is by far the less likely.
            Err(error) if status(&error) == Some(403) => Ok(Attempt::Stored { verified: false }),
            Err(error) => Err(classify_head(error)),
        }
    }
}

pub(super) struct Uploads {
    pub target: Arc<Target>,
    pub signal: Signal,
    pub waiting: VecDeque<Upload>,
    pub report: Report,
}

#[async_trait]
impl Request for Uploads {
    async fn send_next(&mut self) -> Result<Progress, ExportError> {
        if let Some(upload) = self.waiting.front_mut() {
            let connection = self.target.connection().await?;
            let client = connection.client();
            match upload.attempt(&client, &self.target, self.signal).await {
                Ok(Attempt::Again) => {}
                Ok(Attempt::Stored { verified }) => {
                    self.report.unverified |= !verified;
                    self.report.finished.append(&mut upload.records);
                    self.waiting.pop_front();
                }
                // One tenant's missing bucket must not hold back the others.
                Err(
                    Failure::Store(StoreError::Refused(cause))
                    | Failure::Correctable(cause, Correction::Region(_)),
                ) if upload.route.bucket != connection.bucket.name => {
                    let error = ExportError::Partial(format!("cannot write to {}: {cause}", upload.route));
                    let again = std::mem::replace(&mut upload.deferred, true);
                    self.waiting.rotate_left(1);
                    if again {
                        return Err(error);
                    }
                }
                Err(failure) => return Err(export_error(connection, &client, &upload.route, failure).await),
            }
        }
        if !self.waiting.is_empty() {
            return Ok(Progress::More);
        }
        self.report.finished.clear();
        Ok(Progress::Done(std::mem::take(&mut self.report)))
    }

    fn give_up(&mut self) -> Report {
        let in_doubt = self.waiting.iter().filter(|upload| upload.in_doubt);
        self.report.in_doubt = in_doubt.flat_map(|upload| &upload.records).copied().collect();
        std::mem::take(&mut self.report)
    }

    fn heap_bytes(&self) -> usize {
        let bytes =
            |upload: &Upload| upload.body.len() + size_of_val(&*upload.records) + upload.route.folder.len();
        self.waiting.iter().map(bytes).sum()
    }
}
