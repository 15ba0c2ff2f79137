//! Taking a range of records from a protobuf request without decoding it.
//!
//! A decoded copy would be several times larger than the request, and no budget would know of it.

use std::ops::Range;

use freshet_model::Signal;
use prost::{decode_length_delimiter, encode_length_delimiter};

/// From the request down, the fields of each message that lead to the records.
type Path = &'static [&'static [usize]];

/// Resources, their scopes, and their log records or spans.
const TO_RECORDS: Path = &[&[1], &[2], &[2]];
/// Resources, their scopes, their metrics, the data of each type, and its points.
const TO_POINTS: Path = &[&[1], &[2], &[2], &[5, 7, 9, 10, 11], &[1]];
const VARINT: usize = 0;
const DELIMITED: usize = 2;

/// The request with only the `wanted` records, each under its own groups. `None` if it is
/// malformed.
pub(super) fn excerpt(request: &[u8], signal: Signal, wanted: Range<usize>) -> Option<Vec<u8>> {
    let mut walk = Walk {
        wanted,
        next_record: 0,
        out: Vec::new(),
    };
    walk.copy(
        request,
        if signal == Signal::Metrics {
            TO_POINTS
        } else {
            TO_RECORDS
        },
    )?;
    Some(walk.out)
}

struct Walk {
    wanted: Range<usize>,
    next_record: usize,
    out: Vec<u8>,
}

impl Walk {
    /// Copies the fields of `message`, less what leads to no wanted record. Says whether it had any
    /// such record.
    fn copy(&mut self, mut message: &[u8], path: Path) -> Option<bool> {
        let (children, below) = path.split_first()?;
        let mut has_records = false;
        while !message.is_empty() {
            let field = message;
            // Keys and numbers are written as lengths are.
            let key = decode_length_delimiter(&mut message).ok()?;
            let key_bytes = &field[..field.len() - message.len()];
            let content: &[u8] = match (key & 7, decode_length_delimiter(&mut message).ok()?) {
                (VARINT, _) => &[],
                (DELIMITED, length) => message.split_off(..length)?,
                _ => return None,
            };
            let field = &field[..field.len() - message.len()];
            if !children.contains(&(key >> 3)) {
                self.out.extend_from_slice(field);
            } else if below.is_empty() {
                if self.wanted.contains(&self.next_record) {
                    self.out.extend_from_slice(field);
                    has_records = true;
                }
                self.next_record += 1;
            } else if self.next_record < self.wanted.end {
                has_records |= self.copy_group(key_bytes, content, below)?;
            }
        }
        Some(has_records)
    }

    fn copy_group(&mut self, key: &[u8], group: &[u8], path: Path) -> Option<bool> {
        let start = self.out.len();
        let has_records = self.copy(group, path)?;
        if has_records {
            let mut head = key.to_vec();
            encode_length_delimiter(self.out.len() - start, &mut head).ok()?;
            self.out.splice(start..start, head);
        } else {
            self.out.truncate(start);
        }
        Some(has_records)
    }
}

#[cfg(test)]
mod tests {
    use freshet_codec::{Limits, decode_json, decode_protobuf, encode_protobuf};
    use serde_json::{Value, json};

    use super::*;

    /// Up to three, each told from the others by `key`.
    fn some(
        random: &mut fastrand::Rng,
        key: &str,
        mut make: impl FnMut(&mut fastrand::Rng) -> Value,
    ) -> Value {
        let count = random.usize(..4);
        let item = |_| {
            let mut item = make(random);
            item[key] = random.u32(1..).to_string().into();
            item
        };
        (0..count).map(item).collect()
    }

    fn request(random: &mut fastrand::Rng, signal: Signal) -> Value {
        let metric = |random: &mut fastrand::Rng| {
            let kind = random
                .choice([
                    "gauge",
                    "sum",
                    "histogram",
                    "exponentialHistogram",
                    "summary",
                ])
                .unwrap();
            let mut data = json!({"dataPoints": some(random, "timeUnixNano", |_| json!({}))});
            if kind == "sum" {
                data["aggregationTemporality"] = 2.into();
                data["isMonotonic"] = true.into();
            }
            json!({kind: data, "unit": "s", "metadata": [{"key": "m"}]})
        };
        let (kind, items) = match signal {
            Signal::Metrics => ("Metrics", "metrics"),
            Signal::Traces => ("Spans", "spans"),
            _ => ("Logs", "logRecords"),
        };
        let scope = |random: &mut fastrand::Rng| {
            let all = match signal {
                Signal::Metrics => some(random, "name", metric),
                Signal::Traces => some(random, "name", |_| json!({})),
                _ => some(random, "severityText", |_| json!({})),
            };
            json!({items: all, "scope": {"name": "s".repeat(random.usize(..200))}})
        };
        let resource = |random: &mut fastrand::Rng| json!({format!("scope{kind}"): some(random, "schemaUrl", scope), "resource": {"attributes": [{"key": "r"}]}});
        json!({format!("resource{kind}"): some(random, "schemaUrl", resource)})
    }

    #[test]
    fn an_excerpt_is_what_selecting_from_the_decoded_request_gives() {
        let mut random = fastrand::Rng::with_seed(1);
        let limits = Limits::default();
        let mut compared = 0;
        for signal in Signal::OTLP.repeat(100) {
            let json = request(&mut random, signal).to_string();
            let Some(data) = decode_json(json.as_bytes(), &limits).unwrap().pop() else {
                continue;
            };
            let start = random.usize(..=data.records());
            let wanted = start..random.usize(start..=data.records());
            let mut whole = Vec::new();
            encode_protobuf(&data, &mut whole);
            let part = excerpt(&whole, signal, wanted.clone()).unwrap();
            compared += wanted.len();
            assert_eq!(
                decode_protobuf(&part, signal, &limits).unwrap(),
                data.select(|record| wanted.contains(&record))
            );
        }
        assert!(compared > 100, "{compared}");
    }
}
