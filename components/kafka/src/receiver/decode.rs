//! From a message's bytes to data.

use std::time::{SystemTime, UNIX_EPOCH};

use freshet_codec::{Limits, Salvaged, decode_json_lenient, decode_protobuf_lenient};
use freshet_model::otlp::{AnyValue, LogRecord, ResourceLogs, ScopeLogs, any_value::Value};
use freshet_model::{Data, Signal};
use freshet_runtime::Undecodable;
use serde::Deserialize;

const MAX_MESSAGE_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    #[default]
    OtlpProto,
    OtlpJson,
    Raw,
    #[serde(alias = "text_utf-8")]
    Text,
}

impl Encoding {
    pub fn suits(self, signal: Signal) -> bool {
        signal == Signal::Logs || matches!(self, Self::OtlpProto | Self::OtlpJson)
    }

    /// A guess at the memory that a message of `bytes` takes once decoded.
    pub fn decoded_bytes(self, bytes: usize) -> usize {
        bytes.saturating_mul(if self == Self::OtlpProto { 4 } else { 2 })
    }

    /// `most_memory` bounds only what is far larger decoded than real telemetry is.
    pub fn decode(
        self,
        bytes: &[u8],
        signal: Signal,
        most_memory: usize,
    ) -> Result<Salvaged<Data>, Undecodable> {
        if bytes.len() > MAX_MESSAGE_BYTES {
            return Err(format!(
                "its {} bytes are over the limit of {MAX_MESSAGE_BYTES}",
                bytes.len()
            )
            .into());
        }
        let mut limits = Limits::default();
        limits.max_expanded_bytes = MAX_MESSAGE_BYTES;
        limits.max_list_bytes = most_memory.max(4 * self.decoded_bytes(bytes.len()));
        let data = match self {
            _ if bytes.is_empty() => Data::empty(signal),
            Self::OtlpProto => {
                let decoded = decode_protobuf_lenient(bytes, signal, &limits);
                return decoded.map_err(|error| format!("it is not otlp_proto: {error}").into());
            }
            Self::OtlpJson => return decode_json(bytes, signal, &limits),
            Self::Text if let Ok(text) = str::from_utf8(bytes) => {
                log_with(Value::StringValue(text.into()))
            }
            Self::Text | Self::Raw => log_with(Value::BytesValue(bytes.to_vec())),
        };
        Ok(Salvaged { data, damage: None })
    }
}

fn decode_json(
    bytes: &[u8],
    signal: Signal,
    limits: &Limits,
) -> Result<Salvaged<Data>, Undecodable> {
    let Salvaged {
        data: mut all,
        damage,
    } = decode_json_lenient(bytes, limits)
        .map_err(|error| format!("it is not otlp_json: {error}"))?;
    match all.iter().map(Data::signal).find(|other| *other != signal) {
        Some(other) => Err(format!("it holds {other}, and its topic is read for {signal}").into()),
        None => Ok(Salvaged {
            data: all.pop().unwrap_or_else(|| Data::empty(signal)),
            damage,
        }),
    }
}

fn log_with(body: Value) -> Data {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    let record = LogRecord {
        observed_time_unix_nano: now.as_nanos().try_into().unwrap_or_default(),
        body: Some(AnyValue { value: Some(body) }),
        ..LogRecord::default()
    };
    let scope_logs = vec![ScopeLogs {
        log_records: vec![record],
        ..ScopeLogs::default()
    }];
    Data::Logs(vec![ResourceLogs {
        scope_logs,
        ..ResourceLogs::default()
    }])
}
