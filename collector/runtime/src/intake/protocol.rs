//! What a receiver tells its intake about its requests.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use freshet_codec::{Limits, decode_protobuf, encode_protobuf};
use freshet_model::{Data, Payload, Settlement, Signal};

/// A request as it was received.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RawRequest {
    /// What else it takes to decode the body, such as its content type. Never credentials: it is stored.
    pub metadata: BTreeMap<String, String>,
    /// The bytes.
    pub body: Bytes,
}

impl RawRequest {
    /// A request with these names and values as its metadata.
    pub fn new(metadata: &[(&str, &str)], body: Bytes) -> Self {
        let metadata = metadata.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
        Self { metadata: metadata.collect(), body }
    }

    /// The value of `name` in its metadata, or an empty text.
    pub fn get(&self, name: &str) -> &str {
        self.metadata.get(name).map_or("", String::as_str)
    }
}

/// Lets an intake send the requests that an earlier run has left. It must go on reading what older releases stored.
#[async_trait]
pub trait Protocol: Send + Sync {
    /// Decodes a request that was accepted once, whatever the limits are today. Runs on the CPU pool.
    fn decode(&self, signal: Signal, request: &RawRequest) -> Result<Data, String>;

    /// Keeps those of the `rows` that were not stored. Telemetry is the runtime's to keep.
    async fn keep_unstored_rows(&self, _rows: Payload, _settlement: Settlement) {}
}

/// For data that came in no request, which is stored as OTLP's protobuf.
pub(super) struct Encoded;

impl Encoded {
    pub fn request(data: &Data) -> RawRequest {
        let mut body = Vec::new();
        encode_protobuf(data, &mut body);
        RawRequest::new(&[], body.into())
    }
}

impl Protocol for Encoded {
    fn decode(&self, signal: Signal, request: &RawRequest) -> Result<Data, String> {
        decode_protobuf(&request.body, signal, &Limits::default()).map_err(|error| error.to_string())
    }
}
