//! How requests are laid out in a file, and how to tell where the last whole one ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};

use freshet_codec::{Limits, decode_json, encode_json, encode_protobuf};
use freshet_model::Data;
use serde::Deserialize;

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    #[default]
    Json,
    Proto,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Layout {
    pub format: Format,
    pub zstd_level: Option<i32>,
}

/// How an existing file ends.
pub(crate) enum Ending {
    Whole,
    /// With a whole JSON request that has no newline.
    Unterminated,
    /// With the start of a request, at this offset, that a crash cut short.
    Torn(u64),
    /// With something that this layout would not have written.
    Foreign,
}

impl Layout {
    pub fn is_lines(self) -> bool {
        self.format == Format::Json && self.zstd_level.is_none()
    }

    /// The bytes that every request starts with.
    fn signature(self) -> &'static [u8] {
        match (self.zstd_level, self.format) {
            (Some(_), _) => b"\x28\xB5\x2F\xFD",
            (None, Format::Json) => br#"{"resource"#,
            (None, Format::Proto) => b"\x0A",
        }
    }

    /// One request with its framing.
    pub fn encode(self, data: &Data) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self.format {
            Format::Json => encode_json(data, &mut bytes),
            Format::Proto => encode_protobuf(data, &mut bytes),
        }
        if self.is_lines() {
            bytes.push(b'\n');
            return Ok(bytes);
        }
        if let Some(level) = self.zstd_level {
            bytes = freshet_codec::Compression::Zstd.compress(&bytes, level)?;
        }
        let length = u32::try_from(bytes.len())
            .map_err(|_| io::Error::other("a request is larger than 4 GiB"))?;
        Ok([&length.to_be_bytes(), bytes.as_slice()].concat())
    }

    pub fn ending(self, mut file: &File, length: u64) -> io::Result<Ending> {
        file.rewind()?;
        let reader = BufReader::new(file);
        if self.is_lines() {
            self.ending_of_lines(reader, length)
        } else {
            self.ending_of_frames(reader, length)
        }
    }

    fn ending_of_lines(self, mut reader: BufReader<&File>, length: u64) -> io::Result<Ending> {
        // A file of frames starts with the high byte of a length.
        if reader.fill_buf()?.first().is_some_and(|&byte| byte < b'\t') {
            return Ok(Ending::Foreign);
        }
        let start = last_line_start(&mut reader, length)?;
        reader.seek(io::SeekFrom::Start(start))?;
        let mut line = Vec::new();
        reader.read_to_end(&mut line)?;
        // A power cut can leave zeros where the data was to go.
        let written = line.split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(if line.trim_ascii().is_empty() {
            Ending::Whole
        } else if decode_json(&line, &Limits::default()).is_ok() {
            Ending::Unterminated
        } else if agree(written, self.signature()) {
            Ending::Torn(start)
        } else {
            Ending::Foreign
        })
    }

    fn ending_of_frames(self, mut reader: BufReader<&File>, length: u64) -> io::Result<Ending> {
        let mut start = 0;
        let mut head = Vec::new();
        while start < length {
            head.clear();
            reader
                .by_ref()
                .take(4 + self.signature().len() as u64)
                .read_to_end(&mut head)?;
            let Some((size, contents)) = head.split_first_chunk() else {
                return Ok(if head.first() < Some(&b'\t') {
                    Ending::Torn(start)
                } else {
                    Ending::Foreign
                });
            };
            let size = u32::from_be_bytes(*size);
            if size > 0 && !agree(contents, self.signature()) {
                return Ok(Ending::Foreign);
            }
            let end = start + 4 + u64::from(size);
            if end > length || (size == 0 && only_zeros_follow(&mut reader, start)?) {
                return Ok(Ending::Torn(start));
            }
            start = reader.seek(io::SeekFrom::Start(end))?;
        }
        Ok(Ending::Whole)
    }
}

/// Whether the two are the same as far as the shorter goes.
fn agree(found: &[u8], expected: &[u8]) -> bool {
    found
        .iter()
        .zip(expected)
        .all(|(found, expected)| found == expected)
}

fn only_zeros_follow(reader: &mut BufReader<&File>, start: u64) -> io::Result<bool> {
    reader.seek(io::SeekFrom::Start(start))?;
    Ok(reader
        .bytes()
        .find(|byte| !matches!(byte, Ok(0)))
        .transpose()?
        .is_none())
}

fn last_line_start(reader: &mut BufReader<&File>, mut end: u64) -> io::Result<u64> {
    let mut block = vec![0; 64 << 10];
    while end > 0 {
        let start = reader.seek(io::SeekFrom::Start(end.saturating_sub(block.len() as u64)))?;
        let block = &mut block[..(end - start) as usize];
        reader.read_exact(block)?;
        if let Some(newline) = block.iter().rposition(|&byte| byte == b'\n') {
            return Ok(start + newline as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}
