//! What a file's name says about what is in it.

use freshet_formats::parquet;
use freshet_model::Signal;

use crate::layout::{is_clutter, named_signal, split_key};

const COMPRESSED: [&str; 6] = ["gz", "gzip", "zst", "zstd", "zz", "snappy"];
const OTLP: [&str; 6] = ["json", "binpb", "pb", "proto", "protobuf", "otlp"];
const OF_RECORDS: [&str; 7] = ["log", "jsonl", "ndjson", "binpb", "pb", "otlp", "out"];
/// Telemetry is kept in these too.
const UNREADABLE: [&str; 8] = ["orc", "avro", "zip", "xz", "bz2", "lzo", "lz4", "br"];
const UNRELATED: &str = "7z a apk avi avif bak bin bmp c class conf crc css csv db db-journal db-shm \
    db-wal deb dll dmg doc docx exe gif go h heic htm html ico ini iso jar java jpeg jpg js key lock map \
    md mov mp3 mp4 o ogg pdf pem png ppt pptx py rar rb rpm rs sh so sql sqlite svg tar tf tfstate tgz \
    tif tiff toml ts tsv ttf wasm wav webm webp whl woff woff2 xls xlsx xml yaml yml";
/// Services write these to see that they may, or to sign what they have written.
const PROBES: [&str; 6] = [
    "ELBAccessLogTestFile",
    "ELBConnectionLogTestFile",
    "aws-logs-write-test",
    "logstash-programmatic-access-test-object",
    "aws-programmatic-access-test-object",
    "_CloudTrail-Digest_",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Look {
    /// It is not worth a mention.
    Clutter,
    Unrelated,
    /// It may be telemetry, in a format that cannot be read.
    Unreadable,
    Telemetry,
    /// Only its contents can tell.
    Unknown,
}

/// The last extension of a name that is not that of its compression, nor a rotation's number.
fn extension(name: &str) -> &str {
    let Some((_, extensions)) = name.split_once('.') else {
        return "";
    };
    let is_telling = |part: &&str| {
        !COMPRESSED.contains(part) && part.starts_with(|first: char| !first.is_ascii_digit())
    };
    let last = extensions.rsplit('.').find(is_telling).unwrap_or_default();
    // Azure's exporter and logrotate put a number after it.
    let numbered = last
        .split_once(['_', '-'])
        .filter(|(_, rest)| rest.starts_with(|first: char| first.is_ascii_digit()));
    numbered.map_or(last, |(extension, _)| extension)
}

/// The signal of a key that is named as the Collector's exporters name theirs.
pub(crate) fn otlp_signal(key: &str) -> Option<Signal> {
    let name = split_key(key).1;
    let is_so_named = |signal: &Signal| {
        name.split(signal.name())
            .skip(1)
            .any(|after| after.starts_with('_'))
    };
    named_signal(key).filter(|signal| is_so_named(signal) && OTLP.contains(&extension(name)))
}

/// Whether a word of the key says that it holds logs.
pub(crate) fn is_named_as_logs(key: &str) -> bool {
    let mut words = key.split(|letter: char| !letter.is_ascii_alphabetic());
    words.any(|word| {
        ["log", "logs", "syslog", "jsonl", "ndjson"]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(word))
    })
}

pub(crate) fn is_hidden(key: &str) -> bool {
    key.starts_with('.') || key.contains("/.")
}

pub(crate) fn look_of(key: &str) -> Look {
    let name = split_key(key).1;
    let extension = extension(name).to_ascii_lowercase();
    if is_clutter(key) {
        Look::Clutter
    } else if otlp_signal(key)
        .or_else(|| parquet::signal_of_key(key))
        .is_some()
    {
        Look::Telemetry
    } else if PROBES.iter().any(|probe| name.contains(probe)) {
        Look::Clutter
    } else if OF_RECORDS.contains(&&*extension) {
        Look::Telemetry
    } else if UNREADABLE.contains(&&*extension) {
        Look::Unreadable
    } else if UNRELATED.split(' ').any(|known| known == extension) {
        Look::Unrelated
    } else {
        Look::Unknown
    }
}

/// `path` with `#` for each word that has a digit. Keys that agree in it are taken to be alike.
pub(crate) fn family(path: &str) -> String {
    let is_end = |letter: char| !letter.is_alphanumeric();
    let mut family = String::new();
    for part in path.split_inclusive(is_end) {
        let word = part.trim_end_matches(is_end);
        let has_digit = word.bytes().any(|byte| byte.is_ascii_digit());
        family.extend([if has_digit { "#" } else { word }, &part[word.len()..]]);
    }
    family
}
