//! The protocol's messages. Points are too many for derived code, and have their own in
//! [`crate::point`].

use std::collections::BTreeMap;

use prost::{Message, Oneof};

#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(oneof = "Ask", tags = "1, 2, 3, 4, 5, 16, 18")]
    pub ask: Option<Ask>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Ask {
    #[prost(message, tag = "1")]
    Info(()),
    #[prost(message, tag = "2")]
    Init(Init),
    #[prost(message, tag = "3")]
    Keepalive(Keepalive),
    #[prost(message, tag = "4")]
    Snapshot(()),
    #[prost(message, tag = "5")]
    Restore(Snapshot),
    #[prost(message, tag = "16")]
    Begin(Begin),
    #[prost(message, tag = "18")]
    End(End),
}

/// The member of a `Response`. There is no type for the `Response` itself, because an empty one
/// panics the daemon.
#[derive(Clone, PartialEq, Oneof)]
pub enum Answer {
    #[prost(message, tag = "1")]
    Info(Info),
    #[prost(message, tag = "2")]
    Init(Verdict),
    #[prost(message, tag = "3")]
    Keepalive(Keepalive),
    #[prost(message, tag = "4")]
    Snapshot(Snapshot),
    #[prost(message, tag = "5")]
    Restore(Verdict),
    #[prost(message, tag = "6")]
    Error(Fatal),
    #[prost(message, tag = "16")]
    Begin(Begin),
    #[prost(message, tag = "18")]
    End(End),
}

impl Answer {
    pub fn put_frame(&self, out: &mut Vec<u8>) {
        prost::encoding::encode_varint(self.encoded_len() as u64, out);
        self.encode(out);
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Info {
    #[prost(int32, tag = "1")]
    pub wants: i32,
    #[prost(int32, tag = "2")]
    pub provides: i32,
    #[prost(btree_map = "string, message", tag = "3")]
    pub options: BTreeMap<String, OptionInfo>,
}

#[derive(Clone, PartialEq, Message)]
pub struct OptionInfo {
    #[prost(int32, repeated, tag = "1")]
    pub value_types: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Init {
    #[prost(message, repeated, tag = "1")]
    pub options: Vec<Call>,
    #[prost(string, tag = "2")]
    pub task: String,
    #[prost(string, tag = "3")]
    pub node: String,
}

/// The schema's `Option`.
#[derive(Clone, PartialEq, Message)]
pub struct Call {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub values: Vec<OptionValue>,
}

/// Its `type` only repeats which member is set.
#[derive(Clone, PartialEq, Message)]
pub struct OptionValue {
    #[prost(oneof = "Argument", tags = "2, 3, 4, 5, 6")]
    pub argument: Option<Argument>,
}

/// An argument in a TICKscript.
#[derive(Clone, PartialEq, Oneof)]
pub enum Argument {
    #[prost(bool, tag = "2")]
    Bool(bool),
    #[prost(int64, tag = "3")]
    Int(i64),
    #[prost(double, tag = "4")]
    Double(f64),
    #[prost(string, tag = "5")]
    String(String),
    #[prost(int64, tag = "6")]
    Duration(i64),
}

#[derive(Clone, PartialEq, Message)]
pub struct Verdict {
    #[prost(bool, tag = "1")]
    pub success: bool,
    #[prost(string, tag = "2")]
    pub error: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Keepalive {
    #[prost(int64, tag = "1")]
    pub time: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Snapshot {
    #[prost(bytes = "vec", tag = "1")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Fatal {
    #[prost(string, tag = "1")]
    pub error: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Begin {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub group: String,
    #[prost(btree_map = "string, string", tag = "3")]
    pub tags: BTreeMap<String, String>,
    /// An int64 on the wire. A negative one panics the daemon.
    #[prost(uint32, tag = "4")]
    pub size: u32,
    #[prost(bool, tag = "5")]
    pub by_name: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct End {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub group: String,
    #[prost(int64, tag = "3")]
    pub tmax: i64,
    #[prost(btree_map = "string, string", tag = "4")]
    pub tags: BTreeMap<String, String>,
    #[prost(bool, tag = "5")]
    pub by_name: bool,
}
