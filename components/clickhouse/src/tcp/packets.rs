//! What a client sends, and the revisions at which the protocol changes.

use freshet_model::wire::put_varint;

use crate::cells::Cells;

/// The one that we speak. It has settings as text, and none of the later additions, which we have
/// no use for. Each side uses the lower of the two.
pub(super) const REVISION: u64 = 54_440;
/// From here on a server's hello and a query have all the fields that they have at ours.
pub(super) const OLDEST_REVISION: u64 = 54_401;
pub(super) const WITH_WRITE_PROGRESS: u64 = 54_420;
pub(super) const WITH_SETTINGS_AS_TEXT: u64 = 54_429;

const HELLO: u8 = 0;
const QUERY: u8 = 1;
const DATA: u8 = 2;
pub(super) const PING: u8 = 4;
const NAME: &[u8] = b"freshet";
/// What precedes a block: it holds no overflow of a `GROUP BY`, and is in no bucket.
pub(super) const BLOCK_INFO: [u8; 8] = [1, 0, 2, 0xFF, 0xFF, 0xFF, 0xFF, 0];
/// What precedes that: the packet's type, and no table's name.
pub(super) const DATA_HEAD: [u8; 2] = [DATA, 0];

pub(crate) type Settings<'a> = [(&'a str, &'a str)];

pub(super) fn hello(user: &str, password: &str) -> Vec<u8> {
    let mut out = vec![HELLO];
    put_client(&mut out);
    // Every table is named with its database.
    for text in ["", user, password] {
        out.string(text.as_bytes());
    }
    out
}

/// Before [`WITH_SETTINGS_AS_TEXT`], each setting must be a number.
pub(super) fn query(
    text: &str,
    settings: &Settings<'_>,
    revision: u64,
    is_compressed: bool,
) -> Vec<u8> {
    const INITIAL_QUERY: u8 = 1;
    const OVER_TCP: u8 = 1;
    const MUST_BE_KNOWN: u8 = 1;
    const TO_THE_END: u8 = 2;
    let mut out = vec![QUERY];
    // The server gives the query its id.
    out.string(b"");
    out.push(INITIAL_QUERY);
    // The user, the id and the address of a query that this one is a part of.
    for text in ["", "", "0.0.0.0:0"] {
        out.string(text.as_bytes());
    }
    // No account and no host name follow the interface, and no quota key and patch the version.
    out.extend([OVER_TCP, 0, 0]);
    put_client(&mut out);
    out.extend([0, 0]);
    for (name, value) in settings {
        out.string(name.as_bytes());
        if revision >= WITH_SETTINGS_AS_TEXT {
            out.push(MUST_BE_KNOWN);
            out.string(value.as_bytes());
        } else {
            put_varint(value.parse().unwrap_or_default(), &mut out);
        }
    }
    out.string(b"");
    out.extend([TO_THE_END, is_compressed.into()]);
    out.string(text.as_bytes());
    out
}

fn put_client(out: &mut Vec<u8>) {
    out.string(NAME);
    for part in [
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
    ] {
        put_varint(part.parse().unwrap_or_default(), out);
    }
    put_varint(REVISION, out);
}
