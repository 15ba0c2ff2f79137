//! Decompressing one gzip member or zstd frame after another, and noticing what follows the last.

use std::io::{self, BufRead, ErrorKind, Read};

use flate2::bufread::GzDecoder;

use super::MOST_WHOLE_BYTES;
use super::window::Window;
use crate::Compression;

pub(super) struct Members<'w, 'a> {
    format: Compression,
    /// `None` after the last.
    current: Option<Member<&'w mut Window<'a>>>,
    /// Where zeros were found in place of a member, and how many.
    pub padding: Option<(u64, u64)>,
    /// How many bytes it has expanded to so far.
    given: usize,
}

enum Member<R: BufRead> {
    Gzip(Box<GzDecoder<R>>),
    Zstd(zstd::Decoder<'static, R>),
}

impl<'w, 'a> Members<'w, 'a> {
    pub fn new(format: Compression, packed: &'w mut Window<'a>) -> io::Result<Self> {
        Ok(Self {
            format,
            current: Some(Member::new(format, packed)?),
            padding: None,
            given: 0,
        })
    }

    fn begin_next(&mut self) -> io::Result<()> {
        let packed = match self.current.take() {
            Some(Member::Gzip(member)) => member.into_inner(),
            Some(Member::Zstd(frame)) => frame.finish(),
            None => return Ok(()),
        };
        let end = packed.offset();
        // If either fails, so does the call after them.
        let zeros = packed.skip_while(|byte| byte == 0).unwrap_or_default();
        let _ = packed.fill(4);
        let rest = packed.fill_buf()?;
        if rest.is_empty() {
            self.padding = (zeros > 0).then_some((end, zeros));
        } else if zeros == 0 && Compression::of(rest) == Some(self.format) {
            self.current = Some(Member::new(self.format, packed)?);
        } else {
            // Every member so far has had the right checksum.
            let name = self.format.name();
            let cause = format!("damaged {name} data at byte {end}: something else follows");
            return Err(io::Error::new(ErrorKind::UnexpectedEof, cause));
        }
        Ok(())
    }
}

impl<R: BufRead> Member<R> {
    fn new(format: Compression, packed: R) -> io::Result<Self> {
        Ok(match format {
            Compression::Gzip => Self::Gzip(Box::new(GzDecoder::new(packed))),
            Compression::Zstd => Self::Zstd(zstd::Decoder::with_buffer(packed)?.single_frame()),
        })
    }
}

impl Read for Members<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.current {
            let (outcome, offset) = match member {
                Member::Gzip(member) => (member.read(out), member.get_ref().offset()),
                Member::Zstd(frame) => (frame.read(out), frame.get_ref().offset()),
            };
            match outcome {
                Ok(0) if !out.is_empty() => self.begin_next()?,
                Ok(length) => {
                    self.given += length;
                    return Ok(length);
                }
                Err(error) => {
                    let mut cause = self.format.explain(&error, offset);
                    if error.kind() != ErrorKind::UnexpectedEof && self.given > MOST_WHOLE_BYTES {
                        cause += "; any record of it that was sent may be wrong, and no later run removes it";
                    }
                    return Err(io::Error::new(error.kind(), cause));
                }
            }
        }
        Ok(0)
    }
}
