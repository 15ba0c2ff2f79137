//! Kapacitor's frames: however a stream is cut, the reader finds what a plain walk with `prost`
//! finds.

#![no_main]

// Compiled into this crate, which spares every target the build of Arrow.
#[path = "../../../components/kapacitor/src/frame.rs"]
#[expect(dead_code)]
mod frame;

use frame::{FrameError, FrameReader, payloads};

/// Low enough for inputs to reach, and high enough for a length of two bytes.
const LIMIT: usize = 300;

type Outcome = (Vec<Vec<u8>>, Result<(), FrameError>);

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    let expected = walk(stream);
    for step in [1, 7, stream.len().max(1)] {
        assert_eq!(read(stream, step), expected, "{step} bytes at a time");
    }
});

fn read(stream: &[u8], step: usize) -> Outcome {
    let mut reader = FrameReader::new(LIMIT);
    let mut found = Vec::new();
    let ending = stream.chunks(step).try_for_each(|piece| {
        reader.buffer().extend_from_slice(piece);
        while let Some(frames) = reader.take()? {
            found.extend(payloads(&frames).map(<[u8]>::to_vec));
        }
        Ok(())
    });
    (found, ending.and_then(|()| reader.finish()))
}

fn walk(stream: &[u8]) -> Outcome {
    let mut rest = stream;
    let mut found = Vec::new();
    while !rest.is_empty() {
        let offset = (stream.len() - rest.len()) as u64;
        let has_room_for_any_length = rest.len() >= 10;
        match prost::decode_length_delimiter(&mut rest) {
            Ok(length) if length <= LIMIT.min(rest.len()) => {
                found.push(rest[..length].to_vec());
                rest = &rest[length..];
            }
            Ok(0..=LIMIT) => return (found, Err(FrameError::Truncated { offset })),
            Err(_) if !has_room_for_any_length => {
                return (found, Err(FrameError::Truncated { offset }));
            }
            _ => {
                return (
                    found,
                    Err(FrameError::TooLong {
                        offset,
                        limit: LIMIT,
                    }),
                );
            }
        }
    }
    (found, Ok(()))
}
