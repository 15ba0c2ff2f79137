//! Cutting data into messages.

use std::ops::Range;

use freshet_codec::{
    Limits, decode_json_lenient, decode_protobuf_lenient, encode_json, encode_protobuf,
};
use freshet_model::{Data, Signal};
use freshet_runtime::Rejection;
use serde::Deserialize;

use super::keys::Keying;

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    #[default]
    OtlpProto,
    OtlpJson,
}

#[derive(Debug, Clone, Copy)]
pub struct Format {
    pub encoding: Encoding,
    pub keying: Keying,
    /// Of one payload, before compression.
    pub max_bytes: usize,
}

pub struct Message {
    /// Empty for none.
    pub key: Vec<u8>,
    pub payload: Vec<u8>,
    /// Numbered as in the data that was cut.
    pub records: Vec<usize>,
}

/// Every record is in one message, or is rejected.
#[derive(Default)]
pub struct Cut {
    pub messages: Vec<Message>,
    pub rejected: Vec<Rejection>,
}

impl Format {
    /// Messages that each hold records of one key, in their order.
    pub fn cut(self, data: &Data) -> Cut {
        let groups = self.keying.groups(data);
        let mut cut = Cut::default();
        if let [only] = &groups[..] {
            self.fit(data, &only.key, &only.records, &mut cut);
            return cut;
        }
        let mut group_of = vec![0; data.records()];
        for (number, group) in groups.iter().enumerate() {
            group
                .records
                .iter()
                .for_each(|record| group_of[*record] = number);
        }
        for (group, part) in groups
            .iter()
            .zip(data.clone().divide(|record| Some(group_of[record])))
        {
            self.fit(&part, &group.key, &group.records, &mut cut);
        }
        cut
    }

    /// The message for some `rows` of another. It is read back, so that no message keeps its data
    /// for this rare case.
    ///
    /// `None` if it does not read back as its records.
    pub fn slice(self, message: &Message, signal: Signal, rows: Range<usize>) -> Option<Message> {
        let limits = Limits::default();
        let data = match self.encoding {
            Encoding::OtlpProto => {
                decode_protobuf_lenient(&message.payload, signal, &limits)
                    .ok()?
                    .data
            }
            Encoding::OtlpJson => decode_json_lenient(&message.payload, &limits)
                .ok()?
                .data
                .pop()?,
        };
        if data.records() != message.records.len() {
            return None;
        }
        let payload = self.encode(&data.select(|record| rows.contains(&record)));
        Some(Message {
            key: message.key.clone(),
            payload,
            records: message.records[rows].to_vec(),
        })
    }

    fn encode(self, data: &Data) -> Vec<u8> {
        let mut payload = Vec::new();
        match self.encoding {
            Encoding::OtlpProto => encode_protobuf(data, &mut payload),
            Encoding::OtlpJson => encode_json(data, &mut payload),
        }
        payload
    }

    fn fit(self, data: &Data, key: &[u8], records: &[usize], cut: &mut Cut) {
        let mut payload = self.encode(data);
        let size = payload.len();
        let limit = self.max_bytes;
        if size <= limit {
            payload.shrink_to_fit();
            return cut.messages.push(Message {
                key: key.to_vec(),
                payload,
                records: records.to_vec(),
            });
        }
        drop(payload);
        if let [record] = *records {
            let reason = format!(
                "alone it takes {size} bytes, and producer.max_message_bytes leaves {limit}"
            );
            return cut.rejected.push(Rejection {
                record,
                reason: reason.into(),
            });
        }
        // Aims below the limit, because records differ in size and a part that is over is encoded
        // again.
        let each = records.len().div_ceil(size.div_ceil(limit - limit / 8));
        for (part, records) in data
            .clone()
            .divide(|record| Some(record / each))
            .iter()
            .zip(records.chunks(each))
        {
            self.fit(part, key, records, cut);
        }
    }
}
