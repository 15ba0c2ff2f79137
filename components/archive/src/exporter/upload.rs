//! Putting an object into S3, once and over no other.

use aws_sdk_s3::Client;
use bytes::Bytes;
use freshet_model::{Signal, Token};
use freshet_runtime::Body;
use jiff::Timestamp;

use super::config::Config;
use super::keys::Id;
use super::routes::Route;
use crate::index::Summary;
use crate::store::Object;
use crate::store::s3::bare;
use crate::store::s3::errors::{Failure, classify, classify_head, status};

/// The metadata by which an upload knows its own object.
const MARK: &str = "freshet-upload";

pub(super) struct Upload {
    pub route: Route,
    id: Id,
    body: Bytes,
    /// A request under this id may have stored it, so an object with its key may be its own.
    pub may_exist: bool,
    /// The store takes `If-None-Match`.
    conditional: bool,
    /// For the index: what it holds, and the time that it is filed under.
    pub summary: Option<(Summary, Timestamp)>,
    /// What it has become, if the store has said.
    pub stored: Option<Object>,
}

/// What an answered request came to.
pub(super) enum Attempt {
    Stored { verified: bool },
    Again,
}

impl Body for Upload {
    fn heap_bytes(&self) -> usize {
        self.body.len() + self.route.folder.len()
    }
}

impl Upload {
    pub fn new(route: Route, id: Id, body: Vec<u8>) -> Self {
        Self {
            route,
            id,
            body: body.into(),
            may_exist: false,
            conditional: true,
            summary: None,
            stored: None,
        }
    }

    pub async fn attempt(
        &mut self,
        client: &Client,
        config: &Config,
        signal: Signal,
    ) -> Result<Attempt, Failure> {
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
        let might_exist = std::mem::replace(&mut self.may_exist, true);
        let error = match request.send().await {
            Ok(answer) => {
                let size = self.body.len() as u64;
                self.stored = answer
                    .e_tag()
                    .map(|etag| Object::new(key, bare(etag).to_owned(), size));
                return Ok(Attempt::Stored { verified: true });
            }
            Err(error) => error,
        };
        if matches!(status(&error), Some(300..=499 | 501)) {
            self.may_exist = might_exist;
        }
        match (status(&error), self.id) {
            (Some(412), Id::Unique(..)) => return Ok(Attempt::Stored { verified: true }),
            (Some(412), Id::Short(_)) => {
                if might_exist
                    && let stored @ Attempt::Stored { .. } =
                        self.recognise(client, &key, token).await?
                {
                    return Ok(stored);
                }
                self.id = config.keys.fresh_id();
                self.may_exist = false;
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
    async fn recognise(
        &self,
        client: &Client,
        key: &str,
        token: Token,
    ) -> Result<Attempt, Failure> {
        match client
            .head_object()
            .bucket(&self.route.bucket)
            .key(key)
            .send()
            .await
        {
            Ok(head)
                if head
                    .metadata()
                    .and_then(|keep_reasons| keep_reasons.get(MARK))
                    == Some(&token.to_string()) =>
            {
                Ok(Attempt::Stored { verified: true })
            }
            Ok(_) => Ok(Attempt::Again),
            // A writer often may not read. That another drew the same number just now is by far the
            // less likely.
            Err(error) if status(&error) == Some(403) => Ok(Attempt::Stored { verified: false }),
            Err(error) => Err(classify_head(error)),
        }
    }
}
