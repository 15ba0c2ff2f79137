//! What an object holds: the marshalers and the compression.

use std::io::{self, Write};

use freshet_codec::{encode_json, encode_protobuf};
use freshet_config::InvalidValue;
use freshet_model::otlp::{KeyValue, LogRecord, Resource, ResourceLogs};
use freshet_model::view::Attributes;
use freshet_model::{Data, text};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

/// The usual levels of the two formats.
const GZIP_LEVEL: i32 = 6;
const ZSTD_LEVEL: i32 = 3;
/// The fields of a `sumo_ic` line that come from the resource attribute of the same name after an
/// underscore.
const SUMO_SOURCES: [&str; 3] = ["_sourceName", "_sourceHost", "_sourceCategory"];

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Marshaler {
    #[default]
    OtlpJson,
    OtlpProto,
    Body,
    SumoIc,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Compression {
    #[default]
    #[serde(alias = "")]
    None,
    Gzip,
    Zstd,
}

#[derive(Clone, Copy)]
pub(super) struct Format {
    pub marshaler: Marshaler,
    pub compression: Compression,
}

impl Format {
    /// Whether it holds any signal whole, so that a replay can read it back.
    pub fn is_otlp(self) -> bool {
        matches!(self.marshaler, Marshaler::OtlpJson | Marshaler::OtlpProto)
    }

    pub fn extension(self) -> String {
        let format = match self.marshaler {
            Marshaler::OtlpJson | Marshaler::SumoIc => "json",
            Marshaler::OtlpProto => "binpb",
            Marshaler::Body => "txt",
        };
        match self.compression {
            Compression::None => format!(".{format}"),
            Compression::Gzip => format!(".{format}.gz"),
            Compression::Zstd => format!(".{format}.zst"),
        }
    }

    /// Sumo Logic expects a compressed file, and no client to expand it on the way.
    pub fn content_encoding(self) -> Option<&'static str> {
        match (self.marshaler, self.compression) {
            (Marshaler::SumoIc, _) | (_, Compression::None) => None,
            (_, Compression::Gzip) => Some("gzip"),
            (_, Compression::Zstd) => Some("zstd"),
        }
    }

    /// Whether it can hold the records of a resource with these attributes.
    pub fn accepts(self, resource: &[KeyValue]) -> Result<(), InvalidValue> {
        let mut required = SUMO_SOURCES
            .iter()
            .filter(|_| self.marshaler == Marshaler::SumoIc);
        match required.find(|key| attribute(resource, key).is_none()) {
            Some(key) => Err(format!("sumo_ic needs the resource attribute {key}").into()),
            None => Ok(()),
        }
    }

    pub fn encode(self, data: &Data) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        match (self.marshaler, data) {
            (Marshaler::OtlpJson, _) => encode_json(data, &mut out),
            (Marshaler::OtlpProto, _) => encode_protobuf(data, &mut out),
            (Marshaler::Body, Data::Logs(groups)) => {
                for record in groups.iter().flat_map(records) {
                    writeln!(out, "{}", text::of(record.body.as_ref()))?;
                }
            }
            (Marshaler::SumoIc, Data::Logs(groups)) => {
                groups
                    .iter()
                    .try_for_each(|group| write_sumo(group, &mut out))?;
            }
            _ => return Err(io::Error::other("this marshaler takes only logs")),
        }
        let mut bytes = match self.compression {
            Compression::None => out,
            Compression::Gzip => freshet_codec::Compression::Gzip.compress(&out, GZIP_LEVEL)?,
            Compression::Zstd => freshet_codec::Compression::Zstd.compress(&out, ZSTD_LEVEL)?,
        };
        bytes.shrink_to_fit();
        Ok(bytes)
    }
}

fn records(group: &ResourceLogs) -> impl Iterator<Item = &LogRecord> {
    group.scope_logs.iter().flat_map(|scope| &scope.log_records)
}

fn write_sumo(group: &ResourceLogs, out: &mut Vec<u8>) -> io::Result<()> {
    let resource = attributes_of(&group.resource);
    let mut shared = Vec::new();
    for key in SUMO_SOURCES {
        write!(shared, ",\"{}\":", &key[1..])?;
        text::json_string(
            attribute(resource, key).unwrap_or_default().as_bytes(),
            &mut shared,
        );
    }
    let fields = resource
        .iter()
        .filter(|pair| !SUMO_SOURCES.contains(&pair.key.as_str()));
    shared.extend(b",\"fields\":");
    text::typed_json(
        Attributes::Decoded(&Vec::from_iter(fields.cloned())),
        &mut shared,
    );
    for record in records(group) {
        let observed = Timestamp::UNIX_EPOCH
            + SignedDuration::from_nanos_i128(record.observed_time_unix_nano.into());
        write!(
            out,
            "{{\"date\": \"{}\"",
            observed.strftime("%F %T%.f +0000 UTC")
        )?;
        out.extend(&shared);
        out.extend(b",\"message\":");
        let body = KeyValue {
            key: "log".to_owned(),
            value: record.body.clone(),
            ..KeyValue::default()
        };
        text::typed_json(
            Attributes::Decoded(&Vec::from_iter(
                record.attributes.iter().cloned().chain([body]),
            )),
            out,
        );
        out.extend(b"}\n");
    }
    Ok(())
}

/// The last value under `key`, as text.
pub(super) fn attribute(attributes: &[KeyValue], key: &str) -> Option<String> {
    attributes
        .iter()
        .rfind(|pair| pair.key == key)
        .map(|pair| text::of(pair.value.as_ref()).into_owned())
}

pub(super) fn attributes_of(resource: &Option<Resource>) -> &[KeyValue] {
    resource
        .as_ref()
        .map_or(&[], |resource| &resource.attributes)
}
