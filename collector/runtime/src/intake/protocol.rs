//! What a receiver tells its intake about its requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use freshet_codec::{Limits, decode_protobuf, encode_protobuf};
use freshet_model::{Client, Content, Data, Payload, Settlement, Signal};

/// The names under which a request's metadata holds its client. They are stored, so they never
/// change.
const CLIENT_ADDRESS: &str = "client.address";
const CLIENT_HEADER: &str = "client.header.";

freshet_model::reason! {
    /// A request in a journal cannot be read back. It becomes a dead letter as it is.
    pub struct Undecodable from freshet_codec::DecodeError, freshet_codec::RowsError, freshet_config::InvalidValue;
}

/// A request as it was received.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RawRequest {
    /// What else it takes to decode the body, such as its content type. Never credentials: it is
    /// stored.
    pub metadata: BTreeMap<String, String>,
    /// The bytes.
    pub body: Bytes,
}

impl RawRequest {
    /// A request with these names and values as its metadata.
    pub fn new(metadata: &[(&str, &str)], body: Bytes) -> Self {
        let metadata = metadata
            .iter()
            .map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
        Self {
            metadata: metadata.collect(),
            body,
        }
    }

    pub(crate) fn note_client(&mut self, client: &Client) {
        self.metadata.extend(
            client
                .address
                .map(|address| (CLIENT_ADDRESS.to_owned(), address.to_string())),
        );
        let headers = client
            .headers()
            .map(|(name, value)| (format!("{CLIENT_HEADER}{name}"), value.to_owned()));
        self.metadata.extend(headers);
    }

    pub(crate) fn client(&self) -> Option<Arc<Client>> {
        let mut client = Client::at(self.get(CLIENT_ADDRESS).parse().ok());
        for (key, value) in &self.metadata {
            key.strip_prefix(CLIENT_HEADER)
                .inspect(|name| client.add_header(name, value));
        }
        (client != Client::default()).then(|| Arc::new(client))
    }

    /// The value of `name` in its metadata, or an empty text.
    pub fn get(&self, name: &str) -> &str {
        self.metadata.get(name).map_or("", String::as_str)
    }
}

/// Lets an intake send the requests that an earlier run has left. It must go on reading what older
/// releases stored.
#[async_trait]
pub trait Protocol: Send + Sync {
    /// Decodes a request that was accepted once, whatever the limits are today. Runs on the CPU
    /// pool.
    fn decode(&self, signal: Signal, request: &RawRequest) -> Result<Data, Undecodable>;

    /// Keeps what was not stored of a signal that [is kept by its
    /// source](Signal::is_kept_by_source).
    async fn keep_unstored(&self, _records: Payload, _settlement: Settlement) {}
}

/// For data that came in no request, which is stored as OTLP's protobuf.
pub(super) struct Encoded;

impl Encoded {
    pub fn request(content: &Content) -> RawRequest {
        let body = match content {
            Content::Encoded(encoded) => match encoded.requests() {
                [only] => only.clone(),
                several => several.concat().into(),
            },
            Content::Decoded(data) => {
                let mut body = Vec::new();
                encode_protobuf(data, &mut body);
                body.into()
            }
        };
        RawRequest::new(&[], body)
    }
}

impl Protocol for Encoded {
    fn decode(&self, signal: Signal, request: &RawRequest) -> Result<Data, Undecodable> {
        Ok(decode_protobuf(&request.body, signal, &Limits::default())?)
    }
}
