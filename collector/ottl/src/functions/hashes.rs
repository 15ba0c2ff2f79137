//! Hashes and ids.

use std::hash::Hasher;

use sha2::Digest;
use twox_hash::{XxHash3_64, XxHash3_128};
use uuid::Uuid;

use super::Body::{Converter, Plain};
use super::Function;
use super::encodings::bytes_like;
use crate::arguments::Args;
use crate::error::{Ran, RunError};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "FNV(target)",
        "The 64-bit FNV-1a hash of a string, as an int.",
        Plain(|args| {
            let mut hasher = fnv::FnvHasher::default();
            hasher.write(args.text(0)?.as_bytes());
            Ok(hasher.finish().cast_signed().into())
        }),
    ),
    Function::new(
        "MD5(target)",
        "The MD5 hash of a string, in hex.",
        Plain(digest::<md5::Md5>),
    ),
    Function::new(
        "Murmur3Hash(target)",
        "The 32-bit Murmur3 hash of a string, in little-endian hex.",
        Plain(|args| {
            in_hex(args, |bytes| {
                murmur3::murmur3_32_of_slice(bytes, 0).to_le_bytes()
            })
        }),
    ),
    Function::new(
        "Murmur3Hash128(target)",
        "The 128-bit Murmur3 hash of a string, in little-endian hex.",
        Plain(|args| {
            in_hex(args, |bytes| {
                murmur3::murmur3_x64_128_of_slice(bytes, 0).to_le_bytes()
            })
        }),
    ),
    Function::new(
        "SHA1(target)",
        "The SHA-1 hash of a string, in hex.",
        Plain(digest::<sha1::Sha1>),
    ),
    Function::new(
        "SHA256(target)",
        "The SHA-256 hash of a string, in hex.",
        Plain(digest::<sha2::Sha256>),
    ),
    Function::new(
        "SHA512(target)",
        "The SHA-512 hash of a string, in hex.",
        Plain(digest::<sha2::Sha512>),
    ),
    Function::new(
        "SpanID(target)",
        "A span id from 8 bytes or 16 hex digits.",
        Converter(|arguments| {
            let id = arguments.prepared(0, id)?;
            Ok(Box::new(move |args| Ok(Value::SpanId(*id.get(args)?))))
        }),
    ),
    Function::new(
        "TraceID(target)",
        "A trace id from 16 bytes or 32 hex digits.",
        Converter(|arguments| {
            let id = arguments.prepared(0, id)?;
            Ok(Box::new(move |args| Ok(Value::TraceId(*id.get(args)?))))
        }),
    ),
    Function::new(
        "UUID()",
        "A random UUID, which is another one on every replay.",
        Plain(|_| Ok(Uuid::new_v4().to_string().into())),
    ),
    Function::new(
        "UUIDv7()",
        "A random UUID that starts with the current time.",
        Plain(|_| Ok(Uuid::now_v7().to_string().into())),
    ),
    Function::new(
        "XXH128(target)",
        "The 128-bit XXH3 hash of a string, in hex.",
        Plain(|args| in_hex(args, |bytes| XxHash3_128::oneshot(bytes).to_be_bytes())),
    ),
    Function::new(
        "XXH3(target)",
        "The 64-bit XXH3 hash of a string, in hex.",
        Plain(|args| in_hex(args, |bytes| XxHash3_64::oneshot(bytes).to_be_bytes())),
    ),
];

fn in_hex<'v, H: AsRef<[u8]>>(args: Args<'v, '_>, hash: fn(&[u8]) -> H) -> Ran<Value<'v>> {
    Ok(hex::encode(hash(args.text(0)?.as_bytes())).into())
}

fn digest<'v, D: Digest>(args: Args<'v, '_>) -> Ran<Value<'v>> {
    in_hex(args, |bytes| D::digest(bytes))
}

fn id<const BYTES: usize>(value: Value<'_>) -> Ran<[u8; BYTES]> {
    let given = bytes_like(value)?;
    <[u8; BYTES]>::try_from(&*given).or_else(|_| {
        let mut id = [0; BYTES];
        hex::decode_to_slice(&given, &mut id).map_err(|_| {
            RunError::new(format_args!(
                "expected {BYTES} bytes or {} hex digits",
                BYTES * 2
            ))
        })?;
        Ok(id)
    })
}
