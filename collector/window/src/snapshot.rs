//! Versioned snapshots: a Protocol Buffers message in an envelope that says whose it is.
//!
//! [`crate::groups::Groups::save`] gives groups for such a message, and [`crate::points::PackedPoint`] rows.

use prost::Message;

use crate::HandlerError;
use crate::groups::SavedGroup;

#[derive(Message)]
struct Envelope {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(uint32, tag = "2")]
    version: u32,
    #[prost(bytes = "vec", tag = "3")]
    body: Vec<u8>,
}

/// The snapshot of a handler of this `kind`.
pub fn seal(kind: &str, version: u32, body: &impl Message) -> Vec<u8> {
    Envelope { kind: kind.into(), version, body: body.encode_to_vec() }.encode_to_vec()
}

/// Reads what [`seal`] wrote, and refuses another kind or version.
pub fn open<M: Message + Default>(kind: &str, version: u32, snapshot: &[u8]) -> Result<M, HandlerError> {
    let found: Envelope = decode(snapshot)?;
    if found.kind != kind || found.version != version {
        return Err(HandlerError::new(format!(
            "the snapshot is version {} of {:.40?}, but this handler reads version {version} of {kind:?}",
            found.version, found.kind
        )));
    }
    decode(&found.body)
}

/// Reads a message that is part of a snapshot.
pub fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M, HandlerError> {
    M::decode(bytes).map_err(|error| HandlerError::new(format!("the snapshot is damaged: {error}")))
}

#[derive(Message)]
struct AllGroups {
    #[prost(message, repeated, tag = "1")]
    groups: Vec<SavedGroup>,
}

/// The snapshot of a handler that has no state outside its groups.
pub fn seal_groups(kind: &str, version: u32, groups: Vec<SavedGroup>) -> Vec<u8> {
    seal(kind, version, &AllGroups { groups })
}

/// Reads what [`seal_groups`] wrote.
pub fn open_groups(kind: &str, version: u32, snapshot: &[u8]) -> Result<Vec<SavedGroup>, HandlerError> {
    Ok(open::<AllGroups>(kind, version, snapshot)?.groups)
}
