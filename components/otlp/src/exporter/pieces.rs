//! Cutting data into request bodies, ready to be written to a socket any number of times.

use std::io::{self, Read};
use std::ops::Range;

use bytes::Bytes;
use freshet_codec::{Limits, decode_json_lenient, encode_json, encode_protobuf};
use freshet_model::{Data, Signal};
use serde::Deserialize;

use super::config::Protocol;
use super::excerpt::excerpt;

/// Before a gRPC message: whether it is compressed, and its length.
pub(super) const GRPC_PREFIX_BYTES: usize = 5;
/// The fastest that still compresses, for gzip and zstd alike.
const LEVEL: i32 = 1;
/// Each excerpt takes a pass over its request, so more pieces than this are cut in stages.
const MAX_EXCERPTS: usize = 16;
const MISREAD: &str = "it reads back as other records";

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Encoding {
    Proto,
    Json,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Compression {
    #[default]
    Gzip,
    Zstd,
    #[serde(alias = "")]
    None,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Format {
    pub protocol: Protocol,
    pub encoding: Encoding,
    pub compression: Compression,
}

/// One request's body.
pub(super) struct Request {
    pub body: Bytes,
    /// Before compression, which is what servers limit.
    pub size: usize,
    /// Numbered as in the data that was cut.
    pub records: Range<usize>,
    pub signal: Signal,
}

impl Format {
    /// The headers that describe a body.
    pub fn headers(self) -> Vec<(&'static str, &'static str)> {
        let (mut headers, compression_header) = match (self.protocol, self.encoding) {
            (Protocol::Grpc, _) => (
                vec![("content-type", "application/grpc"), ("te", "trailers")],
                "grpc-encoding",
            ),
            (_, Encoding::Proto) => (
                vec![("content-type", "application/x-protobuf")],
                "content-encoding",
            ),
            (_, Encoding::Json) => (
                vec![("content-type", "application/json")],
                "content-encoding",
            ),
        };
        match self.compression {
            Compression::Gzip => headers.push((compression_header, "gzip")),
            Compression::Zstd => headers.push((compression_header, "zstd")),
            Compression::None => {}
        }
        headers
    }

    /// Pieces of at most `max_bytes`, or else of one record. The first record has the number
    /// `first`.
    pub fn cut(self, data: &Data, first: usize, max_bytes: usize) -> Result<Vec<Request>, String> {
        let records = first..first + data.records();
        let mut plain = Vec::new();
        match self.encoding {
            _ if records.is_empty() => return Ok(Vec::new()),
            Encoding::Proto => {
                encode_protobuf(data, &mut plain);
                return self.cut_protobuf(&plain, data.signal(), records, max_bytes);
            }
            Encoding::Json => encode_json(data, &mut plain),
        }
        let Some(each) = records_per_piece(plain.len(), records.len(), max_bytes) else {
            return self.whole(&plain, data.signal(), records);
        };
        drop(plain);
        let mut pieces = Vec::new();
        for (index, part) in data
            .clone()
            .divide(|record| Some(record / each))
            .into_iter()
            .enumerate()
        {
            pieces.extend(self.cut(&part, first + index * each, max_bytes)?);
        }
        Ok(pieces)
    }

    /// The request for some `rows` of another. It is read back from its body, so that no request
    /// keeps its data for this rare case.
    pub fn slice(self, request: &Request, rows: Range<usize>) -> Option<Request> {
        let plain = self.unpack(request).ok()?;
        let records = request.records.start + rows.start..request.records.start + rows.end;
        let part = match self.encoding {
            Encoding::Proto => excerpt(&plain, request.signal, rows)?,
            Encoding::Json => {
                // The record that the server objects to may be one that a strict reader would
                // refuse too.
                let data = decode_json_lenient(&plain, &Limits::default())
                    .ok()?
                    .data
                    .pop()?;
                if data.records() != request.records.len() {
                    return None;
                }
                let mut part = Vec::new();
                encode_json(&data.select(|record| rows.contains(&record)), &mut part);
                part
            }
        };
        self.whole(&part, request.signal, records).ok()?.pop()
    }

    fn cut_protobuf(
        self,
        plain: &[u8],
        signal: Signal,
        records: Range<usize>,
        max_bytes: usize,
    ) -> Result<Vec<Request>, String> {
        let count = records.len();
        let Some(each) = records_per_piece(plain.len(), count, max_bytes) else {
            return self.whole(plain, signal, records);
        };
        let each = each * count.div_ceil(each).div_ceil(MAX_EXCERPTS);
        let mut pieces = Vec::new();
        for start in (0..count).step_by(each) {
            let end = count.min(start + each);
            let part = excerpt(plain, signal, start..end).ok_or(MISREAD)?;
            pieces.extend(self.cut_protobuf(
                &part,
                signal,
                records.start + start..records.start + end,
                max_bytes,
            )?);
        }
        Ok(pieces)
    }

    fn whole(
        self,
        plain: &[u8],
        signal: Signal,
        records: Range<usize>,
    ) -> Result<Vec<Request>, String> {
        let body = self
            .pack(plain)
            .map_err(|error| format!("cannot compress a request: {error}"))?;
        Ok(vec![Request {
            body,
            size: plain.len(),
            records,
            signal,
        }])
    }

    fn prefix_bytes(self) -> usize {
        if self.protocol == Protocol::Grpc {
            GRPC_PREFIX_BYTES
        } else {
            0
        }
    }

    fn pack(self, plain: &[u8]) -> io::Result<Bytes> {
        let compressed = self
            .format()
            .map(|format| format.compress(plain, LEVEL))
            .transpose()?;
        let message = compressed.as_deref().unwrap_or(plain);
        // Copied to fit, because a compressor's buffer is as large as its input.
        let mut body = Vec::with_capacity(self.prefix_bytes() + message.len());
        if self.protocol == Protocol::Grpc {
            body.push((self.compression != Compression::None).into());
            body.extend(
                u32::try_from(message.len())
                    .map_err(io::Error::other)?
                    .to_be_bytes(),
            );
        }
        body.extend_from_slice(message);
        Ok(body.into())
    }

    fn unpack(self, piece: &Request) -> io::Result<Vec<u8>> {
        let message = &piece.body[self.prefix_bytes()..];
        let Some(format) = self.format() else {
            return Ok(message.to_vec());
        };
        let mut plain = Vec::with_capacity(piece.size);
        format.decoder(message)?.read_to_end(&mut plain)?;
        Ok(plain)
    }

    fn format(self) -> Option<freshet_codec::Compression> {
        match self.compression {
            Compression::None => None,
            Compression::Gzip => Some(freshet_codec::Compression::Gzip),
            Compression::Zstd => Some(freshet_codec::Compression::Zstd),
        }
    }
}

/// `None` if a request of `size` bytes is not to be cut.
///
/// Aims below the limit, because records differ in size and a piece that is over is cut again.
fn records_per_piece(size: usize, records: usize, max_bytes: usize) -> Option<usize> {
    (size > max_bytes && records > 1)
        .then(|| records.div_ceil(size.div_ceil(max_bytes - max_bytes / 8)))
}

#[cfg(test)]
mod tests {
    use freshet_codec::decode_json;
    use serde_json::json;

    use super::*;

    #[test]
    fn pieces_fit_and_hold_every_record_once_under_its_number() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..60 {
            let (protocol, encoding) = random
                .choice([
                    (Protocol::Grpc, Encoding::Proto),
                    (Protocol::Http, Encoding::Proto),
                    (Protocol::Http, Encoding::Json),
                ])
                .unwrap();
            let compression = random
                .choice([Compression::Gzip, Compression::Zstd, Compression::None])
                .unwrap();
            let format = Format {
                protocol,
                encoding,
                compression,
            };
            let count = random.usize(1..80);
            let records = Vec::from_iter((0..count).map(|number| {
                let body = "x".repeat(1 << random.usize(..12));
                json!({"timeUnixNano": (number + 1).to_string(), "body": {"stringValue": body}})
            }));
            let request =
                json!({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}).to_string();
            let data = decode_json(request.as_bytes(), &Limits::default())
                .unwrap()
                .remove(0);

            let mut next = 0;
            let small = random.usize(1..20);
            for piece in format.cut(&data, 0, 5000).unwrap() {
                assert!(piece.size <= 5000);
                for start in (0..piece.records.len()).step_by(small) {
                    let part = format
                        .slice(&piece, start..piece.records.len().min(start + small))
                        .unwrap();
                    assert!(part.records.start == next && part.records.len() <= small);
                    let own = data.clone().select(|record| part.records.contains(&record));
                    assert_eq!(part.body, format.cut(&own, 0, usize::MAX).unwrap()[0].body);
                    next = part.records.end;
                }
            }
            assert_eq!(next, count);
        }
    }
}
