//! Reading one object segment by segment, each within the memory budget.

use freshet_codec::DecodeError;
use freshet_model::Reservation;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::Replayer;
use super::reading::{Read, Wanted, send};
use crate::halt::Halt;
use crate::pieces::Cutter;
use crate::progress::KeepReasons;
use crate::read_error::ReadError;
use crate::segments::Segments;

/// An object that is too large to be decoded whole, or is damaged.
pub(super) struct Streamed {
    pub wanted: Wanted,
    /// `None` if it is still to be downloaded.
    pub bytes: Option<Vec<u8>>,
    /// What was found wrong with it as a whole. That says best where the damage is.
    pub refusal: Option<DecodeError>,
    pub _held: (Reservation, Option<OwnedSemaphorePermit>),
}

pub(super) async fn read(
    replay: &Replayer,
    mut object: Streamed,
    reads: &mpsc::Sender<Read>,
) -> Result<(), Halt> {
    loop {
        let archive = &replay.archive;
        let reader = archive
            .reader(&object.wanted.object.key)
            .filtering(object.wanted.prefilter(replay));
        let segments = Segments::start(
            &archive.store,
            &object.wanted.object,
            object.bytes.take(),
            reader,
        );
        let (cutter, end) = read_segments(replay, &object, segments, reads).await?;
        let end = match end {
            Err(ReadError::Store(error)) if cutter.counted == [0; _] => {
                match object.wanted.follow_overwrite(error) {
                    Ok(()) => continue,
                    Err(error) => Err(error),
                }
            }
            end => end,
        };
        let mut last = Read::last(&object.wanted, &cutter, Vec::new(), end);
        last.streamed_bytes = Some(0);
        send(replay, last, reads).await;
        return Ok(());
    }
}

/// Sends on the pieces of each segment, and says how the object has ended.
async fn read_segments(
    replay: &Replayer,
    object: &Streamed,
    mut segments: Segments,
    reads: &mpsc::Sender<Read>,
) -> Result<(Cutter, Result<(), ReadError>), Halt> {
    let mut cutter = object.wanted.cutter(replay);
    let mut unreadable = None;
    while let Some(segment) = segments.next().await {
        let memory = reserve(replay, 2 * segment.size()).await;
        let cutting = replay.context.cpu.run(move || {
            let mut found = segment.decode(cutter.form());
            let unreadable = found.unreadable.take();
            (cutter.cut(found, memory), unreadable, cutter)
        });
        let (pieces, flaw, returned) = cutting.await.map_err(|panic| panic.to_string())?;
        cutter = returned;
        unreadable = unreadable.or(flaw);
        let mut read = match pieces {
            Ok(pieces) => Read::part(&object.wanted, &cutter, pieces),
            Err(why) => return Ok((cutter, Err(ReadError::Content(why.0)))),
        };
        read.streamed_bytes = Some(segments.take_progress());
        send(replay, read, reads).await;
        if cutter.has_enough() || reads.is_closed() {
            return Ok((cutter, Ok(())));
        }
    }
    let flaws = match segments.finish().await {
        Ok(flaws) => flaws,
        Err(error) => return Ok((cutter, Err(error))),
    };
    // Its totals then stay unknown, so it is never finished: every run reads it, names the damage
    // and keeps it.
    if let Some(error) = unreadable.or(flaws.unreadable) {
        let error = object.refusal.as_ref().unwrap_or(&error);
        let why = match cutter.counted.iter().sum::<usize>() {
            0 => error.to_string(),
            records => format!(
                "{error}; the {} beside the damage were read",
                crate::words::records(records as u64)
            ),
        };
        return Ok((cutter, Err(ReadError::Content(why))));
    }
    if let Some(padding) = flaws.padding {
        let key = object.wanted.object.key.escape_debug();
        tracing::warn!(
            "{key}: passed over {padding}; all of its records were read, and it is kept"
        );
        cutter.progress.marks |= KeepReasons::PADDED;
    }
    cutter.end();
    Ok((cutter, Ok(())))
}

/// Later objects may hold memory, and wait for this one. So it overdraws once all that it has
/// passed on is done with.
async fn reserve(replay: &Replayer, bytes: usize) -> Reservation {
    let budget = &replay.context.budget;
    tokio::select! {
        biased;
        memory = budget.reserve(bytes) => memory,
        () = replay.busy.closed() => budget.overdraw(bytes),
    }
}
